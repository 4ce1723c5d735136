//! Intervals' times: lengths by the monotonic clock, and starts by the wall clock.

use std::time::Duration;

use super::journal::Journal;
use crate::kernel::monotonic_ns;
use crate::model::{EventKind, Interval};
use crate::units::wall_ns;

pub struct Clock {
    start_ns: u64,
    /// How far the wall clock was ahead of the monotonic one when the interval began.
    pub wall_offset_ns: u64,
}

impl Clock {
    pub fn start() -> Self {
        let start_ns = monotonic_ns();
        Self {
            start_ns,
            wall_offset_ns: wall_ns().wrapping_sub(start_ns),
        }
    }

    /// When an interval of `length` would end, if half of another fits between then and `until_ns`.
    pub fn end_before(&self, until_ns: u64, length: Duration) -> Option<u64> {
        let length_ns = length.as_nanos() as u64;
        let end_ns = self.start_ns + length_ns;
        (end_ns + length_ns / 2 <= until_ns).then_some(end_ns)
    }

    /// Ends an interval at `end_ns`, and begins the next.
    pub fn lap(&mut self, end_ns: u64, journal: &mut Journal) -> Interval {
        const STEP_NS: u64 = 500_000_000;
        let interval = Interval {
            start_ns: self.start_ns.wrapping_add(self.wall_offset_ns),
            length_ns: end_ns.saturating_sub(self.start_ns),
            ..Interval::default()
        };
        self.start_ns = end_ns;
        // Both clocks are slewed alike, so a smaller difference is only the time between two reads.
        let before_ns = monotonic_ns();
        let now = Self::start();
        let step_ns = now.wall_offset_ns.wrapping_sub(self.wall_offset_ns) as i64;
        if step_ns.unsigned_abs() > STEP_NS + (monotonic_ns() - before_ns) {
            self.wall_offset_ns = now.wall_offset_ns;
            journal.event(
                EventKind::ClockStepped,
                None,
                format!("the wall clock stepped by {:+.1} s", step_ns as f64 / 1e9),
            );
        }
        interval
    }
}
