//! Places: the files and directories that calls count for.

use serde::{Deserialize, Serialize};

use super::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    File(Text),
    /// A directory itself, and the names in it: a lookup, create or unlink counts here.
    Dir(Text),
    /// The files in this directory that were not kept apart.
    OthersIn(Text),
}

impl Place {
    pub fn path(&self) -> &Text {
        let (Self::File(path) | Self::Dir(path) | Self::OthersIn(path)) = self;
        path
    }

    pub fn path_mut(&mut self) -> &mut Text {
        let (Self::File(path) | Self::Dir(path) | Self::OthersIn(path)) = self;
        path
    }

    /// What `--by file` shows.
    pub fn file(&self) -> Option<&Text> {
        (!matches!(self, Self::OthersIn(_))).then(|| self.path())
    }

    /// What `--by dir` shows.
    pub fn dir(&self) -> &str {
        match self {
            Self::File(path) => parent(path),
            Self::Dir(path) | Self::OthersIn(path) => path,
        }
    }

    /// Where its calls count if there is no room for it. `None` is its mount as a whole.
    pub fn widened(&self) -> Option<Self> {
        matches!(self, Self::File(_)).then(|| Self::OthersIn(self.dir().into()))
    }
}

/// The directory that holds `path`. The top is its own.
pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) => "/",
        Some((directory, _)) => directory,
        None => path,
    }
}

/// Whether `path` is `top`, or lies anywhere below it.
pub fn is_under(path: &str, top: &str) -> bool {
    let rest = path.strip_prefix(top.trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_matches_whole_names() {
        assert!(is_under("/a/b", "/a") && is_under("/a", "/a/") && is_under("/a", "/"));
        assert!(!is_under("/ab", "/a") && !is_under("/a", "/a/b"));
    }

    #[test]
    fn a_file_widens_to_its_directory_and_then_to_nothing() {
        let others = Place::File("/f".into()).widened().unwrap();
        assert_eq!((others.file(), others.dir()), (None, "/"));
        assert_eq!(others.widened(), None);
    }
}
