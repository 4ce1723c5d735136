//! Sets each job's calls on Lustre clients beside its requests in the servers' job_stats.
//!
//! A job may have several of Lustre's ids, and an id such as `dd.0` may serve several jobs. The
//! ids that the same jobs used make one row, so every figure of either side is in exactly one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::merge::Counted;
use crate::analysis::tally::grow;
use crate::analysis::{Origin, Span};
use crate::counters::{Block, UNATTRIBUTED, source};
use crate::model::{Counter, Filter, Layer, Mount, Op, Row, Text, Unattributed};
use crate::units;

/// The client's operations that have a counterpart, and its name in job_stats.
const COUNTERPARTS: [(&str, &str); 18] = [
    ("read", "read"),
    ("write", "write"),
    ("open", "open"),
    ("create", "mknod"),
    ("close", "close"),
    ("fsync", "sync"),
    ("getattr", "getattr"),
    ("setattr", "setattr"),
    ("readdir", "readpage"),
    ("mkdir", "mkdir"),
    ("rmdir", "rmdir"),
    ("unlink", "unlink"),
    ("rename", "rename"),
    ("link", "link"),
    ("getxattr", "getxattr"),
    ("setxattr", "setxattr"),
    ("statfs", "statfs"),
    ("fallocate", "fallocate"),
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct JobJoin {
    /// For a row that only the servers saw, Lustre's id. Unknown if several jobs share the row.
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
    /// Servers before 2.14 time nothing.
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
    /// That of a capture on the server.
    Capture,
    /// Between the files of `--since` and `--stats`.
    Since,
    /// Since each server first saw the job, or last forgot it.
    WholeLife,
    /// Some targets' cover one of these, and some another.
    Mixed,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    count: u64,
    bytes: u64,
    total_ns: u64,
    /// How many of `count` are in `total_ns`.
    timed: u64,
    /// A sum of bytes had overflowed.
    bytes_unknown: bool,
}

impl Sum {
    fn add(&mut self, other: Self) {
        grow(&mut self.count, other.count);
        grow(&mut self.bytes, other.bytes);
        grow(&mut self.total_ns, other.total_ns);
        grow(&mut self.timed, other.timed);
        self.bytes_unknown |= other.bytes_unknown;
    }
}

/// By the name of the operation or request.
#[derive(Clone, Default)]
struct Sums(BTreeMap<Text, Sum>);

impl Sums {
    fn add(&mut self, name: &str, sum: Sum) {
        self.0.entry(name.into()).or_default().add(sum);
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, sum)| self.add(name, *sum));
    }

    /// Of one name or of all. The count is in `calls`.
    fn side(&self, only: Option<&str>) -> Option<Side> {
        let chosen = self
            .0
            .iter()
            .filter(|(name, _)| only.is_none_or(|only| *name == only));
        let mut all = Sum::default();
        chosen.clone().for_each(|(_, sum)| all.add(*sum));
        let bytes = |of: &str| match chosen.clone().find(|(name, _)| *name == of) {
            Some((_, sum)) => (!sum.bytes_unknown).then_some(sum.bytes),
            None => Some(0),
        };
        (all.count > 0).then(|| Side {
            calls: Some(all.count),
            read_bytes: bytes("read"),
            write_bytes: bytes("write"),
            total_ns: (all.timed > 0).then_some(all.total_ns),
            mean_ns: all.total_ns.checked_div(all.timed),
            ..Side::default()
        })
    }
}

/// A job, or why there is none.
type Job = Result<Text, Unattributed>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Caller {
    fs: Option<Text>,
    job: Job,
    id: Option<Text>,
}

#[derive(Default)]
pub struct ClientSide(BTreeMap<Caller, Sums>);

