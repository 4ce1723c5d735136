//! The latest of a session's native counters: how they changed, and where Ceph's stand.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::analysis::tally::grow;
use crate::counters::{Accumulator, Block, Change, UNATTRIBUTED, source};
use crate::model::{Basis, Filter, Reading, Subject, Text};

/// Sources are read more rarely than intervals end, so many moments share a reading.
#[derive(Clone, Default)]
pub struct LatestCounters {
    /// Between each source's last two readings.
    pub changes: BTreeMap<Text, Arc<Change>>,
    /// The counters of Ceph's clients since each was mounted.
    pub ceph: Arc<BTreeMap<Subject, Block>>,
}

#[derive(Default)]
pub struct CounterFeed {
    accumulator: Accumulator,
    pub latest: LatestCounters,
}

impl CounterFeed {
    /// Gives the number of blocks that are new.
    pub fn add(&mut self, readings: &[Reading], filter: &Filter) -> usize {
        let mut new = 0;
        for reading in readings {
            self.accumulator.add(reading);
            new += self.follow_ceph(reading, filter);
        }
        for mut change in self.accumulator.take() {
            change
                .blocks
                .retain(|block| filter.admits_subject(&block.subject));
            new += change.blocks.len();
            self.latest
                .changes
                .insert(change.source.clone(), Arc::new(change));
        }
        new
    }

    fn follow_ceph(&mut self, reading: &Reading, filter: &Filter) -> usize {
        let is_wanted = |subject: &Subject| {
            [source::CEPH_PERF_STATS, source::CEPH_DEBUGFS].contains(&subject.source.as_str())
                && filter.admits_subject(subject)
        };
        let mut new = 0;
        for sample in reading.samples.iter().filter(|it| is_wanted(&it.subject)) {
            let clients = Arc::make_mut(&mut self.latest.ceph);
            new = clients.len();
            let client = (clients.entry(sample.subject.clone()))
                .or_insert_with_key(|subject| Block::new(subject.clone()));
            if sample.details.iter().next().is_some() {
                client.details = sample.details.clone();
            }
            client.counters.retain(|old| {
                sample.basis != Basis::Zero && sample.counters.iter().all(|it| it.name != old.name)
            });
            client.counters.extend(sample.counters.iter().cloned());
        }
        for subject in reading.gone.iter().filter(|it| is_wanted(it)) {
            Arc::make_mut(&mut self.latest.ceph).remove(subject);
        }
        new
    }
}

/// What one of Lustre's job ids asked of the servers.
#[derive(Default)]
pub struct JobLoad {
    /// None where the servers name no job.
    pub job: Option<Text>,
    pub target: Option<Text>,
    pub requests_per_second: f64,
    pub read_per_second: f64,
    pub written_per_second: f64,
    /// By operation.
    pub rates: BTreeMap<Text, f64>,
    timed_requests: u64,
    service_ns: u64,
}

impl JobLoad {
    /// Unknown before Lustre 2.14.
    pub fn mean_service_ns(&self) -> Option<u64> {
        self.service_ns.checked_div(self.timed_requests)
    }

    /// Adds an entry of job_stats that has counted for `seconds`.
    fn add(&mut self, block: &Block, seconds: f64) {
        let rate = |amount: Option<u64>| amount.unwrap_or(0) as f64 / seconds;
        for (op, counter) in block.requests() {
            self.requests_per_second += rate(counter.count);
            *self.rates.entry(op.into()).or_default() += rate(counter.count);
            if let (Some("ns"), Some(count), Some(sum)) =
                (counter.unit.as_deref(), counter.count, counter.sum)
            {
                grow(&mut self.timed_requests, count);
                grow(&mut self.service_ns, sum);
            }
        }
        let bytes = |name| rate(block.counter(name).and_then(|counter| counter.sum));
        self.read_per_second += bytes("read_bytes");
        self.written_per_second += bytes("write_bytes");
    }
}

/// The jobs of job_stats among `blocks`, the one with the most requests a second first.
pub fn job_loads<'a>(blocks: impl Iterator<Item = &'a Block>, per_target: bool) -> Vec<JobLoad> {
    let mut loads = BTreeMap::new();
    for block in blocks.filter(|block| block.subject.source == source::JOB_STATS) {
        let subject = &block.subject;
        let is_entry = subject.job.is_some() || subject.labels.get(UNATTRIBUTED).is_some();
        let Some(length_ns) = block.length_ns.filter(|ns| *ns > 0 && is_entry) else {
            continue;
        };
        let key = (
            subject.job.clone(),
            subject.target.clone().filter(|_| per_target),
        );
        let load = loads
            .entry(key)
            .or_insert_with_key(|(job, target)| JobLoad {
                job: job.clone(),
                target: target.clone(),
                ..JobLoad::default()
            });
        load.add(block, length_ns as f64 / 1e9);
    }
    let mut loads: Vec<_> = loads.into_values().collect();
    loads.sort_by(|a, b| b.requests_per_second.total_cmp(&a.requests_per_second));
    loads
}

impl LatestCounters {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.changes.values().flat_map(|change| &change.blocks)
    }
}
