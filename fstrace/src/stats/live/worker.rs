//! The thread that reads one source again and again.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant, SystemTime},
};

use super::{
    board::{Board, Telling},
    collector::{Failure, Found},
    name::{Kind, Source},
    warning,
};
use crate::counters::changes::Changes;
use crate::model::{Record, SourceStatus, Text};

/// Lustre's per-target files together are read for at most one part in this many of the time.
const BACK_OFF: u32 = 100;
/// Counting goes on only with a source's next data, so one that has none is soon asked again.
const NO_DATA_RETRY: Duration = Duration::from_secs(3);
/// After so many readings in a row, a lack of data is no passing state.
const NO_DATA_TRIES: u32 = 10;
/// A source that keeps finding new things to warn of is heard so many times.
const MOST_WARNINGS: usize = 100;

pub enum Request {
    /// An interval has ended.
    Tick,
    /// Read once more, and end.
    Finish,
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

/// The longest pause of at most `limit` that splits `period` evenly.
fn even_part(period: Duration, limit: Duration) -> Duration {
    let parts = period.as_nanos().div_ceil(limit.as_nanos().max(1));
    period / u32::try_from(parts.max(1)).unwrap_or(u32::MAX)
}

type Collect = Box<dyn FnMut() -> Result<Found, Failure> + Send>;

pub struct Worker {
    name: Text,
    kind: Kind,
    /// The user asked for it.
    named: bool,
    interval: Duration,
    /// See [`Kind::longest_silence`].
    longest_silence: Option<Duration>,
    collect: Collect,
    changes: Changes,
    board: Arc<Board>,
    /// When the last reading began that was passed on, or else the first that found nothing.
    last_read: Option<Instant>,
    has_found: bool,
    warned: HashSet<String>,
    backed_off: bool,
    /// How many readings in a row have had no data.
    without_data: u32,
    once: bool,
}

impl Worker {
    pub fn new(
        source: &Source,
        named: bool,
        interval: Duration,
        collect: Collect,
        board: Arc<Board>,
    ) -> Self {
        let name = Text::from(source.to_string());
        Self {
            changes: Changes::new(name.clone(), source.kind.is_default()),
            name,
            kind: source.kind,
            named,
            interval,
            longest_silence: source.kind.longest_silence(),
            collect,
            board,
            last_read: None,
            has_found: false,
            warned: HashSet::new(),
            backed_off: false,
            without_data: 0,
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
            self.read(began, last);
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
        // From a command's end, so that one that is slow to start is not run back to back.
        let mut asked = Instant::now();
        loop {
            let period = self.period();
            let silence = period.saturating_sub(asked - began);
            let pause = self.longest_silence.map(|limit| even_part(silence, limit));
            let left = period.saturating_sub(began.elapsed());
            let left = pause.map_or(left, |it| left.min(it.saturating_sub(asked.elapsed())));
            match requests.recv_timeout(left) {
                Ok(Request::Tick) if !every_tick => {}
                Ok(Request::Tick) => {
                    // Ticks that piled up behind a slow reading are one tick.
                    let finish = requests.try_iter().find(|r| matches!(r, Request::Finish));
                    return finish.or(Some(Request::Tick));
                }
                Ok(Request::Finish) => return Some(Request::Finish),
                Err(RecvTimeoutError::Timeout) if self.period() > began.elapsed() => {
                    if pause.is_some_and(|pause| asked.elapsed() >= pause) {
                        self.keep_alive();
                        asked = Instant::now();
                    }
                }
                Err(RecvTimeoutError::Timeout) => return Some(Request::Tick),
                Err(RecvTimeoutError::Disconnected) => return None,
            }
        }
    }

    /// Asks only so as not to be forgotten. The next reading tells of whatever is wrong.
    fn keep_alive(&mut self) {
        self.board.lock().progress(&self.name).busy_since = Some(Instant::now());
        (self.collect)().ok();
        self.board.lock().progress(&self.name).busy_since = None;
    }

    fn backs_off(&self) -> bool {
        matches!(
            self.kind,
            Kind::LustreTargets | Kind::LustreImports | Kind::LustreJobs
        )
    }

    fn period(&mut self) -> Duration {
        if (1..NO_DATA_TRIES).contains(&self.without_data) {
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

    fn read(&mut self, began: Instant, is_last: bool) {
        self.board.lock().progress(&self.name).busy_since = Some(began);
        let time_ns = now_ns();
        let outcome = (self.collect)();
        let cost = began.elapsed();
        let mut telling = Telling::AsItIs;
        let (status, reason) = match outcome {
            Ok(mut found) => {
                let shortfall = found.shortfall.take();
                if shortfall.as_ref().is_some_and(|it| it.is_lockdown) {
                    telling = Telling::AsLockdown;
                }
                self.has_found = true;
                self.check_retention(found.retention);
                self.pass_on(found, began, time_ns);
                (SourceStatus::Working, shortfall.map(|it| it.reason))
            }
            Err(Failure::Absent(reason)) => {
                self.pass_on(Found::default(), began, time_ns);
                if !self.named {
                    telling = Telling::Not;
                }
                (SourceStatus::Unavailable, Some(reason))
            }
            Err(Failure::LockedDown { reason, rest }) => {
                // After a whole reading, it would say that the closed counters' subjects had gone.
                if !self.has_found {
                    self.pass_on(*rest, began, time_ns);
                }
                telling = Telling::AsLockdown;
                (SourceStatus::Unavailable, Some(reason))
            }
            Err(Failure::Unavailable(reason)) => (SourceStatus::Unavailable, Some(reason)),
            Err(Failure::NoData(reason)) => (SourceStatus::NoData, Some(reason)),
            Err(Failure::TimedOut(reason)) => (SourceStatus::TimedOut, Some(reason)),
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
        let mut board = self.board.lock();
        board.set_state(&self.name, status, reason, telling);
        let progress = board.progress(&self.name);
        progress.busy_since = None;
        if self.backs_off() && status == SourceStatus::Working {
            progress.cost = cost;
        }
        drop(board);
        self.board.changed.notify_one();
    }

    fn check_retention(&mut self, retention: Option<Duration>) {
        if let Some(retention) = retention.filter(|it| !self.once && *it < self.period()) {
            self.warn(format!(
                "{} is read less often than Lustre drops idle jobs (job_cleanup_interval, \
                 {retention:?}), so jobs may go uncounted; read it more often, or raise that",
                self.name
            ));
        }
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
            self.board.lock().collected.records.push(warning(text));
        }
    }
}

#[cfg(test)]
mod tests;
