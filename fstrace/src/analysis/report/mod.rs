//! What do one or more captures show? Serialised, a [`Report`] is `report --format json`.

pub mod capture_log;
pub mod diff;
pub mod reporter;
pub mod sums;

use std::collections::HashMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::analysis::{
    Blocked, CaptureSummary, Explanation, Finding, GroupKey, NativeReport, NotTraced, ReportRow,
    Slow, SlowPath,
};
use crate::model::{EventKind, Losses, Text};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub start_ns: Option<u64>,
    /// The time that any capture covers.
    pub duration_ns: u64,
    /// The time that each host's captures cover.
    #[serde(skip)]
    pub host_durations: HashMap<Text, u64>,
    pub rows: Vec<ReportRow>,
    /// How many rows `--top` cut.
    pub rows_omitted: usize,
    /// The waits outside the calls in `rows`, whose time adds to theirs.
    pub waits: Vec<ReportRow>,
    /// A lost call has no owner or operation to filter by.
    #[serde(serialize_with = "with_total")]
    pub lost: Losses,
    pub not_traced: Vec<NotTraced>,
    /// What was not traced in the layers that make no rows here.
    pub not_traced_other_layers: Vec<NotTraced>,
    /// The calls in flight at the end of each capture, the oldest first.
    pub in_flight: Vec<Blocked>,
    /// The slowest first.
    pub slow: Vec<Slow>,
    /// How many more slow calls there were at most, and at least.
    pub slow_omitted: u64,
    pub slow_omitted_at_least: u64,
    pub slow_files: Vec<SlowPath>,
    pub slow_directories: Vec<SlowPath>,
    #[serde(flatten)]
    pub native: NativeReport,
    pub findings: Vec<Finding>,
    /// Only if the query asks. The workload that spent the most time in calls comes first.
    #[serde(skip)]
    pub explanations: Vec<Explanation>,
    pub events: Vec<HostEvent>,
    pub warnings: Vec<String>,
    pub captures: Vec<CaptureSummary>,
}

impl Report {
    /// The time that the rates of a row are over.
    pub fn duration_of(&self, key: &GroupKey) -> u64 {
        let of_host = key.host.as_ref().and_then(|it| self.host_durations.get(it));
        of_host.copied().unwrap_or(self.duration_ns)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostEvent {
    pub time_ns: u64,
    pub host: Text,
    pub kind: EventKind,
    pub text: String,
}

fn with_total<S: Serializer>(lost: &Losses, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry("total", &lost.total())?;
    for (cause, count) in lost.iter() {
        map.serialize_entry(cause, &count)?;
    }
    map.end()
}
