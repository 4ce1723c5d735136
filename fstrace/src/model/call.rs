//! The calls that are listed one by one: those in flight, and the slow ones.

use serde::{Deserialize, Serialize};

use super::{Layer, MountId, Op, Outcome, OwnerId, Text, is_default};

/// A call that was still running when an interval ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InFlight {
    pub owner: OwnerId,
    /// Unknown for a call that began before tracing, where several mounts could hold it.
    pub mount: Option<MountId>,
    pub layer: Layer,
    pub op: Op,
    pub tid: Option<u32>,
    pub age_ns: u64,
    /// No probe saw the call begin, so its true age may be greater.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_least: bool,
    /// The server that the call waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Part of the path is left out, and `…` stands in its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path_shortened: bool,
}

/// A call that took at least the session's `slow_ns`. It is counted in a row too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowCall {
    pub owner: OwnerId,
    pub mount: MountId,
    pub layer: Layer,
    pub op: Op,
    pub tid: Option<u32>,
    /// Wall time of its start, since the Unix epoch.
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The call was seen only in its thread's stack, so it may have begun earlier and ended later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_least: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Part of the path is left out, and `…` stands in its place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path_shortened: bool,
}
