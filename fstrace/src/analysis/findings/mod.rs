//! Takes a report's sums, and gives a few plain sentences on why the file system is slow.
//! `docs/findings.md` lists every threshold. A false finding is worse than none, so each needs an
//! effect that is large both beside its peers and in itself.

mod errors;
mod evidence;
mod habits;
mod native;
mod outliers;
mod stuck;
#[cfg(test)]
mod tests;
mod victims;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

pub use self::evidence::FindingEvidence;
use self::evidence::Workload;
use super::Blocked;
use crate::model::{CounterRow, Text, grow};
use crate::units;

const MICROSECOND: u64 = 1_000;
const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;

/// The most findings of one kind; the gravest are kept.
const PER_KIND: usize = 5;

/// The gravest kind first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Stuck,
    Errors,
    SlowTarget,
    SlowHost,
    ClientSide,
    LockContention,
    NoisyJob,
    LookupStorm,
    SmallIo,
}

impl FindingKind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Stuck => "stuck",
            Self::Errors => "errors",
            Self::SlowTarget => "slow_target",
            Self::SlowHost => "slow_host",
            Self::ClientSide => "client_side",
            Self::LockContention => "lock_contention",
            Self::NoisyJob => "noisy_job",
            Self::LookupStorm => "lookup_storm",
            Self::SmallIo => "small_io",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// The server that the finding points at.
    pub target: Option<Text>,
    /// The node that the finding points at.
    pub host: Option<Text>,
    /// The jobs that the finding is about, the most affected first.
    pub jobs: Vec<Text>,
    /// May hold names that users chose, so a view must escape it.
    pub text: String,
    /// Orders the findings of one kind.
    #[serde(skip)]
    weight: u64,
}

impl Finding {
    fn new<'a>(
        kind: FindingKind,
        weight: u64,
        workloads: impl IntoIterator<Item = &'a Workload>,
        text: String,
    ) -> Self {
        let jobs = workloads.into_iter().filter_map(Workload::job);
        Self {
            kind,
            target: None,
            host: None,
            jobs: jobs.cloned().collect(),
            text,
            weight,
        }
    }
}

/// All that findings are drawn from.
pub struct FindingInputs<'a> {
    pub evidence: &'a FindingEvidence,
    /// The calls in flight at the end, in every layer.
    pub in_flight: &'a [Blocked],
    /// The native counters.
    pub stats: &'a [CounterRow],
    pub duration_ns: u64,
    /// A filter hides other owners or operations.
    pub is_narrowed: bool,
}

pub fn find(inputs: &FindingInputs) -> Vec<Finding> {
    let mut findings = [
        Vec::from_iter(stuck::find(inputs)),
        errors::find(inputs),
        outliers::slow_target(inputs),
        outliers::slow_host(inputs),
        habits::find(inputs),
        native::slow_target(inputs),
        native::client_side(inputs),
    ]
    .concat();
    let is_same = |a: &Finding, b: &Finding| a.kind == b.kind && a.jobs == b.jobs;
    let is_new = |noisy: &Finding| !findings.iter().any(|found| is_same(found, noisy));
    findings.extend(native::noisy_job(inputs).filter(is_new));
    findings.sort_by(|a, b| (a.kind, b.weight, &a.text).cmp(&(b.kind, a.weight, &b.text)));
    let kinds = findings.chunk_by(|a, b| a.kind == b.kind);
    let worst = kinds.flat_map(|kind| kind.iter().take(PER_KIND));
    worst.cloned().collect()
}

/// The keys, the one with the greatest sum first.
fn ranked<K: Ord>(amounts: impl IntoIterator<Item = (K, u64)>) -> Vec<K> {
    let mut sums = BTreeMap::<K, u64>::new();
    for (key, amount) in amounts {
        grow(sums.entry(key).or_default(), amount);
    }
    let sums = sums.into_iter().sorted_by_key(|(_, sum)| Reverse(*sum));
    sums.map(|(key, _)| key).collect()
}

fn names(items: &[impl ToString]) -> String {
    units::listed(&items.iter().map(ToString::to_string).collect_vec(), 3)
}
