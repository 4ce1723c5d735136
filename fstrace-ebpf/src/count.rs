//! Takes a finished call, and adds it to its cell. Also counts entered and lost calls in the books.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::maps::HashMap;
use fstrace_common::bucket::{self, PER_DOUBLING};
use fstrace_common::count::{Books, Call, Cell, NO_TARGET, PAUSED};
use fstrace_common::identity::owner;

use crate::maps::{BOOKS, CELLS, OVERFLOW};
use crate::memory::{atomic_add, atomic_add_u32, control, found, load, opaque, store, zeroed};

/// The generation to count in, or `None` while tracing is paused.
#[inline(always)]
pub fn generation() -> Option<u8> {
    match load(&control().generation) {
        PAUSED => None,
        generation => Some(generation as u8),
    }
}

/// Adds one to an entry of this CPU's books.
#[inline(always)]
pub fn tally(entry: impl FnOnce(&mut Books) -> &mut u64) {
    tally_many(1, entry);
}

#[inline(always)]
pub fn tally_many(count: u64, entry: impl FnOnce(&mut Books) -> &mut u64) {
    if let Some(books) = found(BOOKS.get_ptr_mut(0)) {
        atomic_add(entry(books), count);
    }
}

/// Sets a call's `doubling`, and gives its bucket.
#[inline(always)]
pub fn place(call: &mut Call, duration_ns: u64) -> u64 {
    let bucket = u64::from(bucket::index(duration_ns));
    call.doubling = (bucket / PER_DOUBLING as u64) as u8;
    bucket
}

/// Counts a call, and sets its `doubling`.
#[inline(always)]
pub fn count(call: &mut Call, duration_ns: u64, bytes: u64) {
    let bucket = place(call, duration_ns);
    let Some(cell) = found(CELLS.get_ptr_mut(&*call)).or_else(|| new_cell(call)) else {
        diagnose!("lost a call: the cells and their overflow are full");
        return tally(|books| &mut books.cells_full);
    };
    atomic_add_u32(&mut cell.buckets[opaque(bucket) as usize % PER_DOUBLING], 1);
    atomic_add(&mut cell.total_ns, duration_ns);
    if bytes != 0 {
        atomic_add(&mut cell.bytes, bytes);
    }
    if duration_ns < load(&cell.min_ns) {
        store(&mut cell.min_ns, duration_ns);
    }
    if duration_ns > load(&cell.max_ns) {
        store(&mut cell.max_ns, duration_ns);
    }
}

#[inline(always)]
fn new_cell(call: &Call) -> Option<&'static mut Cell> {
    let empty = Cell {
        min_ns: u64::MAX,
        ..zeroed()
    };
    add(&CELLS, call, &empty).or_else(|| {
        let merged = Call {
            owner: owner::OVERFLOW,
            target: NO_TARGET,
            shard: 0,
            ..*call
        };
        add(&OVERFLOW, &merged, &empty)
    })
}

#[inline(always)]
fn add(cells: &HashMap<Call, Cell>, call: &Call, empty: &Cell) -> Option<&'static mut Cell> {
    // If another CPU has just added the cell, the insertion fails and the lookup finds that cell.
    let _ = cells.insert(call, empty, BPF_NOEXIST.into());
    found(cells.get_ptr_mut(call))
}
