//! Takes loaded programs, and tells when the kernel has skipped a run of one.
//!
//! It does so on a CPU where another thread was preempted within that program. The probes cannot
//! count what they never saw, so only the kernel's own count shows it.

use std::cell::RefCell;
use std::os::fd::OwnedFd;

use super::{procfs::descriptor_number, sys};

#[derive(Default)]
pub struct SkippedRuns(RefCell<Vec<WatchedProgram>>);

/// By id, as a descriptor would keep the program loaded after its probe has gone.
struct WatchedProgram {
    id: u32,
    skipped: u64,
}

impl SkippedRuns {
    pub(super) fn watch(&self, program: &OwnedFd) {
        let id = descriptor_number(program, "prog_id");
        let watched = id.map(|id| WatchedProgram { id, skipped: 0 });
        let mut programs = self.0.borrow_mut();
        programs.retain(|it| sys::open_program(it.id).is_ok());
        programs.extend(watched);
    }

    /// Whether there are more than when this was last called.
    pub fn have_grown(&self) -> bool {
        let mut have_grown = false;
        for program in &mut *self.0.borrow_mut() {
            let opened = sys::open_program(program.id).ok();
            if let Some(skipped) = opened.and_then(|it| descriptor_number(&it, "recursion_misses"))
            {
                have_grown |= skipped > program.skipped;
                program.skipped = skipped;
            }
        }
        have_grown
    }
}
