//! Takes the states of one session's probes, and tells what was traced and what was not.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::analysis::Query;
use crate::fs::diagnosis::listing_order;
use crate::model::{
    Choice, FileSystem, Layer, Mechanism, Mount, Op, ProbeState, ProbeStatus, Span, Text,
};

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

#[derive(Default)]
pub struct Gaps {
    /// In the layers that make the rows.
    pub in_rows: Vec<NotTraced>,
    pub in_other_layers: Vec<NotTraced>,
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
    /// The functions that were not probed for a time, and until when.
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
                let (fs, layer) = (state.fs, state.layer);
                let traced = self.traced.entry((fs, layer)).or_insert(Traced {
                    fs,
                    layer,
                    mechanisms: BTreeSet::new(),
                    ops: BTreeSet::new(),
                });
                traced.mechanisms.extend(state.mechanism);
                traced.ops.extend(state.ops);
            }
        }
    }

    /// All the states so far had come about by `now_ns`. One with a later time was dated before
    /// the clock stepped back, and so before the capture began.
    pub fn date_by(&mut self, now_ns: u64) {
        self.closed_gaps.retain(|(gap, _)| gap.time_ns <= now_ns);
        for gap in self.open_gaps.values_mut().filter(|it| it.time_ns > now_ns) {
            gap.time_ns = 0;
        }
    }

    pub fn forget_closed_gaps(&mut self) {
        self.closed_gaps.clear();
    }

    pub fn traced(&self) -> Vec<Traced> {
        let mut traced: Vec<_> = self.traced.values().cloned().collect();
        traced.sort_by_key(|it| listing_order(it.fs));
        traced
    }

    /// The gaps during `span` in what `query` asks of `mounts`.
    pub fn not_traced(&self, query: &Query, host: &Text, mounts: &[Mount], span: Span) -> Gaps {
        let closed = self.closed_gaps.iter().map(|(state, end)| (state, *end));
        let open = self.open_gaps.values().map(|state| (state, u64::MAX));
        let mut found = Gaps::default();
        for (state, end_ns) in closed.chain(open) {
            let start_ns = state.time_ns;
            let gap = Span { start_ns, end_ns }.within(span);
            if gap.start_ns > gap.end_ns {
                continue;
            }
            let whole_layer = state.ops.is_empty().then_some(None);
            let ops = state.ops.iter().map(Some).chain(whole_layer);
            // One entry stands for a layer that makes no rows and has no probe at all.
            let has_probes = self.traced.contains_key(&(state.fs, state.layer));
            for op in ops.filter(|op| op.is_none_or(|op| query.filter.ops.admits(op))) {
                let (list, op) = if is_missed(query, mounts, state, op) {
                    (&mut found.in_rows, op)
                } else if is_missed_elsewhere(query, mounts, state, op) {
                    (&mut found.in_other_layers, op.filter(|_| has_probes))
                } else {
                    continue;
                };
                list.push(NotTraced {
                    fs: state.fs,
                    layer: state.layer,
                    op: op.cloned(),
                    function: state.function.clone(),
                    reason: reason(state),
                    host: host.clone(),
                    start_ns: gap.start_ns,
                    end_ns: gap.end_ns,
                });
            }
        }
        found
    }
}

impl Gaps {
    /// Joins several captures' gaps. One that each job's capture of a node repeats is listed once.
    pub fn merged(all: impl Iterator<Item = Self>) -> Self {
        let (in_rows, in_other_layers): (Vec<_>, Vec<_>) =
            all.map(|it| (it.in_rows, it.in_other_layers)).unzip();
        Self {
            in_rows: joined(in_rows.concat()),
            in_other_layers: joined(in_other_layers.concat()),
        }
    }
}

fn joined(mut gaps: Vec<NotTraced>) -> Vec<NotTraced> {
    gaps.sort();
    gaps.sort_by_key(|gap| listing_order(gap.fs));
    gaps.dedup_by(|later, earlier| {
        let untimed = |gap: &NotTraced| NotTraced {
            start_ns: 0,
            end_ns: 0,
            ..gap.clone()
        };
        let continues = later.start_ns <= earlier.end_ns && untimed(later) == untimed(earlier);
        if continues {
            earlier.end_ns = earlier.end_ns.max(later.end_ns);
        }
        continues
    });
    gaps
}

/// Whether a gap matters to the calls in flight, the findings or `top`, which draw on every layer.
/// As in `doctor`, two kinds do: what cannot be probed, and a whole layer that is off.
fn is_missed_elsewhere(
    query: &Query,
    mounts: &[Mount],
    state: &ProbeState,
    op: Option<&Op>,
) -> bool {
    mounts.iter().any(|mount| mount.fs == state.fs)
        && query.filter.layers.admits(&state.layer)
        && (state.status == ProbeStatus::Unavailable || op.is_none())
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
    is_shown && (state.status == ProbeStatus::Unavailable || op_is_named || layer_is_named)
}

fn reason(state: &ProbeState) -> String {
    let default = match state.status {
        ProbeStatus::Off => "it is probed only when --op or --layer names it while recording",
        _ => "it could not be probed",
    };
    state.reason.clone().unwrap_or_else(|| default.to_owned())
}
