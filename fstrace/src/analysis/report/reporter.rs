//! Turns streams of records into a [`Report`], in memory that does not grow with their length.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::{Itertools, chain};
use jiff::tz::TimeZone;

use super::capture_log::{CaptureLog, CountedIntervals};
use super::sums::ReportSums;
use crate::analysis::completeness::counted_jobs::CountedJobs;
use crate::analysis::completeness::coverage::Gaps;
use crate::analysis::completeness::{mismatch, parts};
use crate::analysis::contention::{ContentionLog, SharedServer, Slowdown};
use crate::analysis::{
    Blocked, Explanation, Follower, NativeReport, Query, Report, SavedCounters, Unmatched, findings,
};
use crate::model::{EventKind, Header, Interval, Record, SourceStatus, Span, Text, Totals};

/// For each capture: [`begin`](Self::begin), [`push`](Self::push) its records, [`end`](Self::end).
///
/// A live view needs no end: it takes a [`report`](Self::report) whenever it likes, and
/// [`restart`](Self::restart)s to see only what comes next.
#[derive(Default)]
pub struct Reporter {
    query: Query,
    ended: Vec<CaptureLog>,
    current: Option<CaptureLog>,
    sums: ReportSums,
    counted_jobs: CountedJobs,
    contention: ContentionLog,
    saved: SavedCounters,
    unmatched: Unmatched,
    warnings: Vec<String>,
}

impl Reporter {
    pub fn new(query: Query) -> Self {
        Self {
            unmatched: Unmatched::of_captures(&query.filter),
            query,
            ..Self::default()
        }
    }

    /// Sets saved native counters beside those of the captures.
    pub fn set_saved(&mut self, saved: SavedCounters) {
        self.saved = saved;
    }

    /// False if the filter leaves out this host; its records are then passed over.
    pub fn begin(&mut self, file: &str, header: &Header) -> bool {
        self.end(None);
        self.unmatched.learn_host(&header.host);
        if self.query.filter.admits_host(&header.host) {
            let mut capture = CaptureLog::new(file, header, &self.query);
            let copies = self.ended.iter().filter(|other| other.is_copy_of(&capture));
            capture.counted_before = copies.flat_map(|it| it.counted.walls.clone()).collect();
            self.current = Some(capture);
        }
        self.contention.begin(Some(header));
        self.current.is_some()
    }

    /// Keeps the capture under way out of the search for slowdowns, as a history tells more of its
    /// time.
    pub fn seek_no_slowdowns(&mut self) {
        self.contention.begin(None);
    }

    /// Takes a history only for who slowed whom. None of its calls counts in the report.
    pub fn witness(&mut self, header: &Header, records: impl Iterator<Item = Record>) {
        self.end(None);
        self.contention.begin(Some(header));
        let window = self.query.window.span();
        for record in records {
            let is_counted = matches!(&record, Record::Interval(it) if window.holds(it));
            self.contention.learn(&self.query, &record, is_counted);
        }
    }

    /// From the first interval that has been counted to the last.
    pub fn span(&self) -> Option<Span> {
        let walls = self.captures().flat_map(|it| &it.counted.walls);
        walls.copied().reduce(Span::joined)
    }

    pub fn push(&mut self, record: Record) {
        self.push_watched(record, |_, _, _| {});
    }

