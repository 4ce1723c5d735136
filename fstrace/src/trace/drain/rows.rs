//! Gathers the probes' cells into an interval's rows. A cell counts the calls of one kind whose
//! durations lie within one doubling.

use std::collections::HashMap;

use fstrace_common::bucket::{self, PER_DOUBLING};
use fstrace_common::count::{Call, Cell};

use super::NodeState;
use super::node::NamedCall;
use crate::model::{Bucket, FileCalls, Outcome, PlaceLimit, Row};
use crate::trace::operation::outcome_of;

/// An interval may be long, as when the output hangs. Past this many rows, a job's processes share
/// theirs.
const MOST_ROWS: usize = 200_000;
/// Past this many entries of places in all rows, the cheapest are left out before the interval ends.
const MOST_FILE_ENTRIES: usize = 100_000;

#[derive(Default)]
pub struct RowCollector(HashMap<(NamedCall, Outcome), Row>);

impl RowCollector {
    /// Adds `cells` to the rows, and gives the number of calls in them.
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
            let key = (named, outcome_of(call));
            let rows = alike
                .iter()
                .filter_map(|(call, cell)| row_of(&key, call.doubling, cell));
            rows.for_each(|row| self.merge(&key, row));
        }
        cells
            .iter()
            .flat_map(|(_, cell)| cell.buckets)
            .map(u64::from)
            .sum()
    }

    /// Tells the places of calls that have been added. Calls that overflowed have no row of their
    /// owner's, and so stay without.
    pub fn add_files(&mut self, files: Vec<(Call, FileCalls)>, most: usize, node: &mut NodeState) {
        if files.is_empty() {
            return;
        }
        let is_scarce = self.0.len() >= MOST_ROWS;
        for (call, calls) in files {
            let key = node.row(&call, is_scarce).map(|it| (it, outcome_of(&call)));
            if let Some(row) = key.and_then(|key| self.0.get_mut(&key)) {
                row.files.push(calls);
            }
        }
        self.0.values_mut().for_each(Row::merge_files);
        if self.0.values().map(|row| row.files.len()).sum::<usize>() > MOST_FILE_ENTRIES {
            PlaceLimit::new(most).apply(self.0.values_mut(), 0);
        }
    }

    /// Adds a call that no probe timed.
    pub fn add_one(&mut self, named: NamedCall, duration_ns: u64) {
        let (cell, doubling) = Cell::of_one(duration_ns);
        let key = (named, Outcome::Ok);
        if let Some(row) = row_of(&key, doubling, &cell) {
            self.merge(&key, row);
        }
    }

    fn merge(&mut self, key: &(NamedCall, Outcome), row: Row) {
        match self.0.get_mut(key) {
            Some(known) => known.merge(&row),
            None => _ = self.0.insert(key.clone(), row),
        }
    }

    pub fn take(&mut self) -> Vec<Row> {
        let mut rows = Vec::from_iter(std::mem::take(&mut self.0).into_values());
        for row in &mut rows {
            // Such an entry would only repeat its row.
            if matches!(&row.files[..], [only] if only.place.is_none() && only.accesses.sizes.is_empty())
            {
                row.files.clear();
            }
        }
        rows.sort_unstable_by(|a, b| {
            (a.owner, a.mount, a.layer, &a.op).cmp(&(b.owner, b.mount, b.layer, &b.op))
        });
        rows
    }
}

/// The calls of one cell, if it has any.
fn row_of((named, outcome): &(NamedCall, Outcome), doubling: u8, cell: &Cell) -> Option<Row> {
    let indexed = (u32::from(doubling) * PER_DOUBLING as u32..bucket::COUNT).zip(cell.buckets);
    let used = indexed.filter(|(_, count)| *count > 0);
    let buckets: Vec<Bucket> = used
        .map(|(index, count)| [bucket::low(index), count.into()].into())
        .collect();
    // The probes write a minimum or maximum without a lock, so it is clamped to its bucket.
    let within = |time_ns: u64, bucket: &Bucket| time_ns.clamp(bucket.low_ns, bucket.high_ns());
    Some(Row {
        owner: named.owner,
        mount: named.mount,
        layer: named.layer,
        op: named.op.clone(),
        target: named.target.clone(),
        outcome: outcome.clone(),
        count: buckets.iter().map(|bucket| bucket.count).sum(),
        bytes: cell.bytes,
        total_ns: cell.total_ns,
        min_ns: within(cell.min_ns, buckets.first()?),
        max_ns: within(cell.max_ns, buckets.last()?),
        buckets,
        files: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Layer, MountId, Op, OwnerId};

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
        let named = NamedCall {
            owner: OwnerId(1),
            mount: MountId(1),
            layer: Layer::Vfs,
            op: Op::new("read"),
            target: None,
        };
        let (key, mut rows) = ((named, Outcome::Ok), RowCollector::default());
        for _ in 0..2 {
            rows.merge(&key, row_of(&key, doubling, &raced).unwrap());
        }
        let [row] = &rows.take()[..] else {
            panic!("the shards make one row")
        };
        assert_eq!((row.count, row.bytes, row.total_ns), (6, 14, 10_000));
        assert_eq!((row.min_ns, row.max_ns), (1087, 1984));
        assert_eq!(row.buckets, [[1024, 2].into(), [1984, 4].into()]);
    }
}
