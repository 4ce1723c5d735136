//! How to understand the text of native counters: the known formats, and the user's options.

use std::{any::Any, path::Path, sync::Arc};

use jiff::tz::TimeZone;

use super::Formats;
use crate::counters::RuleSet;
use crate::model::{Labels, Text};

/// What a text cannot tell of itself, and which parts of it are wanted.
#[derive(Clone, Debug, Default)]
pub struct ParseSettings {
    pub formats: Vec<&'static Formats>,
    pub counter_rules: RuleSet,
    /// Options that only one file system knows, which its parsers look up by type.
    pub options: Vec<Arc<dyn Any + Send + Sync>>,
    /// The zone of times that name none. Absent: this machine's.
    pub time_zone: Option<TimeZone>,
    /// The jobs to keep from tables of jobs. Empty: all.
    pub jobs: Vec<Text>,
    /// Keeps only this many of each table's busiest jobs, and the sum of the rest.
    pub top: Option<usize>,
    /// A table of jobs may keep them as [`crate::counters::Block::packed_jobs`].
    pub packs_jobs: bool,
}

impl ParseSettings {
    pub fn option<T: Any>(&self) -> Option<&T> {
        self.options.iter().find_map(|option| option.downcast_ref())
    }

    /// Whether counters pass the options of their file system.
    pub fn admits(&self, source: &str, target: Option<&str>, labels: &Labels) -> bool {
        (self.formats.iter()).all(|fs| (fs.admits)(self, source, target, labels))
    }

    pub fn admits_job(&self, job: Option<&Text>) -> bool {
        self.jobs.is_empty() || job.is_some_and(|job| self.jobs.contains(job))
    }

    /// The list of what can be read, for messages.
    pub fn supported(&self) -> String {
        let summaries = self.formats.iter().map(|fs| fs.summary);
        let mut lines: Vec<_> = summaries.filter(|line| !line.is_empty()).collect();
        lines.push("fstrace: the output of `stats --format json`");
        lines.push("and folders, .gz files and tar archives of these");
        format!("  {}", lines.join("\n  "))
    }

    /// Whether `path` lies among the files that a file system shows, most of them not counters.
    pub fn is_kernel_file(&self, path: &Path) -> bool {
        self.formats.iter().any(|fs| (fs.is_kernel_file)(path))
    }

    /// Chains the same list from every file system.
    pub(super) fn all<T>(
        &self,
        list: fn(&Formats) -> &'static [T],
    ) -> impl Iterator<Item = &'static T> {
        self.formats.iter().flat_map(move |fs| list(fs))
    }

    pub(super) fn release_in(&self, line: &[u8]) -> Option<u32> {
        self.formats.iter().find_map(|fs| (fs.release_in)(line))
    }
}
