//! Takes the calls in flight, and adds to the blocked ones the servers and paths that only /proc
//! and the clients' files know. These notes are kept until the calls have ended.

pub mod servers;
pub mod silence;
pub mod snapshot;
pub mod unprobed;

use std::collections::{HashMap, HashSet};

use self::servers::{MountServers, ServerKind};
use self::silence::{AwaitedServer, Awaits, BlockedSince, SilentServers};
use super::client::Client;
use super::mounts::Mounts;
use super::stalled::{self, SleepCount};
use crate::kernel::monotonic_ns;
use crate::model::{InFlight, Layer, Text};

/// Younger calls are not worth reading files for.
pub const BLOCKED_NS: u64 = 500_000_000;
/// Without a blocked call, only the metadata servers are read, and no more often than this.
const READ_EVERY_NS: u64 = 900_000_000;

#[derive(Default)]
pub struct BlockedCallNotes {
    silences: SilentServers,
    read_ns: u64,
    /// Notes on the calls that were blocked at the last inspection, and at the one before: a call
    /// may end between the draining of the slow calls and an inspection.
    notes: [HashMap<CallId, BlockedCallNote>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallId {
    pub tid: u32,
    pub start_ns: u64,
}

/// What was found out about a call while it was blocked.
#[derive(Clone, Default)]
pub struct BlockedCallNote {
    pub target: Option<Text>,
    /// The path in the thread's system call, where the probes know no path or only a part.
    pub path: Option<String>,
    path_was_read: bool,
    awaited_server: Option<AwaitedServer>,
    sleeps: Option<SleepCount>,
    /// What the call can be waiting for, once its thread's stack has been read.
    awaits: Option<Awaits>,
}

struct BlockedEntry<'a> {
    id: CallId,
    note: BlockedCallNote,
    call: &'a mut InFlight,
    /// The thread makes no progress, unlike one in a long call on healthy servers.
    is_still: bool,
}

impl BlockedCallNotes {
    /// Reads the clients' lists of servers. A node may have hundreds of data servers, so those are
    /// read only if `has_blocked_calls`.
    pub fn read_servers(&mut self, has_blocked_calls: bool, mounts: &Mounts) {
        let now_ns = monotonic_ns();
        if !has_blocked_calls && now_ns - self.read_ns < READ_EVERY_NS {
            return;
        }

        let has_lists = mounts
            .live()
            .any(|(_, it)| it.client.server_lists.is_some());
        let kinds: &[_] = match has_blocked_calls {
            _ if !has_lists => &[],
            true => &ServerKind::ALL,
            false => &[ServerKind::Metadata],
        };
        let reading = servers::read(mounts.clients, kinds);
        self.silences.observe(kinds, reading, now_ns);
        self.read_ns = now_ns;
    }

    pub fn has_silent_server(&self) -> bool {
        self.silences.any()
    }

    pub fn note_of(&self, call: CallId) -> Option<&BlockedCallNote> {
        self.notes.iter().find_map(|notes| notes.get(&call))
    }

    /// Fills in the servers and paths of blocked calls. `timed` are the calls that the probes saw,
    /// and `found` those that only stacks showed. Ages are as of `end_ns`.
    pub fn complete(
        &mut self,
        timed: &mut [InFlight],
        found: &mut [InFlight],
        end_ns: u64,
        paths: bool,
        mounts: &Mounts,
    ) {
        for request in timed
            .iter_mut()
            .filter(|it| it.layer == Layer::Rpc && it.target.is_none())
        {
            request.target = sole_server(request, mounts);
        }
        let mut blocked = Vec::new();
        let timed = timed.iter_mut().filter(|call| call.age_ns >= BLOCKED_NS);
        // `found` has only threads that make no progress.
        let calls = timed
            .map(|call| (call.layer == Layer::Aio, call))
            .chain(found.iter_mut().map(|call| (true, call)));
        for (is_still, call) in calls {
            let Some(tid) = call.tid.filter(|_| call.layer != Layer::Rpc) else {
                continue;
            };
            let start_ns = end_ns - call.age_ns;
            let id = CallId { tid, start_ns };
            blocked.push(BlockedEntry {
                id,
                note: self.note_of(id).cloned().unwrap_or_default(),
                is_still,
                call,
            });
        }
        if paths {
            add_paths(&mut blocked, mounts);
        }
        self.add_servers(&mut blocked, mounts);
        let notes = blocked.into_iter().map(|entry| (entry.id, entry.note));
        self.notes = [notes.collect(), std::mem::take(&mut self.notes[0])];
    }

