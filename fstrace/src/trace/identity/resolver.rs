//! Turns what the probes noted of a process, or what /proc tells, into an owner.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fstrace_common::identity::{
    ANCESTORS, Announcement, CgroupPath, Environment, Process, VARIABLES, cgroup, environment,
    owner,
};

use super::cgroup::CgroupJob;
use super::client_job::{CallingThread, JobId, JobIdRule, JobVariable};
use super::job::{JobEvidence, JobVariables, SCHEDULER_VARIABLES, SluidNumbers};
use super::older::{self, OlderProcess};
use super::pods::PodNames;
use super::users::UserNames;
use crate::kernel::procfs::{self, until_nul};
use crate::kernel::{Maps, monotonic_ns};
use crate::model::{JobSource, Owner, Text, Unattributed};
use crate::room;
use crate::trace::client::Clients;
use crate::trace::journal::Journal;

pub struct OwnerResolver {
    /// The variables that are looked for, in the order of their slots.
    names: Vec<Text>,
    /// The variables that `--job-var` names.
    job_variables: Vec<String>,
    /// The rule of the first client that has job ids, as an owner has room for only one such id.
    client_ids: Option<Box<dyn JobIdRule>>,
    older: HashMap<u32, OlderProcess>,
    older_read_ns: u64,
    environments: RecentlyUsed<JobVariables>,
    /// Only the cgroups that name a job.
    cgroups: RecentlyUsed<CgroupJob>,
    sluids: SluidNumbers,
    pods: PodNames,
    users: UserNames,
}

impl OwnerResolver {
    pub fn new(job_variables: &[String], clients: Clients) -> Self {
        let mut resolver = Self {
            names: Vec::new(),
            job_variables: job_variables.to_vec(),
            client_ids: clients.iter().find_map(|it| it.job_ids).map(|read| read()),
            older: HashMap::new(),
            older_read_ns: 0,
            environments: RecentlyUsed::default(),
            cgroups: RecentlyUsed::default(),
            sluids: SluidNumbers::default(),
            pods: PodNames::default(),
            users: UserNames::new(),
        };
        let of_client = resolver.client_variable().map(str::to_owned);
        for name in SCHEDULER_VARIABLES
            .into_iter()
            .chain(job_variables.iter().chain(&of_client).map(String::as_str))
        {
            if resolver.slot(name).is_none() {
                resolver.names.push(name.into());
            }
        }
        resolver
    }

    /// Tells the probes which variables to look for.
    pub fn install(&self, maps: &mut Maps) -> Result<()> {
        ensure!(
            self.names.len() <= VARIABLES,
            "there are too many job variables"
        );
        for (slot, name) in (0..).zip(&self.names) {
            maps.want_variable(name, slot)
                .with_context(|| format!("cannot look for {name}"))?;
        }
        Ok(())
    }

    /// Reads the processes that the probes did not see begin.
    pub fn read_older(&mut self, pids: Vec<u32>) {
        self.older = older::read(pids, &self.names);
        self.older_read_ns = monotonic_ns();
        for process in self.older.values() {
            if let Some(found) = process.cgroup.as_ref().filter(|found| found.is_sluid) {
                self.sluids
                    .learn(&found.job.id, || process.stepd_job.clone());
            }
        }
    }

    /// Notices when a client's module is loaded or its job id settings change, and has the probes
    /// look for the variable that it uses.
    pub fn follow_client_ids(&mut self, maps: &mut Maps, journal: &mut Journal) {
        if let Some(warning) = self.client_ids.as_mut().and_then(|it| it.refresh()) {
            journal.warn(warning.to_owned());
        }
        if let Some(name) = self
            .client_variable()
            .filter(|name| self.slot(name).is_none())
            .map(Text::from)
            && self.names.len() < VARIABLES
            && maps.want_variable(&name, self.names.len() as u32).is_ok()
        {
            self.names.push(name);
        }
    }

    /// Takes over the environments and cgroups that the probes have noted.
    pub fn collect(&mut self, maps: &mut Maps) {
        for (key, environment) in maps.environments.drain(|_| true) {
            let variables = self.variables(&environment);
            self.environments.insert(key, variables);
        }
        for (key, path) in maps.cgroups.drain(|_| true) {
            if let Some(found) = job_of(&path) {
                self.cgroups.insert(key, found);
            }
        }
    }

