//! Takes a finished call and, if it is slow, queues it for user space with its path.

use fstrace_common::count::{
    Call, NAME_BYTES, PATH_BYTES, PATH_DEPTH, SLOW_PER_DOUBLING, SlowCall,
};

use crate::maps::{SLOW, SLOW_DRAFT};
use crate::memory::{
    atomic_add, atomic_add_u32, control, found, kernel, kernel_string, load, opaque, store,
};

/// Scratch space for a `SlowCall`, which is too large for the stack. Each CPU has one.
#[repr(C)]
pub struct Draft {
    /// How many programs want the draft. An fexit program can be preempted, so there may be two.
    claims: u32,
    call: SlowCall,
}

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
    let Some(draft) = found(SLOW_DRAFT.get_ptr_mut(0)) else {
        return;
    };
    atomic_add_u32(&mut draft.claims, 1);
    if load(&draft.claims) == 1 {
        let slow = &mut draft.call;
        slow.call = *finished.call;
        slow.tid = finished.tid;
        slow.start_ns = finished.start_ns;
        slow.duration_ns = finished.duration_ns;
        slow.bytes = finished.bytes;
        slow.path_length = 0;
        if constant!(SETTINGS.paths) != 0
            && let Some(dentry) = dentry()
        {
            walk(slow, dentry);
        }
        if SLOW.push(&*slow, 0).is_err() {
            diagnose!("a slow call is not listed: their queue is full");
        }
    }
    atomic_add_u32(&mut draft.claims, -1);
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

/// Copies the names from `dentry` upwards into the path. The loop has no branch, as the verifier
/// would follow each through every turn, for every probed function. So it does not stop at the
/// root, which is its own parent and is named `/`.
#[inline(always)]
fn walk(slow: &mut SlowCall, mut dentry: u64) {
    const FULL: u64 = PATH_BYTES as u64 - 1;
    for _ in 0..PATH_DEPTH {
        let length = u64::from(load(&slow.path_length));
        let past_full = opaque(opaque(FULL.wrapping_sub(length)) >> 63);
        let at = (length | past_full.wrapping_neg()) & FULL;
        let name: u64 = kernel(dentry + offset!(dentry_name));
        let copied = kernel_string(&mut slow.path[at as usize..][..NAME_BYTES], name);
        let copied = copied & !opaque((copied >> 63) as u64) as i64;
        store(&mut slow.path_length, (length + copied as u64) as u32);
        dentry = kernel(dentry + offset!(dentry_parent));
    }
}
