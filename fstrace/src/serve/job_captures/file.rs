//! The file of a job's capture that is being written.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, fchown};

use anyhow::{Context, Result};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::encoder::JobEncoder;
use super::folder::{self, CaptureFolder, footprint};
use super::job_interval::JobInterval;
use crate::model::{Header, Text};

/// Reserved behind each open capture, so that even on a full disk it can tell what it lacks and end.
pub const END_BYTES: u64 = 512;

pub struct OpenCapture {
    pub job: Text,
    start_ns: u64,
    /// Of the last interval.
    end_ns: u64,
    full_length: u64,
    encoder: JobEncoder,
    /// None until there is something to write.
    file: Option<NamedFile>,
}

/// At the end of one of its files.
#[derive(Clone, Copy, PartialEq)]
pub enum JobState {
    GoesOn,
    HasEnded,
}

struct NamedFile {
    name: String,
    file: File,
    length: u64,
    /// The greatest that the file system has told. GlusterFS tells it a write late.
    told_length: u64,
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

    /// What it takes on the disk.
    pub fn bytes(&self) -> u64 {
        (self.file.as_ref()).map_or(0, |file| footprint(file.length + END_BYTES))
    }

    /// Whether its name still leads to all that was written.
    pub fn is_in_place(&self, folder: &CaptureFolder) -> bool {
        self.file
            .as_ref()
            .is_none_or(|file| file.has_its_name(folder) && !file.is_cut())
    }

    pub fn encode(&mut self, job_interval: &JobInterval) -> Result<Vec<u8>> {
        self.encoder.job_interval(job_interval)
    }

    /// `bytes` are what [`Self::encode`] made of `job_interval`.
    pub fn append(
        &mut self,
        folder: &CaptureFolder,
        job_interval: &JobInterval,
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
                    told_length: 0,
                    reader: None,
                })
            }
        };
        file.reserve(bytes.len() as u64 + END_BYTES)?;
        file.append(bytes)?;
        self.encoder.note_written(job_interval);
        self.end_ns = job_interval
            .start_ns()
            .saturating_add(job_interval.length_ns());
        Ok(())
    }

    pub fn append_loss(&mut self, job_interval: &JobInterval) -> Result<()> {
        let bytes = self.encoder.loss(job_interval)?;
        self.file
            .as_mut()
            .map_or(Ok(()), |file| file.append(&bytes))
    }

    pub fn append_end(&mut self, job: JobState) -> Result<()> {
        // One that its owner has cut would get a hole.
        let is_whole = |it: &&mut NamedFile| it.length > 0 && !it.is_cut();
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

    /// Leaves the file to the folder, unless its name has gone or is another's now.
    pub fn release(self, folder: &mut CaptureFolder) {
        if let Some(file) = self.file.filter(|file| file.has_its_name(folder)) {
            let left = file.size().filter(|_| file.is_cut());
            folder.close(file.name, left.unwrap_or(file.length));
        }
    }
}

impl NamedFile {
    /// Its count of links would not tell: NFS and FUSE keep one to a removed file that is open.
    fn has_its_name(&self, folder: &CaptureFolder) -> bool {
        let identity = |file: io::Result<Metadata>| file.ok().map(|it| (it.dev(), it.ino()));
        let named = identity(fs::symlink_metadata(folder.path().join(&self.name)));
        named.is_some() && named == identity(self.file.metadata())
    }

    fn is_cut(&self) -> bool {
        self.size().is_some_and(|size| size < self.told_length)
    }

    fn size(&self) -> Option<u64> {
        self.file.metadata().ok().map(|it| it.len())
    }

    /// Not every file system can; the write then tells whether there is room.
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
        self.told_length = self
            .told_length
            .max(self.size().unwrap_or(0).min(self.length));
        folder::note_length(&self.file, self.length);
        Ok(())
    }
}
