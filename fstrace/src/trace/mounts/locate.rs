//! Tells which mount a path is on, and asks no file system that may hang.

use std::path::{Component, Path, PathBuf};

use super::mountinfo::{self, MountLine, MountPlace};
use crate::kernel::procfs;
use crate::model::{FileSystem, Fit};
use crate::trace::client::Clients;
use crate::trace::stalled::follow_links;
use crate::trace::stalled::view::MountView;

/// Where a value of `--mount` leads.
#[derive(Debug, PartialEq, Eq)]
pub enum Location {
    Traced {
        fs: FileSystem,
        /// The mount point, or the source if that was given.
        name: PathBuf,
    },
    /// The path is on a mount that is not traced. `kind` is the mount's type, such as `cifs`, or a
    /// phrase for a server's own storage.
    Untraced {
        kind: String,
        mount_point: PathBuf,
    },
    /// The path is, or lies behind, a symbolic link that leads to no traced mount.
    StrayLink,
    Missing,
}

pub struct MountTable {
    /// The folder below which paths are looked up.
    root: PathBuf,
    /// This process's mountinfo.
    own: String,
    view: MountView,
    clients: Clients,
    /// The traced mounts of every namespace.
    traced: Vec<MountPlace>,
}

impl MountTable {
    pub fn read(clients: Clients) -> Self {
        let own = procfs::read("/proc/self/mountinfo").unwrap_or_default();
        Self::new("/".into(), own, mountinfo::everywhere(clients), clients)
    }

    /// The table of a node with one namespace, whose local files lie below `root`.
    #[cfg(test)]
    pub fn of(root: &Path, mountinfo: &str, clients: Clients) -> Self {
        Self::new(
            root.into(),
            mountinfo.into(),
            mountinfo::parse(mountinfo, clients),
            clients,
        )
    }

    fn new(root: PathBuf, own: String, traced: Vec<MountPlace>, clients: Clients) -> Self {
        Self {
            view: MountView::new(&own, &traced, clients),
            clients,
            root,
            own,
            traced,
        }
    }

    /// The type and the mount point of each mount of this namespace that is no client's.
    pub fn untraced(&self) -> impl Iterator<Item = (&str, String)> {
        let lines = self.own.lines().filter_map(MountLine::parse);
        let untraced = lines.filter(|line| line.entry(self.clients).is_none());
        untraced.map(|line| (line.kind, line.path()))
    }

    pub fn traced(&self) -> &[MountPlace] {
        &self.traced
    }

