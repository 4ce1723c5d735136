//! Reads the sources while a session runs.
//!
//! Any reading can hang, so each source has a thread of its own that nobody ever joins.

mod board;
mod ceph;
mod collector;
mod command;
pub mod gluster;
mod gpfs;
mod imports;
mod lustre;
mod lustre_rpcs;
mod name;
mod settings;
mod watcher;
mod worker;

use std::{
    mem,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use self::{
    board::{Board, BoardState, Notice, Progress, Telling},
    collector::Collector,
    command::Runner,
    name::{Kind, Source},
    worker::{Request, Worker, now_ns},
};
use crate::counters::Block;
use crate::model::{
    Event, EventKind, FileSystem, Reading, Record, SourceState, SourceStatus, Text,
};

pub use name::SourceName;
pub use settings::{CephAccess, Settings};
pub use watcher::Watcher;

/// The source that reads llite's stats.
pub const LUSTRE_CLIENT: &str = Kind::LustreClient.name();

/// How long a start waits for the first readings.
const START_LIMIT: Duration = Duration::from_secs(1);
/// A command may take as long as the time between readings, and at least this long.
const LEAST_READ_LIMIT: Duration = Duration::from_secs(20);

/// What was read since it was last asked for.
#[derive(Debug, Default)]
pub struct Collected {
    pub readings: Vec<Reading>,
    /// States of sources, and events.
    pub records: Vec<Record>,
    notices: Vec<Notice>,
    /// In place of `readings`, where each source is read only once.
    whole: Vec<Block>,
}

impl Collected {
    /// For a session: logs what went wrong, and adds it to the records, for reports to repeat.
    pub fn announced(mut self) -> Self {
        for record in &self.records {
            match record {
                Record::Event(it) if it.kind == EventKind::Warning => log::warn!("{}", it.text),
                _ => {}
            }
        }
        for Notice { status, text } in mem::take(&mut self.notices) {
            match status {
                // If that lasts, its worker warns of it.
                SourceStatus::NoData => {}
                // A report tells this from the source's state.
                SourceStatus::TimedOut => log::warn!("{text}"),
                SourceStatus::Working | SourceStatus::Unavailable => {
                    log::warn!("{text}");
                    self.records.push(warning(text));
                }
            }
        }
        self
    }
}

fn warning(text: String) -> Record {
    Record::Event(Event {
        time_ns: now_ns(),
        kind: EventKind::Warning,
        mount: None,
        text,
    })
}

struct Handle {
    name: Text,
    kind: Kind,
    /// The user asked for it.
    named: bool,
    requests: mpsc::Sender<Request>,
    runner: Runner,
}

pub struct Collectors {
    handles: Vec<Handle>,
    board: Arc<Board>,
    read_limit: Duration,
}

impl Collectors {
    /// Begins the first reading of every source, and waits a second at most for them.
    pub async fn start(settings: Settings) -> Self {
        let collectors = Self::spawn(&settings, &selected(&settings), false);
        collectors.wait(START_LIMIT, |p| p.state.is_some()).await;
        collectors
    }

    fn spawn(settings: &Settings, sources: &[Source], once: bool) -> Self {
        let board = Arc::new(Board::default());
        let read_limit = settings.interval.max(LEAST_READ_LIMIT);
        let spawn = |source: &Source| {
            let name = Text::from(source.to_string());
            let runner = Runner::new(read_limit);
            let named = settings.named.iter().any(|name| name.covers(source));
            let mut collector = Collector::new(source.clone(), settings.clone(), runner.clone());
            let collect = Box::new(move || collector.read());
            let worker = Worker::new(
                source,
                named,
                settings.interval,
                collect,
                Arc::clone(&board),
            );
            let (requests, inbox) = mpsc::channel();
            board.lock().progress(&name);
            let thread = thread::Builder::new().name(source.kind.name().into());
            if let Err(error) = thread.spawn(move || worker.run((!once).then_some(&inbox))) {
                let reason = format!("no thread could be started to read it: {error}");
                let mut board = board.lock();
                board.set_state(
                    &name,
                    SourceStatus::Unavailable,
                    Some(reason),
                    Telling::AsItIs,
                );
                board.progress(&name).ended = true;
            }
            Handle {
                name,
                kind: source.kind,
                named,
                requests,
                runner,
            }
        };
        let handles = sources.iter().map(spawn).collect();
        Self {
            handles,
            board,
            read_limit,
        }
    }

    /// Whether there are counters to run on. A source that has yet to answer is hoped for, and
    /// so is one that the user named and that only timed out.
    pub fn any_working(&self) -> bool {
        self.any_working_of(&[])
    }

    /// Likewise, among the sources of these file systems. None stands for all.
    pub fn any_working_of(&self, file_systems: &[FileSystem]) -> bool {
        let mut board = self.board.lock();
        let mut handles = (self.handles.iter()).filter(|handle| handle.kind.is_of(file_systems));
        handles.any(|handle| {
            let state = board.progress(&handle.name).state.as_ref();
            state.is_none_or(|state| match state.status {
                SourceStatus::Working | SourceStatus::NoData => true,
                SourceStatus::TimedOut => handle.named,
                SourceStatus::Unavailable => false,
            })
        })
    }

    /// Gives what was read since the last call, without waiting, and has the cheap sources read
    /// again for the next.
    pub fn take(&mut self) -> Collected {
        let collected = self.take_read();
        for handle in &self.handles {
            // A worker that has ended needs no telling.
            handle.requests.send(Request::Tick).ok();
        }
        collected
    }

    /// Gives all but the readings, so that what is wrong from the start is told at the start.
    pub fn take_states(&mut self) -> Collected {
        let collected = &mut self.board.lock().collected;
        Collected {
            records: mem::take(&mut collected.records),
            notices: mem::take(&mut collected.notices),
            ..Collected::default()
        }
    }

    /// As [`Self::take`], but every source keeps to its own time.
    pub fn take_read(&mut self) -> Collected {
        let mut board = self.board.lock();
        let overdue = |p: &Progress| {
            p.busy_since
                .is_some_and(|t| t.elapsed() / 2 > self.read_limit)
        };
        self.time_out(&mut board, overdue, "a reading has not come back");
        mem::take(&mut board.collected)
    }

    /// Reads every source a last time. One that takes longer than `limit` is left behind.
    pub async fn finish(self, limit: Duration) -> Collected {
        for handle in &self.handles {
            handle.requests.send(Request::Finish).ok();
        }
        self.collect_last(limit).await
    }

    async fn collect_last(self, limit: Duration) -> Collected {
        self.wait(limit, |progress| progress.ended).await;
        let mut board = self.board.lock();
        let reason = format!("its last reading took longer than {limit:.0?}");
        self.time_out(&mut board, |progress| !progress.ended, &reason);
        mem::take(&mut board.collected)
    }

    fn time_out(&self, board: &mut BoardState, is_late: impl Fn(&Progress) -> bool, reason: &str) {
        for handle in &self.handles {
            if is_late(board.progress(&handle.name)) {
                let reason = Some(reason.into());
                board.set_state(
                    &handle.name,
                    SourceStatus::TimedOut,
                    reason,
                    Telling::AsItIs,
                );
            }
        }
    }

    async fn wait(&self, limit: Duration, is_done: impl Fn(&Progress) -> bool) {
        let all_done = async {
            while !self.board.lock().sources.values().all(&is_done) {
                self.board.changed.notified().await;
            }
        };
        // Those that are late show in their progress.
        tokio::time::timeout(limit, all_done).await.ok();
    }
}

impl Drop for Collectors {
    fn drop(&mut self) {
        self.handles.iter().for_each(|handle| handle.runner.stop());
    }
}

fn selected(settings: &Settings) -> Vec<Source> {
    let defaults = Kind::ALL.into_iter().filter(|kind| kind.is_default());
    let mut sources: Vec<_> = defaults
        .map(|kind| Source {
            kind,
            argument: String::new(),
        })
        .filter(|source| !settings.excluded.iter().any(|name| name.covers(source)))
        .collect();
    for source in settings.named.iter().flat_map(SourceName::sources) {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    sources
}

/// The state of every kind of source of `file_systems`, or of all if there are none. Those that
/// `settings` select are tried, unless that would reset their counters; of the others it tells how
/// to name them.
pub async fn survey(settings: Settings, file_systems: &[FileSystem]) -> Vec<SourceState> {
    const LIMIT: Duration = Duration::from_secs(5);
    let mut tried = selected(&settings);
    tried.retain(|source| !source.kind.resets() && source.kind.is_of(file_systems));
    let records = Collectors::spawn(&settings, &tried, true).collect_last(LIMIT);
    let records = records.await.records;
    let state_of = |source: &Source| {
        let name = source.to_string();
        records.iter().rev().find_map(|record| match record {
            Record::Source(state) if state.source == name => Some(state.clone()),
            _ => None,
        })
    };
    let mut states = Vec::new();
    for kind in Kind::ALL.into_iter().filter(|it| it.is_of(file_systems)) {
        let known = states.len();
        states.extend(tried.iter().filter(|s| s.kind == kind).filter_map(state_of));
        if states.len() == known {
            states.push(SourceState {
                time_ns: now_ns(),
                source: kind.name().into(),
                status: SourceStatus::Unavailable,
                reason: Some(why_not_tried(kind)),
            });
        }
    }
    states
}

fn why_not_tried(kind: Kind) -> String {
    if kind.is_default() {
        return "left out by --no-source".into();
    }
    let mut reason = format!("read only when named, as --source {}", kind.usage());
    if kind.resets() {
        reason.push_str("; reading it resets its counters");
    }
    if let Some(program) = kind.program().filter(|p| command::locate(p).is_none()) {
        reason.push_str(&format!("; `{program}` is not installed"));
    }
    reason
}
