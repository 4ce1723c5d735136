//! Takes intervals that follow each other, and gives one that is as long as all of them.

use crate::analysis::{MergedRows, UnlistedSlowCalls};
use crate::model::{Interval, grow};

#[derive(Default)]
pub struct IntervalSum {
    rows: MergedRows,
    /// Without its rows.
    interval: Interval,
}

impl IntervalSum {
    pub fn add(&mut self, next: Interval) {
        if self.interval.length_ns == 0 {
            self.interval.start_ns = next.start_ns;
        }
        grow(&mut self.interval.length_ns, next.length_ns);
        self.interval.in_flight.clear();
        self.add_beside(next);
    }

    /// Adds another node's interval of the same time.
    pub fn add_beside(&mut self, other: Interval) {
        let own = &mut self.interval;
        let mut unlisted = UnlistedSlowCalls::of(own);
        unlisted.add(UnlistedSlowCalls::of(&other));
        unlisted.write_to(own);
        own.lost.merge(&other.lost);
        grow(&mut own.undecided, other.undecided);
        own.in_flight.extend(other.in_flight);
        own.slow.extend(other.slow);
        own.lives.extend(other.lives);
        own.stats.extend(other.stats);
        own.retired.extend(other.retired);
        other.rows.into_iter().for_each(|row| self.rows.add(row));
    }

    /// The sum so far, without its rows.
    pub fn outline(&self) -> &Interval {
        &self.interval
    }

    pub fn finish(self) -> Interval {
        Interval {
            rows: self.rows.into_rows().collect(),
            ..self.interval
        }
    }
}
