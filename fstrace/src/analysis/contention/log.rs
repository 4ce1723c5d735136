//! Takes the records of any number of captures, before any filter, and keeps each workload's calls by
//! server and slot of time. Its memory is bounded: slots grow longer instead.

use std::collections::{BTreeMap, HashMap};

use super::series::{self, SlotSeries, SlotSum, Slots};
use crate::analysis::findings::served_calls;
use crate::analysis::{Block, Catalog, Origin, Query, RequestSum, UNATTRIBUTED, Workload};
use crate::counters::{Accumulator, job_table};
use crate::fs::{counters, diagnosis, sources};
use crate::model::{
    Direction, FastMap, FileSystem, Header, Interval, Layer, Load, Mount, Op, Outcome, Record, Row,
    Span, Text, Verdict, share,
};

const SHORTEST_SLOT_NS: u64 = 1_000_000_000;
/// Some 32 MB. Past them slots merge, and from `LONG_SLOT_NS` on new kinds of calls are left out.
const MOST_SUMS: usize = 1_000_000;
/// Slots merge too once a series has so many, so that a longer capture takes no more memory.
const MOST_SLOTS: usize = 8000;
const LONG_SLOT_NS: u64 = 600 * SHORTEST_SLOT_NS;
const MOST_SERIES: usize = 200_000;
/// An interval is shared out among at most so many slots.
const MOST_SHARES: u64 = 64;
/// Of each reading of a server's table of jobs. The rest count as one.
const BUSIEST_JOBS: usize = 16;

/// What jobs share: one server, or without a target a whole file system.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SharedServer {
    pub fs: FileSystem,
    /// The same on every node, wherever it is mounted.
    pub file_system: Text,
    pub target: Option<Text>,
}

impl SharedServer {
    pub fn of(mount: &Mount, target: Option<&Text>) -> Self {
        let name = mount
            .source
            .as_deref()
            .map(diagnosis::rules(mount.fs).file_system_of);
        Self {
            fs: mount.fs,
            file_system: name.or(mount.path.as_deref()).unwrap_or_default().into(),
            target: target.cloned(),
        }
    }

    pub fn whole(&self) -> Self {
        Self {
            target: None,
            ..self.clone()
        }
    }
}

/// Who tells of a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum LoadWitness {
    /// The probes, which see only the captured nodes.
    Clients,
    /// A server's table of jobs, which counts all nodes.
    Servers,
    /// A job's own capture, which sums the rest of its node. The workload is that job.
    OwnNode,
}

/// Calls that should take equally long.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct CallKind {
    pub op: Op,
    /// The power of two that is nearest to their mean size.
    size: u8,
    is_missing: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct LoadKey {
    witness: LoadWitness,
    workload: Workload,
    /// `None` for calls whose time tells nothing of the server, and for sums of unlike calls.
    kind: Option<CallKind>,
}

pub(super) struct LoadSeries {
    pub sums: SlotSeries,
    /// The node that first told of it.
    pub host: Text,
}

/// A workload's calls to one server.
pub(super) struct Victim<'a> {
    pub workload: &'a Workload,
    pub server: &'a SharedServer,
    pub host: &'a Text,
    pub kinds: Vec<(&'a CallKind, &'a SlotSeries)>,
}

/// The capture that is being read.
struct WitnessedCapture {
    catalog: Catalog,
    counters: Accumulator,
    is_of_a_job: bool,
    has_interval: bool,
    interval_ns: u64,
}

#[derive(Default)]
pub struct ContentionLog {
    /// Zero until the first interval.
    slot_ns: u64,
    servers: BTreeMap<SharedServer, FastMap<LoadKey, LoadSeries>>,
    series: usize,
    sums: usize,
    longest_series: usize,
    /// The time in which a node would have told of any job. Outside it, no load is not a load of 0.
    watched: HashMap<(LoadWitness, Text), Span>,
    /// The workload behind each id that servers count by, where a client tells it.
    workloads_by_id: HashMap<Text, Workload>,
    capture: Option<WitnessedCapture>,
}

