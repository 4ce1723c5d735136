//! Finds, claims and frees a thread's slot: an entry of the array `THREADS`, or of the hash map
//! `SPILLED` if another thread holds that entry.

use aya_ebpf::bindings::BPF_NOEXIST;
use fstrace_common::thread::{Frame, Thread, slot};

use crate::count::{generation, tally, tally_many};
use crate::maps::{SPILLED, THREADS};
use crate::memory::{atomic_add_u32, control, found, load, store, zeroed};

#[inline(always)]
pub fn find(task: u64) -> Option<&'static mut Thread> {
    let thread = found(THREADS.get_ptr_mut(slot(task)))?;
    if load(&thread.task) == task {
        return Some(thread);
    }
    found(SPILLED.get_ptr_mut(task))
}

/// Gives a slot to the current thread, which has none.
#[inline(always)]
pub fn claim(task: u64) -> Option<&'static mut Thread> {
    let thread = found(THREADS.get_ptr_mut(slot(task)))?;
    // The baseline has no fetching atomics. Of threads that race here, at most one reads 1.
    atomic_add_u32(&mut thread.claims, 1);
    if load(&thread.claims) == 1 {
        store(&mut thread.task, task);
        return Some(thread);
    }
    atomic_add_u32(&mut thread.claims, -1);
    // A static, since a `Thread` is too large for the stack.
    static EMPTY: Thread = zeroed();
    SPILLED.insert(task, &EMPTY, BPF_NOEXIST.into()).ok()?;
    let thread = found(SPILLED.get_ptr_mut(task))?;
    store(&mut thread.task, task);
    Some(thread)
}

/// Makes the thread look its owner and mount up again.
#[inline(always)]
pub fn invalidate(thread: &mut Thread) {
    store(&mut thread.epoch, load(&control().epoch).wrapping_sub(1));
}

/// Frees the slot of a `task_struct` that no thread runs in.
#[inline(always)]
pub fn forget(task: u64) {
    // Once the probes are paused, user space reads the slots as they were.
    let Some(thread) = generation().and_then(|_| find(task)) else {
        return;
    };
    write_off(&mut thread.frames[0]);
    write_off(&mut thread.frames[1]);
    if load(&thread.claims) == 0 {
        tally_many(thread.entered, |books| &mut books.entered);
        let _ = SPILLED.remove(task);
    } else {
        store(&mut thread.task, 0);
        atomic_add_u32(&mut thread.claims, -1);
    }
}

/// Closes the frame, and counts its call, if it has one, as a missed return.
#[inline(always)]
pub fn write_off(frame: &mut Frame) {
    if frame.start_ns != 0 {
        store(&mut frame.start_ns, 0);
        diagnose!("lost a call: probe {} missed its return", frame.probe);
        tally(|books| &mut books.missed_return);
    }
}
