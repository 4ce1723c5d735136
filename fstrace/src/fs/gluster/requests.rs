//! Maps the procedure numbers of Gluster's requests to operations.

use crate::fs::diagnosis::Protocol;
use crate::model::OpRole::{FileLock, ProtocolLock};
use crate::model::Operation as O;

#[rustfmt::skip]
pub static REQUESTS: Protocol = Protocol(&[
    (0, O::metadata("null")), (1, O::metadata("stat")), (2, O::metadata("readlink")),
    (3, O::metadata("mknod")), (4, O::metadata("mkdir")), (5, O::metadata("unlink")),
    (6, O::metadata("rmdir")), (7, O::metadata("symlink")), (8, O::metadata("rename")),
    (9, O::metadata("link")), (10, O::metadata("truncate")), (11, O::metadata("open")),
    (12, O::reading("read")), (13, O::writing("write")), (14, O::metadata("statfs")),
    (15, O::data("flush")), (16, O::data("fsync")), (17, O::metadata("setxattr")),
    (18, O::metadata("getxattr")), (19, O::metadata("removexattr")), (20, O::metadata("opendir")),
    (21, O::metadata("fsyncdir")), (22, O::metadata("access")), (23, O::metadata("create")),
    (24, O::metadata("ftruncate")), (25, O::metadata("fstat")),
    (26, O::metadata("lk").with(FileLock)), (27, O::metadata("lookup")),
    (28, O::metadata("readdir")), (29, O::metadata("inodelk").with(ProtocolLock)),
    (30, O::metadata("finodelk").with(ProtocolLock)),
    (31, O::metadata("entrylk").with(ProtocolLock)),
    (32, O::metadata("fentrylk").with(ProtocolLock)), (33, O::metadata("xattrop")),
    (34, O::metadata("fxattrop")), (35, O::metadata("fgetxattr")), (36, O::metadata("fsetxattr")),
    (37, O::data("rchecksum")), (38, O::metadata("setattr")), (39, O::metadata("fsetattr")),
    (40, O::metadata("readdirp")), (41, O::metadata("release")), (42, O::metadata("releasedir")),
    (43, O::metadata("fremovexattr")), (44, O::data("fallocate")), (45, O::data("discard")),
    (46, O::data("zerofill")), (47, O::metadata("ipc")), (48, O::metadata("seek")),
    (49, O::metadata("compound")), (50, O::metadata("lease")),
    (51, O::metadata("getactivelk").with(ProtocolLock)),
    (52, O::metadata("setactivelk").with(ProtocolLock)), (53, O::metadata("icreate")),
    (54, O::metadata("namelink")), (55, O::data("put")), (56, O::data("copy_file_range")),
]);

pub fn name(procedure: u16) -> Option<&'static str> {
    REQUESTS.name(procedure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glusters_names_are_in_their_places() {
        let names = [12, 13, 27, 29, 30, 31, 33, 34, 41].map(|it| name(it).unwrap());
        let expected = "read write lookup inodelk finodelk entrylk xattrop fxattrop release";
        assert_eq!(names.join(" "), expected);
    }
}
