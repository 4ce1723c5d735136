//! The thread that reads one source again and again.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant, SystemTime},
};

use tokio::sync::Notify;

use super::{
    Collected,
    collector::{Collector, Failure, Found},
    name::{Kind, Source},
};
use crate::{
    model::{Event, EventKind, Record, SourceState, SourceStatus, Text},
    stats::changes::Changes,
};

/// Lustre's per-target files together are read for at most one part in this many of the time.
const BACK_OFF: u32 = 100;
/// Counting starts with a source's first data, so one that has none yet is soon asked again.
const NO_DATA_RETRY: Duration = Duration::from_secs(3);
/// A source that keeps finding new things to warn of is heard so many times.
const MOST_WARNINGS: usize = 100;

pub enum Request {
    /// An interval has ended.
    Tick,
    /// Read once more, and end.
    Finish,
}

/// What the workers and their owner share. No lock is held while a source is read.
#[derive(Default)]
pub struct Board {
    state: Mutex<BoardState>,
    pub changed: Notify,
}

#[derive(Default)]
pub struct BoardState {
    pub collected: Collected,
    pub sources: HashMap<Text, Progress>,
}

#[derive(Default)]
pub struct Progress {
    pub state: Option<SourceState>,
    /// When the reading that is under way began.
    pub busy_since: Option<Instant>,
    pub ended: bool,
    /// How long its last reading took, if that counts towards backing off.
    cost: Duration,
}

impl Board {
    pub fn lock(&self) -> MutexGuard<'_, BoardState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl BoardState {
    pub fn progress(&mut self, source: &Text) -> &mut Progress {
        self.sources.entry(source.clone()).or_default()
    }

    /// Records the state of `source` if it is a new one.
    pub fn set_state(&mut self, source: &Text, status: SourceStatus, reason: Option<String>) {
        let known = &mut self.progress(source).state;
        if (known.as_ref()).is_some_and(|known| known.status == status && known.reason == reason) {
            return;
        }
        let state = known.insert(SourceState {
            time_ns: now_ns(),
            source: source.clone(),
            status,
            reason,
        });
        let record = Record::Source(state.clone());
        self.collected.records.push(record);
    }
}

pub fn now_ns() -> u64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    nanoseconds(since_epoch)
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// How often to read files that together take `cost`.
fn backed_off(interval: Duration, cost: Duration) -> Duration {
    cost.saturating_mul(BACK_OFF).max(interval)
}

pub struct Worker {
    name: Text,
    kind: Kind,
    interval: Duration,
    collector: Collector,
    changes: Changes,
    board: Arc<Board>,
    /// When the last reading began that was passed on, or else the first that found nothing.
    last_read: Option<Instant>,
    has_found: bool,
    warned: HashSet<String>,
    backed_off: bool,
    awaits_data: bool,
    once: bool,
}

impl Worker {
    pub fn new(
        source: &Source,
        interval: Duration,
        collector: Collector,
        board: Arc<Board>,
    ) -> Self {
        let name = Text::from(source.to_string());
        Self {
            changes: Changes::new(name.clone(), source.kind.is_default()),
            name,
            kind: source.kind,
            interval,
            collector,
            board,
            last_read: None,
            has_found: false,
            warned: HashSet::new(),
            backed_off: false,
            awaits_data: false,
            once: false,
        }
    }

    /// Without `requests` it reads once, and passes that on whole.
    pub fn run(mut self, requests: Option<&Receiver<Request>>) {
        self.once = requests.is_none();
        if self.kind.resets() {
            self.warn(format!(
                "reading {} resets counters that other monitors may be reading",
                self.name
            ));
        }
        let mut last = false;
        loop {
            let began = Instant::now();
            self.read(began);
            if last {
                break;
            }
            match requests.and_then(|requests| self.wait(began, requests)) {
                Some(request) => last = matches!(request, Request::Finish),
                None => break,
            }
        }
        self.board.lock().progress(&self.name).ended = true;
        self.board.changed.notify_one();
    }

