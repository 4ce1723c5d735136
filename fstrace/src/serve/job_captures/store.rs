//! Writes the jobs' captures on a thread of its own, since their folder may hang.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::CaptureHealth;
use super::folder::CaptureFolder;
use super::job_interval::JobInterval;
use super::queues::WriteQueues;
use crate::bounded::{Worker, WorkerState};
use crate::kernel::open_files;
use crate::model::{Header, Text};

/// Past this many requests that the thread has not dealt with, intervals grow longer instead.
const BACKLOG: usize = 512;
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_EVERY: Duration = Duration::from_secs(2);

pub struct WriteRequest {
    /// Tells the job from the others of this run.
    pub serial: u64,
    pub job: Text,
    pub reader: Option<u32>,
    /// The header to use if a new file begins with this interval.
    pub header: Header,
    pub interval: JobInterval,
    pub is_last: bool,
    /// Set while the job's intervals cannot be written.
    pub is_stalled: Arc<AtomicBool>,
}

pub struct CaptureStore {
    name: String,
    worker: Worker<StoreThread>,
    /// Sent after every attempt to write, so it also shows that the folder answers.
    health: watch::Receiver<CaptureHealth>,
}

struct StoreThread {
    queues: WriteQueues,
    health: watch::Sender<CaptureHealth>,
    retried: Instant,
}

impl CaptureStore {
    pub async fn open(path: PathBuf, max_bytes: u64) -> Result<Self> {
        // Every job holds a descriptor.
        open_files::raise_limit();
        let name = path.display().to_string();
        let host = nix::unistd::gethostname()?;
        let (opened, is_open) = oneshot::channel();
        let (publisher, health) = watch::channel(CaptureHealth::default());
        let worker = Worker::start(move || {
            let mut folder = CaptureFolder::new(path, &host.to_string_lossy());
            // The service may have started without the folder. Each write then tries again.
            if let Err(Err(error)) = opened.send(folder.open()) {
                log::warn!("{error:#}");
            }
            let queues = WriteQueues::new(folder, max_bytes);
            publisher.send_replace(queues.health());
            StoreThread {
                queues,
                health: publisher,
                retried: Instant::now(),
            }
        });
        match timeout(Duration::from_secs(2), is_open).await {
            Ok(opened) => opened??,
            // The metrics must not wait for the folder.
            Err(_) => log::warn!("waiting for the file system that holds {name}"),
        }
        Ok(Self {
            name,
            worker,
            health,
        })
    }

    pub fn has_room(&self) -> bool {
        self.worker.backlog() < BACKLOG
    }

    pub fn send(&self, request: WriteRequest) {
        self.worker.ask(|thread| {
            thread.queues.add(request, Instant::now());
            thread.health.send_replace(thread.queues.health());
        });
    }

    pub fn health(&self) -> CaptureHealth {
        *self.health.borrow()
    }

    /// Closes every capture. Gives up only if the folder stops answering.
    pub async fn close(mut self) -> Result<()> {
        let closed = self.worker.finish(|StoreThread { queues, health, .. }| {
            queues.close(|now| _ = health.send_replace(now));
        });
        let mut closed = closed.into_future();
        loop {
            self.health.mark_unchanged();
            if timeout(PATIENCE, &mut closed).await.is_ok() {
                return Ok(());
            }
            ensure!(
                self.health.has_changed().unwrap_or(true),
                "gave up waiting for the file system that holds {}; keep captures on a local disk",
                self.name
            );
        }
    }
}

impl WorkerState for StoreThread {
    fn due(&self) -> Option<Instant> {
        self.queues.is_stalled().then(|| self.retried + RETRY_EVERY)
    }

    fn work_when_due(&mut self) {
        (self.queues).retry(Instant::now(), |now| _ = self.health.send_replace(now));
        self.retried = Instant::now();
    }
}
