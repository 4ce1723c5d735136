//! Takes a histogram's fine buckets, and sums them into the coarse bands that a view draws.

use std::collections::BTreeMap;

use crate::analysis::ReportRow;
use crate::model::grow;

/// One bar of a histogram: the calls whose latency or size lies between two powers of two.
pub struct Doubling {
    pub from: u64,
    pub below: u64,
    pub count: u64,
    /// The count of the histogram's highest bar.
    highest: u64,
}

impl Doubling {
    /// This bar's length if the highest bar is `longest` long. Rounds up, so a single call shows.
    pub fn bar_length(&self, longest: usize) -> usize {
        (u128::from(self.count) * longest as u128).div_ceil(self.highest.max(1).into()) as usize
    }
}

impl ReportRow {
    /// The bars of the row's histogram of latencies, in nanoseconds.
    pub fn doublings(&self) -> Vec<Doubling> {
        doublings(self.buckets.iter().flatten().copied())
    }

    /// The bars of its histogram of sizes, in bytes.
    pub fn size_doublings(&self) -> Vec<Doubling> {
        doublings(self.accesses.iter().flat_map(|it| &it.sizes).copied())
    }
}

/// Includes the empty bars between the first and the last.
fn doublings(buckets: impl Iterator<Item = [u64; 3]>) -> Vec<Doubling> {
    let mut counts = BTreeMap::<u32, u64>::new();
    for [low, _, count] in buckets {
        grow(counts.entry(low.max(1).ilog2()).or_default(), count);
    }
    let (Some(&first), Some(&last)) = (counts.keys().next(), counts.keys().next_back()) else {
        return Vec::new();
    };
    let doubling = |power: u32| Doubling {
        from: if power == 0 { 0 } else { 1 << power },
        below: (1_u64 << power).saturating_mul(2),
        count: counts.get(&power).copied().unwrap_or(0),
        highest: counts.values().copied().fold(0, u64::max),
    };
    (first..=last).map(doubling).collect()
}