    /// Shows `watch` an interval as the filter left it, and whether it counts in the report.
    pub fn push_watched(
        &mut self,
        record: Record,
        mut watch: impl FnMut(&Follower, &Interval, bool),
    ) {
        let Some(capture) = &mut self.current else {
            return;
        };
        self.unmatched.learn(&record);
        let see = |record: &Record, is_new| self.contention.learn(&self.query, record, is_new);
        for record in capture.push_seen(record, see) {
            capture.native.learn(&record);
            let (is_new, stream) = (capture.is_new(&record), &capture.stream);
            let may_hold = capture.counted.intervals == 0 || stream.may_hold_in_window(&record);
            let host = &stream.header.host;
            match record {
                Record::Source(state) if is_new && state.status == SourceStatus::TimedOut => {
                    let text = format!("reading the counters of {} timed out", state.source);
                    self.sums.warn(host, text);
                }
                Record::Event(event) => match event.kind {
                    EventKind::Warning if may_hold => self.sums.warn(host, event.text),
                    EventKind::Warning | EventKind::Continued => {}
                    _ if is_new => self.sums.add_event(host, event),
                    _ => {}
                },
                Record::Interval(mut interval) => {
                    capture.native.add(&stream.catalog, &interval, is_new);
                    if is_new {
                        self.counted_jobs.keep_new(stream, &mut interval);
                    }
                    watch(stream, &interval, is_new);
                    match is_new {
                        true => self.sums.add_interval(&self.query, capture, interval),
                        false => capture.pass_over(&interval),
                    }
                }
                _ => {}
            }
        }
    }

    pub fn end(&mut self, totals: Option<Totals>) {
        let Some(mut capture) = self.current.take() else {
            return;
        };
        if capture.counted.intervals == 0
            && let Some(original) = self.ended.iter().find(|other| other.is_copy_of(&capture))
        {
            if original.counted.intervals > 0 {
                let (copy, original) = (&capture.file, &original.file);
                self.warn(format!(
                    "{copy} is the same capture as {original}, and counts once"
                ));
            }
            return;
        }
        capture.totals = totals;
        capture.stream.end();
        capture.native.end();
        self.sums.evidence.end_capture();
        self.warnings.extend(capture.imbalance());
        self.ended.push(capture);
    }

