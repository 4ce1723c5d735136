//! Takes the paths that a command is given, and gives the replay of each capture or their report.

use std::collections::VecDeque;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use jiff::tz::TimeZone;

use super::folders::{FoundFiles, HistoryRun, KeptCapture};
use super::output;
use super::progress::Loading;
use super::replay::FileReplay;
use super::window::{TimeAnchor, WindowArgs};
use crate::analysis::{
    self, Follower, Period, Query, Redaction, Replay, Report, Reporter, SavedCounters,
};
use crate::capture::{Reader, ReaderChain};
use crate::kernel::open_files;
use crate::model::{Header, Interval, Span};
use crate::units;

/// How much of a history before and after a job shows what was usual there.
const AROUND_A_JOB_NS: u64 = 300_000_000_000;

/// The captures to read. Each is opened only once, as it may be a pipe, and as late as possible.
pub struct Captures {
    /// Each is one capture, or the files of one run of a history.
    unopened: VecDeque<Vec<PathBuf>>,
    opened: VecDeque<FileReplay>,
    /// These two wait for [`Self::choose`].
    kept: Vec<KeptCapture>,
    runs: Vec<HistoryRun>,
    /// The history is read after the captures, and only for who slowed whom.
    is_history_a_witness: bool,
    window: Span,
    any_readable: bool,
    failures: Vec<anyhow::Error>,
    loading: Loading,
    redaction: Option<Redaction>,
}

/// What a node's history is read for, where the jobs' captures lie beside it.
#[derive(Clone, Copy, PartialEq)]
pub enum HistoryUse {
    /// In their place.
    Alone,
    /// In their place, at the times that it covers.
    First,
    /// For the calls that they do not have.
    FillingIn,
    /// Only for who slowed whom.
    Witness,
    Unused,
}

impl HistoryUse {
    /// The history has shorter intervals, and is quicker to cut. The jobs' captures tell more.
    pub fn for_report(query: &Query) -> Self {
        match query.window == Period::ALWAYS || query.needs_details() {
            true => Self::FillingIn,
            false => Self::First,
        }
    }

    /// For a view that reads its captures side by side.
    pub fn for_stepping(query: &Query) -> Self {
        if query.needs_details() {
            Self::Unused
        } else {
            Self::Alone
        }
    }
}

impl Captures {
    /// A folder stands for its `.json` and `.json.gz` files, and for the nodes' folders in it.
    pub fn find(paths: &[PathBuf]) -> Self {
        Self::from(FoundFiles::new(paths, None))
    }

    /// Makes every [`Replay`] a redacted one. Returns the query to use in place of `query`.
    pub fn redact(&mut self, query: Query) -> Query {
        let (redaction, query) = Redaction::new(query);
        self.redaction = Some(redaction);
        query
    }

    /// The time that the histories cover, to within a file's.
    pub fn history_span(&self) -> Option<Span> {
        let span = self
            .runs
            .iter()
            .map(HistoryRun::span)
            .reduce(Span::joined)?;
        let end_ns = span.end_ns.min(units::wall_ns().max(span.start_ns + 1));
        Some(Span { end_ns, ..span })
    }

    /// The time in `window` that a history has a file for, and that is nearest to `time_ns`.
    pub fn nearest_in_history(&self, time_ns: u64, window: Span) -> Option<u64> {
        let spans = self.runs.iter().map(|it| it.span().within(window));
        let nearest = spans
            .filter(|it| it.length_ns() > 0)
            .map(|it| time_ns.clamp(it.start_ns, it.end_ns - 1));
        nearest.min_by_key(|it| it.abs_diff(time_ns))
    }

