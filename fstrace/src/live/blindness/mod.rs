//! Notices a layer that is blind: its probes are attached but count nothing on a mount, while a
//! [`Witness`] shows activity there. Takes a session's records, and adds a warning and a gap.
//!
//! It only compares what the session has read anyway, and so waits for nothing.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::analysis::ProbeStates;
use crate::counters::{Accumulator, CounterChange};
use crate::fs::proof::{self, Witness, WitnessCounters, WitnessedActivity};
use crate::model::{
    Counter, Event, EventKind, Interval, Layer, Mount, MountId, Outcome, ProbeState, ProbeStatus,
    Record, Span, grow, sum,
};
use crate::trace::DaemonReads;
use crate::{fs, units};

/// Fewer calls may be the stragglers that no probe can see, such as a reader thread's first.
const LEAST_CALLS: u64 = 20;
/// How long a layer has to count a call after a witness did.
const GRACE_NS: u64 = 1_000_000_000;
/// Keeps out the interval that follows one with a count, as a call may end in each of the two.
const MARGIN_NS: u64 = 10_000_000;

#[derive(Default)]
pub struct BlindnessWatch {
    mounts: BTreeMap<MountId, Mount>,
    probes: ProbeStates,
    counters: Accumulator,
    silences: BTreeMap<(MountId, Layer), LayerSilence>,
}

/// A time in which one layer has counted nothing on one mount.
#[derive(Default)]
struct LayerSilence {
    since_ns: u64,
    /// What each of the file system's witnesses has shown meanwhile, by its index.
    testimonies: BTreeMap<usize, Testimony>,
    is_reported: bool,
}

#[derive(Default)]
struct Testimony {
    calls: u64,
    /// Enough of those calls to accuse the layer, once it has had time to count them.
    pending: Option<WitnessedCalls>,
}

#[derive(Clone, Copy)]
struct WitnessedCalls {
    calls: u64,
    /// They were all made by this time.
    by_ns: u64,
}

/// What an interval tells of every mount.
struct Observation<'a> {
    interval: &'a Interval,
    changes: Vec<CounterChange>,
    daemon_reads: &'a [DaemonReads],
}

impl BlindnessWatch {
    /// Must be given every record. What it adds goes before the interval, if they end with one.
    pub fn annotate(&mut self, records: &mut Vec<Record>, daemon_reads: &[DaemonReads]) {
        let mut added = Vec::new();
        for record in &*records {
            match record {
                Record::Mount(mount) => drop(self.mounts.insert(mount.id, mount.clone())),
                Record::Probe(state) => self.probes.learn(state),
                Record::Event(event) => self.learn(event, &mut added),
                Record::Interval(interval) => self.review(interval, daemon_reads, &mut added),
                Record::Owner(_) | Record::Source(_) => {}
            }
        }
        let before_last = records.len().saturating_sub(1);
        records.splice(before_last..before_last, added);
    }

    fn learn(&mut self, event: &Event, added: &mut Vec<Record>) {
        match (&event.kind, event.mount) {
            (EventKind::ClockStepped, _) => self.silences.retain(|_, it| it.is_reported),
            (EventKind::Unmounted, Some(id)) => {
                let Some(mount) = self.mounts.remove(&id) else {
                    return;
                };
                for ((_, layer), silence) in self.silences.extract_if(.., |key, _| key.0 == id) {
                    added.extend(silence.end(&mount, layer, event.time_ns));
                }
            }
            _ => {}
        }
    }

