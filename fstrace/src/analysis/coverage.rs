//! What the probes of one session saw, and what they could not.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Choice, Query, Span};
use crate::model::{FileSystem, Layer, Mechanism, Mount, Op, ProbeState, ProbeStatus, Text};

/// For this time, some or all calls of an operation are in no row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NotTraced {
    pub fs: FileSystem,
    pub layer: Layer,
    /// None where a whole layer is meant.
    pub op: Option<Op>,
    pub function: Text,
    pub reason: String,
    pub host: Text,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// A layer that was traced for some of the time at least.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Traced {
    pub fs: FileSystem,
    pub layer: Layer,
    pub mechanisms: BTreeSet<Mechanism>,
    pub ops: BTreeSet<Op>,
}

#[derive(Default)]
pub struct Coverage {
    /// The functions that are not probed now.
    open_gaps: BTreeMap<(FileSystem, Layer, Text), ProbeState>,
    /// Those that were not, and until when.
    closed_gaps: Vec<(ProbeState, u64)>,
    traced: BTreeMap<(FileSystem, Layer), Traced>,
}

impl Coverage {
    pub fn learn(&mut self, state: ProbeState) {
        let key = (state.fs, state.layer, state.function.clone());
        if let Some(gap) = self.open_gaps.remove(&key) {
            self.closed_gaps.push((gap, state.time_ns));
        }
        match state.status {
            ProbeStatus::Unavailable | ProbeStatus::Off => drop(self.open_gaps.insert(key, state)),
            ProbeStatus::Detached => {}
            ProbeStatus::Attached => {
                let traced = self
                    .traced
                    .entry((state.fs, state.layer))
                    .or_insert(Traced {
                        fs: state.fs,
                        layer: state.layer,
                        mechanisms: BTreeSet::new(),
                        ops: BTreeSet::new(),
                    });
                traced.mechanisms.extend(state.mechanism);
                traced.ops.extend(state.ops);
            }
        }
    }

    pub fn forget_closed_gaps(&mut self) {
        self.closed_gaps.clear();
    }

    pub fn traced(&self) -> Vec<Traced> {
        self.traced.values().cloned().collect()
    }

    /// The gaps during `span` in what `query` shows of `mounts`.
    pub fn not_traced(
        &self,
        query: &Query,
        host: &Text,
        mounts: &[Mount],
        span: Span,
    ) -> Vec<NotTraced> {
        let closed = self
            .closed_gaps
            .iter()
            .map(|(state, end_ns)| (state, *end_ns));
        let open = self.open_gaps.values().map(|state| (state, u64::MAX));
        let mut found = Vec::new();
        for (state, end_ns) in closed.chain(open) {
            let gap = Span {
                start_ns: state.time_ns,
                end_ns,
            }
            .within(span);
            if gap.start_ns > gap.end_ns {
                continue;
            }
            let whole_layer = state.ops.is_empty().then_some(None);
            let ops = state.ops.iter().map(Some).chain(whole_layer);
            found.extend(
                ops.filter(|op| is_missed(query, mounts, state, *op))
                    .map(|op| NotTraced {
                        fs: state.fs,
                        layer: state.layer,
                        op: op.cloned(),
                        function: state.function.clone(),
                        reason: reason(state),
                        host: host.clone(),
                        start_ns: gap.start_ns,
                        end_ns: gap.end_ns,
                    }),
            );
        }
        found
    }
}

/// Whether a reader would otherwise take the lack of rows for a lack of calls.
fn is_missed(query: &Query, mounts: &[Mount], state: &ProbeState, op: Option<&Op>) -> bool {
    let filter = &query.filter;
    let of_fs = mounts.iter().filter(|mount| mount.fs == state.fs);
    let mut tops: Vec<_> = of_fs.map(|mount| mount.top_layer).collect();
    if tops.is_empty() && filter.mounts.is_empty() {
        tops = vec![Layer::Vfs, Layer::Fop];
    }
    let is_shown = tops.iter().any(|top| query.shows(state.layer, op, *top));
    let op_is_named = op.is_some_and(|op| filter.ops.named().contains(op));
    // Short of `--layer all`, these two are shown only when they are singled out.
    let layer_is_named =
        matches!(state.layer, Layer::Rpc | Layer::Wait) && filter.layers != Choice::All;
    is_shown
        && op.is_none_or(|op| filter.ops.admits(op))
        && (state.status == ProbeStatus::Unavailable || op_is_named || layer_is_named)
}

fn reason(state: &ProbeState) -> String {
    let default = match state.status {
        ProbeStatus::Off => "it is probed only when --op or --layer names it while recording",
        _ => "it could not be probed",
    };
    state.reason.clone().unwrap_or_else(|| default.to_owned())
}
