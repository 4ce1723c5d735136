//! What a parser knows beside its text, and where it puts what it finds.

use std::{fmt::Display, path::PathBuf, rc::Rc};

use jiff::tz::TimeZone;

use super::ParseOutcome;
use crate::counters::input::Input;
use crate::counters::series::MetricSeries;
use crate::counters::{Block, RuleSet};
use crate::model::{Subject, Text};
use crate::stats::ParseSettings;
use crate::stats::collection::{Collection, Provenance};

/// The most remarks that are kept for one text.
const MOST_REMARKS: usize = 1000;

/// Real subjects have up to 200 counters. Lookup by name is linear, so many more would be slow.
const MOST_COUNTERS: usize = 2000;

/// Where a text came from.
#[derive(Clone, Debug, Default)]
pub struct TextOrigin {
    /// The text's name in messages.
    pub name: String,
    /// Names the target of a kernel file, whose content does not.
    pub path: PathBuf,
    pub host: Option<Text>,
}

impl TextOrigin {
    pub fn provenance(&self, rules: RuleSet) -> Provenance {
        LineOrigin::of(self, rules).provenance
    }
}

/// Where some lines came from: their text's origin, refined by the host or file they are marked with.
#[derive(Clone, Default)]
pub struct LineOrigin {
    pub path: PathBuf,
    pub input: Input,
    pub provenance: Provenance,
    /// The daemon that answered.
    pub daemon: Option<Text>,
}

impl LineOrigin {
    pub fn of(origin: &TextOrigin, rules: RuleSet) -> Self {
        let input = Input::default().join(&origin.name);
        Self {
            path: origin.path.clone(),
            provenance: Provenance {
                input: input.node_part(rules),
                host: origin.host.clone(),
            },
            input,
            daemon: None,
        }
    }
}

/// The state that all parsers of one text share.
pub struct ParseContext<'a> {
    pub out: &'a mut Collection,
    pub settings: &'a ParseSettings,
    /// The text's name in messages.
    pub name: &'a str,
    /// Where the current line came from.
    pub origin: Rc<LineOrigin>,
    /// The number of the current line, from 1.
    pub line: u64,
    /// The file system's major release, as the text last named it.
    pub release: Option<u32>,
    /// The outcome to report if the text gives no counters.
    pub verdict: Option<ParseOutcome>,
    /// Warnings about parts without counters, shown only if other parts give some.
    pub remarks: Vec<String>,
    /// How often counters were found, even if a filter left them out.
    pub finds: u64,
    /// How many hosts and tasks the text has.
    pub senders: usize,
    /// The size of all the documents that have begun and not ended.
    pub document_bytes: usize,
    /// The message about a limit that the text exceeded. Once set, reading stops.
    pub excess: Option<String>,
}

impl<'a> ParseContext<'a> {
    pub fn new(
        origin: &'a TextOrigin,
        settings: &'a ParseSettings,
        out: &'a mut Collection,
    ) -> Self {
        Self {
            out,
            settings,
            name: &origin.name,
            origin: Rc::new(LineOrigin::of(origin, settings.counter_rules)),
            line: 0,
            release: None,
            verdict: None,
            remarks: Vec::new(),
            finds: 0,
            senders: 0,
            document_bytes: 0,
            excess: None,
        }
    }

    pub fn host(&self) -> Option<Text> {
        self.origin.provenance.host.clone()
    }

    pub fn subject(&self, source: &str) -> Subject {
        Subject {
            source: source.into(),
            host: self.host(),
            ..Subject::default()
        }
    }

    pub fn add(&mut self, block: Block) {
        self.add_with_jobs(block, Vec::new());
    }

    pub fn add_with_jobs(&mut self, block: Block, jobs: Vec<Block>) {
        self.finds += 1;
        self.out.set_provenance(&self.origin.provenance);
        self.out.add_with_jobs(block, jobs);
    }

    pub fn add_series(&mut self, series: MetricSeries) {
        self.finds += 1;
        self.out.add_series(series);
    }

    pub fn warn(&mut self, text: impl Display) {
        self.out.warn(format!("{}: {text}", self.name));
    }

    pub fn warn_at(&mut self, line: u64, text: impl Display) {
        self.out.warn(format!("{}:{line}: {text}", self.name));
    }

    pub fn leave_out_line(&mut self, line: u64, cause: impl Display) {
        self.warn_at(line, format_args!("{cause}; the line is left out"));
    }

    /// Gives the reason to show if the whole text yields no counters.
    pub fn explain_emptiness(&mut self, reason: impl Into<String>) {
        self.verdict = Some(ParseOutcome::NoCounters(reason.into()));
    }

    /// Notes counters that a filter may leave out, and what to say if it leaves none.
    pub fn explain_filter(&mut self, reason: &str) {
        self.finds += 1;
        self.verdict = Some(ParseOutcome::FilteredOut(reason.into()));
    }

    /// A warning that is given only if the text holds counters elsewhere.
    pub fn remark(&mut self, line: u64, text: impl Display) {
        if self.remarks.len() < MOST_REMARKS {
            self.remarks.push(format!("{}:{line}: {text}", self.name));
        }
    }

    /// Leaves out the output that begins at `line`, be it the whole text or a part.
    pub fn refuse(&mut self, line: u64, reason: &str) {
        self.remark(line, format_args!("left out: {reason}"));
        self.explain_emptiness(reason);
    }

    /// The rest of a document is lost from `line` on.
    pub fn give_up(&mut self, line: u64, cause: impl Display) {
        self.warn_at(line, &cause);
        self.verdict = Some(ParseOutcome::Damaged(format!("line {line}: {cause}")));
    }

    /// Stops reading, as the text exceeded `limit`.
    pub fn exceed(&mut self, limit: impl Display) {
        (self.excess).get_or_insert_with(|| format!("line {}: {limit}", self.line));
    }

    /// Stops reading if `block` has too many counters.
    pub fn check_size(&mut self, block: &Block) {
        if block.counters.len() > MOST_COUNTERS {
            self.exceed(format_args!(
                "one target or job has more counters than the limit of {MOST_COUNTERS}"
            ));
        }
    }

    pub fn time_zone(&self) -> TimeZone {
        (self.settings.time_zone.clone()).unwrap_or_else(TimeZone::system)
    }
}
