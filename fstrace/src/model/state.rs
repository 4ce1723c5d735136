//! What was being measured at any time, and what happened to the node meanwhile.

use serde::{Deserialize, Serialize};

use super::{FileSystem, Layer, MountId, Op, Text};

/// From `time_ns` until the next record with the same file system, layer and function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeState {
    pub time_ns: u64,
    pub fs: FileSystem,
    pub layer: Layer,
    /// The function that is probed, or the daemon.
    pub function: Text,
    /// The operations that it counts. While it is `unavailable`, some or all of their calls
    /// are not traced.
    pub ops: Vec<Op>,
    pub status: ProbeStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mechanism: Option<Mechanism>,
    /// Why it is not attached, with the remedy where there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeStatus {
    Attached,
    /// It was wanted, but this kernel or file system does not allow it.
    Unavailable,
    /// It is probed only when asked for, and was not.
    Off,
    /// What it probed has gone, so there is nothing to miss.
    Detached,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mechanism {
    Kprobe,
    Fentry,
    Uprobe,
    Tracepoint,
}

/// A source of native counters, from `time_ns` until the next record of that source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceState {
    pub time_ns: u64,
    /// As `--source` names it.
    pub source: Text,
    pub status: SourceStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceStatus {
    Working,
    /// It answers, but has nothing to tell yet.
    NoData,
    Unavailable,
    TimedOut,
}

/// Something that a reader of the figures should know of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time_ns: u64,
    pub kind: EventKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mount: Option<MountId>,
    /// A sentence for people.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Mounted,
    Unmounted,
    DaemonStarted,
    DaemonExited,
    /// A connection to a server changed state, as in an eviction.
    Connection,
    ClockStepped,
    /// The last record of a file whose job goes on in another.
    Continued,
    /// Reports repeat these among their warnings.
    Warning,
    /// A kind that a later release knows.
    #[serde(untagged)]
    Other(Text),
}
