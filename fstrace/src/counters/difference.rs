//! What a counter is measured from: takes a block and an earlier reading, and tells whether its
//! counters ran on, began anew, or cannot be compared.
//!
//! In doubt, the answer is the one that counts too little: a rate is never inflated.

use std::collections::HashMap;

use super::{Block, rules::SubjectRules};
use crate::model::{Basis, Counter, Subject, Window};

/// Start times this close are the same start: some releases recompute one for each reading.
const START_JITTER_NS: u64 = 1_000_000;
/// A tool may tell its counters' age in whole seconds, and its answer takes a while.
const AGE_SLACK_NS: u64 = 2_000_000_000;
/// Two readings closer than this are taken to be of two nodes that were asked at once. A loop that
/// polls one node waits longer.
const LEAST_READING_GAP_NS: u64 = 900_000_000;

/// A whole reading that a later one is compared with.
#[derive(Default)]
pub struct EarlierReading {
    pub blocks: HashMap<Subject, Block>,
    /// When the reading was taken, on the clock of the blocks' start times.
    pub read_ns: Option<u64>,
    /// The reading listed every subject that existed, so any subject that it lacks is new.
    pub is_complete: bool,
}

impl EarlierReading {
    /// How `block` relates to this reading, which was taken `ago_ns` before it.
    pub fn basis(&self, block: &Block, ago_ns: Option<u64>, rules: &SubjectRules) -> Basis {
        let is_younger = (block.length_ns.zip(ago_ns))
            .is_some_and(|(age, ago)| age.saturating_add(AGE_SLACK_NS) < ago);
        let is_older = (block.length_ns.zip(ago_ns))
            .is_some_and(|(age, ago)| age > ago.saturating_add(AGE_SLACK_NS));
        match self.blocks.get(&block.subject) {
            Some(before) if !rules.may_dip && restarted(before, block, is_younger) => Basis::Zero,
            Some(_) => Basis::Continued,
            None if rules.is_timed_by_age && is_older => Basis::Baseline,
            None if self.is_new(block, is_younger) => Basis::Zero,
            None => Basis::Baseline,
        }
    }

    fn is_new(&self, block: &Block, is_younger: bool) -> bool {
        let table = block.subject.job_table().and_then(|t| self.blocks.get(&t));
        let would_have_listed = table.map_or(self.is_complete, |table| !table.partial);
        let table_ns = table.and_then(|table| table.read_ns);
        let read_ns = self.read_ns.into_iter().chain(table_ns).min();
        match block.started_ns.zip(read_ns) {
            // A mount starts its clock a moment before its files appear.
            _ if self.is_complete && block.subject.job.is_none() && table.is_none() => true,
            Some((started, read)) if is_date(started) == is_date(read) => started >= read,
            _ => would_have_listed || (is_younger && block.subject.job.is_none()),
        }
    }
}

/// Whether a time counts from the Unix epoch. Some sources count from boot, which is never 20 years
/// ago.
pub fn is_date(time_ns: u64) -> bool {
    time_ns > 20 * 365 * 86_400 * 1_000_000_000
}

/// Whether the blocks have different start times. `None` unless both have one.
fn started_apart(a: &Block, b: &Block) -> Option<bool> {
    Some(a.started_ns?.abs_diff(b.started_ns?) > START_JITTER_NS)
}

fn restarted(before: &Block, now: &Block, is_younger: bool) -> bool {
    if let Some(started_apart) = started_apart(before, now) {
        return started_apart || now.fell_from(before);
    }
    // Sources omit counters at zero, so one that vanished was reset. That does not hold for
    // counters without a unit, which some sources omit anyway.
    let fell_to_zero = |then: &Counter| {
        then.unit.is_some()
            && then.accumulates()
            && !then.is_idle()
            && now.counter(&then.name).is_none()
    };
    let age_fell = (before.length_ns.zip(now.length_ns)).is_some_and(|(then, age)| age < then);
    is_younger
        || age_fell
        || now.fell_from(before)
        || (!now.partial && before.counters.iter().any(fell_to_zero))
}

/// Whether `later`, further down in a text, could be the same counters read again, and not those
/// of another node.
pub fn could_be_reread(earlier: &Block, later: &Block) -> bool {
    let time_passed = (earlier.read_ns.zip(later.read_ns))
        .is_none_or(|(then, now)| now.saturating_sub(then) >= LEAST_READING_GAP_NS);
    let ran_on = time_passed
        && !later.fell_from(earlier)
        && started_apart(earlier, later) != Some(true)
        && later.subject.window != Some(Window::Interval);
    ran_on || later.time_ns.is_some()
}

/// What a counter's change is measured from, if its subject was not reset.
pub enum MeasuredFrom<'a> {
    Zero,
    Value(&'a Counter),
    /// The counter has dipped below this value, and has no change until it is back up.
    Dip(&'a Counter),
    /// The counter's earlier value could not be read.
    Unknown,
}

impl<'a> MeasuredFrom<'a> {
    pub fn of(counter: &Counter, before: &'a Block, rules: &SubjectRules) -> Self {
        match before.counter(&counter.name) {
            Some(earlier) if rules.may_dip && counter.fell_from(earlier) => Self::Dip(earlier),
            Some(earlier) if earlier.accumulates() || !counter.accumulates() => {
                Self::Value(earlier)
            }
            None if !before.partial => Self::Zero,
            _ => Self::Unknown,
        }
    }
}

impl Block {
    /// Whether any counter stands below its value in `earlier`.
    pub fn fell_from(&self, earlier: &Self) -> bool {
        (earlier.counters.iter())
            .any(|then| (self.counter(&then.name)).is_some_and(|now| now.fell_from(then)))
    }

    /// The change of each counter since `before`, or else since zero, where it can be known.
    pub fn changes(
        &self,
        before: Option<&Self>,
        rules: &SubjectRules,
    ) -> impl Iterator<Item = Counter> {
        self.counters.iter().filter_map(move |counter| {
            match before.map(|before| MeasuredFrom::of(counter, before, rules)) {
                Some(MeasuredFrom::Value(earlier)) => Some(counter.since(Some(earlier))),
                Some(MeasuredFrom::Zero) | None => Some(counter.since(None)),
                Some(MeasuredFrom::Dip(_) | MeasuredFrom::Unknown) => None,
            }
        })
    }
}
