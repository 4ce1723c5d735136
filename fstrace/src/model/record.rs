//! The parts of a session, in the order they come.

use serde::{Deserialize, Serialize};

use super::{Event, Interval, Losses, Mount, Owner, ProbeState, SourceState, Text, is_default};

/// Where, when and how a session ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// A random id, which only the copies and the parts of one capture share.
    pub id: Text,
    /// The id of the `serve` run that wrote this job's capture. The captures of one run all report
    /// the same losses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Text>,
    /// This file's place among the files of a job's capture, which all have one `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// It is of a node's history: processes are summed, and histograms are coarser.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: bool,
    /// The release of fstrace that wrote the capture.
    pub version: Text,
    pub host: Text,
    pub kernel: Text,
    pub arch: Text,
    pub cpus: u32,
    /// Wall time, since the Unix epoch.
    pub start_ns: u64,
    /// The intended length of an interval.
    pub interval_ns: u64,
    /// Calls that took at least this long are listed one by one.
    pub slow_ns: u64,
    /// The filters that were applied while recording, as flags. Empty: the whole node.
    #[serde(default)]
    pub filters: Vec<String>,
}

/// What a file of a job's capture must know of the earlier ones, as those may be removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// Counts from 1.
    pub number: u64,
    /// The calls that the earlier files hold, or count as not written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls_before: u64,
    /// The sum of the wall clock's steps since the first file began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clock_step_ns: i64,
}

/// One item of a session's stream. A mount or owner comes before the first use of its id, and may
/// come again when more is known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Mount(Mount),
    Owner(Owner),
    Probe(ProbeState),
    Source(SourceState),
    Event(Event),
    Interval(Interval),
}

/// The whole node's counts of calls, before any filter: entered = completed + in flight + lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub entered: u64,
    pub completed: u64,
    pub in_flight: u64,
    /// The sum of the intervals' losses.
    pub lost: Losses,
    /// Calls that began before their probes were attached: seen to end, but not timed.
    pub untimed: u64,
}
