//! Turns streams of records into a [`Report`], in memory that does not grow with their length.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::coverage::Gaps;
use super::findings::{self, Evidence};
use super::node_losses::NodeLosses;
use super::period::Time;
use super::session::{Counted, Session};
use super::slow::SlowLog;
use super::{
    Blocked, Catalog, Groups, HostEvent, Native, Query, Report, Saved, Selector, Unlisted,
    Unmatched, mismatch, parts,
};
use crate::model::{
    Event, EventKind, Header, Interval, LossCause, Losses, Record, Row, SlowCall, SourceStatus,
    Span, Text, Totals, Unattributed, grow,
};

/// The most events that are listed, and the most warnings that are taken from events.
const EVENTS_LISTED: usize = 1000;

/// For each capture: [`begin`](Self::begin), [`push`](Self::push) its records, [`end`](Self::end).
///
/// A live view needs no end: it takes a [`report`](Self::report) whenever it likes, and
/// [`restart`](Self::restart)s to see only what comes next.
pub struct Reporter {
    query: Query,
    ended: Vec<Session>,
    current: Option<Session>,
    sums: Sums,
    saved: Saved,
    unmatched: Unmatched,
    warnings: Vec<String>,
}

#[derive(Default)]
struct Sums {
    groups: Groups,
    waits: Groups,
    slow: SlowLog,
    evidence: Evidence,
    node_losses: NodeLosses,
    overflowed: u64,
    undecided: u64,
    events: Vec<HostEvent>,
    events_omitted: u64,
    /// The hosts that gave each.
    warnings: BTreeMap<String, Vec<Text>>,
}

impl Reporter {
    pub fn new(query: Query) -> Self {
        Self {
            unmatched: Unmatched::new(&query.filter).with_hosts(&query.filter),
            query,
            ended: Vec::new(),
            current: None,
            sums: Sums::default(),
            saved: Saved::default(),
            warnings: Vec::new(),
        }
    }

    /// Sets saved native counters beside those of the captures.
    pub fn set_saved(&mut self, saved: Saved) {
        self.saved = saved;
    }

    /// False if the filter leaves out this host; its records are then passed over.
    pub fn begin(&mut self, file: &str, header: &Header) -> bool {
        self.end(None);
        self.unmatched.learn_host(&header.host);
        if self.query.filter.admits_host(&header.host) {
            let mut session = Session::new(file, header, &self.query);
            let copies = self.ended.iter().filter(|other| other.is_copy_of(&session));
            session.counted_before = copies.flat_map(|it| it.counted.walls.clone()).collect();
            self.current = Some(session);
        }
        self.current.is_some()
    }

    pub fn push(&mut self, record: Record) {
        self.push_watched(record, |_, _, _| {});
    }

    /// Shows `watch` an interval as the filter left it, and whether it counts in the report.
    pub fn push_watched(
        &mut self,
        record: Record,
        mut watch: impl FnMut(&Catalog, &Interval, bool),
    ) {
        if let Some(session) = &mut self.current {
            self.unmatched.learn(&record);
            for record in session.select(record) {
                self.add(record, &mut watch);
            }
        }
    }

    fn add(&mut self, record: Record, mut watch: impl FnMut(&Catalog, &Interval, bool)) {
        let Some(session) = &mut self.current else {
            return;
        };
        session.catalog.learn(&record);
        session.native.learn(&record);
        let is_new = |time: Time| {
            let mut before = session.counted_before.iter();
            self.query.window.contains(time) && !before.any(|span| span.contains(time.wall_ns))
        };
        match record {
            Record::Mount(_) | Record::Owner(_) => {}
            Record::Probe(state) => session.learn_probe(state),
            Record::Source(state) => {
                if state.status == SourceStatus::TimedOut && is_new(session.clock.at(state.time_ns))
                {
                    let text = format!("reading the counters of {} timed out", state.source);
                    self.sums.warn(&session.header.host, text);
                }
                session.sources.insert(state.source.clone(), state);
            }
            // A warning from before the window may well hold within it.
            Record::Event(event) if event.kind == EventKind::Warning => {
                let time = session.clock.at(event.time_ns);
                if session.counted.intervals == 0 || self.query.window.ends_after(time) {
                    self.sums.warn(&session.header.host, event.text);
                }
            }
            Record::Event(event) if event.kind == EventKind::Continued => {}
            Record::Event(event) => {
                if is_new(session.clock.at(event.time_ns)) {
                    self.sums.add_event(&session.header.host, event);
                }
            }
            Record::Interval(mut interval) => {
                let is_counted = is_new(session.clock.middle(&interval));
                watch(&session.catalog, &interval, is_counted);
                session.native.add(&session.catalog, &interval, is_counted);
                if is_counted {
                    self.sums
                        .node_losses
                        .keep_new(&session.header, &mut interval);
                    session.count(&interval);
                    self.sums.add_interval(&self.query, session, &interval);
                } else {
                    session.pass_over(&interval);
                }
            }
        }
    }

