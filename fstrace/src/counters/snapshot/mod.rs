//! All the counters that were read at one time, from saved files or from a node.

mod alignment;
mod since;

use std::time::SystemTime;

use serde::Serialize;

use super::{Block, series::MetricSeries};

/// The start of the warning that counters were named after their files.
pub const KEPT_APART: &str = "counters with the same name are kept apart by their files' names";

/// Counters as they stood at one time, or their change between two.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub blocks: Vec<Block>,
    /// The series that have not been expanded into `blocks`.
    pub series: Vec<MetricSeries>,
    pub warnings: Vec<String>,
    /// Files that hold no counters.
    pub skipped: Vec<Skipped>,
    /// Why files that were named could not be read, though others were.
    pub failures: Vec<String>,
    /// When the newest of its files was written, for formats that tell no time.
    pub written: Option<SystemTime>,
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}
