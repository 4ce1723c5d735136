//! Takes intervals, and gives their calls by slot of time and by all that a page can select, in
//! bounded memory. Past the bound slots merge, which keeps their peaks, and then the least busy jobs,
//! nodes, mounts or servers are summed as one.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use crate::analysis::{Catalog, Origin};
use crate::fs::diagnosis;
use crate::model::{
    Direction, FileSystem, Header, Interval, Layer, Op, Outcome, Row, Span, Text, Unattributed,
    grow, per_second, sum,
};

const MOST_SLOTS: i64 = 600;
/// To stay within [`MOST_NUMBERS`], slots merge down to between half of this and this.
const ENOUGH_SLOTS: i64 = 120;
/// A page takes some two bytes for each.
const MOST_NUMBERS: usize = 3_000_000;
const MOST_LANES: usize = 20_000;
const MILLISECOND: u64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LaneName {
    Known(Text),
    Mount(Text, FileSystem),
    NoJob(Unattributed),
    Unknown,
    /// Those that are not kept apart.
    Others,
}

/// Calls that no selection tells apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lane {
    pub layer: Layer,
    pub is_top: bool,
    pub op: Op,
    pub outcome: Outcome,
    /// The job, the node, the mount and the server.
    pub names: [LaneName; 4],
}

impl Lane {
    pub fn direction(&self) -> Option<Direction> {
        diagnosis::operation(self.op.as_str()).direction()
    }

    pub fn new(origin: Origin, layer: Layer, op: &Op, target: Option<&Text>) -> Self {
        let known = |name: Option<&Text>| name.cloned().map_or(LaneName::Unknown, LaneName::Known);
        let mount = origin.mount.map_or(LaneName::Unknown, |it| {
            LaneName::Mount(
                it.path.clone().or(it.source.clone()).unwrap_or_default(),
                it.fs,
            )
        });
        let job = origin
            .unattributed()
            .map_or(known(origin.owner.job.as_ref()), LaneName::NoJob);
        Self {
            layer,
            is_top: layer == origin.top_layer(),
            op: op.clone(),
            outcome: Outcome::Ok,
            names: [job, known(Some(origin.host)), mount, known(target)],
        }
    }
}

/// The calls of a lane in a slot.
pub struct TimelineCell {
    pub calls: Row,
    /// The rate in the busiest interval.
    pub peak_per_second: f64,
    pub peak_bytes_per_second: f64,
    /// The number of the latest interval, with its calls and bytes so far.
    latest: (u64, u64, u64),
}

type LaneCells = BTreeMap<i64, TimelineCell>;

#[derive(Default)]
pub struct Timeline {
    /// These two are whole milliseconds, as a page's address has no finer time.
    origin_ns: u64,
    pub slot_ns: u64,
    /// What each capture traced of each slot, by its node and its number.
    covered: BTreeMap<i64, HashMap<(Text, u64), Span>>,
    /// The capture that is being read, and its number.
    capture: (Header, u64),
    pub lanes: HashMap<Lane, LaneCells>,
    /// For each of a lane's names, those that have become [`LaneName::Others`].
    folded: [HashSet<LaneName>; 4],
    intervals: u64,
    numbers: usize,
}

impl Timeline {
    /// Takes only the rows that `is_wanted`.
    pub fn add(
        &mut self,
        header: &Header,
        catalog: &Catalog,
        interval: &Interval,
        is_wanted: impl Fn(&Row) -> bool,
    ) {
        if self.intervals == 0 {
            self.origin_ns = interval.start_ns - interval.start_ns % MILLISECOND;
            self.slot_ns = (header.interval_ns / MILLISECOND).max(1) * MILLISECOND;
        }
        // Intervals that are longer than a slot would leave gaps between them.
        while header.interval_ns.saturating_sub(self.slot_ns) >= MILLISECOND {
            self.coarsen();
        }
        self.intervals += 1;
        let offset = i128::from(Span::of(interval).middle_ns()) - i128::from(self.origin_ns);
        let slot = offset.div_euclid(self.slot_ns.into()) as i64;
        if self.capture.0 != *header {
            self.capture = (header.clone(), self.capture.1 + 1);
        }
        let capture = (header.host.clone(), self.capture.1);
        lengthen(
            self.covered.entry(slot).or_default(),
            capture,
            Span::of(interval),
        );
        for (origin, row) in catalog
            .rows(interval)
            .filter(|(_, it)| it.count > 0 && is_wanted(it))
        {
            let lane = self.kept(Lane {
                outcome: row.outcome.clone(),
                ..Lane::new(origin, row.layer, &row.op, row.target.as_ref())
            });
            let cell = self
                .lanes
                .entry(lane)
                .or_default()
                .entry(slot)
                .or_insert_with(TimelineCell::new);
            self.numbers -= cell.numbers();
            cell.add(row, self.intervals, interval.length_ns);
            self.numbers += cell.numbers();
        }
        let slots = |this: &Self| this.slots().end - this.slots().start;
        while slots(self) > MOST_SLOTS || self.numbers > MOST_NUMBERS && slots(self) > ENOUGH_SLOTS
        {
            self.coarsen();
        }
        while (self.numbers > MOST_NUMBERS || self.lanes.len() > MOST_LANES) && self.fold() {}
    }

