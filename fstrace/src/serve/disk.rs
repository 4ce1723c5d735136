//! What the jobs' captures and the node's history both need to know of their disk.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::statvfs;

/// What a file of this length takes on a disk.
pub fn footprint(bytes: u64) -> u64 {
    bytes.div_ceil(4096).saturating_mul(4096)
}

/// Opens a file for writing that only its owner can read, and follows no link.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    options.write(true).mode(0o600).custom_flags(flags);
    options
}

/// The file system that holds a folder.
pub struct DiskSpace {
    pub bytes: u64,
    available_bytes: u64,
    pub has_inodes: bool,
}

impl DiskSpace {
    /// None where the file system does not tell its size.
    pub fn of(folder: &Path) -> Option<Self> {
        let found = statvfs(folder).ok().filter(|it| it.f_blocks > 0)?;
        Some(Self {
            bytes: found.f_blocks.saturating_mul(found.f_frsize),
            available_bytes: found.f_bavail.saturating_mul(found.f_frsize),
            // File systems that make inodes as needed give 0 for their number.
            has_inodes: found.f_files == 0 || found.f_ffree > 0,
        })
    }

    /// What captures may take without starving whatever else writes there.
    pub fn spare_bytes(&self) -> u64 {
        let kept_free = (self.bytes / 20).min(64 << 20);
        self.available_bytes.saturating_sub(kept_free)
    }
}

/// A disk that fails goes on failing, and must not fill the journal.
#[derive(Default)]
pub struct RareWarning(Option<Instant>);

impl RareWarning {
    const EVERY: Duration = Duration::from_secs(600);

    pub fn cannot_keep(&mut self, what: &str, folder: &Path, error: &anyhow::Error) {
        if self.0.is_none_or(|then| then.elapsed() >= Self::EVERY) {
            self.0 = Some(Instant::now());
            log::warn!("cannot keep {what} in {}: {error:#}", folder.display());
        }
    }
}
