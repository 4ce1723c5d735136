//! What is kept of each capture in a report, beside its share of the sums.

use std::collections::BTreeMap;

use serde::Serialize;

use super::coverage::{Coverage, Gaps};
use super::native::NativeLog;
use super::parts::PartContents;
use super::period::Time;
use super::{Blocked, Catalog, Period, Query, Selector, SteadyClock, Traced, Unlisted};
use crate::model::{
    Header, Interval, Losses, Mount, ProbeState, Record, SourceState, Span, Text, Totals, grow, sum,
};

/// More than a tool that holds times as floats can move them by.
const ROUNDING_NS: u64 = 1_000_000;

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
    /// False if it is cut short or damaged, so that more is lost than can be counted.
    pub whole: bool,
}

pub struct Session {
    pub file: String,
    pub header: Header,
    /// When the capture begins.
    pub start: Time,
    pub clock: SteadyClock,
    pub contents: PartContents,
    pub selector: Selector,
    pub catalog: Catalog,
    pub coverage: Coverage,
    pub native: NativeLog,
    pub sources: BTreeMap<Text, SourceState>,
    /// What other copies of this capture have given already.
    pub counted_before: Vec<Span>,
    pub counted: Counted,
    pub totals: Option<Totals>,
    pub is_whole: bool,
}

/// The intervals that went into the sums.
#[derive(Default)]
pub struct Counted {
    pub intervals: u64,
    pub duration_ns: u64,
    /// The start of the first.
    pub start: Option<Time>,
    /// The end of the last, by the steady clock.
    steady_end_ns: u64,
    /// Their wall times, in the order of the capture. Only a jump begins a new span.
    pub walls: Vec<Span>,
    /// The time between its intervals that another copy has given, and that after the last.
    bridged_ns: u64,
    passed_over_ns: u64,
    pub lost: Losses,
    /// At the end of the last.
    pub in_flight: Vec<Blocked>,
}

impl Session {
    pub fn new(file: &str, header: &Header, query: &Query) -> Self {
        let clock = SteadyClock::new(header);
        let selector = Selector::new(query.filter_of_all_layers(), header.slow_ns);
        Self {
            file: file.to_owned(),
            header: header.clone(),
            start: clock.reached(),
            clock,
            contents: PartContents::default(),
            selector: selector.keeping_all_counters(),
            catalog: Catalog::new(header.host.clone()),
            coverage: Coverage::default(),
            native: NativeLog::new(header, query),
            sources: BTreeMap::new(),
            counted_before: Vec::new(),
            counted: Counted::default(),
            totals: None,
            is_whole: true,
        }
    }

    /// Takes the capture's next record, and gives what the filter leaves of it.
    pub fn select(&mut self, mut record: Record) -> Vec<Record> {
        let is_opening = !self.clock.has_interval();
        self.clock.learn(&record);
        if self.header.part.is_some() {
            self.contents.learn(&record);
        }
        if let Record::Interval(interval) = &mut record {
            Unlisted::correct(&self.header, interval);
            if is_opening {
                self.coverage.date_by(self.clock.reached().steady_ns);
            }
        }
        self.selector.apply(record)
    }

    pub fn learn_probe(&mut self, state: ProbeState) {
        let time_ns = self.clock.at(state.time_ns).steady_ns;
        self.coverage.learn(ProbeState { time_ns, ..state });
    }

    /// Whether both are the same capture, or parts in time of it.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        let (one, other) = (&self.header, &other.header);
        (&one.id, &one.host, &one.filters, one.part)
            == (&other.id, &other.host, &other.filters, other.part)
    }

    /// Whether `other` is a copy or a further file of this capture, and counts a later time of it.
    pub fn goes_on_in(&self, other: &Self) -> bool {
        let end = |session: &Self| {
            let number = session.header.part.map(|part| part.number);
            Some((number, session.counted.walls.last()?.end_ns))
        };
        let (own, theirs) = (&self.header, &other.header);
        let is_further_file =
            own.id == theirs.id && own.host == theirs.host && own.part != theirs.part;
        (is_further_file || self.is_copy_of(other)) && end(other) > end(self)
    }

    /// For the latest interval that was selected.
    pub fn count(&mut self, interval: &Interval) {
        let (counted, span) = (&mut self.counted, Span::of(interval));
        let gap_ns = std::mem::take(&mut counted.passed_over_ns);
        if counted.intervals > 0 {
            grow(&mut counted.bridged_ns, gap_ns);
        }
        counted.intervals += 1;
        grow(&mut counted.duration_ns, interval.length_ns);
        counted.start.get_or_insert(self.clock.start(interval));
        counted.steady_end_ns = self.clock.reached().steady_ns;
        match counted.walls.last_mut() {
            Some(last) if last.end_ns.abs_diff(span.start_ns) < ROUNDING_NS => {
                last.end_ns = span.end_ns
            }
            _ => counted.walls.push(span),
        }
        counted.lost.merge(&interval.lost);
        let in_flight = interval.in_flight.iter();
        counted.in_flight = in_flight
            .map(|call| Blocked::new(&self.catalog, call))
            .collect();
    }

    pub fn pass_over(&mut self, interval: &Interval) {
        grow(&mut self.counted.passed_over_ns, interval.length_ns);
    }

    /// The wall time at which what is counted of it begins.
    pub fn start_ns(&self) -> u64 {
        self.counted.start.unwrap_or(self.start).wall_ns
    }

    /// As long as the monotonic clock says, whatever the wall clock did.
    pub fn span(&self) -> Span {
        // A job's files follow each other, even if the clock stepped in an earlier one.
        let step_ns = self.header.part.map_or(0, |part| part.clock_step_ns);
        Span::new(
            self.start_ns().saturating_sub_signed(step_ns),
            sum([self.counted.duration_ns, self.counted.bridged_ns]),
        )
    }

    /// With those that only the totals know of, as when their interval's record is damaged.
    pub fn lost(&self, query: &Query) -> Losses {
        let is_all = query.window == Period::ALWAYS && self.counted_before.is_empty();
        match &self.totals {
            Some(totals) if is_all && totals.lost.total() > self.counted.lost.total() => {
                totals.lost.clone()
            }
            _ => self.counted.lost.clone(),
        }
    }

    /// The gaps in what the rows show, and those in the other layers.
    pub fn not_traced(&self, query: &Query) -> Gaps {
        let mounts: Vec<_> = self.catalog.mounts().cloned().collect();
        let span = self
            .counted
            .start
            .map_or(query.window.span(), |start| Span {
                start_ns: start.steady_ns,
                end_ns: self.counted.steady_end_ns,
            });
        let mut gaps = (self.coverage).not_traced(query, &self.header.host, &mounts, span);
        let start = self.counted.start.unwrap_or(self.start);
        for gap in gaps.in_rows.iter_mut().chain(&mut gaps.in_other_layers) {
            (gap.start_ns, gap.end_ns) = (start.wall_at(gap.start_ns), start.wall_at(gap.end_ns));
        }
        gaps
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
            start_ns: self.start_ns(),
            duration_ns: self.counted.duration_ns,
            intervals: self.counted.intervals,
            slow_ns: self.header.slow_ns,
            mounts: self.catalog.mounts().cloned().collect(),
            traced: self.coverage.traced(),
            sources: self.sources.values().cloned().collect(),
            totals: self.totals.clone(),
            whole: self.is_whole,
        }
    }
}
