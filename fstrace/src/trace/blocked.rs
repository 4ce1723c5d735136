//! Completes the running calls with the servers and paths that only /proc and the clients' files
//! know, and remembers those until the calls have ended.

use std::collections::{HashMap, HashSet};

use super::mounts::Mounts;
use super::outstanding::{self, Outstanding, ServerKind};
use super::silence::{Awaits, Silences, Suspect, Wait};
use super::stalled::{self, Sleeps};
use crate::kernel::monotonic_ns;
use crate::model::{FileSystem, InFlight, Layer, Mount, Text};

/// Younger calls are not worth reading files for.
pub const BLOCKED_NS: u64 = 500_000_000;
/// Without a blocked call, only the metadata servers are read, and no more often than this.
const READ_EVERY_NS: u64 = 900_000_000;

#[derive(Default)]
pub struct Blocked {
    silences: Silences,
    read_ns: u64,
    /// Of the calls that were blocked at the last look, and at the one before: a call may end
    /// between the draining of the slow calls and a look.
    notes: [HashMap<CallId, Note>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallId {
    pub tid: u32,
    pub start_ns: u64,
}

/// What was found out about a call while it was blocked.
#[derive(Clone, Default)]
pub struct Note {
    pub target: Option<Text>,
    /// That of its system call, where the probes know none or only a part.
    pub path: Option<String>,
    path_was_read: bool,
    suspect: Option<Suspect>,
    sleeps: Option<Sleeps>,
    /// What it can be waiting for, once its stack has been read.
    awaits: Option<Awaits>,
}

struct Entry<'a> {
    id: CallId,
    note: Note,
    call: &'a mut InFlight,
    /// It makes no progress. A long call on healthy servers does.
    is_still: bool,
}

impl Blocked {
    /// Reads the servers of every kind if `has_blocked_calls`, of which a node may have hundreds.
    pub fn read_servers(&mut self, has_blocked_calls: bool, mounts: &Mounts) {
        let now_ns = monotonic_ns();
        if !has_blocked_calls && now_ns - self.read_ns < READ_EVERY_NS {
            return;
        }
        let lists_servers = |fs: &FileSystem| *fs != crate::fs::gluster::GLUSTER;
        let kinds: &[_] = match has_blocked_calls {
            _ if !mounts.file_systems().iter().any(lists_servers) => &[],
            true => &ServerKind::ALL,
            false => &[ServerKind::Metadata],
        };
        let reading = outstanding::read(kinds);
        self.silences.observe(kinds, reading, now_ns);
        self.read_ns = now_ns;
    }

    pub fn has_silent_server(&self) -> bool {
        self.silences.any()
    }

    pub fn note_of(&self, call: CallId) -> Option<&Note> {
        self.notes.iter().find_map(|notes| notes.get(&call))
    }

    /// The first `timed` calls are the probes', and the others were found on stacks. Ages are as
    /// of `end_ns`.
    pub fn complete(
        &mut self,
        calls: &mut [InFlight],
        timed: usize,
        end_ns: u64,
        paths: bool,
        mounts: &Mounts,
    ) {
        let mut blocked = Vec::new();
        for (index, call) in calls.iter_mut().enumerate() {
            let Some(tid) = call.tid.filter(|_| call.layer != Layer::Rpc) else {
                continue;
            };
            if index >= timed || call.age_ns >= BLOCKED_NS {
                let start_ns = end_ns - call.age_ns;
                let id = CallId { tid, start_ns };
                blocked.push(Entry {
                    id,
                    note: self.note_of(id).cloned().unwrap_or_default(),
                    is_still: index >= timed || call.layer == Layer::Aio,
                    call,
                });
            }
        }
        if paths {
            add_paths(&mut blocked, mounts);
        }
        self.add_servers(&mut blocked, mounts);
        let notes = blocked.into_iter().map(|entry| (entry.id, entry.note));
        self.notes = [notes.collect(), std::mem::take(&mut self.notes[0])];
    }

