//! Where the probes go in the Lustre client, from 2.12 on.
//!
//! Page reads, direct I/O and the inner halves of getattr and setattr run within the functions
//! listed here, and so have no probes of their own.

use anyhow::Result;
use fstrace_common::request::{RequestLayout, protocol};

use super::device::LustreDevice;
use crate::fs::lustre::requests;
use crate::kernel::Btf;
use crate::trace::probes::table::{
    ATOMIC_OPEN, KernelProtocol, ProbeTable, RequestNames, ServerNames, XATTR_SET, functions,
    method, point, revalidation, route, wait,
};

#[rustfmt::skip]
pub const TABLE: ProbeTable = ProbeTable {
    module: "lustre",
    functions: &[
        method("read", "file_operations.read_iter", &["ll_file_read_iter"]),
        method("read", "file_operations.splice_read", &["pcc_file_splice_read", "ll_file_splice_read"]).optional(),
        method("write", "file_operations.write_iter", &["ll_file_write_iter"]),
        method("open", "file_operations.open", &["ll_file_open"]).on_directories("opendir"),
        method("opendir", "file_operations.open", &["ll_dir_open"]).optional(),
        method("open", ATOMIC_OPEN, &["ll_atomic_open"]),
        method("create", "inode_operations.create", &["ll_create_nd"]),
        method("close", "file_operations.release", &["ll_file_release"]),
        method("close", "file_operations.release", &["ll_dir_release"]).optional(),
        method("flush", "file_operations.flush", &["ll_flush"]),
        method("flush", "file_operations.flush", &["ll_dir_flush"]).optional(),
        method("fsync", "file_operations.fsync", &["ll_fsync"]),
        method("lookup", "inode_operations.lookup", &["ll_lookup_nd"]),
        method("getattr", "inode_operations.getattr", &["ll_getattr"]),
        method("getattr", "inode_operations.getattr", &["ll_getattr_link"]).optional(),
        method("setattr", "inode_operations.setattr", &["ll_setattr"]),
        method("readdir", "file_operations.iterate_shared|iterate", &["ll_iterate"]),
        method("mkdir", "inode_operations.mkdir", &["ll_mkdir"]),
        method("rmdir", "inode_operations.rmdir", &["ll_rmdir"]),
        method("unlink", "inode_operations.unlink", &["ll_unlink"]),
        method("rename", "inode_operations.rename", &["ll_rename"]),
        method("link", "inode_operations.link", &["ll_link"]),
        method("symlink", "inode_operations.symlink", &["ll_symlink"]),
        method("readlink", "inode_operations.get_link", &["ll_get_link"]),
        method("mknod", "inode_operations.mknod", &["ll_mknod"]),
        method("getxattr", "xattr_handler.get", &["ll_xattr_get_common"]),
        method("getxattr", "xattr_handler.get", &["ll_xattr_get"]),
        method("setxattr", XATTR_SET, &["ll_xattr_set_common"]),
        method("setxattr", XATTR_SET, &["ll_xattr_set"]),
        method("listxattr", "inode_operations.listxattr", &["ll_listxattr"]),
        method("statfs", "super_operations.statfs", &["ll_statfs"]),
        method("lock", "file_operations.flock", &["ll_file_flock"]),
        method("mmap", "file_operations.mmap", &["ll_file_mmap"]),
        method("fault", "vm_operations_struct.fault", &["ll_fault"]),
        method("mkwrite", "vm_operations_struct.page_mkwrite", &["ll_page_mkwrite"]),
        method("fallocate", "file_operations.fallocate", &["ll_fallocate"]).optional(),
        method("ioctl", "file_operations.unlocked_ioctl", &["ll_file_ioctl"]),
        method("ioctl", "file_operations.unlocked_ioctl", &["ll_dir_ioctl"]),
        method("writeback", "address_space_operations.writepages", &["ll_writepages"]),
        method("permission", "inode_operations.permission", &["ll_inode_permission"]),
        method("revalidate", "dentry_operations.d_revalidate", &["ll_revalidate_dentry", "ll_revalidate_nd"]),
        method("seek", "file_operations.llseek", &["ll_file_seek"]),
        method("seek", "file_operations.llseek", &["ll_dir_seek"]),
        wait("lock", "ptlrpc", &["ldlm_completion_ast"]),
        wait("rpc_slot", "obdclass", &["obd_get_mod_rpc_slot"]),
    ],
    slow_paths: &[revalidation(
        functions("mdc", &["mdc_enqueue_base"]),
        functions("ptlrpc", &["ldlm_cli_enqueue"]),
    )],
    protocols: &[RPC],
    own: None,
};

const RPC: KernelProtocol = KernelProtocol {
    names: RequestNames {
        request: requests::name,
        servers: ServerNames::ByDevice(|name| {
            LustreDevice::parse(name).map(|it| (it.target, it.superblock))
        }),
    },
    wire: protocol::PTLRPC,
    result_is_bytes: false,
    module: "ptlrpc",
    begin: &[
        point("ptlrpc_queue_wait", 0),
        point("ptlrpc_set_add_req", 1),
        point("ptlrpcd_add_req", 0),
    ],
    end: point("ptlrpc_lprocfs_rpc_sent", 0),
    free: Some(point("sptlrpc_cli_free_reqbuf", 0)),
    layout: rpc_layout,
};

fn rpc_layout(btf: &Btf) -> Result<RequestLayout> {
    // Later releases keep the messages in `rq_pill`.
    let message = |old, new| route(btf, &[old], None).or_else(|_| route(btf, &[new], None));
    let to_device = ["ptlrpc_request.rq_import", "obd_import.imp_obd"];
    Ok(RequestLayout {
        op: message(
            "ptlrpc_request.rq_reqmsg",
            "ptlrpc_request.rq_pill.rc_reqmsg",
        )?,
        result: message(
            "ptlrpc_request.rq_repmsg",
            "ptlrpc_request.rq_pill.rc_repmsg",
        )?,
        target: route(btf, &to_device, Some("obd_device.obd_name"))?,
        bytes: route(
            btf,
            &["ptlrpc_request.rq_cli.cr_bulk"],
            Some("ptlrpc_bulk_desc.bd_nob"),
        )?,
        ..RequestLayout::default()
    })
}
