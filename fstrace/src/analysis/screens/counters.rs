//! Takes native counters, and chooses and orders the rows that a table of them shows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::{JOBS_LISTED, JobJoin, NativeReport, Seen, Side, lists_jobs};
use crate::fs::sources;
use crate::model::{Counter, CounterRow, Layer, Span};

/// One line of the table that sets a job's calls on clients beside its requests on servers.
pub struct JoinLine<'a> {
    pub job: &'a JobJoin,
    /// `None` for the job's totals.
    pub op: Option<&'a str>,
    pub client: Option<&'a Side>,
    pub servers: Option<&'a Side>,
}

impl JobJoin {
    /// The job's totals. If both sides saw the job, its operations follow, by time on the clients.
    pub fn lines(&self) -> Vec<JoinLine<'_>> {
        let ops = self.ops.iter();
        let ops = ops.filter(|it| it.client.is_some() && self.seen == Seen::Both);
        let ops = ops.map(|it| (Some(it.op), &it.client, &it.servers));
        let all = [(None, &self.client, &self.servers)].into_iter().chain(ops);
        let mut lines = Vec::from_iter(all.map(|(op, client, servers)| JoinLine {
            job: self,
            op,
            client: client.as_ref(),
            servers: servers.as_ref(),
        }));
        lines[1..].sort_by_key(|line| Reverse(line.client.map(|side| side.total_ns)));
        lines
    }
}

impl NativeReport {
    /// The time from the first to the last reading of the joined servers, if captures give it.
    pub fn servers_span(&self) -> Option<Span> {
        let sides = self.join.iter().filter_map(|row| row.servers.as_ref());
        Some(Span {
            start_ns: sides.clone().filter_map(|side| side.start_ns).min()?,
            end_ns: sides.filter_map(|side| side.end_ns).max()?,
        })
    }

    /// Every counter and gauge, by source.
    pub fn counters_by_source(&self) -> BTreeMap<&str, Vec<CounterRow>> {
        by_source(self.stats_summaries.iter().chain(&self.stats))
    }

    /// The counters of each source that neither the join nor the cross-check shows, without gauges.
    pub fn counters_not_shown_elsewhere(&self) -> BTreeMap<&str, Vec<CounterRow>> {
        let is_checked = |source: &str| {
            let mut clients = sources::comparisons().flat_map(|(_, it)| &it.client_stats);
            // Counters of requests tell more than their check does: times, retries and timeouts.
            clients.any(|it| {
                let mut checks = self.cross_check.iter();
                (it.source, it.layer) == (source, Layer::Vfs)
                    && checks.any(|check| check.own.counted_by == it.name)
            })
        };
        let is_shown = |row: &CounterRow| match lists_jobs(&row.source) {
            true => !self.join.is_empty(),
            false => is_checked(&row.source),
        };
        let is_counter = |row: &CounterRow| row.count.or(row.sum).is_some() || row.mean.is_some();
        let rows = self.stats.iter().chain(&self.stats_summaries);
        by_source(rows.filter(|row| is_counter(row) && !is_shown(row)))
    }
}

/// Groups rows by source, and orders them by time spent, then by count. Of a series it keeps the
/// totals, not the buckets.
fn by_source<'a>(rows: impl Iterator<Item = &'a CounterRow>) -> BTreeMap<&'a str, Vec<CounterRow>> {
    let mut sources = BTreeMap::<&str, Vec<_>>::new();
    for row in rows.filter(|row| row.time.is_none() && row.name != JOBS_LISTED) {
        sources.entry(&row.source).or_default().push(row.clone());
    }
    let time = |row: &CounterRow| row.sum.filter(|_| row.unit.as_deref() == Some(Counter::NS));
    for rows in sources.values_mut() {
        rows.sort_by_key(|row| Reverse((time(row), row.count)));
    }
    sources
}
