//! Takes the probes' rows, and leads from the name that a server has for a client, such as
//! `client.4137`, to a node, a mount and its jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::RequestSum;
use crate::analysis::Origin;
use crate::counters::Block;
use crate::fs::sources;
use crate::model::{Row, Text, Unattributed};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ListedClient {
    /// Such as `client.4137`.
    pub client: Text,
    pub host: Text,
    pub mount: Option<Text>,
    /// The job that waited longest comes first.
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

/// By client and host: the clients of two clusters may have one number.
#[derive(Default)]
pub struct ClientLog(BTreeMap<(Text, Text), ClientUse>);

#[derive(Default)]
struct ClientUse {
    mount: Option<Text>,
    jobs: BTreeMap<(Option<Text>, Option<Unattributed>), RequestSum>,
}

impl ClientLog {
    pub fn add(&mut self, origin: Origin, row: &Row) {
        if let Some(mount) = origin.mount
            && let Some(client) = &mount.instance
            && mount.top_layer == row.layer
            && sources::comparison(mount.fs).listed_clients.is_some()
        {
            let job = (origin.owner.job.clone(), origin.unattributed());
            let key = (client.clone(), origin.host.clone());
            let used = self.0.entry(key).or_default();
            used.mount = used.mount.take().or_else(|| mount.path.clone());
            let calls = used.jobs.entry(job).or_default();
            calls.add(RequestSum::of_calls(row));
        }
    }

    pub(super) fn list(&self) -> Vec<ListedClient> {
        let list = self.0.iter().map(|((client, host), used)| {
            let jobs = used.jobs.iter().map(|((job, why), calls)| ClientJob {
                job: job.clone(),
                unattributed: *why,
                calls: calls.count,
                total_ns: calls.total,
            });
            ListedClient {
                client: client.clone(),
                host: host.clone(),
                mount: used.mount.clone(),
                jobs: jobs.sorted_by_key(|job| Reverse(job.total_ns)).collect(),
            }
        });
        list.collect()
    }
}

/// Gives a listed client's counters the path of its traced mount.
pub fn label_mount(block: &mut Block, clients: &[ListedClient]) {
    let target = block.subject.target.as_ref();
    let client = clients.iter().find(|it| Some(&it.client) == target);
    if let Some(mount) = client.and_then(|client| client.mount.as_ref()) {
        block.details.set("mount_point", mount);
    }
}
