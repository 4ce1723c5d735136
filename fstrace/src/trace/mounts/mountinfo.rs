//! Parses /proc's mountinfo, and gives the places where clients are mounted, in every namespace.

use std::collections::HashSet;
use std::time::Duration;

use crate::bounded;
use crate::kernel::procfs;
use crate::trace::client::{ClientRef, Clients, SoleServer};

const LIMIT: Duration = Duration::from_secs(1);

/// One place where a client is mounted.
#[derive(Clone, Debug)]
pub struct MountPlace {
    pub id: u32,
    /// The device number as the kernel encodes it: `major << 20 | minor`.
    pub device: u32,
    /// The folder of the file system that is seen there.
    pub root: String,
    pub path: String,
    pub client: ClientRef,
    pub source: String,
    pub server: Option<SoleServer>,
}

pub fn of_process(pid: u32, clients: &[ClientRef]) -> Vec<MountPlace> {
    procfs::read(procfs::of_process(pid, "mountinfo"))
        .map(|text| parse(&text, clients))
        .unwrap_or_default()
}

/// The clients' mounts in every namespace: this process's first, and then the others in the order
/// of their lowest pids.
pub fn everywhere(clients: Clients) -> Vec<MountPlace> {
    let mut pids = procfs::numbers("/proc");
    pids.sort_unstable();
    pids.insert(0, std::process::id());
    let mut seen = HashSet::new();
    pids.retain(|pid| {
        std::fs::read_link(procfs::of_process(*pid, "ns/mnt")).is_ok_and(|it| seen.insert(it))
    });
    let mut views = bounded::map(
        pids.into_iter().enumerate().collect(),
        LIMIT,
        move |(rank, pid)| Some((rank, of_process(pid, clients))),
    );
    views.sort_by_key(|(rank, _)| *rank);
    views.into_iter().flat_map(|(_, entries)| entries).collect()
}

pub fn parse(text: &str, clients: &[ClientRef]) -> Vec<MountPlace> {
    text.lines()
        .filter_map(|line| MountLine::parse(line)?.entry(clients))
        .collect()
}

/// A mount of any type. Its fields are still escaped.
pub struct MountLine<'a> {
    id: &'a str,
    pub device: &'a str,
    root: &'a str,
    path: &'a str,
    pub kind: &'a str,
    source: &'a str,
    pub options: &'a str,
}

impl<'a> MountLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (place, what) = line.split_once(" - ")?;
        let [id, _, device, root, path, ..] = place.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let [kind, source, options, ..] = what.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            id,
            device,
            root,
            path,
            kind,
            source,
            options,
        })
    }

    pub fn path(&self) -> String {
        unescape(self.path)
    }

    pub fn source(&self) -> String {
        unescape(self.source)
    }

    /// `None` for a mount of none of the `clients`.
    pub fn entry(&self, clients: &[ClientRef]) -> Option<MountPlace> {
        let client = *clients.iter().find(|it| it.is_mounted_as(self))?;
        let (major, minor) = self.device.split_once(':')?;
        Some(MountPlace {
            id: self.id.parse().ok()?,
            device: major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?,
            root: unescape(self.root),
            path: self.path(),
            client,
            source: self.source(),
            server: client.sole_server.and_then(|find| find(self.options)),
        })
    }
}

/// Undoes the escapes of a path or source in mountinfo and mountstats.
pub fn unescape(field: &str) -> String {
    let escapes = [
        ("\\040", " "),
        ("\\011", "\t"),
        ("\\012", "\n"),
        ("\\043", "#"),
        ("\\134", "\\"),
    ];
    escapes
        .iter()
        .fold(field.to_owned(), |text, (escape, plain)| {
            text.replace(escape, plain)
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::{gluster::GLUSTER, lustre::LUSTRE, tracing::clients};

    #[test]
    fn only_client_mounts_are_listed() {
        let entries = parse(
            "39 26 0:32 / /mnt/mdt0 rw - lustre wbcfs rw,svname=lustre-MDT0000,mgs\n\
             44 26 1273:181606 / /mnt/my\\040lustre rw shared:1 - lustre 0@lo:/lustre rw,flock\n\
             80 52 0:44 / /mnt/bound rw - fuse.bindfs /srv rw\n\
             81 52 0:45 /sub /mnt/g\\134040 rw - fuse.glusterfs gl0:/tv rw,user_id=0\n\
             nonsense",
            clients(),
        );
        let summary: Vec<_> = entries
            .iter()
            .map(|it| (it.client.fs, it.device, &*it.root, &*it.path))
            .collect();
        let expected = [
            (LUSTRE, 1273 << 20 | 181_606, "/", "/mnt/my lustre"),
            (GLUSTER, 45, "/sub", "/mnt/g\\040"),
        ];
        assert_eq!(summary, expected);
    }
}
