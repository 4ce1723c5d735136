//! Calls of one kind over time, summed in slots of equal length.

use std::ops::{AddAssign, Mul, Range};

use crate::model::{Row, Span};

/// Slot `n` begins `n` slots after the Unix epoch, so that all nodes have the same.
pub type Slots = Range<i64>;

/// Fractions of a call arise where an interval is shared out among slots.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SlotSum {
    /// These two count only the calls that gave a server work.
    pub calls: f32,
    pub bytes: f32,
    pub time_ns: f32,
    /// These two leave out each row's longest call, so that one stall is no slowdown.
    pub timed_calls: f32,
    pub timed_ns: f32,
}

impl SlotSum {
    /// The times of `row`, and no load.
    pub fn timing(row: &Row) -> Self {
        let (timed_calls, timed_ns) = match row.count {
            0 | 1 => (row.count, row.total_ns),
            count => (count - 1, row.total_ns.saturating_sub(row.max_ns)),
        };
        Self {
            time_ns: row.total_ns as f32,
            timed_calls: timed_calls as f32,
            timed_ns: timed_ns as f32,
            ..Self::default()
        }
    }

    pub fn mean_ns(self) -> f64 {
        f64::from(self.timed_ns) / f64::from(self.timed_calls)
    }
}

impl AddAssign for SlotSum {
    fn add_assign(&mut self, more: Self) {
        self.calls += more.calls;
        self.bytes += more.bytes;
        self.time_ns += more.time_ns;
        self.timed_calls += more.timed_calls;
        self.timed_ns += more.timed_ns;
    }
}

impl Mul<f32> for SlotSum {
    type Output = Self;

    fn mul(self, part: f32) -> Self {
        Self {
            calls: self.calls * part,
            bytes: self.bytes * part,
            time_ns: self.time_ns * part,
            timed_calls: self.timed_calls * part,
            timed_ns: self.timed_ns * part,
        }
    }
}

impl std::iter::Sum for SlotSum {
    fn sum<I: Iterator<Item = Self>>(sums: I) -> Self {
        let mut all = Self::default();
        sums.for_each(|sum| all += sum);
        all
    }
}

/// The slots that `span` reaches into, each with its part of the span.
pub fn shares(span: Span, slot_ns: u64) -> Vec<(i64, f32)> {
    let slots = span.start_ns / slot_ns..span.end_ns.div_ceil(slot_ns);
    let share = |slot: u64| {
        let within = Span::new(slot * slot_ns, slot_ns).within(span);
        (
            slot as i64,
            within.length_ns() as f32 / span.length_ns() as f32,
        )
    };
    slots.filter(|_| span.length_ns() > 0).map(share).collect()
}

/// The slots that have any calls, in order.
#[derive(Default)]
pub struct SlotSeries(Vec<(i64, SlotSum)>);

impl SlotSeries {
    /// Gives the number of slots that are new.
    pub fn add(&mut self, shares: &[(i64, f32)], sum: SlotSum) -> usize {
        let before = self.0.len();
        for &(slot, part) in shares {
            // Where there are no gaps, a slot's place follows from the first's.
            let first = self.0.first().map_or(slot, |it| it.0);
            let guess = usize::try_from(slot - first).ok();
            let guess = guess.filter(|at| self.0.get(*at).is_some_and(|it| it.0 == slot));
            match guess.map_or_else(|| self.0.binary_search_by_key(&slot, |it| it.0), Ok) {
                Ok(at) => self.0[at].1 += sum * part,
                Err(at) => self.0.insert(at, (slot, sum * part)),
            }
        }
        self.0.len() - before
    }

    /// Merges each pair of slots, and gives the number that are left.
    pub fn halve(&mut self) -> usize {
        self.0.iter_mut().for_each(|(slot, _)| *slot /= 2);
        self.0.dedup_by(|later, earlier| {
            if later.0 == earlier.0 {
                earlier.1 += later.1;
            }
            later.0 == earlier.0
        });
        self.0.shrink_to_fit();
        self.0.len()
    }

    pub fn all(&self) -> &[(i64, SlotSum)] {
        &self.0
    }

    pub fn within(&self, slots: &Slots) -> &[(i64, SlotSum)] {
        let rest = &self.0[self.0.partition_point(|it| it.0 < slots.start)..];
        &rest[..rest.partition_point(|it| it.0 < slots.end)]
    }

    pub fn sum(&self, slots: &Slots) -> SlotSum {
        self.within(slots).iter().map(|it| it.1).sum()
    }
}
