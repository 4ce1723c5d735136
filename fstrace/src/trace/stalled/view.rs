//! Takes one thread's mountinfo, and tells which traced mount a path is on, and whether looking the
//! path up may hang.

use std::path::Path;

use crate::trace::client::Clients;
use crate::trace::mounts::mountinfo::{MountLine, MountPlace};

/// Types of file system that answer without a server or a daemon.
const LOCAL: [&str; 13] = [
    "btrfs", "erofs", "ext2", "ext3", "ext4", "f2fs", "overlay", "ramfs", "rootfs", "squashfs",
    "tmpfs", "xfs", "zfs",
];

pub struct MountView {
    traced: Vec<MountPlace>,
    untraced: Vec<String>,
    /// Where the mounts are that may hang.
    remote: Vec<String>,
    /// False after a chroot to a folder within a mount, which mountinfo then does not list.
    has_root: bool,
}

impl MountView {
    /// `everywhere` are the traced mounts of every namespace, on which an overlay may rest.
    pub fn new(mountinfo: &str, everywhere: &[MountPlace], clients: Clients) -> Self {
        let lines: Vec<_> = mountinfo.lines().filter_map(MountLine::parse).collect();
        let may_hang = |line: &&MountLine| {
            let rests_on =
                |it: &MountPlace| line.kind == "overlay" && line.options.contains(&it.path);
            !LOCAL.contains(&line.kind) || everywhere.iter().any(rests_on)
        };
        Self {
            traced: lines
                .iter()
                .filter_map(|line| line.entry(clients))
                .collect(),
            untraced: (lines.iter())
                .filter(|line| line.kind != "overlay" && line.entry(clients).is_none())
                .map(MountLine::path)
                .collect(),
            remote: lines.iter().filter(may_hang).map(MountLine::path).collect(),
            has_root: lines.iter().any(|line| line.path() == "/"),
        }
    }

    pub fn place_of(&self, path: &Path) -> Option<&MountPlace> {
        let above = self.traced.iter().filter(|it| path.starts_with(&it.path));
        let place = above.max_by_key(|it| it.path.len())?;
        let hides_it = |other: &String| other.len() > place.path.len() && path.starts_with(other);
        (!self.untraced.iter().any(hides_it)).then_some(place)
    }

    /// Whether a walk to `path` cannot hang.
    pub fn is_local(&self, path: &Path) -> bool {
        self.has_root && !self.remote.iter().any(|it| path.starts_with(it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::tracing::clients;
    use crate::trace::mounts::mountinfo;

    #[test]
    fn only_what_cannot_hang_is_local() {
        let gluster = "2 1 0:2 / /mnt/g rw - fuse.glusterfs gl0:/v rw\n";
        let mounts = "1 0 8:1 / / rw - xfs /dev/sda rw\n\
                      3 1 0:3 / /home rw - nfs4 nas:/home rw\n\
                      4 3 0:4 / /home/tmp rw - tmpfs none rw\n\
                      5 1 0:5 / /box rw - overlay none rw,lowerdir=/mnt/g/image\n";
        let everywhere = mountinfo::parse(gluster, clients());
        let view = MountView::new(&format!("{gluster}{mounts}"), &everywhere, clients());
        assert!(view.is_local(Path::new("/scratch")));
        for path in ["/mnt/g/a", "/home", "/home/tmp/a", "/box/a"] {
            assert!(!view.is_local(Path::new(path)), "{path}");
        }
        let chrooted = MountView::new(
            "7 2 0:7 / /proc rw - proc proc rw\n",
            &everywhere,
            clients(),
        );
        assert!(!chrooted.is_local(Path::new("/scratch")));
    }
}
