//! `stats --interval`: reads the node's sources again and again, and writes each change.

use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use tokio::time::{Instant, sleep_until};

use super::{StatsArgs, StatsFormat};
use crate::analysis::CounterListing;
use crate::capture::Output;
use crate::cli::output;
use crate::counters::{Block, Snapshot};
use crate::live::{self, Feed, Signals, Sink};
use crate::model::Filter;
use crate::stats::{Collectors, SourceSettings, Watcher};
use crate::units;
use crate::view::{self, counters};

/// How long after an interval's end its readings are waited for, at most.
const GRACE: Duration = Duration::from_secs(2);

/// Gives the change of the counters in each interval.
struct CounterChanges {
    collectors: Collectors,
    watcher: Watcher,
    interval: Duration,
    /// When the last change was taken.
    taken: Instant,
    /// The buckets of series in the first reading, which are shown with the first interval.
    backlog: Vec<Block>,
}

struct ChangePrinter<'a> {
    args: &'a StatsArgs,
    filter: &'a Filter,
    zone: &'a TimeZone,
    out: BufWriter<Output>,
    /// How many more intervals are wanted.
    left: u64,
}

impl StatsArgs {
    pub(super) async fn watch(
        &self,
        settings: SourceSettings,
        interval: Duration,
        filter: &Filter,
        zone: &TimeZone,
    ) -> Result<()> {
        let mut signals = Signals::listen()?;
        let started = signals.unless_told(CounterChanges::start(settings, interval));
        let Some(mut changes) = started.await.transpose()? else {
            return Ok(());
        };
        let mut out = self.output.create()?;
        if self.format() == StatsFormat::Csv {
            counters::write_csv_heading(&mut out, true)?;
        }
        out.flush()?;
        let mut printer = ChangePrinter {
            args: self,
            filter,
            zone,
            out,
            left: self.count.unwrap_or(u64::MAX),
        };
        live::run(&mut changes, &mut printer, &mut signals).await?;
        Ok(printer
            .out
            .into_inner()
            .map_err(|it| it.into_error())?
            .close()?)
    }
}

impl CounterChanges {
    async fn start(settings: SourceSettings, interval: Duration) -> Result<Self> {
        let taken = Instant::now() + (interval / 3).min(GRACE);
        let mut watcher = Watcher::default();
        let mut collectors = Collectors::start(settings).await;
        let mut first = watcher.take(collectors.take_read());
        if !collectors.any_working() {
            bail!("{}", watcher.why_nothing());
        }
        output::warn(&first.warnings);
        first.blocks.retain(|block| block.time_ns.is_some());
        Ok(Self {
            collectors,
            watcher,
            interval,
            taken,
            backlog: first.blocks,
        })
    }
}

impl Feed for CounterChanges {
    type Item = Snapshot;

    async fn next(&mut self) -> Result<Snapshot> {
        let due = (self.taken + self.interval).max(Instant::now());
        sleep_until(due).await;
        self.taken = due;
        let mut change = self.watcher.take(self.collectors.take_timed());
        change.blocks.append(&mut self.backlog);
        Ok(change)
    }
}

impl Sink<Snapshot> for ChangePrinter<'_> {
    fn add(&mut self, mut change: Snapshot) -> Result<()> {
        self.left -= 1;
        self.args.keep_wanted(&mut change, self.filter);
        self.args.rank(&mut change);
        let counters = CounterListing::of(&change, self.filter, Some(units::wall_ns()));
        let out = &mut self.out;
        let written = match self.args.format() {
            StatsFormat::Table => counters.write_table(out, true, self.zone),
            StatsFormat::Json => view::json::write_line(out, &counters),
            StatsFormat::Csv => counters.write_csv(out, true),
        }
        .and_then(|()| out.flush());
        output::warn(&change.warnings);
        Ok(written?)
    }

    async fn next_event(&mut self) -> Result<ControlFlow<()>> {
        match self.left {
            0 => Ok(ControlFlow::Break(())),
            _ => std::future::pending().await,
        }
    }
}
