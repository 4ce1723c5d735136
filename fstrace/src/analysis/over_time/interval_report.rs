//! Takes a stream of records, and gives each interval with all that is needed to show it alone.

use std::cmp::Reverse;

use crate::analysis::{Blocked, Catalog, Query, Report, Reporter};
use crate::model::{Header, Interval, Record};

/// One interval, after the filter.
pub struct IntervalReport {
    /// Knows the mounts, and the owners that the interval names.
    pub catalog: Catalog,
    /// Its calls in flight are only those that are slow already.
    pub interval: Interval,
    /// The report of this interval alone, without rows or native counters.
    pub report: Report,
}

pub struct IntervalReporter {
    reporter: Reporter,
}

impl IntervalReporter {
    /// None if the filter leaves out this host.
    pub fn new(header: &Header, query: &Query) -> Option<Self> {
        let mut reporter = Reporter::new(query.clone());
        reporter.begin("", header).then_some(Self { reporter })
    }

    /// Gives a report for each interval in the query's window.
    pub fn push(&mut self, mut record: Record) -> Option<IntervalReport> {
        if let Record::Interval(interval) = &mut record {
            interval.stats.clear();
        }
        let mut counted = None;
        self.reporter
            .push_watched(record, |stream, interval, is_counted| {
                counted = is_counted.then(|| {
                    let mut shown = interval.clone();
                    let slow_ns = stream.header.slow_ns;
                    shown
                        .in_flight
                        .retain(|call| call.age_ns >= slow_ns || call.at_least);
                    (stream.catalog.excerpt(interval), shown)
                });
            });
        let (catalog, interval) = counted?;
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
        let calls = self.interval.in_flight.iter();
        let mut calls: Vec<_> = calls
            .map(|call| Blocked::new(&self.catalog, call))
            .collect();
        calls.sort_by_key(|call| Reverse(call.age_ns));
        calls
    }
}
