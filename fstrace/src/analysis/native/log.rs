//! Takes one capture's records, and keeps the change of its native counters and their checks.

use super::cross_check::CrossChecker;
use crate::analysis::{Catalog, Query};
use crate::counters::{Accumulator, CounterChange};
use crate::fs::sources;
use crate::model::{Header, Interval, Record};

#[derive(Default)]
pub struct NativeLog {
    accumulator: Accumulator,
    /// What the accumulator gave, once the session has ended.
    changes: Vec<CounterChange>,
    /// Empty under a filter, as the probes then count less than the clients do.
    pub(super) checkers: Vec<CrossChecker>,
    /// From the first counted interval on, the others are passed over.
    has_counted: bool,
}

impl NativeLog {
    pub fn new(header: &Header, query: &Query) -> Self {
        let flags = query.filter_of_all_layers().flags();
        let is_whole =
            header.filters.is_empty() && flags.iter().all(|it| it.starts_with("--host="));
        let checkers = sources::comparisons().filter_map(|(fs, it)| {
            let stats = it.client_stats.as_ref().filter(|_| is_whole)?;
            Some(CrossChecker::new(header.host.clone(), fs, stats))
        });
        Self {
            checkers: checkers.collect(),
            ..Self::default()
        }
    }

    pub fn learn(&mut self, record: &Record) {
        if let Record::Probe(probe) = record {
            self.checkers.iter_mut().for_each(|it| it.learn(probe));
        }
    }

    /// Every interval must come here, as a reading holds only what changed since the last.
    pub fn add(&mut self, catalog: &Catalog, interval: &Interval, is_counted: bool) {
        if self.has_counted && !is_counted {
            return;
        }
        for reading in &interval.stats {
            self.accumulator.add(reading);
        }
        for checker in &mut self.checkers {
            checker.add(catalog, interval, is_counted);
        }
        self.has_counted = is_counted;
        if !is_counted {
            self.accumulator.restart();
        }
    }

    pub fn restart(&mut self) {
        self.accumulator.restart();
        // A few seconds are too few to tell a fault from the edges of the readings.
        self.checkers.clear();
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = CounterChange> {
        (self.changes.iter().cloned()).chain(self.accumulator.changes())
    }

    /// Lets go of the values that only further readings would need.
    pub fn end(&mut self) {
        self.changes = std::mem::take(&mut self.accumulator).changes();
    }
}
