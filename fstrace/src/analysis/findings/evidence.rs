//! Takes intervals, and keeps the sums that findings need, whatever the report is grouped by.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::errors::{Errors, REAL_ERRORS};
use super::load::{self, MetadataLoad};
use super::outliers::Peers;
use super::stuck::{STUCK_NS, StuckCalls};
use crate::analysis::usage::Usage;
use crate::analysis::{Blocked, Follower, Origin, Query, RequestSum, Tally, Workload};
use crate::fs::diagnosis;
use crate::model::{FastMap, Interval, Layer, Op, Outcome, Row, Text, grow, sum};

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
    pub by_workload: FastMap<Workload, RequestSum>,
}

#[derive(Default)]
pub struct FindingEvidence {
    /// Of the capture under way.
    work: FastMap<Work, Tally>,
    /// Packed, as there is one for each node, job and operation.
    earlier_work: FastMap<Work, Tally>,
    pub(super) requests: FastMap<Requests, ServedRequests>,
    pub(super) errors: BTreeMap<Text, Errors>,
    /// Metadata calls that reached a server.
    pub(super) metadata: FastMap<Workload, u64>,
    /// Such calls in the intervals in which the workload made most of a heavy load on its node.
    pub(super) bursts: HashMap<Workload, MetadataLoad>,
    pub(super) worst_stall: Option<StuckCalls>,
    pub usage: Usage,
}

impl FindingEvidence {
    pub fn add(
        &mut self,
        query: &Query,
        stream: &Follower,
        interval: &Interval,
        in_flight: &[Blocked],
    ) {
        self.usage.add(query, stream, interval);
        let catalog = &stream.catalog;
        let mut metadata = BTreeMap::<Workload, u64>::new();
        for (origin, row) in catalog.rows(interval) {
            let workload = Workload::of(origin, query);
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
                let served = load::served_metadata_calls(row);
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

    pub fn end_capture(&mut self) {
        for (work, tally) in self.work.drain() {
            let earlier = self.earlier_work.entry(work).or_default();
            earlier.merge(&tally);
            earlier.histogram.pack();
        }
    }

    /// The same work may come twice.
    pub(super) fn work(&self) -> impl Iterator<Item = (&Work, &Tally)> {
        self.earlier_work.iter().chain(&self.work)
    }

    /// The workloads that made any call or request.
    pub fn workloads(&self) -> HashSet<&Workload> {
        let of_requests = self.requests.values().flat_map(|it| it.by_workload.keys());
        (self.work().map(|(it, _)| &it.workload))
            .chain(of_requests)
            .collect()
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
