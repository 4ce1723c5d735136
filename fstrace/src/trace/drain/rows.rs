//! Gathers the probes' cells into an interval's rows.

use std::collections::HashMap;

use fstrace_common::bucket::{self, PER_DOUBLING};
use fstrace_common::count::{Call, Cell};

use super::NodeState;
use super::node::NamedCall;
use crate::model::{Bucket, Outcome, Row};
use crate::trace::operation::outcome_of;

/// An interval may be long, as while its output hangs. Past this it keeps only jobs apart.
const MOST_ROWS: usize = 200_000;

#[derive(Default)]
pub struct RowCollector(HashMap<(NamedCall, Outcome), Sums>);

#[derive(Debug, PartialEq, Eq)]
struct Sums {
    bytes: u64,
    total_ns: u64,
    min_ns: u64,
    max_ns: u64,
    buckets: Vec<Bucket>,
}

impl RowCollector {
    /// Gives the number of calls in `cells`.
    pub fn add(&mut self, mut cells: Vec<(Call, Cell)>, node: &mut NodeState) -> u64 {
        let kind = |call: &Call| Call {
            doubling: 0,
            shard: 0,
            generation: 0,
            ..*call
        };
        cells.sort_unstable_by_key(|(call, _)| *call);
        for alike in cells.chunk_by(|(a, _), (b, _)| kind(a) == kind(b)) {
            let (call, _) = &alike[0];
            let Some(named) = node.row(call, self.0.len() >= MOST_ROWS) else {
                continue;
            };
            let sums = self
                .0
                .entry((named, outcome_of(call)))
                .or_insert_with(Sums::new);
            for (call, cell) in alike {
                sums.add(call.doubling, cell);
            }
        }
        cells
            .iter()
            .flat_map(|(_, cell)| cell.buckets)
            .map(u64::from)
            .sum()
    }

    /// Adds a call that no probe timed.
    pub fn add_one(&mut self, named: NamedCall, duration_ns: u64) {
        let (cell, doubling) = Cell::of_one(duration_ns);
        let sums = self.0.entry((named, Outcome::Ok)).or_insert_with(Sums::new);
        sums.add(doubling, &cell);
    }

    pub fn take(&mut self) -> Vec<Row> {
        let row = |((named, outcome), sums): ((NamedCall, Outcome), Sums)| {
            let NamedCall {
                owner,
                mount,
                layer,
                op,
                target,
            } = named;
            let Sums {
                bytes,
                total_ns,
                min_ns,
                max_ns,
                buckets,
            } = sums;
            let count = buckets.iter().map(|bucket| bucket.count).sum();
            Row {
                owner,
                mount,
                layer,
                op,
                target,
                outcome,
                count,
                bytes,
                total_ns,
                min_ns,
                max_ns,
                buckets,
            }
        };
        let mut rows: Vec<_> = std::mem::take(&mut self.0)
            .into_iter()
            .map(row)
            .filter(|it| it.count > 0)
            .collect();
        rows.sort_unstable_by(|a, b| {
            (a.owner, a.mount, a.layer, &a.op).cmp(&(b.owner, b.mount, b.layer, &b.op))
        });
        rows
    }
}

impl Sums {
    fn new() -> Self {
        Self {
            bytes: 0,
            total_ns: 0,
            min_ns: u64::MAX,
            max_ns: 0,
            buckets: Vec::new(),
        }
    }

    fn add(&mut self, doubling: u8, cell: &Cell) {
        let indexed = (u32::from(doubling) * PER_DOUBLING as u32..bucket::COUNT).zip(cell.buckets);
        let used = || indexed.clone().filter(|(_, count)| *count > 0);
        let (Some((first, _)), Some((last, _))) = (used().next(), used().next_back()) else {
            return;
        };
        self.bytes = self.bytes.saturating_add(cell.bytes);
        self.total_ns = self.total_ns.saturating_add(cell.total_ns);
        // An extreme that lost a race is still within its bucket.
        self.min_ns = self
            .min_ns
            .min(cell.min_ns.clamp(bucket::low(first), bucket::high(first)));
        self.max_ns = self
            .max_ns
            .max(cell.max_ns.clamp(bucket::low(last), bucket::high(last)));
        for (index, count) in used() {
            let (low_ns, count) = (bucket::low(index), count.into());
            match self
                .buckets
                .binary_search_by_key(&low_ns, |bucket| bucket.low_ns)
            {
                Ok(at) => self.buckets[at].count += count,
                Err(at) => self.buckets.insert(at, Bucket { low_ns, count }),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_add_up_and_a_lost_extreme_is_put_back_in_its_bucket() {
        let mut buckets = [0; PER_DOUBLING];
        (buckets[0], buckets[15]) = (1, 2);
        let raced = Cell {
            total_ns: 5000,
            bytes: 7,
            min_ns: 2000,
            max_ns: 1030,
            buckets,
        };
        let doubling = (bucket::index(1024) / PER_DOUBLING as u32) as u8;
        let mut sums = Sums::new();
        sums.add(doubling, &raced);
        sums.add(doubling, &raced);
        let buckets = vec![[1024, 2].into(), [1984, 4].into()];
        assert_eq!(
            sums,
            Sums {
                bytes: 14,
                total_ns: 10_000,
                min_ns: 1087,
                max_ns: 1984,
                buckets
            }
        );
    }
}
