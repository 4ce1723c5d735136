//! Writes a capture on a thread of its own, since the output may lie on the file system that hangs.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Output, Writer};
use crate::bounded::{Answer, PendingAnswer, Worker, WorkerState};
use crate::model::{Header, Record, Totals};

/// Past this many unwritten intervals, the next one grows longer instead.
const BACKLOG: usize = 64;
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Spool {
    name: String,
    worker: Worker<SpooledFile>,
    /// Each write tells whether the capture is still whole.
    writes: VecDeque<PendingAnswer<bool>>,
}

struct SpooledFile {
    path: PathBuf,
    force: bool,
    /// Standard output or a device, from when it is opened until the capture begins.
    stream: Option<Output>,
    /// None until the capture begins. The first error is kept for [`Spool::close`].
    writer: Option<Result<Writer>>,
}

impl WorkerState for SpooledFile {}

impl Spool {
    /// Finds out whether the output can be written. Until a capture is begun, there is no new
    /// file and an old one is still there.
    pub async fn open(path: PathBuf, force: bool) -> Result<Self> {
        let spool = Self {
            name: path.display().to_string(),
            worker: Worker::start(move || SpooledFile {
                path,
                force,
                stream: None,
                writer: None,
            }),
            writes: VecDeque::new(),
        };
        spool.wait_for(spool.worker.ask(SpooledFile::check)).await?;
        Ok(spool)
    }

    /// Returns when the file is there, unless its file system takes too long.
    pub async fn begin(&self, header: Header) {
        let begun = self.worker.ask(move |file| {
            file.writer = Some(match file.stream.take() {
                Some(stream) => Writer::new(stream, &header),
                None => Writer::create(&file.path, file.force, &header),
            });
        });
        let _ = tokio::time::timeout(PATIENCE, begun).await;
    }

    pub fn has_room(&self) -> bool {
        self.writes.len() < BACKLOG
    }

    pub fn write(&mut self, records: Vec<Record>) {
        let written = self.worker.ask(move |file| {
            if let Some(Ok(writer)) = &mut file.writer
                && let Err(error) = records.iter().try_for_each(|it| writer.write(it))
            {
                file.writer = Some(Err(error));
            }
            matches!(file.writer, Some(Ok(_)))
        });
        self.writes.push_back(written.into_future());
    }

    /// Waits for the oldest write to end. False if it failed; [`Self::close`] then tells why.
    pub async fn next_written(&mut self) -> bool {
        let Some(oldest) = self.writes.front_mut() else {
            return std::future::pending().await;
        };
        let is_written = oldest.await.unwrap_or(false);
        self.writes.pop_front();
        is_written
    }

    /// Waits for all writes. Without totals, the capture is left without its last line.
    pub async fn close(self, totals: Option<Totals>) -> Result<()> {
        let closed = (self.worker).finish(|file| match (file.writer.transpose()?, totals) {
            (Some(writer), Some(totals)) => writer.finish(&totals),
            _ => Ok(()),
        });
        self.wait_for(closed).await
    }

    async fn wait_for(&self, answer: Answer<Result<()>>) -> Result<()> {
        let (name, mut answer) = (&self.name, answer.into_future());
        let answer = match tokio::time::timeout(PATIENCE, &mut answer).await {
            Ok(answer) => answer,
            Err(_) => {
                log::warn!("waiting for the file system that holds {name}; interrupt to give up");
                answer.await
            }
        };
        answer.with_context(|| format!("cannot write {name}"))?
    }
}

impl SpooledFile {
    fn check(&mut self) -> Result<()> {
        let before = std::fs::symlink_metadata(&self.path);
        if self.force && before.as_ref().is_ok_and(|it| it.is_file()) {
            return Ok(());
        }
        let output = Output::create(&self.path, false)?;
        // Attaching takes a while, and a run that is killed meanwhile must leave no empty file.
        match before.is_err() && self.path.as_os_str() != "-" {
            true => output.discard()?,
            false => self.stream = Some(output),
        }
        Ok(())
    }
}
