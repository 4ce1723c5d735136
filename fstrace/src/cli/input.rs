//! Takes the paths that a command is given, and gives the replay of each capture or their report.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use jiff::tz::TimeZone;

use super::output;
use super::progress::Loading;

use super::window::WindowArgs;
use crate::analysis::{
    self, Follower, Period, Query, Redaction, Replay, Report, Reporter, SavedCounters,
};
use crate::capture::Reader;
use crate::kernel::open_files;
use crate::model::Interval;
use crate::units;

/// The captures to read. Each is opened only once, as it may be a pipe, and as late as possible.
pub struct Captures {
    unopened: VecDeque<PathBuf>,
    opened: VecDeque<Replay<Reader>>,
    any_opened: bool,
    failures: Vec<anyhow::Error>,
    loading: Loading,
    redaction: Option<Redaction>,
}

impl Captures {
    /// A folder stands for the `.json` and `.json.gz` files in it.
    pub fn find(paths: &[PathBuf]) -> Self {
        let (mut unopened, mut failures) = (VecDeque::new(), Vec::new());
        for path in paths {
            if path.is_dir() {
                match captures_in(path) {
                    Ok(files) => unopened.extend(files),
                    Err(error) => failures.push(error),
                }
            } else {
                unopened.push_back(path.clone());
            }
        }
        Self {
            loading: Loading::new(&unopened),
            unopened,
            opened: VecDeque::new(),
            any_opened: false,
            failures,
            redaction: None,
        }
    }

    /// Makes every [`Replay`] a redacted one. Returns the query to use in place of `query`.
    pub fn redact(&mut self, query: Query) -> Query {
        let (redaction, query) = Redaction::new(query);
        self.redaction = Some(redaction);
        query
    }

    /// The time that `args` choose, counted from the start of the earliest capture.
    pub fn window(&mut self, args: &WindowArgs, zone: &TimeZone) -> Result<Period> {
        if !args.is_set() {
            return Ok(Period::ALWAYS);
        }
        self.open_all();
        let starts = self.opened.iter().map(Replay::steady_start_ns);
        starts
            .min()
            .map_or(Ok(Period::ALWAYS), |start_ns| args.resolve(start_ns, zone))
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
        for mut replay in &mut self {
            if reporter.begin(&replay.name, &replay.header) {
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
        let asked = self.redaction.as_ref().map(|it| it.asked.clone());
        self.finish()?
            .into_iter()
            .for_each(|warning| reporter.warn(warning));
        let mut report = reporter.report();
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
            [only] if !self.any_opened => Err(anyhow!("{only}")),
            [first, ..] if !self.any_opened => Err(anyhow!(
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

    fn open_next(&mut self) -> Option<Replay<Reader>> {
        loop {
            let path = self.unopened.pop_front()?;
            match Reader::open_through(&path, |file| self.loading.watch(file)) {
                Ok(reader) => {
                    self.any_opened = true;
                    return Some(reader.into());
                }
                Err(error) => self.failures.push(error),
            }
        }
    }
}

impl Iterator for Captures {
    type Item = Replay<Reader>;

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

pub fn captures_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.with_context(|| format!("cannot list {}", folder.display()))?;
    let mut files: Vec<_> = entries.iter().map(fs::DirEntry::path).collect();
    files.retain(|file| {
        let name = file.as_os_str().as_encoded_bytes();
        (name.ends_with(b".json") || name.ends_with(b".json.gz")) && file.is_file()
    });
    if files.is_empty() {
        bail!(
            "{} holds no capture: no file in it ends in .json or .json.gz",
            folder.display()
        );
    }
    files.sort();
    Ok(files)
}
