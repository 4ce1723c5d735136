//! Takes the file systems' own counters, and finds slow servers, noisy jobs and slow clients.

use std::collections::{BTreeMap, BTreeSet};

use super::evidence::Workload;
use super::outliers::{self, Pace};
use super::victims::{self, ServerUse, Spent};
use super::{Finding, FindingInputs, FindingKind, MILLISECOND, SECOND, habits};
use crate::analysis::{RequestSum, Tally};
use crate::fs::sources::{self, JobStatsRules};
use crate::model::{Counter, CounterRow, Text};
use crate::units;

const CLIENT_CALLS: u64 = 3;
const CLIENT_MEDIAN_NS: u64 = 50 * MILLISECOND;
const CLIENT_TIMES_SLOWER: u64 = 10;
const CLIENT_TOTAL_NS: u64 = SECOND;

fn is_time(row: &CounterRow) -> bool {
    row.unit.as_deref() == Some(Counter::NS)
}

/// For the file systems that have no `rpc` rows.
pub fn slow_target(inputs: &FindingInputs) -> Vec<Finding> {
    let traced: BTreeSet<_> = inputs
        .evidence
        .requests
        .keys()
        .map(|requests| requests.peers.fs)
        .collect();
    let mut sums = BTreeMap::<_, BTreeMap<&str, BTreeMap<&str, RequestSum>>>::new();
    let is_measure = |row: &&CounterRow| is_time(row) || row.name.ends_with("_bytes");
    for (fs, comparison) in sources::comparisons().filter(|(fs, _)| !traced.contains(fs)) {
        for row in inputs.stats.iter().filter(is_measure) {
            if let Some(server) = (comparison.server_of)(row) {
                let counters = sums.entry((&row.source, row.window, server.peers, fs));
                let servers = counters.or_default().entry(&row.name).or_default();
                let sum = servers.entry(server.name).or_default();
                sum.add(RequestSum::of_counter(row));
            }
        }
    }
    let mut findings = Vec::new();
    for ((source, _, peers, fs), counters) in &sums {
        for (op, servers) in counters.iter().filter(|(name, _)| shows_servers_pace(name)) {
            let Some(timed) = (sources::comparison(*fs).timed_operation)(op) else {
                continue;
            };
            let sizes = counters.get(&*format!("{timed}_bytes"));
            let pace = |(name, sum): (&&str, &RequestSum)| Pace {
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
                let parties = jobs_held_up(target, peers, inputs.stats);
                let text = format!(
                    "{target} is slow: by the counters of {source}, the mean of its {} {op} requests took {}. {}",
                    units::count(outlier.pace.count),
                    outlier.comparison("peer"),
                    victims::conclusion(&parties),
                );
                let finding = Finding::new(
                    FindingKind::SlowTarget,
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

fn shows_servers_pace(name: &str) -> bool {
    !name.ends_with("_bytes") && !outliers::waits_for_others(&name.to_lowercase())
}

/// The rows of all tables of jobs, each with the rules of its file system.
fn job_stats(stats: &[CounterRow]) -> impl Iterator<Item = (&CounterRow, &'static JobStatsRules)> {
    sources::job_stats().flat_map(move |(_, rules)| {
        let rows = stats.iter().filter(|row| row.source == rules.table.source);
        rows.map(move |row| (row, rules))
    })
}

/// The rows in which metadata servers count one of the requests that `names` gives.
fn metadata_rows(
    stats: &[CounterRow],
    names: fn(&JobStatsRules) -> &[&str],
) -> impl Iterator<Item = &CounterRow> {
    job_stats(stats).filter_map(move |(row, rules)| {
        let is_data = row.target.as_deref().is_some_and(rules.is_data_target);
        (!is_data && names(rules).contains(&row.name.as_str())).then_some(row)
    })
}

/// By job_stats. The names of the suspect's peers begin with `peers`.
fn jobs_held_up(suspect: &str, peers: &str, stats: &[CounterRow]) -> Vec<Workload> {
    victims::held_up(
        job_stats(stats)
            .filter(|(row, _)| is_time(row))
            .filter_map(|(row, _)| {
                let target = row.target.as_ref().filter(|it| it.starts_with(peers))?;
                Some(ServerUse {
                    party: Workload::Job(row.job.clone()?),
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
pub fn noisy_job(inputs: &FindingInputs) -> Option<Finding> {
    let requests = || {
        let rows = metadata_rows(inputs.stats, |rules| rules.metadata_requests);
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
    let party = Workload::Job(job.clone()?);
    let is_noisy = rate >= habits::NOISY_ON_A_NODE_PER_SECOND && part >= habits::NOISY_SHARE;
    (is_noisy && !inputs.is_narrowed).then(|| {
        let text = format!(
            "{} of the metadata servers' heavy load came from {party}: {} requests a second, {} \
             above all. Run fstrace on its nodes to see which processes.",
            units::percent(part),
            units::rate(rate),
            busiest.name,
        );
        Finding {
            target: busiest.target.clone(),
            ..Finding::new(FindingKind::NoisyJob, rate as u64, &[&party], text)
        }
    })
}

/// Jobs whose calls take far longer on the client than their requests do on the servers.
pub fn client_side(inputs: &FindingInputs) -> Vec<Finding> {
    let mut on_servers = BTreeMap::<_, RequestSum>::new();
    for row in metadata_rows(inputs.stats, |rules| rules.single_requests) {
        if let Some(job) = row.job.as_ref().filter(|_| is_time(row)) {
            let sum = on_servers.entry((job, row.name.as_str())).or_default();
            sum.add(RequestSum::of_counter(row));
        }
    }
    let mut on_clients = BTreeMap::<_, Tally>::new();
    for (work, tally) in &inputs.evidence.work {
        if let Some(lustre_job) = work.lustre_job.as_ref().filter(|_| !work.is_wait) {
            on_clients
                .entry((&work.party, lustre_job, work.op.as_str()))
                .or_default()
                .merge(tally);
        }
    }
    let mut findings = BTreeMap::<&Workload, Finding>::new();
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
                Finding::new(FindingKind::ClientSide, calls.total_ns, &[party], text),
            );
        }
    }
    findings.into_values().collect()
}
