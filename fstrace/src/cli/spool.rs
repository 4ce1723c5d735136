//! Writes a capture on a thread of its own, since the output may lie on the file system that hangs.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, oneshot};

use crate::capture::{Output, Writer};
use crate::model::{Header, Record, Totals};

/// Past this many unwritten intervals, the next one grows longer instead.
const BACKLOG: usize = 64;
const PATIENCE: Duration = Duration::from_secs(2);

enum Message {
    /// The sender is dropped once the header is written, or cannot be.
    Header(Header, oneshot::Sender<()>),
    Records(Vec<Record>),
    Totals(Totals),
}

pub struct Spool {
    name: String,
    messages: mpsc::Sender<Message>,
    outcome: oneshot::Receiver<Result<()>>,
}

impl Spool {
    /// Finds out whether the output can be written. Until a capture is begun, there is no new
    /// file and an old one is still there.
    pub async fn open(path: PathBuf, force: bool) -> Result<Self> {
        let name = path.display().to_string();
        let (messages, mut inbox) = mpsc::channel(BACKLOG);
        let (opened, is_open) = oneshot::channel();
        let (done, outcome) = oneshot::channel();
        let write = move || {
            let before = std::fs::symlink_metadata(&path);
            let replaces = force && before.as_ref().is_ok_and(|it| it.is_file());
            let mut output = (!replaces)
                .then(|| Output::create(&path, false))
                .transpose()?;
            // Attaching takes a while, and a run that is killed meanwhile must leave no empty file.
            if before.is_err() && path.as_os_str() != "-" {
                output.take().map(Output::discard).transpose()?;
            }
            let _ = opened.send(());
            let Some(Message::Header(header, begun)) = inbox.blocking_recv() else {
                return Ok(());
            };
            let mut writer = output.map_or_else(
                || Writer::create(&path, force, &header),
                |it| Writer::new(it, &header),
            )?;
            drop(begun);
            loop {
                match inbox.blocking_recv() {
                    Some(Message::Records(records)) => {
                        records.iter().try_for_each(|it| writer.write(it))?
                    }
                    Some(Message::Totals(totals)) => return writer.finish(&totals),
                    _ => return Ok(()),
                }
            }
        };
        std::thread::Builder::new().spawn(move || _ = done.send(write()))?;
        let mut spool = Self {
            name,
            messages,
            outcome,
        };
        match patiently(is_open, &spool.name).await {
            Ok(()) => Ok(spool),
            Err(_) => Err(spool.failure().await),
        }
    }

    /// Returns when the file is there, unless its file system takes too long.
    pub async fn begin(&self, header: Header) {
        let (begun, has_begun) = oneshot::channel();
        let _ = self.messages.try_send(Message::Header(header, begun));
        let _ = tokio::time::timeout(PATIENCE, has_begun).await;
    }

    /// Waits until [`Spool::write`] has room, or tells why it never will.
    pub async fn room(&self) -> Result<(), mpsc::error::SendError<()>> {
        self.messages.reserve_many(3).await.map(drop)
    }

    pub fn write(&self, records: Vec<Record>) {
        // A writer that has failed says so elsewhere.
        let _ = self.messages.try_send(Message::Records(records));
    }

    /// Returns when writing has failed.
    pub async fn broken(&self) {
        self.messages.closed().await;
    }

    async fn failure(&mut self) -> anyhow::Error {
        (&mut self.outcome)
            .await
            .ok()
            .and_then(Result::err)
            .unwrap_or_else(|| anyhow!("cannot write {}", self.name))
    }

    /// Ends the capture, or without totals gives it up, and waits for the writer.
    pub async fn close(self, totals: Option<Totals>) -> Result<()> {
        let Self {
            name,
            messages,
            outcome,
        } = self;
        if let Some(totals) = totals {
            let _ = messages.try_send(Message::Totals(totals));
        }
        drop(messages);
        patiently(outcome, &name)
            .await
            .unwrap_or_else(|_| Err(anyhow!("cannot write {name}")))
    }
}

async fn patiently<T>(work: impl Future<Output = T>, name: &str) -> T {
    tokio::pin!(work);
    if let Ok(done) = tokio::time::timeout(PATIENCE, &mut work).await {
        return done;
    }
    log::warn!("waiting for the file system that holds {name}; interrupt to give up");
    work.await
}
