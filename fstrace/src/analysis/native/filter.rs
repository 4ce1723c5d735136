//! Takes the filters of a command, and tells which native counters pass them.

use crate::fs::{counters::rules, sources::comparisons};
use crate::model::{Filter, Subject};

impl Filter {
    /// Whether the counters of `subject` pass the filters of job, file system, target and host.
    pub fn admits_subject(&self, subject: &Subject) -> bool {
        let is_table = rules().of(&subject.source).jobs.is_some() && subject.job_table().is_none();
        let has_job = subject.job.iter().any(|job| self.jobs.contains(job));
        (self.jobs.is_empty() || has_job || is_table) && self.admits_place(subject)
    }

    /// Whether `subject` passes the filters of file system, target and host.
    pub(super) fn admits_place(&self, subject: &Subject) -> bool {
        let fs = subject.source.split('.').next().unwrap_or_default();
        let target = subject.target.as_deref();
        let server = comparisons().find_map(|(_, it)| (it.server_of_device)(target?));
        (self.file_systems.is_empty() || self.file_systems.iter().any(|f| f.name() == fs))
            && (self.admits_target(target) || self.admits_target(server))
            && self.admits_host(subject.host.as_deref().unwrap_or_default())
    }

    /// `--op write` stands for `WRITE`, `write_bytes` and `ost_write` too.
    pub fn admits_counter(&self, name: &str) -> bool {
        let ops = self.ops.named();
        if ops.is_empty() {
            return true;
        }
        let mut known = comparisons().flat_map(|(_, it)| it.counter_operations);
        let name = known
            .find(|(counter, _)| *counter == name)
            .map_or(name, |(_, op)| op);
        let names =
            |op: &str| name.eq_ignore_ascii_case(op) || name.split('_').any(|part| part == op);
        ops.iter().any(|op| names(op.as_str()))
    }
}
