//! Takes some of an interval's rows, and tells how many of their slow calls are not listed.
//!
//! The probes count unlisted calls only for the whole node. The rows' histograms tell whose they
//! are, except in the one bucket that holds the threshold, so a part's number may be a range.

use fstrace_common::bucket;

use crate::model::{Header, Interval, Row, SlowCall, grow};

/// The number of slow calls that are only in the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnlistedSlowCalls {
    pub least: u64,
    pub most: u64,
}

/// What some rows, and the listed calls that belong to them, tell of their slow calls.
#[derive(Clone, Copy, Default)]
pub struct SlowCount {
    certain: u64,
    possible: u64,
    listed: u64,
}

impl UnlistedSlowCalls {
    pub fn exactly(count: u64) -> Self {
        Self {
            least: count,
            most: count,
        }
    }

    pub fn of(interval: &Interval) -> Self {
        Self {
            least: interval.slow_omitted.saturating_sub(interval.slow_unsure),
            most: interval.slow_omitted,
        }
    }

    /// The number among the rows and listed calls of `interval` that are admitted.
    pub fn of_part(
        interval: &Interval,
        slow_ns: u64,
        admits_row: impl Fn(&Row) -> bool,
        admits_call: impl Fn(&SlowCall) -> bool,
    ) -> Self {
        let whole = Self::of(interval);
        if whole.most == 0 || interval.rows.iter().all(&admits_row) {
            return whole;
        }
        let rows = interval.rows.iter().filter(|row| admits_row(row));
        let listed = interval.slow.iter().filter(|call| admits_call(call));
        let part = SlowCount::new(rows, listed.count(), slow_ns);
        whole.share(part, SlowCount::of(interval, slow_ns))
    }

    /// The number in `part`, given that `self` is the number in `whole`.
    pub fn share(self, part: SlowCount, whole: SlowCount) -> Self {
        let (own, rest) = (part.unlisted(), whole.without(part).unlisted());
        let most = own.most.min(self.most.saturating_sub(rest.least));
        let least = own.least.max(self.least.saturating_sub(rest.most));
        Self {
            least: least.min(most),
            most,
        }
    }

    pub fn add(&mut self, other: Self) {
        grow(&mut self.least, other.least);
        grow(&mut self.most, other.most);
    }

    pub fn write_to(self, interval: &mut Interval) {
        interval.slow_omitted = self.most;
        interval.slow_unsure = self.most - self.least;
    }

    /// Corrects a capture of release 0.1, which gave a filtered capture the whole node's number,
    /// and a job's capture only what the service itself had cut from the list.
    pub fn correct(header: &Header, interval: &mut Interval) {
        let stated = Self::of(interval);
        let is_too_low = header.session.is_some() && header.part.is_none() && !header.history;
        if !is_too_low && (header.filters.is_empty() || stated.most == 0) {
            return;
        }
        let by_rows = SlowCount::of(interval, header.slow_ns).unlisted();
        if is_too_low || stated.least > by_rows.most {
            let least = by_rows.least.max(if is_too_low { stated.least } else { 0 });
            let most = by_rows.most.max(least);
            Self { least, most }.write_to(interval);
        }
    }
}

impl SlowCount {
    pub fn of(interval: &Interval, slow_ns: u64) -> Self {
        Self::new(&interval.rows, interval.slow.len(), slow_ns)
    }

    fn new<'a>(rows: impl IntoIterator<Item = &'a Row>, listed: usize, slow_ns: u64) -> Self {
        let mut count = Self {
            listed: listed as u64,
            ..Self::default()
        };
        rows.into_iter().for_each(|row| count.add_row(row, slow_ns));
        count
    }

    pub fn add_row(&mut self, row: &Row, slow_ns: u64) {
        for calls in &row.buckets {
            let index = bucket::index(calls.low_ns);
            if bucket::high(index).min(row.max_ns) >= slow_ns {
                grow(&mut self.possible, calls.count);
                if bucket::low(index).max(row.min_ns) >= slow_ns {
                    grow(&mut self.certain, calls.count);
                }
            }
        }
    }

    pub fn add_listed(&mut self) {
        grow(&mut self.listed, 1);
    }

    fn without(self, part: Self) -> Self {
        Self {
            certain: self.certain.saturating_sub(part.certain),
            possible: self.possible.saturating_sub(part.possible),
            listed: self.listed.saturating_sub(part.listed),
        }
    }

    pub fn unlisted(self) -> UnlistedSlowCalls {
        UnlistedSlowCalls {
            least: self.certain.saturating_sub(self.listed),
            most: self.possible.saturating_sub(self.listed),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::example::*;

    const SLOW_NS: u64 = 10 * MILLISECOND;

    proptest! {
        #[test]
        fn the_range_holds_the_truth_and_is_exact_away_from_the_threshold(
            calls in prop::collection::vec((1..4_u32, 9_500..11_500_u64, any::<bool>()), 1..40),
        ) {
            let of = |owner| calls.iter().filter(move |call| call.0 == owner);
            let durations = |owner| of(owner).map(|call| call.1 * MICROSECOND).collect::<Vec<_>>();
            let slow = || calls.iter().filter(|call| call.1 * MICROSECOND >= SLOW_NS);
            let listed = slow().filter(|call| call.2);
            let node = Interval {
                slow: listed.map(|call| slow_call(call.0, "read", "/f", call.1)).collect(),
                slow_omitted: slow().filter(|call| !call.2).count() as u64,
                ..interval(0, (1..4).map(|it| row(it.into(), "read", &durations(it))).collect())
            };
            let found = UnlistedSlowCalls::of_part(&node, SLOW_NS, |it| it.owner.0 == 1, |it| it.owner.0 == 1);
            let truth = slow().filter(|call| call.0 == 1 && !call.2).count() as u64;
            prop_assert!(found.least <= truth && truth <= found.most, "{found:?} for {truth}");
            let is_near = |ns: &&u64| bucket::index(**ns) == bucket::index(SLOW_NS);
            let near = |owner| durations(owner).iter().filter(is_near).count() as u64;
            prop_assert!(found.most - found.least <= near(1).min(near(2) + near(3)));
        }
    }
}
