//! What was being measured at any time, and what happened to the node meanwhile.

use serde::{Deserialize, Serialize};

use super::{FileSystem, Layer, MountId, Op, Text};

/// A probe's state, from `time_ns` until the next record with its file system, layer and function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeState {
    pub time_ns: u64,
    pub fs: FileSystem,
    pub layer: Layer,
    /// The function that is probed, or the daemon.
    pub function: Text,
    /// The operations that the probe counts. While it is `unavailable`, some or all of their calls
    /// are not traced.
    pub ops: Vec<Op>,
    pub status: ProbeStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mechanism: Option<Mechanism>,
    /// Why the probe is not attached, with the remedy where there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl ProbeState {
    const OF_MOUNT: &str = " of mount ";

    /// The `function` of a state that concerns only one mount, such as that of its daemon.
    pub fn name_for_mount(what: &str, mount: MountId) -> String {
        format!("{what}{}{}", Self::OF_MOUNT, mount.0)
    }

    /// The mount, if the state concerns only one.
    pub fn mount(&self) -> Option<MountId> {
        let (_, id) = self.function.rsplit_once(Self::OF_MOUNT)?;
        id.parse().ok().map(MountId)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeStatus {
    Attached,
    /// The probe was wanted, but this kernel or file system does not allow it.
    Unavailable,
    /// The probe is attached only on request, and was not asked for.
    Off,
    /// What the probe watched has gone, such as a daemon or the last mount, so nothing is missed.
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
    /// The source's name, as `--source` takes it.
    pub source: Text,
    pub status: SourceStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceStatus {
    Working,
    /// The source answers, but has nothing to tell yet.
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
    /// A warning, which reports repeat among their own.
    Warning,
    /// A kind that a later release knows.
    #[serde(untagged)]
    Other(Text),
}