/// What a row gave its servers to do. `None` for a layer that tells of no work of its own.
pub fn load_of(origin: Origin, row: &Row) -> Option<Load> {
    let is_request = row.layer == Layer::Rpc && row.target.is_some();
    let direction = diagnosis::operation(row.op.as_str()).direction();
    let count = match is_request || direction == Some(Direction::Write) {
        _ if !is_request && row.layer != origin.top_layer() => return None,
        true => row.count,
        false => served_calls(&row.buckets).min(row.count),
    };
    Some(Load {
        mount: row.mount,
        target: row.target.clone().filter(|_| is_request),
        count,
        bytes: (row.bytes as f64 * share(count, row.count)) as u64,
        total_ns: row.total_ns,
    })
}

impl CallKind {
    fn of(row: &Row) -> Option<Self> {
        let may_block = diagnosis::operation(row.op.as_str()).may_block();
        (!may_block && !matches!(row.outcome, Outcome::Error(_))).then(|| Self {
            op: row.op.clone(),
            size: share(row.bytes, row.count).max(1.0).log2().round() as u8,
            is_missing: row.outcome == Outcome::Missing,
        })
    }
}

fn sum_of(load: &Load) -> SlotSum {
    SlotSum {
        calls: load.count as f32,
        bytes: load.bytes as f32,
        time_ns: load.total_ns as f32,
        ..SlotSum::default()
    }
}

impl ContentionLog {
    /// Without a header, the records that follow are passed over.
    pub fn begin(&mut self, header: Option<&Header>) {
        self.capture = header.map(|header| WitnessedCapture {
            catalog: Catalog::new(header.host.clone()),
            counters: Accumulator::default(),
            is_of_a_job: header.session.is_some() && !header.history,
            has_interval: false,
            interval_ns: header.interval_ns,
        });
    }

    /// Forgets all calls, but not what the ids of the capture under way stand for.
    pub fn restart(&mut self) {
        let mut capture = self.capture.take();
        capture.iter_mut().for_each(|it| it.has_interval = false);
        *self = Self {
            capture,
            ..Self::default()
        };
    }

    /// Every record must come here, as later ones build on it.
    pub fn learn(&mut self, query: &Query, record: &Record, is_counted: bool) {
        let Some(mut capture) = self.capture.take() else {
            return;
        };
        capture.catalog.learn(record);
        match record {
            Record::Owner(owner) if self.workloads_by_id.len() < MOST_SERIES => {
                let workload = || workload_of(capture.catalog.origin(owner.id, None), query);
                let id = owner.lustre_job.clone();
                self.workloads_by_id.extend(id.map(|id| (id, workload())));
            }
            Record::Interval(interval) => {
                let changes = capture.counters.advance(&interval.stats);
                if is_counted {
                    self.add_calls(query, &mut capture, interval);
                    for change in changes {
                        self.add_tables(capture.catalog.host(), change.span, change.blocks);
                    }
                    while (self.sums > MOST_SUMS || self.longest_series > MOST_SLOTS)
                        && self.slot_ns < LONG_SLOT_NS
                    {
                        self.coarsen();
                    }
                }
            }
            _ => {}
        }
        self.capture = Some(capture);
    }

    fn add_calls(&mut self, query: &Query, capture: &mut WitnessedCapture, interval: &Interval) {
        let (catalog, span) = (&capture.catalog, Span::of(interval));
        if self.slot_ns == 0 {
            self.slot_ns = capture.interval_ns.max(SHORTEST_SLOT_NS);
        }
        // Shorter slots would show a long interval as many that agree.
        while !capture.has_interval && self.slot_ns < capture.interval_ns / 3 * 2 {
            self.coarsen();
        }
        capture.has_interval = true;
        // A job's capture begins with its first call, so there was no load before it.
        let watched = if capture.is_of_a_job {
            Span::ALWAYS
        } else {
            span
        };
        self.watch(LoadWitness::Clients, catalog.host(), watched);
        let shares = self.shares(span);
        let mut job = None;
        for (origin, row) in catalog.rows(interval) {
            let Some((mount, load)) = origin.mount.zip(load_of(origin, row)) else {
                continue;
            };
            let key = LoadKey {
                witness: LoadWitness::Clients,
                workload: workload_of(origin, query),
                kind: CallKind::of(row),
            };
            job = job.or_else(|| Some(key.workload.clone()));
            let sum = SlotSum {
                calls: load.count as f32,
                bytes: load.bytes as f32,
                ..SlotSum::timing(row)
            };
            let server = SharedServer::of(mount, load.target.as_ref());
            self.add(server, key, origin.host, &shares, sum);
        }
        for load in &interval.others {
            if let Some((mount, job)) = catalog.mount(load.mount).zip(job.clone()) {
                let key = LoadKey {
                    witness: LoadWitness::OwnNode,
                    workload: job,
                    kind: None,
                };
                let server = SharedServer::of(mount, load.target.as_ref());
                self.add(server, key, catalog.host(), &shares, sum_of(load));
            }
        }
    }

