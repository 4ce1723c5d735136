//! The names of each protocol's operations, by their numbers on the wire.

/// Under the names that the `fop` layer shares with `vfs`.
#[rustfmt::skip]
pub fn fuse(opcode: u16) -> Option<&'static str> {
    Some(match opcode {
        1 => "lookup", 3 | 52 => "getattr", 4 => "setattr", 5 => "readlink", 6 => "symlink",
        8 => "mknod", 9 => "mkdir", 10 => "unlink", 11 => "rmdir", 12 | 45 => "rename",
        13 => "link", 14 => "open", 15 => "read", 16 => "write", 17 => "statfs",
        18 | 29 => "close", 20 | 30 | 50 => "fsync", 21 => "setxattr", 22 => "getxattr",
        23 => "listxattr", 24 => "removexattr", 25 => "flush", 27 => "opendir",
        28 | 44 => "readdir", 31..=33 => "lock", 34 => "access", 35 | 51 => "create",
        39 => "ioctl", 40 => "poll", 43 => "fallocate", 46 => "seek", 47 | 53 => "copy_range",
        _ => return None,
    })
}

#[rustfmt::skip]
pub fn ceph_mds(op: u16) -> Option<&'static str> {
    Some(match op {
        0x100 => "lookup", 0x101 => "getattr", 0x102 => "lookuphash", 0x103 => "lookupparent",
        0x104 => "lookupino", 0x105 => "lookupname", 0x106 => "getvxattr",
        0x110 => "getfilelock", 0x302 => "open", 0x305 => "readdir", 0x400 => "lookupsnap",
        0x402 => "lssnap", 0x1105 => "setxattr", 0x1106 => "rmxattr", 0x1107 => "setlayout",
        0x1108 => "setattr", 0x1109 => "setfilelock", 0x110a => "setdirlayout",
        0x1201 => "mknod", 0x1202 => "link", 0x1203 => "unlink", 0x1204 => "rename",
        0x1220 => "mkdir", 0x1221 => "rmdir", 0x1222 => "symlink", 0x1301 => "create",
        0x1400 => "mksnap", 0x1401 => "rmsnap", 0x1403 => "renamesnap",
        _ => return None,
    })
}

#[rustfmt::skip]
pub fn ceph_osd(op: u16) -> Option<&'static str> {
    Some(match op {
        0x1201 => "read", 0x1202 => "stat", 0x1205 => "sparse_read", 0x1208 => "assert_ver",
        0x2201 => "write", 0x2202 => "writefull", 0x2203 => "truncate", 0x2204 => "zero",
        0x2205 => "delete", 0x220d => "create", 0x222d => "copy_from2",
        _ => return None,
    })
}

#[rustfmt::skip]
pub fn lustre(opcode: u16) -> Option<&'static str> {
    Some(match opcode {
        1 => "ost_getattr", 2 => "ost_setattr", 3 => "ost_read", 4 => "ost_write",
        5 => "ost_create", 6 => "ost_destroy", 7 => "ost_get_info", 8 => "ost_connect",
        9 => "ost_disconnect", 10 => "ost_punch", 13 => "ost_statfs", 16 => "ost_sync",
        17 => "ost_set_info", 19 => "ost_quotactl", 21 => "ost_ladvise", 22 => "ost_fallocate",
        23 => "ost_seek", 33 => "mds_getattr", 34 => "mds_getattr_lock", 35 => "mds_close",
        36 => "mds_reint", 37 => "mds_readpage", 38 => "mds_connect", 39 => "mds_disconnect",
        40 => "mds_get_root", 41 => "mds_statfs", 44 => "mds_sync", 46 => "mds_set_info",
        48 => "mds_quotactl", 49 => "mds_getxattr", 53 => "mds_get_info",
        54 => "mds_hsm_state_get", 55 => "mds_hsm_state_set", 56 => "mds_hsm_action",
        57 => "mds_hsm_progress", 58 => "mds_hsm_request", 61 => "mds_swap_layouts",
        62 => "mds_rmfid", 63 => "mds_batch", 101 => "ldlm_enqueue", 102 => "ldlm_convert",
        103 => "ldlm_cancel", 400 => "obd_ping", 700 => "seq_query", 900 => "fld_query",
        901 => "fld_read",
        _ => return None,
    })
}

pub fn gluster(procedure: u16) -> Option<&'static str> {
    const IN_ORDER: &str = "null stat readlink mknod mkdir unlink rmdir symlink rename link \
        truncate open read write statfs flush fsync setxattr getxattr removexattr opendir \
        fsyncdir access create ftruncate fstat lk lookup readdir inodelk finodelk entrylk \
        fentrylk xattrop fxattrop fgetxattr fsetxattr rchecksum setattr fsetattr readdirp \
        release releasedir fremovexattr fallocate discard zerofill ipc seek compound lease \
        getactivelk setactivelk icreate namelink put copy_file_range";
    IN_ORDER.split(' ').nth(procedure.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glusters_names_are_in_their_places() {
        let names = [12, 13, 27, 29, 30, 31, 33, 34, 41].map(|it| gluster(it).unwrap());
        let expected = "read write lookup inodelk finodelk entrylk xattrop fxattrop release";
        assert_eq!(names.join(" "), expected);
    }
}
