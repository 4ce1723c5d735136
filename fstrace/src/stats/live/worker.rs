//! Reads one source whenever that is due, and sends on what changed and how the source stands.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::Sender,
    },
    time::{Duration, Instant},
};

use super::{
    ReadSchedule, Retention, SourceData, SourceFailure, SourceKind, SourceResult,
    collected::warning, settings::SelectedSource,
};
use crate::bounded::WorkerState;
use crate::counters::{Block, ReadingEncoder, RuleSet};
use crate::model::{Reading, Record, SourceState, SourceStatus, Text};

/// Reading the [`ReadSchedule::BacksOff`] sources takes at most one part in this many of the time.
const BACK_OFF: u32 = 100;
/// A source without data is asked again this soon, as counting resumes only with its next data.
const NO_DATA_RETRY: Duration = Duration::from_secs(3);
/// After this many readings in a row without data, the quick retries end and the user is warned.
const NO_DATA_TRIES: u32 = 10;
/// The most distinct warnings that one source may give.
const MOST_WARNINGS: usize = 100;

pub enum SourceUpdate {
    /// When the reading that is under way began, if one is.
    BusySince(Option<Instant>),
    State(SourceState, NoticeStyle),
    Record(Box<Record>),
    Reading(Reading),
    /// All counters of a source that is read only once.
    Whole(Vec<Block>),
}

/// How the user hears of a new state.
pub enum NoticeStyle {
    /// A notice with the state's own reason.
    Reason,
    /// One notice of kernel lockdown for all sources of a file system.
    Lockdown,
    /// No notice, as for a file system that the node lacks: most nodes lack most of them.
    Silent,
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// How often to read files that together take `cost`.
fn backed_off(interval: Duration, cost: Duration) -> Duration {
    cost.saturating_mul(BACK_OFF).max(interval)
}

/// The longest pause of at most `limit` that splits `period` evenly.
fn even_part(period: Duration, limit: Duration) -> Duration {
    let parts = period.as_nanos().div_ceil(limit.as_nanos().max(1));
    period / u32::try_from(parts.max(1)).unwrap_or(u32::MAX)
}

pub struct SourceWorker {
    name: Text,
    kind: &'static SourceKind,
    is_named: bool,
    interval: Duration,
    collect: Box<dyn FnMut() -> SourceResult + Send>,
    updates: Sender<SourceUpdate>,
    /// `None` for a source that is read only once.
    encoder: Option<ReadingEncoder>,
    /// When the last reading began.
    began: Instant,
    /// When the source last answered, whether for a reading or to keep its query alive.
    answered: Instant,
    due: Option<Instant>,
    /// How long the last reading took, if that counts towards backing off.
    cost_ns: u64,
    /// The sum of every worker's `cost_ns`.
    total_cost_ns: Arc<AtomicU64>,
    /// The start of the last reading that was sent on. Before any was, that of the first empty one.
    last_sent: Option<Instant>,
    has_found: bool,
    /// The node lacks this default source. It has no timer then, and is looked for at ticks.
    is_lacking: bool,
    warned: HashSet<String>,
    has_backed_off: bool,
    /// How many readings in a row have had no data.
    without_data: u32,
}

impl WorkerState for SourceWorker {
    fn due(&self) -> Option<Instant> {
        self.due
    }

    fn work_when_due(&mut self) {
        if self.began.elapsed() >= self.period() {
            self.read(false);
        } else if self.kind.longest_silence.is_some() {
            // Only to keep the query alive. The next reading reports whatever is wrong.
            self.ask().ok();
        }
        self.plan();
    }
}

impl SourceWorker {
    pub fn new(
        source: &SelectedSource,
        interval: Duration,
        rules: RuleSet,
        collect: Box<dyn FnMut() -> SourceResult + Send>,
        updates: Sender<SourceUpdate>,
        total_cost_ns: &Arc<AtomicU64>,
    ) -> Self {
        let mut worker = Self {
            name: source.name(),
            kind: source.kind,
            is_named: source.is_named,
            interval,
            collect,
            updates,
            encoder: Some(ReadingEncoder::with_rules(
                source.name(),
                source.kind.is_default,
                rules,
            )),
            began: Instant::now(),
            answered: Instant::now(),
            due: None,
            cost_ns: 0,
            total_cost_ns: Arc::clone(total_cost_ns),
            last_sent: None,
            has_found: false,
            is_lacking: false,
            warned: HashSet::new(),
            has_backed_off: false,
            without_data: 0,
        };
        if source.kind.resets {
            worker.warn(format!(
                "reading {} resets counters that other monitors may be reading",
                worker.name
            ));
        }
        worker
    }

    pub fn read_and_plan(&mut self) {
        self.read(false);
        self.plan();
    }

    /// Called whenever an interval of the session ends.
    pub fn tick(&mut self) {
        match self.kind.schedule {
            ReadSchedule::EveryTick => self.read_and_plan(),
            _ if self.is_lacking => self.read_and_plan(),
            // The other sources' costs may have changed this one's period.
            _ => self.plan(),
        }
    }

    pub fn read_last(mut self) {
        self.read(true);
    }

    pub fn read_once(mut self) {
        self.encoder = None;
        self.read(false);
    }

