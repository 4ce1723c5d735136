//! Takes one workload's calls to one server, and finds the stretches in which they were slower than
//! its own like calls before or after.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::log::CallKind;
use super::series::{SlotSeries, SlotSum, Slots};
use crate::analysis::findings::ROUND_TRIP_NS;
use crate::fs::diagnosis;
use crate::model::{Direction, Op};

/// A slot is slow from so many times the usual.
const SLOW: f64 = 1.7;
/// A kind of call usually takes what it does at this quantile of its slots.
const USUAL_QUANTILE: usize = 5;
const SHORTEST_NS: u64 = 3_000_000_000;
/// Fewer calls tell nothing of a kind, in an episode or beside it.
const ENOUGH_CALLS: f32 = 8.0;
/// A job that is slowed so many times gets few calls done, and these few are enough.
const DEEP: f64 = 4.0;
const ENOUGH_DEEP_CALLS: f32 = 2.5;
/// An episode is compared with as many slots as it has on each side, but at least with these.
const LEAST_BESIDE: i64 = 10;
/// An episode goes on over so many slots that are not slow, or have no calls.
const LONGEST_PAUSE: i64 = 2;
/// A workload that does so much more than before has slowed itself.
const OWN_GAIN: f32 = 1.5;

type Kinds<'a> = [(&'a CallKind, &'a SlotSeries)];

pub struct Episode {
    pub slots: Slots,
    /// The slots beside it in which the workload made calls at its usual speed. One may be empty.
    pub before: Slots,
    pub after: Slots,
    pub times_slower: f64,
    pub lost_ns: f64,
    /// The operation that lost the most, and its means.
    pub op: Op,
    pub slow_ns: f64,
    pub usual_ns: f64,
    /// Its usual calls were writes that waited for no server.
    pub was_buffered: bool,
    /// How many times slower each slot was, in and beside the episode.
    pub course: BTreeMap<i64, f64>,
}

impl Episode {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.slots.start < other.slots.end && other.slots.start < self.slots.end
    }

    /// The episode and the slots beside it.
    pub fn window(&self) -> Slots {
        self.before.start..self.after.end
    }
}

pub fn find(kinds: &Kinds, slot_ns: u64) -> Vec<Episode> {
    let course = times_slower(kinds.iter().filter_map(|it| Some((it.1, usual_ns(it.1)?))));
    let mut runs = slow_runs(&course);
    runs.retain(|run| ((run.end - run.start) as u64).saturating_mul(slot_ns) >= SHORTEST_NS);
    let episodes = runs.iter().enumerate().filter_map(|(at, run)| {
        let reach = (run.end - run.start).max(LEAST_BESIDE);
        let earliest = at.checked_sub(1).map_or(i64::MIN, |it| runs[it].end);
        let latest = runs.get(at + 1).map_or(i64::MAX, |next| next.start);
        let first = course.range(earliest.max(run.start - reach)..).next()?.0;
        let last = course.range(..latest.min(run.end + reach)).next_back()?.0;
        compare(kinds, run.clone(), *first..run.start, run.end..last + 1)
    });
    episodes.collect()
}

fn usual_ns(series: &SlotSeries) -> Option<f64> {
    let sums = series.all().iter().map(|(_, sum)| *sum);
    let means = sums
        .filter(|it| it.timed_calls >= 1.0)
        .map(SlotSum::mean_ns);
    let means = means.sorted_by(f64::total_cmp).collect_vec();
    (means.get(means.len() / USUAL_QUANTILE).copied()).filter(|ns| *ns > 0.0)
}

/// For each slot with calls, their time over what as many calls of their kinds usually take.
fn times_slower<'a>(kinds: impl Iterator<Item = (&'a SlotSeries, f64)>) -> BTreeMap<i64, f64> {
    let mut slots = BTreeMap::<i64, (SlotSum, f64)>::new();
    for (series, usual_ns) in kinds {
        for (slot, sum) in series.all() {
            let (all, expected_ns) = slots.entry(*slot).or_default();
            *all += *sum;
            *expected_ns += f64::from(sum.timed_calls) * usual_ns;
        }
    }
    let with_calls = slots.into_iter().filter(|(_, it)| it.0.timed_calls >= 0.5);
    let ratio = |(all, expected_ns): (SlotSum, f64)| f64::from(all.timed_ns) / expected_ns;
    with_calls.map(|(slot, it)| (slot, ratio(it))).collect()
}

