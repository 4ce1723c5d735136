//! Makes the table of clients that the tracer is handed: those that are traced by default, and the
//! types that a command names.

use std::path::Path;
use std::sync::LazyLock;

use fstrace_common::identity::mount::KINDS;
use itertools::Itertools;

use super::fuse;
use crate::kernel::interned;
use crate::model::{FileSystem, Filter, UntracedMount};
use crate::trace::MountTable;
pub use crate::trace::client::Client;
use crate::trace::client::{ClientRef, Clients};
pub use crate::trace::probes::table::ProbeTable;

/// How many types a command can name beside those that are traced by default.
pub const MOST_NAMED: usize = 12;

const _: () = assert!(
    super::ALL.len() + fuse::NETWORK.len() + MOST_NAMED <= KINDS as usize,
    "a mount's id has no room for more kinds"
);

/// Further types that wait for another machine. They are traced only when named.
const OTHER_NETWORK_TYPES: [&str; 9] = [
    "9p", "afs", "cifs", "gfs2", "ocfs2", "panfs", "pvfs2", "smb3", "virtiofs",
];

fn by_default() -> impl Iterator<Item = &'static Client> {
    let described = super::ALL.iter().map(|it| it.client);
    described.chain(&fuse::NETWORK)
}

/// The clients that are traced by default.
pub fn clients() -> Clients {
    static TABLE: LazyLock<Vec<ClientRef>> = LazyLock::new(|| ClientRef::table(by_default()));
    &TABLE
}

pub fn is_traced_by_default(fs: FileSystem) -> bool {
    by_default().any(|it| it.fs == fs)
}

/// The default clients, and one for each of the first [`MOST_NAMED`] other types in `named`.
pub fn clients_with(named: impl IntoIterator<Item = FileSystem>) -> Clients {
    let takes_all = |it: &Client, fs| it.fs == fs && it.sources.is_empty();
    let is_new = |fs: &FileSystem| !by_default().any(|it| takes_all(it, *fs));
    let new = Vec::from_iter(named.into_iter().filter(is_new).unique().take(MOST_NAMED));
    if new.is_empty() {
        return clients();
    }
    let made = new.iter().map(|&fs| {
        let fs_types = || &*vec![interned(fs.name())].leak();
        let discovered = || Client::new(fs, fs_types(), &ProbeTable::DISCOVERED);
        fuse::client(fs).unwrap_or_else(discovered)
    });
    let kept = by_default().filter(|it| !new.contains(&it.fs)).copied();
    table_of(kept.chain(made))
}

fn table_of(clients: impl Iterator<Item = Client>) -> Clients {
    ClientRef::table(Vec::from_iter(clients).leak().iter()).leak()
}

/// The types that a filter names: by `--fs`, or by their mount points in `--mount`.
pub fn named_by(filter: &Filter) -> Vec<FileSystem> {
    let mut named = filter.file_systems.clone();
    if !filter.mounts.is_empty() {
        let is_named = |path: &str| {
            filter
                .mounts
                .iter()
                .any(|it| Path::new(it) == Path::new(path))
        };
        let table = MountTable::read(clients());
        let mounts = table.untraced().filter(|(_, path)| is_named(path));
        named.extend(mounts.filter_map(|(kind, _)| traceable(kind)));
    }
    named
}

/// The name under which a mount of this type that is no default client's can be traced.
pub fn traceable(kind: &str) -> Option<FileSystem> {
    let mut servers = by_default().filter_map(|it| it.server_mounts);
    // An automounter's point only stands in for the mount that is to come.
    let is_no_client = kind == "autofs" || servers.any(|it| it.types.contains(&kind));
    FileSystem::new(kind).filter(|_| !is_no_client)
}

/// The same clients with their entry points discovered, to test discovery against the written
/// tables.
pub fn without_tables(clients: Clients) -> Clients {
    table_of(clients.iter().map(|client| match client.daemon_requests {
        Some(_) => **client,
        None => Client {
            probes: &ProbeTable::DISCOVERED,
            ..**client
        },
    }))
}

/// The mounts that wait for a server or a daemon, and are none of `clients`'.
pub fn untraced_mounts(clients: Clients) -> Vec<UntracedMount> {
    let table = MountTable::read(clients);
    let may_hang = |kind: &str| fuse::is_fuse(kind) || OTHER_NETWORK_TYPES.contains(&kind);
    let describe = |(kind, path): (&str, String)| UntracedMount {
        path: path.into(),
        fs: kind.into(),
        flag: traceable(kind).map(|fs| format!("--fs {fs}")),
    };
    let mounts = table.untraced().filter(|(kind, _)| may_hang(kind));
    mounts.map(describe).collect()
}

#[cfg(test)]
pub fn client(fs: FileSystem) -> ClientRef {
    *clients().iter().find(|it| it.fs == fs).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::mounts::mountinfo;

    #[test]
    fn network_mounts_are_traced_by_default_and_others_when_named() {
        let lines = "1 0 8:1 / / rw - xfs sda rw\n\
                     2 1 0:2 / /home rw - nfs4 nas:/home rw\n\
                     3 1 0:3 / /gpfs rw - gpfs fs1 rw\n\
                     4 1 0:4 / /bee rw - beegfs beegfs_nodev rw\n\
                     5 1 0:5 / /weka rw - wekafs default rw\n\
                     6 1 0:6 / /ssh rw - fuse.sshfs host: rw\n\
                     7 1 0:7 / /cvmfs/a ro - fuse cvmfs2 ro\n\
                     8 1 0:8 / /plain rw - fuse /dev/fuse rw\n\
                     9 1 0:9 / /bound rw - fuse.bindfs /srv rw";
        let traced = |named: &[&str]| {
            let clients = clients_with(named.iter().filter_map(|it| FileSystem::new(it)));
            let places = mountinfo::parse(lines, clients).into_iter();
            places
                .map(|it| format!("{}={}", it.path, it.client.fs))
                .join(" ")
        };
        let by_default =
            "/home=nfs /gpfs=gpfs /bee=beegfs /weka=wekafs /ssh=fuse.sshfs /cvmfs/a=fuse";
        assert_eq!(traced(&["nfs", "fuse.sshfs"]), by_default);
        assert_eq!(
            traced(&["xfs", "fuse", "fuse.bindfs", "xfs"]),
            format!("/=xfs {by_default} /plain=fuse /bound=fuse.bindfs")
        );
    }

    #[test]
    fn fuse_mounts_share_their_probes_and_discovered_ones_do_not() {
        let named = ["fuse.bindfs", "xfs"].map(|it| FileSystem::new(it).unwrap());
        let clients = clients_with(named);
        let heads = named.map(|fs| {
            clients
                .iter()
                .find(|it| it.fs == fs)
                .unwrap()
                .head(clients)
                .fs
        });
        assert_eq!(heads, [crate::fs::gluster::GLUSTER, named[1]]);
    }
}