    pub fn end(&mut self, totals: Option<Totals>) {
        let Some(mut session) = self.current.take() else {
            return;
        };
        if session.counted.intervals == 0
            && let Some(original) = self.ended.iter().find(|other| other.is_copy_of(&session))
        {
            if original.counted.intervals > 0 {
                let (copy, original) = (&session.file, &original.file);
                self.warn(format!(
                    "{copy} is the same capture as {original}, and counts once"
                ));
            }
            return;
        }
        session.totals = totals;
        session.catalog.forget_owners();
        session.native.end();
        session.selector = Selector::new(Default::default(), 0);
        self.warnings.extend(session.imbalance());
        self.ended.push(session);
    }

    /// Tells why the capture under way could not be read to its end, or not all of it.
    pub fn warn_incomplete(&mut self, warning: String) {
        if let Some(session) = &mut self.current {
            session.is_whole = false;
        }
        self.warn(warning);
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Forgets all figures, but not the mounts, owners and probes of the session under way.
    pub fn restart(&mut self) {
        self.sums = Sums::default();
        self.ended.clear();
        if let Some(session) = &mut self.current {
            session.counted = Counted::default();
            session.native.restart();
            session.coverage.forget_closed_gaps();
        }
    }

    pub fn report(&self) -> Report {
        let (query, sums) = (&self.query, &self.sums);
        let duration_ns = Span::covered_ns(self.sessions().map(Session::span));
        let mut lost = Losses::default();
        self.sessions()
            .for_each(|session| lost.merge(&session.lost(query)));
        let missing = parts::missing_files(self.sessions(), query.window);
        lost.add(LossCause::MissingFile, missing.calls);
        let gaps = Gaps::merged(self.sessions().map(|session| session.not_traced(query)));
        let mut events = sums.events.clone();
        events.sort_by(|a, b| (a.time_ns, &a.host, &a.text).cmp(&(b.time_ns, &b.host, &b.text)));

        let mut warnings = self.warnings.clone();
        let logs = self
            .ended
            .iter()
            .chain(&self.current)
            .map(|session| &session.native);
        let native = Native::of(logs, &self.saved, query, &mut warnings);
        let mut in_flight = self.in_flight();
        let findings = findings::find(&findings::Case {
            evidence: &sums.evidence,
            in_flight: &in_flight,
            stats: &native.stats,
            duration_ns,
            is_narrowed: self.is_narrowed(),
        });
        in_flight.retain(|call| query.filter.layers.admits(&call.layer));

        let counted = self.sessions().filter(|it| it.counted.intervals > 0);
        let first = counted.min_by_key(|session| session.span().start_ns);
        let unlisted = sums.slow.unlisted();
        let mut report = Report {
            start_ns: first.map(Session::start_ns),
            duration_ns,
            host_durations: self.host_durations(),
            rows: Vec::new(),
            rows_omitted: 0,
            waits: Vec::new(),
            lost,
            not_traced: gaps.in_rows,
            not_traced_other_layers: gaps.in_other_layers,
            in_flight,
            slow: sums.slow.calls(),
            slow_omitted: unlisted.most,
            slow_omitted_at_least: unlisted.least,
            slow_files: sums.slow.files(),
            slow_directories: sums.slow.directories(),
            native,
            findings,
            events,
            warnings,
            captures: self.sessions().map(Session::describe).collect(),
        };
        report.rows = sums.groups.lines(query, |key| report.duration_of(key));
        report.waits = sums.waits.lines(query, |key| report.duration_of(key));
        report.rows_omitted = sums.groups.len() - report.rows.len();
        report.warnings.extend(missing.warning());
        report.warnings.extend(sums.groups.warning());
        report.warnings.extend(mismatch::warnings(&report.captures));
        let unmatched = mismatch::unmatched(query, &report.captures);
        // A value may yet match in a session under way, or match saved counters.
        let is_whole = self.current.is_none() && self.saved.blocks.is_empty();
        let by_value = || self.unmatched.warning().filter(|_| is_whole);
        (report.warnings).extend(unmatched.map(str::to_owned).or_else(by_value));
        report
            .warnings
            .extend(mismatch::never_recorded(query, &report.captures));
        report.warnings.extend(sums.warnings());
        report
    }

    fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.ended.iter().chain(&self.current)
    }

