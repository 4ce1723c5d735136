//! Maps the opcodes of FUSE requests to the names of operations.

/// The operation's name, spelled as in the `vfs` layer, whose names the `fop` layer shares.
#[rustfmt::skip]
pub fn name(opcode: u16) -> Option<&'static str> {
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
