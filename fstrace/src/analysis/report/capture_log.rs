//! Takes one capture's records, and keeps what a report tells of that capture by itself.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::analysis::completeness::coverage::{Coverage, Gaps};
use crate::analysis::completeness::node_losses::NodeLosses;
use crate::analysis::completeness::parts::PartContents;
use crate::analysis::native::NativeLog;
use crate::analysis::stream::period::Time;
use crate::analysis::{Blocked, Follower, Period, Query, Selector, Traced};
use crate::fs::diagnosis;
use crate::model::{
    Header, Interval, Layer, Losses, Mount, ProbeState, Record, SourceState, Span, Text, Totals,
    grow, sum,
};

/// A smaller gap between intervals is rounding, by a tool that rewrote the times as floats.
const ROUNDING_NS: u64 = 1_000_000;

/// Where and how a capture was made, and how much of it the report covers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CaptureSummary {
    pub file: String,
    pub id: Text,
    #[serde(skip)]
    pub session: Option<Text>,
    pub host: Text,
    pub kernel: Text,
    pub version: Text,
    /// The filters that were applied while recording.
    pub filters: Vec<String>,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub intervals: u64,
    pub slow_ns: u64,
    pub mounts: Vec<Mount>,
    pub traced: Vec<Traced>,
    /// The last state of each source of native counters.
    pub sources: Vec<SourceState>,
    /// The whole node's totals, for the whole capture. None if the capture was not closed.
    pub totals: Option<Totals>,
    /// False if the file is cut short or damaged, so that more is lost than can be counted.
    pub whole: bool,
    /// It is of a node's history.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub history: bool,
}

/// The daemon that served the `fop` layer, if all FUSE mounts of `captures` have the same known one.
pub fn fuse_daemon<'a>(
    captures: impl IntoIterator<Item = &'a CaptureSummary>,
) -> Option<&'static str> {
    let fuse_mounts = captures.into_iter().flat_map(|capture| {
        let has_fop = |fs| (capture.traced.iter()).any(|it| (it.fs, it.layer) == (fs, Layer::Fop));
        capture.mounts.iter().filter(move |mount| has_fop(mount.fs))
    });
    let mut daemons = fuse_mounts.map(|mount| diagnosis::rules(mount.fs).daemon);
    daemons.all_equal_value().ok().flatten()
}

/// What is known of one capture, while it is read and afterwards.
pub struct CaptureLog {
    pub file: String,
    pub stream: Follower,
    pub contents: PartContents,
    pub coverage: Coverage,
    pub native: NativeLog,
    pub sources: BTreeMap<Text, SourceState>,
    /// The wall times that other copies of this capture have given already.
    pub counted_before: Vec<Span>,
    pub counted: CountedIntervals,
    pub totals: Option<Totals>,
    pub is_whole: bool,
}

/// The intervals that went into the sums.
#[derive(Default)]
pub struct CountedIntervals {
    pub intervals: u64,
    pub duration_ns: u64,
    /// The start of the first interval.
    pub start: Option<Time>,
    /// The end of the last interval, by the steady clock.
    steady_end_ns: u64,
    /// The wall times covered, in the order of the capture. Only a jump begins a new span.
    pub walls: Vec<Span>,
    /// The time between counted intervals that another copy has given.
    bridged_ns: u64,
    /// The time passed over since the last counted interval.
    passed_over_ns: u64,
    pub lost: Losses,
    /// The calls in flight at the end of the last interval.
    pub in_flight: Vec<Blocked>,
}

impl CaptureLog {
    pub fn new(file: &str, header: &Header, query: &Query) -> Self {
        let selector = Selector::new(query.filter_of_all_layers(), header.slow_ns);
        Self {
            file: file.to_owned(),
            stream: Follower::new(header, selector.keeping_all_counters(), query.window),
            contents: PartContents::default(),
            coverage: Coverage::default(),
            native: NativeLog::new(header, query),
            sources: BTreeMap::new(),
            counted_before: Vec::new(),
            counted: CountedIntervals::default(),
            totals: None,
            is_whole: true,
        }
    }

    /// Takes the capture's next record, and gives what the filter leaves of it.
    pub fn push(&mut self, record: Record) -> Vec<Record> {
        self.push_seen(record, |_, _| {})
    }

    /// Shows `see` the record before the filter, and whether it [is new](Self::is_new).
    pub fn push_seen(&mut self, record: Record, see: impl FnOnce(&Record, bool)) -> Vec<Record> {
        if self.stream.header.part.is_some() {
            self.contents.learn(&record);
        }
        let is_opening = !self.stream.clock.has_interval();
        self.stream.clock.learn(&record);
        see(&record, self.is_new(&record));
        let selected = self.stream.select(record);
        for record in &selected {
            match record {
                Record::Probe(state) => self.coverage.learn(ProbeState {
                    time_ns: self.stream.time_of(record).steady_ns,
                    ..state.clone()
                }),
                Record::Source(it) => drop(self.sources.insert(it.source.clone(), it.clone())),
                Record::Interval(_) if is_opening => {
                    self.coverage.date_by(self.stream.clock.reached().steady_ns)
                }
                _ => {}
            }
        }
        selected
    }

