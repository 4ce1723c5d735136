//! Operations: the name that a row carries, and the one table of what each name means.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Text;

/// What an operation works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpClass {
    Data,
    Metadata,
    /// Time blocked, which is no work of its own.
    Wait,
}

/// Which way the bytes of a program's own reads and writes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// What sets an operation apart from the others of its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpRole {
    Plain,
    /// Moves a program's bytes.
    Transfer(Direction),
    /// Looks a name up, which may turn out not to exist.
    Lookup,
    /// Makes a name, which it first looks up and rightly finds missing.
    Creation,
    /// Controls an open file, and so puts no load on a metadata server.
    Control,
    /// Takes a program's file lock, and so waits by choice.
    FileLock,
    /// Takes one of the file system's own locks.
    ProtocolLock,
    /// A wait that lies outside every `vfs` call, and so adds to their time.
    OutsideCalls,
}

/// A file operation, a wait, or a protocol's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub name: &'static str,
    pub class: OpClass,
    pub role: OpRole,
}

impl Operation {
    /// The operations of the `vfs` and `fop` layers. The probes' code for an operation is its index
    /// in this table followed by [`Self::WAITS`].
    #[rustfmt::skip]
    pub const ON_FILES: &[Self] = {
        use {Operation as O, OpRole::*};
        &[
            O::reading("read"), O::writing("write"), O::metadata("open").with(Lookup),
            O::metadata("create").with(Creation), O::metadata("close"), O::data("flush"),
            O::data("fsync"), O::metadata("lookup").with(Lookup), O::metadata("getattr"),
            O::metadata("setattr"), O::metadata("access"), O::metadata("opendir"),
            O::metadata("readdir"), O::metadata("mkdir").with(Creation), O::metadata("rmdir"),
            O::metadata("unlink"), O::metadata("rename").with(Creation),
            O::metadata("link").with(Creation), O::metadata("symlink").with(Creation),
            O::metadata("readlink"), O::metadata("mknod").with(Creation), O::metadata("getxattr"),
            O::metadata("setxattr"), O::metadata("listxattr"), O::metadata("removexattr"),
            O::metadata("statfs"), O::metadata("lock").with(FileLock), O::data("mmap"),
            O::data("fault"), O::data("mkwrite"), O::data("fallocate"),
            O::metadata("ioctl").with(Control), O::data("copy_range"), O::metadata("poll"),
            O::data("writeback"), O::metadata("permission"), O::metadata("revalidate"),
            O::metadata("seek").with(Control),
        ]
    };

    /// The operations of the `wait` layer. Its `lock` and `revalidate` are distinct from the file
    /// operations of those names.
    pub const WAITS: &[Self] = &[
        Self::wait("dir_lock").with(OpRole::OutsideCalls),
        Self::wait("lock"),
        Self::wait("rpc_slot"),
        Self::wait("caps"),
        Self::wait("pending_lookup").with(OpRole::OutsideCalls),
        Self::wait("revalidate").with(OpRole::OutsideCalls),
        Self::wait("page").with(OpRole::OutsideCalls),
    ];

    pub const fn metadata(name: &'static str) -> Self {
        Self {
            name,
            class: OpClass::Metadata,
            role: OpRole::Plain,
        }
    }

    pub const fn data(name: &'static str) -> Self {
        Self {
            class: OpClass::Data,
            ..Self::metadata(name)
        }
    }

    pub const fn reading(name: &'static str) -> Self {
        Self::data(name).with(OpRole::Transfer(Direction::Read))
    }

    pub const fn writing(name: &'static str) -> Self {
        Self::data(name).with(OpRole::Transfer(Direction::Write))
    }

    const fn wait(name: &'static str) -> Self {
        Self {
            class: OpClass::Wait,
            ..Self::metadata(name)
        }
    }

    pub const fn with(self, role: OpRole) -> Self {
        Self { role, ..self }
    }

    /// The file operations, then the waits.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::ON_FILES.iter().chain(Self::WAITS).copied()
    }

    /// The file operation of this name, or else the wait. `fs::diagnosis::operation` also knows the
    /// protocols' requests.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|known| known.name == name)
    }

    pub fn direction(self) -> Option<Direction> {
        match self.role {
            OpRole::Transfer(direction) => Some(direction),
            _ => None,
        }
    }

    /// Whether the operation takes a lock. That lasts as long as the holder likes, so its time
    /// tells nothing of a server or node.
    pub fn may_block(self) -> bool {
        matches!(self.role, OpRole::FileLock | OpRole::ProtocolLock)
    }
}

/// An operation's lower-case name. The set is open, as `rpc` uses each protocol's own names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Op(Text);

impl Op {
    /// The prefix of a wait that was seen only in a stack, so that its time is a lower bound.
    const STALLED: &str = "stalled_";

    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name for the wait of a thread whose stack showed it in this operation.
    pub fn stalled(&self) -> Self {
        Self(format!("{}{self}", Self::STALLED).into())
    }

    /// The reverse of [`Self::stalled`]: the operation's name, or `None` if this is no such wait.
    pub fn stalled_in(&self) -> Option<&str> {
        self.0.strip_prefix(Self::STALLED)
    }

    /// Whether a wait of this name lies outside every `vfs` call, and so adds to their time.
    pub fn is_outside_calls(&self) -> bool {
        let is_it = |wait: &Operation| wait.role == OpRole::OutsideCalls && self.0 == wait.name;
        self.stalled_in().is_some() || Operation::WAITS.iter().any(is_it)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
