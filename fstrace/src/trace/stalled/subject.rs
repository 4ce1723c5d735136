//! The file that a sleeping thread's system call is about, from /proc alone.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::*;

use crate::kernel::procfs::{self, Syscall};

pub struct SyscallFile {
    pub path: PathBuf,
    /// The id of its mount, for a file that is open.
    pub mount_id: Option<u32>,
}

#[rustfmt::skip]
const ON_DESCRIPTOR: [c_long; 20] = [
    SYS_read, SYS_write, SYS_pread64, SYS_pwrite64, SYS_readv, SYS_writev, SYS_preadv, SYS_pwritev,
    SYS_preadv2, SYS_pwritev2, SYS_fsync, SYS_fdatasync, SYS_fstat, SYS_fstatfs, SYS_ftruncate,
    SYS_fallocate, SYS_getdents64, SYS_flock, SYS_fcntl, SYS_ioctl,
];
#[rustfmt::skip]
const ON_PATH_AT: [c_long; 15] = [
    SYS_openat, SYS_openat2, SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_linkat, SYS_mknodat,
    SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_fchmodat,
    SYS_fchownat, SYS_utimensat,
];
const ON_PATH: [c_long; 7] = [
    SYS_statfs,
    SYS_chdir,
    SYS_truncate,
    SYS_execve,
    SYS_getxattr,
    SYS_lgetxattr,
    SYS_setxattr,
];
#[cfg(target_arch = "x86_64")]
const ON_PATH_OF_OLD: &[c_long] = &[
    SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_mkdir, SYS_rmdir, SYS_unlink,
    SYS_rename, SYS_chmod,
];
#[cfg(not(target_arch = "x86_64"))]
const ON_PATH_OF_OLD: &[c_long] = &[];

/// The file of the thread's system call. This reads the process's memory, and so may block.
pub fn of(pid: u32, tid: u32) -> Option<SyscallFile> {
    let Syscall {
        number,
        arguments: [first, second],
    } = Syscall::of(pid, tid)?;
    let (folder, name) = if ON_DESCRIPTOR.contains(&number) {
        return open_file(tid, first as c_int);
    } else if ON_PATH_AT.contains(&number) {
        (first as c_int, second)
    } else if ON_PATH.contains(&number) || ON_PATH_OF_OLD.contains(&number) {
        (AT_FDCWD, first)
    } else {
        return None;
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
