//! Takes a report's sums, and gives a few plain sentences on why the file system is slow.
//! `docs/findings.md` lists every threshold. A false finding is worse than none, so each needs an
//! effect that is large both beside its peers and in itself.

mod errors;
mod evidence;
mod habits;
mod load;
mod native;
mod outliers;
mod slowdown;
mod stuck;
#[cfg(test)]
mod tests;
mod victims;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::Serialize;

pub use self::errors::REAL_ERRORS;
pub use self::evidence::FindingEvidence;
pub use self::load::{ROUND_TRIP_NS, served_calls};
pub use self::slowdown::SlowdownFacts;
pub use self::stuck::STUCK_NS;
use super::contention::Slowdown;
use super::usage::Profile;
use super::{Blocked, Workload};
use crate::model::{CounterRow, Op, Text, grow, sum};
use crate::units;

const MICROSECOND: u64 = 1_000;
const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;

/// The most findings of one kind; the gravest are kept.
const PER_KIND: usize = 5;

/// The gravest kind first. From `LookupStorm` on they are habits, which only their cost ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Stuck,
    Errors,
    Interference,
    SlowTarget,
    Slowdown,
    SlowHost,
    ClientSide,
    LockContention,
    NoisyJob,
    LookupStorm,
    SmallIo,
    SyncedWrites,
    RandomReads,
    SmallFiles,
    Reopening,
    StatPolling,
    SharedFile,
    OneRank,
}

impl FindingKind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Stuck => "stuck",
            Self::Errors => "errors",
            Self::Interference => "interference",
            Self::SlowTarget => "slow_target",
            Self::Slowdown => "slowdown",
            Self::SlowHost => "slow_host",
            Self::ClientSide => "client_side",
            Self::LockContention => "lock_contention",
            Self::NoisyJob => "noisy_job",
            Self::LookupStorm => "lookup_storm",
            Self::SmallIo => "small_io",
            Self::SyncedWrites => "synced_writes",
            Self::RandomReads => "random_reads",
            Self::SmallFiles => "small_files",
            Self::Reopening => "reopening",
            Self::StatPolling => "stat_polling",
            Self::SharedFile => "shared_file",
            Self::OneRank => "one_rank",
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
    /// What was found, and then the advice. May hold names that users chose, so a view must escape it.
    pub text: String,
    /// The file or directory that the finding points at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dir: Option<Text>,
    /// The traced operation whose figures the text gives.
    #[serde(skip)]
    pub op: Option<Op>,
    #[serde(flatten)]
    pub slowdown: Option<Box<SlowdownFacts>>,
    /// Where in `text` the advice begins.
    #[serde(skip)]
    advice_at: usize,
    /// The most affected first.
    #[serde(skip)]
    pub costs: Vec<Cost>,
    /// Orders the findings of one kind.
    #[serde(skip)]
    weight: u64,
}

/// The time of a workload's calls that a finding accounts for.
#[derive(Clone, Debug, PartialEq)]
pub struct Cost {
    pub workload: Workload,
    pub time_ns: u64,
}

impl Cost {
    fn new(workload: &Workload, time_ns: u64) -> Self {
        let workload = workload.clone();
        Self { workload, time_ns }
    }
}

impl Finding {
    /// Its weight is its cost.
    fn new(kind: FindingKind, costs: Vec<Cost>, found: String, advice: &str) -> Self {
        let jobs = costs.iter().filter_map(|cost| cost.workload.job());
        Self {
            kind,
            target: None,
            host: None,
            jobs: jobs.cloned().collect(),
            text: format!("{found} {advice}"),
            file: None,
            dir: None,
            op: None,
            slowdown: None,
            advice_at: found.len() + 1,
            weight: sum(costs.iter().map(|cost| cost.time_ns)),
            costs,
        }
    }

    pub fn found(&self) -> &str {
        &self.text[..self.advice_at - 1]
    }

    pub fn advice(&self) -> &str {
        &self.text[self.advice_at..]
    }
}

/// All that findings are drawn from.
pub struct FindingInputs<'a> {
    pub evidence: &'a FindingEvidence,
    pub profiles: &'a [Profile<'a>],
    /// The calls in flight at the end, in every layer.
    pub in_flight: &'a [Blocked],
    /// The native counters.
    pub stats: &'a [CounterRow],
    pub slowdowns: &'a [Slowdown],
    pub zone: &'a TimeZone,
    pub duration_ns: u64,
    /// A filter hides other owners or operations.
    pub is_narrowed: bool,
}

/// All findings, the gravest first.
pub fn find(inputs: &FindingInputs) -> Vec<Finding> {
    let mut findings = [
        Vec::from_iter(stuck::find(inputs)),
        errors::find(inputs),
        slowdown::find(inputs),
        outliers::slow_target(inputs),
        outliers::slow_host(inputs),
        load::find(inputs),
        inputs.profiles.iter().flat_map(habits::find).collect(),
        native::slow_target(inputs),
        native::client_side(inputs),
    ]
    .concat();
    let is_same = |a: &Finding, b: &Finding| a.kind == b.kind && a.jobs == b.jobs;
    let is_new = |noisy: &Finding| !findings.iter().any(|found| is_same(found, noisy));
    findings.extend(native::noisy_job(inputs).filter(is_new));
    let rank = |it: &Finding| (it.kind.min(FindingKind::LookupStorm), Reverse(it.weight));
    findings.sort_by(|a, b| (rank(a), &a.text).cmp(&(rank(b), &b.text)));
    findings
}

/// Leaves the first few of each kind.
pub fn keep_gravest(findings: &mut Vec<Finding>) {
    let mut counts = BTreeMap::<FindingKind, usize>::new();
    findings.retain(|finding| {
        let count = counts.entry(finding.kind).or_default();
        *count += 1;
        *count <= PER_KIND
    });
}

/// The keys with their sums, the greatest first.
fn ranked_sums<K: Ord>(
    amounts: impl IntoIterator<Item = (K, u64)>,
) -> impl Iterator<Item = (K, u64)> {
    let mut sums = BTreeMap::<K, u64>::new();
    for (key, amount) in amounts {
        grow(sums.entry(key).or_default(), amount);
    }
    sums.into_iter().sorted_by_key(|(_, sum)| Reverse(*sum))
}

/// The keys, the one with the greatest sum first.
fn ranked<K: Ord>(amounts: impl IntoIterator<Item = (K, u64)>) -> Vec<K> {
    ranked_sums(amounts).map(|(key, _)| key).collect()
}

fn names(items: &[impl ToString]) -> String {
    units::listed(&items.iter().map(ToString::to_string).collect_vec(), 3)
}
