//! Completes the running calls with the servers and paths that only /proc and the clients' files
//! know, and remembers those until the calls have ended.

use std::collections::{HashMap, HashSet};

use super::mounts::Mounts;
use super::outstanding::{self, Outstanding, ServerKind};
use super::silence::{Awaits, Silences, Wait};
use super::stalled;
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
}

impl Blocked {
    /// Reads the servers of every kind if `has_blocked_calls`, of which a node may have hundreds.
    pub fn read_servers(&mut self, has_blocked_calls: bool, mounts: &Mounts) {
        let now_ns = monotonic_ns();
        if !has_blocked_calls && now_ns - self.read_ns < READ_EVERY_NS {
            return;
        }
        let lists_servers = |fs: &FileSystem| *fs != FileSystem::Gluster;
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

    /// Ages are as of `end_ns`.
    pub fn complete(&mut self, calls: &mut [InFlight], end_ns: u64, paths: bool, mounts: &Mounts) {
        let mut blocked: Vec<_> = (calls.iter_mut())
            .filter(|call| call.layer != Layer::Rpc && (call.at_least || call.age_ns >= BLOCKED_NS))
            .filter_map(|call| {
                let (tid, start_ns) = (call.tid?, end_ns - call.age_ns);
                let id = CallId { tid, start_ns };
                Some((id, self.note_of(id).cloned().unwrap_or_default(), call))
            })
            .collect();
        if paths {
            add_paths(&mut blocked, mounts);
        }
        self.add_servers(&mut blocked, mounts);
        let notes = blocked.into_iter().map(|(id, note, _)| (id, note));
        self.notes = [notes.collect(), std::mem::take(&mut self.notes[0])];
    }

    fn add_servers(&self, blocked: &mut [(CallId, Note, &mut InFlight)], mounts: &Mounts) {
        let all: Vec<_> = mounts.live().map(|(_, known)| &known.mount).collect();
        let is_unnamed = |call: &InFlight| call.target.is_none() && self.silences.any();
        let unnamed = blocked.iter().filter(|(.., call)| is_unnamed(call));
        let by_stack = stalled::awaited(unnamed.map(|(id, ..)| id.tid).collect());
        for (id, note, call) in blocked {
            let Some(mount) = all.iter().find(|it| Some(it.id) == call.mount) else {
                continue;
            };
            let is_its = |server: &Outstanding| serves(server, mount, &all);
            // The thread that submitted an asynchronous call has gone on.
            let by_stack = by_stack.get(&id.tid).filter(|_| call.layer != Layer::Aio);
            let wait = Wait {
                start_ns: id.start_ns,
                awaits: Awaits::of(mount.fs, call.layer, &call.op).narrowed(by_stack.copied()),
            };
            // A hung server may answer a ping now and then.
            let is_still_asked = |target: &Text| {
                let mut servers = self.silences.servers();
                servers.any(|it| it.target == *target && is_its(it))
            };
            call.target = (call.target.take())
                .or_else(|| self.silences.awaited(&wait, is_its))
                .or_else(|| note.target.take().filter(is_still_asked));
            note.target.clone_from(&call.target);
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
fn add_paths(blocked: &mut [(CallId, Note, &mut InFlight)], mounts: &Mounts) {
    let lacks = |call: &InFlight| match (call.layer, call.op.as_str()) {
        _ if call.at_least => false,
        // Nobody waits for a release, so its thread has moved on.
        (Layer::Fop, op) => call.path.is_none() && op != "close",
        (Layer::Wait, op) => matches!(op, "pending_lookup" | "revalidate"),
        _ => false,
    };
    let new = (blocked.iter()).filter(|(_, note, call)| lacks(call) && !note.path_was_read);
    let tids: HashSet<_> = new.map(|(id, ..)| id.tid).collect();
    let found = match tids.is_empty() {
        true => HashMap::new(),
        false => stalled::paths(Vec::from_iter(tids), mounts.places()),
    };
    for (id, note, call) in blocked.iter_mut().filter(|(.., call)| lacks(call)) {
        if !std::mem::replace(&mut note.path_was_read, true) {
            note.path = found.get(&id.tid).cloned();
        }
        if note.path.is_some() {
            (call.path, call.path_shortened) = (note.path.clone(), false);
        }
    }
}