    /// A thread is looked at only until its call has named a server.
    fn add_servers(&self, blocked: &mut [Entry], mounts: &Mounts) {
        let all: Vec<_> = mounts.live().map(|(_, known)| &known.mount).collect();
        let mut unnamed = Vec::new();
        for entry in blocked.iter_mut().filter(|it| it.call.target.is_none()) {
            let Some(&mount) = all.iter().find(|it| Some(it.id) == entry.call.mount) else {
                continue;
            };
            let wait = entry.wait(mount);
            let renew = |it| (self.silences).renew(it, &wait, |server| serves(server, mount, &all));
            entry.note.suspect = entry.note.suspect.take().and_then(renew);
            if entry.note.suspect.is_none() && wait.awaits != Awaits::NoServer {
                unnamed.push((entry, mount));
            }
        }

        let unsure = unnamed.iter().filter(|(entry, _)| !entry.is_still);
        let sleeps = stalled::sleeps(unsure.map(|(entry, _)| entry.id.tid).collect());
        for (entry, _) in unnamed.iter_mut().filter(|(entry, _)| !entry.is_still) {
            let now = sleeps.get(&entry.id.tid).copied();
            let both = now.zip(std::mem::replace(&mut entry.note.sleeps, now));
            entry.is_still = both.is_some_and(|(now, earlier)| now.is_still_since(earlier));
            entry.note.awaits = entry.note.awaits.filter(|_| entry.is_still);
        }
        unnamed.retain(|(entry, _)| entry.is_still && self.silences.any());

        // The thread that submitted an asynchronous call has gone on.
        let unread = (unnamed.iter().map(|(entry, _)| entry))
            .filter(|entry| entry.note.awaits.is_none() && entry.call.layer != Layer::Aio);
        let by_stack = stalled::awaited(unread.map(|entry| entry.id.tid).collect());
        for (entry, mount) in unnamed {
            let mut wait = entry.wait(mount);
            if entry.call.layer != Layer::Aio {
                wait.awaits = wait.awaits.narrowed(by_stack.get(&entry.id.tid).copied());
            }
            entry.note.awaits = Some(wait.awaits);
            entry.note.suspect = (self.silences).awaited(&wait, |it| serves(it, mount, &all));
        }

        for Entry { note, call, .. } in blocked {
            let suspect = note.suspect.as_ref().map(|it| it.target.clone());
            call.target = call.target.take().or(suspect);
            note.target.clone_from(&call.target);
        }
    }
}

impl Entry<'_> {
    fn wait(&self, mount: &Mount) -> Wait {
        let by_operation = || Awaits::of(mount.fs, self.call.layer, &self.call.op);
        Wait {
            start_ns: self.id.start_ns,
            awaits: self.note.awaits.unwrap_or_else(by_operation),
        }
    }
}

/// Where a mount's client is not known, it must be the only one.
fn serves(server: &Outstanding, mount: &Mount, all: &[&Mount]) -> bool {
    let is_alone = || all.iter().filter(|it| it.fs == mount.fs).count() == 1;
    server.fs == mount.fs
        && (mount.instance.as_ref()).map_or_else(is_alone, |it| *it == server.instance)
}

/// A FUSE request names no path, and a path walk only the directory that it has come to. The
/// system call that waits for them has the whole.
fn add_paths(blocked: &mut [Entry], mounts: &Mounts) {
    let lacks = |call: &InFlight| match (call.layer, call.op.as_str()) {
        _ if call.at_least => false,
        // Nobody waits for a release, so its thread has moved on.
        (Layer::Fop, op) => call.path.is_none() && op != "close",
        (Layer::Wait, op) => matches!(op, "pending_lookup" | "revalidate"),
        _ => false,
    };
    let new = (blocked.iter()).filter(|it| lacks(it.call) && !it.note.path_was_read);
    let tids: HashSet<_> = new.map(|it| it.id.tid).collect();
    let found = match tids.is_empty() {
        true => HashMap::new(),
        false => stalled::paths(Vec::from_iter(tids), mounts.places()),
    };
    for Entry { id, note, call, .. } in blocked.iter_mut().filter(|it| lacks(it.call)) {
        if !std::mem::replace(&mut note.path_was_read, true) {
            note.path = found.get(&id.tid).cloned();
        }
        if note.path.is_some() {
            (call.path, call.path_shortened) = (note.path.clone(), false);
        }
    }
}
