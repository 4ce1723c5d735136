//! How closely a mount matches a value of `--mount`.

use std::path::{Component, Path};

use super::Mount;

/// How well a mount matches a value of `--mount`. Each value selects only its best fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// The value is a path within the mount, whose own path has this many components.
    Holds(usize),
    /// The value is the mount's path, one of its aliases or its source.
    Named,
}

impl Fit {
    /// The fit of a mount at `mount_point`. It goes by the text alone, and asks no file system.
    pub fn of_path(mount_point: &Path, wanted: &Path) -> Option<Self> {
        let mut rest = wanted.strip_prefix(mount_point).ok()?.components();
        match rest.clone().next() {
            None => Some(Self::Named),
            Some(_) if rest.any(|it| it == Component::ParentDir) => None,
            Some(_) => Some(Self::Holds(mount_point.components().count())),
        }
    }

    pub fn of(mount: &Mount, wanted: &str) -> Option<Self> {
        let wanted = Path::new(wanted);
        if mount.source.iter().any(|it| Path::new(it) == wanted) {
            return Some(Self::Named);
        }
        // An alias of `/`, from a container whose root is the mount, must not match every path.
        let is_telling = |fit: &Self| *fit != Self::Holds(1);
        let fit = |place| Self::of_path(Path::new(place), wanted);
        let by_alias = mount.aliases.iter().filter_map(fit).filter(is_telling);
        by_alias.chain(mount.path.as_ref().and_then(fit)).max()
    }
}
