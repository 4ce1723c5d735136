//! Where the probes go in the CephFS kernel client.

use anyhow::Result;
use fstrace_common::request::{RequestLayout, protocol};

use crate::fs::ceph::requests;
use crate::kernel::Btf;
use crate::trace::probes::table::{
    ATOMIC_OPEN, KernelProtocol, ProbeTable, RequestNames, ServerNames, XATTR_SET, functions,
    method, point, revalidation, route, wait,
};

#[rustfmt::skip]
pub const TABLE: ProbeTable = ProbeTable {
    module: "ceph",
    functions: &[
        method("read", "file_operations.read_iter", &["ceph_read_iter"]),
        method("read", "file_operations.splice_read", &["ceph_splice_read"]).optional(),
        method("write", "file_operations.write_iter", &["ceph_write_iter"]),
        method("open", "file_operations.open", &["ceph_open"]).on_directories("opendir"),
        method("open", ATOMIC_OPEN, &["ceph_atomic_open"]),
        method("create", "inode_operations.create", &["ceph_create"]),
        method("close", "file_operations.release", &["ceph_release"]),
        method("fsync", "file_operations.fsync", &["ceph_fsync"]),
        method("lookup", "inode_operations.lookup", &["ceph_lookup"]),
        method("getattr", "inode_operations.getattr", &["ceph_getattr"]),
        method("setattr", "inode_operations.setattr", &["ceph_setattr"]),
        method("readdir", "file_operations.iterate_shared|iterate", &["shared_ceph_readdir", "ceph_readdir"]),
        method("mkdir", "inode_operations.mkdir", &["ceph_mkdir"]),
        method("unlink", "inode_operations.unlink", &["ceph_unlink"]).on_directories("rmdir"),
        method("rename", "inode_operations.rename", &["ceph_rename"]),
        method("link", "inode_operations.link", &["ceph_link"]),
        method("symlink", "inode_operations.symlink", &["ceph_symlink"]),
        method("mknod", "inode_operations.mknod", &["ceph_mknod"]),
        method("getxattr", "xattr_handler.get", &["ceph_get_xattr_handler"]),
        method("setxattr", XATTR_SET, &["ceph_set_xattr_handler"]),
        method("listxattr", "inode_operations.listxattr", &["ceph_listxattr"]),
        method("statfs", "super_operations.statfs", &["ceph_statfs"]),
        method("lock", "file_operations.lock", &["ceph_lock"]),
        method("lock", "file_operations.flock", &["ceph_flock"]),
        method("mmap", "file_operations.mmap", &["ceph_mmap"]).optional(),
        method("mmap", "file_operations.mmap_prepare", &["ceph_mmap_prepare"]).optional(),
        method("fault", "vm_operations_struct.fault", &["ceph_filemap_fault"]),
        method("mkwrite", "vm_operations_struct.page_mkwrite", &["ceph_page_mkwrite"]),
        method("fallocate", "file_operations.fallocate", &["ceph_fallocate"]),
        method("ioctl", "file_operations.unlocked_ioctl", &["ceph_ioctl"]),
        method("copy_range", "file_operations.copy_file_range", &["ceph_copy_file_range"]),
        method("writeback", "address_space_operations.writepages", &["ceph_writepages_start"]),
        method("permission", "inode_operations.permission", &["ceph_permission"]),
        method("revalidate", "dentry_operations.d_revalidate", &["ceph_d_revalidate"]),
        method("seek", "file_operations.llseek", &["ceph_llseek"]),
        method("seek", "file_operations.llseek", &["ceph_dir_llseek"]),
        wait("caps", "ceph", &["ceph_get_caps"]),
    ],
    slow_paths: &[revalidation(
        functions("ceph", &["ceph_d_revalidate", "__ceph_do_getattr"]),
        functions("ceph", &["ceph_mdsc_do_request"]),
    )],
    protocols: &[MDS, OSD],
    own: None,
};

/// A request ends at its first reply, as in the client's own metrics, and not at the commit.
const MDS: KernelProtocol = KernelProtocol {
    names: RequestNames {
        request: requests::mds_name,
        servers: ServerNames::Numbered("mds."),
    },
    wire: protocol::CEPH_MDS,
    result_is_bytes: false,
    module: "ceph",
    begin: &[point("ceph_mdsc_submit_request", 2)],
    end: point("ceph_fill_trace", 1),
    free: Some(point("ceph_mdsc_release_request", 0)),
    layout: mds_layout,
};

const OSD: KernelProtocol = KernelProtocol {
    names: RequestNames {
        request: requests::osd_name,
        servers: ServerNames::Numbered("osd."),
    },
    wire: protocol::CEPH_OSD,
    result_is_bytes: true,
    module: "libceph",
    begin: &[point("ceph_osdc_start_request", 1)],
    end: point("finish_request", 0),
    free: None,
    layout: osd_layout,
};

fn mds_layout(btf: &Btf) -> Result<RequestLayout> {
    let to_superblock = [
        "ceph_mds_request.r_mdsc",
        "ceph_mds_client.fsc",
        "ceph_fs_client.sb",
    ];
    Ok(RequestLayout {
        op: route(btf, &[], Some("ceph_mds_request.r_op"))?,
        target: route(
            btf,
            &["ceph_mds_request.r_session"],
            Some("ceph_mds_session.s_mds"),
        )?,
        result: route(
            btf,
            &["ceph_mds_request.r_reply_info.head"],
            Some("ceph_mds_reply_head.result"),
        )?,
        superblock: route(btf, &to_superblock, None)?,
        reference_count: btf.offset("ceph_mds_request.r_kref")?,
        ..RequestLayout::default()
    })
}

fn osd_layout(btf: &Btf) -> Result<RequestLayout> {
    Ok(RequestLayout {
        op: route(btf, &[], Some("ceph_osd_request.r_ops.op"))?,
        target: route(btf, &[], Some("ceph_osd_request.r_t.osd"))?,
        result: route(btf, &[], Some("ceph_osd_request.r_result"))?,
        bytes: route(
            btf,
            &["ceph_osd_request.r_request"],
            Some("ceph_msg.hdr.data_len"),
        )?,
        // RBD's requests have no inode, and so are left out.
        superblock: route(btf, &["ceph_osd_request.r_inode", "inode.i_sb"], None)?,
        ..RequestLayout::default()
    })
}
