//! Takes each job's calls on clients and its requests in the servers' job_stats, and gives rows
//! that set the two side by side.
//!
//! The servers may know a job by several ids, and an id such as `dd.0` may serve several jobs. The
//! ids that the same jobs used make one row, so every figure of either side is in exactly one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};
use serde::Serialize;

use super::{RequestSum, merge::CountedBlock};
use crate::analysis::Origin;
use crate::counters::UNATTRIBUTED;
use crate::fs::sources::{self, Counterpart, JobStatsRules};
use crate::model::{FileSystem, Filter, Layer, Op, Row, Span, Text, Unattributed};
use crate::units;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct JobJoin {
    /// For a row that only the servers saw, their id. Unknown if several jobs share the row.
    pub job: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unattributed: Option<Unattributed>,
    /// The jobs that the servers cannot tell apart, as they had the same ids.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared_by: Vec<Option<Text>>,
    pub lustre_job: Vec<Text>,
    pub seen: Seen,
    pub client: Option<Side>,
    pub servers: Option<Side>,
    /// The operations that have a counterpart.
    pub ops: Vec<OpJoin>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Seen {
    Both,
    Client,
    Servers,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OpJoin {
    pub op: &'static str,
    /// As job_stats names it.
    pub request: &'static str,
    pub client: Option<Side>,
    pub servers: Option<Side>,
}

/// The client has `calls`; the servers have `requests` and a `window`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Side {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<u64>,
    pub read_bytes: Option<u64>,
    pub write_bytes: Option<u64>,
    /// Older servers time nothing.
    pub total_ns: Option<u64>,
    pub mean_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Covers>,
    /// For a capture's window: its first and last reading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_ns: Option<u64>,
}

/// The time that servers' figures cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Covers {
    /// The time of a capture on the server.
    Capture,
    /// Between the files of `--since` and `--stats`.
    Since,
    /// Since each server first saw the job, or last forgot it.
    WholeLife,
    /// It is not the same for all targets.
    Mixed,
}

/// By the name of the operation or request.
#[derive(Clone, Default)]
struct RequestSums(BTreeMap<Text, RequestSum>);

impl RequestSums {
    fn add(&mut self, name: &str, sum: RequestSum) {
        self.0.entry(name.into()).or_default().add(sum);
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, sum)| self.add(name, *sum));
    }

    /// The figures of one name, or of all. The count is put in `calls`.
    fn side(&self, only: Option<&str>) -> Option<Side> {
        let is_chosen = |name: &Text| only.is_none_or(|only| name == only);
        let chosen = self.0.iter().filter(|(name, _)| is_chosen(name));
        let mut all = RequestSum::default();
        chosen.clone().for_each(|(_, sum)| all.add(*sum));
        let bytes = |of: &str| {
            let found = chosen.clone().find(|(name, _)| *name == of);
            found.map_or(Some(0), |(_, sum)| sum.bytes())
        };
        (all.count > 0).then(|| Side {
            calls: Some(all.count),
            read_bytes: bytes("read"),
            write_bytes: bytes("write"),
            total_ns: (all.measured > 0).then_some(all.total),
            mean_ns: all.mean(),
            ..Side::default()
        })
    }
}

/// A job, or why there is none.
type JobOrNone = Result<Text, Unattributed>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct JoinCaller {
    fs: FileSystem,
    /// What the servers call the file system.
    fs_name: Option<Text>,
    job: JobOrNone,
    id: Option<Text>,
}

/// The calls on the file systems that have job_stats.
#[derive(Default)]
pub struct ClientCalls(BTreeMap<JoinCaller, RequestSums>);

