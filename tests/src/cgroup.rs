//! Real cgroups, named as the schedulers name theirs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};

use crate::{Guard, Lab};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hierarchy {
    /// Version 1's freezer controller, which needs no settings before it takes a process.
    V1,
    V2,
}

/// A cgroup that is removed when dropped, with the ancestors that were made for it.
pub struct Cgroup {
    dir: PathBuf,
    created: Vec<PathBuf>,
    _mount: Guard,
}

impl Cgroup {
    /// `path` is as /proc/PID/cgroup will show it.
    pub fn create(lab: &Lab, hierarchy: Hierarchy, path: &str) -> Result<Self> {
        let (kind, options) = match hierarchy {
            Hierarchy::V1 => ("cgroup", "freezer"),
            Hierarchy::V2 => ("cgroup2", ""),
        };
        let (root, guard) = match mounted(kind, options)? {
            Some(root) => (root, Guard::new(|| Ok(()))),
            None => {
                let root = lab.local_dir("cgroup")?;
                let flags = MsFlags::empty();
                mount(Some(kind), &root, Some(kind), flags, Some(options))
                    .with_context(|| format!("cannot mount the {hierarchy:?} hierarchy"))?;
                let guard = Lab::unmounting(&root);
                (root, guard)
            }
        };
        let dir = root.join(path.trim_start_matches('/'));
        let missing = dir.ancestors().take_while(|dir| !dir.exists());
        let cgroup = Self {
            created: missing.map(Path::to_owned).collect(),
            dir,
            _mount: guard,
        };
        fs::create_dir_all(&cgroup.dir).with_context(|| format!("cannot create cgroup {path}"))?;
        Ok(cgroup)
    }

    /// The file that a pid is written to, to move it here.
    pub fn procs(&self) -> PathBuf {
        self.dir.join("cgroup.procs")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for dir in &self.created {
            let _ = fs::remove_dir(dir);
        }
    }
}

fn mounted(kind: &str, option: &str) -> Result<Option<PathBuf>> {
    let mounts = fs::read("/proc/self/mounts")?;
    Ok(String::from_utf8_lossy(&mounts).lines().find_map(|line| {
        let fields: Vec<_> = line.split(' ').collect();
        let fits = option.is_empty() || fields[3].split(',').any(|name| name == option);
        (fields[2] == kind && fits).then(|| fields[1].into())
    }))
}
