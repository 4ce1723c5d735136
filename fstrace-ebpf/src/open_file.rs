//! Follows an open file from one read or write to the next, which tells their order and spares each
//! the search for its place. As a thread does, a file has a slot in an array, or else in a hash map.

use aya_ebpf::bindings::BPF_NOEXIST;
use fstrace_common::files::{OpenFile, open_file_slot, order, place, size};

use crate::maps::{OPEN_FILES, SPILLED_FILES};
use crate::memory::{found, load, opaque, store};

/// What an open file tells of a read or write.
pub struct Access {
    pub place: u64,
    /// One of [`order`].
    pub order: u64,
    /// The [`size`] of this read or write.
    pub size: u8,
}

#[inline(always)]
fn slot(id: u64) -> Option<&'static mut OpenFile> {
    found(OPEN_FILES.get_ptr_mut(open_file_slot(id)))
}

#[inline(always)]
fn find(id: u64) -> Option<&'static mut OpenFile> {
    let held = slot(id).filter(|open| load(&open.id) == id);
    held.or_else(|| found(SPILLED_FILES.get_ptr_mut(id)))
}

/// Notes a read or write of `bytes` at `offset`.
#[inline(always)]
pub fn advance(id: u64, offset: u64, bytes: u64) -> Access {
    let end = offset.wrapping_add(bytes);
    let Some(open) = find(id) else {
        let (place, size) = (place::UNRESOLVED, size::of(bytes));
        let sized = bytes << 8 | u64::from(size);
        keep(&OpenFile {
            id,
            place,
            end,
            sized,
        });
        let order = order::NONE;
        return Access { place, order, size };
    };
    // Most calls move as many bytes as the one before.
    let mut sized = load(&open.sized);
    if sized >> 8 != bytes {
        sized = bytes << 8 | u64::from(size::of(bytes));
        store(&mut open.sized, sized);
    }
    let gap = opaque(load(&open.end) ^ offset);
    store(&mut open.end, end);
    Access {
        place: load(&open.place),
        order: order::SEQUENTIAL + opaque((gap | opaque(gap.wrapping_neg())) >> 63),
        size: sized as u8,
    }
}

/// Of two files that race for a slot, one starts anew at its next call.
#[inline(always)]
fn keep(open: &OpenFile) {
    match slot(open.id) {
        Some(free) if load(&free.id) == 0 => *free = *open,
        _ => _ = SPILLED_FILES.insert(open.id, open, BPF_NOEXIST.into()),
    }
}

#[inline(always)]
pub fn note_place(id: u64, place: u64) {
    if let Some(open) = find(id) {
        store(&mut open.place, place);
    }
}

/// The kernel soon gives a closed file's address to another.
#[inline(always)]
pub fn forget(id: u64) {
    if let Some(open) = slot(id).filter(|open| load(&open.id) == id) {
        store(&mut open.id, 0);
    // Removal takes a lock, and many files are never read or written.
    } else if SPILLED_FILES.get_ptr(id).is_some() {
        let _ = SPILLED_FILES.remove(id);
    }
}