    fn host_durations(&self) -> HashMap<Text, u64> {
        let mut spans = HashMap::<_, Vec<_>>::new();
        for session in self.sessions() {
            spans
                .entry(session.header.host.clone())
                .or_default()
                .push(session.span());
        }
        spans
            .into_iter()
            .map(|(host, spans)| (host, Span::covered_ns(spans)))
            .collect()
    }

    fn in_flight(&self) -> Vec<Blocked> {
        let goes_on_elsewhere =
            |session: &Session| self.sessions().any(|it| session.goes_on_in(it));
        let mut calls: Vec<_> = self
            .sessions()
            .filter(|session| !session.counted.in_flight.is_empty() && !goes_on_elsewhere(session))
            .flat_map(|session| session.counted.in_flight.iter().cloned())
            .collect();
        calls.sort_by_key(|call| Reverse(call.age_ns));
        calls
    }

    /// Whether a filter hides other owners or operations, so that shares of the load mean nothing.
    fn is_narrowed(&self) -> bool {
        let recorded = self.sessions().flat_map(|session| &session.header.filters);
        let narrowing = ["--pid=", "--job=", "--user=", "--op="];
        let flags = self.query.filter.flags();
        recorded
            .chain(&flags)
            .any(|flag| narrowing.iter().any(|start| flag.starts_with(start)))
    }
}

impl Sums {
    fn add_interval(&mut self, query: &Query, session: &Session, interval: &Interval) {
        let catalog = &session.catalog;
        for row in &interval.rows {
            let origin = catalog.origin(row.owner, Some(row.mount));
            self.groups.add(query, origin, row);
            if query.hides_wait(row, origin.top_layer()) {
                self.waits.add_any(query, origin, row);
            }
            if origin.unattributed() == Some(Unattributed::Overflow)
                && query.shows(row.layer, Some(&row.op), origin.top_layer())
            {
                grow(&mut self.overflowed, row.count);
            }
        }
        let top = |owner, mount| catalog.origin(owner, Some(mount)).top_layer();
        let shows_row = |it: &Row| query.shows(it.layer, Some(&it.op), top(it.owner, it.mount));
        let shows_call =
            |it: &SlowCall| query.shows(it.layer, Some(&it.op), top(it.owner, it.mount));
        for call in interval.slow.iter().filter(|call| shows_call(call)) {
            self.slow
                .add(catalog.origin(call.owner, Some(call.mount)), call);
        }
        let slow_ns = session.header.slow_ns;
        let unlisted = Unlisted::of_part(interval, slow_ns, shows_row, shows_call);
        self.slow.add_unlisted(unlisted);
        grow(&mut self.undecided, interval.undecided);
        self.evidence
            .add(catalog, interval, &session.counted.in_flight);
    }

    fn add_event(&mut self, host: &Text, event: Event) {
        let Event {
            time_ns,
            kind,
            text,
            ..
        } = event;
        let event = HostEvent {
            time_ns,
            host: host.clone(),
            kind,
            text,
        };
        // Each job's capture repeats the node's events.
        match self.events.contains(&event) {
            true => {}
            false if self.events.len() >= EVENTS_LISTED => self.events_omitted += 1,
            false => self.events.push(event),
        }
    }

    fn warn(&mut self, host: &Text, text: String) {
        if self.warnings.len() >= EVENTS_LISTED && !self.warnings.contains_key(&text) {
            self.events_omitted += 1;
            return;
        }
        let hosts = self.warnings.entry(text).or_default();
        if !hosts.contains(host) {
            hosts.push(host.clone());
        }
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.overflowed > 0 {
            warnings.push(format!(
                "the kernel's table was full, so {} calls were merged into the overflow rows: \
                 their figures are exact, but their process and job are not known; \
                 record with a greater --max-cells, or a shorter interval (-i)",
                self.overflowed
            ));
        }
        if self.undecided > 0 {
            warnings.push(format!(
                "{} calls are left out that may match the filter, as their process, job or \
                 user is not known (overflow, folded processes, or an unreadable environment)",
                self.undecided
            ));
        }
        warnings.extend(self.slow.warning());
        warnings.extend(self.warnings.iter().map(|(text, hosts)| match &hosts[..] {
            [first, _, ..] => format!("{first} and {} more: {text}", hosts.len() - 1),
            _ => format!("{}: {text}", hosts.concat()),
        }));
        if self.events_omitted > 0 {
            let omitted = self.events_omitted;
            warnings.push(format!("{omitted} more events are only in the captures"));
        }
        warnings
    }
}
