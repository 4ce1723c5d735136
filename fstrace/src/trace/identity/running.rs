//! The processes, jobs and users that are on the node now, whether or not they use a traced file
//! system. All of it comes from /proc, and needs no probes.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::job::{JobEvidence, JobVariables, SCHEDULER_VARIABLES, SluidNumbers};
use super::{Account, OwnerResolver, cgroup, older};
use crate::bounded;
use crate::kernel::procfs;
use crate::model::{Owner, Text};
use crate::trace::client::Clients;

const LIMIT: Duration = Duration::from_millis(400);
/// At most this many threads may be stuck reading environments. The rest stay free for cgroups.
const MOST_STUCK: usize = 8;

/// The processes whose environments are being read, so that a stuck one holds only one thread.
static READING: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// The processes that are in a job. Environments cost far more to read than cgroups, and are read
/// only if `job_variables`, the values of `--job-var`, is `Some`.
pub fn job_processes(job_variables: Option<Vec<String>>) -> Vec<Owner> {
    let own = job_variables.iter().flatten().map(String::as_str);
    let names: Vec<Text> = own.chain(SCHEDULER_VARIABLES).map(Text::from).collect();
    bounded::map(procfs::numbers("/proc"), LIMIT, move |pid| {
        let cgroup = cgroup::in_proc_file(&procfs::read(procfs::of_process(pid, "cgroup"))?);
        let mut owner = Owner {
            pid: Some(pid),
            ..Owner::default()
        };
        let mut evidence = JobEvidence {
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

fn variables(pid: u32, names: &[Text]) -> Option<JobVariables> {
    let reading = || READING.lock().unwrap_or_else(PoisonError::into_inner);
    if reading().len() >= MOST_STUCK || !reading().insert(pid) {
        return None;
    }
    let variables = older::variables(pid, names);
    reading().remove(&pid);
    variables
}

/// The pid of the process that has the thread `tid`. A first thread's id is the pid itself.
pub fn process_of(tid: u32) -> Option<u32> {
    procfs::Fields::read(procfs::of_process(tid, "status"))?.number("Tgid")
}

/// Every process, with its job. `job_variables` are those of `--job-var`.
pub fn running_owners(job_variables: &[String], clients: Clients) -> Vec<Owner> {
    let (mut resolver, pids) = (
        OwnerResolver::new(job_variables, clients),
        procfs::numbers("/proc"),
    );
    resolver.read_older(pids.clone());
    pids.into_iter().map(|pid| resolver.older(pid)).collect()
}

/// `None` if the node's directory of users gives no answer in time.
pub fn user_exists(name: &str) -> Option<bool> {
    let name = name.to_owned();
    bounded::run(Duration::from_secs(2), move || {
        Account::find(&name).is_some()
    })
}
