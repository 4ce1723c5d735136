//! Takes the changes of the probes' states, and gives the latest of each probe.

use std::collections::BTreeMap;

use crate::model::{FileSystem, Layer, ProbeState, ProbeStatus, Text};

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
}
