//! The file systems' own counters in a report: takes the captures' readings and saved counters,
//! and gives the counters' changes, set beside the probes' rows.

mod clients;
mod cross_check;
mod filter;
mod join;
mod log;
mod merge;
mod sum;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use serde::Serialize;

use super::Query;
use crate::counters::{Block, summary::summaries};
use crate::fs::{self, sources};
use crate::model::{CounterRow, Labels, Span, Subject};

pub use clients::{ClientLog, ListedClient};
pub use cross_check::{Agreement, CrossCheck};
pub use join::{ClientCalls, Covers, JobJoin, Seen, Side};
pub use log::NativeLog;
pub use sum::RequestSum;

/// In JSON, these fields stand directly in the report.
#[derive(Clone, Debug, Default, Serialize)]
pub struct NativeReport {
    /// The change of the native counters.
    pub stats: Vec<CounterRow>,
    /// The totals of each series, each group of targets and each table of jobs.
    pub stats_summaries: Vec<CounterRow>,
    pub join: Vec<JobJoin>,
    pub cross_check: Vec<CrossCheck>,
    pub ceph_clients: Vec<ListedClient>,
}

/// The counters that `--stats` named.
#[derive(Default)]
pub struct SavedCounters {
    pub blocks: Vec<Block>,
    /// Whether `blocks` hold the change since the files of `--since`, and not totals.
    pub is_change: bool,
}

impl SavedCounters {
    /// The start of the earliest bucket of a series.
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

impl NativeReport {
    /// Adds to `warnings` what limits the figures.
    pub fn of<'a>(
        logs: impl Iterator<Item = &'a NativeLog> + Clone,
        calls: &ClientCalls,
        clients: &ClientLog,
        saved: &SavedCounters,
        query: &Query,
        warnings: &mut Vec<String>,
    ) -> Self {
        let changes = logs.clone().flat_map(NativeLog::changes);
        let counted = merge::merge(changes.collect(), saved, warnings);
        let join: Vec<_> = sources::job_stats()
            .flat_map(|of| join::join(of, calls, &counted, &query.filter, warnings))
            .collect();
        let checkers = logs.flat_map(|log| &log.checkers);
        let cross_check = checkers.flat_map(|it| it.results(warnings)).collect();
        let ceph_clients = clients.list();

        // A job's counters go by the servers' ids, which the join has found.
        let mut filter = query.filter.clone();
        if filter.selects_owners() {
            let ids = join.iter().flat_map(|row| &row.lustre_job);
            filter.jobs.extend(ids.cloned());
        }
        let is_wanted = |subject: &Subject| match subject.job_table() {
            Some(_) if query.filter.selects_owners() => {
                !filter.jobs.is_empty() && filter.admits_subject(subject)
            }
            _ => filter.admits_place(subject),
        };
        let blocks = counted.into_iter().map(|counted| counted.block);
        let wanted = blocks.filter(|block| is_wanted(&block.subject));
        let mut blocks = wanted.sorted_by_key(|block| block.time_ns).collect_vec();
        for block in &mut blocks {
            clients::label_mount(block, &ceph_clients);
        }
        let is_shown = |row: &CounterRow| filter.admits_counter(&row.name);
        let rows = blocks.iter().flat_map(Block::rows);
        let summaries = summaries(&blocks, fs::counters::rules());
        Self {
            stats: rows.filter(is_shown).collect(),
            stats_summaries: summaries.into_iter().filter(is_shown).collect(),
            join,
            cross_check,
            ceph_clients,
        }
    }

    /// Keeps the counters and the listed clients that pass `admits(source, target, labels)`.
    pub fn keep_admitted(&mut self, admits: impl Fn(&str, Option<&str>, &Labels) -> bool) {
        let is_out =
            |row: &mut CounterRow| !admits(&row.source, row.target.as_deref(), &row.labels);
        let out = self.stats.extract_if(.., is_out);
        let out = out.filter_map(|row| row.target).collect_vec();
        self.ceph_clients.retain(|client| {
            let mut sources = sources::comparisons().filter_map(|(_, it)| it.listed_clients);
            !out.contains(&client.client)
                && sources.all(|it| admits(it, Some(&client.client), &Labels::default()))
        });
    }
}
