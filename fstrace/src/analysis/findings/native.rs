//! Findings that draw on the file systems' own counters.

use std::collections::{BTreeMap, BTreeSet};

use super::evidence::Party;
use super::outliers::{self, Pace};
use super::victims::{self, Spent, Use};
use super::{Case, Finding, Kind, MILLISECOND, SECOND, habits};
use crate::analysis::Tally;
use crate::analysis::tally::grow;
use crate::counters::source;
use crate::model::{Counter, CounterRow, FileSystem, Text};
use crate::units;

/// Each is one request to a metadata server, which counts it under the same name.
const ONE_REQUEST: [&str; 5] = ["mkdir", "rmdir", "unlink", "rename", "link"];
const CLIENT_CALLS: u64 = 3;
const CLIENT_MEDIAN_NS: u64 = 50 * MILLISECOND;
const CLIENT_TIMES_SLOWER: u64 = 10;
const CLIENT_TOTAL_NS: u64 = SECOND;

/// What an MDT counts besides these is data, or a part of one of these.
const METADATA: [&str; 14] = [
    "open", "close", "mknod", "link", "unlink", "mkdir", "rmdir", "rename", "getattr", "setattr",
    "getxattr", "setxattr", "statfs", "sync",
];

#[derive(Clone, Copy, Default)]
struct Sum {
    count: u64,
    total: u64,
    max: u64,
}

impl Sum {
    fn add(&mut self, row: &CounterRow) {
        let (Some(count), Some(total)) = (row.count, row.sum) else {
            return;
        };
        grow(&mut self.count, count);
        grow(&mut self.total, total);
        self.max = self
            .max
            .max(row.max.map_or(0, |max| max.as_f64() as u64).min(total));
    }

    fn mean(self) -> u64 {
        self.total.checked_div(self.count).unwrap_or(0)
    }

    /// So that one stall does not decide.
    fn mean_without_max(self) -> u64 {
        match self.max {
            0 => self.mean(),
            max => (self.total - max) / self.count.saturating_sub(1).max(1),
        }
    }
}

fn is_time(row: &CounterRow) -> bool {
    row.unit.as_deref() == Some(Counter::NS)
}

/// The file system, the server and the name that its peers share, for a row about one server.
fn server(row: &CounterRow) -> Option<(FileSystem, &str, &str)> {
    let target = row.target.as_deref()?;
    match row.source.as_str() {
        "lustre.osc" | "lustre.mdc" | "lustre.obdfilter" | "lustre.md_stats" => {
            let kind_ends = target.find("-OST").or_else(|| target.find("-MDT"))? + 4;
            Some((
                crate::fs::lustre::LUSTRE,
                target.get(..kind_ends + 4)?,
                &target[..kind_ends],
            ))
        }
        source::GLUSTER_PROFILE => Some((
            crate::fs::gluster::GLUSTER,
            target,
            row.labels.get("volume").unwrap_or(""),
        )),
        _ => None,
    }
}

/// For the file systems that have no `rpc` rows.
pub fn slow_target(case: &Case) -> Vec<Finding> {
    let traced: BTreeSet<_> = case
        .evidence
        .requests
        .keys()
        .map(|requests| requests.peers.fs)
        .collect();
    let mut sums = BTreeMap::<_, BTreeMap<&str, BTreeMap<&str, Sum>>>::new();
    for row in case
        .stats
        .iter()
        .filter(|row| is_time(row) || row.name.ends_with("_bytes"))
    {
        if let Some((_, server, peers)) = server(row).filter(|(fs, ..)| !traced.contains(fs)) {
            let counters = sums.entry((&row.source, row.window, peers)).or_default();
            counters
                .entry(&row.name)
                .or_default()
                .entry(server)
                .or_default()
                .add(row);
        }
    }
    let mut findings = Vec::new();
    for ((source, _, peers), counters) in &sums {
        for (op, servers) in counters
            .iter()
            .filter(|(name, _)| is_one_kind_of_request(name))
        {
            let sizes = counters.get(&*format!("{}_bytes", op.trim_start_matches("ost_")));
            let pace = |(name, sum): (&&str, &Sum)| Pace {
                name: (*name).into(),
                count: sum.count,
                typical_ns: sum.mean_without_max(),
                mean_ns: sum.mean(),
                mean_bytes: sizes
                    .and_then(|sizes| sizes.get(name))
                    .map_or(0, |size| size.mean()),
            };
            let paces: Vec<_> = servers.iter().map(pace).collect();
            for outlier in outliers::outliers(&paces, 1) {
                let target = &outlier.pace.name;
                let parties = jobs_held_up(target, peers, case.stats);
                let text = format!(
                    "{target} is slow: by the counters of {source}, the mean of its {} {op} requests took {}. {}",
                    units::count(outlier.pace.count),
                    outlier.comparison("peer"),
                    victims::conclusion(&parties),
                );
                let finding = Finding::new(
                    Kind::SlowTarget,
                    outlier.delay_ns(),
                    &Vec::from_iter(&parties),
                    text,
                );
                findings.push(Finding {
                    target: Some(target.clone()),
                    ..finding
                });
            }
        }
    }
    outliers::gravest_of_each(findings)
}

