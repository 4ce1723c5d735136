//! The methods of the kernel's operation tables, and the operation that each counts as.

use crate::trace::probes::table::{ATOMIC_OPEN, Function, XATTR_SET, method};

const fn of(op: &str, name: &'static str) -> Function {
    method(op, name, &[])
}

pub const SUPERBLOCK: &[Function] = &[of("statfs", "super_operations.statfs")];
pub const DENTRY: &[Function] = &[of("revalidate", "dentry_operations.d_revalidate")];
pub const ATTRIBUTES: &[Function] = &[
    of("getxattr", "xattr_handler.get"),
    of("setxattr", XATTR_SET),
];
pub const ADDRESS_SPACE: &[Function] = &[of("writeback", "address_space_operations.writepages")];

pub const MAPPING: &[Function] = &[
    of("fault", "vm_operations_struct.fault"),
    of("mkwrite", "vm_operations_struct.page_mkwrite"),
];

/// One function often serves both `unlink` and `rmdir`, so the probe tells them apart.
pub const INODE: &[Function] = &[
    of("lookup", "inode_operations.lookup"),
    of("open", ATOMIC_OPEN),
    of("create", "inode_operations.create"),
    of("getattr", "inode_operations.getattr"),
    of("setattr", "inode_operations.setattr"),
    of("mkdir", "inode_operations.mkdir"),
    of("unlink", "inode_operations.unlink").on_directories("rmdir"),
    of("unlink", "inode_operations.rmdir").on_directories("rmdir"),
    of("rename", "inode_operations.rename"),
    of("link", "inode_operations.link"),
    of("symlink", "inode_operations.symlink"),
    of("readlink", "inode_operations.get_link"),
    of("mknod", "inode_operations.mknod"),
    of("listxattr", "inode_operations.listxattr"),
    of("permission", "inode_operations.permission"),
];

/// Those of files and directories alike.
pub const OPEN_FILE: &[Function] = &[
    of("open", "file_operations.open").on_directories("opendir"),
    of("close", "file_operations.release"),
    of("flush", "file_operations.flush"),
    of("fsync", "file_operations.fsync"),
    of("readdir", "file_operations.iterate_shared"),
    of("readdir", "file_operations.iterate"),
    of("lock", "file_operations.lock"),
    of("lock", "file_operations.flock"),
    of("ioctl", "file_operations.unlocked_ioctl"),
    of("seek", "file_operations.llseek"),
];

pub const FILE_DATA: &[Function] = &[
    of("read", "file_operations.read_iter"),
    of("read", "file_operations.read"),
    of("read", "file_operations.splice_read"),
    of("write", "file_operations.write_iter"),
    of("write", "file_operations.write"),
    of("mmap", "file_operations.mmap"),
    of("mmap", "file_operations.mmap_prepare"),
    of("fallocate", "file_operations.fallocate"),
    of("copy_range", "file_operations.copy_file_range"),
];

/// How the names begin of the kernel's functions whose lack of a probe hides nothing of a file
/// system's: they call its other methods, serve access control lists, or only refuse.
pub const HARMLESS: [&str; 4] = [
    "generic_file_splice_read",
    "copy_splice_read",
    "posix_acl_",
    "bad_",
];
