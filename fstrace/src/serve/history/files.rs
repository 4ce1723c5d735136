//! Takes the history's intervals, and appends each to the file of its ten minutes. Old files are made
//! coarser, and then removed, to stay within the history's room and age.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::encoder::HistoryEncoder;
use super::{HistoryBuilder, HistoryInterval};
use crate::analysis::Catalog;
use crate::capture::{HISTORY_FOLDER, HistoryName, Reader, name_part};
use crate::model::{Interval, Span, sum};
use crate::serve::disk::{DiskSpace, RareWarning, footprint, private};

/// The lengths that intervals are summed to, in turn. At the last a file has one.
const COARSER_NS: [u64; 2] = [60_000_000_000, HistoryName::PERIOD_NS];

pub struct HistoryFiles {
    folder: PathBuf,
    host: String,
    max_bytes: u64,
    max_age: Duration,
    /// The oldest first. `None` until the folder has been read.
    closed: Option<VecDeque<ClosedHistory>>,
    open: Option<OpenHistory>,
    run: u64,
    /// The intervals that could not be written yet.
    waiting: VecDeque<HistoryInterval>,
    warning: RareWarning,
}

struct ClosedHistory {
    name: HistoryName,
    bytes: u64,
    /// How many of [`COARSER_NS`] it is known to have passed.
    coarseness: usize,
}

struct OpenHistory {
    name: HistoryName,
    file: File,
    length: u64,
    encoder: HistoryEncoder,
}

impl HistoryFiles {
    /// `keep` and `max_bytes` are those of all that the service keeps.
    pub fn new(keep: &Path, host: &str, max_bytes: u64, max_age: Duration) -> Self {
        Self {
            folder: keep.join(HISTORY_FOLDER),
            host: name_part(host),
            max_bytes: max_bytes / 2,
            max_age,
            closed: None,
            open: None,
            run: 1,
            waiting: VecDeque::new(),
            warning: RareWarning::default(),
        }
    }

    /// What the files take on the disk.
    pub fn bytes(&self) -> u64 {
        let closed = self.closed.iter().flatten().map(|it| it.bytes);
        sum(closed.chain(self.open.as_ref().map(|it| footprint(it.length))))
    }

    pub fn is_stalled(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn add(&mut self, interval: HistoryInterval) {
        self.waiting.push_back(interval);
        self.retry();
    }

    /// Writes the waiting intervals in their order, until one fails.
    pub fn retry(&mut self) {
        while let Some(next) = self.waiting.pop_front() {
            if let Err(error) = self.write(&next) {
                self.waiting.push_front(next);
                // The compressor has gone past what the file holds.
                self.abandon();
                return self.warn(&error);
            }
            if let Err(error) = self.make_room(next.interval.start_ns) {
                self.warn(&error);
            }
        }
    }

    pub fn close(mut self) {
        self.retry();
        self.end_file();
        if self.is_stalled() {
            log::warn!("gave up writing the last of the node's history");
        }
    }

    fn write(&mut self, next: &HistoryInterval) -> Result<()> {
        if self.closed.is_none() {
            self.closed = Some(self.find_earlier()?);
        }
        if next.follows_a_step || self.open.as_ref().is_some_and(|it| !self.is_in_place(it)) {
            self.end_file();
            self.run += 1;
        }
        let header = HistoryName::header_of_run(&next.header, self.run);
        let name = HistoryName::new(&header, Span::of(&next.interval).middle_ns());
        if self.open.as_ref().is_some_and(|it| it.name != name) {
            self.end_file();
        }
        let open = match &mut self.open {
            Some(open) => open,
            None => {
                self.make_folder()?;
                let encoder = HistoryEncoder::new(&header)?;
                let file = private().create_new(true).open(self.path(&name))?;
                self.open.insert(OpenHistory {
                    name,
                    file,
                    length: 0,
                    encoder,
                })
            }
        };
        let bytes = open.encoder.interval(next)?;
        open.file.write_all_at(&bytes, open.length)?;
        // An idle node's disk is left alone. The next interval with calls takes these along.
        let Interval {
            rows, in_flight, ..
        } = &next.interval;
        if !(rows.is_empty() && in_flight.is_empty() && next.events.is_empty()) {
            open.file.sync_data()?;
        }
        open.length += bytes.len() as u64;
        Ok(())
    }

    fn make_folder(&self) -> io::Result<()> {
        // The folder above may have been removed too, and users must still reach their captures.
        let above = self.folder.parent().unwrap_or(&self.folder);
        DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(above)?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)
    }

    fn path(&self, name: &HistoryName) -> PathBuf {
        self.folder.join(name.to_string())
    }

    fn is_in_place(&self, open: &OpenHistory) -> bool {
        let named = fs::symlink_metadata(self.path(&open.name)).map(|it| it.ino());
        named.is_ok_and(|inode| open.file.metadata().is_ok_and(|it| it.ino() == inode))
    }

