//! Opens files with regard to kernel lockdown, which refuses any writable file of debugfs.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

/// Why a file was not read.
pub const REFUSED: &str = "refused by kernel lockdown";

/// The warning that is given once for a file system, however many of its files are refused.
pub fn notice(file_system: &str) -> String {
    format!(
        "kernel lockdown, which Secure Boot turns on, closes the {file_system} counters in \
         debugfs, so they are missing until the node boots without it; tracing is not affected, \
         counters in procfs and sysfs are still read, and `fstrace doctor` lists what is not"
    )
}

/// Lockdown lasts until the next boot, so one refusal is remembered.
static WAS_MET: AtomicBool = AtomicBool::new(false);

/// Whether lockdown has refused this process a file.
pub fn was_met() -> bool {
    WAS_MET.load(Ordering::Relaxed)
}

/// Opens a file to read, or gives `None` if lockdown forbids that.
pub fn open(path: &Path) -> io::Result<Option<File>> {
    if !path.starts_with("/sys/kernel/debug") {
        return File::open(path).map(Some);
    }
    // The kernel logs each refusal, so after the first, a writable file is not even tried.
    if was_met() && !fs::metadata(path)?.permissions().readonly() {
        return Ok(None);
    }
    match File::open(path) {
        // A lack of rights gives EACCES. securityfs, which tells the level, may not be mounted.
        Err(error) if error.raw_os_error() == Some(libc::EPERM) && !is_known_to_be_off() => {
            WAS_MET.store(true, Ordering::Relaxed);
            Ok(None)
        }
        file => file.map(Some),
    }
}

fn is_known_to_be_off() -> bool {
    fs::read_to_string("/sys/kernel/security/lockdown").is_ok_and(|it| it.contains("[none]"))
}
