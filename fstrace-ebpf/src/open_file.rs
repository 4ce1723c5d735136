//! Follows an open file from one read or write to the next, which tells their order and spares each
//! the search for its place.

use aya_ebpf::bindings::BPF_NOEXIST;
use fstrace_common::files::{OpenFile, order, place};

use crate::maps::OPEN_FILES;
use crate::memory::{found, load, opaque, store};

/// What was known of an open file before a read or write.
pub struct Earlier {
    pub place: u64,
    /// One of [`order`].
    pub order: u64,
}

/// Notes a read or write of `bytes` at `offset`.
#[inline(always)]
pub fn advance(file: u64, offset: u64, bytes: u64) -> Earlier {
    let end = offset.wrapping_add(bytes);
    let Some(open) = found(OPEN_FILES.get_ptr_mut(file)) else {
        let place = place::UNRESOLVED;
        let _ = OPEN_FILES.insert(file, &OpenFile { place, end }, BPF_NOEXIST.into());
        let order = order::NONE;
        return Earlier { place, order };
    };
    let gap = opaque(load(&open.end) ^ offset);
    store(&mut open.end, end);
    Earlier {
        place: load(&open.place),
        order: order::SEQUENTIAL + opaque((gap | opaque(gap.wrapping_neg())) >> 63),
    }
}

#[inline(always)]
pub fn note_place(file: u64, place: u64) {
    if let Some(open) = found(OPEN_FILES.get_ptr_mut(file)) {
        store(&mut open.place, place);
    }
}

/// The kernel soon gives a closed file's address to another.
#[inline(always)]
pub fn forget(file: u64) {
    // Removal takes a lock, and many files are never read or written.
    if OPEN_FILES.get_ptr(file).is_some() {
        let _ = OPEN_FILES.remove(file);
    }
}
