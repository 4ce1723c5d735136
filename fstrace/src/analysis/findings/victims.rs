//! Finds workloads that a slow server holds up: their requests are slower there than elsewhere.

use std::collections::BTreeMap;

use super::outliers::SLOWER_BY_NS;
use super::{Cost, ranked_sums};
use crate::analysis::{RequestSum, Workload};

const TIMES_SLOWER: u64 = 2;

/// A workload's requests of one kind, to the slow server or to one of its peers.
pub struct ServerUse<'a> {
    pub workload: Workload,
    pub op: &'a str,
    pub is_to_slow_server: bool,
    pub sum: RequestSum,
}

/// The workloads that are held up, the one that lost the most time first.
pub fn held_up<'a>(uses: impl Iterator<Item = ServerUse<'a>>) -> Vec<Cost> {
    let mut on_slow_server = BTreeMap::<_, RequestSum>::new();
    // The requests to the peers: each workload's own, and under `None` everyone's.
    let mut elsewhere = BTreeMap::<_, RequestSum>::new();
    for it in uses {
        if it.is_to_slow_server {
            let key = (it.workload, it.op);
            on_slow_server.entry(key).or_default().add(it.sum);
        } else {
            for key in [(Some(it.workload), it.op), (None, it.op)] {
                elsewhere.entry(key).or_default().add(it.sum);
            }
        }
    }
    let loss = |((workload, op), sum): ((Workload, &'a str), RequestSum)| {
        // A workload that used no peer is measured by the others' requests of that kind.
        let mean_of = |who| elsewhere.get(&(who, op))?.mean();
        let expected_ns = mean_of(Some(workload.clone())).or(mean_of(None))?;
        let mean_ns = sum.mean()?;
        let excess_ns = mean_ns.checked_sub(expected_ns)?;
        (mean_ns / TIMES_SLOWER >= expected_ns && excess_ns >= SLOWER_BY_NS)
            .then(|| (workload, excess_ns.saturating_mul(sum.count)))
    };
    let losses = ranked_sums(on_slow_server.into_iter().filter_map(loss));
    Vec::from_iter(losses.map(|(workload, time_ns)| Cost { workload, time_ns }))
}
