//! Takes a job's calls from the node's short intervals, and gives one longer interval of the job's
//! capture. It holds its own mounts, probes and owners, so that a new file can begin with it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::others::OthersLoad;
use crate::analysis::{
    FIRST_STAND_IN, MergedRows, Origin, ProbeStates, UnlistedSlowCalls, least_busy_processes,
};
use crate::model::{
    Event, EventKind, InFlight, Interval, Life, LossCause, Mount, MountId, Owner, OwnerId,
    ProbeState, Row, SlowCall, Text, grow, sum,
};
use crate::units;

const MOST_SLOW_CALLS: usize = 200;
const MOST_EVENTS: usize = 1000;
const MOST_STAND_INS: usize = 64;

/// How many of each an interval keeps apart.
#[derive(Clone, Copy, Default)]
pub struct IntervalLimits {
    pub processes: usize,
    pub files: usize,
}

#[derive(Default)]
pub struct JobInterval {
    /// The probes' states at the start of the interval, and each change since.
    pub probes: Vec<ProbeState>,
    /// Only the mounts that the job has ever used.
    pub mounts: BTreeMap<MountId, Mount>,
    events: Vec<Event>,
    events_omitted: u64,
    pub in_flight: Vec<InFlight>,
    pub owners: HashMap<OwnerId, Owner>,
    pub others: OthersLoad,
    rows: MergedRows,
    /// The interval without its rows and its calls in flight.
    interval: Interval,
    /// The owners that earlier intervals named, and that have not retired.
    named_before: HashSet<OwnerId>,
    /// Processes past the limit are folded into stand-in owners, one for each of these Lustre
    /// job ids.
    stand_ins: Vec<Option<Text>>,
    limits: IntervalLimits,
}

impl JobInterval {
    pub fn new(probes: &ProbeStates, limits: IntervalLimits) -> Self {
        Self {
            probes: probes.current().cloned().collect(),
            limits,
            ..Self::default()
        }
    }

    pub fn add_row(&mut self, origin: Origin, row: &Row) {
        self.define(origin);
        self.rows.add(row.clone());
    }

    pub fn add_in_flight(&mut self, origin: Origin, call: &InFlight) {
        self.define(origin);
        self.in_flight.push(call.clone());
    }

    pub fn add_slow(&mut self, origin: Origin, call: &SlowCall) {
        self.define(origin);
        self.interval.slow.push(call.clone());
    }

    pub fn add_life(&mut self, origin: Origin, life: Life) {
        self.define(origin);
        self.interval.lives.push(life);
    }

    pub fn add_unlisted(&mut self, mut unlisted: UnlistedSlowCalls) {
        unlisted.add(UnlistedSlowCalls::of(&self.interval));
        unlisted.write_to(&mut self.interval);
    }

    pub fn add_not_written(&mut self, calls: u64) {
        self.interval.lost.add(LossCause::NotWritten, calls);
    }

    pub fn retire(&mut self, owner: OwnerId) {
        if self.owners.contains_key(&owner) || self.named_before.contains(&owner) {
            self.interval.retired.push(owner);
        }
    }

    /// Grows by the length of one of the node's intervals, whose calls have been added already.
    pub fn extend(&mut self, node: &Interval, undecided: u64, events: &[Event]) {
        let own = &mut self.interval;
        if own.length_ns == 0 {
            own.start_ns = node.start_ns;
        }
        grow(&mut own.length_ns, node.length_ns);
        own.lost.merge(&node.lost);
        grow(&mut own.undecided, undecided);
        if own.slow.len() > MOST_SLOW_CALLS {
            own.slow.sort_by_key(|call| Reverse(call.duration_ns));
            let cut = own.slow.drain(MOST_SLOW_CALLS..).len() as u64;
            self.add_unlisted(UnlistedSlowCalls::exactly(cut));
        }
        let concerns = |event: &&Event| event.mount.is_none_or(|id| self.mounts.contains_key(&id));
        for event in events.iter().filter(concerns) {
            match self.events.len() < MOST_EVENTS {
                true => self.events.push(event.clone()),
                false => self.events_omitted += 1,
            }
        }
        self.rows.limit_places(self.limits.files);
        // Those with rows, and those with only a life.
        let most_owners = self.limits.processes.saturating_mul(2);
        if self.owners.len().saturating_sub(MOST_SLOW_CALLS) > most_owners {
            self.fold();
        }
    }

    pub fn start_ns(&self) -> u64 {
        self.interval.start_ns
    }

    pub fn length_ns(&self) -> u64 {
        self.interval.length_ns
    }

    /// Drops the calls and events, and keeps only their numbers. False if there were none to drop.
    pub fn drop_calls(&mut self) -> bool {
        let had_any = !self.owners.is_empty() || !self.events.is_empty();
        self.add_not_written(self.calls());
        self.events_omitted += std::mem::take(&mut self.events).len() as u64;
        self.rows = MergedRows::default();
        self.others = OthersLoad::default();
        self.owners.clear();
        self.in_flight.clear();
        self.interval.slow.clear();
        self.interval.lives.clear();
        UnlistedSlowCalls::default().write_to(&mut self.interval);
        had_any
    }

