//! Takes a finished call, and adds it to its cell. Also counts entered and lost calls in the books.

use aya_ebpf::bindings::BPF_NOEXIST;

use fstrace_common::bucket::{self, PER_DOUBLING};
use fstrace_common::count::{Books, Call, Cell, NO_TARGET, PAUSED};
use fstrace_common::identity::owner;

use crate::front;
use crate::maps::{BOOKS, CELLS, JOBS, OVERFLOW};
use crate::mark::MarkedMap;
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
    let mut cell = front::cell(call);
    if cell.is_none() {
        cell = known_cell(call).or_else(|| new_cell(call));
    }
    add_call(cell, bucket, duration_ns, bytes);
}

/// Like [`count`], for a call that may have a target.
#[inline(always)]
pub fn count_request(call: &mut Call, duration_ns: u64, bytes: u64) {
    let bucket = place(call, duration_ns);
    // Requests to servers are too rare to gain by the front table, and so varied as to fill it.
    let mut cell = match call.target {
        NO_TARGET => front::cell(call),
        _ => None,
    };
    if cell.is_none() {
        cell = known_cell(call).or_else(|| cell_of_request(call));
    }
    add_call(cell, bucket, duration_ns, bytes);
}

#[inline(always)]
fn add_call(cell: Option<&mut Cell>, bucket: u64, duration_ns: u64, bytes: u64) {
    let Some(cell) = cell else {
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
fn known_cell(call: &Call) -> Option<&'static mut Cell> {
    found(CELLS.get_ptr_mut(call))
}

/// The cell for a request whose process has none. Processes times servers can be more than there
/// are cells, so past a quota it is the job's.
#[inline(always)]
fn cell_of_request(call: &mut Call) -> Option<&'static mut Cell> {
    let process = call.owner;
    if call.target != NO_TARGET {
        let made = &mut control().own_cells[opaque(call.generation.into()) as usize % 2];
        if load(made) < load(&control().own_cells_quota) {
            atomic_add_u32(made, 1);
        } else if let Some(job) = found(JOBS.get_ptr_mut(&call.owner)) {
            // The key is changed in place and put back, which spares the stack a copy.
            call.owner = *job;
            if let Some(cell) = known_cell(call) {
                call.owner = process;
                return Some(cell);
            }
        }
    }
    let cell = new_cell(call);
    call.owner = process;
    cell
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
fn add<const MARK: usize>(
    cells: &MarkedMap<Call, Cell, MARK>,
    call: &Call,
    empty: &Cell,
) -> Option<&'static mut Cell> {
    // If another CPU has just added the cell, the insertion fails and the lookup finds that cell.
    let _ = cells.insert(call, empty, BPF_NOEXIST.into());
    found(cells.get_ptr_mut(call))
}
