//! Findings of one server or node that is far slower than its peers at the same work.

use std::collections::BTreeMap;

use super::evidence::Workload;
use super::victims::{self, ServerUse};
use super::{Finding, FindingInputs, FindingKind, MILLISECOND, SECOND};
use crate::analysis::Tally;
use crate::fs::diagnosis::{self, PeerGroup};
use crate::model::{FileSystem, Mount, Text};
use crate::units;

/// Fewer calls than this tell nothing of a server or node.
const ENOUGH_CALLS: u64 = 10;
const TIMES_SLOWER: u64 = 4;
pub const SLOWER_BY_NS: u64 = 5 * MILLISECOND;
/// A node's calls must have lost this much in all.
const HOST_DELAY_NS: u64 = SECOND;
/// One peer is too few: a node is often the first to read what another finds cached on the servers.
const HOST_PEERS: usize = 2;

/// Servers of one kind in one file system.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Peers {
    pub fs: FileSystem,
    file_system: Option<Text>,
    kind: Text,
}

impl Peers {
    pub fn of(mount: &Mount, target: &str) -> Self {
        let name = mount.source.clone().or_else(|| mount.path.clone());
        let (file_system, kind) = match (diagnosis::rules(mount.fs).peers)(target) {
            PeerGroup::OnMount(kind) => (name, kind),
            PeerGroup::Named(prefix) => (None, prefix),
        };
        Self {
            fs: mount.fs,
            file_system,
            kind: kind.into(),
        }
    }
}

/// How one server or node did at one kind of call.
pub struct Pace {
    pub name: Text,
    pub count: u64,
    /// The median where there is a histogram, so that one stall does not decide.
    pub typical_ns: u64,
    pub mean_ns: u64,
    pub mean_bytes: u64,
}

impl Pace {
    fn of(name: &Text, tally: &Tally) -> Self {
        Self {
            name: name.clone(),
            count: tally.count,
            typical_ns: tally.median_ns(),
            mean_ns: tally.mean_ns(),
            mean_bytes: tally.mean_bytes(),
        }
    }
}

pub struct Outlier<'a> {
    pub pace: &'a Pace,
    peers: u64,
    peers_ns: u64,
}

impl Outlier<'_> {
    pub fn delay_ns(&self) -> u64 {
        (self.pace.typical_ns - self.peers_ns).saturating_mul(self.pace.count)
    }

    pub fn comparison(&self, peer: &str) -> String {
        format!(
            "{}, against {} on {}",
            units::duration(self.pace.typical_ns),
            units::duration(self.peers_ns),
            units::counted(self.peers, peer),
        )
    }
}

/// The servers or nodes that are far slower than the median of the others.
pub fn outliers(paces: &[Pace], least_peers: usize) -> Vec<Outlier<'_>> {
    let paces: Vec<_> = paces
        .iter()
        .filter(|pace| pace.count >= ENOUGH_CALLS)
        .collect();
    if paces.len() <= least_peers {
        return Vec::new();
    }
    // For a value above it, this is the median of the others.
    let middle = |value: fn(&Pace) -> u64| {
        let mut values: Vec<_> = paces.iter().map(|pace| value(pace)).collect();
        values.sort_unstable();
        values[(values.len() - 1) / 2]
    };
    let (peers_ns, peers_mean_ns) = (middle(|pace| pace.typical_ns), middle(|pace| pace.mean_ns));
    let peers_bytes = middle(|pace| pace.mean_bytes).max(1);
    let is_outlier = |pace: &&Pace| {
        // Larger calls may take as much longer as they are larger.
        let larger = (pace.mean_bytes / peers_bytes).max(1);
        pace.typical_ns / larger / TIMES_SLOWER >= peers_ns
            && pace.typical_ns >= peers_ns.saturating_add(SLOWER_BY_NS)
            && pace.mean_ns / 2 >= peers_mean_ns
    };
    let peers = paces.len() as u64 - 1;
    paces
        .into_iter()
        .filter(is_outlier)
        .map(|pace| Outlier {
            pace,
            peers,
            peers_ns,
        })
        .collect()
}

/// Whether an operation or a native counter is of a lock. Such a request takes as long as its
/// holder likes, and is sent to one server first.
pub fn waits_for_others(name: &str) -> bool {
    diagnosis::operation(name).may_block()
        || diagnosis::all_rules().any(|rules| (rules.is_lock_counter)(name))
}

pub fn slow_target(inputs: &FindingInputs) -> Vec<Finding> {
    let requests = &inputs.evidence.requests;
    let mut paces = BTreeMap::<_, Vec<_>>::new();
    for (key, served) in requests
        .iter()
        .filter(|(key, _)| !waits_for_others(key.op.as_str()))
    {
        paces
            .entry((&key.peers, &key.op))
            .or_default()
            .push(Pace::of(&key.target, &served.tally));
    }
    let mut findings = Vec::new();
    for ((peers, op), paces) in &paces {
        for outlier in outliers(paces, 1) {
            let target = &outlier.pace.name;
            let among_peers = (requests.iter())
                .filter(|(key, _)| key.peers == **peers && !waits_for_others(key.op.as_str()));
            let parties = victims::held_up(among_peers.flat_map(|(key, served)| {
                served.by_party.iter().map(move |(party, spent)| ServerUse {
                    party: party.clone(),
                    op: key.op.as_str(),
                    is_of_suspect: key.target == *target,
                    spent: *spent,
                })
            }));
            let text = format!(
                "{target} is slow: the median of its {} {op} requests took {}. {}",
                units::count(outlier.pace.count),
                outlier.comparison("peer"),
                victims::conclusion(&parties),
            );
            let parties = Vec::from_iter(&parties);
            let finding = Finding::new(FindingKind::SlowTarget, outlier.delay_ns(), &parties, text);
            findings.push(Finding {
                target: Some(target.clone()),
                ..finding
            });
        }
    }
    gravest_of_each(findings)
}

pub fn slow_host(inputs: &FindingInputs) -> Vec<Finding> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for (work, tally) in &inputs.evidence.work {
        if matches!(work.party, Workload::Job(_))
            && !work.is_wait
            && !waits_for_others(work.op.as_str())
        {
            tallies
                .entry((&work.party, &work.op, &work.host))
                .or_default()
                .merge(tally);
        }
    }
    let mut paces = BTreeMap::<_, Vec<_>>::new();
    for ((job, op, host), tally) in tallies {
        paces
            .entry((job, op))
            .or_default()
            .push(Pace::of(host, &tally));
    }
    let mut findings = Vec::new();
    for ((job, op), paces) in &paces {
        for outlier in outliers(paces, HOST_PEERS)
            .iter()
            .filter(|outlier| outlier.delay_ns() >= HOST_DELAY_NS)
        {
            let host = &outlier.pace.name;
            let text = format!(
                "{host} is slow for {job}: the median of its {} {op} calls took {}. \
                 Look at that node's network link, memory and other jobs.",
                units::count(outlier.pace.count),
                outlier.comparison("other node"),
            );
            let finding = Finding::new(FindingKind::SlowHost, outlier.delay_ns(), &[job], text);
            findings.push(Finding {
                host: Some(host.clone()),
                ..finding
            });
        }
    }
    gravest_of_each(findings)
}

/// A server or node that is slow at everything is named once.
pub fn gravest_of_each(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by(|a, b| (&a.target, &a.host, b.weight).cmp(&(&b.target, &b.host, a.weight)));
    findings.dedup_by(|a, b| a.target == b.target && a.host == b.host);
    findings
}
