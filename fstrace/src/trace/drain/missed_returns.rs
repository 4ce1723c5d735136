//! Finds the calls that have returned without their return probe firing, and so left their frame
//! (the probes' record of a running call) open. The probes count each as lost only when they next
//! meet its thread, which may be never.

use std::collections::HashSet;

use fstrace_common::thread::{Frame, Thread};

use crate::kernel::{KernelMemory, KernelReader, Maps, monotonic_ns};

/// A frame is open for a moment before its return probe is armed, and after it has fired.
const SETTLED_NS: u64 = 10_000_000;

/// The frames, by their `task_struct` and their start.
pub struct MissedReturns(HashSet<(u64, u64)>);

impl MissedReturns {
    pub fn find(maps: &Maps) -> Self {
        let memory = KernelReader::new(maps);
        let mut found = HashSet::new();
        for thread in maps.busy_threads() {
            let frames = thread.frames.iter().filter(|frame| frame.start_ns != 0);
            let missed_returns = frames.filter(|frame| is_disarmed(&memory, frame));
            found.extend(missed_returns.map(|frame| (thread.task, frame.start_ns)));
        }
        Self(found)
    }

    /// Closes the frames that are still open in a later reading of `threads`, and gives their
    /// number. A frame that has gone from that reading was only just returning, or has been counted
    /// by the probes.
    pub fn remove_from(&self, threads: &mut [Thread]) -> u64 {
        let mut count = 0;
        for Thread { task, frames, .. } in threads {
            for frame in frames
                .iter_mut()
                .filter(|frame| self.0.contains(&(*task, frame.start_ns)))
            {
                frame.start_ns = 0;
                count += 1;
            }
        }
        count
    }
}

/// Whether the stack no longer holds what the call's return probe put there.
pub fn is_disarmed(memory: &impl KernelMemory, frame: &Frame) -> bool {
    let settled = monotonic_ns().saturating_sub(frame.start_ns) > SETTLED_NS;
    settled && frame.guard != 0 && memory.read::<u64>(frame.position, 0) != Some(frame.guard)
}
