//! Takes a session's records, and gives the intervals of the node's history. An interval of the
//! history can be given again, to become a part of a longer one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::native::NativeChanges;
use crate::analysis::{Catalog, IntervalSum, ProbeStates, SlowCount};
use crate::model::{
    Event, Header, Interval, Mount, Owner, OwnerId, ProbeState, Record, SourceState, Span, Text,
    Unattributed,
};

/// Only calls of about a second are listed. It is the start of a band, so the rest count exactly.
const LISTED_FROM_NS: u64 = 1 << 30;
const MOST_SLOW_CALLS: usize = 10;
const MOST_BLOCKED_CALLS: usize = 100;
const MOST_EVENTS: usize = 100;
/// Further jobs and programs of one interval are summed as overflow.
const MOST_OWNERS: usize = 1024;
/// A greater jump between intervals is a step of the clock.
const LEAST_STEP_NS: u64 = 500_000_000;

/// An interval with all that a new file needs to begin with it.
pub struct HistoryInterval {
    pub header: Header,
    /// The wall clock has stepped since the interval before.
    pub follows_a_step: bool,
    pub mounts: Vec<Mount>,
    /// The probes' states at the start of the interval, and each change since.
    pub probes: Vec<ProbeState>,
    pub sources: Vec<SourceState>,
    pub events: Vec<Event>,
    /// The interval's ids are indices into this.
    pub owners: Vec<Owner>,
    pub interval: Interval,
}

pub struct HistoryBuilder {
    header: Header,
    states: ProbeStates,
    sources: BTreeMap<Text, SourceState>,
    native: NativeChanges,
    probes: Vec<ProbeState>,
    events: Vec<Event>,
    owners: HashMap<Owner, OwnerId>,
    sum: IntervalSum,
    /// Where the session's last interval ended.
    reached_ns: Option<u64>,
    follows_a_step: bool,
}

impl HistoryBuilder {
    pub fn new(session: &Header, interval_ns: u64) -> Self {
        Self {
            header: Header {
                interval_ns,
                slow_ns: session.slow_ns.max(LISTED_FROM_NS),
                ..session.clone()
            },
            states: ProbeStates::default(),
            sources: BTreeMap::new(),
            native: NativeChanges::default(),
            probes: Vec::new(),
            events: Vec::new(),
            owners: HashMap::new(),
            sum: IntervalSum::default(),
            reached_ns: None,
            follows_a_step: false,
        }
    }

    /// `catalog` must know `record` already. Gives the intervals that it ends. Unless `may_end`, the
    /// one under way grows longer.
    pub fn push(
        &mut self,
        catalog: &Catalog,
        record: &Record,
        may_end: bool,
    ) -> Vec<HistoryInterval> {
        let mut ended = Vec::new();
        match record {
            Record::Probe(state) => {
                self.states.learn(state);
                self.probes.push(state.clone());
            }
            Record::Source(state) => drop(self.sources.insert(state.source.clone(), state.clone())),
            Record::Event(event) if self.events.len() < MOST_EVENTS => {
                self.events.push(event.clone())
            }
            Record::Interval(interval) => {
                let before_ns = self.reached_ns.replace(Span::of(interval).end_ns);
                if before_ns.is_some_and(|it| it.abs_diff(interval.start_ns) >= LEAST_STEP_NS) {
                    ended.extend(self.take(catalog));
                    self.follows_a_step = true;
                }
                self.add(catalog, interval);
                if may_end
                    && Span::of(self.sum.outline()).reaches_a_multiple_of(self.header.interval_ns)
                {
                    ended.extend(self.take(catalog));
                }
            }
            _ => {}
        }
        ended
    }

    fn add(&mut self, catalog: &Catalog, interval: &Interval) {
        self.native.add(&interval.stats);
        let listed_ns = self.header.slow_ns;
        let slow = interval
            .slow
            .iter()
            .filter(|it| it.duration_ns >= listed_ns);
        let blocked = interval
            .in_flight
            .iter()
            .filter(|it| it.age_ns >= listed_ns);
        let mut kept = Interval {
            start_ns: interval.start_ns,
            length_ns: interval.length_ns,
            rows: interval
                .rows
                .iter()
                .map(|row| row.without_files())
                .collect(),
            lost: interval.lost.clone(),
            undecided: interval.undecided,
            slow: slow.cloned().collect(),
            in_flight: blocked.cloned().collect(),
            ..Interval::default()
        };
        // An interval grows without end while nothing can be written.
        kept.slow
            .retain(|_| self.sum.outline().slow.len() < 100 * MOST_SLOW_CALLS);
        let mut ids = HashMap::new();
        for id in kept.owners_mut() {
            *id = *(ids.entry(*id)).or_insert_with(|| self.id_for(catalog.origin(*id, None).owner));
        }
        self.sum.add(kept);
    }

    /// A job's processes are summed by user, and those outside any job by name too.
    fn id_for(&mut self, process: &Owner) -> OwnerId {
        let mut owner = Owner {
            id: OwnerId::default(),
            comm: process.comm.clone().filter(|_| process.job.is_none()),
            ..process.whole_job()
        };
        if self.owners.len() >= MOST_OWNERS && !self.owners.contains_key(&owner) {
            owner = Owner {
                unattributed: Some(Unattributed::Overflow),
                ..Owner::default()
            };
        }
        let next = OwnerId(self.owners.len() as u64);
        *self.owners.entry(owner).or_insert(next)
    }

    /// Ends the interval under way. `None` if no time has passed in it.
    pub fn take(&mut self, catalog: &Catalog) -> Option<HistoryInterval> {
        let mut interval =
            Some(std::mem::take(&mut self.sum).finish()).filter(|it| it.length_ns > 0)?;
        interval.stats = self.native.take();
        interval.slow.sort_by_key(|call| Reverse(call.duration_ns));
        interval.slow.truncate(MOST_SLOW_CALLS);
        interval.in_flight.sort_by_key(|call| Reverse(call.age_ns));
        interval.in_flight.truncate(MOST_BLOCKED_CALLS);
        (SlowCount::of(&interval, self.header.slow_ns).unlisted()).write_to(&mut interval);
        let mut owners = Vec::from_iter(self.owners.drain());
        owners.sort_unstable_by_key(|(_, id)| *id);
        let next_probes = self.states.current().cloned().collect();
        Some(HistoryInterval {
            header: Header {
                start_ns: interval.start_ns,
                ..self.header.clone()
            },
            follows_a_step: std::mem::take(&mut self.follows_a_step),
            mounts: catalog.mounts().cloned().collect(),
            probes: std::mem::replace(&mut self.probes, next_probes),
            sources: self.sources.values().cloned().collect(),
            events: std::mem::take(&mut self.events),
            owners: owners.into_iter().map(|(owner, _)| owner).collect(),
            interval,
        })
    }
}
