//! The calls that are blocked now, as gauges.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::table::Key;

#[derive(Clone, Copy, Default)]
pub struct BlockedGauge {
    pub calls: u64,
    pub oldest_ns: u64,
}

#[derive(Default)]
pub struct BlockedGauges(pub BTreeMap<Key, BlockedGauge>);

impl BlockedGauges {
    pub fn count(&mut self, key: Key, age_ns: u64) {
        let call = BlockedGauge {
            calls: 1,
            oldest_ns: age_ns,
        };
        self.add(key, call);
    }

    fn add(&mut self, key: Key, more: BlockedGauge) {
        let waiting = self.0.entry(key).or_default();
        waiting.calls += more.calls;
        waiting.oldest_ns = waiting.oldest_ns.max(more.oldest_ns);
    }

    /// Keeps those that have waited longest, and sums the rest.
    pub fn keep(&mut self, most: usize) {
        let mut all: Vec<_> = std::mem::take(&mut self.0).into_iter().collect();
        all.sort_by_key(|(_, waiting)| Reverse(waiting.oldest_ns));
        for (rank, (key, waiting)) in all.into_iter().enumerate() {
            self.add(
                if rank < most {
                    key
                } else {
                    key.rest_of_family()
                },
                waiting,
            );
        }
    }
}
