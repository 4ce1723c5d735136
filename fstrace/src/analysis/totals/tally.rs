//! Takes any number of rows, and gives their sums, rates and quantiles.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{FileCalls, Histogram, Outcome, Row, Text, grow, per_second, sum};

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub count: u64,
    pub errnos: BTreeMap<Text, u64>,
    pub missing: u64,
    pub bytes: u64,
    pub total_ns: u64,
    /// `total_ns` without its limit: 10,000 processes that only wait fill 64 bits in three weeks.
    pub wide_total_ns: u128,
    pub min_ns: u64,
    pub max_ns: u64,
    pub histogram: Histogram,
    /// Some of the calls are in no histogram, as those of a single file are not.
    pub lacks_buckets: bool,
}

/// What every view shows of a group of calls.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Figures {
    pub count: u64,
    pub errors: u64,
    pub errnos: BTreeMap<Text, u64>,
    pub missing: u64,
    pub bytes: u64,
    pub per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
    /// The group's share of all the time in its layer.
    pub time_share: f64,
    pub total_ns: u64,
    /// This and the quantiles are not known of single files.
    pub min_ns: Option<u64>,
    pub mean_ns: u64,
    pub p50_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub p999_ns: Option<u64>,
    pub max_ns: u64,
}

fn narrowed(sum: u128) -> u64 {
    sum.try_into().unwrap_or(u64::MAX)
}

impl Tally {
    pub fn add(&mut self, row: &Row) {
        self.add_outcome(&row.outcome, row.count);
        self.add_calls(row.count, row.min_ns, row.max_ns);
        grow(&mut self.bytes, row.bytes);
        self.add_time(row.total_ns.into());
        self.histogram.extend(row.buckets.iter().copied());
        self.lacks_buckets |= row.buckets.is_empty();
    }

    /// Adds the part of a row with this `outcome` that is at one place.
    pub fn add_at_place(&mut self, outcome: &Outcome, calls: &FileCalls) {
        self.add_outcome(outcome, calls.count);
        self.add_calls(calls.count, 0, calls.max_ns);
        grow(&mut self.bytes, calls.bytes);
        self.add_time(calls.total_ns.into());
        self.lacks_buckets = true;
    }

    fn add_outcome(&mut self, outcome: &Outcome, count: u64) {
        match outcome {
            Outcome::Ok => {}
            Outcome::Missing => grow(&mut self.missing, count),
            Outcome::Error(errno) => grow(self.errnos.entry(errno.clone()).or_default(), count),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (errno, count) in &other.errnos {
            grow(self.errnos.entry(errno.clone()).or_default(), *count);
        }
        self.add_calls(other.count, other.min_ns, other.max_ns);
        grow(&mut self.missing, other.missing);
        grow(&mut self.bytes, other.bytes);
        self.add_time(other.wide_total_ns);
        self.histogram.extend(other.histogram.buckets());
        self.lacks_buckets |= other.lacks_buckets;
    }

    fn add_calls(&mut self, count: u64, min_ns: u64, max_ns: u64) {
        if count > 0 {
            self.min_ns = match self.count {
                0 => min_ns,
                _ => self.min_ns.min(min_ns),
            };
            self.max_ns = self.max_ns.max(max_ns);
            grow(&mut self.count, count);
        }
    }

    fn add_time(&mut self, time_ns: u128) {
        self.wide_total_ns = self.wide_total_ns.saturating_add(time_ns);
        self.total_ns = narrowed(self.wide_total_ns);
    }

    /// Whether a figure has stopped at the greatest number that it can hold.
    pub fn is_saturated(&self) -> bool {
        [self.count, self.bytes, self.total_ns].contains(&u64::MAX)
    }

    pub fn mean_ns(&self) -> u64 {
        let mean_ns = self.wide_total_ns.checked_div(self.count.into());
        mean_ns.map_or(0, narrowed)
    }

    pub fn mean_bytes(&self) -> u64 {
        self.bytes.checked_div(self.count).unwrap_or(0)
    }

    pub fn median_ns(&self) -> u64 {
        self.quantiles([500])[0]
    }

    /// Takes shares in thousandths. Each result is within 3.2% of the truth.
    pub fn quantiles<const N: usize>(&self, per_mille: [u16; N]) -> [u64; N] {
        let quantiles = self.histogram.quantiles(per_mille);
        quantiles.map(|value| value.max(self.min_ns).min(self.max_ns))
    }

    /// As `[low_ns, high_ns, count]`.
    pub fn buckets(&self) -> Vec<[u64; 3]> {
        let buckets = self.histogram.buckets().into_iter();
        Vec::from_iter(buckets.map(|it| [it.low_ns, it.high_ns(), it.count]))
    }

    pub fn figures(&self, duration_ns: u64, layer_total_ns: u128) -> Figures {
        let if_known = |time_ns| (!self.lacks_buckets).then_some(time_ns);
        let [p50_ns, p90_ns, p99_ns, p999_ns] = self.quantiles([500, 900, 990, 999]).map(if_known);
        Figures {
            count: self.count,
            errors: sum(self.errnos.values().copied()),
            errnos: self.errnos.clone(),
            missing: self.missing,
            bytes: self.bytes,
            per_second: per_second(self.count, duration_ns),
            bytes_per_second: per_second(self.bytes, duration_ns),
            time_share: self.wide_total_ns as f64 / layer_total_ns.max(1) as f64,
            total_ns: self.total_ns,
            min_ns: if_known(self.min_ns),
            mean_ns: self.mean_ns(),
            p50_ns,
            p90_ns,
            p99_ns,
            p999_ns,
            max_ns: self.max_ns,
        }
    }
}

#[cfg(test)]
mod tests {
    use fstrace_common::bucket;
    use proptest::prelude::*;

