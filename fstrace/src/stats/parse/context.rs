//! What a parser knows beside its text, and where it puts what it finds.

use std::{fmt::Display, path::PathBuf};

use jiff::tz::TimeZone;

use super::Outcome;
use crate::{
    model::{Subject, Text},
    stats::{ParseSettings, collection::Collection},
};

/// Where a text came from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// As messages call it.
    pub name: String,
    /// The kernel's files do not name their target; their path does.
    pub path: PathBuf,
    pub host: Option<Text>,
}

pub struct Context<'a> {
    pub out: &'a mut Collection,
    pub settings: &'a ParseSettings,
    pub origin: &'a Origin,
    /// The host of the line at hand.
    pub host: Option<Text>,
    /// Its number, from 1.
    pub line: u64,
    /// From the flag, or else from the text itself.
    pub gluster_version: Option<u32>,
    /// What to make of the text, in case it gives no counters.
    pub verdict: Option<Outcome>,
}

impl Context<'_> {
    pub fn subject(&self, source: &str) -> Subject {
        Subject {
            source: source.into(),
            host: self.host.clone(),
            ..Subject::default()
        }
    }

    pub fn warn(&mut self, text: impl Display) {
        self.out.warn(format!("{}: {text}", self.origin.name));
    }

    pub fn warn_of_line(&mut self, line: u64, text: impl Display) {
        self.out
            .warn(format!("{}:{line}: {text}", self.origin.name));
    }

    pub fn explain_emptiness(&mut self, reason: impl Into<String>) {
        self.verdict = Some(Outcome::NoCounters(reason.into()));
    }

    /// The rest of a document is lost from `line` on.
    pub fn give_up(&mut self, line: u64, cause: impl Display) {
        self.warn_of_line(line, &cause);
        self.verdict = Some(Outcome::Damaged(format!("line {line}: {cause}")));
    }

    pub fn time_zone(&self) -> TimeZone {
        (self.settings.time_zone.clone()).unwrap_or_else(TimeZone::system)
    }
}
