//! Kernel lockdown, which refuses to open any file of debugfs that could be written to.

use std::{
    cell::Cell,
    fs::{self, File},
    io,
    path::Path,
};

/// Why a file was not read.
pub const REFUSED: &str = "refused by kernel lockdown";

/// What a run says once for a file system, however many of its files are refused.
pub fn notice(file_system: &str) -> String {
    format!(
        "kernel lockdown, which Secure Boot turns on, closes the {file_system} counters in \
         debugfs, so they are missing until the node boots without it; those in procfs and sysfs \
         are still read, and `fstrace doctor` lists what is not"
    )
}

#[derive(Default)]
pub struct Lockdown {
    /// It lasts until the next boot.
    was_met: Cell<bool>,
}

impl Lockdown {
    /// Nothing if lockdown closes the file.
    pub fn open(&self, path: &Path) -> io::Result<Option<File>> {
        if !path.starts_with("/sys/kernel/debug") {
            return File::open(path).map(Some);
        }
        // The kernel logs each refusal, so it is not asked for another.
        if self.was_met.get() && !fs::metadata(path)?.permissions().readonly() {
            return Ok(None);
        }
        match File::open(path) {
            // A lack of rights gives EACCES. securityfs, which tells the level, may not be mounted.
            Err(error) if error.raw_os_error() == Some(libc::EPERM) && !is_known_to_be_off() => {
                self.was_met.set(true);
                Ok(None)
            }
            file => file.map(Some),
        }
    }
}

fn is_known_to_be_off() -> bool {
    fs::read_to_string("/sys/kernel/security/lockdown").is_ok_and(|it| it.contains("[none]"))
}
