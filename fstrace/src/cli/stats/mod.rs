//! `fstrace stats`: the file systems' own counters, live or saved.

mod watch;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{NonEmptyStringValueParser, RangedU64ValueParser};
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use super::filter::{file_systems, split_jobs};
use super::output::{self, OutputArgs};
use super::progress::Loading;
use super::sources::SourceArgs;
use crate::analysis::CounterListing;
use crate::counters::{Snapshot, job_table::keep_busiest};
use crate::escape::safe;
use crate::fs::gluster::sources::client as gluster;
use crate::fs::{self, counters::rules};
use crate::live::{self, Signals};
use crate::model::{Choice, FileSystem, Filter, Op, Text};
use crate::stats::{SourceSettings, saved};
use crate::view::{self, counters};

const EXAMPLES: &str = "\
Examples:
  fstrace stats                                     this node's Lustre, Ceph and NFS counters
  fstrace stats -i 5s --top 10                      running rates; on a server, its busiest jobs
  fstrace stats -i 10s --source gluster-profile:gv0  a volume's FOPs, without resetting them
  fstrace stats after.txt --since before.txt        the change between two saved files
  pdsh -w 'oss[1-8]' lctl get_param 'obdfilter.*.job_stats' | fstrace stats - --job 1001
  fstrace stats mmperfmon.tgz --tz UTC --series -o gpfs.csv";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct StatsArgs {
    /// Saved counters: files, folders, .gz or tar; - is standard input [default: read this node]
    #[arg(value_name = "PATH", conflicts_with_all = ["root", "interval", "source"])]
    paths: Vec<PathBuf>,
    /// Read a copy of a node's proc and sys that lies here
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Show the change since these older saved counters, with rates
    #[arg(long, value_name = "PATH", conflicts_with = "interval")]
    since: Vec<PathBuf>,
    /// Keep reading, and show the change in each interval
    #[arg(short, long, value_name = "TIME", value_parser = super::duration::positive)]
    interval: Option<Duration>,
    /// End after so many intervals
    #[arg(short, long, value_name = "N", requires = "interval")]
    count: Option<u64>,
    /// Only each target's N busiest jobs, and the sum of the rest
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    top: Option<usize>,
    /// In a table or CSV, show each bucket of a series instead of its totals
    #[arg(long)]
    series: bool,
    /// [default: table, or as the name after -o ends]
    #[arg(long, ignore_case = true)]
    format: Option<StatsFormat>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    filter: CounterFilterArgs,
    #[command(flatten)]
    sources: SourceArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Filters (each can be repeated)")]
struct CounterFilterArgs {
    /// Only this job of job_stats, by Lustre's id
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    job: Vec<String>,
    /// Only these kinds of file system
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = file_systems(fs::ALL.iter().copied()))]
    fs: Vec<FileSystem>,
    /// Only these operations or counters, such as write, LOOKUP or cpu_user
    #[arg(long, value_delimiter = ',')]
    op: Vec<String>,
    /// Only these targets, such as OST0001, client.4137 or a brick
    #[arg(long, value_delimiter = ',')]
    target: Vec<Text>,
    /// Only these hosts
    #[arg(long, value_delimiter = ',')]
    host: Vec<Text>,
}

