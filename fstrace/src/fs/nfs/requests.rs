//! The procedures of NFS 3 and 4, under the names that the client's own statistics give them.

use fstrace_common::sunrpc::number_of;

use crate::fs::diagnosis::Protocol;
use crate::model::OpRole::{FileLock, Lookup, ProtocolLock};
use crate::model::Operation as O;

const fn numbered(operation: O) -> (u16, O) {
    (number_of(operation.name), operation)
}

const fn metadata(name: &'static str) -> (u16, O) {
    numbered(O::metadata(name))
}

const fn data(name: &'static str) -> (u16, O) {
    numbered(O::data(name))
}

#[rustfmt::skip]
pub static PROCEDURES: Protocol = Protocol(&[
    numbered(O::reading("read")), numbered(O::reading("read_plus")), numbered(O::writing("write")),
    data("commit"), data("allocate"), data("deallocate"), data("zero_range"), data("clone"),
    data("copy"), metadata("copy_notify"), metadata("offload_cancel"), metadata("offload_status"),
    numbered(O::metadata("lookup").with(Lookup)), numbered(O::metadata("open").with(Lookup)),
    numbered(O::metadata("open_noattr").with(Lookup)), numbered(O::metadata("lock").with(FileLock)),
    numbered(O::metadata("lockt").with(ProtocolLock)), numbered(O::metadata("locku").with(ProtocolLock)),
    metadata("null"), metadata("getattr"), metadata("setattr"), metadata("access"),
    metadata("readlink"), metadata("create"), metadata("mkdir"), metadata("symlink"),
    metadata("mknod"), metadata("remove"), metadata("rmdir"), metadata("rename"), metadata("link"),
    metadata("readdir"), metadata("readdirplus"), metadata("fsstat"), metadata("statfs"),
    metadata("fsinfo"), metadata("pathconf"), metadata("open_confirm"), metadata("open_downgrade"),
    metadata("close"), metadata("seek"), metadata("lookup_root"), metadata("lookupp"),
    metadata("server_caps"), metadata("delegreturn"), metadata("getacl"), metadata("setacl"),
    metadata("getxattr"), metadata("setxattr"), metadata("listxattrs"), metadata("removexattr"),
    metadata("fs_locations"), metadata("fsid_present"), metadata("secinfo"),
    metadata("secinfo_no_name"), metadata("release_lockowner"), metadata("test_stateid"),
    metadata("free_stateid"), metadata("renew"), metadata("sequence"), metadata("setclientid"),
    metadata("setclientid_confirm"), metadata("exchange_id"), metadata("create_session"),
    metadata("destroy_session"), metadata("destroy_clientid"), metadata("bind_conn_to_session"),
    metadata("get_lease_time"), metadata("reclaim_complete"), metadata("layoutget"),
    metadata("layoutcommit"), metadata("layoutreturn"), metadata("layoutstats"),
    metadata("layouterror"), metadata("getdeviceinfo"), metadata("getdevicelist"),
]);

pub fn name(number: u16) -> Option<&'static str> {
    PROCEDURES.name(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_procedures_share_a_number() {
        for (number, procedure) in PROCEDURES.0 {
            assert_eq!(name(*number), Some(procedure.name));
        }
    }
}
