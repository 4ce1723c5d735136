//! Takes a Kubernetes pod's uid, and gives its `namespace/name`. The kubelet names each pod's folder
//! of logs after all three, so the cluster's API is not needed.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use compact_str::format_compact;

use super::job::Scheduler;
use crate::bounded;
use crate::model::{Owner, Text};

const LOGS: &str = "/var/log/pods";
const LIMIT: Duration = Duration::from_millis(200);
/// After a pod was not found, or the folder did not answer.
const RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct PodNames {
    /// By uid.
    names: HashMap<Text, Text>,
    /// The pods that were looked for in vain, and when.
    missed: HashMap<Text, Instant>,
}

impl PodNames {
    /// A pod without a folder keeps its uid for a name.
    pub fn name(&mut self, owner: &mut Owner) {
        let is_pod = owner.scheduler.as_deref() == Some(Scheduler::Kubernetes.name());
        let uid = owner.job.as_ref().filter(|_| is_pod);
        if let Some(name) = uid.and_then(|uid| self.find(uid)) {
            owner.pod_uid = owner.job.replace(name);
        }
    }

    fn find(&mut self, uid: &Text) -> Option<Text> {
        self.missed.retain(|_, at| at.elapsed() < RETRY_AFTER);
        if !self.names.contains_key(uid) && !self.missed.contains_key(uid) {
            if let Some(names) = bounded::run(LIMIT, list).flatten() {
                self.names = names;
            }
            self.missed.insert(uid.clone(), Instant::now());
        }
        self.names.get(uid).cloned()
    }
}

fn list() -> Option<HashMap<Text, Text>> {
    let folders = fs::read_dir(LOGS).ok()?.flatten();
    Some(
        folders
            .filter_map(|it| uid_and_name(it.file_name().to_str()?))
            .collect(),
    )
}

/// From `NAMESPACE_NAME_UID`. Kubernetes allows no `_` in any of them.
fn uid_and_name(folder: &str) -> Option<(Text, Text)> {
    let (namespace, rest) = folder.split_once('_')?;
    let (name, uid) = rest.split_once('_')?;
    Some((uid.into(), format_compact!("{namespace}/{name}")))
}
