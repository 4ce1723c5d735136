//! Leads from the `client.N` that an MDS warns of to a node, a mount and its jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::Origin;
use crate::analysis::tally::grow;
use crate::counters::Block;
use crate::model::{Row, Text, Unattributed};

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

/// By client and host: the clients of two clusters may have one number.
#[derive(Default)]
pub struct ClientLog(BTreeMap<(Text, Text), Use>);

#[derive(Default)]
struct Use {
    mount: Option<Text>,
    jobs: BTreeMap<JobKey, ClientJob>,
}

impl ClientLog {
    pub fn add(&mut self, origin: Origin, row: &Row) {
        let mount = origin
            .mount
            .filter(|m| m.fs == crate::fs::ceph::CEPH && m.top_layer == row.layer);
        let Some((mount, client)) = mount.and_then(|m| Some((m, m.instance.as_ref()?))) else {
            return;
        };
        let job = ClientJob {
            job: origin.owner.job.clone(),
            unattributed: origin.unattributed(),
            calls: row.count,
            total_ns: row.total_ns,
        };
        self.count((client.clone(), origin.host.clone()), &mount.path, &job);
    }

    pub fn merge(&mut self, other: &Self) {
        for (client, used) in &other.0 {
            for job in used.jobs.values() {
                self.count(client.clone(), &used.mount, job);
            }
        }
    }

    fn count(&mut self, client: (Text, Text), mount: &Option<Text>, more: &ClientJob) {
        let used = self.0.entry(client).or_default();
        if used.mount.is_none() {
            used.mount.clone_from(mount);
        }
        (used.jobs.entry((more.job.clone(), more.unattributed)))
            .and_modify(|job| {
                grow(&mut job.calls, more.calls);
                grow(&mut job.total_ns, more.total_ns);
            })
            .or_insert_with(|| more.clone());
    }

    pub fn into_clients(self) -> Vec<CephClient> {
        let client = |((client, host), Use { mount, jobs })| {
            let mut jobs: Vec<_> = jobs.into_values().collect();
            jobs.sort_by_key(|job| Reverse(job.total_ns));
            CephClient {
                client,
                host,
                mount,
                jobs,
            }
        };
        self.0.into_iter().map(client).collect()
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