fn slow_runs(course: &BTreeMap<i64, f64>) -> Vec<Slots> {
    let slow = course.iter().filter(|(_, times)| **times >= SLOW);
    let slow = slow.map(|(slot, times)| (*slot, *times)).collect_vec();
    let runs = slow.chunk_by(|a, b| b.0 - a.0 <= LONGEST_PAUSE + 1);
    let trimmed = runs.filter_map(|run| {
        // Beside a deep slowdown, a slot that is slightly slow is no part of it.
        let times = run.iter().map(|it| it.1).sorted_by(f64::total_cmp);
        let least = times.as_slice()[run.len() * 3 / 4].sqrt();
        let deep = run.iter().filter(|it| it.1 >= least).collect_vec();
        let slots = deep.first()?.0..deep.last()?.0 + 1;
        // Stalls that are far apart are no slow stretch.
        (2 * deep.len() > course.range(slots.clone()).count()).then_some(slots)
    });
    trimmed.collect()
}

/// One kind's calls in an episode and beside it.
struct KindChange<'a> {
    op: &'a Op,
    series: &'a SlotSeries,
    during: SlotSum,
    usual_ns: f64,
}

impl KindChange<'_> {
    fn expected_ns(&self) -> f64 {
        f64::from(self.during.timed_calls) * self.usual_ns
    }

    fn lost_ns(&self) -> f64 {
        f64::from(self.during.timed_ns) - self.expected_ns()
    }

    fn was_cached(&self) -> bool {
        self.usual_ns < ROUND_TRIP_NS as f64
    }
}

fn compare(kinds: &Kinds, slots: Slots, before: Slots, after: Slots) -> Option<Episode> {
    let beside = |series: &SlotSeries| [series.sum(&before), series.sum(&after)].into_iter().sum();
    let changes = kinds.iter().filter_map(|(kind, series)| {
        let (during, usual): (_, SlotSum) = (series.sum(&slots), beside(series));
        let change = KindChange {
            op: &kind.op,
            series,
            during,
            usual_ns: usual.mean_ns(),
        };
        // No server can slow what a cache answers, but a write waits once the buffers are full.
        let writes = diagnosis::operation(kind.op.as_str()).direction() == Some(Direction::Write);
        let is_deep =
            during.mean_ns() >= DEEP * change.usual_ns && during.timed_calls >= ENOUGH_DEEP_CALLS;
        let is_known =
            usual.timed_calls >= ENOUGH_CALLS && (is_deep || during.timed_calls >= ENOUGH_CALLS);
        (is_known && change.usual_ns > 0.0 && (writes || !change.was_cached())).then_some(change)
    });
    let changes = changes.collect_vec();
    let worst = (changes.iter()).max_by(|a, b| a.lost_ns().total_cmp(&b.lost_ns()))?;
    let lost_ns: f64 = changes.iter().map(KindChange::lost_ns).sum();
    let expected_ns: f64 = changes.iter().map(KindChange::expected_ns).sum();

    let during: SlotSum = kinds.iter().map(|it| it.1.sum(&slots)).sum();
    let usual: SlotSum = kinds.iter().map(|it| beside(it.1)).sum();
    let length = |slots: &Slots| (slots.end - slots.start) as f32;
    let usual = usual * (OWN_GAIN * length(&slots) / (length(&before) + length(&after)));
    let does_more = during.timed_calls > usual.timed_calls || during.bytes > usual.bytes.max(1e6);

    let mut course = times_slower(changes.iter().map(|it| (it.series, it.usual_ns)));
    course.retain(|slot, _| (before.start..after.end).contains(slot));
    let times_slower = 1.0 + lost_ns / expected_ns;
    (times_slower >= SLOW && !does_more).then(|| Episode {
        times_slower,
        lost_ns,
        op: worst.op.clone(),
        slow_ns: worst.during.mean_ns(),
        usual_ns: worst.usual_ns,
        was_buffered: worst.was_cached(),
        course,
        slots,
        before,
        after,
    })
}