    /// `lane` with the names that it is kept under.
    pub fn kept(&self, mut lane: Lane) -> Lane {
        for (name, folded) in lane.names.iter_mut().zip(&self.folded) {
            if !folded.is_empty() && folded.contains(name) {
                *name = LaneName::Others;
            }
        }
        lane
    }

    /// The slots from the first to the last, including any that no capture covers.
    pub fn slots(&self) -> std::ops::Range<i64> {
        let mut slots = self.covered.keys();
        let first = slots.next().copied();
        first.map_or(0..0, |first| first..slots.next_back().unwrap_or(&first) + 1)
    }

    pub fn start_ns(&self) -> u64 {
        let offset = i128::from(self.slots().start) * i128::from(self.slot_ns);
        (i128::from(self.origin_ns) + offset).clamp(0, u64::MAX.into()) as u64
    }

    /// For each node, the time that it traced of each slot. Its jobs' captures cover the same time.
    pub fn covered_ns(&self) -> BTreeMap<&Text, Vec<u64>> {
        let (mut nodes, slots) = (BTreeMap::new(), self.slots());
        for (slot, captures) in &self.covered {
            let spans = captures.iter().map(|((host, _), span)| (host, *span));
            for (host, spans) in spans.into_group_map() {
                let node = nodes
                    .entry(host)
                    .or_insert_with(|| vec![0; slots.clone().count()]);
                node[(slot - slots.start) as usize] = Span::covered_ns(spans);
            }
        }
        nodes
    }

    /// Whether slots hold several intervals, so that peaks say more than means.
    pub fn is_merged(&self) -> bool {
        self.intervals / 3 * 2 > self.covered.values().map(|it| it.len() as u64).sum()
    }

    fn coarsen(&mut self) {
        self.slot_ns = self.slot_ns.saturating_mul(2);
        for (slot, captures) in std::mem::take(&mut self.covered) {
            let covered = self.covered.entry(slot.div_euclid(2)).or_default();
            captures
                .into_iter()
                .for_each(|(capture, span)| lengthen(covered, capture, span));
        }
        self.regroup(|slot| slot.div_euclid(2));
    }

    /// Folds the less busy half of whichever names are the most. False if there are too few.
    fn fold(&mut self) -> bool {
        let times_ns = |part: usize| {
            let mut times_ns = BTreeMap::<&LaneName, u64>::new();
            for (lane, cells) in self
                .lanes
                .iter()
                .filter(|it| it.0.names[part] != LaneName::Others)
            {
                let time_ns = sum(cells.values().map(|it| it.calls.total_ns));
                grow(times_ns.entry(&lane.names[part]).or_default(), time_ns);
            }
            (part, times_ns)
        };
        let most = (0..self.folded.len())
            .map(times_ns)
            .max_by_key(|(_, it)| it.len());
        let Some((part, times_ns)) = most.filter(|(_, it)| it.len() > 1) else {
            return false;
        };
        let half = times_ns.len() / 2;
        let least = times_ns.into_iter().sorted_by_key(|(_, ns)| *ns).take(half);
        let least = least.map(|(name, _)| name.clone()).collect_vec();
        self.folded[part].extend(least);
        self.regroup(|slot| slot);
        true
    }

    fn regroup(&mut self, new_slot: fn(i64) -> i64) {
        for (lane, cells) in std::mem::take(&mut self.lanes) {
            let sums = self.lanes.entry(self.kept(lane)).or_default();
            for (slot, cell) in cells {
                sums.entry(new_slot(slot))
                    .or_insert_with(TimelineCell::new)
                    .merge(&cell);
            }
        }
        self.numbers = self
            .lanes
            .values()
            .flat_map(BTreeMap::values)
            .map(TimelineCell::numbers)
            .sum();
    }
}

impl TimelineCell {
    fn new() -> Self {
        Self {
            calls: Row {
                min_ns: u64::MAX,
                ..Row::default()
            },
            peak_per_second: 0.0,
            peak_bytes_per_second: 0.0,
            latest: (0, 0, 0),
        }
    }

    /// What it adds to a page. Its sums have more digits than its buckets.
    fn numbers(&self) -> usize {
        if self.calls.count == 0 {
            0
        } else {
            16 + 2 * self.calls.buckets.len()
        }
    }

    fn add(&mut self, row: &Row, interval: u64, length_ns: u64) {
        self.calls.merge_without_files(row);
        if self.latest.0 != interval {
            self.latest = (interval, 0, 0);
        }
        grow(&mut self.latest.1, row.count);
        grow(&mut self.latest.2, row.bytes);
        let rate = |amount| per_second(amount, length_ns).unwrap_or(0.0);
        self.raise_peaks(rate(self.latest.1), rate(self.latest.2));
    }

    fn merge(&mut self, other: &Self) {
        self.calls.merge(&other.calls);
        self.raise_peaks(other.peak_per_second, other.peak_bytes_per_second);
    }

    fn raise_peaks(&mut self, per_second: f64, bytes_per_second: f64) {
        self.peak_per_second = self.peak_per_second.max(per_second);
        self.peak_bytes_per_second = self.peak_bytes_per_second.max(bytes_per_second);
    }
}

/// Lengths are added, as the wall clock may have stepped between the two.
fn lengthen(covered: &mut HashMap<(Text, u64), Span>, capture: (Text, u64), more: Span) {
    let longer = |known: &mut Span| grow(&mut known.end_ns, more.length_ns());
    covered.entry(capture).and_modify(longer).or_insert(more);
}