    /// Forgets what none of the `live` processes has any more.
    pub fn sweep(&mut self, live: &[Process]) {
        self.environments
            .sweep(&live.iter().map(|it| it.environment).collect());
        self.cgroups
            .sweep(&live.iter().flat_map(|it| it.cgroups).collect());
    }

    pub fn announced(&mut self, announcement: &Announcement) -> Owner {
        const KERNEL_THREAD: u64 = 0x0020_0000;
        let Announcement {
            process,
            born_ns,
            comm,
            uid,
            ..
        } = announcement;
        let pid = owner::pid(process.owner);
        let mut owner = Owner {
            pid,
            born_ns: Some(*born_ns),
            ..self.named(until_nul(comm), *uid)
        };
        if announcement.flags & KERNEL_THREAD != 0 {
            return Owner {
                unattributed: Some(Unattributed::Background),
                ..owner
            };
        }
        // A process born after /proc was read may have reused an older one's pid. It lacks a record
        // in the probes only if they had no room for one.
        let older = |it: u32| {
            self.older
                .get(&it)
                .filter(|_| Some(it) != pid || *born_ns < self.older_read_ns)
        };
        let variables = match environment::older_pid(process.environment) {
            Some(pid) => older(pid).and_then(|older| older.variables.clone()),
            None => self.environments.get(process.environment).cloned(),
        };
        let evidence = if process.cgroups[0] == cgroup::NONE {
            let older = pid.and_then(older);
            JobEvidence {
                cgroup: older.and_then(|it| it.cgroup.clone()),
                cgroup_unknown: older.is_none(),
                variables,
            }
        } else {
            let cgroup = process
                .cgroups
                .iter()
                .find_map(|key| self.cgroups.get(*key))
                .cloned();
            JobEvidence {
                cgroup,
                cgroup_unknown: process.cgroups.contains(&cgroup::UNKNOWN),
                variables,
            }
        };
        owner.ancestors = ancestors(process);
        let Announcement {
            thread_comm,
            tid,
            fsuid,
            fsgid,
            ..
        } = *announcement;
        let caller = CallingThread {
            comm: until_nul(&thread_comm),
            tid,
            fsuid,
            fsgid,
            variable: JobVariable::Unknown,
        };
        self.attributed(owner, &evidence, caller)
    }

    /// The owner of a process that [`OwnerResolver::read_older`] has read.
    pub fn older(&mut self, pid: u32) -> Owner {
        self.of_proc(pid, self.older.get(&pid).cloned(), Vec::new())
    }

    /// The owners of processes that no probe may have announced, as /proc has them now.
    pub fn read_now(&mut self, pids: Vec<u32>, maps: &Maps) -> HashMap<u32, Owner> {
        let mut read = older::read(pids.clone(), &self.names);
        let owner = |pid| {
            let process = maps.processes.get(&pid);
            let ancestors = process.as_ref().map(ancestors).unwrap_or_default();
            (pid, self.of_proc(pid, read.remove(&pid), ancestors))
        };
        pids.into_iter().map(owner).collect()
    }

    fn of_proc(&mut self, pid: u32, process: Option<OlderProcess>, ancestors: Vec<u32>) -> Owner {
        let Some(process) = process else {
            return Owner {
                pid: Some(pid),
                unattributed: Some(Unattributed::Unknown),
                ..Owner::default()
            };
        };
        let owner = Owner {
            pid: Some(pid),
            ancestors,
            ..self.named(&process.comm, process.uid)
        };
        if process.is_kernel_thread {
            return Owner {
                unattributed: Some(Unattributed::Background),
                ..owner
            };
        }
        let evidence = JobEvidence {
            cgroup: process.cgroup,
            cgroup_unknown: false,
            variables: process.variables,
        };
        let (fsuid, fsgid) = (process.uid, process.gid);
        let caller = CallingThread {
            comm: &process.comm,
            tid: pid,
            fsuid,
            fsgid,
            variable: JobVariable::Unknown,
        };
        self.attributed(owner, &evidence, caller)
    }

