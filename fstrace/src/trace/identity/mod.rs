//! Who made each call. Takes the probes' ids of processes, and gives owners: a process or job with
//! its user. Each is recorded when first needed, and retired once it has gone.

mod accounts;
mod cgroup;
pub mod client_job;
mod job;
mod older;
mod pods;
mod resolver;
mod running;
mod users;

use std::collections::{HashMap, HashSet};

use fstrace_common::identity::{Process, owner};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

pub use self::accounts::Account;
use super::journal::Journal;
use crate::kernel::{Maps, procfs};
use crate::model::{Owner, OwnerId, Record, Text, Unattributed};
use crate::room;

pub use self::resolver::OwnerResolver;
pub use self::running::{job_processes, process_of, running_owners, user_exists};

pub struct Owners {
    pub resolver: OwnerResolver,
    known: HashMap<OwnerKey, KnownOwner>,
    next_id: u64,
    retired: Vec<OwnerId>,
    /// The probes' ids of the processes that still had a record at the last sweep, but no longer
    /// existed.
    ended: HashSet<u64>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum OwnerKey {
    /// The probes' id.
    Probed(u64),
    /// The pid of a process that was found blocked.
    Found(Option<u32>),
    Job(JobIdentity),
}

/// Stands for all of a user's processes in a job.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct JobIdentity {
    job: Option<Text>,
    lustre_job: Option<Text>,
    why_not: Option<Unattributed>,
    uid: Option<u32>,
}

impl JobIdentity {
    pub fn of(owner: &Owner) -> Self {
        Self {
            job: owner.job.clone(),
            lustre_job: owner.lustre_job.clone(),
            why_not: owner.unattributed,
            uid: owner.uid,
        }
    }
}

struct KnownOwner {
    owner: Owner,
    recorded: bool,
    /// More is known of the owner than was last recorded.
    outdated: bool,
    /// The owner has been used since the last sweep, or was alive at that sweep.
    wanted: bool,
}

impl Owners {
    pub fn new(resolver: OwnerResolver) -> Self {
        Self {
            resolver,
            known: HashMap::new(),
            next_id: 1,
            retired: Vec::new(),
            ended: HashSet::new(),
        }
    }

    /// Takes in the owners that the probes have announced, and gives the probes' ids of them.
    pub fn collect(&mut self, maps: &mut Maps) -> Vec<u64> {
        // Announcements first: the probes note an environment or cgroup before the announcement
        // that refers to it.
        let announcements = maps.announcements.drain();
        self.resolver.collect(maps);
        for announcement in &announcements {
            let key = OwnerKey::Probed(announcement.process.owner);
            let mut owner = self.resolver.announced(announcement);
            match self.known.get_mut(&key) {
                // The process's first announcement found no room, so it was recorded without a
                // name.
                Some(known) if known.owner.comm.is_none() => {
                    owner.id = known.owner.id;
                    (known.owner, known.outdated) = (owner, true);
                }
                _ => _ = self.entry(key, || owner),
            }
        }
        self.collect_request_jobs(maps);
        announcements.iter().map(|it| it.process.owner).collect()
    }

    /// Takes in the job ids that requests have carried, each as the job of the processes
    /// that have it.
    fn collect_request_jobs(&mut self, maps: &mut Maps) {
        for (id, name) in maps.request_jobs.drain(|_| true) {
            let name = procfs::text(procfs::until_nul(bytemuck::bytes_of(&name))).into();
            let all = self.known.values().map(|known| &known.owner);
            let shared = client_job::of_processes(&name, all);
            let key = OwnerKey::Probed(id);
            // The id becomes a new owner, since rows that are already written keep the job that
            // they had.
            if let (Some(shared), Some(known)) = (&shared, self.known.get(&key))
                && !client_job::is_same_job(shared, &known.owner)
            {
                self.retired
                    .extend(known.recorded.then_some(known.owner.id));
                self.known.remove(&key);
            }
            self.entry(key, || shared.unwrap_or_else(|| client_job::alone(&name)));
        }
    }

    /// The owner that a probe has named, recorded before this returns.
    pub fn probed(&mut self, id: u64, journal: &mut Journal) -> OwnerId {
        self.entry(OwnerKey::Probed(id), || unannounced(id))
            .record(journal)
    }

    /// Like [`Owners::probed`], but gives one owner for all of the user's processes in the job.
    pub fn job_of(&mut self, id: u64, journal: &mut Journal) -> OwnerId {
        let process = self.peek(id).clone();
        self.whole_job(&process, journal)
    }

    /// Like [`Owners::job_of`], for a process that is already described.
    pub fn whole_job(&mut self, process: &Owner, journal: &mut Journal) -> OwnerId {
        self.entry(OwnerKey::Job(JobIdentity::of(process)), || {
            process.whole_job()
        })
        .record(journal)
    }

