//! The rate of the time stamp counter, which an emulated x86 guest shares with this machine.
//!
//! A guest that measures it on a busy host can be ten times off, and then so is its clock.

#[cfg(target_arch = "x86_64")]
pub fn khz() -> Option<u128> {
    use std::{
        thread,
        time::{Duration, Instant},
    };

    // A reading counts only if nothing came between it and the clock's.
    let read = || {
        std::iter::repeat_with(|| {
            let now = Instant::now();
            // SAFETY: every x86-64 processor has this instruction.
            let ticks = unsafe { std::arch::x86_64::_rdtsc() };
            (now.elapsed() < Duration::from_micros(10)).then_some((now, ticks))
        })
        .take(1000)
        .find_map(|reading| reading)
    };
    let (start, first) = read()?;
    thread::sleep(Duration::from_millis(100));
    let (end, last) = read()?;
    Some(u128::from(last.checked_sub(first)?) * 1_000_000 / (end - start).as_nanos())
}

#[cfg(not(target_arch = "x86_64"))]
pub fn khz() -> Option<u128> {
    None
}
