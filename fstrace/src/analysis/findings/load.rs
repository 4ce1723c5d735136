//! Takes each workload's calls and waits, and finds those that load the servers or wait for locks.

use std::collections::BTreeMap;

use super::{Cost, Finding, FindingInputs, FindingKind, MICROSECOND, MILLISECOND, SECOND};
use crate::analysis::{Tally, Workload};
use crate::fs::diagnosis::{self, WaitRemedy};
use crate::model::{Bucket, Op, OpClass, OpRole, Operation, Row, grow, per_second, share, sum};
use crate::units;

/// A faster call was answered from the client's cache.
pub const ROUND_TRIP_NS: u64 = 100 * MICROSECOND;

pub const NOISY_ON_A_NODE_PER_SECOND: f64 = 2_000.0;
const NOISY_IN_ALL_PER_SECOND: f64 = 10_000.0;
pub const NOISY_SHARE: f64 = 0.7;
pub const NOISY_FOR_NS: u64 = 5 * SECOND;

/// The one contended wait that is the kernel's own, on any file system.
const DIRECTORY_LOCK: WaitRemedy = WaitRemedy {
    wait: "dir_lock",
    waits_for: "the kernel's lock of a directory",
    advice: "One slow call there holds up all others: look at the metadata server, \
             or spread the files over more directories.",
};
const CONTENDED_NS: u64 = 5 * SECOND;
const CONTENDED_SHARE: f64 = 0.5;
const CONTENDED_MEAN_NS: u64 = 10 * MILLISECOND;

/// A workload's metadata calls among everyone's.
#[derive(Clone, Copy, Default)]
pub struct MetadataLoad {
    pub calls: u64,
    pub all_calls: u64,
    pub length_ns: u64,
}

impl MetadataLoad {
    pub fn is_noisy(self) -> bool {
        self.per_second() >= NOISY_ON_A_NODE_PER_SECOND
            && share(self.calls, self.all_calls) >= NOISY_SHARE
    }

    pub fn extend(&mut self, more: Self) {
        grow(&mut self.calls, more.calls);
        grow(&mut self.all_calls, more.all_calls);
        grow(&mut self.length_ns, more.length_ns);
    }

    fn per_second(self) -> f64 {
        per_second(self.calls, self.length_ns).unwrap_or(0.0)
    }
}

/// Whether an operation of the top layer is work for a metadata server.
fn is_metadata(op: &str) -> bool {
    let Operation { class, role, .. } = diagnosis::operation(op);
    class != OpClass::Data && !matches!(role, OpRole::Control | OpRole::FileLock)
}

pub fn served_metadata_calls(row: &Row) -> u64 {
    match is_metadata(row.op.as_str()) {
        true => served_calls(&row.buckets),
        false => 0,
    }
}

/// The calls that were slow enough to have reached a server.
pub fn served_calls(buckets: &[Bucket]) -> u64 {
    let served = buckets.iter().filter(|it| it.low_ns >= ROUND_TRIP_NS);
    sum(served.map(|bucket| bucket.count))
}

/// What one workload did on all nodes, by operation.
struct Operations<'a> {
    workload: &'a Workload,
    calls: BTreeMap<&'a str, Tally>,
    waits: BTreeMap<&'a str, Tally>,
}

pub fn find(inputs: &FindingInputs) -> Vec<Finding> {
    let mut profiles = BTreeMap::new();
    for (work, tally) in inputs.evidence.work() {
        let workload = &work.workload;
        let profile = profiles.entry(workload).or_insert(Operations {
            workload,
            calls: BTreeMap::new(),
            waits: BTreeMap::new(),
        });
        let tallies = match work.is_wait {
            true => &mut profile.waits,
            false => &mut profile.calls,
        };
        tallies.entry(work.op.as_str()).or_default().merge(tally);
    }
    let all_calls = sum(inputs.evidence.metadata.values().copied());
    profiles.retain(|workload, _| workload.is_job_or_program());
    let findings = profiles.values().flat_map(|profile| {
        [
            profile.noisy_job(inputs, all_calls),
            profile.lock_contention(),
        ]
    });
    findings.flatten().collect()
}

impl Operations<'_> {
    /// The workload's file system time: its calls, and the waits that lie outside any call.
    fn total_ns(&self) -> u64 {
        let outside = (self.waits.iter()).filter(|(op, _)| Op::new(op).is_outside_calls());
        let all = self.calls.iter().chain(outside);
        sum(all.map(|(_, tally)| tally.total_ns))
    }

    fn noisy_job(&self, inputs: &FindingInputs, all_calls: u64) -> Option<Finding> {
        let evidence = Some(inputs.evidence).filter(|_| !inputs.is_narrowed)?;
        let overall = MetadataLoad {
            calls: *evidence.metadata.get(self.workload)?,
            all_calls,
            length_ns: inputs.duration_ns,
        };
        let burst = evidence.bursts.get(self.workload).copied();
        let overall = Some(overall).filter(|load| load.per_second() >= NOISY_IN_ALL_PER_SECOND);
        let mut loads = overall.into_iter().chain(burst);
        let load = loads.find(|load| load.is_noisy() && load.length_ns >= NOISY_FOR_NS)?;
        let ops = self.calls.iter().filter(|(op, _)| is_metadata(op));
        let cost = Cost::new(self.workload, sum(ops.clone().map(|(_, it)| it.total_ns)));
        let (commonest, _) =
            ops.max_by_key(|(_, tally)| served_calls(&tally.histogram.buckets()))?;
        let text = format!(
            "{} of a heavy metadata load came from {}: {} calls a second for {}, {commonest} \
             above all.",
            units::percent(share(load.calls, load.all_calls)),
            self.workload,
            units::rate(load.per_second()),
            units::duration(load.length_ns),
        );
        let advice = "Its processes are in the report --by job,pid,op.";
        Some(Finding {
            weight: load.calls,
            ..Finding::new(FindingKind::NoisyJob, vec![cost], text, advice)
        })
    }

    fn lock_contention(&self) -> Option<Finding> {
        let locks = self.waits.iter().filter_map(|(op, waits)| {
            let known = diagnosis::all_rules().flat_map(|rules| rules.contended_waits);
            let remedy = known.chain([&DIRECTORY_LOCK]).find(|it| it.wait == *op)?;
            Some((remedy, waits))
        });
        let (remedy, waits) = locks.max_by_key(|(_, tally)| tally.total_ns)?;
        let part = share(waits.total_ns, self.total_ns().max(waits.total_ns));
        if waits.total_ns < CONTENDED_NS
            || part < CONTENDED_SHARE
            || waits.mean_ns() < CONTENDED_MEAN_NS
        {
            return None;
        }
        let (what, advice) = (remedy.waits_for, remedy.advice);
        let text = format!(
            "{} waits for {what} took {}, which is {} of the file system time of {}.",
            units::count(waits.count),
            units::duration(waits.total_ns),
            units::percent(part),
            self.workload,
        );
        let costs = vec![Cost::new(self.workload, waits.total_ns)];
        Some(Finding::new(
            FindingKind::LockContention,
            costs,
            text,
            advice,
        ))
    }
}
