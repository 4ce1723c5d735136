//! The filter that flags such as `--job` and `--op` make, and its tests of owners, targets and
//! hosts.

use std::fmt::Display;

use crate::model::{FileSystem, Layer, Op, Owner, Text, Unattributed, is_under};

/// A call must match every field, and any one value of each. An empty list matches all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// These processes and their descendants.
    pub pids: Vec<u32>,
    /// Job ids: a scheduler's, Slurm's unique id (SLUID), a pod's uid, or the one that Lustre uses.
    pub jobs: Vec<Text>,
    /// Names or uids.
    pub users: Vec<Text>,
    /// A mount's path, alias or source, or a path within it. See [`super::Fit`].
    pub mounts: Vec<Text>,
    pub file_systems: Vec<FileSystem>,
    pub ops: Choice<Op>,
    pub layers: Choice<Layer>,
    pub targets: Vec<Text>,
    pub hosts: Vec<Text>,
    /// Files, and directories with all that is below them.
    pub paths: Vec<Text>,
}

/// A choice of operations or layers, some of which are included only when asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Choice<T> {
    #[default]
    Default,
    All,
    Named(Vec<T>),
}

impl<T: PartialEq> Choice<T> {
    /// Whether `item` passes as a filter: only a list of names leaves anything out.
    pub fn admits(&self, item: &T) -> bool {
        !matches!(self, Self::Named(named) if !named.contains(item))
    }

    /// Whether `item` was asked for, by its name or by `all`.
    pub fn asks_for(&self, item: &T) -> bool {
        *self != Self::Default && self.admits(item)
    }

    pub fn named(&self) -> &[T] {
        match self {
            Self::Named(named) => named,
            Self::Default | Self::All => &[],
        }
    }
}

/// Whether an owner matches a filter. Ordered so that `min` combines several verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    No,
    /// What the filter asks about is not known of this owner.
    Undecided,
    Yes,
}

impl Verdict {
    fn of<T>(wanted: &[T], known: bool, matches: impl FnMut(&T) -> bool) -> Self {
        match any_or_empty(wanted, matches) {
            true => Self::Yes,
            false if known => Self::No,
            false => Self::Undecided,
        }
    }
}

impl Filter {
    pub fn selects_owners(&self) -> bool {
        !(self.pids.is_empty() && self.jobs.is_empty() && self.users.is_empty())
    }

    pub fn selects_mounts(&self) -> bool {
        !(self.mounts.is_empty() && self.file_systems.is_empty())
    }

    pub fn judge_owner(&self, owner: &Owner) -> Verdict {
        use Unattributed::{Background, Overflow, Unknown};
        let background = owner.unattributed == Some(Background);
        let pid = Verdict::of(&self.pids, background || owner.pid.is_some(), |pid| {
            owner.pid == Some(*pid) || owner.ancestors.contains(pid)
        });
        let job_known = !matches!(owner.unattributed, Some(Unknown | Overflow));
        let job = Verdict::of(&self.jobs, job_known, |job| is_in_job(owner, job));
        let needs_name = self.users.iter().any(|user| user.parse::<u32>().is_err());
        let user_known = owner.uid.is_some() && (owner.user.is_some() || !needs_name);
        let user = Verdict::of(&self.users, background || user_known, |user| {
            owner.user.as_ref() == Some(user)
                || user.parse().is_ok_and(|uid| owner.uid == Some(uid))
        });
        pid.min(job).min(user)
    }

    pub fn admits_file_system(&self, fs: FileSystem) -> bool {
        any_or_empty(&self.file_systems, |wanted| *wanted == fs)
    }

    /// `OST0001` stands for `scratch-OST0001` too.
    pub fn admits_target(&self, target: Option<&str>) -> bool {
        any_or_empty(&self.targets, |wanted| {
            let rest = target.and_then(|target| target.strip_suffix(wanted.as_str()));
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('-'))
        })
    }

    pub fn admits_path(&self, path: Option<&str>) -> bool {
        any_or_empty(&self.paths, |top| path.is_some_and(|it| is_under(it, top)))
    }

    /// `node1` stands for `node1.example.org` too.
    pub fn admits_host(&self, host: &str) -> bool {
        let short = host.split('.').next().unwrap_or(host);
        any_or_empty(&self.hosts, |wanted| {
            wanted.eq_ignore_ascii_case(host) || wanted.eq_ignore_ascii_case(short)
        })
    }

    /// The filter as flags: one `--name=value` for each value that leaves calls out, so none for
    /// `all`.
    pub fn flags(&self) -> Vec<String> {
        fn flags(name: &str, values: &[impl Display]) -> Vec<String> {
            values
                .iter()
                .map(|value| format!("--{name}={value}"))
                .collect()
        }
        [
            flags("pid", &self.pids),
            flags("job", &self.jobs),
            flags("user", &self.users),
            flags("mount", &self.mounts),
            flags("fs", &self.file_systems),
            flags("op", self.ops.named()),
            flags("layer", self.layers.named()),
            flags("target", &self.targets),
            flags("host", &self.hosts),
            flags("path", &self.paths),
        ]
        .concat()
    }
}

fn is_in_job(owner: &Owner, wanted: &str) -> bool {
    // A PBS job id ends in its server's name. Names of v2 cgroups lack that, and users leave it
    // out.
    let is_short_for = |short: &str, long: &str| long.split('.').next() == Some(short);
    let is_pbs_job = |id: &Text| is_short_for(id, wanted) || is_short_for(wanted, id);
    let ids = [&owner.job, &owner.sluid, &owner.pod_uid, &owner.lustre_job];
    ids.into_iter().flatten().any(|id| id == wanted)
        || owner.scheduler.as_deref() == Some("pbs") && owner.job.as_ref().is_some_and(is_pbs_job)
}

fn any_or_empty<T>(wanted: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::example::process;

    #[test]
    fn a_pbs_job_answers_with_or_without_its_server() {
        for (scheduler, job, wanted, expected) in [
            ("pbs", "417", "417.head.example.org", true),
            ("pbs", "417[3].head", "417[3]", true),
            ("pbs", "417.head", "417.other", false),
            ("pbs", "417", "4170.head", false),
            ("sge", "417", "417.3", false),
        ] {
            let owner = Owner {
                scheduler: Some(scheduler.into()),
                ..process(1, job)
            };
            assert_eq!(is_in_job(&owner, wanted), expected, "{job} as {wanted}");
        }
    }
}
