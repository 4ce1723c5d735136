//! What every FUSE file system shares: the names of requests, and how to probe them.

pub mod requests;
pub mod tracing;

use super::proof::{ProofRules, Witness};
use crate::kernel::interned;
use crate::model::FileSystem;
use crate::model::Layer::{Fop, Vfs};
use crate::trace::client::Client;

/// The daemons of network file systems, which are traced by default. DAOS's dfuse is `daos`.
pub static NETWORK: [Client; 8] = [
    of_subtype("fuse.ceph-fuse"),
    of_subtype("fuse.sshfs"),
    of_subtype("fuse.s3fs"),
    of_subtype("fuse.rclone"),
    of_subtype("fuse.juicefs"),
    of_subtype("fuse.daos"),
    of_subtype("fuse.gcsfuse"),
    // These set no subtype.
    Client {
        sources: &["cvmfs2", "mountpoint-s3"],
        ..tracing::client(FileSystem::new("fuse").unwrap(), &["fuse"], None)
    },
];

pub static PROOF: ProofRules = ProofRules {
    witnesses: &[
        Witness::names_changed(Fop, Vfs),
        Witness::names_changed(Vfs, Fop),
    ],
    requests: &[],
};

const fn of_subtype(name: &'static str) -> Client {
    let (_, subtype) = name.split_at("fuse.".len());
    tracing::client(FileSystem::new(name).unwrap(), &["fuse"], Some(subtype))
}

/// The kernel's type and the subtype, if `name` is one that mountinfo gives a FUSE mount.
fn split(name: &str) -> Option<(&'static [&'static str], Option<&str>)> {
    let (fs_type, subtype) = name.split_once('.').unzip();
    match fs_type.unwrap_or(name) {
        "fuse" => Some((&["fuse"], subtype)),
        "fuseblk" => Some((&["fuseblk"], subtype)),
        _ => None,
    }
}

pub fn is_fuse(name: &str) -> bool {
    split(name).is_some()
}

/// The client of every mount of this type. `None` unless it is one of FUSE's.
pub fn client(fs: FileSystem) -> Option<Client> {
    let (fs_types, subtype) = split(fs.name())?;
    Some(tracing::client(fs, fs_types, subtype.map(interned)))
}
