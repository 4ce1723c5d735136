//! Takes the sums of calls, and finds a server or node that is far slower than its peers.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::victims::{self, ServerUse};
use super::{Cost, Finding, FindingInputs, FindingKind, MILLISECOND, SECOND, names};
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
pub struct Latency {
    pub name: Text,
    pub count: u64,
    /// The median where there is a histogram, so that one stall does not decide.
    pub typical_ns: u64,
    pub mean_ns: u64,
    pub mean_bytes: u64,
}

impl Latency {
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
    pub latency: &'a Latency,
    peers: u64,
    peers_ns: u64,
}

impl Outlier<'_> {
    /// The time that its calls took beyond what the peers would have taken.
    fn delay_ns(&self) -> u64 {
        (self.latency.typical_ns - self.peers_ns).saturating_mul(self.latency.count)
    }

    /// `measure` names the figure that was compared, such as "the median".
    pub fn slow_target(&self, measure: &str, op: &str, victims: Vec<Cost>) -> Finding {
        let target = &self.latency.name;
        let holds_up = match &victims.iter().map(|it| &it.workload).collect_vec()[..] {
            [] => String::new(),
            workloads => format!(" It holds up {}.", names(workloads)),
        };
        let text = format!(
            "{target} is slow: {measure} of its {} {op} requests took {}.{holds_up}",
            units::count(self.latency.count),
            self.comparison("peer"),
        );
        let advice = "Look at that server's disks, load and network.";
        Finding {
            target: Some(target.clone()),
            weight: self.delay_ns(),
            ..Finding::new(FindingKind::SlowTarget, victims, text, advice)
        }
    }

    fn comparison(&self, peer: &str) -> String {
        format!(
            "{}, against {} on {}",
            units::duration(self.latency.typical_ns),
            units::duration(self.peers_ns),
            units::counted(self.peers, peer),
        )
    }
}

/// The servers or nodes that are far slower than the median of the others.
pub fn outliers(latencies: &[Latency], least_peers: usize) -> Vec<Outlier<'_>> {
    let latencies = Vec::from_iter(latencies.iter().filter(|it| it.count >= ENOUGH_CALLS));
    if latencies.len() <= least_peers {
        return Vec::new();
    }
    // The lower median of all. Seen from an outlier above it, that is the median of the others.
    let middle = |value: fn(&Latency) -> u64| {
        let values = latencies.iter().copied().map(value).sorted_unstable();
        values.as_slice()[(latencies.len() - 1) / 2]
    };
    let (peers_ns, peers_mean_ns) = (
        middle(|latency| latency.typical_ns),
        middle(|latency| latency.mean_ns),
    );
    let peers_bytes = middle(|latency| latency.mean_bytes).max(1);
    let is_outlier = |latency: &&Latency| {
        // Larger calls may take as much longer as they are larger.
        let larger = (latency.mean_bytes / peers_bytes).max(1);
        latency.typical_ns / larger / TIMES_SLOWER >= peers_ns
            && latency.typical_ns >= peers_ns.saturating_add(SLOWER_BY_NS)
            && latency.mean_ns / 2 >= peers_mean_ns
    };
    let peers = latencies.len() as u64 - 1;
    latencies
        .into_iter()
        .filter(is_outlier)
        .map(|latency| Outlier {
            latency,
            peers,
            peers_ns,
        })
        .collect()
}

/// Whether an operation or a native counter times a lock. Such a request tells nothing of a
/// server: it lasts as long as the lock's holder likes, and is sent to one server first.
pub fn waits_for_others(name: &str) -> bool {
    diagnosis::operation(name).may_block()
        || diagnosis::all_rules().any(|rules| (rules.is_lock_counter)(name))
}

pub fn slow_target(inputs: &FindingInputs) -> Vec<Finding> {
    let requests = inputs.evidence.requests.iter();
    let requests = requests.filter(|(key, _)| !waits_for_others(key.op.as_str()));
    let latencies = requests.clone().map(|(key, served)| {
        (
            (&key.peers, &key.op),
            Latency::of(&key.target, &served.tally),
        )
    });
    let mut findings = Vec::new();
    for ((peers, op), latencies) in &BTreeMap::from_iter(latencies.into_group_map()) {
        for outlier in outliers(latencies, 1) {
            let among_peers = requests.clone().filter(|(key, _)| key.peers == **peers);
            let victims = victims::held_up(among_peers.flat_map(|(key, served)| {
                served.by_workload.iter().map(|(workload, sum)| ServerUse {
                    workload: workload.clone(),
                    op: key.op.as_str(),
                    is_to_slow_server: key.target == outlier.latency.name,
                    sum: *sum,
                })
            }));
            findings.push(Finding {
                op: Some((*op).clone()),
                ..outlier.slow_target("the median", op.as_str(), victims)
            });
        }
    }
    worst_of_each(findings)
}

pub fn slow_host(inputs: &FindingInputs) -> Vec<Finding> {
    let mut tallies = BTreeMap::<_, Vec<&Tally>>::new();
    for (work, tally) in inputs.evidence.work() {
        if work.workload.job().is_some()
            && !work.is_wait
            && !tally.lacks_buckets
            && !waits_for_others(work.op.as_str())
        {
            let key = (&work.workload, &work.op, &work.host);
            tallies.entry(key).or_default().push(tally);
        }
    }
    // Merged one at a time, as a copy of every node's histograms would double a report's memory.
    let by_host = |((job, op, host), parts): (_, Vec<&Tally>)| {
        let mut tally = Tally::default();
        parts.iter().for_each(|part| tally.merge(part));
        ((job, op), Latency::of(host, &tally))
    };
    let latencies = tallies.into_iter().map(by_host).into_group_map();
    let mut findings = Vec::new();
    for (&(job, op), latencies) in &BTreeMap::from_iter(latencies) {
        let outliers = outliers(latencies, HOST_PEERS);
        for outlier in outliers.iter().filter(|it| it.delay_ns() >= HOST_DELAY_NS) {
            let host = &outlier.latency.name;
            let text = format!(
                "{host} is slow for {job}: the median of its {} {op} calls took {}.",
                units::count(outlier.latency.count),
                outlier.comparison("other node"),
            );
            let advice = "Look at that node's network link, memory and other jobs.";
            let costs = vec![Cost::new(job, outlier.delay_ns())];
            let finding = Finding::new(FindingKind::SlowHost, costs, text, advice);
            findings.push(Finding {
                host: Some(host.clone()),
                op: Some(op.clone()),
                ..finding
            });
        }
    }
    worst_of_each(findings)
}

/// A server or node that is slow at everything is named once.
pub fn worst_of_each(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by(|a, b| (&a.target, &a.host, b.weight).cmp(&(&b.target, &b.host, a.weight)));
    findings.dedup_by(|a, b| a.target == b.target && a.host == b.host);
    findings
}