    /// The process with this id of the probes, from its announcement until it is retired.
    pub fn announced(&self, id: u64) -> Option<&Owner> {
        let owner = &self.known.get(&OwnerKey::Probed(id))?.owner;
        (owner.pid.is_some() && owner.comm.is_some()).then_some(owner)
    }

    /// Whether the process with this id of the probes is in the journal.
    pub fn is_recorded(&self, id: u64) -> bool {
        (self.known.get(&OwnerKey::Probed(id))).is_some_and(|known| known.recorded)
    }

    /// The owner of a process that was found in /proc, recorded before this returns.
    pub fn found(&mut self, owner: &Owner, journal: &mut Journal) -> OwnerId {
        self.entry(OwnerKey::Found(owner.pid), || owner.clone())
            .record(journal)
    }

    /// The owner that a probe has named, without recording it.
    pub fn peek(&mut self, id: u64) -> &Owner {
        &self.entry(OwnerKey::Probed(id), || unannounced(id)).owner
    }

    fn entry(&mut self, key: OwnerKey, describe: impl FnOnce() -> Owner) -> &mut KnownOwner {
        let known = self.known.entry(key).or_insert_with(|| {
            let owner = Owner {
                id: OwnerId(self.next_id),
                ..describe()
            };
            self.next_id += 1;
            KnownOwner {
                owner,
                recorded: false,
                outdated: false,
                wanted: true,
            }
        });
        known.wanted = true;
        known
    }

    /// Retires the owners that are gone and have not been used since the last sweep.
    pub fn sweep(&mut self, maps: &mut Maps) {
        let processes = self.live_processes(maps);
        self.resolver.sweep(&processes);
        // A request may wait for longer than its process lives.
        let requests = maps.requests.entries().into_iter();
        let alive: HashSet<u64> = (processes.iter().map(|process| process.owner))
            .chain(requests.map(|(_, request)| request.call.owner))
            .collect();
        let jobs_alive: HashSet<Option<Text>> = (self.known.iter())
            .filter(|(key, _)| matches!(key, OwnerKey::Probed(id) if alive.contains(id)))
            .map(|(_, known)| known.owner.job.clone())
            .collect();
        self.known.retain(|key, known| {
            let is_alive = match key {
                OwnerKey::Probed(id) => alive.contains(id),
                OwnerKey::Job(key) => jobs_alive.contains(&key.job),
                OwnerKey::Found(_) => false,
            };
            let stays = std::mem::replace(&mut known.wanted, is_alive) || is_alive;
            self.retired
                .extend((!stays && known.recorded).then_some(known.owner.id));
            stays
        });
        room::give_back(&mut self.known);
        self.name_users();
    }

    /// Looks up the users' names that are still missing. A process may outlive by days the outage
    /// that made the first look-up fail.
    fn name_users(&mut self) {
        for known in self.known.values_mut() {
            if let (Some(uid), None) = (known.owner.uid, &known.owner.user) {
                known.owner.user = self.resolver.user_name(uid);
                known.outdated |= known.owner.user.is_some();
            }
        }
    }

    /// The processes in the probes' table. The probes now and then miss a process's end, so a
    /// record is removed here once two sweeps have found its process gone.
    fn live_processes(&mut self, maps: &mut Maps) -> Vec<Process> {
        let ended_before = std::mem::take(&mut self.ended);
        let mut live = Vec::new();
        for (pid, process) in maps.processes.entries() {
            let has_ended = kill(Pid::from_raw(pid as i32), None) == Err(Errno::ESRCH);
            if has_ended && ended_before.contains(&process.owner) {
                maps.processes.remove(&pid);
                continue;
            }
            self.ended.extend(has_ended.then_some(process.owner));
            live.push(process);
        }
        live
    }

    pub fn take_retired(&mut self) -> Vec<OwnerId> {
        std::mem::take(&mut self.retired)
    }
}

impl KnownOwner {
    fn record(&mut self, journal: &mut Journal) -> OwnerId {
        let is_outdated = std::mem::take(&mut self.outdated);
        if !std::mem::replace(&mut self.recorded, true) || is_outdated {
            journal.add(Record::Owner(self.owner.clone()));
        }
        self.owner.id
    }
}

fn unannounced(id: u64) -> Owner {
    let why = match id {
        owner::BACKGROUND => Unattributed::Background,
        owner::OVERFLOW => Unattributed::Overflow,
        _ => Unattributed::Unknown,
    };
    Owner {
        pid: owner::pid(id),
        unattributed: Some(why),
        ..Owner::default()
    }
}
