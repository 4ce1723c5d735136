//! Workloads: whose calls are judged together.

use std::fmt;

use crate::analysis::{Origin, Query};
use crate::model::{Text, Unattributed};

/// The job or program that a finding names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Workload {
    Job(Text),
    /// The processes of one name that are in no known job.
    Program(Text),
    /// All that `why` has started.
    Command,
    Kernel,
    Unknown,
}

impl Workload {
    pub fn new(job: &Option<Text>, comm: &Option<Text>, why: Option<Unattributed>) -> Self {
        match (job, comm) {
            (Some(job), _) => Self::Job(job.clone()),
            _ if why == Some(Unattributed::Background) => Self::Kernel,
            (None, Some(comm)) => Self::Program(comm.clone()),
            (None, None) => Self::Unknown,
        }
    }

    pub fn of(origin: Origin, query: &Query) -> Self {
        match query.is_of_a_command {
            true => Self::Command,
            false => Self::new(&origin.owner.job, &origin.owner.comm, origin.unattributed()),
        }
    }

    pub fn job(&self) -> Option<&Text> {
        match self {
            Self::Job(job) => Some(job),
            _ => None,
        }
    }

    /// A job's id, or a program's name.
    pub fn name(&self) -> Option<&Text> {
        match self {
            Self::Job(name) | Self::Program(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_job_or_program(&self) -> bool {
        !matches!(self, Self::Kernel | Self::Unknown)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(job) => write!(f, "job {job}"),
            Self::Program(comm) => write!(f, "program {comm}"),
            Self::Command => f.write_str("the command"),
            Self::Kernel => f.write_str("the kernel's own work"),
            Self::Unknown => f.write_str("unknown processes"),
        }
    }
}
