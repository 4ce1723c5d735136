//! Takes intervals, and keeps the sums that findings need, whatever the report is grouped by.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::faults::{self, Errors, StuckCalls};
use super::habits::{self, Load};
use super::outliers::Peers;
use super::victims::Spent;
use crate::analysis::{Blocked, Catalog, Origin, Tally};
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

    /// Whether there is anyone to talk to.
    pub fn is_someone(&self) -> bool {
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

/// What a party did on one node, in the top layer or in waits.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Work {
    pub party: Workload,
    pub host: Text,
    pub op: Op,
    pub is_wait: bool,
    /// The id that the servers count this under, if they count by job.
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
    pub by_party: HashMap<Workload, Spent>,
}

#[derive(Default)]
pub struct FindingEvidence {
    pub(super) work: HashMap<Work, Tally>,
    pub(super) requests: HashMap<Requests, ServedRequests>,
    pub(super) errors: BTreeMap<Text, Errors>,
    /// Metadata calls that reached a server.
    pub(super) metadata: HashMap<Workload, u64>,
    /// Such calls in the intervals in which the party made most of a heavy load on its node.
    pub(super) bursts: HashMap<Workload, Load>,
    pub(super) worst_stall: Option<StuckCalls>,
}

impl FindingEvidence {
    pub fn add(&mut self, catalog: &Catalog, interval: &Interval, in_flight: &[Blocked]) {
        let mut metadata = BTreeMap::<Workload, u64>::new();
        for (origin, row) in catalog.rows(interval) {
            let party = Workload::new(&origin.owner.job, &origin.owner.comm, origin.unattributed());
            if row.layer == Layer::Rpc {
                self.add_requests(party, origin, row);
                continue;
            }
            let is_wait = row.layer == Layer::Wait;
            if row.layer == origin.top_layer() {
                if let Outcome::Error(errno) = &row.outcome
                    && faults::is_real_error(errno)
                {
                    self.errors.entry(errno.clone()).or_default().add(
                        &party,
                        interval.start_ns,
                        row,
                    );
                }
                let served = habits::served_metadata_calls(row);
                if served > 0 {
                    grow(metadata.entry(party.clone()).or_default(), served);
                }
            } else if !is_wait {
                continue;
            }
            let rules = origin.mount.map(|mount| diagnosis::rules(mount.fs));
            let is_counted_by_job = rules.is_some_and(|rules| rules.servers_count_jobs);
            let lustre_job = origin.owner.lustre_job.as_ref().or(party.job());
            let work = Work {
                lustre_job: lustre_job.filter(|_| is_counted_by_job).cloned(),
                party,
                host: origin.host.clone(),
                op: row.op.clone(),
                is_wait,
            };
            self.work.entry(work).or_default().add(row);
        }
        self.add_metadata(metadata, interval.length_ns);
        // A hang may begin and end within one interval.
        let long = interval
            .slow
            .iter()
            .filter(|it| it.duration_ns >= faults::STUCK_NS);
        let ended = long.map(|call| Blocked::at_its_end(catalog, call));
        for calls in [in_flight, &Vec::from_iter(ended)] {
            if let Some(stall) = StuckCalls::among(calls)
                && (self.worst_stall.as_ref()).is_none_or(|worst| stall.is_worse_than(worst))
            {
                self.worst_stall = Some(stall);
            }
        }
    }

    fn add_requests(&mut self, party: Workload, origin: Origin, row: &Row) {
        let (Some(target), Some(mount)) = (&row.target, origin.mount) else {
            return;
        };
        let peers = Peers::of(mount, target);
        let requests = Requests {
            peers,
            op: row.op.clone(),
            target: target.clone(),
        };
        let served = self.requests.entry(requests).or_default();
        served.tally.add(row);
        let spent = served.by_party.entry(party).or_default();
        spent.add(Spent {
            count: row.count,
            total_ns: row.total_ns,
        });
    }

    fn add_metadata(&mut self, by_party: BTreeMap<Workload, u64>, length_ns: u64) {
        let all_calls = sum(by_party.values().copied());
        for (party, calls) in by_party {
            let load = Load {
                calls,
                all_calls,
                length_ns,
            };
            if load.is_noisy() {
                self.bursts.entry(party.clone()).or_default().extend(load);
            }
            grow(self.metadata.entry(party).or_default(), calls);
        }
    }
}
