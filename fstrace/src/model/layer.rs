//! The layers: the places on the way from a program to a server where calls are timed.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A place where calls are timed. One call can show in several layers, so they are never summed.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// A call into the client's kernel entry points.
    #[default]
    Vfs,
    /// A request as a FUSE daemon serves it.
    Fop,
    /// A request to one server.
    Rpc,
    /// Time blocked on a lock, an RPC slot, capabilities or another thread's call.
    Wait,
    /// An asynchronous read or write, until it completes.
    Aio,
}

impl Layer {
    pub const ALL: [Self; 5] = [Self::Vfs, Self::Fop, Self::Rpc, Self::Wait, Self::Aio];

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