    fn add_tables(&mut self, host: &Text, span: Span, mut blocks: Vec<Block>) {
        let table_of = |block: &Block| {
            sources::job_stats().find(|(_, rules)| rules.table.source == block.subject.source)
        };
        blocks.retain(|block| table_of(block).is_some());
        if blocks.is_empty() || span.length_ns() == 0 {
            return;
        }
        self.watch(LoadWitness::Servers, host, span);
        let shares = self.shares(span);
        for block in job_table::keep_busiest(blocks, BUSIEST_JOBS, counters::rules()) {
            let Some((fs, rules)) = table_of(&block) else {
                continue;
            };
            let mut requests = RequestSum::default();
            for (name, counter) in rules.table.requests(&block) {
                requests.add(RequestSum::of_requests(&block, name, counter));
            }
            let sum = SlotSum {
                calls: requests.count as f32,
                bytes: requests.bytes().unwrap_or(0) as f32,
                ..SlotSum::default()
            };
            let subject = block.subject;
            let job = subject
                .job
                .filter(|_| subject.labels.get(UNATTRIBUTED).is_none());
            let key = LoadKey {
                witness: LoadWitness::Servers,
                workload: job.map_or(Workload::Unknown, Workload::Job),
                kind: None,
            };
            let server = SharedServer {
                fs,
                file_system: subject.labels.get("fs").unwrap_or_default().into(),
                target: subject.target,
            };
            if requests.count > 0 {
                self.add(server.whole(), key.clone(), host, &shares, sum);
                self.add(server, key, host, &shares, sum);
            }
        }
    }

    fn watch(&mut self, witness: LoadWitness, host: &Text, span: Span) {
        let watched = self.watched.entry((witness, host.clone())).or_insert(span);
        *watched = watched.joined(span);
    }

    fn shares(&mut self, span: Span) -> Vec<(i64, f32)> {
        while span.length_ns() / MOST_SHARES > self.slot_ns {
            self.coarsen();
        }
        series::shares(span, self.slot_ns)
    }

    fn add(
        &mut self,
        server: SharedServer,
        key: LoadKey,
        host: &Text,
        shares: &[(i64, f32)],
        sum: SlotSum,
    ) {
        let is_full = self.series >= MOST_SERIES || self.sums > 2 * MOST_SUMS;
        let of_server = self.servers.entry(server).or_default();
        if is_full && !of_server.contains_key(&key) {
            return;
        }
        let series = of_server.entry(key).or_insert_with(|| {
            self.series += 1;
            LoadSeries {
                sums: SlotSeries::default(),
                host: host.clone(),
            }
        });
        self.sums += series.sums.add(shares, sum);
        self.longest_series = self.longest_series.max(series.sums.all().len());
    }

    fn coarsen(&mut self) {
        self.slot_ns = self.slot_ns.saturating_mul(2);
        let all = self.servers.values_mut().flat_map(FastMap::values_mut);
        self.sums = all.map(|series| series.sums.halve()).sum();
        self.longest_series = 0;
    }

    pub(super) fn slot_ns(&self) -> u64 {
        self.slot_ns
    }

    pub(super) fn span_of(&self, slots: &Slots) -> Span {
        let time_ns = |slot: i64| (slot.max(0) as u64).saturating_mul(self.slot_ns);
        Span {
            start_ns: time_ns(slots.start),
            end_ns: time_ns(slots.end),
        }
    }

