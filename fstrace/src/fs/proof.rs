//! How to tell that a file system's probes count: what else shows its activity, and which requests
//! the known calls of `doctor --check` become.

use std::time::Duration;

use crate::model::{FileSystem, Layer};

pub struct ProofRules {
    pub witnesses: &'static [Witness],
    pub requests: &'static [KnownRequests],
}

impl ProofRules {
    pub const NONE: Self = Self {
        witnesses: &[],
        requests: &[],
    };
}

pub fn rules(fs: FileSystem) -> &'static ProofRules {
    match super::describe(fs) {
        Some(known) => known.proof,
        None if super::fuse::is_fuse(fs.name()) => &super::fuse::PROOF,
        None => &ProofRules::NONE,
    }
}

/// Activity that cannot happen on a mount without `layer` counting something there.
pub struct Witness {
    pub layer: Layer,
    /// The operations that `layer` must be tracing for that to hold.
    pub ops: &'static [&'static str],
    pub activity: WitnessedActivity,
    /// One call of `layer` may cause any amount of this activity while it runs.
    pub is_amplified: bool,
    /// For how long one call that no probe saw begin may go on causing this activity.
    pub aftermath: Duration,
}

pub enum WitnessedActivity {
    Counters(WitnessCounters),
    /// The calls of [`Witness::ops`] that succeeded in this other layer.
    Calls(Layer),
    /// The requests that the mount's daemon has read, by the kernel's count of its system calls.
    DaemonReads,
}

/// Some of the client's own counters. None may move by pings or other upkeep.
pub struct WitnessCounters {
    /// The source that reads them, as `--source` names it.
    pub read_by: &'static str,
    pub names: &'static [&'static str],
    /// Takes a subject's target and a mount's instance, and tells whether they belong together.
    pub is_of: fn(&str, &str) -> bool,
}

impl Witness {
    pub const fn new(
        layer: Layer,
        ops: &'static [&'static str],
        activity: WitnessedActivity,
    ) -> Self {
        Self {
            layer,
            ops,
            activity,
            is_amplified: false,
            aftermath: Duration::ZERO,
        }
    }

    /// Changes of names, which no client makes without asking a server and waiting for it.
    pub const fn names_changed(layer: Layer, seen_in: Layer) -> Self {
        let ops = &["mkdir", "rmdir", "rename"];
        Self::new(layer, ops, WitnessedActivity::Calls(seen_in))
    }
}

/// The requests that some of the known calls become.
pub struct KnownRequests {
    /// The requests' names. Which of several is used depends on the mount.
    pub names: &'static [&'static str],
    /// The operations whose calls each send one.
    pub sent_by: &'static [&'static str],
    pub fit: RequestFit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RequestFit {
    Exact,
    /// There may be more, as when each goes to several servers.
    AtLeast,
    /// They are charged to no process, so those of the whole mount are counted.
    AtLeastOnMount,
}

impl KnownRequests {
    pub const fn new(
        names: &'static [&'static str],
        sent_by: &'static [&'static str],
        fit: RequestFit,
    ) -> Self {
        Self {
            names,
            sent_by,
            fit,
        }
    }

    /// Requests that are named after the operation that sends them.
    pub const fn same(name: &'static [&'static str; 1], fit: RequestFit) -> Self {
        Self::new(name, name, fit)
    }
}
