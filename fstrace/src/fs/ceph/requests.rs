//! The names of the protocol's requests, by their numbers on the wire.

#[rustfmt::skip]
pub fn mds_name(op: u16) -> Option<&'static str> {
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
pub fn osd_name(op: u16) -> Option<&'static str> {
    Some(match op {
        0x1201 => "read", 0x1202 => "stat", 0x1205 => "sparse_read", 0x1208 => "assert_ver",
        0x2201 => "write", 0x2202 => "writefull", 0x2203 => "truncate", 0x2204 => "zero",
        0x2205 => "delete", 0x220d => "create", 0x222d => "copy_from2",
        _ => return None,
    })
}
