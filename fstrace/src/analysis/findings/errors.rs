//! Takes the calls that failed, and finds bursts of errors that point at the file system.

use std::collections::BTreeMap;

use super::{Cost, Finding, FindingInputs, FindingKind, SECOND, names, ranked};
use crate::analysis::Workload;
use crate::model::{Op, Row, Text, grow, sum};
use crate::units;

const BURST_ERRORS: u64 = 10;
/// A burst of errors lies within two adjacent slots of this length.
const SLOT_NS: u64 = 30 * SECOND;

/// Errors that tell of the file system, not of a program that tries things out.
pub const REAL_ERRORS: [&str; 15] = [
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

/// The failures with one errno.
#[derive(Default)]
pub struct Errors {
    by_slot: BTreeMap<u64, u64>,
    by_workload: BTreeMap<Workload, u64>,
    time_by_workload: BTreeMap<Workload, u64>,
    by_op: BTreeMap<Op, u64>,
}

impl Errors {
    pub fn add(&mut self, workload: &Workload, time_ns: u64, row: &Row) {
        let slot = time_ns / SLOT_NS;
        grow(self.by_slot.entry(slot).or_default(), row.count);
        grow(
            self.by_workload.entry(workload.clone()).or_default(),
            row.count,
        );
        let time_ns = self.time_by_workload.entry(workload.clone()).or_default();
        grow(time_ns, row.total_ns);
        grow(self.by_op.entry(row.op.clone()).or_default(), row.count);
    }

    fn has_burst(&self) -> bool {
        let from = |slot: u64| sum(self.by_slot.range(slot..=slot + 1).map(|(_, count)| *count));
        self.by_slot.keys().any(|slot| from(*slot) >= BURST_ERRORS)
    }
}

pub fn find(inputs: &FindingInputs) -> Vec<Finding> {
    let by_errno = inputs.evidence.errors.iter();
    let bursts = by_errno.filter(|(_, errors)| errors.has_burst());
    let finding = |(errno, errors): (&Text, &Errors)| {
        let count = sum(errors.by_op.values().copied());
        let workloads = ranked(errors.by_workload.clone());
        let ops = ranked(errors.by_op.clone());
        let advice = match errno.as_str() {
            "EDQUOT" => "Check their quotas of space and of files.",
            "ENOSPC" => "Check each server's free space and inodes: one full server is enough.",
            "ESTALE" => "Look for another node that removes files in use, or for an eviction.",
            _ => "Look in the kernel's log for an eviction, or for a server that is down.",
        };
        let text = format!(
            "{} ({}) of {} failed with {errno}.",
            units::counted(count, "call"),
            names(&ops),
            names(&workloads),
        );
        let cost = |workload| Cost::new(workload, errors.time_by_workload[workload]);
        let costs = workloads.iter().map(cost).collect();
        Finding {
            weight: count,
            ..Finding::new(FindingKind::Errors, costs, text, advice)
        }
    };
    bursts.map(finding).collect()
}