impl ClientSide {
    pub fn add(&mut self, origin: Origin, row: &Row) {
        let mount = origin
            .mount
            .filter(|mount| mount.fs == crate::fs::lustre::LUSTRE);
        let Some(mount) = mount.filter(|_| row.layer == Layer::Vfs) else {
            return;
        };
        let why = origin.unattributed().unwrap_or(Unattributed::Unknown);
        let caller = Caller {
            fs: file_system_of(mount),
            job: origin.owner.job.clone().ok_or(why),
            id: origin.owner.lustre_job.clone(),
        };
        let sum = Sum {
            count: row.count,
            bytes: row.bytes,
            total_ns: row.total_ns,
            timed: row.count,
            bytes_unknown: false,
        };
        self.0.entry(caller).or_default().add(row.op.as_str(), sum);
    }

    pub fn merge(&mut self, other: &Self) {
        for (caller, sums) in &other.0 {
            self.0.entry(caller.clone()).or_default().merge(sums);
        }
    }
}

/// `scratch`, from `192.0.2.1@tcp:/scratch/sub`.
fn file_system_of(mount: &Mount) -> Option<Text> {
    let in_source = || {
        mount
            .source
            .as_ref()?
            .rsplit_once(":/")?
            .1
            .split('/')
            .next()
    };
    let in_instance = || Some(mount.instance.as_ref()?.rsplit_once('-')?.0);
    in_instance().or_else(in_source).map(Into::into)
}

/// What a row is of.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Client(BTreeSet<Job>),
    Servers(Job),
}

#[derive(Default)]
struct Both {
    ids: BTreeSet<Text>,
    client: Sums,
    servers: Sums,
    covers: Option<Covers>,
    span: Option<Span>,
}

/// Empty unless there are job_stats, and captures of clients or of their servers.
pub fn join(
    client: &ClientSide,
    counted: &[Counted],
    filter: &Filter,
    warnings: &mut Vec<String>,
) -> Vec<JobJoin> {
    let servers = counted
        .iter()
        .filter(|c| c.block.subject.source == source::JOB_STATS);
    // Calls in `vfs` have no target, so under such a filter there is no client's side.
    if servers.clone().next().is_none()
        || !filter.targets.is_empty()
        || !filter.admits_file_system(crate::fs::lustre::LUSTRE)
    {
        return Vec::new();
    }
    let served: BTreeSet<_> = servers
        .clone()
        .filter_map(|c| c.block.subject.labels.get("fs"))
        .collect();
    let used: BTreeSet<_> = client
        .0
        .keys()
        .filter_map(|caller| caller.fs.as_deref())
        .collect();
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

    let callers = client
        .0
        .iter()
        .filter(|(caller, _)| is_joined(caller.fs.as_deref()));
    let users = users_of_ids(callers.clone().map(|(caller, _)| caller));
    let mut rows: BTreeMap<Key, Both> = BTreeMap::new();
    for (caller, sums) in callers {
        let jobs = caller.id.as_ref().and_then(|id| users.get(id));
        let jobs = jobs.cloned().unwrap_or_else(|| [caller.job.clone()].into());
        let row = rows.entry(Key::Client(jobs)).or_default();
        row.ids.extend(caller.id.clone());
        row.client.merge(sums);
    }
    for counted in servers.filter(|c| is_joined(c.block.subject.labels.get("fs"))) {
        let subject = &counted.block.subject;
        let key = match (&subject.job, subject.labels.get(UNATTRIBUTED)) {
            (Some(id), _) => users
                .get(id)
                .cloned()
                .map_or(Key::Servers(Ok(id.clone())), Key::Client),
            (None, Some("no_job")) => Key::Servers(Err(Unattributed::NoJob)),
            (None, Some(_)) => Key::Servers(Err(Unattributed::Unknown)),
            (None, None) => continue,
        };
        let is_named = subject
            .job
            .as_ref()
            .is_some_and(|id| filter.jobs.contains(id));
        if matches!(key, Key::Client(_)) || is_named || !filter.selects_owners() {
            rows.entry(key).or_default().add_servers(counted, filter);
        }
    }
    let mut rows: Vec<_> = rows
        .into_iter()
        .filter_map(|(key, both)| both.row(key))
        .collect();
    let weight = |side: &Option<Side>| side.as_ref().map(|side| (side.total_ns, side.requests));
    rows.sort_by_key(|row| {
        (
            row.seen,
            Reverse((weight(&row.client), weight(&row.servers))),
        )
    });
    rows
}

