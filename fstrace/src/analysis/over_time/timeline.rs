//! Takes intervals, and gives their calls in a bounded number of slots of time. When slots merge,
//! their peaks are kept.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use crate::analysis::{Catalog, Query, Tally};
use crate::model::{
    Header, Interval, Layer, Op, Row, Span, Text, Unattributed, grow, per_second, sum,
};

const MOST_SLOTS: i64 = 600;
/// To stay within [`MOST_CELLS`], slots merge down to about this many; then jobs are dropped.
const ENOUGH_SLOTS: i64 = 200;
const MOST_CELLS: usize = 40_000;

/// A job, or why calls have none.
pub type TimelineJob = (Option<Text>, Option<Unattributed>);

/// The calls that make one curve. None stands for all jobs, or all operations.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lane {
    pub layer: Layer,
    pub job: Option<TimelineJob>,
    pub op: Option<Op>,
}

/// The calls of a lane in a slot.
#[derive(Default)]
pub struct TimelineCell {
    pub tally: Tally,
    /// The rate in the busiest interval of any one capture.
    pub peak_per_second: f64,
    pub peak_bytes_per_second: f64,
    /// The number of the latest interval, with its calls and bytes so far.
    latest: (u64, u64, u64),
}

#[derive(Default)]
pub struct Timeline {
    origin_ns: u64,
    pub slot_ns: u64,
    /// What each capture traced of each slot, by its node and its number.
    covered: BTreeMap<i64, HashMap<(Text, u64), Span>>,
    /// The capture that is being read, and its number.
    capture: (Header, u64),
    pub lanes: HashMap<Lane, BTreeMap<i64, TimelineCell>>,
    /// Jobs that lost their own lanes. They still count in the lanes of all jobs.
    dropped: HashSet<TimelineJob>,
    intervals: u64,
    cells: usize,
}

