//! Takes the number of a system call, and gives its operation and the arguments that name its file.
//!
//! Calls that move data between two descriptors, such as `sendfile`, are left out, as the wait may
//! be for either. So is `close`, whose descriptor is gone before it waits.

use libc::*;

use crate::model::Op;

/// Each holds the index of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    Descriptor(usize),
    Path(usize),
    /// A directory's descriptor, followed by a path from there.
    PathAt(usize),
}

/// `fchmodat2`, the four calls from `setxattrat` on, `file_getattr` and `file_setattr`. They are
/// newer than `libc`, and have these numbers on every architecture.
const NEWER_AT: [c_long; 7] = [452, 463, 464, 465, 466, 468, 469];

#[rustfmt::skip]
const EVERYWHERE: &[(Names, &[c_long])] = &[
    (Names::Descriptor(0), &[
        SYS_read, SYS_write, SYS_pread64, SYS_pwrite64, SYS_readv, SYS_writev, SYS_preadv,
        SYS_pwritev, SYS_preadv2, SYS_pwritev2, SYS_lseek, SYS_readahead, SYS_fadvise64, SYS_fsync,
        SYS_fdatasync, SYS_sync_file_range, SYS_syncfs, SYS_fstat, SYS_fstatfs, SYS_ftruncate,
        SYS_fallocate, SYS_getdents64, SYS_flock, SYS_fcntl, SYS_ioctl, SYS_fchdir, SYS_fchmod,
        SYS_fchown, SYS_fgetxattr, SYS_fsetxattr, SYS_flistxattr, SYS_fremovexattr,
    ]),
    (Names::Descriptor(4), &[SYS_mmap]),
    (Names::PathAt(0), &[
        SYS_openat, SYS_openat2, SYS_mkdirat, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_linkat,
        SYS_mknodat, SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2, SYS_readlinkat,
        SYS_fchmodat, SYS_fchownat, SYS_utimensat, SYS_execveat, SYS_name_to_handle_at,
    ]),
    (Names::PathAt(0), &NEWER_AT),
    // The first argument is the link's text, which need not name anything.
    (Names::PathAt(1), &[SYS_symlinkat]),
    (Names::Path(0), &[
        SYS_statfs, SYS_chdir, SYS_chroot, SYS_truncate, SYS_execve, SYS_getxattr, SYS_lgetxattr,
        SYS_setxattr, SYS_lsetxattr, SYS_listxattr, SYS_llistxattr, SYS_removexattr,
        SYS_lremovexattr,
    ]),
    (Names::Path(1), &[SYS_inotify_add_watch]),
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER: &[(Names, &[c_long])] = &[
    (Names::Descriptor(0), &[SYS_getdents]),
    (Names::PathAt(0), &[SYS_futimesat]),
    (Names::Path(0), &[
        SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_mkdir, SYS_rmdir, SYS_unlink,
        SYS_rename, SYS_link, SYS_readlink, SYS_mknod, SYS_chmod, SYS_chown, SYS_lchown, SYS_utime,
        SYS_utimes,
    ]),
    (Names::Path(1), &[SYS_symlink]),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[(Names, &[c_long])] = &[];

pub fn names(number: c_long) -> Option<Names> {
    let mut all = EVERYWHERE.iter().chain(OLDER);
    all.find_map(|(names, numbers)| numbers.contains(&number).then_some(*names))
}

/// Only for the calls that stand for one operation, with no walk along a path.
pub fn operation(number: c_long) -> Option<Op> {
    #[rustfmt::skip]
    const OPERATIONS: [(&str, &[c_long]); 3] = [
        ("read", &[SYS_read, SYS_pread64, SYS_readv, SYS_preadv, SYS_preadv2]),
        ("write", &[SYS_write, SYS_pwrite64, SYS_writev, SYS_pwritev, SYS_pwritev2]),
        ("fsync", &[SYS_fsync, SYS_fdatasync]),
    ];
    let (op, _) = OPERATIONS.iter().find(|(_, it)| it.contains(&number))?;
    Some(Op::new(op))
}