    /// The slots that a node told of for the most part.
    pub(super) fn watched(&self, witness: LoadWitness, host: &Text) -> Slots {
        let span = self.watched.get(&(witness, host.clone())).copied();
        let slot = |time_ns: u64| (time_ns.saturating_add(self.slot_ns / 2) / self.slot_ns) as i64;
        let span = span.unwrap_or(Span::ALWAYS);
        slot(span.start_ns)..slot(span.end_ns)
    }

    /// Each workload at each server. Only one whose requests were not traced is judged by its calls,
    /// as those are slower or faster with what is cached.
    pub(super) fn victims(&self) -> impl Iterator<Item = Victim<'_>> {
        let mut victims = BTreeMap::new();
        for (server, series) in &self.servers {
            for (key, series) in series.iter().filter(|it| it.0.workload.is_job_or_program()) {
                let Some(kind) = &key.kind else { continue };
                let at = (&key.workload, server.whole(), &server.target);
                let victim = victims.entry(at).or_insert(Victim {
                    workload: &key.workload,
                    server,
                    host: &series.host,
                    kinds: Vec::new(),
                });
                victim.host = victim.host.min(&series.host);
                victim.kinds.push((kind, &series.sums));
            }
        }
        let mut victims = victims.into_values().peekable();
        std::iter::from_fn(move || {
            let first = victims.next()?;
            let is_its_server =
                |it: &Victim| it.workload == first.workload && it.server.whole() == *first.server;
            let mut victim = victims.next_if(is_its_server).unwrap_or(first);
            victim.kinds.sort_by_key(|(kind, _)| *kind);
            Some(victim)
        })
    }

    /// All that `witness` tells of `server`, in order.
    pub(super) fn loads(
        &self,
        server: &SharedServer,
        witness: LoadWitness,
    ) -> Vec<(&Workload, &LoadSeries)> {
        let all = self.servers.get(server).into_iter().flatten();
        let mut all = Vec::from_iter(all.filter(|(key, _)| key.witness == witness));
        all.sort_unstable_by_key(|(key, _)| *key);
        Vec::from_iter(all.into_iter().map(|(key, it)| (&key.workload, it)))
    }

    /// Whose requests the servers count under `id`. `known` is a workload that it may be.
    pub(super) fn behind_id<'a>(&'a self, id: &'a Workload, known: &'a Workload) -> &'a Workload {
        match (id.job(), known.job()) {
            (Some(id), _) if let Some(workload) = self.workloads_by_id.get(id) => workload,
            (Some(id), Some(job)) if diagnosis::is_id_of_job(id, job) => known,
            _ => id,
        }
    }

    /// Whether a captured node sent `server` requests under this name, which made none of its calls.
    pub(super) fn is_only_a_label(&self, workload: &Workload, server: &SharedServer) -> bool {
        let [requests, calls] =
            [server, &server.whole()].map(|it| self.loads(it, LoadWitness::Clients));
        let is_among = |loads: &[(&Workload, &LoadSeries)]| loads.iter().any(|it| it.0 == workload);
        is_among(&requests) && !calls.is_empty() && !is_among(&calls)
    }

    /// `None` if none of the workload's calls on that file system was traced.
    pub(super) fn time_in_calls(
        &self,
        workload: &Workload,
        whole: &SharedServer,
        slots: &Slots,
    ) -> Option<f64> {
        let loads = self.loads(whole, LoadWitness::Clients).into_iter();
        let own = loads.filter(|(whose, _)| *whose == workload);
        own.map(|(_, it)| f64::from(it.sums.sum(slots).time_ns))
            .reduce(|a, b| a + b)
    }
}

/// Unlike a report, the log also has the calls that a command's filter leaves out.
fn workload_of(origin: Origin, query: &Query) -> Workload {
    let owner = origin.owner;
    match query.is_of_a_command && query.filter.judge_owner(owner) == Verdict::Yes {
        true => Workload::Command,
        false => Workload::new(&owner.job, &owner.comm, origin.unattributed()),
    }
}