/// The jobs that each id, as a server may spell it, stands for.
fn users_of_ids<'a>(
    callers: impl Iterator<Item = &'a Caller> + Clone,
) -> BTreeMap<Text, BTreeSet<Job>> {
    let mut users: BTreeMap<Text, BTreeSet<Job>> = BTreeMap::new();
    for caller in callers.clone() {
        if let Some(id) = &caller.id {
            users
                .entry(id.clone())
                .or_default()
                .insert(caller.job.clone());
        }
    }
    // Servers up to 2.15.1 print `?` for each byte that is not printable ASCII.
    for (id, jobs) in users.clone() {
        let printable = |byte: u8| {
            if (b' '..=b'~').contains(&byte) {
                byte.into()
            } else {
                '?'
            }
        };
        users
            .entry(id.bytes().map(printable).collect())
            .or_insert(jobs);
    }
    // Where Lustre's id is not known, it is most often the job's own.
    for job in callers.filter_map(|caller| caller.job.as_ref().ok()) {
        users
            .entry(job.clone())
            .or_insert_with(|| [Ok(job.clone())].into());
    }
    users
}

impl Both {
    fn add_servers(&mut self, counted: &Counted, filter: &Filter) {
        let block = &counted.block;
        for (name, counter) in block.requests() {
            let op = COUNTERPARTS
                .iter()
                .find(|pair| pair.1 == name)
                .map_or(name, |pair| pair.0);
            if filter.ops.admits(&Op::new(op)) {
                self.servers.add(name, request_sum(block, name, counter));
            }
        }
        self.ids.extend(block.subject.job.clone());
        self.covers = Some(match self.covers {
            Some(covers) if covers != counted.covers => Covers::Mixed,
            _ => counted.covers,
        });
        self.span = self
            .span
            .into_iter()
            .chain(counted.span)
            .reduce(Span::joined);
    }

    fn row(self, key: Key) -> Option<JobJoin> {
        let servers = |only| {
            self.servers.side(only).map(|side| Side {
                calls: None,
                requests: side.calls,
                ..side
            })
        };
        let ops = COUNTERPARTS.iter().map(|&(op, request)| OpJoin {
            op,
            request,
            client: self.client.side(Some(op)),
            servers: servers(Some(request)),
        });
        let ops = ops
            .filter(|op| op.client.is_some() || op.servers.is_some())
            .collect();
        let client = self.client.side(None);
        let servers = servers(None).map(|side| Side {
            window: self.covers,
            start_ns: self.span.map(|span| span.start_ns),
            end_ns: self.span.map(|span| span.end_ns),
            ..side
        });
        let jobs = match key {
            Key::Client(jobs) => Vec::from_iter(jobs),
            Key::Servers(job) => vec![job],
        };
        let only = jobs.first().filter(|_| jobs.len() == 1);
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

fn request_sum(job: &Block, name: &str, counter: &Counter) -> Sum {
    let count = counter.count.unwrap_or(0);
    let total_ns = counter
        .sum
        .filter(|_| counter.unit.as_deref() == Some(Counter::NS));
    let bytes = job.counter(&format!("{name}_bytes"));
    Sum {
        count,
        bytes: bytes.and_then(|bytes| bytes.sum).unwrap_or(0),
        total_ns: total_ns.unwrap_or(0),
        timed: total_ns.map_or(0, |_| count),
        bytes_unknown: bytes.is_some_and(|bytes| bytes.sum.is_none()),
    }
}
