//! Takes loaded programs, and tells when the kernel has skipped a run of one.
//!
//! It does so on a CPU where another thread was preempted within that program. The probes cannot
//! count what they never saw, so only the kernel's own count shows it.

use std::cell::RefCell;
use std::io::ErrorKind;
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
        self.0.borrow_mut().extend(watched);
    }

    /// Whether there are more than when this was last called. Forgets the programs that have gone.
    pub fn have_grown(&self) -> bool {
        let mut have_grown = false;
        self.0.borrow_mut().retain_mut(|program| {
            let opened = match sys::open_program(program.id) {
                Ok(opened) => opened,
                Err(error) => return error.kind() != ErrorKind::NotFound,
            };
            if let Some(skipped) = descriptor_number(&opened, "recursion_misses") {
                have_grown |= skipped > program.skipped;
                program.skipped = skipped;
            }
            true
        });
        have_grown
    }
}
