//! Writes the jobs' captures on a thread of its own, since their folder may hang.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, fchown};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::oneshot;

use super::chapter::Chapter;
use super::file::Encoder;
use super::folder::{self, Folder, footprint};
use crate::model::{Header, Text};

const BACKLOG: usize = 512;
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_EVERY: Duration = Duration::from_secs(10);
const WARN_EVERY: Duration = Duration::from_secs(600);
/// Kept free for each open capture's last line.
const END_BYTES: u64 = 64;

pub struct Order {
    /// Names the job among those of this run.
    pub serial: u64,
    pub job: Text,
    pub reader: Option<u32>,
    /// For a file that begins with this chapter.
    pub header: Header,
    pub chapter: Chapter,
    pub is_last: bool,
}

pub struct Store {
    name: String,
    orders: mpsc::Sender<Order>,
    shared: Arc<Shared>,
    ended: oneshot::Receiver<()>,
}

#[derive(Default)]
struct Shared {
    backlog: AtomicUsize,
    bytes: AtomicU64,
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
            let open = || Folder::open(path.clone(), &host.to_string_lossy());
            let folder = match open() {
                Ok(folder) => {
                    let _ = opened.send(Ok(()));
                    Some(folder)
                }
                Err(error) => match opened.send(Err(error)) {
                    Err(Err(error)) => {
                        log::warn!("{error:#}");
                        discard_until(open, RETRY_EVERY, &inbox, &theirs)
                    }
                    _ => None,
                },
            };
            if let Some(folder) = folder {
                Shelf::new(folder, max_bytes).run(&inbox, &theirs);
            }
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

    /// The calls that could not be written.
    pub fn dropped(&self) -> u64 {
        self.shared.dropped.load(Relaxed)
    }

    /// Waits for as long as writing gets on.
    pub async fn close(mut self) -> Result<()> {
        drop(self.orders);
        loop {
            let before = self.shared.backlog.load(Relaxed);
            if tokio::time::timeout(PATIENCE, &mut self.ended)
                .await
                .is_ok()
            {
                return Ok(());
            }
            ensure!(
                self.shared.backlog.load(Relaxed) < before,
                "gave up waiting for the file system that holds {}; keep captures on a local disk",
                self.name
            );
        }
    }
}

