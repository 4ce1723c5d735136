//! The marks by which the probes tell what is worth reading: see [`fstrace_common::mark`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use fstrace_common::count::Control;
use fstrace_common::mark;

use super::mapped::MappedArray;

/// Any thread can read these, without a system call.
#[derive(Clone)]
pub struct Marks(pub(super) Arc<MappedArray<Control>>);

impl Marks {
    fn all(&self) -> &[AtomicU32; mark::COUNT] {
        // SAFETY: the marks are mapped for as long as `self` lives, and an `AtomicU32` has the
        // layout of a `u32`.
        unsafe { &*(&raw const (*self.0.first()).marks).cast() }
    }

    pub(super) fn one(&self, index: usize) -> Mark {
        let marks = self.clone();
        Mark { marks, index }
    }

    /// Whether a call has begun or ended, or a process has changed, since all was last drained.
    pub fn tell_of_events(&self) -> bool {
        let marks = &self.all()[..mark::OF_EVENTS];
        marks.iter().any(|mark| mark.load(SeqCst) != 0)
    }

    /// Whether [`mark::ACTIVITY`] has been set since the last call.
    pub fn take_activity(&self) -> bool {
        self.one(mark::ACTIVITY).take()
    }
}

/// One table's.
pub struct Mark {
    marks: Marks,
    index: usize,
}

impl Mark {
    /// Clears the mark, and tells whether it was set. Whoever then leaves entries in the table must
    /// set it again.
    pub fn take(&self) -> bool {
        let mark = &self.marks.all()[self.index];
        // Every call reads this cache line, so it is written only to change it.
        mark.load(SeqCst) != 0 && mark.swap(0, SeqCst) != 0
    }

    pub fn set(&self) {
        self.marks.all()[self.index].store(1, SeqCst);
    }
}