impl ClientCalls {
    pub fn add(&mut self, origin: Origin, row: &Row) {
        let Some(mount) = origin.mount.filter(|_| row.layer == Layer::Vfs) else {
            return;
        };
        let Some(rules) = &sources::comparison(mount.fs).job_stats else {
            return;
        };
        let why = origin.unattributed().unwrap_or(Unattributed::Unknown);
        let caller = JoinCaller {
            fs: mount.fs,
            fs_name: (rules.file_system_of)(mount).map(Into::into),
            job: origin.owner.job.clone().ok_or(why),
            id: origin.owner.lustre_job.clone(),
        };
        let sums = self.0.entry(caller).or_default();
        sums.add(row.op.as_str(), RequestSum::of_calls(row));
    }
}

/// Whose row it is: the jobs that clients saw under the same ids, or an id that only servers saw.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum JoinKey {
    Client(BTreeSet<JobOrNone>),
    Servers(JobOrNone),
}

#[derive(Default)]
struct JoinSums {
    ids: BTreeSet<Text>,
    client: RequestSums,
    servers: RequestSums,
    covers: Option<Covers>,
    span: Option<Span>,
}

fn fs_name(counted: &CountedBlock) -> Option<&str> {
    counted.block.subject.labels.get("fs")
}

/// Empty unless there are job_stats, and captures of clients or of their servers.
pub fn join(
    (fs, rules): (FileSystem, &JobStatsRules),
    calls: &ClientCalls,
    counted: &[CountedBlock],
    filter: &Filter,
    warnings: &mut Vec<String>,
) -> Vec<JobJoin> {
    let is_job_stats = |it: &&CountedBlock| it.block.subject.source == rules.table.source;
    let servers = counted.iter().filter(is_job_stats).collect_vec();
    // Calls in `vfs` have no target, so under such a filter there is no client's side.
    if servers.is_empty() || !filter.targets.is_empty() || !filter.admits_file_system(fs) {
        return Vec::new();
    }
    let served = BTreeSet::from_iter(servers.iter().copied().filter_map(fs_name));
    let callers = calls.0.iter().filter(|(caller, _)| caller.fs == fs);
    let used: BTreeSet<_> = (callers.clone().filter_map(|it| it.0.fs_name.as_deref())).collect();
    let common: BTreeSet<_> = served.intersection(&used).copied().collect();
    let is_joined = |fs: Option<&str>| common.is_empty() || fs.is_none_or(|fs| common.contains(fs));
    if common.is_empty() && !served.is_empty() && !used.is_empty() {
        let names = |names: &BTreeSet<&str>| units::listed(&Vec::from_iter(names), 3);
        warnings.push(format!(
            "the job_stats are of {}, but the client's calls went to {}: the join compares different file systems",
            names(&served),
            names(&used)
        ));
    }

    let callers = callers.filter(|(caller, _)| is_joined(caller.fs_name.as_deref()));
    let users = users_of_ids(callers.clone().map(|(caller, _)| caller), rules);
    let mut rows: BTreeMap<JoinKey, JoinSums> = BTreeMap::new();
    for (caller, sums) in callers {
        let jobs = caller.id.as_ref().and_then(|id| users.get(id));
        let jobs = jobs.cloned().unwrap_or_else(|| [caller.job.clone()].into());
        let row = rows.entry(JoinKey::Client(jobs)).or_default();
        row.ids.extend(caller.id.clone());
        row.client.merge(sums);
    }
    for counted in servers.into_iter().filter(|it| is_joined(fs_name(it))) {
        let subject = &counted.block.subject;
        let key = match (&subject.job, subject.labels.get(UNATTRIBUTED)) {
            (Some(id), _) => match users.get(id) {
                Some(jobs) => JoinKey::Client(jobs.clone()),
                None => JoinKey::Servers(Ok(id.clone())),
            },
            (None, Some("no_job")) => JoinKey::Servers(Err(Unattributed::NoJob)),
            (None, Some(_)) => JoinKey::Servers(Err(Unattributed::Unknown)),
            (None, None) => continue,
        };
        let is_named = subject.job.iter().any(|id| filter.jobs.contains(id));
        if matches!(key, JoinKey::Client(_)) || is_named || !filter.selects_owners() {
            let row = rows.entry(key).or_default();
            row.add_servers(counted, rules, filter);
        }
    }
    let weight = |side: &Option<Side>| side.as_ref().map(|side| (side.total_ns, side.requests));
    let weights = |row: &JobJoin| (weight(&row.client), weight(&row.servers));
    rows.into_iter()
        .filter_map(|(key, sums)| sums.row(key, rules))
        .sorted_by_key(|row| (row.seen, Reverse(weights(row))))
        .collect()
}

