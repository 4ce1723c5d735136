//! The intervals that `top` can show, of which it forgets the oldest.

use std::collections::VecDeque;

use crate::analysis::{CounterFeed, Finding, LatestCounters, Moment, Moments, Query, Reporter};
use crate::model::{Header, LossCause, Record};

const MOST_ENTRIES: usize = 3600;
/// Of rows, calls and blocks of counters. It holds a busy node's history to some 100 MB.
const MOST_ITEMS: usize = 100_000;
const MOST_WARNINGS: usize = 100;

pub struct Entry {
    pub moment: Moment,
    pub counters: LatestCounters,
    /// From the start up to here.
    pub lost: u64,
    items: usize,
}

pub struct History {
    pub header: Header,
    pub query: Query,
    pub entries: VecDeque<Entry>,
    /// How many entries went before the first.
    pub forgotten: usize,
    pub warnings: Vec<String>,
    items: usize,
    moments: Moments,
    counters: CounterFeed,
    /// Findings need more than one interval. It begins anew now and then, to bound its memory.
    stretch: Reporter,
}

impl History {
    /// None if the filter leaves out this host.
    pub fn new(header: &Header, query: &Query) -> Option<Self> {
        let mut stretch = Reporter::new(query.clone());
        stretch.begin("", header);
        Some(Self {
            header: header.clone(),
            query: query.clone(),
            entries: VecDeque::new(),
            forgotten: 0,
            warnings: Vec::new(),
            items: 0,
            moments: Moments::new(header, query)?,
            counters: CounterFeed::default(),
            stretch,
        })
    }

    /// Of all entries, the forgotten too.
    pub fn count(&self) -> usize {
        self.forgotten + self.entries.len()
    }

    pub fn push(&mut self, record: Record) {
        let mut items = 0;
        if let Record::Interval(interval) = &record {
            items = self.counters.add(&interval.stats, &self.query.filter);
            if self.count() > 0 && self.count().is_multiple_of(MOST_ENTRIES) {
                self.stretch.restart();
            }
        }
        self.stretch.push(record.clone());
        let Some(moment) = self.moments.push(record) else {
            return;
        };
        moment
            .report
            .warnings
            .iter()
            .for_each(|text| self.warn(text));
        let interval = &moment.interval;
        let before = moment.report.lost.of(&LossCause::MissingFile);
        let lost = self.entries.back().map_or(before, |it| it.lost);
        items += interval.rows.len() + interval.in_flight.len() + interval.slow.len();
        self.items += items;
        self.entries.push_back(Entry {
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

    /// With the start and the length of the time that they are drawn from.
    pub fn findings(&self) -> (Vec<Finding>, Option<u64>, u64) {
        let report = self.stretch.report();
        (report.findings, report.start_ns, report.duration_ns)
    }
}
