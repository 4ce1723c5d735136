//! Takes a finished call and, if it is slow, queues it for user space with its path.

use fstrace_common::count::{Call, SLOW_PER_DOUBLING};

use crate::dentry;
use crate::maps::SLOW;
use crate::memory::{atomic_add, atomic_add_u32, control, load, opaque, store};

/// A call that has been counted.
pub struct Finished<'a> {
    pub call: &'a Call,
    pub tid: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub bytes: u64,
}

/// Queues the call if it is slow. `dentry` gives the dentry that holds its path.
#[inline(always)]
pub fn note(finished: Finished, dentry: impl FnOnce() -> Option<u64>) {
    if finished.duration_ns < constant!(SETTINGS.slow_ns) {
        return;
    }
    if !is_among_slowest(finished.call, finished.duration_ns) {
        return;
    }
    dentry::with_draft(|draft| {
        let slow = &mut draft.call;
        slow.call = *finished.call;
        slow.tid = finished.tid;
        slow.start_ns = finished.start_ns;
        slow.duration_ns = finished.duration_ns;
        slow.bytes = finished.bytes;
        slow.path.length = 0;
        if constant!(SETTINGS.paths) != 0
            && let Some(dentry) = dentry()
        {
            dentry::read_path(&mut slow.path, dentry);
        }
        if SLOW.push(&*slow, 0).is_err() {
            diagnose!("a slow call is not listed: their queue is full");
        }
    });
}

/// Whether to queue a slow call. Once a doubling has used its quota, only slower doublings are
/// queued. The slowest call so far always is.
#[inline(always)]
fn is_among_slowest(call: &Call, duration_ns: u64) -> bool {
    let quota = &mut control().slow[opaque(call.generation.into()) as usize % 2];
    atomic_add(&mut quota.seen, 1);
    if duration_ns > load(&quota.slowest_ns) {
        store(&mut quota.slowest_ns, duration_ns);
        return true;
    }
    let doubling = opaque(call.doubling.into()) % 64;
    if doubling < load(&quota.floor) {
        return false;
    }
    let queued = &mut quota.queued[doubling as usize];
    atomic_add_u32(queued, 1);
    if load(queued) >= SLOW_PER_DOUBLING {
        store(&mut quota.floor, doubling + 1);
    }
    true
}
