//! The folder of captures: their names, who can read them, and how much room they take.
//!
//! Nodes may share a folder. Each counts and removes only the files that bear its own name.

use std::collections::{HashSet, VecDeque};

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::fs::{XattrFlags, fsetxattr, lgetxattr};

use crate::capture::{JobFileName, name_part};
use crate::model::{grow, sum};
use crate::serve::disk::{footprint, private};

const LENGTH_ATTRIBUTE: &str = "trusted.fstrace.length";
const RECOUNT_EVERY: Duration = Duration::from_secs(60);

/// Notes the written length in an attribute that only root can set. A user can enlarge their own
/// capture, which must not get others' removed at the next start. Some file systems have no
/// attributes.
pub fn note_length(capture: &File, length: u64) {
    let _ = fsetxattr(
        capture,
        LENGTH_ATTRIBUTE,
        &length.to_le_bytes(),
        XattrFlags::empty(),
    );
}

fn noted_length(capture: &Path) -> Option<u64> {
    let mut bytes = [0; 8];
    lgetxattr(capture, LENGTH_ATTRIBUTE, &mut bytes[..]).ok()?;
    Some(u64::from_le_bytes(bytes))
}

pub struct CaptureFolder {
    path: PathBuf,
    host: String,
    /// The oldest first.
    closed: VecDeque<ClosedCapture>,
    closed_bytes: u64,
    counted: Instant,
    /// None until the folder could be opened.
    lock: Option<File>,
}

struct ClosedCapture {
    name: String,
    bytes: u64,
}

impl CaptureFolder {
    pub fn new(path: PathBuf, host: &str) -> Self {
        Self {
            path,
            host: name_part(host),
            closed: VecDeque::new(),
            closed_bytes: 0,
            counted: Instant::now(),
            lock: None,
        }
    }

    /// Makes and locks the folder. Later calls do so again only if it has been removed.
    pub fn open(&mut self) -> Result<()> {
        let path = self.path.clone();
        let lock_path = path.join(format!(".{}.lock", self.host));
        if self.lock.is_some() && lock_path.exists() {
            return Ok(());
        }
        let cannot = || {
            format!(
                "cannot keep captures in {}; choose another folder with --keep",
                path.display()
            )
        };
        let is_first = self.lock.is_none();
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o755);
        builder.create(&path).with_context(cannot)?;
        let lock = private().create(true).open(lock_path);
        let lock = lock.with_context(cannot)?;
        // Some network file systems have no locks at all.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!(
                "another fstrace keeps captures in {}; give this one its own folder with --keep",
                path.display()
            );
        }
        match is_first {
            true => self.find_earlier_captures(),
            false => self.recount(),
        }
        .with_context(cannot)?;
        self.lock = Some(lock);
        Ok(())
    }

    fn find_earlier_captures(&mut self) -> io::Result<()> {
        let mut found = Vec::new();
        for name in names(&self.path)? {
            let path = self.path.join(&name);
            let is_own = JobFileName::parse(&name).is_some_and(|it| it.is_of_host(&self.host));
            let metadata = is_own.then(|| fs::symlink_metadata(&path));
            if let Some(metadata) = metadata.and_then(Result::ok).filter(|it| it.is_file()) {
                let noted = noted_length(&path).unwrap_or(u64::MAX);
                found.push((metadata.modified()?, name, metadata.len().min(noted)));
            }
        }
        found.sort();
        for (_, name, bytes) in found {
            self.close(name, bytes);
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A new file named `JOB.HOST.TIME.json.gz`, which only root can read.
    pub fn create(&self, job: &str, start_ns: u64) -> io::Result<(String, File)> {
        for attempt in 1..1000 {
            let name = JobFileName::make(job, &self.host, start_ns, attempt);
            match private().create_new(true).open(self.path.join(&name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                file => return Ok((name, file?)),
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }

    /// Counts a finished capture, which may now be removed. An empty one is removed at once.
    pub fn close(&mut self, name: String, bytes: u64) {
        if bytes == 0 {
            let _ = fs::remove_file(self.path.join(name));
            return;
        }
        let bytes = footprint(bytes);
        grow(&mut self.closed_bytes, bytes);
        self.closed.push_back(ClosedCapture { name, bytes });
    }

    pub fn closed_bytes(&self) -> u64 {
        self.closed_bytes
    }

    /// Removes the oldest closed captures until the rest take at most `bytes`.
    pub fn shrink_to(&mut self, bytes: u64) -> io::Result<()> {
        if self.closed_bytes > bytes && self.counted.elapsed() >= RECOUNT_EVERY {
            self.recount()?;
        }
        while self.closed_bytes > bytes
            && let Some(oldest) = self.closed.pop_front()
        {
            self.closed_bytes = self.closed_bytes.saturating_sub(oldest.bytes);
            match fs::remove_file(self.path.join(oldest.name)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Forgets the captures that someone has moved away.
    fn recount(&mut self) -> io::Result<()> {
        let present = names(&self.path)?;
        self.closed.retain(|it| present.contains(&it.name));
        self.closed_bytes = sum(self.closed.iter().map(|it| it.bytes));
        self.counted = Instant::now();
        Ok(())
    }
}

fn names(folder: &Path) -> io::Result<HashSet<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder)?.map(name).collect()
}
