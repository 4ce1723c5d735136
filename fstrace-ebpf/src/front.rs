//! Finds and claims the slots of the front tables, which spare a busy cell its hash lookup.

use fstrace_common::count::{Call, Cell};
use fstrace_common::files::FileCell;
use fstrace_common::front::{self, FileSlot};
use fstrace_common::mark::{FRONT_CELLS as CALLS_MARK, FRONT_FILE_CELLS as FILES_MARK};

use crate::maps::{FRONT_CELLS, FRONT_FILE_CELLS};
use crate::mark;
use crate::memory::{atomic_add, found, load, store};

/// The call's cell, unless another has its slot.
#[inline(always)]
pub fn cell(call: &Call) -> Option<&'static mut Cell> {
    let [owner, mount, kind]: &[u64; 3] = bytemuck::cast_ref(call);
    let words = [load(owner), load(mount), load(kind)];
    let key = front::call_key(words, call.generation);
    let index = front::slot(key, constant!(SETTINGS.front_shift));
    let slot = found(FRONT_CELLS.get_ptr_mut(index))?;
    let held: &mut [u64; 3] = bytemuck::cast_mut(&mut slot.key);
    if load(&held[2]) != words[2] || load(&held[1]) != words[1] || load(&held[0]) != words[0] {
        claim(&mut slot.claims, CALLS_MARK)?;
        store(&mut slot.cell.min_ns, u64::MAX);
        store(&mut held[0], words[0]);
        store(&mut held[1], words[1]);
        store(&mut held[2], words[2]);
    }
    Some(&mut slot.cell)
}

/// The cell of a file with this key. `in_map` gives the one that the hash map has, which moves to the
/// front if it can: so only a cell that is used again takes a slot.
#[inline(always)]
pub fn file_cell(
    key: u64,
    in_map: impl FnOnce() -> Option<&'static mut FileCell>,
) -> Option<&'static mut FileCell> {
    let index = front::slot(key, const { front::shift(front::FILE_SLOTS) });
    let slot: &mut FileSlot = found(FRONT_FILE_CELLS.get_ptr_mut(index))?;
    if load(&slot.key) == key {
        return Some(&mut slot.cell);
    }
    let known = in_map()?;
    if claim(&mut slot.claims, FILES_MARK).is_some() {
        // User space alone reads these, once the probes have left the generation.
        (slot.cell.call, slot.cell.place) = (known.call, known.place);
        store(&mut slot.key, key);
    }
    Some(known)
}

/// The baseline has no fetching atomics. Of those that race here, at most one reads 1.
#[inline(always)]
fn claim(claims: &mut u64, table: usize) -> Option<()> {
    if load(claims) != 0 {
        return None;
    }
    atomic_add(claims, 1);
    mark::set(table);
    (load(claims) == 1).then_some(())
}
