//! Takes a session's readings of native counters, and gives each source's latest change and each
//! client's running totals.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::lists_jobs;
use crate::counters::rules::ClientsOf;
use crate::counters::{Accumulator, Block, CounterChange, LatestValues};
use crate::fs::counters::rules;
use crate::model::{Counter, CounterRow, Filter, Header, Reading, Subject, Text};

/// The counters as of one interval. Sources are read less often than intervals end, so many
/// intervals share the same data through `Arc`.
#[derive(Clone, Default)]
pub struct LatestCounters {
    /// By source, the change between its last two readings.
    pub changes: BTreeMap<Text, Arc<CounterChange>>,
    /// Each client's totals since it was mounted.
    pub ceph: Arc<BTreeMap<Subject, Block>>,
}

impl LatestCounters {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.changes.values().flat_map(|change| &change.blocks)
    }

    /// The change that holds the servers' tables of jobs, if any were read.
    pub fn job_change(&self) -> Option<&CounterChange> {
        let mut changes = self.changes.values().map(Arc::as_ref);
        changes.find(|it| it.blocks.iter().any(|it| lists_jobs(&it.subject.source)))
    }

    /// The totals of each client once, though both its node and its cluster may list it.
    pub fn client_totals(&self) -> impl Iterator<Item = &Block> {
        let is_from_cluster =
            |it: &Block| rules().of(&it.subject.source).clients == Some(ClientsOf::Cluster);
        let from_cluster = self.ceph.values().filter(|it| is_from_cluster(it));
        let listed: HashSet<_> = from_cluster.map(|it| &it.subject.target).collect();
        (self.ceph.values())
            .filter(move |it| is_from_cluster(it) || !listed.contains(&it.subject.target))
    }

    /// All rows except per-job ones, plus the sums of groups, by total time and then by count.
    pub fn busiest_rows(&self, filter: &Filter) -> Vec<CounterRow> {
        let blocks = self.blocks().filter(|it| !lists_jobs(&it.subject.source));
        let blocks: Vec<_> = blocks.cloned().collect();
        let groups = rules().group_totals(&blocks);
        let mut rows: Vec<_> = groups.iter().chain(&blocks).flat_map(Block::rows).collect();
        rows.retain(|row| filter.admits_counter(&row.name));
        rows.sort_by_key(|row| {
            let time = row.sum.filter(|_| row.unit.as_deref() == Some(Counter::NS));
            Reverse((time, row.count))
        });
        rows
    }
}

#[derive(Default)]
pub struct CounterFeed {
    accumulator: Accumulator,
    pub latest: LatestCounters,
    /// A node's history keeps only changes.
    lacks_totals: bool,
}

impl CounterFeed {
    pub fn new(header: &Header) -> Self {
        Self {
            lacks_totals: header.history,
            ..Self::default()
        }
    }

    /// Returns how many blocks were newly allocated, so that the caller can bound its memory.
    pub fn add(&mut self, readings: &[Reading], filter: &Filter) -> usize {
        let mut new = 0;
        let is_client =
            |it: &Subject| rules().of(&it.source).clients.is_some() && filter.admits_subject(it);
        for reading in readings.iter().filter(|_| !self.lacks_totals) {
            let samples = reading.samples.iter().filter(|it| is_client(&it.subject));
            // Earlier intervals share the totals, which are copied only when some change.
            if samples.clone().next().is_some() || reading.gone.iter().any(is_client) {
                let totals = Arc::make_mut(&mut self.latest.ceph);
                LatestValues::update(totals, samples.cloned(), &reading.gone);
                new += totals.len();
            }
        }
        for mut change in self.accumulator.advance(readings) {
            (change.blocks).retain(|block| filter.admits_subject(&block.subject));
            new += change.blocks.len();
            (self.latest.changes).insert(change.source.clone(), Arc::new(change));
        }
        new
    }
}
