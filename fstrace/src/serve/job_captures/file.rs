//! One open file of a job's capture: takes intervals, and appends each whole or not at all.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, fchown};

use anyhow::{Context, Result};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::encoder::JobEncoder;
use super::folder::{self, CaptureFolder};
use super::job_interval::JobInterval;
use crate::model::{Header, Text};
use crate::serve::disk::footprint;

/// Reserved behind each open capture, so that even on a full disk its losses and last line fit.
pub const END_BYTES: u64 = 512;

pub struct OpenCapture {
    pub job: Text,
    start_ns: u64,
    /// The end of the last interval that was written.
    end_ns: u64,
    /// Past this length the job goes on in another file.
    full_length: u64,
    pub encoder: JobEncoder,
    /// None until there is something to write.
    file: Option<NamedFile>,
}

/// Whether the job goes on in another file when one is closed.
#[derive(Clone, Copy, PartialEq)]
pub enum JobState {
    GoesOn,
    HasEnded,
}

struct NamedFile {
    name: String,
    file: File,
    length: u64,
    /// The greatest length that the file system has reported. GlusterFS reports it a write late.
    reported_length: u64,
    reader: Option<u32>,
}

impl OpenCapture {
    pub fn new(job: Text, header: Header, full_length: u64) -> Result<Self> {
        Ok(Self {
            job,
            start_ns: header.start_ns,
            end_ns: header.start_ns,
            full_length,
            encoder: JobEncoder::new(&header)?,
            file: None,
        })
    }

    pub fn length(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.length)
    }

    pub fn is_full(&self) -> bool {
        self.length() > self.full_length
    }

    /// The space that the file takes on the disk.
    pub fn bytes(&self) -> u64 {
        (self.file.as_ref()).map_or(0, |file| footprint(file.length + END_BYTES))
    }

    /// Whether the file's name still leads to all that was written.
    pub fn is_in_place(&self, folder: &CaptureFolder) -> bool {
        self.file
            .as_ref()
            .is_none_or(|file| file.has_its_name(folder) && !file.is_truncated())
    }

    /// `bytes` are what [`JobEncoder::interval`] made of `interval`.
    pub fn append(
        &mut self,
        folder: &CaptureFolder,
        interval: &JobInterval,
        bytes: &[u8],
    ) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let (name, file) = folder.create(&self.job, self.start_ns)?;
                self.file.insert(NamedFile {
                    name,
                    file,
                    length: 0,
                    reported_length: 0,
                    reader: None,
                })
            }
        };
        file.reserve(bytes.len() as u64 + END_BYTES)?;
        file.append(bytes)?;
        self.encoder.note_written(interval);
        self.end_ns = interval.start_ns().saturating_add(interval.length_ns());
        Ok(())
    }

    pub fn append_loss(&mut self, interval: &JobInterval) -> Result<()> {
        let bytes = self.encoder.loss(interval)?;
        self.file
            .as_mut()
            .map_or(Ok(()), |file| file.append(&bytes))
    }

    pub fn append_end(&mut self, job: JobState) -> Result<()> {
        // Writing to a file that its owner has truncated would leave a hole.
        let is_whole = |it: &&mut NamedFile| it.length > 0 && !it.is_truncated();
        let Some(file) = self.file.as_mut().filter(is_whole) else {
            return Ok(());
        };
        if job == JobState::GoesOn {
            file.append(&self.encoder.continuation(self.end_ns)?)?;
        }
        file.append(&self.encoder.end()?)
    }

    pub fn give_to(&mut self, reader: Option<u32>) -> Result<()> {
        let Some(file) = self.file.as_mut().filter(|file| file.reader != reader) else {
            return Ok(());
        };
        file.reader = reader;
        fchown(&file.file, reader, None)
            .with_context(|| format!("only root can read {}", file.name))
    }

    /// Lets the folder count and remove the file, unless its name has gone or is another's now.
    pub fn release(self, folder: &mut CaptureFolder) {
        if let Some(file) = self.file.filter(|file| file.has_its_name(folder)) {
            let left = file.size().filter(|_| file.is_truncated());
            folder.close(file.name, left.unwrap_or(file.length));
        }
    }
}

impl NamedFile {
    /// The count of links would not tell: NFS and FUSE keep one to a removed file that is open.
    fn has_its_name(&self, folder: &CaptureFolder) -> bool {
        let identity = |file: io::Result<Metadata>| file.ok().map(|it| (it.dev(), it.ino()));
        let named = identity(fs::symlink_metadata(folder.path().join(&self.name)));
        named.is_some() && named == identity(self.file.metadata())
    }

    fn is_truncated(&self) -> bool {
        self.size().is_some_and(|size| size < self.reported_length)
    }

    fn size(&self) -> Option<u64> {
        self.file.metadata().ok().map(|it| it.len())
    }

    /// Not every file system can reserve space; the write then tells whether there is room.
    fn reserve(&self, bytes: u64) -> Result<()> {
        match fallocate(&self.file, FallocateFlags::KEEP_SIZE, self.length, bytes) {
            Err(errno @ (Errno::NOSPC | Errno::DQUOT)) => Err(io::Error::from(errno).into()),
            _ => Ok(()),
        }
    }

    /// Writes all or nothing.
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if let Err(error) = self.file.write_all_at(bytes, self.length) {
            let _ = self.file.set_len(self.length);
            return Err(error.into());
        }
        self.length += bytes.len() as u64;
        self.reported_length = self
            .reported_length
            .max(self.size().unwrap_or(0).min(self.length));
        folder::note_length(&self.file, self.length);
        Ok(())
    }
}
