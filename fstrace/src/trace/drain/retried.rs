//! Page faults that the kernel tried again without coming back to the file system.

use fstrace_common::count::{Call, Cell};

use crate::kernel::Maps;

/// The kernel tries again at once, unless the thread has to wait for a CPU.
const PATIENCE_NS: u64 = 200_000_000;

/// Removes from the probes' map the faults whose next attempt has not come by `now_ns`, and gives
/// each as a cell of one call.
pub fn take_left_faults(maps: &mut Maps, now_ns: u64) -> Vec<(Call, Cell)> {
    let mut faults = maps.retried.entries();
    faults.retain(|(key, fault)| {
        // Whoever removes a fault from the map counts it, and a probe may get there first.
        now_ns.saturating_sub(fault.end_ns) >= PATIENCE_NS && maps.retried.remove(key)
    });
    let cells = faults.into_iter().map(|(_, fault)| {
        let (cell, doubling) = Cell::of_one(fault.duration_ns);
        let call = Call {
            doubling,
            ..fault.call
        };
        (call, cell)
    });
    cells.collect()
}