/// The jobs that each id, as a server may spell it, stands for.
fn users_of_ids<'a>(
    callers: impl Iterator<Item = &'a JoinCaller> + Clone,
    rules: &JobStatsRules,
) -> BTreeMap<Text, BTreeSet<JobOrNone>> {
    let ids = callers
        .clone()
        .filter_map(|it| Some((it.id.clone()?, it.job.clone())));
    let mut users = BTreeMap::from_iter(ids.into_grouping_map().collect::<BTreeSet<_>>());
    for (id, jobs) in users.clone() {
        users.entry((rules.respell_id)(&id)).or_insert(jobs);
    }
    // Where the servers' id is not known, it is most often the job's own.
    for job in callers.filter_map(|caller| caller.job.as_ref().ok()) {
        let alone = || [Ok(job.clone())].into();
        users.entry(job.clone()).or_insert_with(alone);
    }
    users
}

impl JoinSums {
    fn add_servers(&mut self, counted: &CountedBlock, rules: &JobStatsRules, filter: &Filter) {
        let block = &counted.block;
        for (name, counter) in rules.table.requests(block) {
            let counterpart = rules.counterparts.iter().find(|it| it.request == name);
            let op = counterpart.map_or(name, |it| it.op);
            if filter.ops.admits(&Op::new(op)) {
                self.servers
                    .add(name, RequestSum::of_requests(block, name, counter));
            }
        }
        self.ids.extend(block.subject.job.clone());
        self.covers = Some(match self.covers {
            Some(covers) if covers != counted.covers => Covers::Mixed,
            _ => counted.covers,
        });
        self.span = chain(self.span, counted.span).reduce(Span::joined);
    }

    fn row(self, key: JoinKey, rules: &JobStatsRules) -> Option<JobJoin> {
        let servers = |only| {
            self.servers.side(only).map(|side| Side {
                calls: None,
                requests: side.calls,
                ..side
            })
        };
        let op_join = |&Counterpart { op, request }| OpJoin {
            op,
            request,
            client: self.client.side(Some(op)),
            servers: servers(Some(request)),
        };
        let mut ops = rules.counterparts.iter().map(op_join).collect_vec();
        ops.retain(|op| op.client.is_some() || op.servers.is_some());
        let client = self.client.side(None);
        let servers = servers(None).map(|side| Side {
            window: self.covers,
            start_ns: self.span.map(|span| span.start_ns),
            end_ns: self.span.map(|span| span.end_ns),
            ..side
        });
        let jobs = match key {
            JoinKey::Client(jobs) => Vec::from_iter(jobs),
            JoinKey::Servers(job) => vec![job],
        };
        let only = jobs.iter().exactly_one().ok();
        Some(JobJoin {
            job: only.and_then(|job| job.clone().ok()),
            unattributed: only.and_then(|job| job.clone().err()),
            shared_by: (jobs.iter().filter(|_| only.is_none()))
                .map(|job| job.clone().ok())
                .collect(),
            lustre_job: self.ids.iter().cloned().collect(),
            seen: match (&client, &servers) {
                (Some(_), Some(_)) => Seen::Both,
                (Some(_), None) => Seen::Client,
                (None, Some(_)) => Seen::Servers,
                (None, None) => return None,
            },
            client,
            servers,
            ops,
        })
    }
}
