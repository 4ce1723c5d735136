//! Writes the jobs' captures and the node's history on a thread of its own, since their folder may hang.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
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
use crate::model::{Header, Text, grow};
use crate::serve::history::{HistoryFiles, HistoryInterval};

/// Past this many requests that the thread has not dealt with, intervals grow longer instead.
const BACKLOG: usize = 512;
/// The same for the history, whose intervals are larger.
const HISTORY_BACKLOG: usize = 64;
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
    pub progress: Arc<WriteProgress>,
}

/// What the thread tells of one job's capture, or of the history.
#[derive(Default)]
pub struct WriteProgress {
    /// Set while its intervals cannot be written.
    pub is_stalled: AtomicBool,
    pub bytes: AtomicU64,
}

pub struct CaptureStore {
    name: String,
    worker: Worker<StoreThread>,
    /// Sent after every attempt to write, so it also shows that the folder answers.
    health: watch::Receiver<CaptureHealth>,
    history: Arc<WriteProgress>,
}

struct StoreThread {
    queues: WriteQueues,
    history: HistoryFiles,
    history_progress: Arc<WriteProgress>,
    max_bytes: u64,
    health: watch::Sender<CaptureHealth>,
    retried: Instant,
}

impl CaptureStore {
    pub async fn open(path: PathBuf, max_bytes: u64, history_age: Duration) -> Result<Self> {
        // Every job holds a descriptor.
        open_files::raise_limit();
        let name = path.display().to_string();
        let host = nix::unistd::gethostname()?;
        let (opened, is_open) = oneshot::channel();
        let (publisher, health) = watch::channel(CaptureHealth::default());
        let history = Arc::<WriteProgress>::default();
        let history_progress = Arc::clone(&history);
        let worker = Worker::start(move || {
            let host = host.to_string_lossy();
            let history = HistoryFiles::new(&path, &host, max_bytes, history_age);
            let mut folder = CaptureFolder::new(path, &host);
            // The service may have started without the folder. Each write then tries again.
            if let Err(Err(error)) = opened.send(folder.open()) {
                log::warn!("{error:#}");
            }
            let queues = WriteQueues::new(folder, max_bytes);
            publisher.send_replace(queues.health());
            StoreThread {
                queues,
                history,
                history_progress,
                max_bytes,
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
            history,
        })
    }

    pub fn has_room(&self) -> bool {
        self.worker.backlog() < BACKLOG
    }

    pub fn send(&self, request: WriteRequest) {
        self.worker.ask(|thread| {
            thread.queues.add(request, Instant::now());
            thread.publish();
        });
    }

    pub fn has_room_for_history(&self) -> bool {
        self.worker.backlog() < HISTORY_BACKLOG && !self.history.is_stalled.load(Relaxed)
    }

    pub fn send_history(&self, interval: HistoryInterval) {
        self.worker.ask(|thread| {
            let before = thread.history.bytes();
            thread.history.add(interval);
            thread
                .queues
                .give_way(thread.history.bytes().saturating_sub(before));
            thread.publish();
        });
    }

    pub fn health(&self) -> CaptureHealth {
        let mut health = *self.health.borrow();
        grow(&mut health.bytes, self.history.bytes.load(Relaxed));
        health
    }

    /// Waits until all that was sent has been written.
    #[cfg(test)]
    pub async fn settle(&self) {
        self.worker.ask(|_| ()).await.expect("the thread runs");
    }

    /// Closes every capture. Gives up only if the folder stops answering.
    pub async fn close(mut self) -> Result<()> {
        let closed = self.worker.finish(
            |StoreThread {
                 queues,
                 history,
                 health,
                 ..
             }| {
                queues.close(|now| _ = health.send_replace(now));
                history.close();
            },
        );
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

impl StoreThread {
    /// The jobs' captures get the room that the history leaves.
    fn publish(&mut self) {
        let history_bytes = self.history.bytes();
        (self.queues).limit_to(self.max_bytes - history_bytes.min(self.max_bytes / 2));
        (self.history_progress.is_stalled).store(self.history.is_stalled(), Relaxed);
        self.history_progress.bytes.store(history_bytes, Relaxed);
        self.health.send_replace(self.queues.health());
    }
}

impl WorkerState for StoreThread {
    fn due(&self) -> Option<Instant> {
        (self.queues.is_stalled() || self.history.is_stalled()).then(|| self.retried + RETRY_EVERY)
    }

    fn work_when_due(&mut self) {
        (self.queues).retry(Instant::now(), |now| _ = self.health.send_replace(now));
        self.history.retry();
        self.publish();
        self.retried = Instant::now();
    }
}
