//! Takes a stream of records, and keeps the latest intervals for `top` to step through.

use std::cmp::Reverse;
use std::collections::{VecDeque, vec_deque};

use crate::analysis::{
    CounterFeed, IntervalReport, IntervalReporter, LatestCounters, Query, Report, Reporter, Slow,
};
use crate::model::{Header, LossCause, Record, Span, grow};

const MOST_ENTRIES: usize = 3600;
/// The most rows, calls and blocks of counters to keep: some 100 MB on a busy node.
const MOST_ITEMS: usize = 100_000;
const MOST_WARNINGS: usize = 100;

pub struct HistoryEntry {
    pub moment: IntervalReport,
    pub counters: LatestCounters,
    /// The calls that were lost from the start up to here.
    pub lost: u64,
    items: usize,
}

impl HistoryEntry {
    pub fn end_ns(&self) -> u64 {
        Span::of(&self.moment.interval).end_ns
    }

    /// False on a node that has only native counters, such as a server.
    pub fn is_traced(&self) -> bool {
        self.moment.report.is_traced() || !self.moment.interval.rows.is_empty()
    }
}

pub struct History {
    pub header: Header,
    pub query: Query,
    entries: VecDeque<HistoryEntry>,
    /// How many of the oldest entries were dropped.
    pub forgotten: usize,
    pub warnings: Vec<String>,
    items: usize,
    moments: IntervalReporter,
    counters: CounterFeed,
    /// Sums intervals for findings, which need more than one. It restarts every `MOST_ENTRIES`
    /// intervals, to bound its memory.
    recent: Reporter,
}

impl History {
    /// Gives `None` if the filter leaves out this host.
    pub fn new(header: &Header, query: &Query) -> Option<Self> {
        let mut recent = Reporter::new(query.clone());
        recent.begin("", header);
        Some(Self {
            header: header.clone(),
            query: query.clone(),
            entries: VecDeque::new(),
            forgotten: 0,
            warnings: Vec::new(),
            items: 0,
            moments: IntervalReporter::new(header, query)?,
            counters: CounterFeed::new(header),
            recent,
        })
    }

    /// The number of entries, with the forgotten ones.
    pub fn count(&self) -> usize {
        self.forgotten + self.entries.len()
    }

    pub fn push(&mut self, record: Record) {
        let mut items = 0;
        if let Record::Interval(interval) = &record {
            items = self.counters.add(&interval.stats, &self.query.filter);
            if self.count() > 0 && self.count().is_multiple_of(MOST_ENTRIES) {
                self.recent.restart();
            }
        }
        self.recent.push(record.clone());
        let Some(moment) = self.moments.push(record) else {
            return;
        };
        for text in &moment.report.warnings {
            self.warn(text);
        }
        let interval = &moment.interval;
        let before = moment.report.lost.of(&LossCause::MissingFile);
        let lost = self.entries.back().map_or(before, |it| it.lost);
        items += interval.rows.len() + interval.in_flight.len() + interval.slow.len();
        self.items += items;
        self.entries.push_back(HistoryEntry {
            lost: lost.saturating_add(interval.lost.total()),
            counters: self.counters.latest.clone(),
            moment,
            items,
        });
        while self.entries.len() > MOST_ENTRIES
            || (self.items > MOST_ITEMS && self.entries.len() > 1)
        {
            self.items -= self.entries.pop_front().map_or(0, |entry| entry.items);
            self.forgotten += 1;
        }
    }

    pub fn warn(&mut self, text: &str) {
        if !self.warnings.iter().any(|known| known == text) {
            self.warnings.insert(0, text.to_owned());
            self.warnings.truncate(MOST_WARNINGS);
        }
    }

    /// At most `most` entries, of which the last has the number `last`.
    pub fn until(&self, last: usize, most: usize) -> vec_deque::Iter<'_, HistoryEntry> {
        let end = (last + 1 - self.forgotten).min(self.entries.len());
        self.entries.range(end.saturating_sub(most)..end)
    }

    /// From the start of the first entry that is kept to the end of the last.
    pub fn span(&self) -> Option<Span> {
        let first = Span::of(&self.entries.front()?.moment.interval);
        Some(first.joined(Span::of(&self.entries.back()?.moment.interval)))
    }

    /// The number of the first entry that ends after `time_ns`.
    pub fn number_at(&self, time_ns: u64) -> Option<usize> {
        Some(self.forgotten + self.entries.iter().position(|it| it.end_ns() > time_ns)?)
    }

    /// A report of the latest intervals, for its findings.
    pub fn recent_report(&self) -> Report {
        self.recent.report()
    }
}

/// The slow calls of several entries together.
#[derive(Default)]
pub struct RecentSlowCalls {
    pub slowest: Vec<Slow>,
    /// `at_least` and `at_most` bound the number of slow calls, whether listed or not.
    pub at_least: u64,
    pub at_most: u64,
    pub length_ns: u64,
}

impl RecentSlowCalls {
    pub fn new<'a>(entries: impl Iterator<Item = &'a HistoryEntry>, most: usize) -> Self {
        let (mut recent, mut calls) = (Self::default(), Vec::<&Slow>::new());
        for report in entries.map(|entry| &entry.moment.report) {
            let (at_least, at_most) = report.slow_count().into_inner();
            grow(&mut recent.at_least, at_least);
            grow(&mut recent.at_most, at_most);
            grow(&mut recent.length_ns, report.duration_ns);
            calls.extend(&report.slow);
        }
        calls.sort_by_key(|call| Reverse(call.duration_ns));
        recent.slowest = calls.into_iter().take(most).cloned().collect();
        recent
    }
}
