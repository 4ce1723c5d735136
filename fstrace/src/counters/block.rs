//! A block: all counters of one subject. Parsers yield blocks, and so does taking a difference.

use std::sync::Arc;

use super::input::Input;
use super::packed_jobs::PackedJobs;
use crate::model::{Basis, Counter, Labels, Sample, Subject, Window};

/// The label that says why an entry in a table of jobs belongs to no job.
pub const UNATTRIBUTED: &str = "unattributed";

/// The label of the entry that sums the jobs which `--top` left out. Its value is their number.
pub const REMAINDER: &str = "remainder";

/// The label that names the file or task that counters came from, where several have one subject.
pub const INPUT: &str = "input";

/// The label that numbers counters which nothing else tells apart, from 2.
pub const PART: &str = "part";

/// The label of the sum of a group. Its value is the number of targets summed.
pub const MEMBERS: &str = "bricks";

/// The name of the row that tells how many jobs a target's table has rows for.
pub const JOBS_LISTED: &str = "jobs";

/// The counters of one subject at one moment, or their change over a stretch of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub subject: Subject,
    /// Labels that describe the subject without naming it, and so may change.
    pub details: Labels,
    pub counters: Vec<Counter>,
    /// If this is one bucket of a time series: the wall time at which the bucket ends.
    pub time_ns: Option<u64>,
    /// How much time the counters cover.
    pub length_ns: Option<u64>,
    /// When the counters last started from zero, by the source's own clock.
    pub started_ns: Option<u64>,
    /// When the counters were read, by the source's own clock.
    pub read_ns: Option<u64>,
    /// Some counters could not be read, so one that is absent need not be zero.
    pub partial: bool,
    /// The file that the block was read from, which helps `--since` to find the older block.
    pub input: Option<Input>,
    /// For a table of jobs that is read only to be listed: its jobs, which otherwise follow it as
    /// blocks of their own.
    pub packed_jobs: Option<Arc<PackedJobs>>,
}

impl Block {
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            ..Self::default()
        }
    }

    pub fn counter(&self, name: &str) -> Option<&Counter> {
        self.counters.iter().find(|counter| counter.name == name)
    }

    /// Adds `counter` to the one of its name, as for two parts of one whole.
    pub fn add(&mut self, counter: &Counter) {
        match self.counters.iter_mut().find(|c| c.name == counter.name) {
            Some(sum) => sum.add(counter),
            None => self.counters.push(counter.clone()),
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        other.counters.iter().for_each(|counter| self.add(counter));
    }

    /// The time to take rates over, if it is known and not zero.
    pub fn seconds(&self) -> Option<f64> {
        Some(self.length_ns.filter(|ns| *ns > 0)? as f64 / 1e9)
    }

    /// A sample of this subject with `counters`, which is the form that a capture holds.
    pub(super) fn sample(&self, basis: Basis, counters: Vec<Counter>) -> Sample {
        Sample {
            subject: self.subject.clone(),
            basis,
            details: self.details.clone(),
            counters,
            ..Sample::default()
        }
    }
}

/// Drops the cumulative blocks if there are interval ones, as both windows count the same calls.
pub fn drop_repeated_window(blocks: &mut Vec<Block>) {
    if (blocks.iter()).any(|it| it.subject.window == Some(Window::Interval)) {
        blocks.retain(|it| it.subject.window != Some(Window::Cumulative));
    }
}

impl Subject {
    /// For an entry in a table of jobs, the subject that stands for the whole table. The table's
    /// own block has no counters, and shows that the table was read even if it listed no job.
    pub fn job_table(&self) -> Option<Self> {
        let labels = match self.labels.get(UNATTRIBUTED) {
            Some(_) => self.labels.without(&[UNATTRIBUTED]),
            None if self.job.is_some() => self.labels.clone(),
            None => return None,
        };
        Some(Self {
            source: self.source.clone(),
            host: self.host.clone(),
            target: self.target.clone(),
            labels,
            ..Self::default()
        })
    }
}
