//! CephFS: the kernel client's metrics, the manager's view of all clients, and an MDS's own.

pub mod counter_dump;
pub mod debugfs;
pub mod perf_dump;
pub mod perf_stats;

use crate::model::Counter;

fn hit_rate(name: &str, hits: u64, misses: u64) -> Counter {
    Counter {
        count: hits.checked_add(misses),
        sum: Some(hits),
        ..Counter::new(name, Some(Counter::RATIO))
    }
}
