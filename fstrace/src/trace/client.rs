//! What the tracer is told of each file system's client. The tracer knows no file system by name.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;

use fstrace_common::count::layer;
use fstrace_common::identity::mount;

use super::blocked::servers::ServerLists;
use super::daemons::Daemon;
use super::identity::client_job::JobIdRule;
use super::mounts::mountinfo::MountLine;
use super::probes::table::{ProbeTable, RequestNames};

use crate::model::{FileSystem, Op, OpClass, Operation, Text};

/// How to find and probe one file system's client. Begin with [`Client::new`], and set only what
/// differs.
#[derive(Clone, Copy)]
pub struct Client {
    pub fs: FileSystem,
    /// The names of its `file_system_type`s, such as `fuse`.
    pub fs_types: &'static [&'static str],
    /// What follows the type and a dot in mountinfo, as under FUSE.
    pub subtype: Option<&'static str>,
    /// The sources of its mounts, if nothing else tells them from others of their type.
    pub sources: &'static [&'static str],
    /// The magic number of a client's superblock, if servers' superblocks have the same type.
    pub magic: Option<u64>,
    pub server_mounts: Option<ServerMounts>,
    pub instance: Option<FindInstance>,
    pub probes: &'static ProbeTable,
    /// Functions outside [`Client::probes`] that, on a stack, show a thread waiting for this
    /// client.
    pub waits_in: &'static [&'static str],
    /// Where the client lists its waiting requests. Without this, a blocked call has a server only
    /// if a probe has named one.
    pub server_lists: Option<&'static ServerLists>,
    /// Takes the options of a mount in mountinfo, if those name its one server.
    pub sole_server: Option<fn(&str) -> Option<SoleServer>>,
    /// Set if a process serves each mount. Such clients share their kernel functions.
    pub daemon_requests: Option<&'static DaemonRequests>,
    /// That process, if it can be found and probed itself.
    pub daemon: Option<&'static dyn Daemon>,
    /// Set if the client puts job ids of its own into its requests.
    pub job_ids: Option<fn() -> Box<dyn JobIdRule>>,
}

/// Gives [`crate::model::Mount::instance`] from the address of the mount's superblock and the name
/// of its backing device. It must not ask the mount itself, which may hang.
pub type FindInstance = fn(u64, Option<&str>) -> Option<Text>;

/// The server that a mount was made from.
#[derive(Clone, Debug, PartialEq)]
pub struct SoleServer {
    pub name: Text,
    /// False if files' data may lie on other servers.
    pub has_all_data: bool,
}

impl SoleServer {
    /// The server's name, if a blocked call of `op` can be waiting for nothing else.
    pub fn awaited_by(&self, op: &Op) -> Option<Text> {
        let operation = Operation::named(op.as_str());
        // Closing a file and changing its attributes first write its data back.
        let may_move_data = operation.is_none_or(|it| it.class == OpClass::Data)
            || matches!(op.as_str(), "close" | "setattr" | "getattr" | "page");
        let is_lock = operation.is_some_and(Operation::may_block);
        (!is_lock && (self.has_all_data || !may_move_data)).then(|| self.name.clone())
    }
}

/// The requests that the kernel makes of the process that serves a mount.
pub struct DaemonRequests {
    /// A request's name, by its number.
    pub name: fn(u16) -> Option<&'static str>,
    /// Whether the mount with this device number may have requests to be answered.
    pub are_waiting: fn(u32) -> bool,
}

impl DaemonRequests {
    pub fn ops(&self) -> Vec<Op> {
        let names = BTreeSet::from_iter((0..64).filter_map(self.name));
        names.into_iter().map(Op::new).collect()
    }
}

/// How mountinfo shows a server's own storage, which is not traced.
#[derive(Clone, Copy)]
pub struct ServerMounts {
    pub types: &'static [&'static str],
    /// The start of a mount option that no client has.
    pub option: &'static str,
    /// What to call such a mount in a message.
    pub title: &'static str,
}

