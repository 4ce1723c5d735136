//! Leads from the `client.N` that an MDS warns of to a node, a mount and its jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::Origin;
use crate::analysis::tally::grow;
use crate::model::{FileSystem, Row, Text, Unattributed};
use crate::stats::Block;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CephClient {
    /// Such as `client.4137`.
    pub client: Text,
    pub host: Text,
    pub mount: Option<Text>,
    /// The one that waited longest first.
    pub jobs: Vec<ClientJob>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClientJob {
    pub job: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unattributed: Option<Unattributed>,
    pub calls: u64,
    pub total_ns: u64,
}

type JobKey = (Option<Text>, Option<Unattributed>);

#[derive(Default)]
pub struct ClientLog(BTreeMap<Text, (CephClient, BTreeMap<JobKey, ClientJob>)>);

impl ClientLog {
    pub fn add(&mut self, origin: Origin, row: &Row) {
        let mount = origin
            .mount
            .filter(|m| m.fs == FileSystem::Ceph && m.top_layer == row.layer);
        let Some((mount, client)) = mount.and_then(|m| Some((m, m.instance.as_ref()?))) else {
            return;
        };
        let (_, jobs) = self.0.entry(client.clone()).or_insert_with(|| {
            let client = CephClient {
                client: client.clone(),
                host: origin.host.clone(),
                mount: mount.path.clone(),
                jobs: Vec::new(),
            };
            (client, BTreeMap::new())
        });
        let key = (origin.owner.job.clone(), origin.unattributed());
        let job = jobs.entry(key).or_insert_with_key(|key| ClientJob {
            job: key.0.clone(),
            unattributed: key.1,
            calls: 0,
            total_ns: 0,
        });
        grow(&mut job.calls, row.count);
        grow(&mut job.total_ns, row.total_ns);
    }

    pub fn clients(&self) -> impl Iterator<Item = CephClient> {
        self.0.values().map(|(client, jobs)| {
            let mut jobs: Vec<_> = jobs.values().cloned().collect();
            jobs.sort_by_key(|job| Reverse(job.total_ns));
            CephClient {
                jobs,
                ..client.clone()
            }
        })
    }
}

/// Gives a Ceph client's counters the path of its traced mount.
pub fn label_mount(block: &mut Block, clients: &[CephClient]) {
    let client = clients
        .iter()
        .find(|c| Some(&c.client) == block.subject.target.as_ref());
    if let Some(mount) = client.and_then(|client| client.mount.as_ref()) {
        block.details.set("mount_point", mount);
    }
}
