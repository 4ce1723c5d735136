//! Takes the jobs' intervals and appends each to its job's file. Begins new files and removes old
//! ones, so as to stay within --max-size and the room on the disk.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::file::{END_BYTES, JobState, OpenCapture};
use super::folder::CaptureFolder;
use super::job_interval::JobInterval;
use super::store::WriteRequest;
use crate::model::{Header, Part, grow};
use crate::serve::disk::{DiskSpace, RareWarning, footprint};

/// How long others may keep the disk full before old captures make way for new ones.
const FULL_DISK_GRACE: Duration = Duration::from_secs(20);
/// A job does not go on to a new file while its file is smaller than this.
const LEAST_FILE_BYTES: u64 = 16 << 10;

/// The interval would never fit, so there is no use in waiting.
#[derive(Debug)]
pub struct TooLarge;

/// What a job's next file must tell of its earlier ones.
#[derive(Default)]
pub struct EarlierFiles {
    files: u64,
    calls: u64,
    /// Where the written time would end if the wall clock had never stepped.
    steady_end_ns: Option<u64>,
}

pub struct OpenFiles {
    folder: CaptureFolder,
    max_bytes: u64,
    /// By serial, so the oldest first.
    open: BTreeMap<u64, OpenCapture>,
    /// Since when the disk has had too little room.
    short_since: Option<Instant>,
    grace: Duration,
    warning: RareWarning,
}

impl OpenFiles {
    pub fn new(folder: CaptureFolder, max_bytes: u64) -> Self {
        let mut files = Self {
            folder,
            max_bytes,
            open: BTreeMap::new(),
            short_since: None,
            grace: FULL_DISK_GRACE,
            warning: RareWarning::default(),
        };
        files.limit_to(max_bytes);
        files
    }

    pub fn limit_to(&mut self, max_bytes: u64) {
        self.max_bytes = max_bytes;
        if let Err(error) = self.shrink_to(max_bytes) {
            self.warn(&error);
        }
    }

    /// The history has grown by `bytes`. On a disk that is short, old captures make up for that.
    pub fn give_way(&mut self, bytes: u64) {
        if DiskSpace::of(self.folder.path()).is_some_and(|disk| disk.spare_bytes() == 0)
            && let Err(error) = self.make_room_on_disk(0, bytes, Instant::now())
        {
            self.warn(&error);
        }
    }

    pub fn bytes(&self) -> u64 {
        self.open_bytes().saturating_add(self.folder.closed_bytes())
    }

    pub fn stop_waiting_for_room(&mut self) {
        self.grace = Duration::ZERO;
    }

    /// Writes all of the interval or nothing.
    pub fn write(
        &mut self,
        request: &WriteRequest,
        earlier: &mut EarlierFiles,
        now: Instant,
    ) -> Result<()> {
        // The job ended exactly at the end of its last interval.
        if request.interval.is_empty() {
            self.end(request.serial);
            return Ok(());
        }
        let mut open = self.open.remove(&request.serial);
        // Someone has removed, moved or emptied the file, or the job now has a better name.
        let is_stale =
            |it: &mut OpenCapture| !it.is_in_place(&self.folder) || it.job != request.job;
        if let Some(capture) = open.take_if(is_stale) {
            self.close(capture, JobState::GoesOn);
        }
        let mut capture = match open {
            Some(capture) => capture,
            None => OpenCapture::new(
                request.job.clone(),
                earlier.header(request),
                self.largest_file(),
            )?,
        };
        let is_new = capture.length() == 0;
        let written = self.append(&mut capture, request, now);
        if written.is_ok() {
            earlier.add(&request.interval, is_new);
        }
        match &written {
            Ok(()) if request.is_last => self.close(capture, JobState::HasEnded),
            // Only what is closed can be removed, so a long job goes on in another file.
            Ok(()) if capture.is_full() => self.close(capture, JobState::GoesOn),
            Err(error) if is_new || error.is::<TooLarge>() => self.close(capture, JobState::GoesOn),
            _ => drop(self.open.insert(request.serial, capture)),
        }
        match written {
            // The interval may fit in a file of its own.
            Err(error) if !is_new && error.is::<TooLarge>() => self.write(request, earlier, now),
            written => written,
        }
    }

    pub fn end(&mut self, serial: u64) {
        if let Some(capture) = self.open.remove(&serial) {
            self.close(capture, JobState::HasEnded);
        }
    }