    /// `None` if no capture can be read.
    pub fn anchor(&mut self) -> Option<TimeAnchor> {
        let Some(mut span) = self.history_span() else {
            self.open_all();
            let starts = self.opened.iter().map(Replay::steady_start_ns);
            return starts.min().map(TimeAnchor::of_captures);
        };
        let first = self
            .runs
            .iter()
            .flat_map(|it| it.files(Span::new(span.start_ns, 1)));
        let starts = first
            .take(8)
            .filter_map(|it| Some(Reader::open(&it).ok()?.header().start_ns));
        span.start_ns = starts.min().unwrap_or(span.start_ns);
        Some(TimeAnchor::of_history(span))
    }

    /// The time that `args` choose, counted from the start of the earliest capture.
    pub fn window(&mut self, args: &WindowArgs, zone: &TimeZone) -> Result<Period> {
        let anchor = args.is_set().then(|| self.anchor()).flatten();
        anchor.map_or(Ok(Period::ALWAYS), |anchor| args.resolve(anchor, zone))
    }

    /// Chooses the files that the service has kept. Must be called before any is read.
    pub fn choose(&mut self, window: Period, history: HistoryUse) {
        self.window = window.span();
        self.any_readable |= !self.runs.is_empty();
        let mut kept = std::mem::take(&mut self.kept);
        let has_others = self.remaining() + kept.len() > 0;
        kept.retain(|capture| match history {
            HistoryUse::Alone => false,
            HistoryUse::First if capture.is_covered(&self.runs, self.window) => false,
            _ => capture.may_reach_into(self.window),
        });
        self.unopened
            .extend(kept.into_iter().map(|it| vec![it.path]));
        match history {
            HistoryUse::Witness if has_others => self.is_history_a_witness = true,
            HistoryUse::Unused if has_others => self.runs.clear(),
            _ => self.add_history(),
        }
        if !self.runs.is_empty() {
            self.loading.expect(self.unopened.iter().flatten());
        }
    }

    fn add_history(&mut self) {
        let runs = self.runs.iter().map(|run| run.files(self.window));
        self.unopened.extend(runs.filter(|files| !files.is_empty()));
    }

    /// Whether a history that is read has the calls of this job's capture.
    fn is_in_history(&self, header: &Header) -> bool {
        let first_ns = header.start_ns.max(self.window.start_ns);
        !header.history
            && self
                .runs
                .iter()
                .any(|it| it.name.is_beside(header) && it.covers(first_ns))
    }

    pub fn remaining(&self) -> usize {
        self.unopened.len() + self.opened.len()
    }

    /// Opens all captures now, for work that cannot take one after the other.
    pub fn open_all(&mut self) {
        // If the limit stays low, each file past it is named as unreadable.
        open_files::raise_limit();
        while let Some(replay) = self.open_next() {
            self.opened.push_back(replay);
        }
    }

    pub fn report(self, query: &Query, saved: SavedCounters) -> Result<Report> {
        self.report_watched(query, saved, |_, _, _| {})
    }

    /// See [`Reporter::push_watched`].
    pub fn report_watched(
        mut self,
        query: &Query,
        saved: SavedCounters,
        mut watch: impl FnMut(&Follower, &Interval, bool),
    ) -> Result<Report> {
        self.loading.show();
        let mut reporter = Reporter::new(query.clone());
        reporter.set_saved(saved);
        let mut following = None;
        while let Some(mut replay) = self.next_decoding(&mut following)? {
            if reporter.begin(&replay.name, &replay.header) {
                if self.is_in_history(&replay.header) {
                    reporter.seek_no_slowdowns();
                }
                for record in &mut replay {
                    reporter.push_watched(record, &mut watch);
                }
                let ending = replay.finish();
                for warning in ending.warnings {
                    reporter.warn_incomplete(warning);
                }
                reporter.end(ending.totals);
            }
        }
        if let Some(span) = reporter.span().filter(|_| self.is_history_a_witness) {
            self.window = self.window.within(span.widened(AROUND_A_JOB_NS));
            self.add_history();
            for mut replay in &mut self {
                reporter.witness(&replay.header.clone(), &mut replay);
                replay
                    .finish()
                    .warnings
                    .into_iter()
                    .for_each(|it| reporter.warn(it));
            }
        }
        let history = self.history_span();
        let asked = self.redaction.as_ref().map(|it| it.asked.clone());
        self.finish()?
            .into_iter()
            .for_each(|warning| reporter.warn(warning));
        let mut report = reporter.report();
        if let Some(span) =
            history.filter(|_| report.captures.is_empty() && query.filter.hosts.is_empty())
        {
            let time = |ns| units::time(ns, query.zone.as_ref().unwrap_or(&TimeZone::UTC), "%F %R");
            report.warnings.push(format!(
                "no interval lies between --from and --to; the history reaches from {} to {}",
                time(span.start_ns),
                time(span.end_ns)
            ));
        }
        // Redaction applied the filters that hold names, so the reporter could not check them.
        let unmatched = asked.and_then(|asked| analysis::unmatched(&asked, &report.captures));
        let unmatched = unmatched.filter(|text| !report.warnings.iter().any(|it| it == text));
        report.warnings.extend(unmatched.map(str::to_owned));
        Ok(report)
    }

