//! Threads that are blocked where no probe saw them enter: since before the run, or in a function
//! that has no probe. Their stacks show them, and each wait that ends is given once.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::blocked::BLOCKED_NS;
use super::drain::Namer;
use super::mounts::Known;
use super::mounts::mountinfo::Entry;
use super::stalled::{self, Stalled};
use crate::model::{InFlight, Layer, Owner};

const LOOK_EVERY: Duration = Duration::from_millis(900);
const LONGEST_REST: Duration = Duration::from_secs(20);

/// Reading every thread's stack is costly, so it is done only while something hangs.
pub struct Unseen {
    threads: Vec<Stalled>,
    /// Of those threads, by pid.
    owners: HashMap<u32, Owner>,
    /// The probes' ids of the Gluster mounts whose daemons have answered since the last look.
    answered: HashSet<u32>,
    looked: Instant,
    scanned: Instant,
    scan_took: Duration,
}

/// A wait that has ended, as it was last seen.
pub struct Ended {
    pub call: InFlight,
    pub start_ns: u64,
    pub owner: Owner,
}

impl Unseen {
    pub fn new() -> Self {
        let (threads, owners, answered) = Default::default();
        Self {
            threads,
            owners,
            answered,
            looked: Instant::now(),
            scanned: Instant::now(),
            scan_took: Duration::ZERO,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// Takes the Gluster mounts that have just completed a request.
    pub fn note_answers(&mut self, mounts: impl Iterator<Item = u32>) {
        self.answered.extend(mounts);
    }

    /// Whether something hangs, and scans have had their rest. `timed` are the running calls.
    pub fn is_due(&mut self, has_silent_server: bool, timed: &[InFlight], namer: &Namer) -> bool {
        if self.looked.elapsed() < LOOK_EVERY {
            return false;
        }
        self.looked = Instant::now();
        let answered = std::mem::take(&mut self.answered);
        let daemon_is_silent = (namer.mounts.live())
            .any(|(id, it)| !answered.contains(&id) && stalled::gluster_is_waited_for(&it.places));
        let blocked = timed.iter().filter(|call| call.age_ns >= 2 * BLOCKED_NS);
        let (locks, others): (Vec<_>, Vec<_>) = blocked.partition(|it| it.op.is_file_lock());
        // In a hang scans take 5% of the time. A slow call, or a daemon that waits for a file
        // lock, is seldom one, and then they take 0.2%.
        let hangs = has_silent_server || !self.is_empty() || daemon_is_silent && locks.is_empty();
        let least = 20 * self.scan_took;
        let rest = match hangs {
            true => least,
            false => (500 * self.scan_took).min(LONGEST_REST).max(least),
        };
        (has_silent_server || daemon_is_silent || !others.is_empty())
            && self.scanned.elapsed() >= rest
    }

    /// `timed` are the calls that the probes had at `timed_ns`.
    pub fn scan(&mut self, timed: &[InFlight], timed_ns: u64, namer: &mut Namer) {
        let start = Instant::now();
        let mut known = timed_threads(timed);
        known.extend(self.threads.iter().map(|thread| thread.tid));
        let mut found = stalled::scan(namer.mounts.places(), known);
        let since = namer.maps.threads_entered_since(timed_ns);
        found.retain(|thread| !since.contains(&thread.tid));
        stalled::date(&mut found);
        let pids: HashSet<_> = found.iter().map(|thread| thread.pid).collect();
        let strangers = pids.into_iter().filter(|it| !self.owners.contains_key(it));
        let owners = (namer.owners.resolver).read_now(strangers.collect(), namer.maps);
        self.owners.extend(owners);
        self.threads.extend(found);
        (self.scanned, self.scan_took) = (Instant::now(), start.elapsed());
    }

    /// Adds those that are still blocked, with their ages as of `end_ns`, and gives the others.
    pub fn add_to(
        &mut self,
        calls: &mut Vec<InFlight>,
        end_ns: u64,
        with_paths: bool,
        namer: &mut Namer,
    ) -> Vec<Ended> {
        // One that a probe has seen since has gone on to another call.
        let timed = timed_threads(calls);
        let has_gone_on = |thread: &mut Stalled| timed.contains(&thread.tid);
        let mut gone: Vec<_> = self.threads.extract_if(.., has_gone_on).collect();
        gone.extend(stalled::take_ended(&mut self.threads));

        let mut describe = |thread, at_ns| self.describe(thread, at_ns, with_paths, namer);
        let blocked = self.threads.iter();
        calls.extend(blocked.filter_map(|thread| describe(thread, end_ns)));
        let ended = gone.iter().filter_map(|thread| {
            // A shorter one may be a call that the probes timed meanwhile.
            let is_long = thread.seen_ns().saturating_sub(thread.start_ns) >= BLOCKED_NS;
            Some(Ended {
                call: is_long.then(|| describe(thread, thread.seen_ns()))??,
                start_ns: thread.start_ns,
                owner: self.owners.get(&thread.pid)?.clone(),
            })
        });
        let ended = ended.collect();
        let pids: HashSet<_> = self.threads.iter().map(|thread| thread.pid).collect();
        self.owners.retain(|pid, _| pids.contains(pid));
        ended
    }

    fn describe(
        &self,
        thread: &Stalled,
        at_ns: u64,
        with_path: bool,
        namer: &mut Namer,
    ) -> Option<InFlight> {
        let holds = |known: &&Known| {
            let is_there = |place: &Entry| known.places.iter().any(|it| it.id == place.id);
            known.mount.fs == thread.fs && thread.place.as_ref().is_none_or(is_there)
        };
        let mounts = namer.mounts.live().map(|(_, known)| known).filter(holds);
        let mounts: Vec<_> = mounts.map(|known| &known.mount).collect();
        let (first, owner) = (mounts.first()?, self.owners.get(&thread.pid)?);
        let owner = namer.owners.found(owner, namer.journal);
        let mut call = thread.in_flight(owner, at_ns, with_path);
        call.mount = (mounts.len() == 1).then_some(first.id);
        if call.layer == Layer::Vfs {
            call.layer = first.top_layer;
        }
        Some(call)
    }
}

/// A thread goes on while its requests and asynchronous calls run.
fn timed_threads(calls: &[InFlight]) -> HashSet<u32> {
    let holding = calls
        .iter()
        .filter(|it| !matches!(it.layer, Layer::Rpc | Layer::Aio));
    holding.filter_map(|call| call.tid).collect()
}