    /// Completes the owner of a user's process with its older ancestors and its job.
    fn attributed(
        &mut self,
        mut owner: Owner,
        evidence: &JobEvidence,
        caller: CallingThread,
    ) -> Owner {
        self.add_older_ancestors(&mut owner);
        evidence.attribute(&mut owner, &self.job_variables, &mut self.sluids);
        self.pods.name(&mut owner);
        self.add_client_job(&mut owner, caller, evidence.variables.as_ref());
        owner
    }

    pub fn user_name(&mut self, uid: u32) -> Option<Text> {
        self.users.get(uid, Instant::now())
    }

    fn named(&mut self, comm: &[u8], uid: u32) -> Owner {
        Owner {
            comm: Some(procfs::text(comm).into()),
            uid: Some(uid),
            user: self.user_name(uid),
            ..Owner::default()
        }
    }

    fn add_older_ancestors(&self, owner: &mut Owner) {
        // A chain that is full has already lost its oldest ancestors, so nothing can be joined to
        // it.
        let Some(oldest) = owner
            .ancestors
            .last()
            .copied()
            .or(owner.pid)
            .filter(|_| owner.ancestors.len() < ANCESTORS)
        else {
            return;
        };
        let parent = |pid: &u32| {
            self.older
                .get(pid)
                .map(|it| it.parent)
                .filter(|parent| *parent != 0)
        };
        owner
            .ancestors
            .extend(std::iter::successors(parent(&oldest), parent).take(ANCESTORS));
    }

    fn add_client_job(
        &self,
        owner: &mut Owner,
        caller: CallingThread,
        variables: Option<&JobVariables>,
    ) {
        let Some(rule) = &self.client_ids else { return };
        let variable = self.client_variable().zip(variables).map_or(
            JobVariable::Unknown,
            |(name, variables)| match variables.bytes(name) {
                Some(value) => JobVariable::Set(value),
                None if self.slot(name).is_some_and(|slot| slot < variables.known) => {
                    JobVariable::Unset
                }
                None => JobVariable::Unknown,
            },
        );
        let id = rule.job_id(&CallingThread { variable, ..caller });
        if let JobId::Known(id) = &id {
            owner.lustre_job = Some(procfs::text(id).into());
        }
        match (owner.unattributed, id) {
            (Some(Unattributed::NoJob), JobId::Known(_)) => {
                owner.job.clone_from(&owner.lustre_job);
                (owner.job_source, owner.unattributed) = (Some(JobSource::Lustre), None);
            }
            (Some(_), JobId::Unknown) => owner.unattributed = Some(Unattributed::Unknown),
            _ => {}
        }
    }

    fn client_variable(&self) -> Option<&str> {
        self.client_ids.as_ref()?.variable()
    }

    fn slot(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|it| it == name)
    }

    fn variables(&self, environment: &Environment) -> JobVariables {
        let values = self
            .names
            .iter()
            .zip(&environment.values)
            .filter(|(_, value)| value[0] != 0);
        let values = values
            .map(|(name, value)| (name.clone(), until_nul(value).to_vec()))
            .collect();
        JobVariables {
            known: environment.known as usize,
            values,
        }
    }
}

fn ancestors(process: &Process) -> Vec<u32> {
    let chain = process.ancestors.into_iter();
    chain.take_while(|pid| *pid != 0).collect()
}

fn job_of(path: &CgroupPath) -> Option<CgroupJob> {
    let names: Vec<_> = path
        .names
        .iter()
        .rev()
        .map(|name| procfs::text(until_nul(name)))
        .collect();
    super::cgroup::in_path(&names.iter().map(String::as_str).collect::<Vec<_>>())
}

/// A table whose entries go when two sweeps in a row find them unused. One sweep would not do: a
/// process may have exited while its announcement is still queued.
struct RecentlyUsed<T>(HashMap<u64, (T, bool)>);

impl<T> Default for RecentlyUsed<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> RecentlyUsed<T> {
    fn insert(&mut self, key: u64, value: T) {
        self.0.insert(key, (value, true));
    }

    fn get(&self, key: u64) -> Option<&T> {
        self.0.get(&key).map(|(value, _)| value)
    }

    fn sweep(&mut self, used: &HashSet<u64>) {
        self.0.retain(|key, (_, was_used)| {
            std::mem::replace(was_used, used.contains(key)) || *was_used
        });
        room::give_back(&mut self.0);
    }
}
