//! A page fault that the kernel tries again counts once, with the time of all its attempts.
//!
//! The next attempt may never reach the file system, as when the page is mapped by then. User
//! space counts the faults that are left here.

use aya_ebpf::bindings::BPF_NOEXIST;
use fstrace_common::count::Call;
use fstrace_common::request::{RequestKey, RetriedFault};
use fstrace_common::thread::Frame;

use crate::maps::RETRIED;
use crate::memory::{found, hash, load};

/// What the attempts at one fault have in common: the file, the operation and the page's `index`.
#[inline(always)]
pub fn page(frame: &Frame, index: u64) -> u64 {
    hash(&[load(&frame.object), frame.op.into(), index])
}

/// Whether there was room.
#[inline(always)]
pub fn suspend(task: u64, page: u64, call: &Call, duration_ns: u64, end_ns: u64) -> bool {
    let fault = RetriedFault {
        call: *call,
        duration_ns,
        end_ns,
    };
    let inserted = RETRIED.insert(&key(task, page), &fault, BPF_NOEXIST.into());
    inserted.is_ok()
}

/// The time of the earlier attempts, if there were any.
#[inline(always)]
pub fn resume(task: u64, page: u64) -> Option<u64> {
    let key = key(task, page);
    let duration_ns = found(RETRIED.get_ptr_mut(&key))?.duration_ns;
    // Whoever removes it counts it.
    RETRIED.remove(&key).ok().map(|()| duration_ns)
}

#[inline(always)]
fn key(task: u64, page: u64) -> RequestKey {
    RequestKey {
        space: task,
        id: page,
    }
}