/// For a folder that fails after the service has started. Nothing if the service ends first.
fn discard_until<T>(
    mut open: impl FnMut() -> Result<T>,
    retry_every: Duration,
    orders: &mpsc::Receiver<Order>,
    shared: &Shared,
) -> Option<T> {
    loop {
        let retry = Instant::now() + retry_every;
        while let Some(left) = retry.checked_duration_since(Instant::now()) {
            match orders.recv_timeout(left) {
                Ok(order) => {
                    shared.dropped.fetch_add(order.chapter.calls(), Relaxed);
                    shared.backlog.fetch_sub(1, Relaxed);
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return None,
            }
        }
        if let Ok(folder) = open() {
            return Some(folder);
        }
    }
}

struct Shelf {
    folder: Folder,
    max_bytes: u64,
    /// By serial, so the oldest first.
    open: BTreeMap<u64, Capture>,
    warned: Option<Instant>,
}

struct Capture {
    job: Text,
    name: String,
    file: File,
    encoder: Encoder,
    length: u64,
    reader: Option<u32>,
}

impl Shelf {
    fn new(folder: Folder, max_bytes: u64) -> Self {
        Self {
            folder,
            max_bytes,
            open: BTreeMap::new(),
            warned: None,
        }
    }

    fn run(mut self, orders: &mpsc::Receiver<Order>, shared: &Shared) {
        if let Err(error) = self.make_room(0) {
            self.warn(&error);
        }
        shared.bytes.store(self.folder.closed_bytes(), Relaxed);
        for order in orders {
            if let Err(error) = self.write(&order) {
                shared.dropped.fetch_add(order.chapter.calls(), Relaxed);
                self.warn(&error);
            }
            let bytes = self.open_bytes().saturating_add(self.folder.closed_bytes());
            shared.bytes.store(bytes, Relaxed);
            shared.backlog.fetch_sub(1, Relaxed);
        }
    }

    fn write(&mut self, order: &Order) -> Result<()> {
        let mut open = self.open.remove(&order.serial);
        // The job ended just with its last chapter, or has a better name for the next file.
        if let Some(capture) = open.take_if(|it| order.chapter.is_empty() || it.job != order.job) {
            self.end(capture);
        }
        let mut capture = match open {
            Some(capture) => capture,
            None if order.chapter.is_empty() => return Ok(()),
            None => self.begin(order)?,
        };
        let written = self.append(&mut capture, order);
        // Only what is closed can be removed, so a long job goes on in another file. So does one
        // that has lost a chapter, and with it the definitions of its owners.
        if written.is_err() || order.is_last || capture.length > self.max_bytes / 4 {
            self.end(capture);
        } else {
            self.open.insert(order.serial, capture);
        }
        written
    }

    fn begin(&mut self, order: &Order) -> Result<Capture> {
        let encoder = Encoder::new(&order.header)?;
        let (name, file) = self.folder.create(&order.job, order.header.start_ns)?;
        Ok(Capture {
            job: order.job.clone(),
            name,
            file,
            encoder,
            length: 0,
            reader: None,
        })
    }

    fn append(&mut self, capture: &mut Capture, order: &Order) -> Result<()> {
        let bytes = capture.encoder.chapter(&order.chapter)?;
        let length = capture.length + bytes.len() as u64;
        self.make_room(footprint(length + END_BYTES))?;
        if capture.reader != order.reader {
            capture.reader = order.reader;
            if let Err(error) = fchown(&capture.file, order.reader, None) {
                let text = format!("only root can read {}", capture.name);
                self.warn(&anyhow::Error::from(error).context(text));
            }
        }
        append(&capture.file, &mut capture.length, &bytes)
    }

    fn end(&mut self, mut capture: Capture) {
        if capture.length > 0 {
            let end = capture.encoder.end();
            let ended = end.and_then(|end| append(&capture.file, &mut capture.length, &end));
            if let Err(error) = ended {
                self.warn(&error);
            }
        }
        self.folder.close(capture.name, capture.length);
    }

    fn open_bytes(&self) -> u64 {
        let lengths = self.open.values().map(|capture| capture.length);
        lengths.map(|length| footprint(length + END_BYTES)).sum()
    }

    /// For a capture that is not among the open ones.
    fn make_room(&mut self, bytes: u64) -> Result<()> {
        let left = self.max_bytes.checked_sub(bytes);
        let left = left.context("one interval of a job is larger than --max-size allows")?;
        while self.open_bytes() > left
            && let Some((_, oldest)) = self.open.pop_first()
        {
            self.end(oldest);
        }
        Ok(self.folder.shrink_to(left - self.open_bytes())?)
    }

    fn warn(&mut self, error: &anyhow::Error) {
        if self.warned.is_none_or(|then| then.elapsed() >= WARN_EVERY) {
            self.warned = Some(Instant::now());
            let folder = self.folder.path().display();
            log::warn!("cannot keep a job's capture in {folder}: {error:#}");
        }
    }
}

/// Writes all or nothing.
fn append(file: &File, length: &mut u64, bytes: &[u8]) -> Result<()> {
    if let Err(error) = file.write_all_at(bytes, *length) {
        let _ = file.set_len(*length);
        return Err(error.into());
    }
    *length += bytes.len() as u64;
    folder::note_length(file, *length);
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;
    use crate::analysis::Catalog;
    use crate::model::Row;
    use crate::model::example::*;
    use crate::serve::keep::probes::Probes;

    const RETRY: Duration = Duration::from_millis(50);

    fn order(row: &Row) -> Order {
        let mut chapter = Chapter::new(&Probes::default(), 1);
        chapter.add_row(Catalog::new("node1".into()).origin(row.owner, None), row);
        Order {
            serial: 1,
            job: "7".into(),
            reader: None,
            header: header("node1"),
            chapter,
            is_last: true,
        }
    }

    #[test]
    fn a_folder_that_fails_is_tried_again_and_what_came_meanwhile_is_counted() {
        let (orders, inbox) = mpsc::channel();
        let shared = Shared::default();
        shared.backlog.store(1, Relaxed);
        orders.send(order(&row(1, "mkdir", &[1000; 13]))).unwrap();
        let mut tries = [Ok("open"), Err(anyhow!("gone")), Err(anyhow!("gone"))]
            .into_iter()
            .rev();
        let opened = discard_until(|| tries.next().unwrap(), RETRY, &inbox, &shared);
        assert_eq!(opened, Some("open"));
        assert_eq!(
            (shared.dropped.load(Relaxed), shared.backlog.load(Relaxed)),
            (13, 0)
        );

        drop(orders);
        assert_eq!(
            discard_until(|| Ok("open"), PATIENCE, &inbox, &shared),
            None
        );
    }
}
