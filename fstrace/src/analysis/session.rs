//! What is kept of each capture in a report, beside its share of the sums.

use std::collections::BTreeMap;

use serde::Serialize;

use super::coverage::Coverage;
use super::native::NativeLog;
use super::tally::{grow, sum};
use super::{Blocked, Catalog, NotTraced, Query, Selector, Span, Traced};
use crate::model::{Header, Interval, Losses, Mount, SourceState, Text, Totals};

/// Where and how a capture was made, and how much of it the report covers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Capture {
    pub file: String,
    pub id: Text,
    #[serde(skip)]
    pub session: Option<Text>,
    pub host: Text,
    pub kernel: Text,
    pub version: Text,
    /// Those that were applied while recording.
    pub filters: Vec<String>,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub intervals: u64,
    pub slow_ns: u64,
    pub mounts: Vec<Mount>,
    pub traced: Vec<Traced>,
    /// The last state of each source of native counters.
    pub sources: Vec<SourceState>,
    /// The whole node's, for the whole capture. None if it was not closed.
    pub totals: Option<Totals>,
}

pub struct Session {
    pub file: String,
    pub header: Header,
    pub selector: Selector,
    pub catalog: Catalog,
    pub coverage: Coverage,
    pub native: NativeLog,
    pub sources: BTreeMap<Text, SourceState>,
    /// What other copies of this capture have given already.
    pub counted_before: Vec<Span>,
    pub counted: Counted,
    pub totals: Option<Totals>,
}

/// The intervals that went into the sums.
#[derive(Default)]
pub struct Counted {
    pub intervals: u64,
    pub duration_ns: u64,
    pub wall: Option<Span>,
    /// The time between its intervals that another copy has given, and that after the last.
    bridged_ns: u64,
    passed_over_ns: u64,
    pub lost: Losses,
    /// At the end of the last.
    pub in_flight: Vec<Blocked>,
}

impl Session {
    pub fn new(file: &str, header: &Header, query: &Query) -> Self {
        Self {
            file: file.to_owned(),
            header: header.clone(),
            selector: Selector::new(query.filter_of_all_layers()).keeping_all_counters(),
            catalog: Catalog::new(header.host.clone()),
            coverage: Coverage::default(),
            native: NativeLog::new(header, query),
            sources: BTreeMap::new(),
            counted_before: Vec::new(),
            counted: Counted::default(),
            totals: None,
        }
    }

    /// Whether both are the same capture, or parts in time of it.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        let (one, other) = (&self.header, &other.header);
        one.id == other.id && one.host == other.host && one.filters == other.filters
    }

    pub fn count(&mut self, interval: &Interval) {
        let (counted, span) = (&mut self.counted, Span::of(interval));
        let gap_ns = std::mem::take(&mut counted.passed_over_ns);
        if counted.intervals > 0 {
            grow(&mut counted.bridged_ns, gap_ns);
        }
        counted.intervals += 1;
        grow(&mut counted.duration_ns, interval.length_ns);
        counted.wall = Some(counted.wall.map_or(span, |wall| wall.joined(span)));
        counted.lost.merge(&interval.lost);
        let in_flight = interval.in_flight.iter();
        counted.in_flight = in_flight
            .map(|call| Blocked::new(&self.catalog, call))
            .collect();
    }

    pub fn pass_over(&mut self, interval: &Interval) {
        grow(&mut self.counted.passed_over_ns, interval.length_ns);
    }

    /// As long as the monotonic clock says, whatever the wall clock did.
    pub fn span(&self) -> Span {
        let start_ns = self
            .counted
            .wall
            .map_or(self.header.start_ns, |wall| wall.start_ns);
        Span::new(
            start_ns,
            sum([self.counted.duration_ns, self.counted.bridged_ns]),
        )
    }

    /// With those that only the totals know of, as when their interval's record is damaged.
    pub fn lost(&self, query: &Query) -> Losses {
        let is_all = query.window == Span::ALWAYS && self.counted_before.is_empty();
        match &self.totals {
            Some(totals) if is_all && totals.lost.total() > self.counted.lost.total() => {
                totals.lost.clone()
            }
            _ => self.counted.lost.clone(),
        }
    }

    pub fn not_traced(&self, query: &Query) -> Vec<NotTraced> {
        let mounts: Vec<_> = self.catalog.mounts().cloned().collect();
        let span = self.counted.wall.unwrap_or(query.window);
        self.coverage
            .not_traced(query, &self.header.host, &mounts, span)
    }

    pub fn imbalance(&self) -> Option<String> {
        let totals = self.totals.as_ref()?;
        let accounted = sum([totals.completed, totals.in_flight, totals.lost.total()]);
        (accounted != totals.entered).then(|| {
            format!(
                "the books of {} do not balance: {} calls were entered, but {accounted} \
                 completed, in flight or lost",
                self.file, totals.entered
            )
        })
    }

    pub fn describe(&self) -> Capture {
        Capture {
            file: self.file.clone(),
            id: self.header.id.clone(),
            session: self.header.session.clone(),
            host: self.header.host.clone(),
            kernel: self.header.kernel.clone(),
            version: self.header.version.clone(),
            filters: self.header.filters.clone(),
            start_ns: self.span().start_ns,
            duration_ns: self.counted.duration_ns,
            intervals: self.counted.intervals,
            slow_ns: self.header.slow_ns,
            mounts: self.catalog.mounts().cloned().collect(),
            traced: self.coverage.traced(),
            sources: self.sources.values().cloned().collect(),
            totals: self.totals.clone(),
        }
    }
}
