//! Between a mount's arrival and its probes' there is a gap, which must not pass for idleness.

use std::collections::BTreeSet;

use super::journal::{Journal, State, wall_ns};
use crate::model::{FileSystem, Layer, ProbeStatus};

/// The layers of mounted file systems whose probes are yet to be attached.
pub type Awaited = BTreeSet<(FileSystem, Layer)>;

#[derive(Default)]
pub struct Arrivals {
    open: Awaited,
    /// Whatever is new has come since then. Nothing before counting begins.
    looked_ns: Option<u64>,
}

impl Arrivals {
    pub fn begin(&mut self) {
        self.looked_ns = Some(wall_ns());
    }

    /// Just after a look at the mounts, and before attaching.
    pub fn open(&mut self, awaited: Awaited, journal: &mut Journal) {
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

    /// After attaching.
    pub fn close(&mut self, awaited: &Awaited, journal: &mut Journal) {
        for (fs, layer) in self.open.extract_if(.., |it| !awaited.contains(it)) {
            journal.probe(
                fs,
                gap(layer).with(ProbeStatus::Detached, "attaching has ended"),
            );
        }
    }
}

fn gap(layer: Layer) -> State {
    State::new(layer, "a new mount", Vec::new())
}
