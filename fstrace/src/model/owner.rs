//! Owners: the process, user and job that a call is charged to.

use serde::{Deserialize, Serialize};

use super::Text;

/// Names an owner within one session. Ids are never used again.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct OwnerId(pub u64);

/// A process between two execs. Without a `pid` it stands for many: the processes of a job taken
/// together, or calls that no process can be named for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub id: OwnerId,
    pub pid: Option<u32>,
    /// When the process was forked, since boot. It keeps reused pids apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub born_ns: Option<u64>,
    /// The pids of its parent, grandparent and so on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<u32>,
    pub comm: Option<Text>,
    pub uid: Option<u32>,
    /// The name of `uid`, where it could be looked up in time.
    pub user: Option<Text>,
    pub job: Option<Text>,
    /// Why there is no `job`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unattributed: Option<Unattributed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_source: Option<JobSource>,
    /// `slurm`, `pbs`, `lsf`, `sge`, `flux` or `kubernetes`, or the variable `--job-var` named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler: Option<Text>,
    /// Slurm's step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Text>,
    /// Slurm's unique id of the job, where the cgroup is named after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sluid: Option<Text>,
    /// A Kubernetes pod's uid, where `job` is its `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<Text>,
    /// The id under which Lustre's servers count this process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lustre_job: Option<Text>,
    /// Its node, where the records of several have been made into one stream.
    #[serde(skip)]
    pub host: Option<Text>,
}

impl Owner {
    /// Whether the job id comes from a cgroup that a user cannot forge. Flux's cgroups do not
    /// count: they lie below the user's own systemd, where the user can make any name.
    pub fn is_vouched_for(&self) -> bool {
        self.job_source == Some(JobSource::Cgroup) && self.scheduler.as_deref() != Some("flux")
    }

    /// The owner that stands for all of this user's processes in the job.
    pub fn whole_job(&self) -> Self {
        Self {
            pid: None,
            born_ns: None,
            ancestors: Vec::new(),
            comm: None,
            step: None,
            ..self.clone()
        }
    }
}

/// Tells jobs apart. Any user can put another's job id in the environment, so an id that no cgroup
/// confirms names a separate job for each user.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobKey {
    id: Text,
    /// The user, if no cgroup confirms the id.
    pub claimed_by: Option<u32>,
}

impl JobKey {
    pub fn of(owner: &Owner) -> Option<Self> {
        Some(Self {
            id: owner
                .sluid
                .as_ref()
                .or(owner.pod_uid.as_ref())
                .or(owner.job.as_ref())?
                .clone(),
            claimed_by: (!owner.is_vouched_for()).then(|| owner.uid.unwrap_or(0)),
        })
    }
}

/// The wall time from a process's fork, or from the session's start, until its exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    /// The last of the process's owners.
    pub owner: OwnerId,
    pub start_ns: u64,
    pub length_ns: u64,
}

impl Life {
    /// Keeps the `most` that are longest.
    pub fn keep_longest(lives: &mut Vec<Self>, most: usize) {
        if lives.len() > most {
            lives.sort_by_key(|life| std::cmp::Reverse(life.length_ns));
            lives.truncate(most);
        }
    }
}

/// Why calls belong to no job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unattributed {
    /// The process is known to be in no job.
    NoJob,
    /// Whether the process is in a job is not known.
    Unknown,
    /// The kernel's own work, such as writeback.
    Background,
    /// The kernel's table of cells was full, so the calls were counted without their owner.
    Overflow,
}

impl Unattributed {
    /// As a capture spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoJob => "no_job",
            Self::Unknown => "unknown",
            Self::Background => "background",
            Self::Overflow => "overflow",
        }
    }
}

/// Where a job id came from. Users can set their environment, but not their cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobSource {
    Cgroup,
    Environment,
    Lustre,
}
