//! Joins the tracer and the readers of native counters: takes settings, and gives records.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::time::{Instant, MissedTickBehavior};

use super::blindness::BlindnessWatch;
use super::rest::{Rest, RestSettings};
use super::tracer_thread::{TracerThread, TracerTick};
use super::{Feed, Sink};
use crate::analysis::{ChosenMounts, Unmatched};
use crate::escape::safe;
use crate::kernel::{MountWatch, heap};
use crate::model::{Filter, Header, Interval, Mount, Record, Totals};
use crate::stats::{self, Collected, Collectors};
use crate::trace::{self, ProbeChoice};

/// How long the last reading of the native counters may hold up the end.
const LAST_READING_LIMIT: Duration = Duration::from_secs(5);

/// When this many processes end at once, the memory that they took is worth giving back.
const MANY_RETIRED: usize = 100;
/// Some memory is freed much later, as when a job's capture is closed.
const RELEASE_EVERY: Duration = Duration::from_secs(10);

pub struct SessionSettings {
    pub trace: trace::TraceSettings,
    pub stats: stats::SourceSettings,
    pub interval: Duration,
    /// With nothing mounted yet, wait for mounts instead of failing.
    pub wait: bool,
    /// With these, the intervals of an idle node come late, and several at once.
    pub rests: Option<RestSettings>,
}

pub struct Session {
    header: Header,
    summary: String,
    /// The mounts and probes as they were at the start, until the first interval takes them.
    opening: Vec<Record>,
    tracer: TracerThread,
    collectors: Collectors,
    ticks: tokio::time::Interval,
    rest: Option<Rest>,
    mount_watch: MountWatch,
    /// When free memory is next given back.
    release_due: Instant,
    unmatched: Unmatched,
    blindness: BlindnessWatch,
}

/// A session's totals. The probes stay attached until this is dropped, which waits
/// for the kernel to detach them.
pub struct SessionEnd {
    pub totals: Totals,
    _tracer: TracerThread,
}

impl Session {
    /// Returns once everything is being counted. Warnings go to the log and into the records.
    pub async fn start(settings: SessionSettings) -> Result<Self> {
        heap::keep_little();
        let filter = settings.trace.filter.clone();
        let slow = settings.trace.slow;
        let only_counters = settings.trace.probes == ProbeChoice::None;
        let (mut tracer, start) = TracerThread::start(settings.trace, settings.rests).await?;
        let mut collectors = Collectors::start(settings.stats).await;
        let mut opening = start.records;
        opening.extend(collectors.take_states().announced().records);
        let summary = match (start.obstacle, describe(&mounts(&opening, &filter))) {
            (None, mounts) if !mounts.is_empty() => mounts.join(", "),
            (obstacle, mounts) => {
                let why = obstacle.unwrap_or_else(|| {
                    anyhow!("no mount matches the filters; `fstrace doctor` lists the mounts")
                });
                if settings.wait && start.is_attached {
                    if !mounts.is_empty() {
                        log::warn!("{why:#}");
                    }
                    "nothing yet; waiting for mounts".to_owned()
                } else {
                    let lacks_named_mount =
                        start.is_attached && mounts.is_empty() && !filter.mounts.is_empty();
                    if lacks_named_mount || !collectors.any_working_of(&filter.file_systems) {
                        return Err(why);
                    }
                    if !only_counters {
                        let text = format!("only the file systems' own counters are read: {why:#}");
                        log::warn!("{text}");
                        let mut journal = trace::Journal::default();
                        journal.warn(text);
                        opening.extend(journal.take());
                    }
                    "the file systems' own counters".to_owned()
                }
            }
        };
        let header = header(settings.interval, slow, &filter)?;
        tracer.begin().await?;
        let mut ticks =
            tokio::time::interval_at(Instant::now() + settings.interval, settings.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut unmatched = Unmatched::new(&filter);
        opening.iter().for_each(|record| unmatched.learn(record));
        let mut blindness = BlindnessWatch::default();
        blindness.annotate(&mut opening, &[]);
        Ok(Self {
            blindness,
            header,
            summary,
            opening,
            tracer,
            collectors,
            ticks,
            rest: None,
            mount_watch: MountWatch::open().context("cannot watch the mounts")?,
            release_due: Instant::now() + RELEASE_EVERY,
            unmatched,
        })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// What is traced, safe for a terminal.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// The mounts and probes as they were at the start. Unless they are taken here, they come
    /// with the first interval.
    pub fn take_opening(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.opening)
    }

    /// A warning, for the end of a run, of the filters' values that matched nothing.
    pub fn unmatched(&self) -> Option<String> {
        self.unmatched.warning()
    }

    /// Stops counting, and gives `sink` the last interval whether or not it has room.
    pub async fn finish(mut self, sink: &mut impl Sink<Vec<Record>>) -> Result<SessionEnd> {
        let mut all = if self.tracer.is_ticking() {
            self.next().await?
        } else {
            self.take_opening()
        };
        let (records, interval, totals) = self.tracer.finish(self.rest.take()).await?;
        let counters = self.collectors.finish(LAST_READING_LIMIT).await;
        let mut records = with_counters(records, interval, counters);
        self.blindness.annotate(&mut records, &[]);
        all.extend(records);
        all.iter().for_each(|record| self.unmatched.learn(record));
        if let Some(text) = self.unmatched.warning() {
            log::warn!("{text}");
        }
        sink.add(all)?;
        Ok(SessionEnd {
            totals,
            _tracer: self.tracer,
        })
    }
}

impl Feed for Session {
    /// The interval is the last of the records.
    type Item = Vec<Record>;

