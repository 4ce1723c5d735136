//! What a parser yields: one subject's counters, whole.

use super::input::Input;
use crate::model::{Counter, Labels, Subject};

/// The names of the formats that other modules tell apart.
pub mod source {
    pub const JOB_STATS: &str = "lustre.job_stats";
    pub const LLITE: &str = "lustre.llite";
    pub const LNET: &str = "lustre.lnet";
    pub const SETTINGS: &str = "lustre.settings";
    pub const CEPH_DEBUGFS: &str = "ceph.debugfs";
    pub const CEPH_PERF_STATS: &str = "ceph.perf_stats";
    pub const CEPH_PERF_DUMP: &str = "ceph.perf_dump";
    pub const CEPH_COUNTER_DUMP: &str = "ceph.counter_dump";
    pub const GLUSTER_PROFILE: &str = "gluster.profile";
    pub const GLUSTER_TOP: &str = "gluster.top";
    pub const GLUSTER_META: &str = "gluster.meta";
    pub const GLUSTER_DUMP: &str = "gluster.dump";
    pub const MMPERFMON: &str = "gpfs.mmperfmon";
}

/// The label that says why counters of job_stats belong to no job.
pub const UNATTRIBUTED: &str = "unattributed";

/// The label of the entry that sums the jobs which `--top` left out. It tells their number.
pub const REMAINDER: &str = "remainder";

/// The label that names the file or task of counters which others have the same subject as.
pub const INPUT: &str = "input";

/// The label that numbers counters which nothing else tells apart, from 2.
pub const PART: &str = "part";

/// The counters of one subject at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub subject: Subject,
    /// Labels that describe the subject without naming it, and so may change.
    pub details: Labels,
    pub counters: Vec<Counter>,
    /// In a series: the wall time at which its bucket ends.
    pub time_ns: Option<u64>,
    /// How much time the counters cover.
    pub length_ns: Option<u64>,
    /// When they last started from zero, by the source's own clock.
    pub started_ns: Option<u64>,
    /// When they were read, by that clock.
    pub read_ns: Option<u64>,
    /// Some could not be read, so a counter that is absent need not be zero.
    pub partial: bool,
    /// Where it was saved, by which `--since` finds its counterpart.
    pub input: Option<Input>,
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
}

impl Subject {
    /// For an entry of job_stats, the subject that stands for its whole file. That one has no
    /// counters, and tells that the file was read even if it listed no job.
    pub fn job_table(&self) -> Option<Self> {
        let is_entry = self.job.is_some() || self.labels.get(UNATTRIBUTED).is_some();
        is_entry.then(|| Self {
            source: self.source.clone(),
            host: self.host.clone(),
            target: self.target.clone(),
            job: None,
            window: None,
            labels: match self.labels.get(UNATTRIBUTED) {
                Some(_) => self.labels.iter().filter(|l| l.0 != UNATTRIBUTED).collect(),
                None => self.labels.clone(),
            },
        })
    }
}
