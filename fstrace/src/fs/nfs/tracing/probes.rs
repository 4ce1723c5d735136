//! Where the probes go in the NFS client. Versions 3 and 4 share most of its functions.

use crate::trace::probes::table::{
    ATOMIC_OPEN, PAGE_WAIT, ProbeTable, XATTR_SET, functions, method, revalidation,
};

const V3: &str = "nfsv3";
const V4: &str = "nfsv4";

#[rustfmt::skip]
pub const TABLE: ProbeTable = ProbeTable {
    module: "nfs",
    functions: &[
        // The second names are never probed. A direct call shows only those on its stack.
        method("read", "file_operations.read_iter", &["nfs_file_read", "nfs_file_direct_read"]),
        method("read", "file_operations.splice_read", &["nfs_file_splice_read"]).optional(),
        method("write", "file_operations.write_iter", &["nfs_file_write", "nfs_file_direct_write"]),
        method("open", "file_operations.open", &["nfs_file_open"]),
        method("open", "file_operations.open", &["nfs4_file_open"]).of_module(V4),
        method("opendir", "file_operations.open", &["nfs_opendir"]),
        method("open", ATOMIC_OPEN, &["nfs_atomic_open"]).optional(),
        method("open", ATOMIC_OPEN, &["nfs_atomic_open_v23"]).optional(),
        method("create", "inode_operations.create", &["nfs_create"]),
        method("close", "file_operations.release", &["nfs_file_release"]),
        method("close", "file_operations.release", &["nfs_closedir"]),
        method("flush", "file_operations.flush", &["nfs_file_flush"]),
        method("flush", "file_operations.flush", &["nfs4_file_flush"]).of_module(V4),
        method("fsync", "file_operations.fsync", &["nfs_file_fsync"]),
        method("fsync", "file_operations.fsync", &["nfs_fsync_dir"]),
        method("lookup", "inode_operations.lookup", &["nfs_lookup"]),
        method("getattr", "inode_operations.getattr", &["nfs_getattr"]),
        method("setattr", "inode_operations.setattr", &["nfs_setattr"]),
        method("readdir", "file_operations.iterate_shared|iterate", &["nfs_readdir"]),
        method("mkdir", "inode_operations.mkdir", &["nfs_mkdir"]),
        method("rmdir", "inode_operations.rmdir", &["nfs_rmdir"]),
        method("unlink", "inode_operations.unlink", &["nfs_unlink"]),
        method("rename", "inode_operations.rename", &["nfs_rename"]),
        method("link", "inode_operations.link", &["nfs_link"]),
        method("symlink", "inode_operations.symlink", &["nfs_symlink"]),
        method("readlink", "inode_operations.get_link", &["nfs_get_link"]),
        method("mknod", "inode_operations.mknod", &["nfs_mknod"]),
        method("getxattr", "xattr_handler.get", &["nfs4_xattr_get_nfs4_user"]).of_module(V4),
        method("getxattr", "xattr_handler.get", &["nfs4_xattr_get_nfs4_acl"]).of_module(V4),
        method("setxattr", XATTR_SET, &["nfs4_xattr_set_nfs4_user"]).of_module(V4),
        method("setxattr", XATTR_SET, &["nfs4_xattr_set_nfs4_acl"]).of_module(V4),
        method("listxattr", "inode_operations.listxattr", &["nfs3_listxattr"]).of_module(V3),
        method("listxattr", "inode_operations.listxattr", &["nfs4_listxattr"]).of_module(V4),
        method("statfs", "super_operations.statfs", &["nfs_statfs"]),
        method("lock", "file_operations.lock", &["nfs_lock"]),
        method("lock", "file_operations.flock", &["nfs_flock"]),
        method("mmap", "file_operations.mmap", &["nfs_file_mmap"]).optional(),
        method("mmap", "file_operations.mmap_prepare", &["nfs_file_mmap_prepare"]).optional(),
        method("fault", "vm_operations_struct.fault", &["filemap_fault"]).shared(),
        method("mkwrite", "vm_operations_struct.page_mkwrite", &["nfs_vm_page_mkwrite"]),
        method("fallocate", "file_operations.fallocate", &["nfs42_fallocate"]).of_module(V4),
        method("copy_range", "file_operations.copy_file_range", &["nfs4_copy_file_range"]).of_module(V4),
        method("writeback", "address_space_operations.writepages", &["nfs_writepages"]),
        method("permission", "inode_operations.permission", &["nfs_permission"]),
        method("revalidate", "dentry_operations.d_revalidate", &["nfs_lookup_revalidate"]),
        method("revalidate", "dentry_operations.d_revalidate", &["nfs4_lookup_revalidate"]).optional(),
        method("seek", "file_operations.llseek", &["nfs_file_llseek"]),
        method("seek", "file_operations.llseek", &["nfs_llseek_dir"]),
        method("seek", "file_operations.llseek", &["nfs4_file_llseek"]).of_module(V4),
    ],
    slow_paths: &[
        revalidation(functions("sunrpc", &["rpc_run_task"]), functions("sunrpc", &["rpc_execute"])),
        PAGE_WAIT,
    ],
    protocols: &[],
    own: Some(&super::sunrpc::PROBES),
};
