//! Reads the files in which clients list their waiting requests, and gives the servers that hold
//! them.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::silence::Awaits;
use crate::bounded;
use crate::kernel::{lockdown, procfs};
use crate::model::{Layer, Mount, Op, ServerQueue};
use crate::trace::client::ClientRef;
use crate::trace::stalled::stack::Stack;

/// Where a client lists its waiting requests, and how a blocked call is tied to one of them.
/// Begin with [`ServerLists::new`], and set only what differs.
pub struct ServerLists {
    /// The files of every client on the node, for one kind of server.
    pub files: fn(ServerKind) -> Vec<PathBuf>,
    pub parse: ParseList,
    /// What an operation can wait for, where that differs from the default in [`Awaits::of`].
    pub awaits_by_op: fn(Layer, &Op) -> Option<Awaits>,
    /// What a thread waits for, if its stack shows that.
    pub awaits_by_stack: fn(&Stack) -> Option<Awaits>,
    /// The kind of server that holds a request made by this thread itself, if its stack shows that.
    pub own_request: fn(&Stack) -> Option<ServerKind>,
    /// Takes a mount's source and a server's name, and tells whether they are of one file system.
    /// `None` if this client's names do not show that.
    pub source_has_server: Option<fn(&str, &str) -> bool>,
}

/// Takes one of [`ServerLists::files`], the kind of server that it lists, and its text.
type ParseList = fn(&Path, ServerKind, &str) -> Option<Vec<ListedServer>>;

impl ServerLists {
    pub const fn new(files: fn(ServerKind) -> Vec<PathBuf>, parse: ParseList) -> Self {
        Self {
            files,
            parse,
            awaits_by_op: |_, _| None,
            awaits_by_stack: |_| None,
            own_request: |_| None,
            source_has_server: None,
        }
    }
}

/// A server that has requests of one client, or that the client has lost its connection to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedServer {
    pub queue: ServerQueue,
    pub kind: ServerKind,

    pub progress: ServerProgress,
    /// False if `queue.target` is a placeholder for a server that the client has yet to choose.
    pub is_assigned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKind {
    Metadata,
    Data,
}

impl ServerKind {
    pub const ALL: [Self; 2] = [Self::Metadata, Self::Data];
}

/// What changes when the server answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerProgress {
    /// No request waits for the server, or the client does not tell.
    Unknown,
    /// The ids of the requests that wait.
    Requests(BTreeSet<u64>),
    /// The count of replies so far.
    Replies(u64),
    /// The time since the last reply, where the count of replies cannot be read.
    IdleSeconds(u64),
    /// Requests wait for the client to connect again.
    Disconnected,
}

impl ListedServer {
    /// Whether this is the same server as in an `earlier` reading, and has answered nothing since.
    pub fn is_as_silent_as(&self, earlier: &Self) -> bool {
        /// The idle time is in whole seconds, so even a busy server may show 1.
        const LEAST_IDLE_SECONDS: u64 = 2;
        self.is_same(earlier)
            && match (&earlier.progress, &self.progress) {
                (ServerProgress::Unknown, _) => false,
                (ServerProgress::Requests(then), ServerProgress::Requests(now)) => {
                    then.is_subset(now)
                }
                (ServerProgress::IdleSeconds(then), ServerProgress::IdleSeconds(now)) => {
                    (LEAST_IDLE_SECONDS..=*now).contains(then)
                }
                (then, now) => then == now,
            }
    }

    /// Whether the client still waits for a request that an `earlier` reading had.
    pub fn holds_request_of(&self, earlier: &Self) -> bool {
        let (ServerProgress::Requests(then), ServerProgress::Requests(now)) =
            (&earlier.progress, &self.progress)
        else {
            return false;
        };
        // A request may have moved to another server.
        (&self.queue.instance, self.kind) == (&earlier.queue.instance, earlier.kind)
            && !then.is_disjoint(now)
    }

    fn is_same(&self, other: &Self) -> bool {
        (&self.queue.instance, &self.queue.target) == (&other.queue.instance, &other.queue.target)
    }
}

pub fn folders(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

pub fn read_file(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    lockdown::open(path).ok()??.read_to_end(&mut bytes).ok()?;
    Some(procfs::text(&bytes))
}

/// Why none of a mounted client's servers can be listed, with the remedy. `None` if they can be, or
/// if the client has no such lists.
pub fn obstacle(client: ClientRef) -> Option<String> {
    let (fs, files) = (
        client.fs,
        (client.server_lists?.files)(ServerKind::Metadata),
    );
    if files
        .iter()
        .any(|it| matches!(lockdown::open(it), Ok(Some(_))))
    {
        return None;
    }
    let cause = match lockdown::was_met() {
        true => "kernel lockdown closes the client's files in debugfs",
        false => "the client's files are in debugfs; run `mount -t debugfs none /sys/kernel/debug`",
    };
    Some(format!("no {fs} server can be listed or named: {cause}"))
}

/// The servers of `kinds` that any of the `clients` lists.
pub fn read(clients: &[ClientRef], kinds: &[ServerKind]) -> Vec<ListedServer> {
    let mut files = Vec::new();
    for lists in clients.iter().filter_map(|it| it.server_lists) {
        for &kind in kinds {
            files.extend(
                (lists.files)(kind)
                    .into_iter()
                    .map(|file| (lists, kind, file)),
            );
        }
    }
    let parse = |(lists, kind, file): (&ServerLists, _, PathBuf)| {
        (lists.parse)(&file, kind, &read_file(&file)?)
    };
    let mut all: Vec<_> = bounded::map(files, Duration::from_millis(300), parse)
        .into_iter()
        .flatten()
        .collect();
    all.sort_by(|a, b| {
        (&a.queue.instance, &a.queue.target).cmp(&(&b.queue.instance, &b.queue.target))
    });
    all
}

/// Decides which servers are a mount's.
pub struct MountServers<'a> {
    pub client: ClientRef,
    /// `None` if it is not known which of the client's mounts is meant.
    pub mount: Option<&'a Mount>,
    /// All the mounts of the node.
    pub all: &'a [&'a Mount],
    /// Whether the node has only one instance of this client.
    pub is_alone: bool,
}

impl MountServers<'_> {
    /// Decides by the mount's instance, or else by its source. Failing both, a server is the
    /// mount's only if the client has no other instance.
    pub fn includes(&self, server: &ListedServer) -> bool {
        let instance = self.mount.and_then(|it| it.instance.as_ref());
        let by_source = self.client.server_lists.and_then(|it| it.source_has_server);
        match (instance, by_source, self.mount) {
            _ if server.queue.fs != self.client.fs => false,
            (Some(instance), ..) => *instance == server.queue.instance,
            (None, Some(_), None) => false,
            (None, Some(has_server), Some(mount)) if mount.source.is_some() => {
                // Two clusters may each have a file system of one name.
                let names_it = |it: &&&Mount| {
                    it.fs == server.queue.fs
                        && it
                            .source
                            .as_ref()
                            .is_some_and(|it| has_server(it, &server.queue.target))
                };
                self.all
                    .iter()
                    .filter(names_it)
                    .map(|it| it.id)
                    .eq([mount.id])
            }
            _ => self.is_alone,
        }
    }
}
