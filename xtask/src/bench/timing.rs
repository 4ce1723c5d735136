//! The time of one short call.

use std::time::Instant;

use anyhow::Result;

use super::figure::median;

const BATCHES: usize = 200;
/// Few enough that most batches see no timer interrupt, and enough to hide the clock's own cost.
const BATCH: usize = 100;

/// How many calls [`per_call`] makes; a tracer must have counted as many.
pub const CALLS: u64 = (BATCHES * BATCH) as u64;

/// Nanoseconds, as the median over batches. In a guest that counts instructions, that is their number.
pub fn per_call(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = Vec::with_capacity(BATCHES);
    for _ in 0..BATCHES {
        let start = Instant::now();
        for _ in 0..BATCH {
            call()?;
        }
        times.push(start.elapsed().as_nanos() as f64 / BATCH as f64);
    }
    Ok(median(&times))
}
