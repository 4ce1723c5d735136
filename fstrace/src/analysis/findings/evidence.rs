//! Takes intervals, and keeps the sums that findings need, whatever the report is grouped by.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::errors::{Errors, REAL_ERRORS};
use super::habits::{self, MetadataLoad};
use super::outliers::Peers;
use super::stuck::{STUCK_NS, StuckCalls};
use crate::analysis::{Blocked, Catalog, Origin, RequestSum, Tally};
use crate::fs::diagnosis;
use crate::model::{Interval, Layer, Op, Outcome, Row, Text, Unattributed, grow, sum};

/// The job or program that a finding names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Workload {
    Job(Text),
    /// The processes of one name that are in no known job.
    Program(Text),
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

    pub fn job(&self) -> Option<&Text> {
        match self {
            Self::Job(job) => Some(job),
            _ => None,
        }
    }

    pub fn is_job_or_program(&self) -> bool {
        matches!(self, Self::Job(_) | Self::Program(_))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(job) => write!(f, "job {job}"),
            Self::Program(comm) => write!(f, "program {comm}"),
            Self::Kernel => f.write_str("the kernel's own work"),
            Self::Unknown => f.write_str("unknown processes"),
        }
    }
}

/// What a workload did on one node, in the top layer or in waits.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Work {
    pub workload: Workload,
    pub host: Text,
    pub op: Op,
    pub is_wait: bool,
    /// The id that the servers count these calls under, if they count by job.
    pub lustre_job: Option<Text>,
}

/// Requests of one kind to one server.
#[derive(PartialEq, Eq, Hash)]
pub struct Requests {
    pub peers: Peers,
    pub op: Op,
    pub target: Text,
}

#[derive(Default)]
pub struct ServedRequests {
    pub tally: Tally,
    pub by_workload: HashMap<Workload, RequestSum>,
}

#[derive(Default)]
pub struct FindingEvidence {
    pub(super) work: HashMap<Work, Tally>,
    pub(super) requests: HashMap<Requests, ServedRequests>,
    pub(super) errors: BTreeMap<Text, Errors>,
    /// Metadata calls that reached a server.
    pub(super) metadata: HashMap<Workload, u64>,
    /// Such calls in the intervals in which the workload made most of a heavy load on its node.
    pub(super) bursts: HashMap<Workload, MetadataLoad>,
    pub(super) worst_stall: Option<StuckCalls>,
}

impl FindingEvidence {
    pub fn add(&mut self, catalog: &Catalog, interval: &Interval, in_flight: &[Blocked]) {
        let mut metadata = BTreeMap::<Workload, u64>::new();
        for (origin, row) in catalog.rows(interval) {
            let workload =
                Workload::new(&origin.owner.job, &origin.owner.comm, origin.unattributed());
            if row.layer == Layer::Rpc {
                self.add_requests(workload, origin, row);
                continue;
            }
            let is_wait = row.layer == Layer::Wait;
            if row.layer == origin.top_layer() {
                if let Outcome::Error(errno) = &row.outcome
                    && REAL_ERRORS.contains(&errno.as_str())
                {
                    let errors = self.errors.entry(errno.clone()).or_default();
                    errors.add(&workload, interval.start_ns, row);
                }
                let served = habits::served_metadata_calls(row);
                if served > 0 {
                    grow(metadata.entry(workload.clone()).or_default(), served);
                }
            } else if !is_wait {
                continue;
            }
            let rules = origin.mount.map(|mount| diagnosis::rules(mount.fs));
            let is_counted_by_job = rules.is_some_and(|rules| rules.servers_count_jobs);
            let lustre_job = origin.owner.lustre_job.as_ref().or(workload.job());
            let work = Work {
                lustre_job: lustre_job.filter(|_| is_counted_by_job).cloned(),
                workload,
                host: origin.host.clone(),
                op: row.op.clone(),
                is_wait,
            };
            self.work.entry(work).or_default().add(row);
        }
        self.add_metadata(metadata, interval.length_ns);
        // A hang may begin and end within one interval.
        let long = interval.slow.iter().filter(|it| it.duration_ns >= STUCK_NS);
        let ended = long.map(|call| Blocked::at_its_end(catalog, call));
        for calls in [in_flight, &Vec::from_iter(ended)] {
            if let Some(stall) = StuckCalls::among(calls)
                && (self.worst_stall.as_ref()).is_none_or(|worst| stall.is_worse_than(worst))
            {
                self.worst_stall = Some(stall);
            }
        }
    }

    fn add_requests(&mut self, workload: Workload, origin: Origin, row: &Row) {
        let (Some(target), Some(mount)) = (&row.target, origin.mount) else {
            return;
        };
        let requests = Requests {
            peers: Peers::of(mount, target),
            op: row.op.clone(),
            target: target.clone(),
        };
        let served = self.requests.entry(requests).or_default();
        served.tally.add(row);
        let sum = served.by_workload.entry(workload).or_default();
        sum.add(RequestSum::of_calls(row));
    }

    fn add_metadata(&mut self, by_workload: BTreeMap<Workload, u64>, length_ns: u64) {
        let all_calls = sum(by_workload.values().copied());
        for (workload, calls) in by_workload {
            let load = MetadataLoad {
                calls,
                all_calls,
                length_ns,
            };
            if load.is_noisy() {
                self.bursts
                    .entry(workload.clone())
                    .or_default()
                    .extend(load);
            }
            grow(self.metadata.entry(workload).or_default(), calls);
        }
    }
}
