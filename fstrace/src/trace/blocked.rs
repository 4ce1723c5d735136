//! Completes the probes' list of running calls with what only /proc and the clients' files know:
//! the calls that began before the probes, and the servers and paths that the probes lack.

use std::collections::{HashMap, HashSet};

use super::drain::Namer;
use super::mounts::Known;
use super::outstanding::{self, Outstanding};
use super::stalled::{self, Stalled};
use crate::kernel::monotonic_ns;
use crate::model::{FileSystem, InFlight, Layer};

/// Younger calls are not worth reading files for.
const BLOCKED_NS: u64 = 500_000_000;

#[derive(Default)]
pub struct Blocked {
    older: Vec<Stalled>,
    older_since_ns: u64,
    servers: Vec<Outstanding>,
    /// Of the calls that were blocked in the last interval too, by thread and start.
    paths: HashMap<(u32, u64), Option<String>>,
}

impl Blocked {
    /// Looks for the threads that are blocked already.
    pub fn find_older<'a>(&mut self, mounts: impl Iterator<Item = &'a Known>) {
        self.older = stalled::scan(mounts.flat_map(|known| known.places.clone()).collect());
        self.older_since_ns = monotonic_ns();
        if !self.older.is_empty() {
            self.servers = outstanding::read();
        }
    }

    /// The ages of `calls` are as of `end_ns`.
    pub fn complete(
        &mut self,
        calls: &mut Vec<InFlight>,
        end_ns: u64,
        with_paths: bool,
        namer: &mut Namer,
    ) {
        if with_paths {
            self.add_paths(calls, end_ns);
        }
        self.add_older(calls, with_paths, namer);
        self.add_servers(calls, namer);
    }

    fn add_older(&mut self, calls: &mut Vec<InFlight>, with_paths: bool, namer: &mut Namer) {
        // A thread that a probe has seen is in a later call.
        let seen: HashSet<_> = calls
            .iter()
            .filter(|call| call.layer != Layer::Rpc)
            .filter_map(|call| call.tid)
            .collect();
        self.older.retain(|thread| !seen.contains(&thread.tid));
        self.older = stalled::still(std::mem::take(&mut self.older));
        let age_ns = monotonic_ns() - self.older_since_ns;
        for thread in &self.older {
            let holds = |known: &Known| {
                thread
                    .place
                    .as_ref()
                    .is_none_or(|it| known.places.iter().any(|own| own.id == it.id))
            };
            let mounts = namer
                .mounts
                .live()
                .map(|(_, known)| known)
                .filter(|it| it.mount.fs == thread.fs && holds(it));
            let mounts: Vec<_> = mounts.map(|known| &known.mount).collect();
            let Some(top_layer) = mounts.first().map(|mount| mount.top_layer) else {
                continue;
            };
            let mount = if let [only] = mounts[..] {
                Some(only.id)
            } else {
                None
            };
            let call = thread.in_flight(
                namer.owners.older(thread.pid, namer.journal),
                age_ns,
                with_paths,
            );
            let layer = if call.layer == Layer::Vfs {
                top_layer
            } else {
                call.layer
            };
            calls.push(InFlight {
                mount,
                layer,
                ..call
            });
        }
    }

    /// A FUSE request names no path, but the system call that waits for it does.
    fn add_paths(&mut self, calls: &mut [InFlight], end_ns: u64) {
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

    fn add_servers(&mut self, calls: &mut [InFlight], namer: &Namer) {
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
