//! Paths, put together from dentries' names and never by asking a file system.

use fstrace_common::count::{DentryPath, PATH_BYTES};
use fstrace_common::settings::Offsets;

use crate::kernel::{KernelMemory, procfs};
use crate::trace::mounts::mountinfo::MountPlace;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilePath {
    pub text: String,
    pub shortened: bool,
}

/// The names of a dentry and its parents, from the leaf upwards.
#[derive(Clone)]
pub struct DentryNames {
    names: Vec<String>,
    reaches_root: bool,
}

impl DentryNames {
    pub fn of_path(path: &DentryPath) -> Option<Self> {
        let bytes = &path.names[..(path.length as usize).min(PATH_BYTES - 1)];
        let whole = bytes
            .split_inclusive(|byte| *byte == 0)
            .filter_map(|name| name.strip_suffix(&[0]));
        let found = Self {
            names: whole
                .clone()
                .take_while(|name| name != b"/")
                .map(procfs::text)
                .collect(),
            reaches_root: whole.clone().any(|name| name == b"/"),
        };
        (found.reaches_root || !found.names.is_empty()).then_some(found)
    }

    /// The names of a file in this directory.
    pub fn joined(&self, name: &str) -> Self {
        Self {
            names: [&[name.to_owned()], &self.names[..]].concat(),
            reaches_root: self.reaches_root,
        }
    }

    pub fn of_dentry(
        memory: &impl KernelMemory,
        mut dentry: u64,
        offsets: &Offsets,
    ) -> Option<Self> {
        const DEPTH: usize = 64;
        const NAME_BYTES: usize = 255;
        let mut names = Vec::new();
        while names.len() < DEPTH {
            let parent = memory.pointer(dentry, offsets.dentry_parent)?;
            if parent == dentry {
                return Some(Self {
                    names,
                    reaches_root: true,
                });
            }
            names.push(procfs::text(&memory.string(
                memory.pointer(dentry, offsets.dentry_name)?,
                NAME_BYTES,
            )?));
            dentry = parent;
        }
        Some(Self {
            names,
            reaches_root: false,
        })
    }

    /// The path under the first of `places` that shows the file.
    pub fn under(&self, places: &[MountPlace]) -> FilePath {
        let within: String = self
            .names
            .iter()
            .rev()
            .flat_map(|name| ["/", name])
            .collect();
        let shown = places
            .iter()
            .filter(|_| self.reaches_root)
            .find_map(|place| {
                let rest = within.strip_prefix(place.root.trim_end_matches('/'))?;
                (rest.is_empty() || rest.starts_with('/'))
                    .then(|| format!("{}{rest}", place.path.trim_end_matches('/')))
            });
        if let Some(text) = shown {
            return FilePath {
                text: if text.is_empty() {
                    "/".to_owned()
                } else {
                    text
                },
                shortened: false,
            };
        }
        let top = places
            .first()
            .filter(|_| !self.reaches_root)
            .map(|it| it.path.trim_end_matches('/'));
        FilePath {
            text: format!(
                "{}…{within}",
                top.map(|top| format!("{top}/")).unwrap_or_default()
            ),
            shortened: true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::tracing::clients;
    use crate::trace::mounts::mountinfo;

    #[test]
    fn a_path_is_whole_or_marked() {
        let places = mountinfo::parse(
            "1 0 0:9 /a /bound rw - ceph x rw\n2 0 0:9 / /mnt rw - ceph x rw",
            clients(),
        );
        let path = |names: &[&str], reaches_root, places: &[MountPlace]| {
            let FilePath { text, shortened } = DentryNames {
                names: names.iter().map(|it| (*it).into()).collect(),
                reaches_root,
            }
            .under(places);
            format!("{text} {shortened}")
        };
        assert_eq!(path(&["f", "a"], true, &places), "/bound/f false");
        assert_eq!(path(&["f", "ab"], true, &places), "/mnt/ab/f false");
        assert_eq!(path(&[], true, &places), "/mnt false");
        assert_eq!(path(&["f", "z"], false, &places[1..]), "/mnt/…/z/f true");
        assert_eq!(path(&["f"], true, &[]), "…/f true");
    }
}
