//! Runs the tracer on a thread of its own, so that signals and timers never wait for it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};
use tokio::sync::oneshot;

use crate::kernel::monotonic_ns;
use crate::model::{Interval, Layer, ProbeStatus, Record, Totals};
use crate::trace::{Clock, Journal, ProbeChoice, Settings, Tracer};

const POLL_EVERY: Duration = Duration::from_millis(250);
/// Polls that take long, as on a node with thousands of mounts, come this much more seldom.
const POLL_EVERY_AT_MOST: Duration = Duration::from_secs(1);

const NOTHING_MOUNTED: &str = "there is nothing to trace: no Lustre, CephFS or GlusterFS client is \
                               mounted, or none that --fs allows; mount one, or give --wait to \
                               start without";

type Job = Box<dyn FnOnce(&mut Source) + Send>;
type Tick = (Vec<Record>, Interval);

/// Dropping it waits until the probes are detached.
pub struct Probing {
    jobs: Option<mpsc::Sender<Job>>,
    thread: Option<JoinHandle<()>>,
    tick: Option<oneshot::Receiver<Result<Tick>>>,
    attached: bool,
}

pub struct Readiness {
    pub records: Vec<Record>,
    /// Why nothing is traced.
    pub obstacle: Option<Error>,
}

/// Without probes there are still intervals, for the native counters.
enum Source {
    Probes(Box<Tracer>),
    Clock(Clock),
}

impl Probing {
    /// Fails only if a mechanism that was asked for by name cannot be had.
    pub async fn start(settings: Settings) -> Result<(Self, Readiness)> {
        let (jobs, inbox) = mpsc::channel();
        let (ready, readiness) = oneshot::channel();
        let thread = std::thread::Builder::new().spawn(move || match Source::new(settings) {
            Ok((source, readiness)) => {
                let _ = ready.send(Ok((matches!(source, Source::Probes(_)), readiness)));
                source.serve(&inbox);
            }
            Err(error) => _ = ready.send(Err(error)),
        })?;
        let mut probing = Self {
            jobs: Some(jobs),
            thread: Some(thread),
            tick: None,
            attached: false,
        };
        let readiness = readiness.await.context(GONE)??;
        probing.attached = readiness.0;
        Ok((probing, readiness.1))
    }

    /// Whether mounts that appear will be traced.
    pub fn is_attached(&self) -> bool {
        self.attached
    }

    pub async fn begin(&mut self) -> Result<()> {
        let begun = self.ask(|source| match source {
            Source::Probes(tracer) => tracer.begin(),
            Source::Clock(clock) => *clock = Clock::start(),
        });
        begun.await.context(GONE)
    }

    /// Whether a call of [`Probing::tick`] was cancelled, so that the next takes its answer.
    pub fn is_ticking(&self) -> bool {
        self.tick.is_some()
    }

    pub async fn tick(&mut self) -> Result<Tick> {
        let asked = self.tick.take().unwrap_or_else(|| self.ask(Source::tick));
        let answer = self.tick.insert(asked).await;
        self.tick = None;
        answer.context(GONE)?
    }

    pub async fn finish(&mut self) -> Result<(Vec<Record>, Interval, Totals)> {
        let finished = self.ask(|source| match source {
            Source::Probes(tracer) => tracer.finish(),
            Source::Clock(_) => source
                .tick()
                .map(|(records, interval)| (records, interval, Totals::default())),
        });
        finished.await.context(GONE)?
    }

    fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Source) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (answer, receiver) = oneshot::channel();
        if let Some(jobs) = &self.jobs {
            // If the thread has gone, the receiver tells.
            let _ = jobs.send(Box::new(move |source| _ = answer.send(job(source))));
        }
        receiver
    }
}

const GONE: &str = "the tracer has stopped";

impl Drop for Probing {
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Source {
    fn new(settings: Settings) -> Result<(Self, Readiness)> {
        let choice = settings.probes;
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
                Ok((
                    Self::Probes(Box::new(tracer)),
                    Readiness { records, obstacle },
                ))
            }
            Err(error) if matches!(choice, ProbeChoice::Kprobe | ProbeChoice::Fentry) => Err(error),
            Err(error) => Ok((
                Self::Clock(Clock::start()),
                Readiness {
                    records: Vec::new(),
                    obstacle: Some(error),
                },
            )),
        }
    }

    fn serve(mut self, inbox: &mpsc::Receiver<Job>) {
        let mut due = Instant::now() + POLL_EVERY;
        loop {
            match inbox.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(job) => job(&mut self),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let now = Instant::now();
            if now >= due {
                if let Self::Probes(tracer) = &mut self
                    && let Err(error) = tracer.poll()
                {
                    log::warn!("{error:#}");
                }
                due = Instant::now() + (100 * now.elapsed()).clamp(POLL_EVERY, POLL_EVERY_AT_MOST);
            }
        }
    }

    fn tick(&mut self) -> Result<Tick> {
        match self {
            Self::Probes(tracer) => tracer.tick(),
            Self::Clock(clock) => {
                let mut journal = Journal::default();
                let interval = clock.lap(monotonic_ns(), &mut journal);
                Ok((journal.take(), interval))
            }
        }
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
    anyhow!(reason.unwrap_or_else(|| NOTHING_MOUNTED.to_owned()))
}
