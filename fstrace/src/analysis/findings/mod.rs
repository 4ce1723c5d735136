//! A few plain sentences on why it is slow. `docs/findings.md` lists every threshold.
//!
//! A false finding is worse than none, so each needs an effect that is both large
//! beside its peers and large in itself.

mod evidence;
mod faults;
mod habits;
mod native;
mod outliers;
#[cfg(test)]
mod tests;
mod victims;

use serde::Serialize;

pub use self::evidence::FindingEvidence;
use self::evidence::Workload;
use super::Blocked;
use crate::model::{CounterRow, Text};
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
    /// The server that it points at.
    pub target: Option<Text>,
    /// The node that it points at.
    pub host: Option<Text>,
    /// The jobs that it is about, the most affected first.
    pub jobs: Vec<Text>,
    /// Holds users' text.
    pub text: String,
    /// Orders the findings of one kind.
    #[serde(skip)]
    weight: u64,
}

impl Finding {
    fn new(kind: FindingKind, weight: u64, parties: &[&Workload], text: String) -> Self {
        let jobs = parties
            .iter()
            .filter_map(|party| party.job().cloned())
            .collect();
        Self {
            kind,
            target: None,
            host: None,
            jobs,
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
        faults::stuck(inputs),
        faults::errors(inputs),
        outliers::slow_target(inputs),
        outliers::slow_host(inputs),
        habits::find(inputs),
        native::slow_target(inputs),
        native::client_side(inputs),
    ]
    .concat();
    let is_new = |noisy: &Finding| {
        findings
            .iter()
            .all(|found| (found.kind, &found.jobs) != (noisy.kind, &noisy.jobs))
    };
    findings.extend(native::noisy_job(inputs).filter(is_new));
    findings.sort_by(|a, b| (a.kind, b.weight, &a.text).cmp(&(b.kind, a.weight, &b.text)));
    let kinds = findings.chunk_by(|a, b| a.kind == b.kind);
    kinds
        .flat_map(|kind| kind.iter().take(PER_KIND))
        .cloned()
        .collect()
}

/// The keys, the one with the greatest sum first.
fn ranked<K: Ord>(amounts: impl IntoIterator<Item = (K, u64)>) -> Vec<K> {
    let mut sums = std::collections::BTreeMap::<K, u64>::new();
    for (key, amount) in amounts {
        crate::model::grow(sums.entry(key).or_default(), amount);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, sum)| std::cmp::Reverse(*sum));
    sums.into_iter().map(|(key, _)| key).collect()
}

fn names(items: &[impl ToString]) -> String {
    units::listed(
        &items.iter().map(ToString::to_string).collect::<Vec<_>>(),
        3,
    )
}
