//! What is measured, and where.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Text;

/// A place where calls are timed. Layers stand side by side and are never added together.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// A call into the client's kernel entry points
    Vfs,
    /// A request as the glusterfs daemon serves it
    Fop,
    /// A request to one server
    Rpc,
    /// Time blocked on a lock, an RPC slot or capabilities
    Wait,
}

impl Layer {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Vfs => "vfs",
            Self::Fop => "fop",
            Self::Rpc => "rpc",
            Self::Wait => "wait",
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// An operation's lower-case name. The set is open, as `rpc` uses each protocol's own names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Op(Text);

impl Op {
    /// The names that the `vfs` and `fop` layers share.
    #[rustfmt::skip]
    pub const FILE_OPERATIONS: &[&str] = &[
        "read", "write", "open", "create", "close", "flush", "fsync", "lookup", "getattr",
        "setattr", "access", "opendir", "readdir", "mkdir", "rmdir", "unlink", "rename", "link",
        "symlink", "readlink", "mknod", "getxattr", "setxattr", "listxattr", "removexattr",
        "statfs", "lock", "mmap", "fault", "mkwrite", "fallocate", "ioctl", "copy_range",
        "poll", "writeback", "permission", "revalidate", "seek",
    ];

    /// The names of the `wait` layer.
    pub const WAITS: &[&str] = &["dir_lock", "lock", "rpc_slot", "caps"];

    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
