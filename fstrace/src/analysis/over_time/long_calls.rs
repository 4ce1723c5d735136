//! Takes intervals, and gives each call that was blocked at the end of any, with when it began and
//! when it was last seen.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::timeline::Lane;
use crate::analysis::Follower;
use crate::model::{Interval, Layer, Span, Text};

/// `page/calls.js` has the same.
const BLOCKED_NS: u64 = 1_000_000_000;
/// The longest are kept.
const MOST_CALLS: usize = 10_000;

pub struct LongCall {
    pub lane: Lane,
    pub span: Span,
    /// It was still running in the last interval of its capture.
    pub is_open: bool,
    pub pid: Option<u32>,
    pub comm: Option<Text>,
    pub path: Option<String>,
}

type CallsByThreadAndLane = HashMap<(Option<u32>, Lane), Vec<LongCall>>;

#[derive(Default)]
pub struct LongCalls {
    /// Those in the last interval of each capture, by the capture's id.
    running: HashMap<Text, CallsByThreadAndLane>,
    ended: Vec<LongCall>,
}

impl LongCalls {
    pub fn add(&mut self, stream: &Follower, interval: &Interval) {
        let running = self.running.entry(stream.header.id.clone()).or_default();
        let (mut before, end_ns) = (std::mem::take(running), Span::of(interval).end_ns);
        for call in interval
            .in_flight
            .iter()
            .filter(|it| it.age_ns >= BLOCKED_NS)
        {
            let origin = stream.catalog.origin(call.owner, call.mount);
            let mut lane = Lane::new(origin, call.layer, &call.op, call.target.as_ref());
            lane.is_top |= call.layer == Layer::Wait && call.op.is_outside_calls();
            let (key, start_ns) = ((call.tid, lane.clone()), end_ns.saturating_sub(call.age_ns));
            // A thread's next call begins only after its last was seen.
            let earlier = before.get_mut(&key).and_then(|alike| {
                let at = alike
                    .iter()
                    .position(|it| start_ns.saturating_add(BLOCKED_NS / 2) < it.span.end_ns)?;
                Some(alike.swap_remove(at))
            });
            running.entry(key).or_default().push(LongCall {
                lane,
                span: Span { start_ns, end_ns },
                is_open: true,
                pid: origin.owner.pid,
                comm: origin.owner.comm.clone(),
                path: call.path.clone().or(earlier.and_then(|it| it.path)),
            });
        }
        let ended = before.into_values().flatten();
        self.ended.extend(ended.map(|call| LongCall {
            is_open: false,
            ..call
        }));
        if self.ended.len() >= 2 * MOST_CALLS {
            self.ended
                .sort_by_key(|call| Reverse(call.span.length_ns()));
            self.ended.truncate(MOST_CALLS);
        }
    }

    /// Those that never ended first, and then the longest. Also gives how many are left out.
    pub fn longest(&self) -> (Vec<&LongCall>, usize) {
        let running = self.running.values().flat_map(HashMap::values).flatten();
        let mut all = Vec::from_iter(running.chain(&self.ended));
        all.sort_by_key(|it| {
            (
                Reverse((it.is_open, it.span.length_ns())),
                &it.lane,
                it.pid,
                &it.path,
            )
        });
        let omitted = all.len().saturating_sub(MOST_CALLS);
        all.truncate(MOST_CALLS);
        (all, omitted)
    }
}
