//! Maps the opcodes of Ceph's requests to operations.

use crate::fs::diagnosis::Protocol;
use crate::model::OpRole::{FileLock, ProtocolLock};
use crate::model::Operation as O;

/// Requests to a metadata server.
#[rustfmt::skip]
pub static MDS: Protocol = Protocol(&[
    (0x100, O::metadata("lookup")), (0x101, O::metadata("getattr")),
    (0x102, O::metadata("lookuphash")), (0x103, O::metadata("lookupparent")),
    (0x104, O::metadata("lookupino")), (0x105, O::metadata("lookupname")),
    (0x106, O::metadata("getvxattr")), (0x110, O::metadata("getfilelock").with(ProtocolLock)),
    (0x302, O::metadata("open")), (0x305, O::metadata("readdir")),
    (0x400, O::metadata("lookupsnap")), (0x402, O::metadata("lssnap")),
    (0x1105, O::metadata("setxattr")), (0x1106, O::metadata("rmxattr")),
    (0x1107, O::metadata("setlayout")), (0x1108, O::metadata("setattr")),
    (0x1109, O::metadata("setfilelock").with(FileLock)), (0x110a, O::metadata("setdirlayout")),
    (0x1201, O::metadata("mknod")), (0x1202, O::metadata("link")), (0x1203, O::metadata("unlink")),
    (0x1204, O::metadata("rename")), (0x1220, O::metadata("mkdir")), (0x1221, O::metadata("rmdir")),
    (0x1222, O::metadata("symlink")), (0x1301, O::metadata("create")),
    (0x1400, O::metadata("mksnap")), (0x1401, O::metadata("rmsnap")),
    (0x1403, O::metadata("renamesnap")),
]);

/// Requests to an object storage daemon.
#[rustfmt::skip]
pub static OSD: Protocol = Protocol(&[
    (0x1201, O::reading("read")), (0x1202, O::metadata("stat")),
    (0x1205, O::reading("sparse_read")), (0x1208, O::metadata("assert_ver")),
    (0x2201, O::writing("write")), (0x2202, O::writing("writefull")),
    (0x2203, O::metadata("truncate")), (0x2204, O::data("zero")), (0x2205, O::metadata("delete")),
    (0x220d, O::metadata("create")), (0x222d, O::data("copy_from2")),
]);

pub fn mds_name(op: u16) -> Option<&'static str> {
    MDS.name(op)
}

pub fn osd_name(op: u16) -> Option<&'static str> {
    OSD.name(op)
}
