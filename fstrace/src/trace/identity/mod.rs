//! Who made each call: a session's owners, from when they are first needed until they retire.

mod accounts;
mod census;
mod cgroup;
mod job;
mod lustre;
mod lustre_owner;
mod older;
mod presence;
mod resolver;
mod users;

use std::collections::{HashMap, HashSet};

use fstrace_common::identity::{Process, owner};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

pub use self::accounts::Account;
pub use self::census::census;
pub use self::presence::{process_of, running_owners, user_exists};
pub use self::resolver::Resolver;
use super::journal::Journal;
use super::procfs;
use crate::kernel::Maps;
use crate::model::{Owner, OwnerId, Record, Text, Unattributed};
use crate::room;

pub struct Owners {
    pub resolver: Resolver,
    known: HashMap<Key, Known>,
    next_id: u64,
    retired: Vec<OwnerId>,
    /// The probes' ids of the processes that had a record but no pid at the last sweep.
    ended: HashSet<u64>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    /// The probes' id.
    Probed(u64),
    /// The pid of a process that was found blocked.
    Found(Option<u32>),
    /// All of a user's processes in a job.
    Job {
        job: Option<Text>,
        lustre_job: Option<Text>,
        why_not: Option<Unattributed>,
        uid: Option<u32>,
    },
}

struct Known {
    owner: Owner,
    recorded: bool,
    /// More is known of it than its record says.
    outdated: bool,
    /// It has been used, or its process seen alive, since the sweep before the last.
    wanted: bool,
}

impl Owners {
    pub fn new(resolver: Resolver) -> Self {
        Self {
            resolver,
            known: HashMap::new(),
            next_id: 1,
            retired: Vec::new(),
            ended: HashSet::new(),
        }
    }

    /// Takes in the owners that the probes have announced.
    pub fn collect(&mut self, maps: &mut Maps) {
        // In this order, as what an announcement refers to is noted before it is made.
        let announcements = maps.announcements.drain();
        self.resolver.collect(maps);
        for announcement in announcements {
            let key = Key::Probed(announcement.process.owner);
            let mut owner = self.resolver.announced(&announcement);
            match self.known.get_mut(&key) {
                // Its first announcement found no room, and it has been recorded without a name.
                Some(known) if known.owner.comm.is_none() => {
                    owner.id = known.owner.id;
                    (known.owner, known.outdated) = (owner, true);
                }
                _ => _ = self.entry(key, || owner),
            }
        }
        self.collect_lustre_jobs(maps);
    }

    /// Takes in the Lustre job ids that requests have carried, each as the job of the processes
    /// that have it.
    fn collect_lustre_jobs(&mut self, maps: &mut Maps) {
        for (id, name) in maps.lustre_jobs.drain(|_| true) {
            let name = procfs::text(procfs::until_nul(bytemuck::bytes_of(&name))).into();
            let all = self.known.values().map(|known| &known.owner);
            let shared = lustre_owner::of_processes(&name, all);
            let key = Key::Probed(id);
            // Another owner, since rows that are already written keep the job that they had.
            if let (Some(shared), Some(known)) = (&shared, self.known.get(&key))
                && !lustre_owner::is_same_job(shared, &known.owner)
            {
                self.retired
                    .extend(known.recorded.then_some(known.owner.id));
                self.known.remove(&key);
            }
            self.entry(key, || shared.unwrap_or_else(|| lustre_owner::alone(&name)));
        }
    }

    /// The owner that a probe has named, recorded before this returns.
    pub fn probed(&mut self, id: u64, journal: &mut Journal) -> OwnerId {
        self.entry(Key::Probed(id), || unannounced(id))
            .record(journal)
    }

    /// As [`Owners::probed`], but one owner for all of that user's processes in the job.
    pub fn job_of(&mut self, id: u64, journal: &mut Journal) -> OwnerId {
        let process = self.peek(id).clone();
        let Owner {
            job,
            lustre_job,
            unattributed,
            uid,
            ..
        } = process.clone();

        self.entry(
            Key::Job {
                job,
                lustre_job,
                why_not: unattributed,
                uid,
            },
            || process.whole_job(),
        )
        .record(journal)
    }

    /// The owner of a process that was found in /proc, recorded before this returns.
    pub fn found(&mut self, owner: &Owner, journal: &mut Journal) -> OwnerId {
        self.entry(Key::Found(owner.pid), || owner.clone())
            .record(journal)
    }

    /// The owner that a probe has named, without recording it.
    pub fn peek(&mut self, id: u64) -> &Owner {
        &self.entry(Key::Probed(id), || unannounced(id)).owner
    }

    fn entry(&mut self, key: Key, describe: impl FnOnce() -> Owner) -> &mut Known {
        let known = self.known.entry(key).or_insert_with(|| {
            let owner = Owner {
                id: OwnerId(self.next_id),
                ..describe()
            };
            self.next_id += 1;
            Known {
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
            .filter(|(key, _)| matches!(key, Key::Probed(id) if alive.contains(id)))
            .map(|(_, known)| known.owner.job.clone())
            .collect();
        self.known.retain(|key, known| {
            let is_alive = match key {
                Key::Probed(id) => alive.contains(id),
                Key::Job { job, .. } => jobs_alive.contains(job),
                Key::Found(_) => false,
            };
            let stays = std::mem::replace(&mut known.wanted, is_alive) || is_alive;
            self.retired
                .extend((!stays && known.recorded).then_some(known.owner.id));
            stays
        });
        room::give_back(&mut self.known);
        self.name_users();
    }

    /// A process may outlive by days the outage that kept its user's name from being looked up.
    fn name_users(&mut self) {
        for known in self.known.values_mut() {
            if let (Some(uid), None) = (known.owner.uid, &known.owner.user) {
                known.owner.user = self.resolver.user_name(uid);
                known.outdated |= known.owner.user.is_some();
            }
        }
    }

    /// The probes now and then miss a process's end, so its record is removed here a sweep later.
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

impl Known {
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
