//! Takes a workload's rows, and sums them by place and by what the calls do there.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::analysis::findings::STUCK_NS;
use crate::fs::diagnosis;
use crate::model::{
    Direction, FastMap, FileCalls, Layer, OpClass, OpRole, Outcome, Place, Row, Text, grow, share,
    sum,
};

/// A read or write of less is small. It is the start of a doubling.
const SMALL_BYTES: u64 = 16 * 1024;
/// At twice as many places, the cheaper half is widened.
const MOST_PLACES: usize = 2048;

#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub count: u64,
    pub bytes: u64,
    pub time_ns: u64,
    /// The most calls that one process made in one interval.
    pub most_in_a_row: u64,
}

impl Spent {
    pub fn add(&mut self, more: Self) {
        grow(&mut self.count, more.count);
        grow(&mut self.bytes, more.bytes);
        grow(&mut self.time_ns, more.time_ns);
        self.most_in_a_row = self.most_in_a_row.max(more.most_in_a_row);
    }

    pub fn mean_bytes(self) -> u64 {
        self.bytes.checked_div(self.count).unwrap_or(0)
    }

    /// Takes out `count` of the calls, with their share of the time.
    pub fn split_off(&mut self, count: u64) -> Self {
        let count = count.min(self.count);
        let time_ns = ((self.time_ns as f64 * share(count, self.count)) as u64).min(self.time_ns);
        (self.count, self.time_ns) = (self.count - count, self.time_ns - time_ns);
        Self {
            count,
            time_ns,
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Transfers {
    pub small: Spent,
    pub large: Spent,
    pub jumps: u64,
}

impl Transfers {
    pub fn all(self) -> Spent {
        let mut all = self.small;
        all.add(self.large);
        all
    }

    fn add(&mut self, more: Self) {
        self.small.add(more.small);
        self.large.add(more.large);
        grow(&mut self.jumps, more.jumps);
    }

    /// Without sizes, as in a capture that has no files, the mean stands for all.
    fn of(all: Spent, calls: &FileCalls) -> Self {
        let sizes = &calls.accesses.sizes;
        let mut small = Spent::default();
        if sizes.is_empty() && (1..SMALL_BYTES).contains(&all.mean_bytes()) {
            small = all;
        }
        for size in sizes.iter().filter(|it| it.low_bytes < SMALL_BYTES) {
            grow(&mut small.count, size.count);
            grow(&mut small.bytes, size.bytes);
            grow(&mut small.time_ns, size.total_ns);
        }
        small.time_ns = small.time_ns.min(all.time_ns);
        let large = Spent {
            count: all.count.saturating_sub(small.count),
            bytes: all.bytes.saturating_sub(small.bytes),
            time_ns: all.time_ns - small.time_ns,
            most_in_a_row: 0,
        };
        let jumps = calls.accesses.jumps;
        Self {
            small,
            large,
            jumps,
        }
    }

    /// For a call that is counted already.
    fn only_time(self) -> Self {
        let time = |it: Spent| Spent {
            time_ns: it.time_ns,
            ..Spent::default()
        };
        Self {
            small: time(self.small),
            large: time(self.large),
            jumps: 0,
        }
    }
}

/// Counts nodes without keeping their names, since captures are read one after another.
#[derive(Clone, Debug, Default)]
pub struct NodeCount {
    pub count: u64,
    last: Text,
}

impl NodeCount {
    fn see(&mut self, host: &Text) {
        if self.count == 0 || self.last != *host {
            (self.count, self.last) = (self.count + 1, host.clone());
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct PlaceUse {
    pub reads: Transfers,
    pub writes: Transfers,
    pub syncs: Spent,
    pub opens: Spent,
    /// A file has a flush or a close for each open, whichever its file system has.
    pub flushes: Spent,
    pub closes: Spent,
    pub stats: Spent,
    /// Lookups of names that do not exist.
    pub missing: Spent,
    /// What the walk along a path costs: other lookups, and checks of names and permissions.
    pub walks: Spent,
    pub creations: Spent,
    pub renames: Spent,
    pub removals: Spent,
    pub other_metadata: Spent,
    /// What tells of no habit: page faults, waits for locks, and calls that hung.
    pub rest: Spent,
    pub nodes: NodeCount,
    pub writers: NodeCount,
}

impl PlaceUse {
    pub fn time_ns(&self) -> u64 {
        sum(self.clone().parts().map(|it| it.time_ns))
    }

    pub fn bytes(&self) -> u64 {
        sum([self.reads.all().bytes, self.writes.all().bytes])
    }

    /// How often a file here was opened. A create counts for the directory, but its close does not.
    pub fn uses(&self) -> u64 {
        (self.opens.count.max(self.flushes.count)).max(self.closes.count)
    }

    /// The names that were made here, for new files or old ones.
    pub fn new_names(&self) -> u64 {
        sum([self.creations.count, self.renames.count])
    }

    /// The calls for which the kernel itself may ask for a file's attributes.
    pub fn other_calls(&self) -> u64 {
        sum([self.uses(), self.reads.all().count, self.writes.all().count])
    }

    fn parts(&mut self) -> [&mut Spent; 16] {
        [
            &mut self.reads.small,
            &mut self.reads.large,
            &mut self.writes.small,
            &mut self.writes.large,
            &mut self.syncs,
            &mut self.opens,
            &mut self.flushes,
            &mut self.closes,
            &mut self.stats,
            &mut self.missing,
            &mut self.walks,
            &mut self.creations,
            &mut self.renames,
            &mut self.removals,
            &mut self.other_metadata,
            &mut self.rest,
        ]
    }

    /// The order and the nodes of several files tell nothing of any one, and are left out.
    fn merge(&mut self, mut other: Self) {
        (self.parts().into_iter().zip(other.parts())).for_each(|(own, more)| own.add(*more));
    }

    fn add(&mut self, host: &Text, row: &Row, calls: &FileCalls) {
        let hung_ns = Some(calls.max_ns).filter(|ns| (STUCK_NS..=calls.total_ns).contains(ns));
        grow(&mut self.rest.time_ns, hung_ns.unwrap_or(0));
        let spent = Spent {
            count: calls.count,
            bytes: calls.bytes,
            time_ns: calls.total_ns - hung_ns.unwrap_or(0),
            most_in_a_row: calls.count,
        };
        self.nodes.see(host);
        let operation = diagnosis::operation(row.op.as_str());
        let Some(direction) = operation.direction() else {
            return self
                .part_for(row, operation.class, operation.role)
                .add(spent);
        };
        let transfers = match row.layer {
            Layer::Aio => Transfers::of(spent, calls).only_time(),
            _ => Transfers::of(spent, calls),
        };
        match direction {
            Direction::Read => self.reads.add(transfers),
            Direction::Write => {
                self.writes.add(transfers);
                self.writers.see(host);
            }
        }
    }

    fn part_for(&mut self, row: &Row, class: OpClass, role: OpRole) -> &mut Spent {
        match (row.op.as_str(), role) {
            (_, OpRole::Lookup) if row.outcome == Outcome::Missing => &mut self.missing,
            ("lookup" | "access" | "permission" | "revalidate" | "pending_lookup", _) => {
                &mut self.walks
            }
            ("fsync", _) => &mut self.syncs,
            ("open" | "opendir", _) => &mut self.opens,
            ("flush", _) => &mut self.flushes,
            ("close", _) => &mut self.closes,
            ("getattr", _) => &mut self.stats,
            ("unlink" | "rmdir", _) => &mut self.removals,
            ("rename", _) => &mut self.renames,
            (_, OpRole::Creation) => &mut self.creations,
            (_, OpRole::Plain) if class == OpClass::Metadata && row.layer != Layer::Wait => {
                &mut self.other_metadata
            }
            _ => &mut self.rest,
        }
    }
}

#[derive(Default)]
pub struct Places(FastMap<Option<Place>, PlaceUse>);

impl Places {
    pub fn add(&mut self, host: &Text, row: &Row) {
        for calls in row.by_place() {
            match self.0.get_mut(&calls.place) {
                Some(known) => known.add(host, row, &calls),
                None => (self.0.entry(calls.place.clone()).or_default()).add(host, row, &calls),
            }
        }
        if self.0.len() >= 2 * MOST_PLACES {
            self.widen_the_cheapest();
        }
    }

    /// In the order of the places.
    pub fn iter(&self) -> impl Iterator<Item = (Option<&Place>, &PlaceUse)> {
        let all = self.0.iter().map(|(place, used)| (place.as_ref(), used));
        all.sorted_unstable_by_key(|(place, _)| *place)
    }

    fn widen_the_cheapest(&mut self) {
        while self.0.len() > MOST_PLACES * 3 / 2 {
            let mut all = self.0.drain().collect_vec();
            all.sort_by_cached_key(|(place, used)| (Reverse(used.time_ns()), place.clone()));
            let cheapest = all.split_off(MOST_PLACES);
            self.0.extend(all);
            for (place, used) in cheapest {
                let wider = place.and_then(|place| place.widened());
                self.0.entry(wider).or_default().merge(used);
            }
        }
    }
}