impl CounterFilterArgs {
    fn to_filter(&self) -> Filter {
        Filter {
            jobs: self.job.iter().flat_map(|jobs| split_jobs(jobs)).collect(),
            file_systems: self.fs.clone(),
            ops: match self.op.is_empty() {
                true => Choice::Default,
                false => Choice::Named(self.op.iter().map(|op| Op::new(op)).collect()),
            },
            targets: self.target.clone(),
            hosts: self.host.clone(),
            ..Filter::default()
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum StatsFormat {
    Table,
    Json,
    Csv,
}

impl StatsArgs {
    pub fn run(mut self) -> Result<ExitCode> {
        self.format = Some(self.output.choose(self.format, StatsFormat::Table));
        self.output.spare(self.paths.iter().chain(&self.since))?;
        let filter = self.filter.to_filter();
        let mut settings = match self.interval {
            Some(interval) => self.sources.settings_every(interval),
            None => self.sources.settings(),
        };
        settings.parse.jobs.clone_from(&filter.jobs);
        if let Some(root) = &self.root {
            ensure!(root.is_dir(), "--root {} is not a folder", root.display());
            settings.root.clone_from(root);
        }
        let zone = (settings.parse.time_zone.clone()).unwrap_or_else(TimeZone::system);
        match self.interval {
            Some(interval) => live::block_on(self.watch(settings, interval, &filter, &zone))
                .or_else(output::ignore_closed_pipe)
                .map(|()| ExitCode::SUCCESS),
            None => self.once(settings, &filter, &zone),
        }
    }

    fn once(
        &self,
        mut settings: SourceSettings,
        filter: &Filter,
        zone: &TimeZone,
    ) -> Result<ExitCode> {
        let mut old = None;
        if self.since.is_empty() {
            // Ranking while reading bounds the memory. Changes can be ranked only afterwards.
            settings.parse.top = self.top;
            settings.parse.packs_jobs =
                self.top.is_none() && filter.jobs.is_empty() && !self.paths.is_empty();
        } else {
            old = Some(saved::read_compact(&self.since, &settings.parse)?);
        }
        let show = |mut snapshot: Snapshot| {
            // Before subtracting, which drops idle counters: a filter that matches those is fine.
            snapshot.warn_of_unmatched(filter);
            if let Some(old) = old {
                snapshot.keep_change_since(old, rules())?;
                self.rank(&mut snapshot);
            }
            self.show(snapshot, filter, zone)
        };
        match self.paths.is_empty() {
            // A signal drops the reading, and so ends the commands that it is running.
            true => live::block_on(async {
                let read = Snapshot::of_node(&settings);
                let read = Signals::listen()?.unless_told(read).await;
                read.map_or(Ok(ExitCode::SUCCESS), |snapshot| show(snapshot?))
            }),
            false => {
                let loading = Loading::new(&self.paths).without_position();
                loading.show();
                let snapshot = saved::read_compact(&self.paths, &settings.parse)?;
                drop(loading);
                show(snapshot)
            }
        }
    }

    fn rank(&self, snapshot: &mut Snapshot) {
        if let Some(top) = self.top {
            snapshot.blocks = keep_busiest(std::mem::take(&mut snapshot.blocks), top, rules());
        }
    }

    fn keep_wanted(&self, snapshot: &mut Snapshot, filter: &Filter) {
        snapshot.keep_admitted(filter);
        let options = self.sources.settings().parse;
        snapshot.blocks.retain(|it| {
            options.admits(
                &it.subject.source,
                it.subject.target.as_deref(),
                &it.details,
            )
        });
    }

    fn show(&self, mut snapshot: Snapshot, filter: &Filter, zone: &TimeZone) -> Result<ExitCode> {
        self.keep_wanted(&mut snapshot, filter);
        let counters = CounterListing::of(&snapshot, filter, None);
        self.output.write(|out| match self.format() {
            StatsFormat::Table => counters.write_table(out, self.series, zone),
            StatsFormat::Json => view::json::write(out, &counters),
            StatsFormat::Csv => {
                counters::write_csv_heading(out, self.series)?;
                counters.write_csv(out, self.series)
            }
        })?;
        output::warn(&snapshot.warnings);
        for line in snapshot.failures.iter().flat_map(|failure| failure.lines()) {
            writeln!(io::stderr(), "fstrace: {}", safe(line)).ok();
        }
        Ok(match snapshot.failures.is_empty() {
            true => ExitCode::SUCCESS,
            false => ExitCode::FAILURE,
        })
    }

    fn format(&self) -> StatsFormat {
        self.format.unwrap_or(StatsFormat::Table)
    }
}

/// The child process that reads a Gluster mount for `--source gluster-meta` and `gluster-dump`.
#[derive(Args)]
pub struct GlusterClientArgs {
    file: gluster::ClientFile,
    mount: PathBuf,
}

impl GlusterClientArgs {
    pub fn run(self) -> Result<ExitCode> {
        gluster::print_client_file(self.file, &self.mount, &mut io::stdout().lock())?;
        Ok(ExitCode::SUCCESS)
    }
}