    /// Ends the job's file with the count of what `interval` lost, in the room reserved for that.
    pub fn end_with_loss(&mut self, serial: u64, interval: &JobInterval) {
        if let Some(mut capture) = self.open.remove(&serial) {
            match capture.append_loss(interval) {
                Ok(()) => self.close(capture, JobState::HasEnded),
                // Without its last line, the file is reported as cut short.
                Err(_) => capture.release(&mut self.folder),
            }
        }
    }

    fn append(
        &mut self,
        capture: &mut OpenCapture,
        request: &WriteRequest,
        now: Instant,
    ) -> Result<()> {
        let bytes = capture.encoder.interval(&request.interval)?;
        let needed = footprint(capture.length() + bytes.len() as u64 + END_BYTES);
        if capture.length() == 0 {
            self.folder.open()?;
        }
        self.shrink_to(self.max_bytes.checked_sub(needed).ok_or(TooLarge)?)?;
        let has_removed = self.make_room_on_disk(capture.bytes(), needed, now)?;
        let written = capture.append(&self.folder, &request.interval, &bytes);
        // Where removing frees nothing, as under a snapshot, wait again before removing more.
        if has_removed && written.is_err() {
            self.short_since = Some(now);
        }
        written?;
        request
            .progress
            .bytes
            .fetch_add(bytes.len() as u64, Relaxed);
        if let Err(error) = capture.give_to(request.reader) {
            self.warn(&error);
        }
        Ok(())
    }

    /// Makes room for a capture, taken out of `open`, to grow from `held` to `needed` bytes.
    /// On a disk that is short of room the folder stops growing: the oldest captures make way.
    /// Returns whether any was removed.
    fn make_room_on_disk(&mut self, held: u64, needed: u64, now: Instant) -> Result<bool> {
        let growth = needed.saturating_sub(held);
        let Some(disk) = DiskSpace::of(self.folder.path()).filter(|_| growth > 0) else {
            return Ok(false);
        };
        if growth <= disk.spare_bytes() && disk.has_inodes {
            self.short_since = None;
            return Ok(false);
        }
        let since = *self.short_since.get_or_insert(now);
        let before = self.bytes();
        if before.saturating_add(held) >= disk.bytes / 2 {
            self.shrink_to(before.saturating_sub(growth))?;
        } else if now.duration_since(since) >= self.grace {
            let closed = self.folder.closed_bytes();
            self.folder.shrink_to(closed.saturating_sub(growth))?;
        }
        Ok(self.bytes() < before)
    }

    fn shrink_to(&mut self, bytes: u64) -> Result<()> {
        while self.open_bytes() > bytes
            && let Some((_, oldest)) = self.open.pop_first()
        {
            self.close(oldest, JobState::GoesOn);
        }
        Ok(self.folder.shrink_to(bytes - self.open_bytes())?)
    }

    /// A quarter of what the folder can hold now. A file keeps the limit that it began with, or a
    /// disk that is full for a while would have it closed, and then removed.
    fn largest_file(&self) -> u64 {
        let on_disk = DiskSpace::of(self.folder.path()).map(|disk| disk.spare_bytes());
        let on_disk = on_disk.unwrap_or(u64::MAX).saturating_add(self.bytes());
        (self.max_bytes.min(on_disk) / 4).max(LEAST_FILE_BYTES)
    }

    fn close(&mut self, mut capture: OpenCapture, job: JobState) {
        if let Err(error) = capture.append_end(job) {
            self.warn(&error);
        }
        capture.release(&mut self.folder);
    }

    fn open_bytes(&self) -> u64 {
        self.open.values().map(OpenCapture::bytes).sum()
    }

    pub fn warn(&mut self, error: &anyhow::Error) {
        self.warning
            .cannot_keep("a job's capture", self.folder.path(), error);
    }
}

impl EarlierFiles {
    /// The header of a file that begins with `request`.
    fn header(&self, request: &WriteRequest) -> Header {
        let start_ns = request.header.start_ns;
        let step_ns = self
            .steady_end_ns
            .and_then(|it| start_ns.checked_signed_diff(it));
        Header {
            part: Some(Part {
                number: self.files + 1,
                calls_before: self.calls,
                clock_step_ns: step_ns.unwrap_or(0),
            }),
            ..request.header.clone()
        }
    }

    fn add(&mut self, interval: &JobInterval, is_new_file: bool) {
        self.files += u64::from(is_new_file);
        grow(&mut self.calls, interval.calls());
        grow(&mut self.calls, interval.not_written());
        let start_ns = self.steady_end_ns.unwrap_or(interval.start_ns());
        self.steady_end_ns = Some(start_ns.saturating_add(interval.length_ns()));
    }
}

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one interval of a job is larger than --max-size allows")
    }
}

impl std::error::Error for TooLarge {}
