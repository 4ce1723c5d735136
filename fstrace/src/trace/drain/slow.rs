//! An interval's slow calls.

use std::cmp::Reverse;
use std::collections::HashMap;

use fstrace_common::count::{self, SLOW_PER_DOUBLING};

use super::namer::Namer;
use super::path::Names;
use crate::model::{Filter, Layer, Op, Owner, SlowCall, Text, Verdict};
use crate::trace::blocked::{Blocked, CallId};
use crate::trace::operation::{layer_of, op_of, outcome_of};

/// As many as the probes are sure to queue.
const MOST_PER_INTERVAL: usize = SLOW_PER_DOUBLING as usize;
/// Each job keeps this many, however much slower the others are.
const PER_JOB: usize = 8;
const MOST_JOBS: usize = 128;

#[derive(Default)]
pub struct SlowCalls(Vec<(Claim, SlowCall)>);

/// What may earn a call a place that its duration alone does not.
#[derive(Clone, Debug, PartialEq)]
struct Claim {
    job: Option<Text>,
    passes_filter: bool,
}

impl Claim {
    fn new(owner: &Owner, layer: Layer, op: &Op, filter: &Filter) -> Self {
        Self {
            job: owner.job.clone(),
            passes_filter: filter.judge_owner(owner) != Verdict::No
                && filter.layers.admits(&layer)
                && filter.ops.admits(op),
        }
    }
}

impl SlowCalls {
    /// `wall_offset_ns` is what the wall clock is ahead of the probes'.
    pub fn add(
        &mut self,
        mut queued: Vec<count::SlowCall>,
        wall_offset_ns: u64,
        filter: &Filter,
        blocked: &Blocked,
        namer: &mut Namer,
    ) {
        queued.sort_unstable_by_key(|slow| Reverse(slow.duration_ns));
        let mut places = Places::default();
        for slow in &queued {
            let owner = namer.owners.peek(slow.call.owner);
            let claim = Claim::new(owner, layer_of(&slow.call), &op_of(&slow.call), filter);
            if places.take(&claim) {
                let call = describe(slow, wall_offset_ns, blocked, namer);
                self.0.extend(call.map(|call| (claim, call)));
            }
        }
        self.trim();
    }

    /// Adds a wait that only stacks showed.
    pub fn add_stalled(&mut self, owner: &Owner, call: SlowCall, filter: &Filter) {
        self.0
            .push((Claim::new(owner, call.layer, &call.op, filter), call));
    }

    fn trim(&mut self) {
        self.0.sort_by_key(|(_, slow)| Reverse(slow.duration_ns));
        let mut places = Places::default();
        self.0.retain(|(claim, _)| places.take(claim));
    }

    /// In the order in which they began.
    pub fn take(&mut self) -> Vec<SlowCall> {
        self.trim();
        self.0.sort_by_key(|(_, slow)| slow.start_ns);
        self.0.drain(..).map(|(_, slow)| slow).collect()
    }
}

/// Calls ask for a place in turn, the slowest first.
#[derive(Default)]
struct Places {
    asked: usize,
    passed_filter: usize,
    by_job: HashMap<Text, usize>,
}

impl Places {
    fn take(&mut self, claim: &Claim) -> bool {
        self.asked += 1;
        self.passed_filter += usize::from(claim.passes_filter);
        let has_room = self.by_job.len() < MOST_JOBS;
        let job = (claim.job.clone()).filter(|job| has_room || self.by_job.contains_key(job));
        let of_job = job.map(|job| {
            *self
                .by_job
                .entry(job)
                .and_modify(|it| *it += 1)
                .or_insert(1)
        });
        self.asked <= MOST_PER_INTERVAL
            || claim.passes_filter && self.passed_filter <= MOST_PER_INTERVAL
            || of_job.is_some_and(|count| count <= PER_JOB)
    }
}

fn describe(
    slow: &count::SlowCall,
    wall_offset_ns: u64,
    blocked: &Blocked,
    namer: &mut Namer,
) -> Option<SlowCall> {
    let named = namer.call(&slow.call)?;
    let path = Names::of_slow_call(slow)
        .map(|names| names.under(&namer.mounts.resolve(slow.call.mount, namer.journal).places));
    let (tid, start_ns) = (slow.tid, slow.start_ns);
    let note = blocked.note_of(CallId { tid, start_ns }).cloned();
    let note = note.unwrap_or_default();
    Some(SlowCall {
        owner: named.owner,
        mount: named.mount,
        layer: named.layer,
        op: named.op,
        tid: Some(slow.tid).filter(|tid| *tid != 0),
        start_ns: slow.start_ns.wrapping_add(wall_offset_ns),
        duration_ns: slow.duration_ns,
        at_least: false,
        bytes: slow.bytes,
        outcome: outcome_of(&slow.call),
        target: named.target.or(note.target),
        path_shortened: note.path.is_none() && path.as_ref().is_some_and(|path| path.shortened),
        path: note.path.or(path.map(|path| path.text)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slower_job_takes_no_place_from_another_or_from_the_filter() {
        let mut places = Places::default();
        let mut kept = |job: &str, passes_filter| {
            let claim = Claim {
                job: Some(job.into()),
                passes_filter,
            };
            (0..500).filter(|_| places.take(&claim)).count()
        };
        assert_eq!(kept("slowest", false), MOST_PER_INTERVAL);
        assert_eq!(kept("other", false), PER_JOB);
        assert_eq!(kept("wanted", true), MOST_PER_INTERVAL);
    }
}
