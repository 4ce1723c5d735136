//! What the series of each kind add up.

use super::table::{OTHER, Sum};
use crate::fs::diagnosis::operation;
use crate::model::{Counter, Direction, Op, Outcome, Row, grow};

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

impl Sum for CallSums {
    fn add(&mut self, other: &Self) {
        grow(&mut self.count, other.count);
        grow(&mut self.bytes, other.bytes);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
    }

    fn weight(&self) -> f64 {
        self.total_ns as f64
    }
}

#[derive(Default)]
pub struct Latency {
    pub calls: CallSums,
    counts: [u64; BOUNDS.len() + 1],
}

impl Latency {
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

impl Sum for Latency {
    fn add(&mut self, other: &Self) {
        self.calls.add(&other.calls);
        for (count, more) in self.counts.iter_mut().zip(other.counts) {
            *count = count.saturating_add(more);
        }
    }

    fn weight(&self) -> f64 {
        self.calls.weight()
    }
}

/// A job's or target's calls. There are too many of those to tell every operation apart.
#[derive(Default)]
pub struct Traffic {
    read: CallSums,
    write: CallSums,
    other: CallSums,
    pub errors: u64,
}

impl Traffic {
    pub fn count(&mut self, row: &Row) {
        self.of_kind(&row.op).add(&CallSums::of(row));
        if matches!(row.outcome, Outcome::Error(_)) {
            grow(&mut self.errors, row.count);
        }
    }

    fn of_kind(&mut self, op: &Op) -> &mut CallSums {
        match operation(op.as_str()).direction() {
            Some(Direction::Read) => &mut self.read,
            Some(Direction::Write) => &mut self.write,
            None => &mut self.other,
        }
    }

    pub fn kinds(&self) -> [(&'static str, CallSums); 3] {
        [
            ("read", self.read),
            ("write", self.write),
            (OTHER, self.other),
        ]
    }
}

impl Sum for Traffic {
    fn add(&mut self, other: &Self) {
        self.read.add(&other.read);
        self.write.add(&other.write);
        self.other.add(&other.other);
        grow(&mut self.errors, other.errors);
    }

    fn weight(&self) -> f64 {
        self.kinds().iter().map(|(_, calls)| calls.weight()).sum()
    }
}

impl Sum for u64 {
    fn add(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }

    fn weight(&self) -> f64 {
        // Large enough to take some minutes to fade.
        *self as f64 * 1e3
    }
}

/// The growth of a native counter. What its source does not tell has no series.
#[derive(Default)]
pub struct Growth {
    pub events: Option<u64>,
    /// As wide as that of [`CallSums`], for a server's thousand threads.
    pub total_ns: Option<u128>,
    pub bytes: Option<u64>,
}

impl Growth {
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

impl Sum for Growth {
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
