//! Where the probes go in the kernel's FUSE client, whichever daemon serves a mount.

use crate::trace::probes::table::{
    ATOMIC_OPEN, PAGE_WAIT, ProbeTable, XATTR_SET, functions, method, revalidation,
};

#[rustfmt::skip]
pub static TABLE: ProbeTable = ProbeTable {
    module: "fuse",
    functions: &[
        method("read", "file_operations.read_iter", &["fuse_file_read_iter"]),
        method("read", "file_operations.splice_read", &["fuse_splice_read"]).optional(),
        // From Linux 6.5 to 6.8, FUSE splices straight from the page cache, past all of its own code.
        method("read", "file_operations.splice_read", &["filemap_splice_read"]).optional().shared()
            .unless(&["fuse_splice_read", "generic_file_splice_read"]),
        method("write", "file_operations.write_iter", &["fuse_file_write_iter"]),
        method("open", "file_operations.open", &["fuse_open"]),
        method("opendir", "file_operations.open", &["fuse_dir_open"]),
        method("open", ATOMIC_OPEN, &["fuse_atomic_open"]),
        method("create", "inode_operations.create", &["fuse_create"]),
        method("close", "file_operations.release", &["fuse_release"]),
        method("close", "file_operations.release", &["fuse_dir_release"]),
        method("flush", "file_operations.flush", &["fuse_flush"]),
        method("fsync", "file_operations.fsync", &["fuse_fsync"]),
        method("fsync", "file_operations.fsync", &["fuse_dir_fsync"]),
        method("lookup", "inode_operations.lookup", &["fuse_lookup"]),
        method("getattr", "inode_operations.getattr", &["fuse_getattr"]),
        method("setattr", "inode_operations.setattr", &["fuse_setattr"]),
        method("readdir", "file_operations.iterate_shared|iterate", &["fuse_readdir"]),
        method("mkdir", "inode_operations.mkdir", &["fuse_mkdir"]),
        method("rmdir", "inode_operations.rmdir", &["fuse_rmdir"]),
        method("unlink", "inode_operations.unlink", &["fuse_unlink"]),
        method("rename", "inode_operations.rename", &["fuse_rename2"]),
        method("link", "inode_operations.link", &["fuse_link"]),
        method("symlink", "inode_operations.symlink", &["fuse_symlink"]),
        method("readlink", "inode_operations.get_link", &["fuse_get_link"]),
        method("mknod", "inode_operations.mknod", &["fuse_mknod"]),
        method("getxattr", "xattr_handler.get", &["fuse_xattr_get"]),
        method("setxattr", XATTR_SET, &["fuse_xattr_set"]),
        method("listxattr", "inode_operations.listxattr", &["fuse_listxattr"]),
        method("statfs", "super_operations.statfs", &["fuse_statfs"]),
        method("lock", "file_operations.lock", &["fuse_file_lock"]),
        method("lock", "file_operations.flock", &["fuse_file_flock"]),
        method("mmap", "file_operations.mmap", &["fuse_file_mmap"]),
        method("fault", "vm_operations_struct.fault", &["filemap_fault"]).shared(),
        method("mkwrite", "vm_operations_struct.page_mkwrite", &["fuse_page_mkwrite"]),
        method("fallocate", "file_operations.fallocate", &["fuse_file_fallocate"]),
        method("ioctl", "file_operations.unlocked_ioctl", &["fuse_file_ioctl"]),
        method("ioctl", "file_operations.unlocked_ioctl", &["fuse_dir_ioctl"]),
        method("copy_range", "file_operations.copy_file_range", &["fuse_copy_file_range"]).optional(),
        method("writeback", "address_space_operations.writepages", &["fuse_writepages"]),
        method("permission", "inode_operations.permission", &["fuse_permission"]),
        method("revalidate", "dentry_operations.d_revalidate", &["fuse_dentry_revalidate"]),
        method("seek", "file_operations.llseek", &["fuse_file_llseek"]),
    ],
    slow_paths: &[
        revalidation(
            functions("fuse", &["fuse_dentry_revalidate", "fuse_do_getattr", "fuse_access", "fuse_permission"]),
            functions("fuse", &["fuse_simple_request", "__fuse_simple_request"]),
        ),
        PAGE_WAIT,
    ],
    protocols: &[],
    own: Some(&super::kernel_requests::PROBES),
};
