//! The state that each probe is in.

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

    /// Those that are not detached.
    pub fn standing(&self) -> impl Iterator<Item = &ProbeState> {
        self.0.values()
    }
}
