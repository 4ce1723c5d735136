//! A thread's calls in progress, and how nesting is told from a missed return.
//!
//! Nesting is judged by stack position. A depth counter would be broken for good by one missed
//! return; a position is put right by the thread's next call.

use bytemuck::{Pod, Zeroable};

pub const SLOTS: u32 = 1 << 14;

/// The array slot of the `task_struct` at this address. Unlike a thread id, that survives an exec.
#[inline(always)]
pub const fn slot(task: u64) -> u32 {
    (task.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.trailing_zeros())) as u32
}

/// A thread that has touched a traced file system.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Thread {
    pub task: u64,
    /// How many threads want this slot. A thread that reads 1 after adding itself owns the slot.
    pub claims: u32,
    pub tid: u32,
    /// `owner`, `superblock` and `mount` are a cache, valid while this equals `Control::epoch`.
    pub epoch: u32,
    pub mount: u32,
    pub superblock: u64,
    pub owner: u64,
    /// What the last attempt at a page fault returned.
    pub fault_result: u64,
    /// One for the `vfs` layer and one for `wait`.
    pub frames: [Frame; 2],
    /// The calls entered by every thread that has had this slot. Counting them here costs less than
    /// in [`crate::count::Books`].
    pub entered: u64,
    /// In a page fault: a hash that all its attempts share, and the time of the earlier attempts.
    pub fault_page: u64,
    pub fault_earlier_ns: u64,
    /// In a read or write: where in its file it began.
    pub offset: u64,
}

/// The outermost call of one layer.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Frame {
    /// Zero when there is no call.
    pub start_ns: u64,
    /// The stack pointer at entry. Stacks grow down.
    pub position: u64,
    /// What the stack holds at `position` for as long as the return probe is armed, or zero
    /// where that is not known.
    pub guard: u64,
    /// The file, dentry or inode that the call is about.
    pub object: u64,
    /// What [`crate::probe::Probe::ending`] needs from the arguments.
    pub saved: [u64; 2],
    pub mount: u32,
    pub probe: u16,
    pub op: u16,
}

/// How an entry or a return relates to the thread's open frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The event belongs to a call nested within the frame's call.
    Nested,
    /// The event is the return of the frame's call.
    Completes,
    /// The frame's call has ended unseen.
    Lost,
}

/// A return probe sees the stack after the return address is popped.
const RETURN_ADDRESS_BYTES: u64 = 8;

impl Frame {
    /// `armed` checks [`Frame::guard`], and is called only when position alone cannot tell.
    #[inline(always)]
    pub fn on_entry(&self, probe: u16, position: u64, armed: impl FnOnce() -> bool) -> Verdict {
        let tail_call = position == self.position && probe != self.probe;
        if (position < self.position || tail_call) && (self.guard == 0 || armed()) {
            Verdict::Nested
        } else {
            Verdict::Lost
        }
    }

    #[inline(always)]
    pub fn on_return(&self, probe: u16, position: u64) -> Verdict {
        if position > self.position + RETURN_ADDRESS_BYTES {
            Verdict::Lost
        } else if position >= self.position && probe == self.probe {
            Verdict::Completes
        } else {
            Verdict::Nested
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    const TOP: u64 = 0x8000;

    fn open(start_ns: u64) -> Frame {
        Frame {
            start_ns,
            position: TOP,
            guard: 1,
            probe: 1,
            ..Frame::default()
        }
    }

    #[test]
    fn a_thread_fills_whole_cache_lines() {
        assert_eq!(size_of::<Thread>() % 64, 0);
    }

    #[test]
    fn deeper_calls_and_tail_calls_are_nested() {
        let frame = open(1);
        assert_eq!(frame.on_entry(2, TOP - 64, || true), Verdict::Nested);
        assert_eq!(frame.on_entry(1, TOP - 64, || true), Verdict::Nested);
        assert_eq!(frame.on_entry(2, TOP, || true), Verdict::Nested);
        assert_eq!(frame.on_return(1, TOP - 56), Verdict::Nested);
        assert_eq!(frame.on_return(2, TOP + 8), Verdict::Nested);
        assert_eq!(frame.on_return(1, TOP + 8), Verdict::Completes);
        assert_eq!(frame.on_return(1, TOP), Verdict::Completes);
    }

    #[test]
    fn a_frame_whose_return_was_missed_swallows_no_later_call() {
        let frame = open(1);
        assert_eq!(frame.on_entry(2, TOP - 64, || false), Verdict::Lost);
        assert_eq!(frame.on_entry(2, TOP, || false), Verdict::Lost);
        assert_eq!(frame.on_entry(1, TOP, || true), Verdict::Lost);
        assert_eq!(frame.on_entry(2, TOP + 64, || true), Verdict::Lost);
        assert_eq!(frame.on_return(1, TOP + 64), Verdict::Lost);
    }

    #[test]
    fn missed_returns_are_lost_and_never_timed() {
        let mut frames: HashMap<&str, Frame> = HashMap::new();
        let (mut entered, mut lost, mut untimed) = (0, 0, 0);
        let (mut timed, mut ages) = (Vec::new(), Vec::new());
        for line in include_str!("../../fixtures/trace/kretprobe-misses.csv")
            .lines()
            .skip(1)
        {
            let fields: Vec<&str> = line.split(',').collect();
            let (now, tid) = (fields[0].parse::<u64>().unwrap(), fields[1]);
            match (fields[2], frames.remove(tid)) {
                ("enter", before) => {
                    entered += 1;
                    if let Some(before) = before {
                        assert_eq!(before.on_entry(1, TOP, || true), Verdict::Lost);
                        lost += 1;
                    }
                    frames.insert(tid, open(now));
                }
                ("return", Some(frame)) => {
                    assert_eq!(frame.on_return(1, TOP + 8), Verdict::Completes);
                    timed.push(now - frame.start_ns);
                }
                ("return", None) => untimed += 1,
                ("thread_exit", frame) => lost += i32::from(frame.is_some()),
                _ => ages.extend(frames.values().map(|frame| now - frame.start_ns)),
            }
        }
        assert_eq!((entered, lost, untimed), (5, 2, 1));
        assert_eq!(timed, [100, 200]);
        assert_eq!(ages, [970]);
    }
}
