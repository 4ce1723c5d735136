//! An interval's slow calls.

use fstrace_common::count::{self, SLOW_PER_DOUBLING};

use super::namer::Namer;
use super::path::Names;
use crate::model::SlowCall;
use crate::trace::operation::outcome_of;

/// As many as the probes are sure to queue.
const MOST_PER_INTERVAL: usize = SLOW_PER_DOUBLING as usize;

#[derive(Default)]
pub struct SlowCalls(Vec<SlowCall>);

impl SlowCalls {
    /// `wall_offset_ns` is what the wall clock is ahead of the probes'.
    pub fn add(
        &mut self,
        mut queued: Vec<count::SlowCall>,
        wall_offset_ns: u64,
        namer: &mut Namer,
    ) {
        queued.sort_unstable_by_key(|slow| std::cmp::Reverse(slow.duration_ns));
        for slow in queued.iter().take(MOST_PER_INTERVAL) {
            let Some(named) = namer.call(&slow.call) else {
                continue;
            };
            let places = &namer
                .mounts
                .resolve(named.probed_mount, namer.journal)
                .places;
            let path = Names::of_slow_call(slow).map(|names| names.under(places));
            self.0.push(SlowCall {
                owner: named.owner,
                mount: named.mount,
                layer: named.layer,
                op: named.op,
                tid: Some(slow.tid).filter(|tid| *tid != 0),
                start_ns: slow.start_ns.wrapping_add(wall_offset_ns),
                duration_ns: slow.duration_ns,
                bytes: slow.bytes,
                outcome: outcome_of(&slow.call),
                target: named.target,
                path_shortened: path.as_ref().is_some_and(|path| path.shortened),
                path: path.map(|path| path.text),
            });
        }
        self.0
            .sort_by_key(|slow| std::cmp::Reverse(slow.duration_ns));
        self.0.truncate(MOST_PER_INTERVAL);
    }

    /// In the order in which they began.
    pub fn take(&mut self) -> Vec<SlowCall> {
        self.0.sort_by_key(|slow| slow.start_ns);
        std::mem::take(&mut self.0)
    }
}
