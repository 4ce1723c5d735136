//! Follows one session's records: takes each in turn, and gives what a filter leaves of it, whom
//! its ids stand for, and where it lies in time.

use super::period::Time;
use crate::analysis::{Catalog, Period, Selector, SteadyClock, UnlistedSlowCalls};
use crate::model::{Header, Record};

/// Questions about a record must be asked before the next one is pushed.
pub struct Follower {
    pub header: Header,
    /// When the capture begins.
    pub start: Time,
    pub clock: SteadyClock,
    pub window: Period,
    /// Knows the mounts and owners that passed the filter.
    pub catalog: Catalog,
    selector: Selector,
}

impl Follower {
    pub fn new(header: &Header, selector: Selector, window: Period) -> Self {
        let clock = SteadyClock::new(header);
        Self {
            header: header.clone(),
            start: clock.reached(),
            clock,
            window,
            catalog: Catalog::new(header.host.clone()),
            selector,
        }
    }

    /// Gives the records outside the window too, as later ones may build on them.
    pub fn push(&mut self, record: Record) -> Vec<Record> {
        self.clock.learn(&record);
        self.select(record)
    }

    /// As [`Self::push`], for a record that the clock has learnt.
    pub fn select(&mut self, mut record: Record) -> Vec<Record> {
        if let Record::Interval(interval) = &mut record {
            UnlistedSlowCalls::correct(&self.header, interval);
        }
        let selected = self.selector.apply(record);
        selected.iter().for_each(|it| self.catalog.learn(it));
        selected
    }

    pub fn time_of(&self, record: &Record) -> Time {
        match record {
            Record::Mount(_) | Record::Owner(_) => self.clock.reached(),
            Record::Probe(state) => self.clock.at(state.time_ns),
            Record::Source(state) => self.clock.at(state.time_ns),
            Record::Event(event) => self.clock.at(event.time_ns),
            Record::Interval(interval) => self.clock.middle(interval),
        }
    }

    pub fn is_in_window(&self, record: &Record) -> bool {
        self.window.contains(self.time_of(record))
    }

    /// For a state or a warning: what held before the window may well hold within it.
    pub fn may_hold_in_window(&self, record: &Record) -> bool {
        self.window.ends_after(self.time_of(record))
    }

    /// Frees what only further records would need.
    pub fn end(&mut self) {
        self.catalog.forget_owners();
        self.selector = Selector::default();
    }
}
