//! Threads that are blocked where no probe saw them enter: since before the run, or in a function
//! that is too hot to probe, as a path walk is when its server hangs.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::drain::Namer;
use super::mounts::Known;
use super::mounts::mountinfo::Entry;
use super::outstanding::{self, Outstanding};
use super::stalled::{self, Stalled};
use crate::model::{FileSystem, InFlight, Layer, Owner};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(20);

/// Reading every thread's stack is costly, so it is done only while a server makes no headway.
pub struct Unseen {
    threads: Vec<Stalled>,
    /// Of those threads, by pid.
    owners: HashMap<u32, Owner>,
    /// The probes' ids of the Gluster mounts whose daemons have answered since the last look.
    answered: HashSet<u32>,
    metadata_servers: Vec<Outstanding>,
    looked: Instant,
    scanned: Instant,
    scan_took: Duration,
    /// Whether the last interval had threads that only a scan can find.
    scans_help: bool,
}

impl Unseen {
    pub fn new() -> Self {
        let (threads, owners, answered, metadata_servers) = Default::default();
        Self {
            threads,
            owners,
            answered,
            metadata_servers,
            looked: Instant::now(),
            scanned: Instant::now(),
            scan_took: Duration::ZERO,
            scans_help: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// Scans if it is due. `answered` are the Gluster mounts that have just completed a request.
    pub fn watch(&mut self, answered: impl Iterator<Item = u32>, namer: &mut Namer) {
        self.answered.extend(answered);
        if self.looked.elapsed() < LOOK_EVERY {
            return;
        }
        self.looked = Instant::now();
        let answered = std::mem::take(&mut self.answered);
        let daemon_hangs = (namer.mounts.live())
            .any(|(id, it)| !answered.contains(&id) && stalled::gluster_is_waited_for(&it.places));
        let mut mounted = namer.mounts.file_systems();
        mounted.remove(&FileSystem::Gluster);
        let now = match mounted.is_empty() {
            true => Vec::new(),
            false => outstanding::read_metadata(),
        };
        let server_hangs = !outstanding::stuck(&self.metadata_servers, &now).is_empty();
        self.metadata_servers = now;
        if (daemon_hangs || server_hangs) && self.scanned.elapsed() >= self.rest() {
            let start = Instant::now();
            self.scan(namer);
            (self.scanned, self.scan_took) = (Instant::now(), start.elapsed());
        }
    }

    /// Scans take 5% of the time while they help. Otherwise they take less, but come soon enough
    /// for a hang that begins during a long wait for a lock.
    fn rest(&self) -> Duration {
        let least = 20 * self.scan_took;
        match self.scans_help {
            true => least,
            false => (500 * self.scan_took).min(LONGEST_REST).max(least),
        }
    }

    pub fn scan(&mut self, namer: &mut Namer) {
        let places = namer.mounts.live().flat_map(|(_, it)| it.places.clone());
        let mut found = stalled::scan(places.collect());
        let known: HashSet<_> = self.threads.iter().map(|thread| thread.tid).collect();
        found.retain(|thread| !known.contains(&thread.tid));
        let pids: HashSet<_> = found.iter().map(|thread| thread.pid).collect();
        let strangers = pids.into_iter().filter(|it| !self.owners.contains_key(it));
        let owners = (namer.owners.resolver).read_now(strangers.collect(), namer.maps);
        self.owners.extend(owners);
        self.threads.extend(found);
    }

    /// Adds those that are still blocked.
    pub fn add_to(&mut self, calls: &mut Vec<InFlight>, with_paths: bool, namer: &mut Namer) {
        self.threads = stalled::still(self.without_timed(calls));
        self.scans_help = !self.threads.is_empty();
        let pids: HashSet<_> = self.threads.iter().map(|thread| thread.pid).collect();
        self.owners.retain(|pid, _| pids.contains(pid));
        for thread in &self.threads {
            let holds = |known: &&Known| {
                let is_there = |place: &Entry| known.places.iter().any(|it| it.id == place.id);
                known.mount.fs == thread.fs && thread.place.as_ref().is_none_or(is_there)
            };
            let mounts = namer.mounts.live().map(|(_, known)| known).filter(holds);
            let mounts: Vec<_> = mounts.map(|known| &known.mount).collect();
            let (Some(first), Some(owner)) = (mounts.first(), self.owners.get(&thread.pid)) else {
                continue;
            };
            let mut call = thread.in_flight(namer.owners.found(owner, namer.journal), with_paths);
            call.mount = (mounts.len() == 1).then_some(first.id);
            if call.layer == Layer::Vfs {
                call.layer = first.top_layer;
            }
            calls.push(call);
        }
    }

    /// A thread that a probe has seen is listed already.
    fn without_timed(&mut self, calls: &[InFlight]) -> Vec<Stalled> {
        let timed = calls.iter().filter(|call| call.layer != Layer::Rpc);
        let timed: HashSet<_> = timed.filter_map(|call| call.tid).collect();
        let mut threads = std::mem::take(&mut self.threads);
        threads.retain(|thread| !timed.contains(&thread.tid));
        threads
    }
}
