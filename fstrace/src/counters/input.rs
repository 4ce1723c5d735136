//! Names the file that counters came from, for when nothing else tells them apart.

use std::collections::{BTreeSet, HashMap};
use std::{fmt, net::Ipv4Addr, sync::Arc};

use super::RuleSet;
use crate::model::Text;

/// The path of debugfs in a copy of a node's `sys`. Any file system may have files there.
const DEBUGFS: [&str; 3] = ["sys", "kernel", "debug"];
/// A name that ends in one of these is a file's, and not a host's.
const EXTENSIONS: [&str; 14] = [
    "txt", "log", "out", "err", "dat", "json", "xml", "yaml", "csv", "gz", "tgz", "tar", "stats",
    "profile",
];

/// The components of a file's path, and then of the archive member, file or task inside it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Input(Arc<[Text]>);

impl Input {
    /// Appends the components of `path`, in which an archive's member is written `archive(member)`.
    pub fn join(&self, path: &str) -> Self {
        let names = path.split(['/', '(', ')']);
        let names = names.filter(|name| !matches!(*name, "" | "."));
        let root = (self.0.is_empty() && path.starts_with('/')).then_some("");
        let names = root.into_iter().chain(names).map(Text::from);
        Self(self.0.iter().cloned().chain(names).collect())
    }

    /// The leading part of the path that holds one node's counters: the top of a copied `proc` or
    /// `sys` tree, the folder of files that each hold a piece of one subject, or else the file.
    pub fn node_part(&self, rules: RuleSet) -> Self {
        let trees = || rules.0.iter().flat_map(|it| it.trees).chain([&DEBUGFS]);
        let is_tree = |names: &[Text]| trees().any(|tree| names == tree);
        let is_piece = |name: &&Text| rules.0.iter().any(|it| it.pieces.contains(&name.as_str()));
        let end = self.0.windows(3).position(is_tree).unwrap_or_else(|| {
            self.0.len() - self.0.iter().rev().take(2).take_while(is_piece).count()
        });
        Self(self.0[..end].into())
    }

    pub fn is_named_like_host(&self) -> bool {
        self.0.last().is_some_and(|name| is_like_host(name))
    }

    /// Whether this names a task of `srun` or `mpirun` rather than a file.
    pub fn is_task(&self) -> bool {
        self.0.last().is_some_and(|name| name.starts_with("task "))
    }

    pub fn folder_and_name(&self) -> Option<(&[Text], &Text)> {
        self.0.split_last().map(|(name, folder)| (folder, name))
    }

    pub fn holds(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    /// Whether [`Self::distinct_names`] could give this input the name `name`.
    pub fn answers_to(&self, name: &str) -> bool {
        let name = Self::default().join(name).0;
        !name.is_empty() && self.0.windows(name.len()).any(|names| *names == *name)
    }

    /// The [`Self::distinct_names`] of `inputs`, as a map.
    pub fn names_of(inputs: &BTreeSet<Self>) -> HashMap<Self, Text> {
        let names = Self::distinct_names(&Vec::from_iter(inputs));
        inputs.iter().cloned().zip(names).collect()
    }

    /// Each of `inputs` without the leading and trailing components that they all share.
    pub fn distinct_names(inputs: &[&Self]) -> Vec<Text> {
        let Some(first) = inputs.first() else {
            return Vec::new();
        };
        let shortest = inputs.iter().map(|it| it.0.len()).min().unwrap_or(0);
        let spare = shortest.saturating_sub(1);
        let all_share =
            |name: &dyn Fn(&Self) -> &Text| inputs.iter().all(|input| name(input) == name(first));
        let leading = (0..spare).take_while(|at| all_share(&|it| &it.0[*at]));
        let leading = leading.count();
        let trailing =
            (1..=spare - leading).take_while(|at| all_share(&|it| &it.0[it.0.len() - at]));
        let trailing = trailing.count();
        let rest = |it: &&Self| Self(it.0[leading..it.0.len() - trailing].into());
        (inputs.iter().map(rest).map(|it| it.to_string().into())).collect()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.is_empty() {
            true => f.write_str("."),
            false => f.write_str(&self.0.join("/")),
        }
    }
}

/// Whether a file or folder is named as `clush --outdir` names them. The hosts of a cluster are
/// numbered, which `before` and `after` are not.
pub fn is_like_host(name: &str) -> bool {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b".-".contains(&byte);
    let has_extension = (name.rsplit_once('.')).is_some_and(|(_, end)| EXTENSIONS.contains(&end));
    name.parse::<Ipv4Addr>().is_ok()
        || (name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(fits)
            && name.contains(|it: char| it.is_ascii_digit())
            && !has_extension)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::counters::rules;

    #[test]
    fn inputs_are_named_by_what_differs_in_their_paths() {
        let cases = [
            (["out/oss1", "./out/oss3"], ["oss1", "oss3"]),
            (["a/x/stats.txt", "b/x/stats.txt"], ["a", "b"]),
            (
                [
                    "all.tar(n1/sys/fs/lustre/version)",
                    "all.tar(n2/proc/sys/lnet/stats)",
                ],
                ["n1", "n2"],
            ),
            (["a/metrics/size", "a/b/metrics/caps"], ["a", "a/b"]),
            (["sys/fs/lustre/version", "b"], [".", "b"]),
        ];
        for (paths, names) in cases {
            let [a, b] = paths.map(|path| Input::default().join(path).node_part(rules()));
            assert_eq!(Input::distinct_names(&[&a, &b]), names);
        }
    }
}
