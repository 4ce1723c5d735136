//! What /proc tells of processes that are older than the probes.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use fstrace_common::identity::{PIECE_BYTES, PIECES_PER_ROUND, ROUNDS, VARIABLE_VALUE_BYTES};

use super::cgroup::{self, CgroupJob};
use super::job::JobVariables;
use crate::bounded;
use crate::kernel::procfs;
use crate::model::Text;

/// Reading an environment waits for the process's memory lock, which a hung page fault holds.
const LIMIT: Duration = Duration::from_millis(400);

#[derive(Clone, Debug)]
pub struct OlderProcess {
    pub parent: u32,
    pub comm: Vec<u8>,
    pub uid: u32,
    pub gid: u32,
    pub is_kernel_thread: bool,
    pub cgroup: Option<CgroupJob>,
    /// The job's number, if this is a `slurmstepd`.
    pub stepd_job: Option<Text>,
    pub variables: Option<JobVariables>,
}

/// Reads the processes, keeping only the variables `names` of each one's environment.
pub fn read(pids: Vec<u32>, names: &[Text]) -> HashMap<u32, OlderProcess> {
    let mut processes: HashMap<_, _> = bounded::map(pids, LIMIT, |pid| Some((pid, outline(pid)?)))
        .into_iter()
        .collect();
    let users = processes
        .iter()
        .filter(|(_, it)| !it.is_kernel_thread)
        .map(|(pid, it)| (*pid, it.comm == b"slurmstepd"));
    let names = names.to_vec();
    let read_memory = move |(pid, is_stepd): (u32, bool)| {
        Some((
            pid,
            variables(pid, &names),
            is_stepd.then(|| stepd_job(pid)).flatten(),
        ))
    };
    for (pid, variables, stepd_job) in bounded::map(users.collect(), LIMIT, read_memory) {
        processes
            .entry(pid)
            .and_modify(|it| (it.variables, it.stepd_job) = (variables, stepd_job));
    }
    processes
}

fn outline(pid: u32) -> Option<OlderProcess> {
    const KERNEL_THREADS_PARENT: u32 = 2;
    let status = procfs::Fields::read(procfs::of_process(pid, "status"))?;
    let parent = status.number("PPid")?;
    let is_kernel_thread =
        status.get("VmSize").is_none() && [pid, parent].contains(&KERNEL_THREADS_PARENT);
    let mut comm = std::fs::read(procfs::of_process(pid, "comm")).ok()?;
    comm.pop();
    let cgroup = cgroup::in_proc_file(&procfs::read(procfs::of_process(pid, "cgroup"))?);
    let (uid, gid) = (status.number("Uid")?, status.number("Gid")?);
    Some(OlderProcess {
        parent,
        comm,
        uid,
        gid,
        is_kernel_thread,
        cgroup,
        stepd_job: None,
        variables: None,
    })
}

/// The job's number in a `slurmstepd`'s title, such as `slurmstepd: [4112.batch]`.
fn stepd_job(pid: u32) -> Option<Text> {
    let title = procfs::read(procfs::of_process(pid, "cmdline"))?;
    let (job, _) = title.strip_prefix("slurmstepd: [")?.split_once('.')?;
    job.parse::<u64>().is_ok().then(|| job.into())
}

pub fn variables(pid: u32, names: &[Text]) -> Option<JobVariables> {
    pick(
        std::fs::File::open(procfs::of_process(pid, "environ")).ok()?,
        names,
    )
}

/// Picks out the variables `names`. `None` for an environment larger than the probes would read.
fn pick(environment: impl Read, names: &[Text]) -> Option<JobVariables> {
    const MOST_BYTES: u64 = PIECE_BYTES as u64 * PIECES_PER_ROUND as u64 * ROUNDS;
    let mut reader = BufReader::with_capacity(64 * 1024, environment.take(MOST_BYTES));
    let mut variables = JobVariables {
        known: names.len(),
        values: Vec::new(),
    };
    let mut entry = Vec::new();
    while reader.read_until(0, &mut entry).ok()? > 0 {
        for name in names {
            if let Some([b'=', value @ ..]) =
                procfs::until_nul(&entry).strip_prefix(name.as_bytes())
            {
                // The last of a repeated name wins, as in the probes.
                variables.values.retain(|(it, _)| it != name);
                variables.values.push((
                    name.clone(),
                    value[..value.len().min(VARIABLE_VALUE_BYTES - 1)].to_vec(),
                ));
            }
        }
        entry.clear();
    }
    (reader.into_inner().limit() > 0).then_some(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_variables_are_kept() {
        let environment = b"TOKEN=secret\0MY_JOB=1\0JOB_NAME=2\0JOB=3=4\0";
        let kept = pick(&environment[..], &["JOB".into()]).unwrap();
        assert_eq!(kept.values, [("JOB".into(), b"3=4".to_vec())]);
        assert_eq!(pick(std::io::repeat(b'x'), &["JOB".into()]), None);
    }
}