    fn review(&mut self, interval: &Interval, reads: &[DaemonReads], added: &mut Vec<Record>) {
        let readings = interval.stats.iter().filter(|it| has_witness(&it.source));
        let changes = readings.flat_map(|it| self.counters.advance(std::slice::from_ref(it)));
        let seen = Observation {
            interval,
            changes: changes.collect(),
            daemon_reads: reads,
        };
        let span = Span::of(interval);
        for mount in self.mounts.values() {
            let witnesses = proof::rules(mount.fs).witnesses;
            for layer in [Layer::Vfs, Layer::Fop, Layer::Rpc] {
                let can_tell = |it: &Witness| {
                    it.layer == layer
                        && it.ops.iter().all(|op| self.probes.traces(mount, layer, op))
                };
                let attached_ns = self.probes.of(mount, layer).map(|it| it.time_ns).max();
                let silence = self.silences.entry((mount.id, layer));
                let silence = silence.or_insert_with(|| LayerSilence::since(span.start_ns));
                let counts = seen.has_rows(mount, layer);
                let is_excused = !witnesses.iter().any(can_tell)
                    || attached_ns > Some(span.start_ns)
                    || seen.has_unseen_calls(mount);
                if counts || is_excused && !silence.is_reported {
                    let next = LayerSilence::since(span.end_ns.saturating_add(MARGIN_NS));
                    added.extend(std::mem::replace(silence, next).end(mount, layer, span.start_ns));
                    continue;
                }
                let running = seen.running(mount, layer);
                for (index, witness) in witnesses.iter().enumerate().filter(|it| can_tell(it.1)) {
                    if witness.is_amplified && running > 0 {
                        silence.testimonies.remove(&index);
                        continue;
                    }
                    let testimony = silence.testimonies.entry(index).or_default();
                    testimony.add(seen.witnessed(witness, mount, silence.since_ns));
                    if let Some(calls) = testimony.unexplained(running, span.end_ns)
                        && !std::mem::replace(&mut silence.is_reported, true)
                    {
                        let why = explanation(witness, mount, calls);
                        added.extend(report(mount, layer, why, silence.since_ns, span.end_ns));
                    }
                }
            }
        }
    }
}

impl Testimony {
    fn add(&mut self, lots: Vec<WitnessedCalls>) {
        for lot in lots {
            grow(&mut self.calls, lot.calls);
            let calls = self.calls;
            if calls >= LEAST_CALLS {
                self.pending.get_or_insert(WitnessedCalls { calls, ..lot });
            }
        }
    }

    /// The calls that should have been counted by `now_ns`, if they are too many for the `running`
    /// ones to explain. A probe that goes blind leaves some running for ever.
    fn unexplained(&mut self, running: u64, now_ns: u64) -> Option<u64> {
        let due = (self.pending).take_if(|it| it.by_ns.saturating_add(GRACE_NS) <= now_ns)?;
        (due.calls >= LEAST_CALLS + running).then_some(due.calls)
    }
}

impl LayerSilence {
    fn since(since_ns: u64) -> Self {
        Self {
            since_ns,
            ..Self::default()
        }
    }

    /// Closes the gap, if one was reported.
    fn end(self, mount: &Mount, layer: Layer, time_ns: u64) -> Option<Record> {
        let reason = "the layer counts again, or the mount has gone".to_owned();
        (self.is_reported).then(|| gap(mount, layer, ProbeStatus::Detached, reason, time_ns))
    }
}

impl Observation<'_> {
    fn has_rows(&self, mount: &Mount, layer: Layer) -> bool {
        let mut rows = self.interval.rows.iter();
        rows.any(|row| (row.mount, row.layer) == (mount.id, layer))
    }

    fn running(&self, mount: &Mount, layer: Layer) -> u64 {
        let calls = self.interval.in_flight.iter();
        calls
            .filter(|it| (it.mount, it.layer) == (Some(mount.id), layer))
            .count() as u64
    }

    /// Whether the activity may be that of calls which are in no row for a known cause: they were
    /// lost, or began before the probes.
    fn has_unseen_calls(&self, mount: &Mount) -> bool {
        let Interval {
            in_flight,
            slow,
            lost,
            ..
        } = self.interval;
        let mut running = (in_flight.iter()).filter(|it| it.mount.is_none_or(|id| id == mount.id));
        lost.total() > 0
            || running.any(|it| it.at_least)
            || slow.iter().any(|it| it.mount == mount.id && it.at_least)
    }

    /// The calls that `witness` shows to have begun after `since_ns`.
    fn witnessed(&self, witness: &Witness, mount: &Mount, since_ns: u64) -> Vec<WitnessedCalls> {
        let from_ns = since_ns.saturating_add(witness.aftermath.as_nanos() as u64);
        let span = Span::of(self.interval);
        let calls = match &witness.activity {
            WitnessedActivity::Counters(counters) => {
                let changes = self.changes.iter().filter(|it| it.span.start_ns >= from_ns);
                let lot = |it: &CounterChange| WitnessedCalls {
                    calls: fresh(counters, it, mount, since_ns),
                    by_ns: it.span.end_ns,
                };
                return changes.map(lot).collect();
            }
            _ if span.start_ns < from_ns => 0,
            WitnessedActivity::Calls(layer) => {
                let rows = self.interval.rows.iter().filter(|row| {
                    (row.mount, row.layer, &row.outcome) == (mount.id, *layer, &Outcome::Ok)
                        && witness.ops.contains(&row.op.as_str())
                });
                sum(rows.map(|row| row.count))
            }
            WitnessedActivity::DaemonReads => {
                let reads = self.daemon_reads.iter().filter(|it| it.mount == mount.id);
                sum(reads.map(|it| it.requests))
            }
        };
        vec![WitnessedCalls {
            calls,
            by_ns: span.end_ns,
        }]
    }
}

