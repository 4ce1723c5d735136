//! Where things are mounted, in every mount namespace.

use std::collections::HashSet;
use std::time::Duration;

use crate::bounded;
use crate::model::FileSystem;
use crate::trace::procfs;

const LIMIT: Duration = Duration::from_secs(1);

/// One place where a file system of interest is mounted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: u32,
    /// As the kernel encodes it.
    pub device: u32,
    /// The folder of the file system that is seen there.
    pub root: String,
    pub path: String,
    pub fs: FileSystem,
    pub source: String,
}

pub fn of_process(pid: u32) -> Vec<Entry> {
    procfs::read(procfs::of_process(pid, "mountinfo"))
        .map(|text| parse(&text))
        .unwrap_or_default()
}

/// This process's view first, and then the others in the order of their oldest processes.
pub fn everywhere() -> Vec<Entry> {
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
        |(rank, pid)| Some((rank, of_process(pid))),
    );
    views.sort_by_key(|(rank, _)| *rank);
    views.into_iter().flat_map(|(_, entries)| entries).collect()
}

pub fn parse(text: &str) -> Vec<Entry> {
    text.lines()
        .filter_map(|line| Line::parse(line)?.entry())
        .collect()
}

/// A mount of any type. Its fields are still escaped.
pub struct Line<'a> {
    id: &'a str,
    device: &'a str,
    root: &'a str,
    path: &'a str,
    pub kind: &'a str,
    source: &'a str,
    pub options: &'a str,
}

impl<'a> Line<'a> {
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

    /// Nothing for a mount that is of no interest.
    pub fn entry(&self) -> Option<Entry> {
        let fs = match self.kind {
            "ceph" => crate::fs::ceph::CEPH,
            "fuse.glusterfs" => crate::fs::gluster::GLUSTER,
            // A server's targets have this type too.
            "lustre" if !self.options.split(',').any(|it| it.starts_with("svname=")) => {
                crate::fs::lustre::LUSTRE
            }
            _ => return None,
        };
        let (major, minor) = self.device.split_once(':')?;
        Some(Entry {
            id: self.id.parse().ok()?,
            device: major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?,
            root: unescape(self.root),
            path: self.path(),
            fs,
            source: unescape(self.source),
        })
    }
}

fn unescape(field: &str) -> String {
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

    #[test]
    fn only_client_mounts_are_listed() {
        let entries = parse(
            "39 26 0:32 / /mnt/mdt0 rw - lustre wbcfs rw,svname=lustre-MDT0000,mgs\n\
             44 26 1273:181606 / /mnt/my\\040lustre rw shared:1 - lustre 0@lo:/lustre rw,flock\n\
             80 52 0:44 / /mnt/ssh rw - fuse.sshfs host: rw\n\
             81 52 0:45 /sub /mnt/g\\134040 rw - fuse.glusterfs gl0:/tv rw,user_id=0\n\
             nonsense",
        );
        let summary: Vec<_> = entries
            .iter()
            .map(|it| (it.fs, it.device, &*it.root, &*it.path))
            .collect();
        let expected = [
            (
                crate::fs::lustre::LUSTRE,
                1273 << 20 | 181_606,
                "/",
                "/mnt/my lustre",
            ),
            (crate::fs::gluster::GLUSTER, 45, "/sub", "/mnt/g\\040"),
        ];
        assert_eq!(summary, expected);
    }
}
