//! One sum for the probes' rows and the native counters, so that the two can be set side by side.

use crate::counters::Block;
use crate::model::{Counter, CounterRow, Row, grow};

#[derive(Clone, Copy, Default)]
pub struct RequestSum {
    pub count: u64,
    /// In nanoseconds, or for a counter of sizes in bytes.
    pub total: u64,
    /// How many of `count` are in `total`.
    pub measured: u64,
    /// The greatest part of `total`. Zero if it is not known.
    max: u64,
    bytes: u64,
    /// A source's sum of bytes had overflowed.
    bytes_unknown: bool,
}

impl RequestSum {
    pub fn of_calls(row: &Row) -> Self {
        Self {
            count: row.count,
            total: row.total_ns,
            measured: row.count,
            bytes: row.bytes,
            ..Self::default()
        }
    }

    /// `counter` counts the requests called `name` of `job`.
    pub fn of_requests(job: &Block, name: &str, counter: &Counter) -> Self {
        let count = counter.count.unwrap_or(0);
        let total_ns = (counter.sum).filter(|_| counter.unit.as_deref() == Some(Counter::NS));
        let bytes = job.counter(&format!("{name}_bytes"));
        Self {
            count,
            total: total_ns.unwrap_or(0),
            measured: total_ns.map_or(0, |_| count),
            max: 0,
            bytes: bytes.and_then(|bytes| bytes.sum).unwrap_or(0),
            bytes_unknown: bytes.is_some_and(|bytes| bytes.sum.is_none()),
        }
    }

    /// Empty, unless the row has both a count and a sum.
    pub fn of_counter(row: &CounterRow) -> Self {
        let (count, total) = row.count.zip(row.sum).unwrap_or_default();
        Self {
            count,
            total,
            measured: count,
            max: row.max.map_or(0, |max| max.as_f64() as u64).min(total),
            ..Self::default()
        }
    }

    pub fn add(&mut self, other: Self) {
        grow(&mut self.count, other.count);
        grow(&mut self.total, other.total);
        grow(&mut self.measured, other.measured);
        self.max = self.max.max(other.max);
        grow(&mut self.bytes, other.bytes);
        self.bytes_unknown |= other.bytes_unknown;
    }

    pub fn bytes(self) -> Option<u64> {
        (!self.bytes_unknown).then_some(self.bytes)
    }

    pub fn mean(self) -> Option<u64> {
        self.total.checked_div(self.measured)
    }

    /// Leaves out the longest request, so that one stall does not decide.
    pub fn mean_without_max(self) -> u64 {
        match self.max {
            0 => self.mean().unwrap_or(0),
            max => (self.total - max) / self.measured.saturating_sub(1).max(1),
        }
    }
}
