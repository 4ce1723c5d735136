//! Whether the processes, jobs and users that a filter names exist on this node.

use std::time::Duration;

use super::{Account, Resolver};
use crate::bounded;
use crate::model::Owner;
use crate::trace::procfs;

/// The process that has a thread with this id. A process's first thread has the process's own.
pub fn process_of(tid: u32) -> Option<u32> {
    procfs::Fields::read(procfs::of_process(tid, "status"))?.number("Tgid")
}

/// Every process, with its job. `job_variables` are those of `--job-var`.
pub fn running_owners(job_variables: &[String]) -> Vec<Owner> {
    let (mut resolver, pids) = (Resolver::new(job_variables), procfs::numbers("/proc"));
    resolver.read_older(pids.clone());
    pids.into_iter().map(|pid| resolver.older(pid)).collect()
}

/// Nothing if the node's directory of users gives no answer in time.
pub fn user_exists(name: &str) -> Option<bool> {
    let name = name.to_owned();
    bounded::run(Duration::from_secs(2), move || {
        Account::find(&name).is_some()
    })
}
