//! The mounts as one thread sees them.

use std::path::Path;

use crate::trace::mounts::mountinfo::{Entry, Line};

/// These answer without a server or a daemon.
const LOCAL: [&str; 13] = [
    "btrfs", "erofs", "ext2", "ext3", "ext4", "f2fs", "overlay", "ramfs", "rootfs", "squashfs",
    "tmpfs", "xfs", "zfs",
];

pub struct View {
    traced: Vec<Entry>,
    /// Where the mounts are that may hang.
    remote: Vec<String>,
    /// Not after a chroot to a folder within a mount, which is then not listed.
    has_root: bool,
}

impl View {
    /// `everywhere` are the traced mounts of every namespace, on which an overlay may rest.
    pub fn new(mountinfo: &str, everywhere: &[Entry]) -> Self {
        let lines: Vec<_> = mountinfo.lines().filter_map(Line::parse).collect();
        let may_hang = |line: &&Line| {
            let rests_on = |it: &Entry| line.kind == "overlay" && line.options.contains(&it.path);
            !LOCAL.contains(&line.kind) || everywhere.iter().any(rests_on)
        };
        Self {
            traced: lines.iter().filter_map(Line::entry).collect(),
            remote: lines.iter().filter(may_hang).map(Line::path).collect(),
            has_root: lines.iter().any(|line| line.path() == "/"),
        }
    }

    pub fn place_of(&self, path: &Path) -> Option<&Entry> {
        let above = self.traced.iter().filter(|it| path.starts_with(&it.path));
        above.max_by_key(|it| it.path.len())
    }

    /// Whether a walk to `path` cannot hang.
    pub fn is_local(&self, path: &Path) -> bool {
        self.has_root && !self.remote.iter().any(|it| path.starts_with(it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::mounts::mountinfo;

    #[test]
    fn only_what_cannot_hang_is_local() {
        let gluster = "2 1 0:2 / /mnt/g rw - fuse.glusterfs gl0:/v rw\n";
        let mounts = "1 0 8:1 / / rw - xfs /dev/sda rw\n\
                      3 1 0:3 / /home rw - nfs4 nas:/home rw\n\
                      4 3 0:4 / /home/tmp rw - tmpfs none rw\n\
                      5 1 0:5 / /box rw - overlay none rw,lowerdir=/mnt/g/image\n";
        let everywhere = mountinfo::parse(gluster);
        let view = View::new(&format!("{gluster}{mounts}"), &everywhere);
        assert!(view.is_local(Path::new("/scratch")));
        for path in ["/mnt/g/a", "/home", "/home/tmp/a", "/box/a"] {
            assert!(!view.is_local(Path::new(path)), "{path}");
        }
        let chrooted = View::new("7 2 0:7 / /proc rw - proc proc rw\n", &everywhere);
        assert!(!chrooted.is_local(Path::new("/scratch")));
    }
}