    /// A warning for each file that could not be read, or an error if none could.
    pub fn finish(self) -> Result<Vec<String>> {
        let failures: Vec<_> = self
            .failures
            .iter()
            .map(|error| format!("{error:#}"))
            .collect();
        match &failures[..] {
            [only] if !self.any_readable => Err(anyhow!("{only}")),
            [first, ..] if !self.any_readable => Err(anyhow!(
                "none of the {} files can be read: {first}",
                failures.len()
            )),
            _ => {
                let warnings: Vec<_> = failures
                    .iter()
                    .map(|it| format!("left out: {it}"))
                    .collect();
                if self.redaction.is_none() || warnings.is_empty() {
                    return Ok(warnings);
                }
                // The warnings name files, so they go to standard error, not into a redacted
                // report.
                output::warn(&warnings);
                let files = units::counted(warnings.len() as u64, "file");
                Ok(vec![format!("left out: {files} that cannot be read")])
            }
        }
    }

    /// The next capture, which is `following` if there is one. The one after it begins to be decoded
    /// too, unless it may be a pipe whose writer waits for this one to be read.
    fn next_decoding(&mut self, following: &mut Option<FileReplay>) -> Result<Option<FileReplay>> {
        let start = |replay: Option<FileReplay>| replay.map(FileReplay::read_ahead).transpose();
        let next = match following.take() {
            None => start(self.next())?,
            started => started,
        };
        let first_unopened = self.unopened.front().and_then(|files| files.first());
        if !self.opened.is_empty() || first_unopened.is_some_and(|it| it.is_file()) {
            *following = start(self.next())?;
        }
        Ok(next)
    }

    fn open_next(&mut self) -> Option<FileReplay> {
        loop {
            let (counter, window) = (self.loading.counter(), self.window);
            let mut files = self.unopened.pop_front()?.into_iter().map(move |path| {
                Ok(Reader::open_through(&path, |file| counter.watch(file))?.wanting(window))
            });
            while let Some(first) = files.next() {
                match first {
                    Ok(first) => {
                        self.any_readable = true;
                        return Some(ReaderChain::new(first, files).into());
                    }
                    Err(error) => self.failures.push(error),
                }
            }
        }
    }
}

impl Iterator for Captures {
    type Item = FileReplay;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut replay = self.opened.pop_front().or_else(|| self.open_next())?;
            if self
                .redaction
                .as_mut()
                .is_none_or(|it| it.apply(&mut replay))
            {
                return Some(replay);
            }
        }
    }
}

impl From<FoundFiles> for Captures {
    fn from(found: FoundFiles) -> Self {
        Self {
            loading: Loading::new(&found.captures),
            unopened: found.captures.into_iter().map(|it| vec![it]).collect(),
            opened: VecDeque::new(),
            kept: found.kept,
            runs: found.runs,
            is_history_a_witness: false,
            window: Span::ALWAYS,
            any_readable: false,
            failures: found.failures,
            redaction: None,
        }
    }
}
