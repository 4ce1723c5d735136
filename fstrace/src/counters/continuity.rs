//! Tells whether counters ran on since an earlier reading, began anew, or cannot be compared.
//!
//! In doubt, the answer is the one that counts too little: a rate is never inflated.

use std::collections::HashMap;

use super::{Block, source};
use crate::model::{Basis, Counter, Subject};

/// Some releases work a start time out anew for each reading.
pub const START_JITTER_NS: u64 = 1_000_000;
/// Gluster tells its counters' age in whole seconds, and its answer takes a while.
const AGE_SLACK_NS: u64 = 2_000_000_000;

/// A reading that a later one is compared with.
#[derive(Default)]
pub struct Earlier {
    pub blocks: HashMap<Subject, Block>,
    /// When it was taken, on the clock of the blocks' start times.
    pub read_ns: Option<u64>,
    /// It listed all that existed, so whatever it lacks is new.
    pub complete: bool,
}

impl Earlier {
    /// How `block` relates to this reading, which was taken `ago_ns` before it.
    pub fn basis(&self, block: &Block, ago_ns: Option<u64>) -> Basis {
        let young = (block.length_ns.zip(ago_ns))
            .is_some_and(|(age, ago)| age.saturating_add(AGE_SLACK_NS) < ago);
        match self.blocks.get(&block.subject) {
            Some(before) if restarted(before, block, young) => Basis::Zero,
            Some(_) => Basis::Continued,
            None if self.is_new(block, young) => Basis::Zero,
            None => Basis::Baseline,
        }
    }

    fn is_new(&self, block: &Block, young: bool) -> bool {
        let table = block.subject.job_table().and_then(|t| self.blocks.get(&t));
        let would_have_listed = table.map_or(self.complete, |table| !table.partial);
        let table_ns = table.and_then(|table| table.read_ns);
        let read_ns = self.read_ns.into_iter().chain(table_ns).min();
        match block.started_ns.zip(read_ns) {
            // A mount starts its clock a moment before its files appear.
            _ if self.complete && block.subject.job.is_none() && table.is_none() => true,
            Some((started, read)) if same_clock(started, read) => started >= read,
            _ => would_have_listed || (young && block.subject.job.is_none()),
        }
    }
}

/// Whether a time is a date. Lustre 2.15.0 counts from boot, which was never 20 years ago.
pub fn is_date(time_ns: u64) -> bool {
    time_ns > 20 * 365 * 86_400 * 1_000_000_000
}

fn same_clock(a_ns: u64, b_ns: u64) -> bool {
    is_date(a_ns) == is_date(b_ns)
}

fn restarted(before: &Block, now: &Block, young: bool) -> bool {
    if dips(&now.subject) {
        return false;
    }
    let fell = |counter: &Counter| match now.counter(&counter.name) {
        Some(later) => later.fell_from(counter),
        // Counters at zero are left out. So, in Gluster's XML, are those that are never timed.
        None => {
            !now.partial && counter.unit.is_some() && counter.accumulates() && !counter.is_idle()
        }
    };
    if let Some((then, since)) = before.started_ns.zip(now.started_ns) {
        return then.abs_diff(since) > START_JITTER_NS
            || (before.counters.iter()).any(|c| now.counter(&c.name).is_some() && fell(c));
    }
    let age_fell = (before.length_ns.zip(now.length_ns)).is_some_and(|(then, age)| age < then);
    young || age_fell || before.counters.iter().any(fell)
}

/// Whether the source's values can fall for a while without having been cleared: Ceph's manager
/// gives zeros while a rank is late, and Gluster's top lists drop files and take them back.
pub fn dips(subject: &Subject) -> bool {
    [source::CEPH_PERF_STATS, source::GLUSTER_TOP].contains(&subject.source.as_str())
}

/// Where a counter of a subject that ran on is measured from.
pub enum Start<'a> {
    Zero,
    At(&'a Counter),
    /// Its earlier value could not be read.
    Unknown,
}

pub fn start_of<'a>(counter: &Counter, before: &'a Block) -> Start<'a> {
    match before.counter(&counter.name) {
        Some(earlier) if earlier.accumulates() || !counter.accumulates() => Start::At(earlier),
        None if !before.partial => Start::Zero,
        _ => Start::Unknown,
    }
}
