//! The values behind each kind of series: takes rows or changes of native counters, and sums them.

use super::table::{OTHER, SeriesSum};
use crate::fs::diagnosis::operation;
use crate::model::{Counter, Direction, Outcome, Row, grow};

/// The upper bounds of the latency buckets, as powers of two of nanoseconds: 4 µs to 34 s, and
/// closest where disks answer. The probes' buckets end there too, so none is split.
const BOUNDS: [u32; 15] = [12, 14, 16, 18, 20, 21, 22, 23, 24, 25, 26, 28, 30, 32, 35];

pub fn seconds(ns: impl Into<u128>) -> f64 {
    ns.into() as f64 / 1e9
}

#[derive(Clone, Copy, Default)]
pub struct CallSums {
    pub count: u64,
    pub bytes: u64,
    /// A thousand blocked threads would fill 64 bits in seven months.
    pub total_ns: u128,
}

impl CallSums {
    pub fn of(row: &Row) -> Self {
        Self {
            count: row.count,
            bytes: row.bytes,
            total_ns: row.total_ns.into(),
        }
    }
}

impl SeriesSum for CallSums {
    fn add(&mut self, other: &Self) {
        grow(&mut self.count, other.count);
        grow(&mut self.bytes, other.bytes);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
    }

    fn weight(&self) -> f64 {
        self.total_ns as f64
    }
}

/// One operation's calls, with a histogram of their durations.
#[derive(Default)]
pub struct LatencySums {
    pub calls: CallSums,
    counts: [u64; BOUNDS.len() + 1],
}

impl LatencySums {
    pub fn count(&mut self, row: &Row) {
        self.calls.add(&CallSums::of(row));
        for bucket in &row.buckets {
            let at = BOUNDS.partition_point(|power| 1 << power <= bucket.low_ns);
            grow(&mut self.counts[at], bucket.count);
        }
    }

    /// Each bucket's upper bound in seconds, and its own count.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds = BOUNDS.iter().map(|power| seconds(1u64 << power));
        bounds.chain([f64::INFINITY]).zip(self.counts).collect()
    }
}

impl SeriesSum for LatencySums {
    fn add(&mut self, other: &Self) {
        self.calls.add(&other.calls);
        for (count, more) in self.counts.iter_mut().zip(other.counts) {
            grow(count, more);
        }
    }

    fn weight(&self) -> f64 {
        self.calls.weight()
    }
}

/// A job's or target's calls. Jobs and targets are too many to tell every operation apart.
#[derive(Default)]
pub struct TrafficSums {
    /// In the order of [`Self::KINDS`].
    pub calls: [CallSums; 3],
    pub errors: u64,
}

impl TrafficSums {
    pub const KINDS: [&str; 3] = ["read", "write", OTHER];

    pub fn count(&mut self, row: &Row) {
        let kind = match operation(row.op.as_str()).direction() {
            Some(Direction::Read) => 0,
            Some(Direction::Write) => 1,
            None => 2,
        };
        self.calls[kind].add(&CallSums::of(row));
        if matches!(row.outcome, Outcome::Error(_)) {
            grow(&mut self.errors, row.count);
        }
    }
}

impl SeriesSum for TrafficSums {
    fn add(&mut self, other: &Self) {
        for (calls, more) in self.calls.iter_mut().zip(&other.calls) {
            calls.add(more);
        }
        grow(&mut self.errors, other.errors);
    }

    fn weight(&self) -> f64 {
        self.calls.iter().map(CallSums::weight).sum()
    }
}

impl SeriesSum for u64 {
    fn add(&mut self, other: &Self) {
        grow(self, *other);
    }

    fn weight(&self) -> f64 {
        // Scaled up, so that a single event keeps its key in the ranking for some minutes.
        *self as f64 * 1e3
    }
}

/// The growth of a native counter. A figure that the source does not give has no series.
#[derive(Default)]
pub struct NativeSums {
    pub events: Option<u64>,
    /// A server's thousand threads would fill 64 bits in seven months.
    pub total_ns: Option<u128>,
    pub bytes: Option<u64>,
}

impl NativeSums {
    pub fn of(change: &Counter) -> Self {
        let sum_in = |unit| change.sum.filter(|_| change.unit.as_deref() == Some(unit));
        let (total_ns, bytes) = (sum_in(Counter::NS), sum_in(Counter::BYTES));
        let plain_sum = change.sum.filter(|_| total_ns.or(bytes).is_none());
        Self {
            events: change.count.or(plain_sum),
            total_ns: total_ns.map(u128::from),
            bytes,
        }
    }
}

impl SeriesSum for NativeSums {
    fn add(&mut self, other: &Self) {
        for (sum, more) in [
            (&mut self.events, other.events),
            (&mut self.bytes, other.bytes),
        ] {
            if let Some(more) = more {
                sum.get_or_insert(0).add(&more);
            }
        }
        if let Some(more) = other.total_ns {
            self.total_ns = Some(more.saturating_add(self.total_ns.unwrap_or(0)));
        }
    }

    fn weight(&self) -> f64 {
        self.events.unwrap_or(1).weight()
    }
}
