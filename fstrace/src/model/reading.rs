//! The file systems' own counters, as a session reads them.

use serde::{Deserialize, Serialize};

use super::Text;

/// What one source gave at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub source: Text,
    pub time_ns: u64,
}
