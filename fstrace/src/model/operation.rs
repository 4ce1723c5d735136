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
    /// Time blocked on a lock, an RPC slot, capabilities or another thread's call
    Wait,
    /// An asynchronous read or write, until it completes
    Aio,
}

impl Layer {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Vfs => "vfs",
            Self::Fop => "fop",
            Self::Rpc => "rpc",
            Self::Wait => "wait",
            Self::Aio => "aio",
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
    #[rustfmt::skip]
    pub const WAITS: &[&str] = &[
        "dir_lock", "lock", "rpc_slot", "caps", "pending_lookup", "revalidate", "page",
    ];

    /// Begins the name of a wait that no probe timed, and that lasted at least as long as is told.
    const STALLED: &str = "stalled_";

    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The wait of a thread whose stack showed it in this operation.
    pub fn stalled(&self) -> Self {
        Self(format!("{}{self}", Self::STALLED).into())
    }

    /// The operation that a stack showed, if this is such a wait.
    pub fn stalled_in(&self) -> Option<&str> {
        self.0.strip_prefix(Self::STALLED)
    }

    /// Whether it waits for another program's file lock, in any protocol's words.
    pub fn is_file_lock(&self) -> bool {
        matches!(
            self.stalled_in().unwrap_or(&self.0),
            "lock" | "lk" | "setfilelock"
        )
    }

    /// Whether a wait of this name lies outside every `vfs` call, and so adds to their time.
    pub fn is_outside_calls(&self) -> bool {
        self.stalled_in().is_some()
            || ["dir_lock", "pending_lookup", "revalidate", "page"].contains(&self.as_str())
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