fn is_one_kind_of_request(name: &str) -> bool {
    !name.ends_with("_bytes")
        && !name.starts_with("req_")
        && !outliers::waits_for_others(&name.to_lowercase())
}

fn job_stats(stats: &[CounterRow]) -> impl Iterator<Item = &CounterRow> {
    stats.iter().filter(|row| row.source == source::JOB_STATS)
}

fn on_mdt(row: &&CounterRow) -> bool {
    row.target
        .as_ref()
        .is_none_or(|target| !target.contains("-OST"))
}

/// By job_stats. The names of the suspect's peers begin with `peers`.
fn jobs_held_up(suspect: &str, peers: &str, stats: &[CounterRow]) -> Vec<Party> {
    victims::held_up(
        job_stats(stats)
            .filter(|row| is_time(row))
            .filter_map(|row| {
                let target = row.target.as_ref().filter(|it| it.starts_with(peers))?;
                Some(Use {
                    party: Party::Job(row.job.clone()?),
                    op: &row.name,
                    is_of_suspect: target == suspect,
                    spent: Spent {
                        count: row.count?,
                        total_ns: row.sum?,
                    },
                })
            }),
    )
}

/// On the metadata servers, from job_stats alone.
pub fn noisy_job(case: &Case) -> Option<Finding> {
    let requests = || {
        let rows = job_stats(case.stats)
            .filter(on_mdt)
            .filter(|row| METADATA.contains(&row.name.as_str()));
        rows.filter(|row| row.length_ns >= Some(habits::NOISY_FOR_NS))
    };
    let mut rates = BTreeMap::<&Option<Text>, f64>::new();
    for row in requests() {
        *rates.entry(&row.job).or_default() += row.per_second.unwrap_or(0.0);
    }
    let (&job, &rate) = rates.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let part = rate / rates.values().sum::<f64>();
    let busiest = requests()
        .filter(|row| row.job == *job)
        .max_by_key(|row| row.count)?;
    let party = Party::Job(job.clone()?);
    let is_noisy = rate >= habits::NOISY_ON_A_NODE_PER_SECOND && part >= habits::NOISY_SHARE;
    (is_noisy && !case.is_narrowed).then(|| {
        let text = format!(
            "{} of the metadata servers' heavy load came from {party}: {} requests a second, {} \
             above all. Run fstrace on its nodes to see which processes.",
            units::percent(part),
            units::rate(rate),
            busiest.name,
        );
        Finding {
            target: busiest.target.clone(),
            ..Finding::new(Kind::NoisyJob, rate as u64, &[&party], text)
        }
    })
}

pub fn client_side(case: &Case) -> Vec<Finding> {
    let mut on_servers = BTreeMap::<_, Sum>::new();
    for row in job_stats(case.stats)
        .filter(on_mdt)
        .filter(|row| is_time(row))
    {
        if let Some(job) = row
            .job
            .as_ref()
            .filter(|_| ONE_REQUEST.contains(&row.name.as_str()))
        {
            on_servers
                .entry((job, row.name.as_str()))
                .or_default()
                .add(row);
        }
    }
    let mut on_clients = BTreeMap::<_, Tally>::new();
    for (work, tally) in &case.evidence.work {
        if let Some(lustre_job) = work.lustre_job.as_ref().filter(|_| !work.is_wait) {
            on_clients
                .entry((&work.party, lustre_job, work.op.as_str()))
                .or_default()
                .merge(tally);
        }
    }
    let mut findings = BTreeMap::<&Party, Finding>::new();
    for ((party, lustre_job, op), calls) in on_clients {
        let Some(server) = on_servers
            .get(&(lustre_job, op))
            .filter(|server| server.count > 0)
        else {
            continue;
        };
        let is_far_longer = calls.count >= CLIENT_CALLS
            && calls.total_ns >= CLIENT_TOTAL_NS
            && calls.median_ns()
                >= CLIENT_MEDIAN_NS.max(server.mean().saturating_mul(CLIENT_TIMES_SLOWER));
        if is_far_longer
            && findings
                .get(party)
                .is_none_or(|other| other.weight < calls.total_ns)
        {
            let text = format!(
                "The median {op} of {party} took {} on the client, but the servers report {} on \
                 average. The time goes before their handlers: look at the servers' request \
                 queues, the network, and the waits under --layer wait.",
                units::duration(calls.median_ns()),
                units::duration(server.mean()),
            );
            findings.insert(
                party,
                Finding::new(Kind::ClientSide, calls.total_ns, &[party], text),
            );
        }
    }
    findings.into_values().collect()
}
