//! Takes the file systems' own counters, and finds slow servers, noisy jobs and slow clients.

use std::collections::{BTreeMap, BTreeSet};

use super::outliers::{self, Latency};
use super::victims::{self, ServerUse};
use super::{Cost, Finding, FindingInputs, FindingKind, MILLISECOND, SECOND, load};
use crate::analysis::{RequestSum, Tally, Workload};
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

/// Finds slow servers by the counters, on the file systems whose requests were not traced.
pub fn slow_target(inputs: &FindingInputs) -> Vec<Finding> {
    let traced = BTreeSet::from_iter(inputs.evidence.requests.keys().map(|it| it.peers.fs));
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
        for (op, servers) in counters
            .iter()
            .filter(|(name, _)| shows_servers_latency(name))
        {
            let Some(timed) = (sources::comparison(*fs).timed_operation)(op) else {
                continue;
            };
            let sizes = counters.get(&*format!("{timed}_bytes"));
            let latency = |(name, sum): (&&str, &RequestSum)| Latency {
                name: (*name).into(),
                count: sum.count,
                typical_ns: sum.mean_without_max(),
                mean_ns: sum.mean().unwrap_or(0),
                mean_bytes: sizes.and_then(|it| it.get(name)?.mean()).unwrap_or(0),
            };
            let latencies: Vec<_> = servers.iter().map(latency).collect();
            for outlier in outliers::outliers(&latencies, 1) {
                let victims = jobs_held_up(&outlier.latency.name, peers, inputs.stats);
                let measure = format!("by the counters of {source}, the mean");
                findings.push(outlier.slow_target(&measure, op, victims));
            }
        }
    }
    outliers::worst_of_each(findings)
}

fn shows_servers_latency(name: &str) -> bool {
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

/// The jobs that `slow_server` holds up, by job_stats. Its peers' names begin with `peers`.
fn jobs_held_up(slow_server: &str, peers: &str, stats: &[CounterRow]) -> Vec<Cost> {
    let times = job_stats(stats).filter(|(row, _)| is_time(row));
    victims::held_up(times.filter_map(|(row, _)| {
        let target = row.target.as_ref().filter(|it| it.starts_with(peers))?;
        Some(ServerUse {
            workload: Workload::Job(row.job.clone()?),
            op: &row.name,
            is_to_slow_server: target == slow_server,
            sum: RequestSum::of_counter(row),
        })
    }))
}

/// The job that makes most of a heavy load on the metadata servers, by job_stats alone.
pub fn noisy_job(inputs: &FindingInputs) -> Option<Finding> {
    let requests = || {
        let rows = metadata_rows(inputs.stats, |rules| rules.metadata_requests);
        rows.filter(|row| row.length_ns >= Some(load::NOISY_FOR_NS))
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
    let workload = Workload::Job(job.clone()?);
    let is_noisy = rate >= load::NOISY_ON_A_NODE_PER_SECOND && part >= load::NOISY_SHARE;
    (is_noisy && !inputs.is_narrowed).then(|| {
        let text = format!(
            "{} of the metadata servers' heavy load came from {workload}: {} requests a second, {} \
             above all.",
            units::percent(part),
            units::rate(rate),
            busiest.name,
        );
        let advice = "Run fstrace on its nodes to see which processes.";
        // What the job itself waited is not in the servers' counters.
        let costs = vec![Cost::new(&workload, 0)];
        Finding {
            target: busiest.target.clone(),
            weight: rate as u64,
            ..Finding::new(FindingKind::NoisyJob, costs, text, advice)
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
    for (work, tally) in inputs.evidence.work() {
        if let Some(lustre_job) = work.lustre_job.as_ref().filter(|_| !work.is_wait) {
            let key = (&work.workload, lustre_job, work.op.as_str());
            on_clients.entry(key).or_default().merge(tally);
        }
    }
    let mut findings = BTreeMap::<&Workload, Finding>::new();
    for ((workload, lustre_job, op), calls) in on_clients {
        let Some(server_ns) = on_servers.get(&(lustre_job, op)).and_then(|it| it.mean()) else {
            continue;
        };
        let is_far_longer = calls.count >= CLIENT_CALLS
            && calls.total_ns >= CLIENT_TOTAL_NS
            && calls.median_ns() >= CLIENT_MEDIAN_NS
            && calls.median_ns() >= server_ns.saturating_mul(CLIENT_TIMES_SLOWER);
        let is_worst = |other: &Finding| other.weight < calls.total_ns;
        if is_far_longer && findings.get(workload).is_none_or(is_worst) {
            let text = format!(
                "The median {op} of {workload} took {} on the client, but the servers report {} on \
                 average.",
                units::duration(calls.median_ns()),
                units::duration(server_ns),
            );
            let advice = "The time goes before their handlers: look at the servers' request queues, \
                          the network, and the waits under --layer wait.";
            let costs = vec![Cost::new(workload, calls.total_ns)];
            let finding = Finding::new(FindingKind::ClientSide, costs, text, advice);
            findings.insert(workload, finding);
        }
    }
    findings.into_values().collect()
}
