//! Which jobs have a process on the node now, whether or not it uses a traced file system.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::job::{Evidence, SCHEDULER_VARIABLES, SluidNumbers, Variables};
use super::{cgroup, older};
use crate::bounded;
use crate::model::{Owner, Text};
use crate::trace::procfs;

const LIMIT: Duration = Duration::from_millis(400);
/// A hang may hold this many of the threads that the tracer needs too.
const MOST_STUCK: usize = 8;

/// The processes whose environments are being read.
static READING: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// The processes that are in a job. Environments cost far more to read than cgroups, and are read
/// only if `job_variables` is given, which are those of `--job-var`.
pub fn census(job_variables: Option<Vec<String>>) -> Vec<Owner> {
    let own = job_variables.iter().flatten().map(String::as_str);
    let names: Vec<Text> = own.chain(SCHEDULER_VARIABLES).map(Text::from).collect();
    bounded::map(procfs::numbers("/proc"), LIMIT, move |pid| {
        let cgroup = cgroup::in_proc_file(&procfs::read(procfs::of_process(pid, "cgroup"))?);
        let mut owner = Owner {
            pid: Some(pid),
            ..Owner::default()
        };
        let mut evidence = Evidence {
            cgroup,
            cgroup_unknown: false,
            variables: None,
        };
        if evidence.cgroup.is_none() && job_variables.is_some() {
            evidence.variables = variables(pid, &names);
        }
        let named = job_variables.as_deref().unwrap_or_default();
        evidence.attribute(&mut owner, named, &mut SluidNumbers::default());
        owner.job.as_ref()?;
        if !owner.is_vouched_for() {
            owner.uid = procfs::Fields::read(procfs::of_process(pid, "status"))?.number("Uid");
        }
        Some(owner)
    })
}

fn variables(pid: u32, names: &[Text]) -> Option<Variables> {
    let reading = || READING.lock().unwrap_or_else(PoisonError::into_inner);
    if reading().len() >= MOST_STUCK || !reading().insert(pid) {
        return None;
    }
    let variables = older::variables(pid, names);
    reading().remove(&pid);
    variables
}
