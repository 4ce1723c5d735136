//! The workers of all chosen sources: takes their updates, and gives what was read and how each
//! source stands.

use std::{
    collections::HashSet,
    mem,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use super::{
    Collected, ReadSchedule, SourceKind, SourceReader, SourceSettings,
    collected::{SourceNotice, describe},
    settings::SelectedSource,
    tool::ToolRunner,
    worker::{NoticeStyle, SourceUpdate, SourceWorker},
};
use crate::bounded::{Answer, Worker};
use crate::kernel::lockdown;
use crate::model::{FileSystem, Record, SourceState, SourceStatus};

/// How long a start waits for the first readings.
pub(super) const START_LIMIT: Duration = Duration::from_secs(1);

/// How often an idle node is searched for the sources that it lacks.
const LOOK_AT_REST_EVERY: Duration = Duration::from_secs(120);

pub struct Collectors {
    sources: Vec<RunningSource>,
    collected: Collected,
    /// The file systems for which the user has been told that kernel lockdown hides the counters.
    locked_down: HashSet<FileSystem>,
    interval: Duration,
    read_limit: Duration,
}

struct RunningSource {
    source: SelectedSource,
    worker: Worker<SourceWorker>,
    updates: mpsc::Receiver<SourceUpdate>,
    tools: ToolRunner,
    /// `None` until the source first answers.
    state: Option<SourceState>,
    /// When the reading that is under way began.
    busy_since: Option<Instant>,
    /// When the node was last found to lack it, if it still does.
    lacking_since: Option<Instant>,
}

impl RunningSource {
    fn has_lacked_for(&self, time: Duration) -> bool {
        self.lacking_since.is_some_and(|it| it.elapsed() >= time)
    }

    fn is_working(&self) -> bool {
        (self.state.as_ref()).is_some_and(|it| it.status == SourceStatus::Working)
    }
}

impl Drop for RunningSource {
    fn drop(&mut self) {
        self.tools.stop();
    }
}

impl Collectors {
    /// Begins the first reading of every source, and waits a second at most for them.
    pub async fn start(settings: SourceSettings) -> Self {
        let mut collectors = Self::new(&settings, settings.selected());
        let read = |worker: &Worker<_>| worker.ask(SourceWorker::read_and_plan);
        collectors.ask_all(START_LIMIT, read).await;
        collectors
    }

    /// Starts a worker for each source, which does nothing until it is asked.
    pub(super) fn new(settings: &SourceSettings, sources: Vec<SelectedSource>) -> Self {
        let (total_cost, rules) = (Arc::default(), settings.parse.counter_rules);
        let start = |source: SelectedSource| {
            let reader = SourceReader::new(&source, settings);
            let tools = reader.tools.clone();
            let (sender, updates) = mpsc::channel();
            let mut read = (source.kind.open)();
            let read = Box::new(move || read(&reader));
            let worker =
                SourceWorker::new(&source, settings.interval, rules, read, sender, &total_cost);
            RunningSource {
                source,
                worker: Worker::start(|| worker),
                updates,
                tools,
                state: None,
                busy_since: None,
                lacking_since: None,
            }
        };
        Self {
            sources: sources.into_iter().map(start).collect(),
            collected: Collected::default(),
            locked_down: HashSet::new(),
            interval: settings.interval,
            read_limit: settings.read_limit(),
        }
    }

    /// Whether any source gives counters or may yet do so. That includes one that has not answered
    /// yet, and one that the user named and that only timed out.
    pub fn any_working(&self) -> bool {
        self.any_working_of(&[])
    }

    /// Like [`Self::any_working`], for the sources of `file_systems`. An empty list stands for all.
    pub fn any_working_of(&self, file_systems: &[FileSystem]) -> bool {
        let mut sources = (self.sources.iter()).filter(|it| it.source.kind.is_of(file_systems));
        sources.any(|it| match it.state.as_ref().map(|state| state.status) {
            None | Some(SourceStatus::Working | SourceStatus::NoData) => true,
            Some(SourceStatus::TimedOut) => it.source.is_named,
            Some(SourceStatus::Unavailable) => false,
        })
    }

    pub(super) fn states_of(&self, kind: &SourceKind) -> impl Iterator<Item = &SourceState> {
        let sources = (self.sources.iter()).filter(|it| it.source.kind.name == kind.name);
        sources.filter_map(|it| it.state.as_ref())
    }

    /// Gives what was read since the last call, without waiting, and starts the next reading of the
    /// cheap sources.
    pub fn take(&mut self) -> Collected {
        let interval = self.interval;
        self.take_and_tick(|it| match it.source.kind.schedule {
            ReadSchedule::EveryTick => true,
            ReadSchedule::BacksOff { .. } if it.is_working() => true,
            // Half, so that the jitter of ticks that are an interval apart skips none.
            _ => it.has_lacked_for(interval / 2),
        })
    }

    /// Like [`Self::take`], but every source that the node has keeps to its own timer.
    pub fn take_timed(&mut self) -> Collected {
        let interval = self.interval;
        self.take_and_tick(|it| it.has_lacked_for(interval / 2))
    }

    /// Like [`Self::take`], for a node on which nothing happens.
    pub fn take_at_rest(&mut self) -> Collected {
        self.take_and_tick(|it| {
            matches!(it.source.kind.schedule, ReadSchedule::EveryTick) && it.is_working()
                || it.has_lacked_for(LOOK_AT_REST_EVERY)
        })
    }

    /// Each tick wakes a thread, so only those get one that need it.
    fn take_and_tick(&mut self, needs_tick: impl Fn(&RunningSource) -> bool) -> Collected {
        let collected = self.take_read();
        // Ticks must not pile up behind a slow reading.
        let idle = self.sources.iter().filter(|it| it.worker.backlog() == 0);
        for source in idle.filter(|it| needs_tick(it)) {
            drop(source.worker.ask(SourceWorker::tick));
        }
        collected
    }

    /// Gives states and warnings, and holds the readings back, so that a fault is reported at once.
    pub fn take_states(&mut self) -> Collected {
        let mut collected = self.take_read();
        self.collected.readings = mem::take(&mut collected.readings);
        collected
    }

    /// Gives what was read since the last call, without waiting or starting any reading.
    pub fn take_read(&mut self) -> Collected {
        self.receive();
        for at in 0..self.sources.len() {
            let busy_since = self.sources[at].busy_since;
            if busy_since.is_some_and(|began| began.elapsed() / 2 > self.read_limit) {
                self.fail(at, SourceStatus::TimedOut, "a reading has not come back");
            }
        }
        mem::take(&mut self.collected)
    }

    /// Reads every source a last time. One that takes longer than `limit` is left behind.
    pub async fn finish(mut self, limit: Duration) -> Collected {
        self.end_with(limit, SourceWorker::read_last).await
    }

    /// Reads every source just once, and gives whole blocks rather than readings.
    pub(super) async fn read_once(&mut self, limit: Duration) -> Collected {
        self.end_with(limit, SourceWorker::read_once).await
    }

    async fn end_with(&mut self, limit: Duration, job: fn(SourceWorker)) -> Collected {
        let reason = format!("its last reading took longer than {limit:.0?}");
        for late in self.ask_all(limit, |worker| worker.finish(job)).await {
            self.fail(late, SourceStatus::TimedOut, &reason);
        }
        mem::take(&mut self.collected)
    }

    /// Gives the indices of the sources that did not answer within `limit`.
    async fn ask_all(
        &mut self,
        limit: Duration,
        ask: impl Fn(&Worker<SourceWorker>) -> Answer<()>,
    ) -> Vec<usize> {
        let answers: Vec<_> = self.sources.iter().map(|it| ask(&it.worker)).collect();
        let (began, mut late) = (Instant::now(), Vec::new());
        for (at, answer) in answers.into_iter().enumerate() {
            match tokio::time::timeout(limit.saturating_sub(began.elapsed()), answer).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => self.fail(at, SourceStatus::Unavailable, "no thread could read it"),
                Err(_) => late.push(at),
            }
        }
        self.receive();
        late
    }

    fn receive(&mut self) {
        for at in 0..self.sources.len() {
            while let Ok(update) = self.sources[at].updates.try_recv() {
                match update {
                    SourceUpdate::BusySince(began) => self.sources[at].busy_since = began,
                    SourceUpdate::State(state, style) => self.set_state(at, state, style),
                    SourceUpdate::Record(record) => self.collected.records.push(*record),
                    SourceUpdate::Reading(reading) => self.collected.readings.push(reading),
                    SourceUpdate::Whole(blocks) => self.collected.whole.extend(blocks),
                }
            }
        }
    }

    fn fail(&mut self, at: usize, status: SourceStatus, reason: &str) {
        let state = SourceState {
            time_ns: crate::units::wall_ns(),
            source: self.sources[at].source.name(),
            status,
            reason: Some(reason.into()),
        };
        self.set_state(at, state, NoticeStyle::Reason);
    }

    /// Records the state of a source if it changed, and queues a notice for the user as `style`
    /// says.
    fn set_state(&mut self, at: usize, state: SourceState, style: NoticeStyle) {
        let (running, status) = (&mut self.sources[at], state.status);
        running.lacking_since = matches!(style, NoticeStyle::Silent).then(Instant::now);
        let is_same = |known: &SourceState| known.status == status && known.reason == state.reason;
        if running.state.as_ref().is_some_and(is_same) {
            return;
        }
        let fs = running.source.kind.fs;
        let text = match style {
            NoticeStyle::Reason => describe(&state),
            NoticeStyle::Lockdown => {
                (self.locked_down.insert(fs)).then(|| lockdown::notice(fs.name()))
            }
            NoticeStyle::Silent => None,
        };
        (self.collected.notices).extend(text.map(|text| SourceNotice { status, text }));
        running.state = Some(state.clone());
        self.collected.records.push(Record::Source(state));
    }
}