impl Client {
    pub const fn new(
        fs: FileSystem,
        fs_types: &'static [&'static str],
        probes: &'static ProbeTable,
    ) -> Self {
        Self {
            fs,
            fs_types,
            subtype: None,
            sources: &[],
            magic: None,
            server_mounts: None,
            instance: None,
            probes,
            waits_in: &[],
            server_lists: None,
            sole_server: None,
            daemon_requests: None,
            daemon: None,
            job_ids: None,
        }
    }

    /// Whether a line of mountinfo is a mount of this client.
    pub fn is_mounted_as(&self, line: &MountLine) -> bool {
        let (fs_type, subtype) = line.kind.split_once('.').unzip();
        let is_server = self.server_mounts.as_ref().is_some_and(|servers| {
            line.options
                .split(',')
                .any(|it| it.starts_with(servers.option))
        });
        self.fs_types.contains(&fs_type.unwrap_or(line.kind))
            && subtype == self.subtype
            && self.has_source(&line.source())
            && !is_server
    }

    pub fn has_source(&self, source: &str) -> bool {
        self.sources.is_empty() || self.sources.contains(&source)
    }

    /// The kernel protocol that the probes count under the number `layer`.
    pub fn protocol(&self, layer: u8) -> Option<RequestNames> {
        let index = layer.checked_sub(layer::FIRST_PROTOCOL)?;
        let written = self.probes.protocols.iter().map(|it| it.names);
        let own = self.probes.own.and_then(|it| it.names);
        written.chain(own).nth(usize::from(index))
    }
}

/// The table of every client that can be traced.
pub type Clients = &'static [ClientRef];

/// A client with its index in [`Clients`]. The probes know a mount's client only by this `kind`.
#[derive(Clone, Copy)]
pub struct ClientRef {
    pub kind: u32,
    /// The kinds that share its probes, its own among them, with a bit for each.
    pub family: u32,
    client: &'static Client,
}

impl ClientRef {
    /// Makes the table, which has room for [`mount::KINDS`] clients.
    pub fn table(clients: impl Iterator<Item = &'static Client>) -> Vec<Self> {
        let numbered = Vec::from_iter((0..mount::KINDS).zip(clients));
        let entry = |&(kind, client): &(u32, &'static Client)| {
            let shares = |(its_kind, other): &&(u32, &Client)| {
                *its_kind == kind
                    || client.daemon_requests.is_some() && other.daemon_requests.is_some()
            };
            let family = numbered.iter().filter(shares).map(|(it, _)| 1 << it).sum();
            Self {
                kind,
                family,
                client,
            }
        };
        numbered.iter().map(entry).collect()
    }

    /// The first of its family, under whose name their probes are kept.
    pub fn head(self, clients: Clients) -> Self {
        Self::of_mount(clients, self.family.trailing_zeros())
    }

    /// The client of the mount to which the probes have given `id`.
    pub fn of_mount(clients: Clients, id: u32) -> Self {
        // The probes were loaded with no other kinds than these.
        clients[mount::kind(id) as usize % clients.len()]
    }
}

impl Deref for ClientRef {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client
    }
}

impl PartialEq for ClientRef {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

impl fmt::Debug for ClientRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fs.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::mounts::mountinfo;

    #[test]
    fn a_client_needs_only_its_types_and_probes_and_the_table_has_room_for_32() {
        const PROBES: ProbeTable = ProbeTable::DISCOVERED;
        static OTHER: Client = Client::new(FileSystem::new("other").unwrap(), &["other"], &PROBES);
        static NFS: Client =
            Client::new(FileSystem::new("nfs").unwrap(), &["nfs", "nfs4"], &PROBES);
        let clients: Clients = ClientRef::table([&OTHER; 31].into_iter().chain([&NFS])).leak();
        let lines = "1 0 8:1 / / rw - xfs sda rw\n2 1 0:3 / /home rw - nfs4 nas:/home rw";
        let [place] = &mountinfo::parse(lines, clients)[..] else {
            panic!("only /home is a client's mount");
        };
        assert_eq!((place.client.fs, place.client.kind), (NFS.fs, 31));
        let id = mount::new(u64::MAX, 0, place.client.kind);
        assert_eq!(ClientRef::of_mount(clients, id), place.client);
    }
}