    /// Gives each call the silent server that it waits for. Once a call has one, its thread is no
    /// longer read from /proc.
    fn add_servers(&self, blocked: &mut [BlockedEntry], mounts: &Mounts) {
        let all: Vec<_> = mounts.live().map(|(_, known)| &known.mount).collect();
        let mut unnamed = Vec::new();
        for entry in blocked.iter_mut().filter(|it| it.call.target.is_none()) {
            let mut live = mounts.live().map(|(_, known)| known);
            let Some(known) = live.find(|it| Some(it.mount.id) == entry.call.mount) else {
                continue;
            };
            let mount = MountServers {
                client: known.client,
                mount: Some(&known.mount),
                all: &all,
                is_alone: all.iter().filter(|it| it.fs == known.mount.fs).count() == 1,
            };
            let wait = entry.wait(&mount.client);
            let renew = |it| (self.silences).renew(it, &wait, |server| mount.includes(server));
            entry.note.awaited_server = entry.note.awaited_server.take().and_then(renew);
            if entry.note.awaited_server.is_none() && wait.awaits != Awaits::NoServer {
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
        let by_stack = stalled::awaited(unread.map(|entry| entry.id.tid).collect(), mounts.clients);
        for (entry, mount) in unnamed {
            let mut wait = entry.wait(&mount.client);
            if entry.call.layer != Layer::Aio {
                wait.awaits = wait.awaits.narrowed(by_stack.get(&entry.id.tid).copied());
            }
            entry.note.awaits = Some(wait.awaits);
            entry.note.awaited_server = (self.silences).awaited(&wait, |it| mount.includes(it));
        }

        for BlockedEntry { note, call, .. } in blocked {
            let awaited_server = note.awaited_server.as_ref().map(|it| it.target.clone());
            let sole_server = || sole_server(call, mounts);
            call.target = call.target.clone().or(awaited_server).or_else(sole_server);
            note.target.clone_from(&call.target);
        }
    }
}

/// The server of a call on a mount that has only one.
fn sole_server(call: &InFlight, mounts: &Mounts) -> Option<Text> {
    let (_, known) = mounts
        .live()
        .find(|(_, it)| Some(it.mount.id) == call.mount)?;
    known.server()?.awaited_by(&call.op)
}

impl BlockedEntry<'_> {
    fn wait(&self, client: &Client) -> BlockedSince {
        let by_operation = || Awaits::of(client, self.call.layer, &self.call.op);
        BlockedSince {
            start_ns: self.id.start_ns,
            awaits: self.note.awaits.unwrap_or_else(by_operation),
        }
    }
}

/// A FUSE request names no path, and a path walk only the directory that it has reached. The whole
/// path is read from the waiting thread's system call.
fn add_paths(blocked: &mut [BlockedEntry], mounts: &Mounts) {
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
        false => stalled::paths(Vec::from_iter(tids), mounts.places(), mounts.clients),
    };
    for BlockedEntry { id, note, call, .. } in blocked.iter_mut().filter(|it| lacks(it.call)) {
        if !std::mem::replace(&mut note.path_was_read, true) {
            note.path = found.get(&id.tid).cloned();
        }
        if note.path.is_some() {
            (call.path, call.path_shortened) = (note.path.clone(), false);
        }
    }
}
