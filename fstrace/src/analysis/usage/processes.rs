//! Takes a workload's calls and lives, and keeps how long each process lived and waited.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use crate::analysis::Origin;
use crate::fs::diagnosis;
use crate::model::{FastMap, OpClass, Owner, OwnerId, Row, Span, Text, grow};

/// At twice as many processes on a node, the half that waited least are folded.
const MOST_PROCESSES: usize = 1024;

/// The interval in which a process was seen.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub capture: usize,
    pub span: Span,
}

/// A process over all its execs, as [`super::WaitingTime`] takes it.
pub struct Process<'a> {
    pub pid: u32,
    pub comm: Option<&'a Text>,
    pub ancestors: &'a [u32],
    pub span: Span,
    /// No more than `span` lasts, however many of its threads waited at once.
    pub waited_ns: u64,
    /// The time of its calls that move data.
    pub data_ns: u64,
    /// The time of all its threads' calls.
    pub calls_ns: u64,
}

pub struct Node<'a> {
    pub host: &'a Text,
    pub processes: Vec<Process<'a>>,
    pub folded: Folded,
}

/// The processes that are not kept apart.
#[derive(Clone, Copy, Default)]
pub struct Folded {
    pub calls_ns: u64,
    /// From the start of the first to the end of the last.
    pub span: Option<Span>,
    pub lived_ns: u64,
}

impl Folded {
    fn add(&mut self, span: Span, calls_ns: u64) {
        grow(&mut self.calls_ns, calls_ns);
        if self.span.is_none_or(|known| known.end_ns != span.end_ns) {
            grow(&mut self.lived_ns, span.length_ns());
        }
        self.span = Some(self.span.map_or(span, |known| known.joined(span)));
    }
}

#[derive(Default)]
pub struct Processes(BTreeMap<Text, NodeLog>);

#[derive(Default)]
struct NodeLog {
    processes: FastMap<ProcessKey, ProcessLog>,
    folded: Folded,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct ProcessKey {
    pid: u32,
    /// Keeps apart the processes that had one pid.
    life: u64,
}

impl ProcessKey {
    fn of(owner: &Owner) -> Option<Self> {
        Some(Self {
            pid: owner.pid?,
            life: owner.born_ns.unwrap_or(owner.id.0),
        })
    }
}

struct ProcessLog {
    /// The latest of its owners.
    owner: OwnerId,
    comm: Option<Text>,
    ancestors: Vec<u32>,
    /// From the first interval that named it to the last.
    seen: Sighting,
    life: Option<Span>,
    is_retired: bool,
    calls_ns: u64,
    data_ns: u64,
    /// The age of its oldest call at the end of the last interval that named it.
    blocked_ns: u64,
}

impl ProcessLog {
    /// Without a life, a process that has not retired is taken to run until its capture ends.
    fn span(&self, capture_end_ns: u64) -> Span {
        match self.life {
            Some(life) => life,
            None if self.is_retired => self.seen.span,
            None => self.seen.span.joined(Span::new(capture_end_ns, 0)),
        }
    }
}

impl Processes {
    pub fn add_row(&mut self, origin: Origin, seen: Sighting, row: &Row) {
        let node = self.node(origin.host);
        let Some(process) = node.process(origin.owner, seen) else {
            return node.folded.add(seen.span, row.total_ns);
        };
        grow(&mut process.calls_ns, row.total_ns);
        if diagnosis::operation(row.op.as_str()).class == OpClass::Data {
            grow(&mut process.data_ns, row.total_ns);
        }
    }

    pub fn add_blocked(&mut self, origin: Origin, seen: Sighting, age_ns: u64) {
        if let Some(process) = self.node(origin.host).process(origin.owner, seen) {
            process.blocked_ns = process.blocked_ns.max(age_ns);
        }
    }

    pub fn add_life(&mut self, origin: Origin, seen: Sighting, life: Span) {
        if let Some(process) = self.node(origin.host).process(origin.owner, seen) {
            process.life = Some(process.life.map_or(life, |known| known.joined(life)));
        }
    }

    pub fn retire(&mut self, origin: Origin) {
        let (node, key) = (self.0.get_mut(origin.host), ProcessKey::of(origin.owner));
        if let Some(process) = node.and_then(|node| node.processes.get_mut(&key?)) {
            process.is_retired |= process.owner == origin.owner.id;
        }
    }

    /// `ends_ns` tells where each capture ends.
    pub fn nodes(&self, ends_ns: &[u64]) -> Vec<Node<'_>> {
        let nodes = self.0.iter().map(|(host, node)| {
            let logs = node
                .processes
                .iter()
                .sorted_unstable_by_key(|(key, _)| **key);
            let processes = logs.map(|(key, log)| {
                let end_ns = ends_ns[log.seen.capture];
                let is_blocked = log.seen.span.end_ns == end_ns;
                let blocked_ns = if is_blocked { log.blocked_ns } else { 0 };
                let (span, calls_ns) = (log.span(end_ns), log.calls_ns.saturating_add(blocked_ns));
                Process {
                    pid: key.pid,
                    comm: log.comm.as_ref(),
                    ancestors: &log.ancestors,
                    span,
                    waited_ns: calls_ns.min(span.length_ns()),
                    data_ns: log.data_ns,
                    calls_ns,
                }
            });
            Node {
                host,
                processes: processes.collect(),
                folded: node.folded,
            }
        });
        nodes.collect()
    }

    fn node(&mut self, host: &Text) -> &mut NodeLog {
        self.0.entry(host.clone()).or_default()
    }
}

impl NodeLog {
    /// `None` for an owner that stands for many processes.
    fn process(&mut self, owner: &Owner, seen: Sighting) -> Option<&mut ProcessLog> {
        let key = ProcessKey::of(owner)?;
        if self.processes.len() >= 2 * MOST_PROCESSES {
            self.fold();
        }
        let process = self.processes.entry(key).or_insert_with(|| ProcessLog {
            owner: owner.id,
            comm: owner.comm.clone(),
            ancestors: owner.ancestors.clone(),
            seen,
            life: None,
            is_retired: false,
            calls_ns: 0,
            data_ns: 0,
            blocked_ns: 0,
        });
        if owner.id > process.owner {
            (process.owner, process.comm) = (owner.id, owner.comm.clone());
        }
        if seen.span.end_ns > process.seen.span.end_ns {
            (process.seen.capture, process.blocked_ns) = (seen.capture, 0);
        }
        process.seen.span = process.seen.span.joined(seen.span);
        process.is_retired = false;
        Some(process)
    }

    fn fold(&mut self) {
        let mut all = self.processes.drain().collect_vec();
        all.sort_unstable_by_key(|(key, it)| (Reverse(it.calls_ns), *key));
        for (_, process) in all.split_off(MOST_PROCESSES) {
            let span = process.life.unwrap_or(process.seen.span);
            self.folded.add(span, process.calls_ns);
        }
        self.processes.extend(all);
    }
}
