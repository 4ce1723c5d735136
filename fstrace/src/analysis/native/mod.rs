//! The file systems' own counters in a report, and what they tell beside the probes.

mod clients;
mod cross_check;
mod join;
mod merge;
#[cfg(test)]
mod tests;

use serde::Serialize;

use self::clients::ClientLog;
use self::cross_check::CrossChecker;
use self::join::ClientSide;
use super::{Catalog, Query, Span};
use crate::counters::{Accumulator, Block, Change, source};
use crate::model::{CounterRow, Filter, Header, Interval, Labels, Record, Subject};
use crate::stats::{self, CephFilter};

pub use clients::CephClient;
pub use cross_check::{Agreement, CrossCheck};
pub use join::{Covers, JobJoin, Seen, Side};

/// Its fields are the report's own in JSON.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Native {
    /// The change of the native counters.
    pub stats: Vec<CounterRow>,
    /// Of each series, each Gluster volume and each job_stats file.
    pub stats_summaries: Vec<CounterRow>,
    pub join: Vec<JobJoin>,
    pub cross_check: Vec<CrossCheck>,
    pub ceph_clients: Vec<CephClient>,
}

/// The counters that `--stats` named.
#[derive(Default)]
pub struct Saved {
    pub blocks: Vec<Block>,
    /// They are the change since older ones, and not totals.
    pub is_change: bool,
}

impl Saved {
    /// Of the earliest bucket of a series.
    pub fn start_ns(&self) -> Option<u64> {
        let buckets = self.blocks.iter().filter_map(bucket);
        buckets.map(|span| span.start_ns).min()
    }

    /// Keeps the buckets whose middle is in `window`. False if some counters are of no series.
    pub fn cut_to(&mut self, window: Span) -> bool {
        (self.blocks)
            .retain(|block| bucket(block).is_none_or(|it| window.contains(it.middle_ns())));
        self.blocks.iter().all(|block| block.time_ns.is_some())
    }
}

fn bucket(block: &Block) -> Option<Span> {
    let end_ns = block.time_ns?;
    let start_ns = end_ns.saturating_sub(block.length_ns.unwrap_or(0));
    Some(Span { start_ns, end_ns })
}

/// What one session gives.
pub struct NativeLog {
    accumulator: Accumulator,
    /// What the accumulator gave, once the session has ended.
    changes: Vec<Change>,
    client: ClientSide,
    clients: ClientLog,
    /// Under a filter the probes count less than llite does.
    checker: Option<CrossChecker>,
    has_counted: bool,
}

impl NativeLog {
    pub fn new(header: &Header, query: &Query) -> Self {
        let is_whole = header.filters.is_empty()
            && query
                .filter_of_all_layers()
                .flags()
                .iter()
                .all(|f| f.starts_with("--host="));
        Self {
            accumulator: Accumulator::default(),
            changes: Vec::new(),
            client: ClientSide::default(),
            clients: ClientLog::default(),
            checker: is_whole.then(|| CrossChecker::new(header.host.clone())),
            has_counted: false,
        }
    }

    pub fn learn(&mut self, record: &Record) {
        if let (Some(checker), Record::Probe(probe)) = (&mut self.checker, record) {
            checker.learn(probe);
        }
    }

    /// Every interval must come here, as a reading holds only what changed since the last.
    pub fn add(&mut self, catalog: &Catalog, interval: &Interval, is_counted: bool) {
        if self.has_counted && !is_counted {
            return;
        }
        interval
            .stats
            .iter()
            .for_each(|reading| self.accumulator.add(reading));
        if let Some(checker) = &mut self.checker {
            checker.add(catalog, interval, is_counted);
        }
        if !is_counted {
            return self.accumulator.restart();
        }
        self.has_counted = true;
        for row in &interval.rows {
            let origin = catalog.origin(row.owner, Some(row.mount));
            self.client.add(origin, row);
            self.clients.add(origin, row);
        }
    }

    pub fn restart(&mut self) {
        self.accumulator.restart();
        self.client = ClientSide::default();
        self.clients = ClientLog::default();
        // A few seconds are too few to tell a fault from the edges of the readings.
        self.checker = None;
    }

    /// Lets go of the values that only further readings would need.
    pub fn end(&mut self) {
        self.changes = std::mem::take(&mut self.accumulator).changes();
    }
}

