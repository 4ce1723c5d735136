//! Keeps a kernel that preempts its own code from skipping probes.
//!
//! It skips an fentry program on a CPU where that program was set aside halfway, so it gets
//! kprobes. It skips those, and tracepoints, on a CPU where a thread was set aside while it read or
//! changed a map. So fstrace does that at a real-time priority, which no job's thread preempts.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{KernelMemory, Symbols, sys};

/// The variable in which a kernel keeps the mode that was chosen at boot, if there is a choice.
pub const MODE: &str = "preempt_dynamic_mode";
/// The modes `none` and `voluntary`. The others are `full` and `lazy`.
const COOPERATIVE: [i32; 2] = [0, 1];

/// Whether map calls are made at a real-time priority. Like the kernel's mode, this holds for the
/// whole process.
static IS_GUARDING: AtomicBool = AtomicBool::new(false);

/// Has [`undisturbed`] take effect from now on. Fails if this process may not use that priority.
pub fn guard_map_calls() -> io::Result<()> {
    RealTime::enter()?;
    IS_GUARDING.store(true, Ordering::Relaxed);
    Ok(())
}

pub(super) fn is_guarding() -> bool {
    IS_GUARDING.load(Ordering::Relaxed)
}

/// Makes a system call on a map.
pub(super) fn undisturbed<T>(call: impl FnOnce() -> T) -> T {
    let _priority = is_guarding().then(RealTime::enter);
    call()
}

/// The lowest real-time priority for this thread, until it is dropped.
struct RealTime {
    former_policy: i32,
}

impl RealTime {
    /// Gives `None` if the thread has such a priority already.
    fn enter() -> io::Result<Option<Self>> {
        let former_policy = sys::scheduling_policy()?;
        let kind = former_policy & !libc::SCHED_RESET_ON_FORK;
        if [libc::SCHED_FIFO, libc::SCHED_RR].contains(&kind) {
            return Ok(None);
        }
        sys::set_scheduling_policy(former_policy - kind + libc::SCHED_FIFO, 1)?;
        Ok(Some(Self { former_policy }))
    }
}

impl Drop for RealTime {
    fn drop(&mut self) {
        // Going back takes no privilege.
        let _ = sys::set_scheduling_policy(self.former_policy, 0);
    }
}

pub fn is_on(symbols: &Symbols, memory: &impl KernelMemory) -> bool {
    let mode = symbols.variable(MODE).and_then(|at| memory.read(at, 0));
    let version = std::fs::read_to_string("/proc/sys/kernel/version");
    decide(mode, &version.unwrap_or_default())
}

/// Without a mode, a kernel that could preempt is taken to do so.
fn decide(mode: Option<i32>, version: &str) -> bool {
    mode.map_or(version.contains("PREEMPT"), |it| !COOPERATIVE.contains(&it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mode_decides_and_else_how_the_kernel_was_built() {
        let dynamic = "#1 SMP PREEMPT_DYNAMIC Debian";
        let by_mode = [0, 1, 2, 3].map(|mode| decide(Some(mode), dynamic));
        assert_eq!(by_mode, [false, false, true, true]);
        assert!(decide(None, dynamic) && decide(None, "#1 SMP PREEMPT_RT"));
        assert!(!decide(None, "#1 SMP Debian"));
    }

    #[test]
    fn the_mode_is_found_unless_its_address_is_hidden() {
        let address = |list: &str| {
            let symbols = Symbols::parse(list.as_bytes(), &[MODE].into());
            symbols.unwrap().variable(MODE)
        };
        assert_eq!(address("ff10 D preempt_dynamic_mode\n"), Some(0xff10));
        assert_eq!(address("0000 D preempt_dynamic_mode\n"), None);
    }
}
