//! Takes a stream of records, and gives each interval with all that is needed to show it alone.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::analysis::{Blocked, Catalog, Follower, Query, Report, Reporter};
use crate::model::{Header, InFlight, Interval, Record};

/// One interval, after the filter.
pub struct IntervalReport {
    /// Knows the mounts, and the owners that the interval names.
    pub catalog: Catalog,
    /// Holds only the calls in flight that are slow already.
    pub interval: Interval,
    /// The report of this interval alone, without rows or native counters.
    pub report: Report,
}

pub struct IntervalReporter {
    reporter: Reporter,
    slow_ns: u64,
}

impl IntervalReporter {
    /// None if the filter leaves out this host.
    pub fn new(header: &Header, query: &Query) -> Option<Self> {
        let mut reporter = Reporter::new(query.clone());
        let slow_ns = header.slow_ns;
        let is_wanted = reporter.begin("", header);
        reporter.seek_no_slowdowns();
        is_wanted.then_some(Self { reporter, slow_ns })
    }

    /// Gives a report for each interval in the query's window.
    pub fn push(&mut self, mut record: Record) -> Option<IntervalReport> {
        if let Record::Interval(interval) = &mut record {
            interval.stats.clear();
        }
        let mut counted = None;
        let keep = |stream: &Follower, interval: &Interval, is_counted: bool| {
            counted = is_counted.then(|| (stream.catalog.excerpt(interval), interval.clone()));
        };
        self.reporter.push_watched(record, keep);
        let (catalog, mut interval) = counted?;
        let is_slow = |call: &InFlight| call.age_ns >= self.slow_ns || call.at_least;
        interval.in_flight.retain(is_slow);
        let report = Report {
            rows: Vec::new(),
            ..self.reporter.report()
        };
        self.reporter.restart();
        Some(IntervalReport {
            catalog,
            interval,
            report,
        })
    }
}

impl IntervalReport {
    /// The blocked calls of every layer, the oldest first.
    pub fn blocked(&self) -> Vec<Blocked> {
        let calls = Blocked::all(&self.catalog, &self.interval);
        calls.sorted_by_key(|call| Reverse(call.age_ns)).collect()
    }
}
