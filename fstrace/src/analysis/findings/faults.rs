//! Findings of things that are broken: calls that hang, and calls that fail.

use std::collections::{BTreeMap, HashSet};

use super::evidence::Workload;
use super::{Finding, FindingInputs, FindingKind, SECOND, names, ranked};
use crate::analysis::Blocked;
use crate::fs::diagnosis;
use crate::model::{Layer, Op, Row, Text, grow, sum};
use crate::units;

pub const STUCK_NS: u64 = 3 * SECOND;
const BURST_ERRORS: u64 = 10;
/// A burst of errors lies within two adjacent slots of this length.
const SLOT_NS: u64 = 30 * SECOND;

/// Errors that tell of the file system, not of a program that tries things out.
const REAL_ERRORS: [&str; 15] = [
    "EIO",
    "ENOSPC",
    "EDQUOT",
    "ESTALE",
    "EROFS",
    "ENOMEM",
    "ENOTCONN",
    "ESHUTDOWN",
    "ETIMEDOUT",
    "ECONNABORTED",
    "ECONNREFUSED",
    "ECONNRESET",
    "EHOSTDOWN",
    "EHOSTUNREACH",
    "EREMOTEIO",
];

/// The calls that were stuck at one moment.
pub struct StuckCalls {
    calls: u64,
    oldest: Blocked,
    ops: Vec<Op>,
    parties: Vec<Workload>,
    targets: Vec<Text>,
    /// The parties whose calls are known to wait for `targets`.
    tied: Vec<Workload>,
    hosts: Vec<Text>,
}

impl StuckCalls {
    pub fn among(in_flight: &[Blocked]) -> Option<Self> {
        fn thread(call: &Blocked) -> Option<(&Text, u32)> {
            Some((&call.caller.host, call.caller.tid?))
        }
        let mut stuck: Vec<_> = in_flight
            .iter()
            .filter(|call| call.age_ns >= STUCK_NS)
            .collect();
        // A program that waits for another's file lock does so by choice, in every layer.
        let lockers = stuck.iter().filter(|call| is_file_lock(call));
        let lockers: HashSet<_> = lockers.filter_map(|call| thread(call)).collect();
        stuck.retain(|call| {
            !is_file_lock(call) && thread(call).is_none_or(|thread| !lockers.contains(&thread))
        });
        let party = |call: &Blocked| {
            Workload::new(
                &call.caller.job,
                &call.caller.comm,
                call.caller.unattributed,
            )
        };
        let named = || {
            stuck
                .iter()
                .filter_map(|call| Some((call, call.target.clone()?)))
        };
        let targets = ranked(named().map(|(_, target)| (target, 1)));
        let tied = ranked(named().map(|(call, _)| (party(call), 1)));

        // One call shows in several layers. The topmost stands for it.
        stuck.sort_by_key(|call| call.layer);
        let topmost = stuck.first()?.layer;
        let mut layers = BTreeMap::new();
        stuck.retain(|call| match thread(call) {
            Some(thread) => *layers.entry(thread).or_insert(call.layer) == call.layer,
            None => call.layer == topmost,
        });
        Some(Self {
            calls: stuck.len() as u64,
            oldest: (*stuck.iter().max_by_key(|call| call.age_ns)?).clone(),
            ops: ranked(stuck.iter().map(|call| (call.op.clone(), 1))),
            parties: ranked(stuck.iter().map(|call| (party(call), 1))),
            targets,
            tied,
            hosts: ranked(stuck.iter().map(|call| (call.caller.host.clone(), 1))),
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
        let mut text = format!(
            "{} ({}) of {} {state} on {}, the oldest for {}{}",
            units::counted(self.calls, "call"),
            names(&self.ops),
            names(&self.parties),
            names(&self.hosts),
            if oldest.at_least || has_ended {
                "at least "
            } else {
                ""
            },
            units::duration(oldest.age_ns),
        );
        if let Some(path) = &oldest.path {
            text += &format!(" on {path}");
        }
        text += &match &self.targets[..] {
            [] if has_ended => ". The slow calls tell when.".to_owned(),
            [] => ". Run `fstrace blocked --stack` there to see what for.".to_owned(),
            targets if self.parties.iter().all(|party| self.tied.contains(party)) => {
                format!(". Look at {}, which had not answered.", names(targets))
            }
            targets => format!(
                ". Look at {}, which had not answered {}; what the others waited for is not known.",
                names(targets),
                names(&self.tied),
            ),
        };
        let parties: Vec<_> = self.parties.iter().collect();
        Finding {
            target: self.targets.first().cloned(),
            host: self
                .hosts
                .first()
                .filter(|_| self.hosts.len() == 1)
                .cloned(),
            ..Finding::new(FindingKind::Stuck, self.calls, &parties, text)
        }
    }
}

fn is_file_lock(call: &Blocked) -> bool {
    // The `wait` layer's own `lock` is the file system's, which no program chose to wait for.
    (call.layer != Layer::Wait || call.op.stalled_in().is_some())
        && diagnosis::is_file_lock(&call.op)
}

pub fn stuck(inputs: &FindingInputs) -> Vec<Finding> {
    let now = StuckCalls::among(inputs.in_flight).map(|stall| stall.finding(false));
    let before = || Some(inputs.evidence.worst_stall.as_ref()?.finding(true));
    now.or_else(before).into_iter().collect()
}

pub fn is_real_error(errno: &str) -> bool {
    REAL_ERRORS.contains(&errno)
}

/// The failures with one errno.
#[derive(Default)]
pub struct Errors {
    by_slot: BTreeMap<u64, u64>,
    by_party: BTreeMap<Workload, u64>,
    by_op: BTreeMap<Op, u64>,
}

impl Errors {
    pub fn add(&mut self, party: &Workload, time_ns: u64, row: &Row) {
        grow(
            self.by_slot.entry(time_ns / SLOT_NS).or_default(),
            row.count,
        );
        grow(self.by_party.entry(party.clone()).or_default(), row.count);
        grow(self.by_op.entry(row.op.clone()).or_default(), row.count);
    }

    fn has_burst(&self) -> bool {
        let from = |slot: u64| sum(self.by_slot.range(slot..=slot + 1).map(|(_, count)| *count));
        self.by_slot.keys().any(|slot| from(*slot) >= BURST_ERRORS)
    }
}

pub fn errors(inputs: &FindingInputs) -> Vec<Finding> {
    let bursts = inputs
        .evidence
        .errors
        .iter()
        .filter(|(_, errors)| errors.has_burst());
    let finding = |(errno, errors): (&Text, &Errors)| {
        let count = sum(errors.by_op.values().copied());
        let parties = ranked(errors.by_party.iter().map(|(party, count)| (party, *count)));
        let ops = ranked(errors.by_op.iter().map(|(op, count)| (op, *count)));
        let advice = match errno.as_str() {
            "EDQUOT" => "Check their quotas of space and of files.",
            "ENOSPC" => "Check each server's free space and inodes: one full server is enough.",
            "ESTALE" => "Look for another node that removes files in use, or for an eviction.",
            _ => "Look in the kernel's log for an eviction, or for a server that is down.",
        };
        let text = format!(
            "{} ({}) of {} failed with {errno}. {advice}",
            units::counted(count, "call"),
            names(&ops),
            names(&parties),
        );
        Finding::new(FindingKind::Errors, count, &parties, text)
    };
    bursts.map(finding).collect()
}
