//! Page faults that the kernel tried again without coming back to the file system.

use std::collections::HashSet;

use fstrace_common::count::{Call, Cell};
use fstrace_common::files::{FileCell, size};
use fstrace_common::request::RetriedFault;

use crate::kernel::Maps;

/// The kernel tries again at once, unless the thread has to wait for a CPU.
const PATIENCE_NS: u64 = 200_000_000;

#[derive(Default)]
pub struct LeftFaults {
    faults: Vec<RetriedFault>,
    /// The places of the faults whose next attempt may still come.
    pub awaited_places: HashSet<u64>,
}

impl LeftFaults {
    /// Removes from the probes' map the faults whose next attempt has not come by `now_ns`.
    pub fn take(maps: &mut Maps, now_ns: u64) -> Self {
        let mut left = Self::default();
        for (key, fault) in maps.retried.entries() {
            if now_ns.saturating_sub(fault.end_ns) < PATIENCE_NS {
                left.awaited_places.insert(fault.place);
            } else if maps.retried.remove(&key) {
                // Whoever removes a fault from the map counts it, and a probe may get there first.
                left.faults.push(fault);
            }
        }
        left
    }

    /// Each fault as a cell of one call.
    pub fn cells(&self) -> impl Iterator<Item = (Call, Cell)> {
        self.faults.iter().map(|fault| {
            let (cell, doubling) = Cell::of_one(fault.duration_ns);
            let call = Call {
                doubling,
                ..fault.call
            };
            (call, cell)
        })
    }

    pub fn file_cells(&self) -> impl Iterator<Item = FileCell> {
        self.faults.iter().map(|fault| FileCell {
            call: Call {
                doubling: size::NONE,
                ..fault.call
            },
            place: fault.place,
            counts: [1, 0, 0, 0],
            bytes: 0,
            total_ns: fault.duration_ns,
            max_ns: fault.duration_ns,
        })
    }
}