    /// Whether the latest record lies in the window, and no other copy has given its time.
    pub fn is_new(&self, record: &Record) -> bool {
        let wall_ns = self.stream.time_of(record).wall_ns;
        let is_given = self.counted_before.iter().any(|it| it.contains(wall_ns));
        self.stream.is_in_window(record) && !is_given
    }

    /// Whether both are the same capture, or parts in time of it.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        let (one, other) = (&self.stream.header, &other.stream.header);
        (&one.id, &one.host, &one.filters, one.part)
            == (&other.id, &other.host, &other.filters, other.part)
    }

    /// Whether `other` is a copy or a further file of this capture, or its node's history, and
    /// reaches a later time.
    pub fn goes_on_in(&self, other: &Self) -> bool {
        let end = |capture: &Self| {
            let number = capture.stream.header.part.map(|part| part.number);
            Some((number, capture.counted.walls.last()?.end_ns))
        };
        let (own, theirs) = (&self.stream.header, &other.stream.header);
        let is_further_file =
            own.id == theirs.id && own.host == theirs.host && own.part != theirs.part;
        let end_ns = |capture: &Self| end(capture).map(|(_, end_ns)| end_ns / ROUNDING_NS / 100);
        (is_further_file || self.is_copy_of(other)) && end(other) > end(self)
            || other.is_history_beside(self) && end_ns(other) > end_ns(self)
    }

    /// Whether this is a history that the service wrote in the same run as `other`.
    pub fn is_history_beside(&self, other: &Self) -> bool {
        self.stream.header.history && self.stream.header.session == other.stream.header.session
    }

    /// Counts the latest interval that [`Self::push`] gave, without the losses that another
    /// capture of its node has told of.
    pub fn count(&mut self, interval: &mut Interval, known: &mut NodeLosses) {
        known.keep_new(&self.stream.header, interval);
        let (counted, span) = (&mut self.counted, Span::of(interval));
        let gap_ns = std::mem::take(&mut counted.passed_over_ns);
        if counted.intervals > 0 {
            grow(&mut counted.bridged_ns, gap_ns);
        }
        counted.intervals += 1;
        grow(&mut counted.duration_ns, interval.length_ns);
        let clock = &self.stream.clock;
        counted.start.get_or_insert(clock.start(interval));
        counted.steady_end_ns = clock.reached().steady_ns;
        match counted.walls.last_mut() {
            Some(last) if last.end_ns.abs_diff(span.start_ns) < ROUNDING_NS => {
                last.end_ns = span.end_ns
            }
            _ => counted.walls.push(span),
        }
        counted.lost.merge(&interval.lost);
        counted.in_flight = Blocked::all(&self.stream.catalog, interval).collect();
    }

    pub fn pass_over(&mut self, interval: &Interval) {
        grow(&mut self.counted.passed_over_ns, interval.length_ns);
    }

    /// When the counted part of the capture begins.
    pub fn start(&self) -> Time {
        self.counted.start.unwrap_or(self.stream.start)
    }

    /// The counted time, whose length is by the monotonic clock, whatever the wall clock did.
    pub fn span(&self) -> Span {
        // A job's files follow each other, even if the clock stepped in an earlier one.
        let step_ns = self.stream.header.part.map_or(0, |part| part.clock_step_ns);
        let start_ns = self.start().wall_ns.saturating_sub_signed(step_ns);
        let length_ns = sum([self.counted.duration_ns, self.counted.bridged_ns]);
        Span::new(start_ns, length_ns)
    }

    /// Includes losses that only the totals know of, as when an interval's record is damaged.
    pub fn lost(&self) -> Losses {
        let is_all = self.stream.window == Period::ALWAYS && self.counted_before.is_empty();
        match &self.totals {
            Some(totals) if is_all && totals.lost.total() > self.counted.lost.total() => {
                totals.lost.clone()
            }
            _ => self.counted.lost.clone(),
        }
    }

    /// The gaps in what the rows show, and those in the other layers.
    pub fn not_traced(&self, query: &Query) -> Gaps {
        let mounts: Vec<_> = self.stream.catalog.mounts().cloned().collect();
        let (start, end_ns) = (self.start(), self.counted.steady_end_ns);
        let span = match self.counted.intervals {
            0 => query.window.span(),
            _ => Span {
                start_ns: start.steady_ns,
                end_ns,
            },
        };
        let mut gaps = (self.coverage).not_traced(query, &self.stream.header.host, &mounts, span);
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

    pub fn describe(&self) -> CaptureSummary {
        let header = &self.stream.header;
        CaptureSummary {
            file: self.file.clone(),
            id: header.id.clone(),
            session: header.session.clone(),
            host: header.host.clone(),
            kernel: header.kernel.clone(),
            version: header.version.clone(),
            filters: header.filters.clone(),
            start_ns: self.start().wall_ns,
            duration_ns: self.counted.duration_ns,
            intervals: self.counted.intervals,
            slow_ns: header.slow_ns,
            mounts: self.stream.catalog.mounts().cloned().collect(),
            traced: self.coverage.traced(),
            sources: self.sources.values().cloned().collect(),
            totals: self.totals.clone(),
            whole: self.is_whole,
            history: header.history,
        }
    }
}