impl Timeline {
    pub fn add(&mut self, query: &Query, header: &Header, catalog: &Catalog, interval: &Interval) {
        if self.intervals == 0 {
            self.origin_ns = interval.start_ns;
            self.slot_ns = header.interval_ns.max(1_000_000);
        }
        // Intervals that are longer than a slot would leave gaps between them.
        while self.slot_ns < header.interval_ns {
            self.coarsen();
        }
        self.intervals += 1;
        let offset = i128::from(Span::of(interval).middle_ns()) - i128::from(self.origin_ns);
        let slot = offset.div_euclid(self.slot_ns.into()) as i64;
        let covered = self.covered.entry(slot).or_default();
        if self.capture.0 != *header {
            self.capture = (header.clone(), self.capture.1 + 1);
        }
        let capture = (header.host.clone(), self.capture.1);
        lengthen(covered, capture, Span::of(interval));

        for (origin, row) in catalog.rows(interval) {
            if row.count == 0 || !query.shows_row(origin, row) {
                continue;
            }
            let job = (origin.owner.job.clone(), origin.unattributed());
            let own = (!self.dropped.contains(&job)).then_some(Some(job));
            let (layer, jobs) = (row.layer, own.into_iter().chain([None]));
            for (job, op) in jobs.cartesian_product([Some(row.op.clone()), None]) {
                let cells = self.lanes.entry(Lane { layer, job, op }).or_default();
                let cell = cells.entry(slot).or_default();
                self.cells += usize::from(cell.tally.count == 0);
                cell.add(row, self.intervals, interval.length_ns);
            }
        }
        while self.slots().count() as i64 > MOST_SLOTS
            || (self.cells > MOST_CELLS && self.slots().count() as i64 > ENOUGH_SLOTS)
        {
            self.coarsen();
        }
        if self.cells > MOST_CELLS {
            self.drop_jobs();
        }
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

    /// The time that a slot's rates are over. The captures of a node's jobs cover the same time.
    pub fn covered_ns(&self, slot: i64) -> u64 {
        let captures = self.covered.get(&slot).into_iter().flatten();
        let spans = captures.map(|((host, _), span)| (host, *span));
        let nodes = spans.into_group_map();
        nodes.into_values().map(Span::covered_ns).max().unwrap_or(0)
    }

    /// Whether slots hold several intervals, so that peaks say more than means.
    pub fn is_merged(&self) -> bool {
        self.intervals / 3 * 2 > self.covered.values().map(|it| it.len() as u64).sum()
    }

    fn coarsen(&mut self) {
        self.slot_ns = self.slot_ns.saturating_mul(2);
        halve(&mut self.covered, |sum, captures| {
            for (capture, span) in captures {
                lengthen(sum, capture, span);
            }
        });
        for cells in self.lanes.values_mut() {
            halve(cells, |sum, cell| {
                sum.tally.merge(&cell.tally);
                sum.raise_peaks(cell.peak_per_second, cell.peak_bytes_per_second);
            });
        }
        self.cells = self.lanes.values().map(BTreeMap::len).sum();
    }

    /// Drops the lanes of the jobs that have waited least so far.
    fn drop_jobs(&mut self) {
        let mut jobs = BTreeMap::<TimelineJob, (u64, usize)>::new();
        for (lane, cells) in &self.lanes {
            if let Some(job) = &lane.job {
                let (total_ns, count) = jobs.entry(job.clone()).or_default();
                grow(total_ns, sum(cells.values().map(|it| it.tally.total_ns)));
                *count += cells.len();
            }
        }
        let mut jobs = Vec::from_iter(jobs);
        jobs.sort_by_key(|(_, (total_ns, _))| *total_ns);
        for (job, (_, count)) in jobs {
            if self.cells > MOST_CELLS / 4 * 3 {
                self.cells -= count;
                self.dropped.insert(job);
            }
        }
        let dropped = &self.dropped;
        (self.lanes).retain(|lane, _| lane.job.as_ref().is_none_or(|job| !dropped.contains(job)));
    }
}

impl TimelineCell {
    fn add(&mut self, row: &Row, interval: u64, length_ns: u64) {
        self.tally.add(row);
        if self.latest.0 != interval {
            self.latest = (interval, 0, 0);
        }
        grow(&mut self.latest.1, row.count);
        grow(&mut self.latest.2, row.bytes);
        let rate = |amount| per_second(amount, length_ns).unwrap_or(0.0);
        self.raise_peaks(rate(self.latest.1), rate(self.latest.2));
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

/// Merges each pair of slots.
fn halve<T: Default>(slots: &mut BTreeMap<i64, T>, merge: impl Fn(&mut T, T)) {
    for (slot, value) in std::mem::take(slots) {
        merge(slots.entry(slot.div_euclid(2)).or_default(), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Record;
    use crate::model::example::*;

    const ALL: Lane = Lane {
        layer: Layer::Vfs,
        job: None,
        op: None,
    };

    fn timeline(jobs: u32, intervals: impl Iterator<Item = Interval>) -> Timeline {
        let mut catalog = Catalog::new("node".into());
        (0..jobs).for_each(|pid| catalog.learn(&Record::Owner(process(pid, &pid.to_string()))));
        let (mut timeline, header) = (Timeline::default(), header("node"));
        intervals.for_each(|it| timeline.add(&Query::default(), &header, &catalog, &it));
        timeline
    }

    #[test]
    fn a_peak_outlives_the_merging_of_its_slot() {
        let durations = |second| {
            if second == 4321 {
                vec![SECOND; 70]
            } else {
                vec![MILLISECOND]
            }
        };
        let timeline = timeline(
            1,
            (0..5000).map(|it| interval(it, vec![row(0, "read", &durations(it))])),
        );
        assert_eq!(
            (timeline.slot_ns, timeline.start_ns()),
            (16 * SECOND, START)
        );
        let cell = &timeline.lanes[&ALL][&(4321 / 16)];
        assert_eq!(
            (cell.peak_per_second, cell.tally.max_ns, cell.tally.count),
            (70.0, SECOND, 85)
        );
        assert_eq!(timeline.covered_ns(4321 / 16), 16 * SECOND);
        assert!(timeline.is_merged());
    }

    #[test]
    fn dropped_jobs_still_count_among_all() {
        let rows = |_| (0..300).map(|job| row(job, "read", &[job + 1])).collect();
        let timeline = timeline(300, (0..100).map(|second| interval(second, rows(second))));
        assert!(timeline.cells <= MOST_CELLS);
        assert!(
            timeline.lanes[&ALL]
                .values()
                .all(|cell| cell.tally.count == 300)
        );
        assert!(timeline.lanes.values().all(|cells| cells.len() == 100));
        assert!(timeline.dropped.contains(&(Some("0".into()), None)));
        assert!(!timeline.dropped.contains(&(Some("299".into()), None)));
    }

    #[test]
    fn the_jobs_of_a_node_cover_their_common_time_once() {
        let (mut timeline, catalog) = (Timeline::default(), Catalog::new("node".into()));
        for (job, second, length) in [("a", 0, 20), ("b", 10, 20), ("c", 50, 5)] {
            let header = Header {
                id: job.into(),
                interval_ns: 60 * SECOND,
                ..header("node")
            };
            let interval = Interval {
                length_ns: length * SECOND,
                ..interval(second, vec![])
            };
            timeline.add(&Query::default(), &header, &catalog, &interval);
        }
        assert_eq!(timeline.covered_ns(0), 35 * SECOND);
    }

    #[test]
    fn captures_years_apart_share_one_axis() {
        let timeline = timeline(
            1,
            [100_000_000, 0].into_iter().map(|it| interval(it, vec![])),
        );
        assert!(timeline.slots().count() <= MOST_SLOTS as usize && timeline.start_ns() <= START);
    }
}