    async fn next(&mut self) -> Result<Vec<Record>> {
        if let Some(rest) = &mut self.rest {
            rest.wait(&self.mount_watch).await?;
            self.ticks.reset();
        } else if !self.tracer.is_ticking() {
            self.ticks.tick().await;
        }
        let TracerTick {
            rested,
            rest,
            records,
            interval,
            daemon_reads,
        } = self.tracer.tick(self.rest.take()).await?;
        self.rest = rest;
        let now = Instant::now();
        if now >= self.release_due {
            heap::release();
            self.release_due = now + RELEASE_EVERY;
        }
        // The sink will have dropped the retired owners by the next interval.
        if interval.retired.len() >= MANY_RETIRED {
            self.release_due = now;
        }
        let counters = match self.rest {
            Some(_) => self.collectors.take_at_rest(),
            None => self.collectors.take(),
        };
        let mut records = with_counters(records, interval, counters);
        self.blindness.annotate(&mut records, &daemon_reads);
        records.iter().for_each(|it| self.unmatched.learn(it));
        Ok([self.take_opening(), rested, records]
            .into_iter()
            .flatten()
            .collect())
    }
}

fn with_counters(mut records: Vec<Record>, interval: Interval, counters: Collected) -> Vec<Record> {
    let counters = counters.announced();
    records.extend(counters.records);
    records.push(Record::Interval(Interval {
        stats: counters.readings,
        ..interval
    }));
    records
}

/// The mounts among `records` that `filter` selects.
pub fn mounts(records: &[Record], filter: &Filter) -> Vec<Mount> {
    let mount = |record: &Record| match record {
        Record::Mount(mount) => Some(mount.clone()),
        _ => None,
    };
    let all: Vec<_> = records.iter().filter_map(mount).collect();
    let chosen = ChosenMounts::among(filter, &all);
    chosen.into_iter().cloned().collect()
}

fn describe(mounts: &[Mount]) -> Vec<String> {
    let describe = |mount: &Mount| {
        let path = mount.path.as_deref().unwrap_or("a detached mount");
        format!("{} ({})", safe(path), mount.fs)
    };
    mounts.iter().map(describe).collect()
}

/// The header of a session that starts now on this node.
pub fn header(interval: Duration, slow: Duration, filter: &Filter) -> Result<Header> {
    let system = nix::sys::utsname::uname()?;
    let start_ns = crate::units::wall_ns();
    let random = std::fs::read_to_string("/proc/sys/kernel/random/uuid");
    Ok(Header {
        id: random
            .unwrap_or_else(|_| start_ns.to_string())
            .trim()
            .into(),
        session: None,
        part: None,
        history: false,
        version: env!("CARGO_PKG_VERSION").into(),
        host: system.nodename().to_string_lossy().into(),
        kernel: system.release().to_string_lossy().into(),
        arch: system.machine().to_string_lossy().into(),
        cpus: aya::util::online_cpus().map_or(1, |cpus| cpus.len() as u32),
        start_ns,
        interval_ns: interval.as_nanos() as u64,
        slow_ns: slow.as_nanos() as u64,
        filters: filter.flags(),
    })
}
