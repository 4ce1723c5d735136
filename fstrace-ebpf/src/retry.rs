//! A page fault that the kernel tries again counts once, with the time of all its attempts.
//!
//! The next attempt may never reach the file system, as when the page is mapped by then. User space
//! counts the faults that are left in `RETRIED`.

use aya_ebpf::bindings::BPF_NOEXIST;
use fstrace_common::count::Call;
use fstrace_common::files::{self, FileCell};
use fstrace_common::probe::FAULT_RETRY;
use fstrace_common::request::{RequestKey, RetriedFault};
use fstrace_common::thread::Thread;

use crate::count::{count, place};
use crate::maps::RETRIED;
use crate::memory::{found, hash, load};

/// Starts an attempt at page `index` of the file in the thread's `vfs` frame, and takes over the
/// time of any earlier attempts.
#[inline(always)]
pub fn begin_attempt(thread: &mut Thread, index: u64) {
    let frame = &thread.frames[0];
    thread.fault_page = hash(&[
        load(&frame.object),
        frame.op.into(),
        index,
        thread.tid.into(),
    ]);
    thread.fault_earlier_ns = 0;
    let key = key(thread, thread.entered - 1);
    if let Some(earlier_ns) = found(RETRIED.get_ptr_mut(&key)).map(|it| it.duration_ns)
        // User space may remove the fault too. Only the side whose removal succeeds counts it.
        && RETRIED.remove(&key).is_ok()
    {
        thread.fault_earlier_ns = earlier_ns;
        thread.entered -= 1;
    }
}

/// Counts the fault, also in its file's `cell`, unless it is to be tried again and `RETRIED` has room
/// for it.
#[inline(always)]
pub fn end_attempt(
    thread: &Thread,
    call: &mut Call,
    cell: Option<&mut FileCell>,
    attempt_ns: u64,
    end_ns: u64,
) {
    let fault = RetriedFault {
        call: *call,
        duration_ns: thread.fault_earlier_ns + attempt_ns,
        end_ns,
        place: cell.as_ref().map_or(files::place::NOWHERE, |it| it.place),
    };
    let is_retried = load(&thread.fault_result) & FAULT_RETRY != 0;
    if !is_retried
        || RETRIED
            .insert(&key(thread, thread.entered), &fault, BPF_NOEXIST.into())
            .is_err()
    {
        if let Some(cell) = cell {
            crate::files::add(cell, fault.duration_ns, 0, files::order::NONE);
        }
        count(call, fault.duration_ns, 0);
    }
    // The list of slow calls takes each attempt separately, since no other may follow.
    place(call, attempt_ns);
}

/// `entered` is the slot's count of calls after the earlier attempt, so that only the thread's very
/// next call finds it. The kernel soon gives the same addresses to another file and another task.
#[inline(always)]
fn key(thread: &Thread, entered: u64) -> RequestKey {
    RequestKey {
        space: thread.task,
        id: thread.fault_page.wrapping_add(entered),
    }
}