    /// Waits until the next reading is due. `None`: nobody wants another.
    fn wait(&mut self, began: Instant, requests: &Receiver<Request>) -> Option<Request> {
        let every_tick = matches!(self.kind, Kind::LustreClient | Kind::CephClient);
        loop {
            let left = self.period().saturating_sub(began.elapsed());
            match requests.recv_timeout(left) {
                Ok(Request::Tick) if !every_tick => {}
                Ok(Request::Tick) => {
                    // Ticks that piled up behind a slow reading are one tick.
                    let finish = requests.try_iter().find(|r| matches!(r, Request::Finish));
                    return finish.or(Some(Request::Tick));
                }
                Ok(Request::Finish) => return Some(Request::Finish),
                Err(RecvTimeoutError::Timeout) if self.period() > began.elapsed() => {}
                Err(RecvTimeoutError::Timeout) => return Some(Request::Tick),
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
    }

    fn backs_off(&self) -> bool {
        matches!(
            self.kind,
            Kind::LustreTargets | Kind::LustreImports | Kind::LustreJobs
        )
    }

    fn period(&mut self) -> Duration {
        if self.awaits_data {
            return self.interval.min(NO_DATA_RETRY);
        }
        if !self.backs_off() {
            return self.interval;
        }
        let cost: Duration = self.board.lock().sources.values().map(|p| p.cost).sum();
        let period = backed_off(self.interval, cost);
        if period > self.interval.saturating_mul(2) && self.has_found && !self.backed_off {
            self.backed_off = true;
            self.warn(format!(
                "Lustre's per-target files take {cost:.1?} to read, so {} is read only every \
                 {period:.1?} or so, and at the end",
                self.name
            ));
        }
        period
    }

    fn read(&mut self, began: Instant) {
        self.board.lock().progress(&self.name).busy_since = Some(began);
        let time_ns = now_ns();
        let outcome = self.collector.read();
        let cost = began.elapsed();
        let mut is_absent = false;
        let (status, reason) = match outcome {
            Ok(found) => {
                let reason = found.shortfall.clone();
                self.has_found = true;
                self.pass_on(found, began, time_ns);
                (SourceStatus::Working, reason)
            }
            Err(Failure::Absent(reason)) => {
                self.pass_on(Found::default(), began, time_ns);
                is_absent = true;
                (SourceStatus::Unavailable, Some(reason))
            }
            Err(Failure::Unavailable(reason)) => (SourceStatus::Unavailable, Some(reason)),
            Err(Failure::NoData(reason)) => (SourceStatus::NoData, Some(reason)),
            Err(Failure::TimedOut(reason)) => (SourceStatus::TimedOut, Some(reason)),
        };
        self.awaits_data = status == SourceStatus::NoData && !self.has_found;
        let mut board = self.board.lock();
        board.set_state(&self.name, status, reason);
        if is_absent && !board.collected.absent.contains(&self.name) {
            board.collected.absent.push(self.name.clone());
        }
        let progress = board.progress(&self.name);
        progress.busy_since = None;
        if self.backs_off() && status == SourceStatus::Working {
            progress.cost = cost;
        }
        drop(board);
        self.board.changed.notify_one();
    }

    fn pass_on(&mut self, found: Found, began: Instant, time_ns: u64) {
        found.warnings.into_iter().for_each(|text| self.warn(text));
        let events = found.events.into_iter().map(Record::Event);
        self.board.lock().collected.records.extend(events);
        if self.once {
            return self.board.lock().collected.whole.extend(found.blocks);
        }
        let length = began - *self.last_read.get_or_insert(began);
        let is_empty = found.blocks.is_empty();
        let reading = self
            .changes
            .next(found.blocks, time_ns, nanoseconds(length));
        if !is_empty || !reading.gone.is_empty() {
            self.last_read = Some(began);
            self.board.lock().collected.readings.push(reading);
        }
    }

    fn warn(&mut self, text: String) {
        if self.warned.len() < MOST_WARNINGS && self.warned.insert(text.clone()) {
            let event = Record::Event(Event {
                time_ns: now_ns(),
                kind: EventKind::Warning,
                mount: None,
                text,
            });
            self.board.lock().collected.records.push(event);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_takes_at_most_a_hundredth_of_the_time() {
        let seconds = |cost| backed_off(Duration::from_secs(30), Duration::from_millis(cost));
        assert_eq!(
            [0, 300, 2500].map(seconds),
            [30, 30, 250].map(Duration::from_secs)
        );
    }
}
