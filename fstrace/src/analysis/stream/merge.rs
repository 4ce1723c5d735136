//! Takes the records of several captures, and gives them as those of one, for a view that steps
//! through time. Its intervals are aligned by the wall clock, and its owners know their nodes.

use std::collections::{HashMap, VecDeque};

use itertools::Itertools;

use super::interval_sum::IntervalSum;
use crate::analysis::completeness::node_losses::NodeLosses;
use crate::model::{Header, Interval, MountId, OwnerId, ProbeState, Record, Span};
use crate::units;

/// An owner's id is under 2^48, and its capture's number goes above that.
const OWNER_BITS: u32 = 48;

pub struct MergedCaptures<I> {
    pub header: Header,
    tracks: Vec<MergedTrack<I>>,
    has_several_hosts: bool,
    /// By the number of the track and its own id.
    mounts: HashMap<(usize, MountId), MountId>,
    node_losses: NodeLosses,
    ready: VecDeque<Record>,
}

struct MergedTrack<I> {
    header: Header,
    records: I,
    /// The next interval, and the records that come before it.
    next: Option<Interval>,
    before: Vec<Record>,
}

/// The time of the next step through several captures: from the earliest of their `waiting`
/// intervals, for as long as the longest that overlaps that one.
pub fn next_slot(waiting: impl Iterator<Item = Span> + Clone) -> Option<Span> {
    let first = waiting.clone().min()?;
    let overlapping = waiting.filter(|span| first.contains(span.start_ns));
    let length_ns = overlapping.map(Span::length_ns).max().unwrap_or(0);
    Some(Span::new(first.start_ns, length_ns))
}

impl<I: Iterator<Item = Record>> MergedCaptures<I> {
    /// Shorter intervals are summed to about `least_ns`. `None` if there is no capture.
    pub fn new(captures: impl IntoIterator<Item = (Header, I)>, least_ns: u64) -> Option<Self> {
        let track = |(header, records)| {
            let mut track = MergedTrack {
                header,
                records,
                next: None,
                before: Vec::new(),
            };
            track.advance();
            track
        };
        let is_copy = |it: &Header| {
            (
                it.id.clone(),
                it.host.clone(),
                it.start_ns,
                it.filters.clone(),
            )
        };
        let captures = captures
            .into_iter()
            .unique_by(|(header, _)| is_copy(header));
        let tracks = captures.map(track).collect_vec();
        let headers = || tracks.iter().map(|it| &it.header);
        let first = headers().min_by_key(|it| it.start_ns)?;
        let hosts = headers().map(|it| &it.host).sorted().dedup().collect_vec();
        let is_everyones = |flag: &&String| headers().all(|it| it.filters.contains(flag));
        let header = Header {
            host: units::listed(&hosts, 2).into(),
            session: None,
            part: None,
            history: headers().any(|it| it.history),
            interval_ns: headers().map(|it| it.interval_ns).fold(least_ns, u64::max),
            slow_ns: headers().map(|it| it.slow_ns).max()?,
            filters: first.filters.iter().filter(is_everyones).cloned().collect(),
            ..first.clone()
        };
        Some(Self {
            header,
            has_several_hosts: hosts.len() > 1,
            tracks,
            mounts: HashMap::new(),
            node_losses: NodeLosses::default(),
            ready: VecDeque::new(),
        })
    }

    pub fn into_captures(self) -> impl Iterator<Item = I> {
        self.tracks.into_iter().map(|track| track.records)
    }

    fn step(&mut self) -> Option<()> {
        let slot = next_slot(self.tracks.iter().flat_map(|it| &it.next).map(Span::of))?;
        let slot = Span::new(slot.start_ns, slot.length_ns().max(self.header.interval_ns));
        let (mut all, mut length_ns) = (IntervalSum::default(), 0);
        for number in 0..self.tracks.len() {
            let mut own = IntervalSum::default();
            let is_due = |next: &mut Interval| next.start_ns == slot.start_ns || slot.holds(next);
            while let Some(mut interval) = self.tracks[number].next.take_if(is_due) {
                for record in std::mem::take(&mut self.tracks[number].before) {
                    let renamed = self.renamed(number, record);
                    self.ready.push_back(renamed);
                }
                (self.node_losses).keep_new(&self.tracks[number].header, &mut interval);
                self.rename_in(number, &mut interval);
                own.add(interval);
                self.tracks[number].advance();
            }
            length_ns = length_ns.max(own.outline().length_ns);
            all.add_beside(own.finish());
        }
        self.ready.push_back(Record::Interval(Interval {
            start_ns: slot.start_ns,
            length_ns,
            ..all.finish()
        }));
        Some(())
    }

    fn mount(&mut self, track: usize, id: MountId) -> MountId {
        let next = MountId(self.mounts.len() as u32 + 1);
        *self.mounts.entry((track, id)).or_insert(next)
    }

    fn renamed(&mut self, track: usize, mut record: Record) -> Record {
        let host = self.tracks[track].header.host.clone();
        match &mut record {
            Record::Mount(mount) => mount.id = self.mount(track, mount.id),
            Record::Owner(owner) => {
                (owner.id, owner.host) = (owner_id(track, owner.id), Some(host));
            }
            Record::Probe(probe) => {
                if let Some(id) = probe.mount() {
                    let name = ProbeState::name_for_mount(&host, self.mount(track, id));
                    probe.function = format!("{} on {name}", probe.function).into();
                }
            }
            Record::Event(event) => {
                event.mount = event.mount.map(|id| self.mount(track, id));
                if self.has_several_hosts {
                    event.text = format!("{host}: {}", event.text);
                }
            }
            Record::Source(_) | Record::Interval(_) => {}
        }
        record
    }

    fn rename_in(&mut self, track: usize, interval: &mut Interval) {
        for id in interval.owners_mut() {
            *id = owner_id(track, *id);
        }
        let rows = interval.rows.iter_mut().map(|it| &mut it.mount);
        let in_flight = interval.in_flight.iter_mut().flat_map(|it| &mut it.mount);
        let slow = interval.slow.iter_mut().map(|it| &mut it.mount);
        for id in rows.chain(in_flight).chain(slow) {
            *id = self.mount(track, *id);
        }
        for id in &mut interval.retired {
            *id = owner_id(track, *id);
        }
        // Each node's readings go on from its own earlier ones.
        for reading in interval.stats.iter_mut().filter(|_| self.has_several_hosts) {
            reading.source =
                format!("{} on {}", reading.source, self.tracks[track].header.host).into();
        }
    }
}

fn owner_id(track: usize, id: OwnerId) -> OwnerId {
    OwnerId(id.0 ^ (track as u64) << OWNER_BITS)
}

impl<I: Iterator<Item = Record>> MergedTrack<I> {
    fn advance(&mut self) {
        for record in self.records.by_ref() {
            match record {
                Record::Interval(interval) => return self.next = Some(interval),
                other => self.before.push(other),
            }
        }
    }
}

impl<I: Iterator<Item = Record>> Iterator for MergedCaptures<I> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        if self.ready.is_empty() {
            self.step()?;
        }
        self.ready.pop_front()
    }
}
