//! `fstrace blocked`: lists the threads that are stuck in a file system right now.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::filter::FilterArgs;
use super::live;
use super::output::{self, Format};
use crate::analysis::{BlockedListing, Query, Reporter};
use crate::fs::tracing;
use crate::live::{NodeFilter, Waiting};
use crate::model::Record;
use crate::trace::BlockedSnapshot;
use crate::units;
use crate::view;

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace blocked
  fstrace blocked --stack --job 4112
  clush -a fstrace blocked")]
pub struct BlockedArgs {
    /// Show the kernel stacks too
    #[arg(long)]
    stack: bool,
    #[arg(long, default_value = "table")]
    format: Format,
    /// An environment variable that names the job, before the schedulers' own
    #[arg(long, value_name = "NAME", value_parser = live::variable_name)]
    job_var: Vec<String>,
    /// Show no paths
    #[arg(long)]
    no_paths: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

impl BlockedArgs {
    pub fn run(self) -> Result<ExitCode> {
        let NodeFilter {
            filter,
            file_systems,
            ..
        } = self.filter.on_this_node(&self.job_var, Waiting::Never)?;
        // Reading stacks costs nothing more for a further file system.
        let untraced = tracing::untraced_mounts(tracing::clients()).into_iter();
        let network = untraced.filter_map(|it| tracing::traceable(&it.fs));
        let clients = tracing::clients_with(tracing::named_by(&filter).into_iter().chain(network));
        let BlockedSnapshot {
            records,
            stacks,
            mut servers,
            warnings,
        } = BlockedSnapshot::take(&self.job_var, !self.no_paths, clients)?;
        output::warn(&warnings);
        let unfiltered: usize = records.iter().map(calls_in).sum();
        servers.retain(|it| {
            let is_on_mount = filter.mounts.is_empty() || file_systems.contains(&it.fs);
            is_on_mount
                && filter.admits_file_system(it.fs)
                && filter.admits_target(Some(&it.target))
        });
        let header = crate::live::header(Duration::ZERO, Duration::ZERO, &filter)?;
        let mut reporter = Reporter::new(Query {
            filter,
            ..Query::default()
        });
        reporter.begin("", &header);
        records.into_iter().for_each(|record| reporter.push(record));
        reporter.end(None);
        let listing = BlockedListing {
            calls: reporter.report().in_flight,
            stacks: self.stack.then_some(stacks),
            servers,
        };
        if listing.calls.is_empty() {
            // Checked this late because threads may be stuck in a mount that `umount -l` hid.
            ensure!(
                !file_systems.is_empty() || !listing.servers.is_empty(),
                "no mount is of a kind that --fs names; `fstrace doctor` lists the mounts"
            );
            if unfiltered > 0 {
                let threads = units::counted(unfiltered as u64, "blocked thread");
                output::warn(&[format!("the filters leave out {threads}")]);
            }
        }

        output::fit_to_terminal();
        let mut out = std::io::stdout().lock();
        let written = match self.format {
            Format::Table => view::blocked::write(&mut out, &listing),
            Format::Json => view::blocked::write_json(&mut out, &listing),
        };
        written
            .and_then(|()| out.flush())
            .or_else(|error| output::ignore_closed_pipe(error.into()))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn calls_in(record: &Record) -> usize {
    match record {
        Record::Interval(interval) => interval.in_flight.len(),
        _ => 0,
    }
}
