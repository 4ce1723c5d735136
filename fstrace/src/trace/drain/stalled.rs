//! Counts the waits that only stacks showed, in the `wait` layer.

use super::node::NamedCall;
use super::{Ledger, RowCollector, SlowCalls};
use crate::model::{Layer, Outcome, SlowCall};
use crate::trace::blocked::unprobed::EndedWait;
use crate::trace::blocked::{BlockedCallNotes, CallId};
use crate::trace::settings::TraceSettings;

/// The parts of an interval that such a wait is added to.
pub struct StalledWaits<'a> {
    pub rows: &'a mut RowCollector,
    pub slow: &'a mut SlowCalls,
    pub ledger: &'a mut Ledger,
    /// What the wall clock is ahead of the monotonic one.
    pub wall_offset_ns: u64,
}

impl StalledWaits<'_> {
    pub fn add(&mut self, ended: EndedWait, blocked: &BlockedCallNotes, settings: &TraceSettings) {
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
            start_ns: start_ns.wrapping_add(self.wall_offset_ns),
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