/// How many of the calls in `change` surely began after `since_ns`. Each older one took at least the
/// time from then until the change, so their summed time limits how many of those there can be.
fn fresh(counters: &WitnessCounters, change: &CounterChange, mount: &Mount, since_ns: u64) -> u64 {
    let Some(instance) = (mount.instance.as_ref()).filter(|_| change.source == counters.read_by)
    else {
        return 0;
    };
    let blocks = change.blocks.iter().filter(|block| {
        (block.subject.target.as_ref()).is_some_and(|target| (counters.is_of)(target, instance))
    });
    let least_ns = change.span.start_ns.saturating_sub(since_ns).max(1);
    let named = blocks.flat_map(|block| counters.names.iter().filter_map(|it| block.counter(it)));
    sum(named.map(|counter| {
        let older = match counter.unit.as_deref() {
            Some(Counter::NS) => counter.most_sum() / least_ns,
            _ => 0,
        };
        counter.count.unwrap_or(0).saturating_sub(older)
    }))
}

fn has_witness(source: &str) -> bool {
    let mut witnesses = fs::ALL.iter().flat_map(|it| it.proof.witnesses);
    witnesses
        .any(|it| matches!(&it.activity, WitnessedActivity::Counters(it) if it.read_by == source))
}

fn explanation(witness: &Witness, mount: &Mount, calls: u64) -> String {
    let calls = units::count(calls);
    let activity = match &witness.activity {
        WitnessedActivity::Counters(it) => {
            format!("the counters of {} rose by {calls}", it.read_by)
        }
        WitnessedActivity::Calls(layer) => format!("the {layer} layer counted {calls} calls"),
        WitnessedActivity::DaemonReads => format!("the daemon read {calls} requests"),
    };
    format!(
        "the {} layer of {} mount {} is blind: its probes are attached but counted nothing, while \
         {activity}",
        witness.layer, mount.fs, mount.id.0
    )
}

/// The gap names no path, as every job's capture gets it.
fn report(mount: &Mount, layer: Layer, why: String, since_ns: u64, now_ns: u64) -> [Record; 2] {
    let path = mount.path.as_deref().unwrap_or("PATH");
    let text = format!("{why}; do not take it for idle, and try `fstrace doctor --check {path}`");
    log::warn!("{text}");
    let warning = Event {
        time_ns: now_ns,
        kind: EventKind::Warning,
        mount: Some(mount.id),
        text,
    };
    [
        gap(mount, layer, ProbeStatus::Unavailable, why, since_ns),
        Record::Event(warning),
    ]
}

fn gap(mount: &Mount, layer: Layer, status: ProbeStatus, reason: String, time_ns: u64) -> Record {
    Record::Probe(ProbeState {
        time_ns,
        fs: mount.fs,
        layer,
        function: ProbeState::name_for_mount("blind probes", mount.id).into(),
        ops: Vec::new(),
        status,
        mechanism: None,
        reason: Some(reason),
    })
}
