//! Runs the tracer on a thread of its own, so that signals and timers never wait for it.

use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};

use super::rest::{Rest, RestSettings, Wakefulness};
use crate::bounded::{PendingAnswer, Worker, WorkerState};
use crate::kernel::monotonic_ns;
use crate::model::{Interval, Layer, ProbeStatus, Record, Totals};
use crate::trace::{Clock, DaemonReads, Journal, ProbeChoice, TraceSettings, Tracer};

const POLL_EVERY: Duration = Duration::from_millis(250);
/// Polls that take long, as on a node with thousands of mounts, are spaced out up to this.
const POLL_EVERY_AT_MOST: Duration = Duration::from_secs(1);

const GONE: &str = "the tracer has stopped";

#[derive(Default)]
pub struct TracerTick {
    /// The empty intervals of a rest that has ended. They go before all else.
    pub rested: Vec<Record>,
    /// The rest that begins now. The tracer does nothing until it is given that back.
    pub rest: Option<Rest>,
    /// Those that must go before the interval.
    pub records: Vec<Record>,
    pub interval: Interval,
    pub daemon_reads: Vec<DaemonReads>,
}

/// Dropping it waits until the probes are detached.
pub struct TracerThread {
    worker: Worker<IntervalSource>,
    tick: Option<PendingAnswer<Result<TracerTick>>>,
}

/// The mounts and probes as they are at the start.
pub struct TracerStart {
    pub records: Vec<Record>,
    /// Why nothing is traced.
    pub obstacle: Option<Error>,
    /// Whether mounts that appear later will be traced.
    pub is_attached: bool,
}

enum IntervalSource {
    Probes(Box<PolledTracer>),
    /// Without probes there are still intervals, for the native counters.
    Clock(Clock),
}

struct PolledTracer {
    tracer: Tracer,
    /// `None` during a rest.
    poll_due: Option<Instant>,
    rests: Option<RestSettings>,
    wakefulness: Wakefulness,
}

impl TracerThread {
    /// Fails only if a mechanism that was asked for by name cannot be had.
    pub async fn start(
        settings: TraceSettings,
        rests: Option<RestSettings>,
    ) -> Result<(Self, TracerStart)> {
        let this = Self {
            worker: Worker::start(|| IntervalSource::Clock(Clock::start())),
            tick: None,
        };
        let attached = this
            .worker
            .ask(move |source| source.attach(settings, rests));
        let start = attached.await.context(GONE)??;
        Ok((this, start))
    }

    pub async fn begin(&mut self) -> Result<()> {
        let begun = self.worker.ask(|source| match source {
            IntervalSource::Probes(polled) => polled.tracer.begin(),
            IntervalSource::Clock(clock) => *clock = Clock::start(),
        });
        begun.await.context(GONE)
    }

    /// Has the tracer attach now what it would at its next poll.
    pub async fn poll(&mut self) -> Result<()> {
        self.worker
            .ask(WorkerState::work_when_due)
            .await
            .context(GONE)
    }

    /// Whether a call of [`Self::tick`] was cancelled, so that the next call takes its answer.
    pub fn is_ticking(&self) -> bool {
        self.tick.is_some()
    }

    /// `ended` is the rest that the last tick began.
    pub async fn tick(&mut self, ended: Option<Rest>) -> Result<TracerTick> {
        let ask = || self.worker.ask(|source| source.tick(ended)).into_future();
        let answer = self.tick.get_or_insert_with(ask).await;
        self.tick = None;
        answer.context(GONE)?
    }

    pub async fn finish(&mut self, ended: Option<Rest>) -> Result<(Vec<Record>, Interval, Totals)> {
        let finished = self.worker.ask(|source| match source {
            IntervalSource::Probes(polled) => {
                let rested = polled.end_rest(ended);
                let (records, interval, totals) = polled.tracer.finish()?;
                Ok(([rested, records].concat(), interval, totals))
            }
            IntervalSource::Clock(_) => source
                .tick(None)
                .map(|tick| (tick.records, tick.interval, Totals::default())),
        });
        finished.await.context(GONE)?
    }
}

impl Drop for TracerThread {
    fn drop(&mut self) {
        let _ = self.worker.finish(drop).recv();
    }
}