    /// Takes on the time of the `next` interval, and counts its calls as not written.
    pub fn absorb_lost(&mut self, mut next: Self) {
        next.drop_calls();
        let (own, next) = (&mut self.interval, next.interval);
        grow(&mut own.length_ns, next.length_ns);
        grow(&mut own.undecided, next.undecided);
        own.lost.merge(&next.lost);
    }

    /// Returns the finished interval, and begins the next.
    pub fn take(&mut self, probes: &ProbeStates) -> Self {
        self.fold();
        let mut named_before = std::mem::take(&mut self.named_before);
        named_before.extend(self.owners.keys());
        for id in &self.interval.retired {
            named_before.remove(id);
        }
        let next = Self {
            mounts: self.mounts.clone(),
            others: self.others.emptied(),
            named_before,
            stand_ins: std::mem::take(&mut self.stand_ins),
            ..Self::new(probes, self.limits)
        };
        std::mem::replace(self, next)
    }

    /// Whether no time has passed in the interval.
    pub fn is_empty(&self) -> bool {
        self.interval.length_ns == 0
    }

    /// Counts only each mount's top layer, so that no call counts twice.
    pub fn calls(&self) -> u64 {
        let is_top = |row: &&Row| {
            let mount = self.mounts.get(&row.mount);
            mount.is_none_or(|mount| mount.top_layer == row.layer)
        };
        sum(self.rows.iter().filter(is_top).map(|row| row.count))
    }

    pub fn not_written(&self) -> u64 {
        self.interval.lost.of(&LossCause::NotWritten)
    }

    pub fn retired(&self) -> &[OwnerId] {
        &self.interval.retired
    }

    pub fn events(&self) -> impl Iterator<Item = Event> {
        let omitted = (self.events_omitted > 0).then(|| Event {
            time_ns: self.start_ns(),
            kind: EventKind::Warning,
            mount: None,
            text: format!(
                "an interval leaves out {}",
                units::counted(self.events_omitted, "event")
            ),
        });
        self.events.iter().cloned().chain(omitted)
    }

    pub fn interval(&self) -> Interval {
        Interval {
            rows: self.rows.iter().cloned().collect(),
            in_flight: self.in_flight.clone(),
            others: self.others.loads(),
            ..self.interval.clone()
        }
    }

    /// Keeps the owner and mount that a call refers to.
    fn define(&mut self, Origin { owner, mount, .. }: Origin) {
        if self.owners.get(&owner.id) != Some(owner) {
            self.owners.insert(owner.id, owner.clone());
        }
        if let Some(mount) = mount {
            let known = self.mounts.get(&mount.id);
            if known.is_none_or(|it| (&it.path, it.top_layer) != (&mount.path, mount.top_layer)) {
                let mut mount = mount.clone();
                // Aliases tell where other jobs' containers have the mount.
                mount.aliases.clear();
                self.mounts.insert(mount.id, mount);
            }
        }
    }

    /// Folds the processes that spent the least time in calls, and forgets owners that are unused.
    fn fold(&mut self) {
        let owner_of = |id| self.owners.get(&id);
        let stand_ins: HashMap<_, _> =
            least_busy_processes(self.rows.iter(), self.limits.processes, owner_of)
                .into_iter()
                .filter_map(|id| Some((id, self.stand_in(id)?)))
                .collect();
        self.rows.fold(&stand_ins);
        let lives = &mut self.interval.lives;
        lives.retain(|life| !stand_ins.contains_key(&life.owner));
        Life::keep_longest(lives, self.limits.processes);
        let named: HashSet<_> = (self.rows.iter().map(|row| row.owner))
            .chain(self.in_flight.iter().map(|call| call.owner))
            .chain(self.interval.slow.iter().map(|call| call.owner))
            .chain(self.interval.lives.iter().map(|life| life.owner))
            .collect();
        self.owners.retain(|id, _| named.contains(id));
        (self.interval.retired).retain(|id| named.contains(id) || self.named_before.contains(id));
    }

    fn stand_in(&mut self, process: OwnerId) -> Option<OwnerId> {
        let process = self.owners.get(&process)?;
        let has_room = self.stand_ins.len() < MOST_STAND_INS;
        let lustre_job = process.lustre_job.clone();
        let lustre_job = Some(lustre_job).filter(|id| has_room || self.stand_ins.contains(id));
        let lustre_job = lustre_job.flatten();
        let known = self.stand_ins.iter().position(|id| *id == lustre_job);
        let index = known.unwrap_or_else(|| {
            self.stand_ins.push(lustre_job.clone());
            self.stand_ins.len() - 1
        });
        let id = OwnerId(FIRST_STAND_IN + index as u64);
        let owner = Owner {
            id,
            lustre_job,
            ..process.whole_job()
        };
        let stand_in = self.owners.entry(id).or_insert_with(|| owner.clone());
        if stand_in.uid != owner.uid {
            (stand_in.uid, stand_in.user) = (None, None);
        }
        Some(id)
    }
}
