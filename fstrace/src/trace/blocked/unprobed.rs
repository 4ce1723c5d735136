//! Finds by their stacks the threads that are blocked where no probe saw them enter: since before
//! the run, or in a function that has no probe. Gives them as calls in flight, and each wait once
//! more when it ends.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::BLOCKED_NS;
use crate::model::{InFlight, Layer, Op, Owner};
use crate::trace::drain::NodeState;
use crate::trace::mounts::KnownMount;
use crate::trace::mounts::mountinfo::MountPlace;
use crate::trace::stalled::{self, StalledThread};

const LOOK_EVERY: Duration = Duration::from_millis(900);
const LONGEST_REST: Duration = Duration::from_secs(20);

/// Reading every thread's stack is costly, so it is done only while something hangs.
pub struct UnprobedWaits {
    is_file_lock: fn(&Op) -> bool,
    threads: Vec<StalledThread>,
    /// The owners of `threads`, by pid.
    owners: HashMap<u32, Owner>,
    /// The probes' ids of the mounts whose daemons have answered since `looked`.
    answered: HashSet<u32>,
    looked: Instant,
    scanned: Instant,
    scan_took: Duration,
}

/// A wait that has ended, as it was last seen.
pub struct EndedWait {
    pub call: InFlight,
    pub start_ns: u64,
    pub owner: Owner,
}

impl UnprobedWaits {
    pub fn new(is_file_lock: fn(&Op) -> bool) -> Self {
        let (threads, owners, answered) = Default::default();
        Self {
            is_file_lock,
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

    /// Notes the mounts whose daemons have just completed a request.
    pub fn note_answers(&mut self, mounts: impl Iterator<Item = u32>) {
        self.answered.extend(mounts);
    }

    /// Whether to scan now: something may hang, and the last scan is long enough ago. `timed` are
    /// the calls that the probes have in flight.
    pub fn is_due(
        &mut self,
        has_silent_server: bool,
        timed: &[InFlight],
        node: &NodeState,
    ) -> bool {
        if self.looked.elapsed() < LOOK_EVERY {
            return false;
        }
        self.looked = Instant::now();
        let answered = std::mem::take(&mut self.answered);
        let daemon_is_silent = (node.mounts.live()).any(|(id, it)| {
            !answered.contains(&id) && it.places.iter().any(stalled::waits_for_daemon)
        });
        let blocked = timed.iter().filter(|call| call.age_ns >= 2 * BLOCKED_NS);
        let (locks, others): (Vec<_>, Vec<_>) = blocked.partition(|it| (self.is_file_lock)(&it.op));
        // In a hang, scans may take 5% of the time. A slow call, or a daemon that waits for a file
        // lock, is seldom a hang, and then scans may take 0.2%.
        let hangs = has_silent_server || !self.is_empty() || daemon_is_silent && locks.is_empty();
        let least = 20 * self.scan_took;
        let rest = match hangs {
            true => least,
            false => (500 * self.scan_took).min(LONGEST_REST).max(least),
        };
        (has_silent_server || daemon_is_silent || !others.is_empty())
            && self.scanned.elapsed() >= rest
    }

    /// Adds the blocked threads that are not yet known. `timed` are the calls that the probes had
    /// in flight at `timed_ns`.
    pub fn scan(&mut self, timed: &[InFlight], timed_ns: u64, node: &mut NodeState) {
        let start = Instant::now();
        let mut known = timed_threads(timed);
        known.extend(self.threads.iter().map(|thread| thread.tid));
        let mut found = stalled::scan(node.mounts.places(), known, node.mounts.clients);
        let since = node.maps.threads_entered_since(timed_ns);
        found.retain(|thread| !since.contains(&thread.tid));
        stalled::date(&mut found);
        let pids: HashSet<_> = found.iter().map(|thread| thread.pid).collect();
        let unread = pids.into_iter().filter(|it| !self.owners.contains_key(it));
        let owners = (node.owners.resolver).read_now(unread.collect(), &node.maps);
        self.owners.extend(owners);
        self.threads.extend(found);
        (self.scanned, self.scan_took) = (Instant::now(), start.elapsed());
    }

    /// Gives the calls that are still blocked, with their ages as of `end_ns`, and the waits that
    /// have ended. `timed` are the calls that the probes have.
    pub fn update(
        &mut self,
        timed: &[InFlight],
        end_ns: u64,
        with_paths: bool,
        node: &mut NodeState,
    ) -> (Vec<InFlight>, Vec<EndedWait>) {
        // A thread that a probe has seen since has gone on to another call.
        let timed = timed_threads(timed);
        let has_gone_on = |thread: &mut StalledThread| timed.contains(&thread.tid);
        let mut gone: Vec<_> = self.threads.extract_if(.., has_gone_on).collect();
        gone.extend(stalled::take_ended(&mut self.threads, node.mounts.clients));

        let mut describe = |thread, at_ns| self.describe(thread, at_ns, with_paths, node);
        let blocked = self.threads.iter();
        let blocked = blocked
            .filter_map(|thread| describe(thread, end_ns))
            .collect();
        let ended = gone.iter().filter_map(|thread| {
            // A shorter wait may be a call that the probes timed meanwhile.
            let is_long = thread.seen_ns().saturating_sub(thread.start_ns) >= BLOCKED_NS;
            Some(EndedWait {
                call: is_long.then(|| describe(thread, thread.seen_ns()))??,
                start_ns: thread.start_ns,
                owner: self.owners.get(&thread.pid)?.clone(),
            })
        });
        let ended = ended.collect();
        let pids: HashSet<_> = self.threads.iter().map(|thread| thread.pid).collect();
        self.owners.retain(|pid, _| pids.contains(pid));
        (blocked, ended)
    }

    fn describe(
        &self,
        thread: &StalledThread,
        at_ns: u64,
        with_path: bool,
        node: &mut NodeState,
    ) -> Option<InFlight> {
        let holds = |known: &&KnownMount| {
            let is_there = |place: &MountPlace| known.places.iter().any(|it| it.id == place.id);
            known.client == thread.client && thread.place.as_ref().is_none_or(is_there)
        };
        let mounts = node.mounts.live().map(|(_, known)| known).filter(holds);
        let mounts: Vec<_> = mounts.map(|known| &known.mount).collect();
        let (first, owner) = (mounts.first()?, self.owners.get(&thread.pid)?);
        let owner = node.owners.found(owner, &mut node.journal);
        let mut call = thread.in_flight(owner, at_ns, with_path);
        call.mount = (mounts.len() == 1).then_some(first.id);
        if call.layer == Layer::Vfs {
            call.layer = first.top_layer;
        }
        Some(call)
    }
}

/// The threads that `calls` hold up. Requests and asynchronous calls do not hold up a thread.
fn timed_threads(calls: &[InFlight]) -> HashSet<u32> {
    let holding = calls
        .iter()
        .filter(|it| !matches!(it.layer, Layer::Rpc | Layer::Aio));
    holding.filter_map(|call| call.tid).collect()
}