impl IntervalSource {
    fn attach(
        &mut self,
        settings: TraceSettings,
        rests: Option<RestSettings>,
    ) -> Result<TracerStart> {
        let choice = settings.probes;
        let is_demanded = matches!(choice, ProbeChoice::Kprobe | ProbeChoice::Fentry)
            || !settings.btf_files.is_empty();
        let tracer = match choice {
            ProbeChoice::None => Err(anyhow!(
                "--probes none leaves only the file systems' own counters, and there are none \
                 here; `fstrace doctor` lists the sources"
            )),
            _ => Tracer::attach(settings),
        };
        match tracer {
            Ok(mut tracer) => {
                tracer.check_choices()?;
                let records = tracer.take_records();
                let obstacle = (!tracer.traces_anything()).then(|| obstacle(&records));
                *self = Self::Probes(Box::new(PolledTracer {
                    tracer,
                    poll_due: Some(Instant::now() + POLL_EVERY),
                    rests,
                    wakefulness: Wakefulness::new(Instant::now()),
                }));
                Ok(TracerStart {
                    records,
                    obstacle,
                    is_attached: true,
                })
            }
            Err(error) if is_demanded => Err(error),
            Err(error) => Ok(TracerStart {
                records: Vec::new(),
                obstacle: Some(error),
                is_attached: false,
            }),
        }
    }

    fn tick(&mut self, ended: Option<Rest>) -> Result<TracerTick> {
        match self {
            Self::Probes(polled) => polled.tick(ended),
            Self::Clock(clock) => {
                let mut journal = Journal::default();
                let interval = clock.lap(monotonic_ns(), &mut journal);
                Ok(TracerTick {
                    records: journal.take(),
                    interval,
                    ..TracerTick::default()
                })
            }
        }
    }
}

impl WorkerState for IntervalSource {
    fn due(&self) -> Option<Instant> {
        match self {
            Self::Probes(polled) => polled.poll_due,
            Self::Clock(_) => None,
        }
    }

    fn work_when_due(&mut self) {
        if let Self::Probes(polled) = self {
            polled.poll();
        }
    }
}

impl PolledTracer {
    fn poll(&mut self) {
        let began = Instant::now();
        if let Err(error) = self.tracer.poll() {
            log::warn!("{error:#}");
        }
        let pause = (100 * began.elapsed()).clamp(POLL_EVERY, POLL_EVERY_AT_MOST);
        self.poll_due = Some(Instant::now() + pause);
    }

    /// Gives the intervals of the rest, and catches up with the node.
    fn end_rest(&mut self, ended: Option<Rest>) -> Vec<Record> {
        let Some((rest, settings)) = ended.zip(self.rests) else {
            return Vec::new();
        };
        if rest.is_disturbed {
            self.wakefulness.note_activity(Instant::now());
        }
        let rested = (self.tracer).pass_quiet_time(rest.quiet_until_ns, settings.interval);
        self.poll();
        rested
    }

    fn tick(&mut self, ended: Option<Rest>) -> Result<TracerTick> {
        let rested = self.end_rest(ended);
        let (marks, now) = (self.tracer.marks(), Instant::now());
        if marks.take_activity() {
            self.wakefulness.note_activity(now);
        }
        // Before the tick, so that a call is either found in flight or sets a mark.
        let rests = self.rests.filter(|_| self.wakefulness.may_rest(now));
        if rests.is_some() {
            self.tracer.mark_next_calls();
        }
        let (records, interval) = self.tracer.tick()?;
        self.wakefulness.note_interval(&records, &interval, now);
        let rests = rests.filter(|_| self.wakefulness.may_rest(now));
        self.poll_due.take_if(|_| rests.is_some());
        Ok(TracerTick {
            rested,
            rest: rests.map(|settings| Rest::begin(marks, settings)),
            records,
            interval,
            daemon_reads: self.tracer.take_daemon_reads(),
        })
    }
}

fn obstacle(records: &[Record]) -> Error {
    let reason = records.iter().find_map(|record| match record {
        Record::Probe(state)
            if state.status == ProbeStatus::Unavailable && state.layer <= Layer::Fop =>
        {
            Some(format!(
                "{} cannot be traced: {}",
                state.fs,
                state.reason.as_ref()?
            ))
        }
        _ => None,
    });
    let nothing_mounted = || {
        "there is nothing to trace: no network file system is mounted, or none that --fs allows; \
         mount one, name a local one with --fs or --mount, or give --wait to start without"
            .to_owned()
    };
    anyhow!(reason.unwrap_or_else(nothing_mounted))
}
