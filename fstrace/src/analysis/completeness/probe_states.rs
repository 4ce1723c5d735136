//! Takes the changes of the probes' states, and gives the latest of each probe.

use std::collections::BTreeMap;

use crate::model::{FileSystem, Layer, Mount, ProbeState, ProbeStatus, Text};

#[derive(Default)]
pub struct ProbeStates(BTreeMap<(FileSystem, Layer, Text), ProbeState>);

impl ProbeStates {
    pub fn learn(&mut self, state: &ProbeState) {
        let key = (state.fs, state.layer, state.function.clone());
        match state.status {
            ProbeStatus::Detached => self.0.remove(&key),
            _ => self.0.insert(key, state.clone()),
        };
    }

    /// Leaves out the probes that have been detached.
    pub fn current(&self) -> impl Iterator<Item = &ProbeState> {
        self.0.values()
    }

    /// The probes of one layer that serve `mount`.
    pub fn of(&self, mount: &Mount, layer: Layer) -> impl Iterator<Item = &ProbeState> {
        self.current().filter(move |it| {
            (it.fs, it.layer) == (mount.fs, layer) && it.mount().is_none_or(|id| id == mount.id)
        })
    }

    /// Whether every call of `op` on `mount` should be counted in `layer`.
    pub fn traces(&self, mount: &Mount, layer: Layer, op: &str) -> bool {
        let lacks = |it: &ProbeState| {
            it.status == ProbeStatus::Unavailable
                && (it.ops.is_empty() || it.ops.iter().any(|its| its.as_str() == op))
        };
        (self.of(mount, layer)).any(|it| it.status == ProbeStatus::Attached)
            && !self.of(mount, layer).any(lacks)
    }
}
