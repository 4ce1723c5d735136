//! Takes the calls in flight, and finds those that hang, with the servers that they wait for.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::{Cost, Finding, FindingInputs, FindingKind, SECOND, names, ranked};
use crate::analysis::{Blocked, Workload};
use crate::fs::diagnosis;
use crate::model::{Layer, Op, Text, sum};
use crate::units;

pub const STUCK_NS: u64 = 3 * SECOND;

/// The calls that were stuck at one moment.
pub struct StuckCalls {
    calls: u64,
    oldest: Blocked,
    ops: Vec<Op>,
    workloads: Vec<Workload>,
    costs: Vec<Cost>,
    targets: Vec<Text>,
    /// The workloads whose calls are known to wait for `targets`.
    tied: Vec<Workload>,
    hosts: Vec<Text>,
}

impl StuckCalls {
    pub fn among(in_flight: &[Blocked]) -> Option<Self> {
        fn thread(call: &Blocked) -> Option<(&Text, u32)> {
            Some((&call.caller.host, call.caller.tid?))
        }
        let mut stuck = Vec::from_iter(in_flight.iter().filter(|call| call.age_ns >= STUCK_NS));
        // A program that waits for another's file lock does so by choice, in every layer.
        let lockers = stuck.iter().filter(|call| is_file_lock(call));
        let lockers: HashSet<_> = lockers.filter_map(|call| thread(call)).collect();
        stuck.retain(|call| {
            !is_file_lock(call) && thread(call).is_none_or(|thread| !lockers.contains(&thread))
        });
        let workload = |Blocked { caller, .. }: &Blocked| {
            Workload::new(&caller.job, &caller.comm, caller.unattributed)
        };
        let with_target = stuck.iter().filter(|call| call.target.is_some());
        let tied = commonest_first(with_target.map(|call| workload(call)));
        let targets = commonest_first(stuck.iter().filter_map(|call| call.target.clone()));

        // One call shows in several layers. The topmost stands for it.
        stuck.sort_by_key(|call| call.layer);
        let topmost = stuck.first()?.layer;
        let mut layers = BTreeMap::new();
        stuck.retain(|call| match thread(call) {
            Some(thread) => *layers.entry(thread).or_insert(call.layer) == call.layer,
            None => call.layer == topmost,
        });
        let workloads = commonest_first(stuck.iter().map(|call| workload(call)));
        let ages = stuck.iter().map(|call| (workload(call), call.age_ns));
        let ages = ages.into_group_map();
        let cost = |it| Cost::new(it, sum(ages[it].iter().copied()));
        Some(Self {
            costs: workloads.iter().map(cost).collect(),
            calls: stuck.len() as u64,
            oldest: (*stuck.iter().max_by_key(|call| call.age_ns)?).clone(),
            ops: commonest_first(stuck.iter().map(|call| call.op.clone())),
            workloads,
            targets,
            tied,
            hosts: commonest_first(stuck.iter().map(|call| call.caller.host.clone())),
        })
    }

    pub fn is_worse_than(&self, other: &Self) -> bool {
        (self.calls, self.oldest.age_ns) > (other.calls, other.oldest.age_ns)
    }

    fn finding(&self, has_ended: bool) -> Finding {
        let oldest = &self.oldest;
        let state = match (has_ended, self.calls) {
            (false, 1) => "is still blocked",
            (false, _) => "are still blocked",
            (true, 1) => "was blocked for a time",
            (true, _) => "were blocked for a time",
        };
        let is_lower_bound = oldest.at_least || has_ended;
        let mut text = format!(
            "{} ({}) of {} {state} on {}, the oldest for {}{}",
            units::counted(self.calls, "call"),
            names(&self.ops),
            names(&self.workloads),
            names(&self.hosts),
            if is_lower_bound { "at least " } else { "" },
            units::duration(oldest.age_ns),
        );
        if let Some(path) = &oldest.path {
            text += &format!(" on {path}");
        }
        let advice = match &self.targets[..] {
            [] if has_ended => "The slow calls tell when.".to_owned(),
            [] => "Run `fstrace blocked --stack` there to see what for.".to_owned(),
            targets
                if self
                    .workloads
                    .iter()
                    .all(|workload| self.tied.contains(workload)) =>
            {
                format!("Look at {}, which had not answered.", names(targets))
            }
            targets => format!(
                "Look at {}, which had not answered {}; what the others waited for is not known.",
                names(targets),
                names(&self.tied),
            ),
        };
        Finding {
            target: self.targets.first().cloned(),
            host: self.hosts.iter().exactly_one().ok().cloned(),
            file: oldest.path.as_ref().map(Text::from),
            weight: self.calls,
            ..Finding::new(FindingKind::Stuck, self.costs.clone(), text + ".", &advice)
        }
    }
}

fn commonest_first<K: Ord>(keys: impl Iterator<Item = K>) -> Vec<K> {
    ranked(keys.map(|key| (key, 1)))
}

fn is_file_lock(call: &Blocked) -> bool {
    // The `wait` layer's own `lock` is the file system's, which no program chose to wait for.
    (call.layer != Layer::Wait || call.op.stalled_in().is_some())
        && diagnosis::is_file_lock(&call.op)
}

/// The calls that are stuck now, or else the worst stall that has ended.
pub fn find(inputs: &FindingInputs) -> Option<Finding> {
    let now = StuckCalls::among(inputs.in_flight).map(|stall| stall.finding(false));
    let before = || Some(inputs.evidence.worst_stall.as_ref()?.finding(true));
    now.or_else(before)
}