    fn plan(&mut self) {
        let period = self.period();
        // The pause counts from the last answer, so that a slow tool is not run back to back.
        let silence = period.saturating_sub(self.answered - self.began);
        let limit = self.kind.longest_silence;
        let pause = limit.map_or(silence, |limit| even_part(silence, limit));
        self.due = self
            .answered
            .checked_add(pause)
            .filter(|_| !self.is_lacking);
    }

    fn ask(&mut self) -> SourceResult {
        self.send(SourceUpdate::BusySince(Some(Instant::now())));
        let outcome = (self.collect)();
        self.answered = Instant::now();
        self.send(SourceUpdate::BusySince(None));
        outcome
    }

    /// The time from the start of one reading to that of the next.
    fn period(&mut self) -> Duration {
        if (1..NO_DATA_TRIES).contains(&self.without_data) {
            return self.interval.min(NO_DATA_RETRY);
        }
        let ReadSchedule::BacksOff { files } = self.kind.schedule else {
            return self.interval;
        };
        let cost = Duration::from_nanos(self.total_cost_ns.load(Ordering::Relaxed));
        let period = backed_off(self.interval, cost);
        if period > self.interval.saturating_mul(2) && self.has_found && !self.has_backed_off {
            self.has_backed_off = true;
            self.warn(format!(
                "{files} take {cost:.1?} to read, so {} is read only every \
                 {period:.1?} or so, and at the end",
                self.name
            ));
        }
        period
    }

    fn read(&mut self, is_last: bool) {
        self.began = Instant::now();
        let time_ns = crate::units::wall_ns();
        let outcome = self.ask();
        let mut style = NoticeStyle::Reason;
        let (status, reason) = match outcome {
            Ok(mut found) => {
                let shortfall = found.shortfall.take();
                if shortfall.as_ref().is_some_and(|it| it.is_lockdown) {
                    style = NoticeStyle::Lockdown;
                }
                self.has_found = true;
                self.check_retention(found.retention.take());
                self.pass_on(found, time_ns);
                (SourceStatus::Working, shortfall.map(|it| it.reason))
            }
            Err(SourceFailure::Absent(reason)) => {
                self.pass_on(SourceData::default(), time_ns);
                if !self.is_named {
                    style = NoticeStyle::Silent;
                }
                (SourceStatus::Unavailable, Some(reason))
            }
            Err(SourceFailure::LockedDown { reason, rest }) => {
                // After a whole reading, `rest` alone would say that the other subjects had gone.
                if !self.has_found {
                    self.pass_on(*rest, time_ns);
                }
                style = NoticeStyle::Lockdown;
                (SourceStatus::Unavailable, Some(reason))
            }
            Err(SourceFailure::Unavailable(reason)) => (SourceStatus::Unavailable, Some(reason)),
            Err(SourceFailure::NoData(reason)) => (SourceStatus::NoData, Some(reason)),
            Err(SourceFailure::TimedOut(reason)) => (SourceStatus::TimedOut, Some(reason)),
        };
        match reason.as_ref().filter(|_| status == SourceStatus::NoData) {
            Some(reason) => {
                self.without_data = self.without_data.saturating_add(1);
                if is_last || self.without_data == NO_DATA_TRIES {
                    self.warn(format!("{} is left without data: {reason}", self.name));
                }
            }
            None => self.without_data = 0,
        }
        if matches!(self.kind.schedule, ReadSchedule::BacksOff { .. })
            && status == SourceStatus::Working
        {
            let earlier_ns = self.cost_ns;
            self.cost_ns = nanoseconds(self.answered - self.began);
            self.total_cost_ns
                .fetch_add(self.cost_ns, Ordering::Relaxed);
            self.total_cost_ns.fetch_sub(earlier_ns, Ordering::Relaxed);
        }
        self.is_lacking = matches!(style, NoticeStyle::Silent);
        let state = SourceState {
            time_ns: crate::units::wall_ns(),
            source: self.name.clone(),
            status,
            reason,
        };
        self.send(SourceUpdate::State(state, style));
    }

    fn check_retention(&mut self, retention: Option<Retention>) {
        if let Some(it) = retention.filter(|it| self.encoder.is_some() && it.time < self.period()) {
            self.warn(format!(
                "{} is read less often than {}",
                self.name, it.warning
            ));
        }
    }

    fn pass_on(&mut self, found: SourceData, time_ns: u64) {
        found.warnings.into_iter().for_each(|text| self.warn(text));
        for event in found.events {
            self.send(SourceUpdate::Record(Record::Event(event).into()));
        }
        let Some(encoder) = &mut self.encoder else {
            return self.send(SourceUpdate::Whole(found.blocks));
        };
        let length = self.began - *self.last_sent.get_or_insert(self.began);
        let is_empty = found.blocks.is_empty();
        let reading = encoder.next(found.blocks, time_ns, nanoseconds(length));
        if !is_empty || !reading.gone.is_empty() {
            self.last_sent = Some(self.began);
            self.send(SourceUpdate::Reading(reading));
        }
    }

    fn warn(&mut self, text: String) {
        if self.warned.len() < MOST_WARNINGS && self.warned.insert(text.clone()) {
            self.send(SourceUpdate::Record(warning(text).into()));
        }
    }

    fn send(&self, update: SourceUpdate) {
        // Sending fails only once the worker has been abandoned.
        self.updates.send(update).ok();
    }
}

#[cfg(test)]
mod tests;
