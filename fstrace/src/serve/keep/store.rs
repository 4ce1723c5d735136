//! Writes the jobs' captures on a thread of its own, since their folder may hang.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::oneshot;

use super::chapter::Chapter;
use super::folder::Folder;
use super::queues::Queues;
use crate::model::{Header, Text};

const BACKLOG: usize = 512;
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_EVERY: Duration = Duration::from_secs(2);

pub struct Order {
    /// Names the job among those of this run.
    pub serial: u64,
    pub job: Text,
    pub reader: Option<u32>,
    /// For a file that begins with this chapter.
    pub header: Header,
    pub chapter: Chapter,
    pub is_last: bool,
    /// Set while the job's chapters cannot be written.
    pub is_stalled: Arc<AtomicBool>,
}

pub struct Store {
    name: String,
    orders: mpsc::Sender<Order>,
    shared: Arc<Shared>,
    ended: oneshot::Receiver<()>,
}

#[derive(Default)]
struct Shared {
    /// The orders that the thread has not yet dealt with.
    backlog: AtomicUsize,
    /// Rises for as long as the folder answers.
    attempts: AtomicU64,
    bytes: AtomicU64,
    waiting: AtomicU64,
    dropped: AtomicU64,
}

impl Store {
    pub async fn open(path: PathBuf, max_bytes: u64) -> Result<Self> {
        // Every job holds a descriptor.
        if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            setrlimit(Resource::RLIMIT_NOFILE, hard, hard).ok();
        }
        let name = path.display().to_string();
        let host = nix::unistd::gethostname()?;
        let (orders, inbox) = mpsc::channel();
        let (opened, is_open) = oneshot::channel();
        let (end, ended) = oneshot::channel();
        let shared = Arc::<Shared>::default();
        let theirs = Arc::clone(&shared);
        std::thread::Builder::new().spawn(move || {
            let mut folder = Folder::new(path, &host.to_string_lossy());
            let outcome = folder.open();
            let has_failed = outcome.is_err();
            match opened.send(outcome) {
                Ok(()) if has_failed => return,
                // The service has started without it, and each write tries again.
                Err(Err(error)) => log::warn!("{error:#}"),
                _ => {}
            }
            run(Queues::new(folder, max_bytes), &inbox, &theirs);
            let _ = end.send(());
        })?;
        match tokio::time::timeout(Duration::from_secs(2), is_open).await {
            Ok(opened) => opened??,
            // The metrics must not wait for it.
            Err(_) => log::warn!("waiting for the file system that holds {name}"),
        }
        Ok(Self {
            name,
            orders,
            shared,
            ended,
        })
    }

    pub fn has_room(&self) -> bool {
        self.shared.backlog.load(Relaxed) < BACKLOG
    }

    pub fn send(&self, order: Order) {
        self.shared.backlog.fetch_add(1, Relaxed);
        let _ = self.orders.send(order);
    }

    pub fn bytes(&self) -> u64 {
        self.shared.bytes.load(Relaxed)
    }

    /// The calls that could not be written yet.
    pub fn waiting(&self) -> u64 {
        self.shared.waiting.load(Relaxed)
    }

    /// The calls that will never be written.
    pub fn dropped(&self) -> u64 {
        self.shared.dropped.load(Relaxed)
    }

    /// Waits for as long as writing gets on.
    pub async fn close(mut self) -> Result<()> {
        drop(self.orders);
        loop {
            let before = self.shared.attempts.load(Relaxed);
            if tokio::time::timeout(PATIENCE, &mut self.ended)
                .await
                .is_ok()
            {
                return Ok(());
            }
            ensure!(
                self.shared.attempts.load(Relaxed) > before,
                "gave up waiting for the file system that holds {}; keep captures on a local disk",
                self.name
            );
        }
    }
}

fn run(mut queues: Queues, orders: &mpsc::Receiver<Order>, shared: &Shared) {
    let publish = |queues: &Queues| {
        shared.bytes.store(queues.bytes(), Relaxed);
        shared.waiting.store(queues.waiting(), Relaxed);
        shared.dropped.store(queues.dropped(), Relaxed);
        shared.attempts.fetch_add(1, Relaxed);
    };
    publish(&queues);
    let mut retried = Instant::now();
    loop {
        // With nothing to try again, it sleeps until the next order.
        let pause = match queues.is_stalled() {
            true => RETRY_EVERY.saturating_sub(retried.elapsed()),
            false => Duration::MAX,
        };
        match orders.recv_timeout(pause) {
            Ok(order) => {
                queues.add(order, Instant::now());
                publish(&queues);
                shared.backlog.fetch_sub(1, Relaxed);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return queues.close(publish),
        }
        if retried.elapsed() >= RETRY_EVERY {
            queues.retry(Instant::now(), publish);
            retried = Instant::now();
        }
    }
}
