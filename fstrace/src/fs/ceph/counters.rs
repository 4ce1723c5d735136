//! How Ceph's own counters behave.

use crate::counters::rules::{ClientsOf, CounterRules, SubjectRules};

pub const CEPH_DEBUGFS: &str = "ceph.debugfs";
pub const CEPH_PERF_STATS: &str = "ceph.perf_stats";
pub const CEPH_PERF_DUMP: &str = "ceph.perf_dump";
pub const CEPH_COUNTER_DUMP: &str = "ceph.counter_dump";

pub static COUNTERS: CounterRules = CounterRules {
    sources: &[
        SubjectRules {
            comes_in_pieces: true,
            clients: Some(ClientsOf::Node),
            ..SubjectRules::of(CEPH_DEBUGFS)
        },
        SubjectRules {
            // Ceph's manager gives zeros while an MDS rank is late to report.
            may_dip: true,
            clients: Some(ClientsOf::Cluster),
            ..SubjectRules::of(CEPH_PERF_STATS)
        },
    ],
    pieces: &["file", "latency", "size", "caps", "metrics", "status"],
    ..CounterRules::PLAIN
};
