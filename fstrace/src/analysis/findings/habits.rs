//! Takes each workload's calls and waits, and finds those that use the file system in a costly way.

use std::collections::BTreeMap;

use super::evidence::Workload;
use super::{Finding, FindingInputs, FindingKind, MICROSECOND, MILLISECOND, SECOND};
use crate::analysis::Tally;
use crate::fs::diagnosis::{self, WaitRemedy};
use crate::model::{Bucket, Op, OpClass, OpRole, Operation, Row, grow, per_second, share, sum};
use crate::units;

/// A faster call was answered from the client's cache.
const ROUND_TRIP_NS: u64 = 100 * MICROSECOND;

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

const SMALL_BYTES: u64 = 16 * 1024;
const SMALL_CALLS: u64 = 10_000;
const SMALL_NS: u64 = 5 * SECOND;
const SMALL_SHARE: f64 = 0.5;

const STORM_MISSES: u64 = 5_000;
const STORM_SHARE: f64 = 0.6;
const STORM_NS: u64 = SECOND;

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
        true => served(&row.buckets),
        false => 0,
    }
}

/// The calls that were slow enough to have reached a server.
fn served(buckets: &[Bucket]) -> u64 {
    let served = buckets.iter().filter(|it| it.low_ns >= ROUND_TRIP_NS);
    sum(served.map(|bucket| bucket.count))
}

/// What one workload did on all nodes, by operation.
struct Profile<'a> {
    workload: &'a Workload,
    calls: BTreeMap<&'a str, Tally>,
    waits: BTreeMap<&'a str, Tally>,
}

pub fn find(inputs: &FindingInputs) -> Vec<Finding> {
    let mut profiles = BTreeMap::new();
    for (work, tally) in &inputs.evidence.work {
        let workload = &work.workload;
        let profile = profiles.entry(workload).or_insert(Profile {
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
            profile.small_io("read"),
            profile.small_io("write"),
            profile.lookup_storm(),
        ]
    });
    findings.flatten().collect()
}

impl Profile<'_> {
    /// The workload's file system time: its calls, and the waits that lie outside any call.
    fn total_ns(&self) -> u64 {
        let outside = (self.waits.iter()).filter(|(op, _)| Op::new(op).is_outside_calls());
        let all = self.calls.iter().chain(outside);
        sum(all.map(|(_, tally)| tally.total_ns))
    }

    fn finding(&self, kind: FindingKind, weight: u64, text: String) -> Finding {
        Finding::new(kind, weight, [self.workload], text)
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
        let (commonest, _) = ops.max_by_key(|(_, tally)| served(&tally.histogram.buckets()))?;
        let text = format!(
            "{} of a heavy metadata load came from {}: {} calls a second for {}, {commonest} \
             above all. Its processes are in the report --by job,pid,op.",
            units::percent(share(load.calls, load.all_calls)),
            self.workload,
            units::rate(load.per_second()),
            units::duration(load.length_ns),
        );
        Some(self.finding(FindingKind::NoisyJob, load.calls, text))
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
            "{} waits for {what} took {}, which is {} of the file system time of {}. {advice}",
            units::count(waits.count),
            units::duration(waits.total_ns),
            units::percent(part),
            self.workload,
        );
        Some(self.finding(FindingKind::LockContention, waits.total_ns, text))
    }

    fn small_io(&self, op: &str) -> Option<Finding> {
        let calls = self.calls.get(op)?;
        let part = share(calls.total_ns, self.total_ns());
        let is_costly = calls.count >= SMALL_CALLS
            && (1..SMALL_BYTES).contains(&calls.mean_bytes())
            && calls.total_ns >= SMALL_NS
            && part >= SMALL_SHARE
            && calls.median_ns() >= ROUND_TRIP_NS;
        is_costly.then(|| {
            let text = format!(
                "{} {op}s of only {} on average took {}, which is {} of the file system time \
                 of {}. The cache is not absorbing them: use larger buffers, 1 MiB or more.",
                units::count(calls.count),
                units::size(calls.mean_bytes()),
                units::duration(calls.total_ns),
                units::percent(part),
                self.workload,
            );
            self.finding(FindingKind::SmallIo, calls.total_ns, text)
        })
    }

    fn lookup_storm(&self) -> Option<Finding> {
        let of = |role: OpRole, value: fn(&Tally) -> u64| {
            let has_role = |op: &str| diagnosis::operation(op).role == role;
            let calls = self.calls.iter().filter(|(op, _)| has_role(op));
            sum(calls.map(|(_, tally)| value(tally)))
        };
        // A program rightly looks for a name before it creates a file of that name.
        let in_vain = of(OpRole::Lookup, |tally| tally.missing)
            .saturating_sub(of(OpRole::Creation, |tally| tally.count));
        let part = share(in_vain, of(OpRole::Lookup, |tally| tally.count));
        let total_ns = of(OpRole::Lookup, |tally| tally.total_ns);
        (in_vain >= STORM_MISSES && part >= STORM_SHARE && total_ns >= STORM_NS).then(|| {
            let text = format!(
                "{} lookups and opens by {} were for names that do not exist, which is {} of \
                 those that it spent {} on. Look for a long PATH, PYTHONPATH or LD_LIBRARY_PATH \
                 on this file system, or for a loop that waits for a file.",
                units::count(in_vain),
                self.workload,
                units::percent(part),
                units::duration(total_ns),
            );
            self.finding(FindingKind::LookupStorm, in_vain, text)
        })
    }
}