impl Native {
    /// Adds to `warnings` what limits the figures.
    pub fn of<'a>(
        logs: impl Iterator<Item = &'a NativeLog> + Clone,
        saved: &Saved,
        query: &Query,
        warnings: &mut Vec<String>,
    ) -> Self {
        let changes = logs
            .clone()
            .flat_map(|log| log.changes.iter().cloned().chain(log.accumulator.changes()));
        let mut counted = merge::merge(changes.collect(), saved, warnings);
        let mut client = ClientSide::default();
        logs.clone().for_each(|log| client.merge(&log.client));
        let join = join::join(&client, &counted, &query.filter, warnings);

        let checkers = logs.clone().filter_map(|log| log.checker.as_ref());
        let cross_check: Vec<_> = checkers.flat_map(CrossChecker::results).collect();
        warnings.extend(cross_check.iter().filter_map(CrossCheck::warning));
        let mut clients = ClientLog::default();
        logs.for_each(|log| clients.merge(&log.clients));
        let ceph_clients = clients.into_clients();

        // A job's counters go by Lustre's ids, which the join has found.
        let mut filter = query.filter.clone();
        if filter.selects_owners() {
            filter
                .jobs
                .extend(join.iter().flat_map(|row| row.lustre_job.iter().cloned()));
        }
        let is_wanted = |subject: &Subject| match subject.job_table() {
            Some(_) if query.filter.selects_owners() => {
                !filter.jobs.is_empty() && filter.admits_subject(subject)
            }
            _ => filter.admits_place(subject),
        };
        counted.retain(|counted| is_wanted(&counted.block.subject));
        let mut blocks: Vec<_> = counted.into_iter().map(|counted| counted.block).collect();
        blocks.sort_by_key(|block| block.time_ns);
        for block in &mut blocks {
            clients::label_mount(block, &ceph_clients);
        }
        let is_shown = |row: &CounterRow| filter.admits_counter(&row.name);
        Self {
            stats: blocks
                .iter()
                .flat_map(Block::rows)
                .filter(is_shown)
                .collect(),
            stats_summaries: crate::counters::summaries(&blocks)
                .into_iter()
                .filter(is_shown)
                .collect(),
            join,
            cross_check,
            ceph_clients,
        }
    }

    /// Leaves out the Ceph clients that `filter` does.
    pub fn keep_ceph_clients(&mut self, filter: &CephFilter) {
        let is_out = |row: &mut CounterRow| {
            !filter.admits_counters(&row.source, row.target.as_deref(), &row.labels)
        };
        let out: Vec<_> = self
            .stats
            .extract_if(.., is_out)
            .filter_map(|row| row.target)
            .collect();
        self.ceph_clients.retain(|client| {
            !out.contains(&client.client) && filter.admits(Some(&client.client), &Labels::default())
        });
    }
}

impl Filter {
    /// Whether the counters of `subject` pass the filters of job, file system, target and host.
    pub fn admits_subject(&self, subject: &Subject) -> bool {
        let is_table = subject.source == source::JOB_STATS && subject.job_table().is_none();
        let has_job = subject
            .job
            .as_ref()
            .is_some_and(|job| self.jobs.contains(job));
        (self.jobs.is_empty() || has_job || is_table) && self.admits_place(subject)
    }

    fn admits_place(&self, subject: &Subject) -> bool {
        let fs = subject.source.split('.').next().unwrap_or_default();
        let target = subject.target.as_deref();
        // A client names its device after the server's: `fs-OST0001-osc-ffff8800`.
        let server = target.and_then(|t| t.split_once("-osc-").or(t.split_once("-mdc-")));
        (self.file_systems.is_empty() || self.file_systems.iter().any(|f| f.name() == fs))
            && (self.admits_target(target) || self.admits_target(server.map(|parts| parts.0)))
            && self.admits_host(subject.host.as_deref().unwrap_or_default())
    }

    /// `--op write` stands for `WRITE`, `write_bytes` and `ost_write` too.
    pub fn admits_counter(&self, name: &str) -> bool {
        let name = if name == "bytes_written" {
            "write"
        } else {
            name
        };
        let names =
            |op: &str| name.eq_ignore_ascii_case(op) || name.split('_').any(|part| part == op);
        let ops = self.ops.named();
        ops.is_empty() || ops.iter().any(|op| names(op.as_str()))
    }
}
