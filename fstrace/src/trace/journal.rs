//! Collects the records that must be written before an interval: mounts, owners, probes' states and
//! events.

use crate::model::{
    Event, EventKind, FileSystem, Layer, Mechanism, MountId, Op, ProbeState, ProbeStatus, Record,
    Text,
};
use crate::units::wall_ns;

#[derive(Default)]
pub struct Journal(Vec<Record>);

/// A [`ProbeState`] without its time and file system.
#[derive(Clone, Debug)]
pub struct ProbeReport {
    pub layer: Layer,
    pub function: Text,
    pub ops: Vec<Op>,
    pub status: ProbeStatus,
    pub mechanism: Option<Mechanism>,
    pub reason: Option<String>,
}

impl ProbeReport {
    pub fn new(layer: Layer, function: &str, ops: Vec<Op>) -> Self {
        let (function, status) = (function.into(), ProbeStatus::Attached);
        Self {
            layer,
            function,
            ops,
            status,
            mechanism: None,
            reason: None,
        }
    }

    pub fn with(self, status: ProbeStatus, reason: &str) -> Self {
        Self {
            status,
            mechanism: None,
            reason: Some(reason.to_owned()),
            ..self
        }
    }

    /// The state after an attempt to attach.
    pub fn after(self, attempt: anyhow::Result<Mechanism>) -> Self {
        match attempt {
            Ok(mechanism) => Self {
                mechanism: Some(mechanism),
                ..self
            },
            Err(error) => self.with(ProbeStatus::Unavailable, &format!("{error:#}")),
        }
    }
}

impl Journal {
    pub fn add(&mut self, record: Record) {
        self.0.push(record);
    }

    pub fn probes(&mut self, fs: FileSystem, states: impl IntoIterator<Item = ProbeReport>) {
        for state in states {
            self.probe_since(wall_ns(), fs, state);
        }
    }

    pub fn probe_since(&mut self, time_ns: u64, fs: FileSystem, state: ProbeReport) {
        self.add(Record::Probe(ProbeState {
            time_ns,
            fs,
            layer: state.layer,
            function: state.function,
            ops: state.ops,
            status: state.status,
            mechanism: state.mechanism,
            reason: state.reason,
        }));
    }

    pub fn event(&mut self, kind: EventKind, mount: Option<MountId>, text: String) {
        self.add(Record::Event(Event {
            time_ns: wall_ns(),
            kind,
            mount,
            text,
        }));
    }

    pub fn warn(&mut self, text: String) {
        self.event(EventKind::Warning, None, text);
    }

    pub fn take(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.0)
    }
}
