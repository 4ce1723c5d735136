//! Records the gap between a mount's arrival and the attaching of its probes, so that the gap does
//! not pass for idleness.

use std::collections::BTreeSet;

use super::journal::{Journal, ProbeReport};
use crate::model::{FileSystem, Layer, ProbeStatus};
use crate::units::wall_ns;

/// The layers of mounted file systems whose probes are yet to be attached.
pub type AwaitedLayers = BTreeSet<(FileSystem, Layer)>;

#[derive(Default)]
pub struct AttachGaps {
    open: AwaitedLayers,
    /// When the mounts were last listed, so any new mount has come since. `None` until counting
    /// begins.
    looked_ns: Option<u64>,
}

impl AttachGaps {
    pub fn begin(&mut self) {
        self.looked_ns = Some(wall_ns());
    }

    /// Begins a gap for each layer that is newly awaited. Call this just after listing the mounts,
    /// and before attaching.
    pub fn open(&mut self, awaited: AwaitedLayers, journal: &mut Journal) {
        let Some(looked_ns) = &mut self.looked_ns else {
            return;
        };
        let since_ns = std::mem::replace(looked_ns, wall_ns());
        for &(fs, layer) in awaited.difference(&self.open) {
            let reason = "it had just been mounted, and its probes were being attached";
            journal.probe_since(
                since_ns,
                fs,
                gap(layer).with(ProbeStatus::Unavailable, reason),
            );
        }
        self.open.extend(awaited);
    }

    /// Ends the gaps of the layers that are no longer awaited. Call it after attaching.
    pub fn close(&mut self, awaited: &AwaitedLayers, journal: &mut Journal) {
        for (fs, layer) in self.open.extract_if(.., |it| !awaited.contains(it)) {
            journal.probes(
                fs,
                [gap(layer).with(ProbeStatus::Detached, "attaching has ended")],
            );
        }
    }
}

fn gap(layer: Layer) -> ProbeReport {
    ProbeReport::new(layer, "a new mount", Vec::new())
}