    /// `wanted` as an absolute path, with the links followed that lead to a traced mount. A source,
    /// such as `gl0:/tv`, stays as it is.
    pub fn resolve(&self, wanted: &str) -> PathBuf {
        let is_source = self.by_source(Path::new(wanted)).is_some()
            || wanted.contains(':') && !wanted.starts_with(['/', '.']);
        let Some(path) = std::path::absolute(wanted).ok().filter(|_| !is_source) else {
            return wanted.into();
        };
        let path = follow_links(&self.root, &path, &self.view).unwrap_or(path);
        let mut resolved = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => _ = resolved.pop(),
                other => resolved.push(other),
            }
        }
        resolved
    }

    /// `path` is as [`Self::resolve`] gives it.
    pub fn locate(&self, path: &Path) -> Location {
        let traced = |entry: &MountPlace, name: &str| Location::Traced {
            fs: entry.client.fs,
            name: name.into(),
        };
        if let Some(entry) = self.by_source(path) {
            return traced(entry, &entry.source);
        }
        let fit = |mount_point: &str| Fit::of_path(Path::new(mount_point), path);
        // Of several mounts on one point, the last hides the others.
        let lines = self.own.lines().filter_map(MountLine::parse);
        let own = lines
            .filter_map(|line| Some((fit(&line.path())?, line)))
            .max_by_key(|(fit, _)| *fit);
        let own_fit = own.as_ref().map(|(fit, _)| *fit);
        // A mount that is hidden here, or is only in another namespace, can be named all the same.
        let unseen = (self.traced.iter())
            .filter_map(|entry| Some((fit(&entry.path)?, entry)))
            .filter(|(fit, _)| *fit == Fit::Named || Some(*fit) > own_fit)
            .max_by_key(|(fit, _)| *fit);
        let seen = own.as_ref().and_then(|(_, line)| line.entry(self.clients));
        let seen = seen.filter(|_| unseen.is_none_or(|(fit, _)| Some(fit) <= own_fit));
        if let Some(entry) = seen.as_ref().or(unseen.map(|(_, entry)| entry)) {
            return traced(entry, &entry.path);
        }
        let Some((_, line)) = own else {
            return Location::Missing;
        };
        let mut servers = self
            .clients
            .iter()
            .filter_map(|it| it.server_mounts.as_ref());
        let server = servers.find(|it| it.types.contains(&line.kind));
        self.dead_end(path).unwrap_or_else(|| Location::Untraced {
            kind: server.map_or(line.kind, |it| it.title).to_owned(),
            mount_point: line.path().into(),
        })
    }

    fn by_source(&self, wanted: &Path) -> Option<&MountPlace> {
        let mut entries = self.traced.iter();
        entries.find(|entry| Path::new(&entry.source) == wanted)
    }

    /// Looks for a symbolic link or a missing name along `path`, as far as that cannot hang.
    fn dead_end(&self, path: &Path) -> Option<Location> {
        let steps = Vec::from_iter(path.ancestors()).into_iter().rev();
        for step in steps.take_while(|step| self.view.is_local(step)) {
            match self
                .root
                .join(step.strip_prefix("/").ok()?)
                .symlink_metadata()
            {
                Ok(file) if file.is_symlink() => return Some(Location::StrayLink),
                Ok(_) => {}
                Err(error) => {
                    let is_missing = error.kind() == std::io::ErrorKind::NotFound;
                    return is_missing.then_some(Location::Missing);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use crate::fs::tracing::clients;
    use crate::fs::{ceph::CEPH, gluster::GLUSTER};
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_is_placed_by_mountinfo_and_local_links_alone() {
        let own = "1 0 8:1 / / rw - xfs sda rw\n\
                   2 1 0:2 / /mnt/fs rw - autofs auto rw\n\
                   3 2 0:3 / /mnt/fs rw - ceph a:/ rw\n\
                   4 3 0:4 / /mnt/fs/tmp rw - tmpfs none rw\n\
                   5 1 0:5 / /home rw - cifs //nas/home rw\n";
        let elsewhere = "6 0 0:6 / / rw - fuse.glusterfs g:/root rw\n\
                         7 6 0:7 / /box rw - fuse.glusterfs g:/box rw\n";
        let root = tempfile::tempdir().unwrap();
        for dir in ["mnt/fs", "home", "var"] {
            fs::create_dir_all(root.path().join(dir)).unwrap();
        }
        // The last two would show if a remote mount were looked into.
        for (link, target) in [
            ("scratch", "mnt/fs/proj"),
            ("users", "/home"),
            ("home/me", "/mnt/fs"),
            ("mnt/fs/proj", "/var"),
        ] {
            symlink(target, root.path().join(link)).unwrap();
        }
        let traced = mountinfo::parse(&format!("{own}{elsewhere}"), clients());
        let table = MountTable::new(root.path().into(), own.into(), traced, clients());
        let traced = |fs, name: &str| Location::Traced {
            fs,
            name: name.into(),
        };
        let untraced = |kind: &str, mount_point: &str| Location::Untraced {
            kind: kind.into(),
            mount_point: mount_point.into(),
        };
        for (wanted, expected) in [
            ("/mnt/fs/", traced(CEPH, "/mnt/fs")),
            ("/mnt/fs/a/b", traced(CEPH, "/mnt/fs")),
            ("/scratch/a", traced(CEPH, "/mnt/fs")),
            ("a:/", traced(CEPH, "a:/")),
            ("/box/a", traced(GLUSTER, "/box")),
            ("/mnt/fs/tmp/a", untraced("tmpfs", "/mnt/fs/tmp")),
            ("/mnt/fs/../../var", untraced("xfs", "/")),
            ("/home/me", untraced("cifs", "/home")),
            ("/home/absent", untraced("cifs", "/home")),
            ("/users/me", Location::StrayLink),
            ("/mnt/sf", Location::Missing),
            ("b:/", Location::Missing),
        ] {
            assert_eq!(table.locate(&table.resolve(wanted)), expected, "{wanted}");
        }
    }
}
