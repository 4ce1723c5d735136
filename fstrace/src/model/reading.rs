//! The file systems' own counters, as a session reads them.

use serde::{Deserialize, Serialize};

use super::{Counter, Labels, Subject, Text, is_default};

/// What one source gave at one moment, as far as it differs from that source's last reading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The source's name, as `--source` takes it.
    pub source: Text,
    /// Wall time, since the Unix epoch.
    pub time_ns: u64,
    /// The time since the last reading, by the monotonic clock. Zero in the first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub length_ns: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
    /// Subjects that the source no longer lists, such as jobs that expired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<Subject>,
}

/// The counters of one subject that changed, with the values that the source gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub subject: Subject,
    #[serde(default, skip_serializing_if = "is_default")]
    pub basis: Basis,
    /// Labels that describe the subject without identifying it. If empty, the earlier ones stay.
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Labels,
    /// In a series that the source keeps itself: the wall time at which the bucket ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_ns: Option<u64>,
    /// The length of that bucket.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length_ns: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counters: Vec<Counter>,
}

/// How a sample's values relate to the earlier ones of its subject.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The values continue from the earlier ones. A counter that had none continues from zero.
    #[default]
    Continued,
    /// All of the subject's counters started from zero since the last reading.
    Zero,
    /// The values' history is unknown, so they serve only as the start for later differences.
    Baseline,
}
