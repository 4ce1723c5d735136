//! What `doctor` and `blocked` find out about this node.

use serde::Serialize;

use super::{FileSystem, Header, Mount, MountCheck, ProbeState, SourceState, SourceStatus, Text};

/// What a session could measure.
pub struct Diagnosis {
    pub node: Header,
    /// Why nothing can be traced.
    pub obstacle: Option<String>,
    pub mounts: Vec<Mount>,
    pub untraced: Vec<UntracedMount>,
    pub probes: Vec<ProbeState>,
    pub sources: Vec<SourceState>,
    /// Only with `--check`.
    pub check: Option<MountCheck>,
}

/// A mount that may hang, and is traced only on request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UntracedMount {
    pub path: Text,
    /// Its type, as mountinfo shows it.
    pub fs: Text,
    /// The flag that would trace it. `None` if its type is no name that fstrace can give a row.
    pub flag: Option<String>,
}

impl Diagnosis {
    /// Whether anything at all can be traced or read.
    pub fn is_usable(&self) -> bool {
        self.obstacle.is_none()
            || self
                .sources
                .iter()
                .any(|source| source.status == SourceStatus::Working)
    }
}

/// The requests that one client has sent to one server, and that are not answered yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ServerQueue {
    pub fs: FileSystem,
    /// The client, named as in [`Mount::instance`].
    pub instance: Text,
    pub target: Text,
    pub requests: u64,
    /// The state of the connection, such as `FULL` or `CONNECTING`, where the client tells it.
    pub state: Option<Text>,
}
