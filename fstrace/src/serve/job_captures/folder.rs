//! The folder of captures: their names, who can read them, and how much room they take.
//!
//! Nodes may share a folder. Each counts and removes only the files that bear its own name.

use std::collections::{HashSet, VecDeque};
use std::fmt::Write;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::fs::{XattrFlags, fsetxattr, lgetxattr, statvfs};

use crate::model::{grow, sum};
use crate::units;

const ENDING: &str = ".json.gz";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const LENGTH_ATTRIBUTE: &str = "trusted.fstrace.length";
const RECOUNT_EVERY: Duration = Duration::from_secs(60);

/// What a file of this length takes on a disk.
pub fn footprint(bytes: u64) -> u64 {
    bytes.div_ceil(4096).saturating_mul(4096)
}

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

/// The file system that holds the folder.
pub struct DiskSpace {
    pub bytes: u64,
    available_bytes: u64,
    pub has_inodes: bool,
}

impl DiskSpace {
    /// What captures may take without starving whatever else writes there.
    pub fn spare_bytes(&self) -> u64 {
        let kept_free = (self.bytes / 20).min(64 << 20);
        self.available_bytes.saturating_sub(kept_free)
    }
}

impl CaptureFolder {
    pub fn new(path: PathBuf, host: &str) -> Self {
        Self {
            path,
            host: file_name_part(host),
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
            let metadata = is_capture_of(&self.host, &name).then(|| fs::symlink_metadata(&path));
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

    /// None where the file system does not tell its size.
    pub fn disk(&self) -> Option<DiskSpace> {
        let found = statvfs(&self.path).ok().filter(|it| it.f_blocks > 0)?;
        Some(DiskSpace {
            bytes: found.f_blocks.saturating_mul(found.f_frsize),
            available_bytes: found.f_bavail.saturating_mul(found.f_frsize),
            // File systems that make inodes as needed give 0 for their number.
            has_inodes: found.f_files == 0 || found.f_ffree > 0,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A new file named `JOB.HOST.TIME.json.gz`, which only root can read.
    pub fn create(&self, job: &str, start_ns: u64) -> io::Result<(String, File)> {
        let time = units::timestamp(start_ns).strftime(TIME_FORMAT);
        let stem = format!("{}.{}.{time}", file_name_part(job), self.host);
        let mut name = format!("{stem}{ENDING}");
        for number in 2..1000 {
            match private().create_new(true).open(self.path.join(&name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    name = format!("{stem}-{number}{ENDING}");
                }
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

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    options.write(true).mode(0o600).custom_flags(flags);
    options
}

fn names(folder: &Path) -> io::Result<HashSet<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder)?.map(name).collect()
}

/// Users' text as a part of a file's name that is harmless in a path and in a shell.
fn file_name_part(text: &str) -> String {
    const LONGEST: usize = 100;
    let mut name = String::new();
    for byte in text.bytes() {
        let is_inner = b".-".contains(&byte) && !name.is_empty();
        match byte {
            _ if name.len() >= LONGEST => break,
            _ if byte.is_ascii_alphanumeric() || byte == b'_' || is_inner => name.push(byte.into()),
            _ => _ = write!(name, "%{byte:02X}"),
        }
    }
    name
}

/// Whether a file is named as the captures of `job` are.
pub fn is_named_for_job(file: &Path, job: &str) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(&format!("{}.", file_name_part(job))) && name.ends_with(ENDING)
}

fn is_capture_of(host: &str, name: &str) -> bool {
    let parts = name.strip_suffix(ENDING).and_then(|it| it.rsplit_once('.'));
    parts.is_some_and(|(start, end)| {
        let time = end.split('-').next().unwrap_or(end);
        start
            .strip_suffix(host)
            .is_some_and(|job| job.ends_with('.'))
            && jiff::civil::DateTime::strptime(TIME_FORMAT, time).is_ok()
    })
}
