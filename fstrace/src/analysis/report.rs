//! All that is told of one or more captures. Serialised, it is `report --format json`.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{Blocked, Capture, Finding, Line, Native, NotTraced, Slow, SlowPath};
use crate::model::{EventKind, Losses, Text};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub start_ns: Option<u64>,
    /// The time that any capture covers.
    pub duration_ns: u64,
    pub rows: Vec<Line>,
    /// Those that `--top` cut.
    pub rows_omitted: usize,
    /// Of the whole node: a lost call has no owner to filter by.
    #[serde(serialize_with = "with_total")]
    pub lost: Losses,
    pub not_traced: Vec<NotTraced>,
    /// At the end of each capture, the oldest first.
    pub in_flight: Vec<Blocked>,
    /// The slowest first.
    pub slow: Vec<Slow>,
    pub slow_omitted: u64,
    pub slow_files: Vec<SlowPath>,
    pub slow_directories: Vec<SlowPath>,
    #[serde(flatten)]
    pub native: Native,
    pub findings: Vec<Finding>,
    pub events: Vec<HostEvent>,
    pub warnings: Vec<String>,
    pub captures: Vec<Capture>,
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
