//! Takes a call that `call` has timed, and counts it for its file, with its size and order.

use fstrace_common::count::Call;
use fstrace_common::files::{FileCell, order, size};
use fstrace_common::probe::{ending, file_use};

use crate::files::{self, FileCall, Subject};
use crate::maps::PROBE;
use crate::memory::locate;
use crate::open_file;

#[inline(always)]
pub fn is_wanted() -> bool {
    files::is_wanted() && constant!(PROBE.has_path) != 0
}

/// `object` is the file, dentry or inode that the call is about. `offset` is where it began, if it is
/// a read or write with a `kiocb`.
#[inline(always)]
pub fn count(call: &Call, object: u64, offset: u64, duration_ns: u64, bytes: u64) {
    let file_use = constant!(PROBE.file_use);
    if file_use == file_use::OPEN_OR_CLOSE {
        open_file::forget(object);
    }
    let moved_bytes = matches!(file_use, file_use::READ | file_use::WRITE) && call.errno == 0;
    let mut file_call = FileCall {
        call,
        size: size::NONE,
        duration_ns,
    };
    let has_offset = constant!(PROBE.ending) == ending::ITER_BYTES;
    let (mut cell, mut order) = (None, order::NONE);
    if has_offset && moved_bytes {
        let access = open_file::advance(object, offset, bytes);
        file_call.size = access.size;
        (cell, order) = (file_call.busy_cell_at(access.place), access.order);
    } else if moved_bytes {
        file_call.size = size::of(bytes);
    }
    // The first call of each generation comes here, and so corrects a place that has gone stale.
    let cell = cell.or_else(|| {
        let subject = subject(call, object);
        if has_offset {
            open_file::note_place(object, subject.place);
        }
        file_call.cell_for(subject)
    });
    if let Some(cell) = cell {
        files::add(cell, duration_ns, bytes, order);
    }
}

/// The cell for an attempt at a page fault, which is not counted yet.
#[inline(always)]
pub fn cell_of_fault(call: &Call, file: u64, duration_ns: u64) -> Option<&'static mut FileCell> {
    let file_call = FileCall {
        call,
        size: size::NONE,
        duration_ns,
    };
    is_wanted().then(|| file_call.cell_for(subject(call, file)))?
}

#[inline(always)]
fn subject(call: &Call, object: u64) -> Subject {
    // An atomic open may turn out to have been a lookup or a create.
    let is_on_name = constant!(PROBE.file_use) == file_use::NAME
        || constant!(PROBE.ending) == ending::ATOMIC_OPEN && call.op != constant!(PROBE.op);
    Subject::new(locate(object, &PROBE.dentry), is_on_name, call.mount)
}