    /// A file without its last line is read all the same, so a failure to write that is no error.
    fn end_file(&mut self) {
        if let Some(OpenHistory {
            name,
            file,
            length,
            encoder,
        }) = self.open.take()
        {
            let end = encoder.end().unwrap_or_default();
            if file.write_all_at(&end, length).is_err() {
                let _ = file.set_len(length);
            }
            self.note_closed(name, length + end.len() as u64);
        }
    }

    fn abandon(&mut self) {
        self.run += 1;
        match self.open.take() {
            Some(open) if open.length == 0 => drop(fs::remove_file(self.path(&open.name))),
            Some(open) => {
                let _ = open.file.set_len(open.length);
                self.note_closed(open.name, open.length);
            }
            None => {}
        }
    }

    fn note_closed(&mut self, name: HistoryName, length: u64) {
        self.closed
            .get_or_insert_default()
            .push_back(ClosedHistory::new(name, length));
    }

    fn find_earlier(&self) -> io::Result<VecDeque<ClosedHistory>> {
        self.make_folder()?;
        let _ = fs::remove_file(self.draft());
        let mut found = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = HistoryName::parse(&entry.file_name().to_string_lossy());
            if let Some(name) = name.filter(|name| name.host == self.host) {
                found.push(ClosedHistory::new(name, entry.metadata()?.len()));
            }
        }
        found.sort_by_key(|it| it.name.span());
        Ok(found.into())
    }

    fn draft(&self) -> PathBuf {
        self.folder.join(format!(".{}.draft", self.host))
    }

    fn make_room(&mut self, now_ns: u64) -> Result<()> {
        let disk = DiskSpace::of(&self.folder).map_or(u64::MAX, |disk| disk.bytes / 4);
        let room = self.max_bytes.min(disk);
        // By their number too, so that a clock that is far ahead for a while removes nothing.
        let most_files = (self.max_age.as_nanos() / u128::from(HistoryName::PERIOD_NS)) as usize;
        let oldest_ns = now_ns.saturating_sub(self.max_age.as_nanos() as u64);
        while let Some(closed) = &self.closed
            && let Some(oldest) = closed.front()
        {
            let is_old = oldest.name.span().end_ns < oldest_ns && closed.len() > most_files;
            if !is_old && self.bytes() <= room {
                break;
            }
            let finest = (0..closed.len()).min_by_key(|at| closed[*at].coarseness);
            match finest.filter(|at| !is_old && closed[*at].coarseness < COARSER_NS.len()) {
                Some(at) => self.coarsen(at),
                None => self.remove_oldest()?,
            }
        }
        // A file that alone is too large goes on in another, so that it can be made coarser.
        if self.bytes() > room {
            self.end_file();
            self.run += 1;
            return self.make_room(now_ns);
        }
        Ok(())
    }

    fn remove_oldest(&mut self) -> io::Result<()> {
        let oldest = self.closed.as_mut().and_then(VecDeque::pop_front);
        match oldest.map(|it| fs::remove_file(self.path(&it.name))) {
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// A file that cannot be read or replaced stays as it is, until its turn comes to be removed.
    fn coarsen(&mut self, at: usize) {
        let (folder, draft) = (self.folder.clone(), self.draft());
        let Some(closed) = self.closed.as_mut().and_then(|all| all.get_mut(at)) else {
            return;
        };
        let path = folder.join(closed.name.to_string());
        if let Err(error) = replace_with_coarser(&path, &draft, COARSER_NS[closed.coarseness]) {
            log::debug!("cannot make {} coarser: {error:#}", path.display());
            let _ = fs::remove_file(draft);
        }
        closed.coarseness += 1;
        closed.bytes = fs::symlink_metadata(path).map_or(0, |it| footprint(it.len()));
    }

    fn warn(&mut self, error: &anyhow::Error) {
        self.warning
            .cannot_keep("the node's history", &self.folder, error);
    }
}

impl ClosedHistory {
    fn new(name: HistoryName, length: u64) -> Self {
        Self {
            name,
            bytes: footprint(length),
            coarseness: 0,
        }
    }
}

/// The name leads to all of the calls at every moment, as the new file takes it only when it is whole.
fn replace_with_coarser(path: &Path, draft: &Path, interval_ns: u64) -> Result<()> {
    let reader = Reader::open(path)?;
    let header = reader.header().clone();
    if header.interval_ns >= interval_ns {
        return Ok(());
    }
    let mut builder = HistoryBuilder::new(&header, interval_ns);
    let (mut catalog, mut intervals) = (Catalog::new(header.host), Vec::new());
    for record in reader {
        catalog.learn(&record);
        intervals.extend(builder.push(&catalog, &record, true));
    }
    intervals.extend(builder.take(&catalog));
    let mut encoder =
        HistoryEncoder::new(&intervals.first().context("it has no interval")?.header)?;
    let mut file = private().create_new(true).open(draft)?;
    for interval in &intervals {
        file.write_all(&encoder.interval(interval)?)?;
    }
    file.write_all(&encoder.end()?)?;
    file.sync_data()?;
    Ok(fs::rename(draft, path)?)
}
