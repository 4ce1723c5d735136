//! How the NFS client's own counters behave.

use crate::counters::rules::{CounterRules, SubjectRules, TargetNaming};

/// Its targets are servers, and every node has its own counters for each.
pub const MOUNTSTATS: &str = "nfs.mountstats";

pub static COUNTERS: CounterRules = CounterRules {
    sources: &[SubjectRules {
        is_timed_by_age: true,
        ..SubjectRules::of(MOUNTSTATS).with_targets(TargetNaming::PerNode)
    }],
    trees: &[["proc", "self", "mountstats"]],
    ..CounterRules::PLAIN
};
