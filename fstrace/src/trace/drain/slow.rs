//! Takes the slow calls that the probes have queued, and gives those that an interval lists.

use std::cmp::Reverse;
use std::collections::HashMap;

use fstrace_common::count::{self, SLOW_PER_DOUBLING};

use super::NodeState;
use super::path::DentryNames;
use crate::model::{Filter, Layer, Op, Owner, SlowCall, Text, Verdict};
use crate::trace::blocked::{BlockedCallNotes, CallId};
use crate::trace::operation::{layer_of, outcome_of};

/// The probes are sure to queue this many of the slowest calls.
const MOST_PER_INTERVAL: usize = SLOW_PER_DOUBLING as usize;
/// Each job has this many of its slow calls listed, however much slower other jobs' calls are.
const PER_JOB: usize = 8;
const MOST_JOBS: usize = 128;

#[derive(Default)]
pub struct SlowCalls(Vec<(SlowCallTraits, SlowCall)>);

/// What may get a call listed when its duration alone does not.
#[derive(Clone, Debug, PartialEq)]
struct SlowCallTraits {
    job: Option<Text>,
    passes_filter: bool,
}

impl SlowCallTraits {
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
    /// `wall_offset_ns` is how far the wall clock is ahead of the monotonic one.
    pub fn add(
        &mut self,
        mut queued: Vec<count::SlowCall>,
        wall_offset_ns: u64,
        filter: &Filter,
        blocked: &BlockedCallNotes,
        node: &mut NodeState,
    ) {
        queued.sort_unstable_by_key(|slow| Reverse(slow.duration_ns));
        let mut quotas = SlowCallQuotas::default();
        for slow in &queued {
            let op = node.op_of(&slow.call);
            let owner = node.owners.peek(slow.call.owner);
            let traits = SlowCallTraits::new(owner, layer_of(&slow.call), &op, filter);
            if quotas.take(&traits) {
                let call = describe(slow, wall_offset_ns, blocked, node);
                self.0.extend(call.map(|call| (traits, call)));
            }
        }
        self.trim();
    }

    /// Adds a wait that only stacks showed.
    pub fn add_stalled(&mut self, owner: &Owner, call: SlowCall, filter: &Filter) {
        self.0.push((
            SlowCallTraits::new(owner, call.layer, &call.op, filter),
            call,
        ));
    }

    fn trim(&mut self) {
        self.0.sort_by_key(|(_, slow)| Reverse(slow.duration_ns));
        let mut quotas = SlowCallQuotas::default();
        self.0.retain(|(traits, _)| quotas.take(traits));
    }

    /// Takes out the calls to be listed, in the order in which they began.
    pub fn take(&mut self) -> Vec<SlowCall> {
        self.trim();
        self.0.sort_by_key(|(_, slow)| slow.start_ns);
        self.0.drain(..).map(|(_, slow)| slow).collect()
    }
}

/// Decides which slow calls are listed. They must be offered in turn, the slowest first.
#[derive(Default)]
struct SlowCallQuotas {
    asked: usize,
    passed_filter: usize,
    by_job: HashMap<Text, usize>,
}

impl SlowCallQuotas {
    fn take(&mut self, traits: &SlowCallTraits) -> bool {
        self.asked += 1;
        self.passed_filter += usize::from(traits.passes_filter);
        let has_room = self.by_job.len() < MOST_JOBS;
        let job = (traits.job.clone()).filter(|job| has_room || self.by_job.contains_key(job));
        let of_job = job.map(|job| {
            *self
                .by_job
                .entry(job)
                .and_modify(|it| *it += 1)
                .or_insert(1)
        });
        self.asked <= MOST_PER_INTERVAL
            || traits.passes_filter && self.passed_filter <= MOST_PER_INTERVAL
            || of_job.is_some_and(|count| count <= PER_JOB)
    }
}

fn describe(
    slow: &count::SlowCall,
    wall_offset_ns: u64,
    blocked: &BlockedCallNotes,
    node: &mut NodeState,
) -> Option<SlowCall> {
    let named = node.call(&slow.call)?;
    let path = DentryNames::of_path(&slow.path).map(|names| node.path(&names, slow.call.mount));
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
        let mut quotas = SlowCallQuotas::default();
        let mut kept = |job: &str, passes_filter| {
            let traits = SlowCallTraits {
                job: Some(job.into()),
                passes_filter,
            };
            (0..500).filter(|_| quotas.take(&traits)).count()
        };
        assert_eq!(kept("slowest", false), MOST_PER_INTERVAL);
        assert_eq!(kept("other", false), PER_JOB);
        assert_eq!(kept("wanted", true), MOST_PER_INTERVAL);
    }
}
