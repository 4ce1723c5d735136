//! The flags of every command that traces.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use fstrace_common::count::DEFAULT_CELLS;
use fstrace_common::identity::VARIABLE_NAME_BYTES;

use super::duration;
use super::filter::FilterArgs;
use super::sources::SourceArgs;
use crate::fs;
use crate::kernel::Pool;
use crate::live::{self, Waiting};
use crate::model::Filter;
use crate::trace::{self, HookChoice, ProbeChoice};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Tracing")]
pub struct LiveArgs {
    /// An environment variable that names the job, before the schedulers' own
    #[arg(long, value_name = "NAME", value_parser = variable_name)]
    job_var: Vec<String>,
    /// List the calls that take at least this long
    #[arg(long, value_name = "DURATION", default_value = "10ms", value_parser = duration::parse)]
    slow: Duration,
    /// Read no paths, not even of files and of slow and blocked calls
    #[arg(long)]
    no_paths: bool,
    /// Count nothing by file, nor the sizes and order of reads and writes
    #[arg(long)]
    no_files: bool,
    /// Keep this many files apart in an interval, and take on as many new ones a minute
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1000,
        conflicts_with = "no_files"
    )]
    max_files: usize,
    /// How kernel functions are probed
    #[arg(long, value_name = "KIND", default_value = "auto")]
    probes: ProbeChoice,
    /// How a Gluster daemon is probed
    #[arg(long, value_name = "KIND", default_value = "auto")]
    gluster_hook: HookChoice,
    /// A module's types, if it has no BTF and its requests cannot be calibrated
    #[arg(long, value_name = "FILE")]
    btf: Vec<PathBuf>,
    /// Calibrate even where a module has BTF, to compare the two
    #[arg(long, hide = true, conflicts_with = "btf")]
    calibrate: bool,
    /// Discover entry points even where a table is written, to compare the two
    #[arg(long, hide = true)]
    discover: bool,
    /// Start even with nothing to trace, and wait for mounts
    #[arg(long)]
    wait: bool,
    /// How many calls of one function kprobes can time at once [default: by memory, up to 4096]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(Pool::LARGEST)))]
    max_blocked: Option<u32>,
    /// Cells of histograms in the kernel, 168 bytes each; past them calls lose their owner
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CELLS, value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    max_cells: u32,
    #[command(flatten)]
    sources: SourceArgs,
}

impl LiveArgs {
    /// See [`FilterArgs::on_this_node`]. `waiting` holds unless `--wait` is given.
    pub fn filter(&self, args: &FilterArgs, waiting: Waiting) -> Result<Filter> {
        let waiting = if self.wait { Waiting::Always } else { waiting };
        Ok(args.on_this_node(&self.job_var, waiting)?.filter)
    }

    /// Like [`Self::settings`], with `stats_interval` as the default of `--stats-interval`.
    pub fn settings_every(
        &self,
        filter: Filter,
        interval: Duration,
        stats_interval: Duration,
    ) -> live::SessionSettings {
        live::SessionSettings {
            stats: self.sources.settings_every(stats_interval),
            ..self.settings(filter, interval)
        }
    }

    pub fn settings(&self, filter: Filter, interval: Duration) -> live::SessionSettings {
        let mut clients = fs::tracing::clients_with(fs::tracing::named_by(&filter));
        if self.discover {
            clients = fs::tracing::without_tables(clients);
        }
        let trace = trace::TraceSettings {
            clients,
            is_file_lock: fs::diagnosis::is_file_lock,
            filter,
            probes: self.probes,
            daemon_hook: self.gluster_hook,
            btf_files: self.btf.clone(),
            calibrates: self.calibrate,
            job_variables: self.job_var.clone(),
            slow: self.slow,
            paths: !self.no_paths,
            max_files: (!self.no_files).then_some(self.max_files),
            max_blocked: self.max_blocked,
            max_cells: self.max_cells,
        };
        live::SessionSettings {
            trace,
            stats: self.sources.settings(),
            interval,
            wait: self.wait,
            rests: None,
        }
    }
}

/// Parses the length of an interval.
pub fn interval(text: &str) -> Result<Duration, String> {
    let length = Some(duration::positive(text)?).filter(|it| *it >= Duration::from_millis(50));
    length.ok_or_else(|| "an interval must be at least 50ms".to_owned())
}

pub fn variable_name(text: &str) -> Result<String, String> {
    let fits = (1..VARIABLE_NAME_BYTES).contains(&text.len());
    if fits && !text.contains(['=', '$']) {
        return Ok(text.to_owned());
    }
    Err(format!(
        "give a variable's name alone, such as RUN_ID, of under {VARIABLE_NAME_BYTES} bytes"
    ))
}
