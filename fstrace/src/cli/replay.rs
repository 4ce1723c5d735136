//! Makes a [`Replay`] of a capture's files, and one stream of several. That is done here because
//! `analysis` reads no files.

use std::path::Path;

use anyhow::{Context, Result};

use super::input::Captures;
use super::output;
use crate::analysis::{MergedCaptures, Query, Replay};
use crate::capture::{Ending, ReadAhead, ReaderChain, RecordSource};
use crate::model::{Header, Record};

pub type FileReplay = Replay<Box<dyn RecordSource>>;

impl From<ReaderChain> for FileReplay {
    fn from(files: ReaderChain) -> Self {
        let first = files.current();
        Self::new(
            first.name().to_owned(),
            first.header().clone(),
            Box::new(files),
        )
    }
}

impl FileReplay {
    /// Begins to decode a file on another thread. A pipe is still read only as it is needed.
    pub fn read_ahead(mut self) -> Result<Self> {
        if Path::new(&self.name).is_file() {
            self.source = Box::new(ReadAhead::start(self.source)?);
        }
        Ok(self)
    }

    /// Tells how the capture ended.
    pub fn finish(self) -> Ending {
        let is_redacted = self.is_redacted();
        let mut ending = self.source.finish();
        if is_redacted && !ending.warnings.is_empty() {
            // The warnings name the file and may quote it, so they go only to standard error.
            output::warn(&ending.warnings);
            ending.warnings = vec![format!("{} is cut short or damaged", self.name)];
        }
        ending
    }
}

/// Captures as one stream of records, for a view that steps through time.
pub struct Playback {
    pub header: Header,
    stream: PlaybackStream,
    warnings: Vec<String>,
}

enum PlaybackStream {
    /// One capture keeps its own clock, which may step.
    One(Box<FileReplay>),
    Merged(Box<MergedCaptures<FileReplay>>),
}

impl Playback {
    /// With `least_ns`, shorter intervals are summed to about that. Takes `--host` out of `query` where
    /// it has been applied.
    pub fn new(mut captures: Captures, query: &mut Query, least_ns: Option<u64>) -> Result<Self> {
        captures.open_all();
        let mut replays = Vec::from_iter(captures.by_ref());
        let warnings = captures.finish()?;

        let stream = match (replays.len(), least_ns) {
            (1, None) => PlaybackStream::One(Box::new(replays.remove(0))),
            (0, _) => anyhow::bail!("no interval lies between --from and --to"),
            _ => {
                replays.retain(|it| query.filter.admits_host(&it.header.host));
                query.filter.hosts.clear();
                let replays = replays.into_iter().map(|it| (it.header.clone(), it));
                let merged = MergedCaptures::new(replays, least_ns.unwrap_or(0));
                let merged = merged.context("no capture is of a node that --host names")?;
                PlaybackStream::Merged(Box::new(merged))
            }
        };
        let header = match &stream {
            PlaybackStream::One(replay) => replay.header.clone(),
            PlaybackStream::Merged(merged) => merged.header.clone(),
        };
        Ok(Self {
            header,
            stream,
            warnings,
        })
    }

    /// What was wrong with the files.
    pub fn finish(mut self) -> Vec<String> {
        let replays = match self.stream {
            PlaybackStream::One(replay) => vec![*replay],
            PlaybackStream::Merged(merged) => merged.into_captures().collect(),
        };
        self.warnings
            .extend(replays.into_iter().flat_map(|it| it.finish().warnings));
        self.warnings
    }
}

impl Iterator for Playback {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        match &mut self.stream {
            PlaybackStream::One(replay) => replay.next(),
            PlaybackStream::Merged(merged) => merged.next(),
        }
    }
}