    /// Tells why the capture under way could not be read to its end, or not all of it.
    pub fn warn_incomplete(&mut self, warning: String) {
        if let Some(capture) = &mut self.current {
            capture.is_whole = false;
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
        self.sums = ReportSums::default();
        self.counted_jobs = CountedJobs::default();
        self.contention.restart();
        self.ended.clear();
        if let Some(capture) = &mut self.current {
            capture.counted = CountedIntervals::default();
            capture.native.restart();
            capture.coverage.forget_closed_gaps();
        }
    }

    pub fn report(&self) -> Report {
        let (query, sums) = (&self.query, &self.sums);
        let duration_ns = Span::covered_ns(self.captures().map(CaptureLog::span));
        let missing = parts::missing_files(self.captures_without_history(), query.window);
        let lost = missing.with_losses(self.captures().map(CaptureLog::lost));
        let gaps = Gaps::merged(self.captures().map(|capture| capture.not_traced(query)));
        let mut events = sums.events.clone();
        events.sort_by(|a, b| (a.time_ns, &a.host, &a.text).cmp(&(b.time_ns, &b.host, &b.text)));

        let mut warnings = self.warnings.clone();
        let logs = self.captures().map(|capture| &capture.native);
        let (calls, clients) = (&sums.client_calls, &sums.clients);
        let native = NativeReport::of(logs, calls, clients, &self.saved, query, &mut warnings);
        let mut in_flight = self.in_flight();
        let profiles = sums.evidence.usage.profiles(duration_ns);
        let findings = findings::find(&findings::FindingInputs {
            profiles: &profiles,
            evidence: &sums.evidence,
            in_flight: &in_flight,
            stats: &native.stats,
            slowdowns: &self.slowdowns(),
            zone: query.zone.as_ref().unwrap_or(&TimeZone::UTC),
            duration_ns,
            is_narrowed: self.is_narrowed(),
        });
        in_flight.retain(|call| query.filter.layers.admits(&call.layer));

        let counted = self.captures().filter(|it| it.counted.intervals > 0);
        let first = counted.min_by_key(|capture| capture.span().start_ns);
        let unlisted = sums.slow.omitted();
        let mut report = Report {
            start_ns: first.map(|capture| capture.start().wall_ns),
            duration_ns,
            host_durations: self.host_durations(),
            lost,
            not_traced: gaps.in_rows,
            not_traced_other_layers: gaps.in_other_layers,
            in_flight,
            slow: sums.slow.calls(),
            slow_omitted: unlisted.most,
            slow_omitted_at_least: unlisted.least,
            slow_files: sums.slow.files.ranked(),
            slow_directories: sums.slow.directories.ranked(),
            native,
            findings,
            events,
            warnings,
            captures: self.captures().map(CaptureLog::describe).collect(),
            ..Report::default()
        };
        report.rows = sums.groups.lines(query, |key| report.duration_of(key));
        report.waits = sums.waits.lines(query, |key| report.duration_of(key));
        report.rows_omitted = sums.groups.len() - report.rows.len();
        if query.explains {
            let explained = profiles.iter().map(|it| Explanation::new(it, &report));
            let ranked = explained.sorted_by_key(|it| (Reverse(it.calls_ns), it.workload.clone()));
            report.explanations = ranked.collect();
        }
        findings::keep_gravest(&mut report.findings);
        let unmatched = mismatch::unmatched(query, &report.captures).map(str::to_owned);
        // A value may yet match in a session under way, or match saved counters.
        let is_whole = self.current.is_none() && self.saved.blocks.is_empty();
        report.warnings.extend(chain!(
            missing.warning(),
            sums.groups.warning(),
            mismatch::warnings(&report.captures),
            unmatched.or_else(|| self.unmatched.warning().filter(|_| is_whole)),
            mismatch::never_recorded(query, &report.captures).or_else(|| {
                mismatch::untraced_layer(query, &report.captures).filter(|_| sums.groups.len() == 0)
            }),
            sums.warnings(),
        ));
        report
    }

    fn captures(&self) -> impl Iterator<Item = &CaptureLog> + Clone {
        self.ended.iter().chain(&self.current)
    }

    /// All but the jobs' captures whose gaps a history fills in.
    fn captures_without_history(&self) -> impl Iterator<Item = &CaptureLog> {
        let headers = self.captures().map(|it| &it.stream.header);
        let sessions: HashSet<_> = headers
            .filter(|it| it.history)
            .map(|it| &it.session)
            .collect();
        self.captures().filter(move |it| {
            it.stream.header.history || !sessions.contains(&it.stream.header.session)
        })
    }

    /// Those of the workloads, mounts and servers that the filter leaves.
    fn slowdowns(&self) -> Vec<Slowdown> {
        let workloads = self.sums.evidence.workloads();
        let mounts = self.captures().flat_map(|it| it.stream.catalog.mounts());
        let mounted: HashSet<_> = mounts.map(|it| SharedServer::of(it, None)).collect();
        self.contention.slowdowns(|workload, server| {
            workloads.contains(workload)
                && mounted.contains(&server.whole())
                && self.query.filter.admits_target(server.target.as_deref())
        })
    }

    fn host_durations(&self) -> HashMap<Text, u64> {
        let captures = self.captures();
        let spans = captures.map(|it| (it.stream.header.host.clone(), it.span()));
        let by_host = spans.into_group_map().into_iter();
        by_host
            .map(|(host, spans)| (host, Span::covered_ns(spans)))
            .collect()
    }

    fn in_flight(&self) -> Vec<Blocked> {
        let goes_on_elsewhere =
            |capture: &CaptureLog| self.captures().any(|it| capture.goes_on_in(it));
        self.captures()
            .filter(|capture| !capture.counted.in_flight.is_empty() && !goes_on_elsewhere(capture))
            .flat_map(|capture| capture.counted.in_flight.iter().cloned())
            .sorted_by_key(|call| Reverse(call.age_ns))
            .collect()
    }

    /// Whether a filter hides other owners or operations, so that shares of the load mean nothing.
    fn is_narrowed(&self) -> bool {
        let recorded = self
            .captures_without_history()
            .flat_map(|it| &it.stream.header.filters);
        let narrowing = ["--pid=", "--job=", "--user=", "--op=", "--path="];
        chain(recorded, &self.query.filter.flags())
            .any(|flag| narrowing.iter().any(|start| flag.starts_with(start)))
    }
}
