//! `stats --interval`: reads the node's sources again and again, and writes each change.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::{StatsArgs, StatsFormat};
use crate::analysis::CounterListing;
use crate::cli::output;
use crate::model::Filter;
use crate::stats::{Collectors, SourceSettings, Watcher, now_ns};
use crate::view::{self, counters};

/// How long after an interval's end its readings are waited for, at most.
const GRACE: Duration = Duration::from_secs(2);

impl StatsArgs {
    pub(super) async fn watch(
        &self,
        settings: SourceSettings,
        interval: Duration,
        filter: &Filter,
        zone: &TimeZone,
    ) -> Result<ExitCode> {
        let mut due = Instant::now() + (interval / 3).min(GRACE);
        let mut watcher = Watcher::default();
        let mut collectors = Collectors::start(settings).await;
        let first = watcher.take(collectors.take_read());
        if !collectors.any_working() {
            bail!("{}", watcher.why_nothing());
        }
        output::warn(&first.warnings);
        let mut out = self.output.create()?;
        let mut written = match self.format() {
            StatsFormat::Csv => counters::write_csv_heading(&mut out, true),
            StatsFormat::Table | StatsFormat::Json => Ok(()),
        }
        .and_then(|()| out.flush());
        let mut left = self.count.unwrap_or(u64::MAX);
        let mut backlog = first.blocks;
        backlog.retain(|block| block.time_ns.is_some());
        while left > 0 && written.is_ok() {
            left -= 1;
            due = (due + interval).max(Instant::now());
            sleep_until(due).await;
            let mut snapshot = watcher.take(collectors.take_read());
            snapshot.blocks.append(&mut backlog);
            self.keep_wanted(&mut snapshot, filter);
            self.rank(&mut snapshot);
            let counters = CounterListing::of(&snapshot, filter, Some(now_ns()));
            written = match self.format() {
                StatsFormat::Table => counters.write_table(&mut out, true, zone),
                StatsFormat::Json => view::json::write_line(&mut out, &counters),
                StatsFormat::Csv => counters.write_csv(&mut out, true),
            }
            .and_then(|()| out.flush());
            output::warn(&snapshot.warnings);
        }
        (written.and_then(|()| out.into_inner()?.close()))
            .or_else(|error| output::ignore_closed_pipe(error.into()))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A signal drops `work`, and so ends the commands that it is running.
pub fn until_signal(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            result = work => result,
            _ = interrupt.recv() => Ok(ExitCode::SUCCESS),
            _ = terminate.recv() => Ok(ExitCode::SUCCESS),
        }
    })
}
