//! What the tracer is told of each file system's client. The tracer knows no file system by name.

use std::fmt;
use std::ops::Deref;

use fstrace_common::count::layer;
use fstrace_common::identity::mount;

use super::blocked::servers::ServerLists;
use super::daemons::Daemon;
use super::identity::client_job::JobIdRule;
use super::mounts::mountinfo::MountLine;
use super::probes::table::{KernelProtocol, ProbeTable};

use crate::model::{FileSystem, Text};

/// How to find and probe one file system's client. Begin with [`Client::new`], and set only what
/// differs.
pub struct Client {
    pub fs: FileSystem,
    /// The names of its `file_system_type`s, such as `fuse`.
    pub fs_types: &'static [&'static str],
    /// The subtype of its mounts, if other file systems share its type and functions, as under
    /// FUSE. At most 15 bytes.
    pub subtype: Option<&'static str>,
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
    /// The kind of process that serves each mount, if one does.
    pub daemon: Option<&'static dyn Daemon>,
    /// Set if the client puts job ids of its own into its requests.
    pub job_ids: Option<fn() -> Box<dyn JobIdRule>>,
}

/// Gives [`crate::model::Mount::instance`] from the address of the mount's superblock and the name
/// of its backing device. It must not ask the mount itself, which may hang.
pub type FindInstance = fn(u64, Option<&str>) -> Option<Text>;

/// How mountinfo shows a server's own storage, which is not traced.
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
            magic: None,
            server_mounts: None,
            instance: None,
            probes,
            waits_in: &[],
            server_lists: None,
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
            && !is_server
    }

    /// The kernel protocol that the probes count under the number `layer`.
    pub fn protocol(&self, layer: u8) -> Option<&'static KernelProtocol> {
        let index = layer.checked_sub(layer::FIRST_PROTOCOL)?;
        self.probes.protocols.get(usize::from(index))
    }
}

/// The table of every client that can be traced.
pub type Clients = &'static [ClientRef];

/// A client with its index in [`Clients`]. The probes know a mount's client only by this `kind`.
#[derive(Clone, Copy)]
pub struct ClientRef {
    pub kind: u32,
    client: &'static Client,
}

impl ClientRef {
    /// Makes the table, which has room for [`mount::KINDS`] clients.
    pub fn table(clients: impl Iterator<Item = &'static Client>) -> Vec<Self> {
        let numbered = (0..mount::KINDS).zip(clients);
        numbered
            .map(|(kind, client)| Self { kind, client })
            .collect()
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
        const PROBES: ProbeTable = ProbeTable {
            module: "nfs",
            functions: &[],
            slow_paths: &[],
            protocols: &[],
        };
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
