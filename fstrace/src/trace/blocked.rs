//! Completes the running calls with the servers and paths that only /proc and the clients' files
//! know.

use std::collections::{HashMap, HashSet};

use super::drain::Namer;
use super::outstanding::{self, Outstanding};
use super::stalled;
use crate::model::{FileSystem, InFlight, Layer};

/// Younger calls are not worth reading files for.
const BLOCKED_NS: u64 = 500_000_000;

#[derive(Default)]
pub struct Blocked {
    servers: Vec<Outstanding>,
    /// Of the calls that were blocked in the last interval too, by thread and start.
    paths: HashMap<(u32, u64), Option<String>>,
}

impl Blocked {
    /// Looks at the servers now, so that the first interval can name one.
    pub fn note_servers(&mut self) {
        self.servers = outstanding::read();
    }

    /// A FUSE request names no path, but the system call that waits for it does. Ages are as of
    /// `end_ns`.
    pub fn add_paths(&mut self, calls: &mut [InFlight], end_ns: u64) {
        let lacks = |call: &InFlight| {
            call.layer == Layer::Fop && call.path.is_none() && call.age_ns >= BLOCKED_NS
        };
        // Nobody waits for a release, so its thread has moved on.
        let key = |call: &InFlight| {
            let tid = call
                .tid
                .filter(|_| lacks(call) && call.op.as_str() != "close")?;
            Some((tid, end_ns - call.age_ns))
        };
        let keys: HashSet<_> = calls.iter().filter_map(key).collect();
        self.paths.retain(|key, _| keys.contains(key));
        let new: Vec<_> = keys
            .into_iter()
            .filter(|key| !self.paths.contains_key(key))
            .collect();
        let found = stalled::paths(new.iter().map(|(tid, _)| *tid).collect());
        self.paths
            .extend(new.into_iter().map(|key| (key, found.get(&key.0).cloned())));
        for call in calls {
            if let Some(key) = key(call) {
                call.path = self.paths.get(&key).cloned().flatten();
            }
        }
    }

    pub fn add_servers(&mut self, calls: &mut [InFlight], namer: &Namer) {
        let mounts: HashMap<_, _> = namer
            .mounts
            .live()
            .map(|(_, known)| (known.mount.id, &known.mount))
            .collect();
        let mount_of = |call: &InFlight| {
            let lacks = call.layer == Layer::Vfs
                && call.target.is_none()
                && (call.at_least || call.age_ns >= BLOCKED_NS);
            mounts
                .get(&call.mount?)
                .filter(|mount| lacks && mount.fs != FileSystem::Gluster)
        };
        let is_needed = calls.iter().any(|call| mount_of(call).is_some());
        let now = if is_needed {
            outstanding::read()
        } else {
            Vec::new()
        };
        let stuck = outstanding::stuck(&self.servers, &now);
        for call in calls {
            if let Some(mount) = mount_of(call) {
                call.target =
                    outstanding::culprit(&stuck, mount.fs, mount.instance.as_deref(), &call.op);
            }
        }
        self.servers = now;
    }
}