    use super::*;
    use crate::model::example::*;

    const HOUR: u64 = 3600 * SECOND;
    const SHARES: [u16; 5] = [70, 500, 900, 990, 999];

    fn assert_quantiles_are_close(mut durations: Vec<u64>) {
        let mut tally = Tally::default();
        durations
            .chunks(7)
            .for_each(|some| tally.add(&row(1, "read", some)));
        assert_eq!(
            tally.histogram.buckets(),
            row(1, "read", &durations).buckets
        );
        durations.sort_unstable();
        for (per_mille, found) in SHARES.into_iter().zip(tally.quantiles(SHARES)) {
            let rank = (durations.len() * usize::from(per_mille)).div_ceil(1000);
            let exact = durations[rank - 1];
            assert!(
                found.abs_diff(exact) * 1000 <= exact * 32,
                "{found} for {exact}"
            );
        }
    }

    #[test]
    fn quantiles_are_close_at_every_bucket_boundary_up_to_an_hour() {
        for index in 0..=bucket::index(HOUR) {
            for value in [bucket::low(index), bucket::high(index)] {
                // The extremes keep the clamp from helping, and the spread makes it a large one.
                assert_quantiles_are_close(vec![0, value, 2 * HOUR]);
                assert_quantiles_are_close((0..30).chain([value; 99]).chain([2 * HOUR]).collect());
            }
        }
    }

    proptest! {
        #[test]
        fn quantiles_are_close_for_any_durations(
            durations in prop::collection::vec((0..42, 0..HOUR).prop_map(|(by, ns)| ns >> by), 1..400)
        ) {
            assert_quantiles_are_close(durations);
        }
    }

    proptest! {
        #[test]
        fn packing_changes_no_bucket(
            parts in prop::collection::vec(prop::collection::vec(0..HOUR, 1..60), 1..4)
        ) {
            let mut tally = Tally::default();
            for part in &parts {
                tally.add(&row(1, "read", part));
                tally.histogram.pack();
            }
            prop_assert_eq!(tally.histogram.buckets(), row(1, "read", &parts.concat()).buckets);
        }
    }

    #[test]
    fn absurd_rows_do_not_overflow() {
        let buckets = (0..bucket::COUNT).map(|index| [bucket::high(index), u64::MAX].into());
        let absurd = Row {
            count: u64::MAX,
            min_ns: u64::MAX,
            buckets: buckets.collect(),
            ..row(1, "read", &[5])
        };
        let mut tally = Tally::default();
        tally.add(&absurd);
        tally.merge(&tally.clone());
        assert_eq!(tally.figures(0, 0).count, u64::MAX);
        assert_eq!(tally.buckets().len(), bucket::COUNT as usize);
    }
}
