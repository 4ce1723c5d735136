//! The file that a sleeping thread's system call is about, from /proc alone.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, PATH_MAX, c_int};

use super::syscalls::{self, Names};
use crate::kernel::procfs::{self, Syscall};

pub struct SyscallFile {
    pub path: PathBuf,
    /// The id of its mount, for a file that is open.
    pub mount_id: Option<u32>,
}

/// The file of the thread's system call. This reads the process's memory, and so may block.
pub fn of(pid: u32, tid: u32) -> Option<SyscallFile> {
    file_of(tid, Syscall::of(pid, tid)?)
}

fn file_of(tid: u32, Syscall { number, arguments }: Syscall) -> Option<SyscallFile> {
    let (folder, name) = match syscalls::names(number)? {
        Names::Descriptor(index) => return open_file(tid, arguments[index] as c_int),
        Names::Path(index) => (AT_FDCWD, arguments[index]),
        Names::PathAt(index) => (arguments[index] as c_int, arguments[index + 1]),
    };
    let mut bytes = [0; PATH_MAX as usize];
    let length = File::open(procfs::of_process(tid, "mem"))
        .ok()?
        .read_at(&mut bytes, name)
        .unwrap_or(0);
    let name = Path::new(std::ffi::OsStr::from_bytes(procfs::until_nul(
        &bytes[..length],
    )));
    let base = match folder {
        _ if name.is_absolute() => PathBuf::new(),
        AT_FDCWD => fs::read_link(procfs::of_process(tid, "cwd")).ok()?,
        fd => open_file(tid, fd)?.path,
    };
    Some(SyscallFile {
        path: base.join(name).components().collect(),
        mount_id: None,
    })
}

/// The devices of the files that a thread has mapped. This takes the process's memory lock, and so
/// may block.
pub fn mapped_devices(tid: u32) -> Option<HashSet<u32>> {
    let device = |line: &str| {
        let (major, minor) = line.split(' ').nth(3)?.split_once(':')?;
        let number = |digits| u32::from_str_radix(digits, 16).ok();
        Some(number(major)? << 20 | number(minor)?)
    };
    let maps = procfs::read(procfs::of_process(tid, "maps"))?;
    Some(maps.lines().filter_map(device).collect())
}

fn open_file(tid: u32, fd: c_int) -> Option<SyscallFile> {
    let path = fs::read_link(procfs::of_process(tid, &format!("fd/{fd}"))).ok()?;
    let info = procfs::Fields::read(procfs::of_process(tid, &format!("fdinfo/{fd}")))?;
    Some(SyscallFile {
        path,
        mount_id: info.number("mnt_id"),
    })
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use libc::*;

    use super::*;

    #[test]
    fn each_kind_of_call_leads_to_the_file_that_it_acts_on() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap();
        let open = File::open(&path).unwrap();
        let (fd, here) = (open.as_raw_fd() as u64, AT_FDCWD as u64);
        let [name, whole, other] = [c"name", c"/a/b", c"/other"].map(|it| it.as_ptr() as u64);
        let (within, absolute) = (Some(path.join("name")), Some(PathBuf::from("/a/b")));
        for (number, arguments, expected) in [
            (SYS_renameat, [fd, name, here, other, 0], &within),
            (SYS_symlinkat, [other, fd, name, 0, 0], &within),
            (SYS_symlinkat, [other, here, whole, 0, 0], &absolute),
            #[cfg(target_arch = "x86_64")]
            (SYS_symlink, [other, whole, 0, 0, 0], &absolute),
            (SYS_llistxattr, [whole, other, 0, 0, 0], &absolute),
            (SYS_fsetxattr, [fd, other, 0, 0, 0], &Some(path.clone())),
            (SYS_utimensat, [fd, 0, 0, 0, 0], &Some(path.clone())),
            (SYS_mmap, [0, 1, 1, 1, fd], &Some(path.clone())),
            (SYS_splice, [fd, 0, fd, 0, 0], &None),
        ] {
            let found = file_of(std::process::id(), Syscall { number, arguments });
            assert_eq!(&found.map(|it| it.path), expected, "system call {number}");
        }
    }
}
