//! What has been counted since an interval began, from the probes and from the waits that only
//! stacks showed.

use fstrace_common::count::Books;

use super::ledger::Ledger;
use super::node::NamedCall;
use super::rows::RowCollector;
use super::slow::SlowCalls;
use crate::model::{Interval, Layer, Outcome, SlowCall};
use crate::trace::blocked::unprobed::EndedWait;
use crate::trace::blocked::{BlockedCallNotes, CallId};
use crate::trace::settings::TraceSettings;

#[derive(Default)]
pub struct IntervalCounts {
    pub rows: RowCollector,
    pub slow: SlowCalls,
    pub ledger: Ledger,
}

impl IntervalCounts {
    /// Moves the counts into `interval`, and begins those of the next.
    pub fn take_into(&mut self, interval: &mut Interval, books: &Books, missed_returns: u64) {
        interval.rows = self.rows.take();
        interval.slow = self.slow.take();
        interval.slow_omitted = self.ledger.new_slow_omitted(interval.slow.len() as u64);
        interval.lost = self.ledger.new_losses(books, missed_returns);
    }

    /// Counts a wait that no probe timed. `wall_offset_ns` is how far the wall clock is ahead of
    /// the monotonic one.
    pub fn add_wait(
        &mut self,
        ended: EndedWait,
        wall_offset_ns: u64,
        blocked: &BlockedCallNotes,
        settings: &TraceSettings,
    ) {
        let EndedWait {
            call,
            start_ns,
            owner,
        } = ended;
        self.ledger.stalled += 1;
        let (Some(mount), Some(tid)) = (call.mount, call.tid) else {
            self.ledger.unplaced += 1;
            return;
        };
        self.ledger.completed += 1;
        let named = NamedCall {
            owner: call.owner,
            mount,
            layer: Layer::Wait,
            op: call.op.stalled(),
            target: None,
        };
        self.rows.add_one(named.clone(), call.age_ns);
        if u128::from(call.age_ns) < settings.slow.as_nanos() {
            return;
        }
        self.ledger.slow += 1;
        let note = blocked.note_of(CallId { tid, start_ns });
        let slow = SlowCall {
            owner: named.owner,
            mount,
            layer: named.layer,
            op: named.op,
            tid: call.tid,
            start_ns: start_ns.wrapping_add(wall_offset_ns),
            duration_ns: call.age_ns,
            at_least: true,
            bytes: 0,
            outcome: Outcome::Ok,
            target: note.and_then(|note| note.target.clone()),
            path: call.path,
            path_shortened: call.path_shortened,
        };
        self.slow.add_stalled(&owner, slow, &settings.filter);
    }
}
