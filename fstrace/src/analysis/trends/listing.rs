//! What `stats` lists: takes a snapshot and a filter, gives the rows and sums that pass.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use crate::counters::series::{self, MetricSeries};
use crate::counters::{Block, JOBS_LISTED, Skipped, Snapshot, summary};
use crate::fs::counters::rules;
use crate::model::{Choice, CounterRow, Filter, Op, Subject, Text, Value};
use crate::units;

/// The rows that `stats` shows. Serialised, this is the output of `stats --format json`.
#[derive(Serialize)]
pub struct CounterListing<'a> {
    rows: LazyRows<'a>,
    summaries: Vec<CounterRow>,
    pub skipped: &'a [Skipped],
    warnings: Vec<&'a String>,
}

/// Makes rows only as they are written, because a server can have millions.
struct LazyRows<'a> {
    blocks: &'a [Block],
    series: &'a [MetricSeries],
    filter: &'a Filter,
    /// With `stats --interval`, when this interval ended.
    time_ns: Option<u64>,
}

impl LazyRows<'_> {
    /// The rows of one source, or of all. The buckets of series are included only if `by_bucket`.
    fn of(&self, source: Option<&str>, by_bucket: bool) -> impl Iterator<Item = CounterRow> {
        let is_wanted = move |it: &Subject| source.is_none_or(|source| it.source == source);
        let blocks = (self.blocks.iter())
            .filter(move |it| (by_bucket || it.time_ns.is_none()) && is_wanted(&it.subject));
        let series = (self.series.iter()).filter(|it| by_bucket && is_wanted(&it.subject));
        let buckets = series::blocks(series.collect(), rules());
        let buckets = buckets.flat_map(|block| Vec::from_iter(block.rows()));
        let rows = blocks.flat_map(|block| {
            let jobs = block.unpacked_jobs();
            block
                .rows()
                .chain(jobs.flat_map(|job| Vec::from_iter(job.rows())))
        });
        let rows = rows.chain(buckets);
        rows.filter(|row| self.filter.admits_counter(&row.name))
    }

    fn dated(&self, by_bucket: bool) -> impl Iterator<Item = CounterRow> {
        self.of(None, by_bucket).map(|row| CounterRow {
            time: row.time.or(self.time_ns),
            ..row
        })
    }
}

impl Serialize for LazyRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.dated(true))
    }
}

impl<'a> CounterListing<'a> {
    /// With `stats --interval`, `time_ns` is the interval's end, which the rows are dated with.
    pub fn of(snapshot: &'a Snapshot, filter: &'a Filter, time_ns: Option<u64>) -> Self {
        let mut summaries = summary::compact_totals(&snapshot.series, rules());
        summaries.extend(summary::summaries(&snapshot.blocks, rules()));
        summaries.retain(|row| row.name == JOBS_LISTED || filter.admits_counter(&row.name));
        Self {
            rows: LazyRows {
                blocks: &snapshot.blocks,
                series: &snapshot.series,
                filter,
                time_ns,
            },
            summaries,
            skipped: &snapshot.skipped,
            warnings: snapshot.warnings.iter().chain(&snapshot.failures).collect(),
        }
    }

    pub fn time_ns(&self) -> Option<u64> {
        self.rows.time_ns
    }

    pub fn sources(&self) -> BTreeSet<&Text> {
        let subjects = subjects(self.rows.blocks, self.rows.series);
        subjects.map(|subject| &subject.source).collect()
    }

    /// The rows of a source's table, and then its sums: of each bucket, or over the whole time.
    pub fn table_rows(&self, source: &str, by_bucket: bool) -> impl Iterator<Item = CounterRow> {
        let mut sums: Vec<_> = match by_bucket {
            true if rules().of(source).groups.is_none() => Vec::new(),
            true => (rules().group_totals(self.rows.blocks).iter())
                .flat_map(Block::rows)
                .collect(),
            false => (self.summaries.iter())
                .filter(|row| row.name != JOBS_LISTED)
                .cloned()
                .collect(),
        };
        sums.retain(|row| row.source == source && self.rows.filter.admits_counter(&row.name));
        let is_interval = self.rows.time_ns.is_some();
        if is_interval {
            sums.iter_mut().for_each(|row| row.time = None);
        }
        // Settings would be the same in every interval.
        let rows = self.rows.of(Some(source), by_bucket).chain(sums);
        rows.filter(move |row| !(is_interval && matches!(row.value, Some(Value::Text(_)))))
    }

    /// The rows for CSV, where no row is a sum of other rows. Unless `by_bucket`, each series is
    /// one row of totals.
    pub fn csv_rows(&self, by_bucket: bool) -> impl Iterator<Item = CounterRow> {
        let mut totals = Vec::new();
        if !by_bucket {
            totals = summary::series_totals(self.rows.blocks);
            totals.extend(summary::compact_totals(self.rows.series, rules()));
            totals.retain(|row| self.rows.filter.admits_counter(&row.name));
        }
        self.rows.dated(by_bucket).chain(totals)
    }

    pub fn targets_without_jobs(&self) -> Vec<&str> {
        let is_empty = |row: &&CounterRow| row.name == JOBS_LISTED && row.value == Some(0.into());
        let tables = self.summaries.iter().filter(is_empty);
        tables.filter_map(|row| row.target.as_deref()).collect()
    }
}

fn subjects<'a>(
    blocks: &'a [Block],
    series: &'a [MetricSeries],
) -> impl Iterator<Item = &'a Subject> {
    (blocks.iter().map(|it| &it.subject)).chain(series.iter().map(|it| &it.subject))
}

impl Snapshot {
    /// Drops the subjects that `filter` rejects.
    pub fn keep_admitted(&mut self, filter: &Filter) {
        self.series.retain(|it| filter.admits_subject(&it.subject));
        self.blocks.retain(|it| filter.admits_subject(&it.subject));
    }

    /// Warns of each job, operation, target and host in `filter` that matches no counter.
    pub fn warn_of_unmatched(&mut self, filter: &Filter) {
        let subjects = || subjects(&self.blocks, &self.series);
        let names = || {
            let counters = self.blocks.iter().flat_map(|it| &it.counters);
            (counters.map(|it| &it.name)).chain(self.series.iter().map(|it| &it.metric))
        };
        let only = |fill: &dyn Fn(&mut Filter)| {
            let mut filter = Filter::default();
            fill(&mut filter);
            filter
        };
        let misses = |only: Filter| !subjects().any(|it| only.admits_subject(it));
        let misses_op = |&op: &&Op| {
            let only = only(&|it| it.ops = Choice::Named(vec![op.clone()]));
            let mut packed = self.blocks.iter().flat_map(Block::unpacked_jobs);
            !names().any(|name| only.admits_counter(name))
                && !packed.any(|job| job.counters.iter().any(|it| only.admits_counter(&it.name)))
        };
        let mut left = filter.clone();
        left.file_systems.clear();
        (left.jobs).retain(|job| subjects().all(|it| it.job.as_ref() != Some(job)));
        (left.targets).retain(|target| misses(only(&|it| it.targets.push(target.clone()))));
        (left.hosts).retain(|host| misses(only(&|it| it.hosts.push(host.clone()))));
        let ops = filter.ops.named().iter().filter(misses_op);
        left.ops = Choice::Named(ops.cloned().collect());
        let flags = left.flags();
        if !flags.is_empty() {
            let flags = units::listed(&flags, 8);
            self.warnings.push(format!("no counter matches {flags}"));
        }
    }
}
