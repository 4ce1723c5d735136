//! Takes the node's intervals, and gives each job the sum of everyone else's work on the servers that
//! it uses. That tells a user that a server was busy, and never with whose work.

use std::collections::{BTreeMap, HashMap};

use crate::analysis::{Catalog, load_of};
use crate::model::{Interval, JobKey, Load, MountId, Text};

type LoadByServer = BTreeMap<(MountId, Option<Text>), Load>;

/// The work of one of the node's intervals.
#[derive(Default)]
pub struct NodeLoad {
    all: LoadByServer,
    by_job: HashMap<JobKey, LoadByServer>,
}

impl NodeLoad {
    pub fn new(catalog: &Catalog, interval: &Interval) -> Self {
        let mut node = Self::default();
        for (origin, row) in catalog.rows(interval) {
            let Some(load) = load_of(origin, row) else {
                continue;
            };
            node.all.entry(load.server()).or_default().merge(&load);
            if let Some(job) = JobKey::of(origin.owner) {
                let own = node.by_job.entry(job).or_default();
                own.entry(load.server()).or_default().merge(&load);
            }
        }
        node
    }
}

/// Has an entry for each server that the job has ever used.
#[derive(Default)]
pub struct OthersLoad(LoadByServer);

impl OthersLoad {
    pub fn add(&mut self, node: &NodeLoad, job: &JobKey) {
        let own = node.by_job.get(job);
        for server in own.into_iter().flat_map(BTreeMap::keys) {
            self.0.entry(server.clone()).or_default();
        }
        for (server, others) in &mut self.0 {
            match (node.all.get(server), own.and_then(|it| it.get(server))) {
                (Some(all), Some(own)) => others.merge(&all.without(own)),
                (Some(all), None) => others.merge(all),
                (None, _) => {}
            }
        }
    }

    pub fn loads(&self) -> Vec<Load> {
        self.0.values().filter(|it| it.count > 0).cloned().collect()
    }

    /// The same servers, for the next interval.
    pub fn emptied(&self) -> Self {
        Self(
            self.0
                .keys()
                .map(|it| (it.clone(), Load::default()))
                .collect(),
        )
    }
}
