//! Sums and differences of counters. What cannot be known comes out as `None`, never as zero.

use crate::model::Counter;

/// A difference of two inexact sums is kept while its error is under one part in this many.
const LEAST_PRECISION: u64 = 10;

impl Counter {
    /// Adds the events that `other` counted. A gauge takes the value of `other`.
    pub fn add(&mut self, other: &Self) {
        if self.count == Some(0) && other.accumulates() {
            return self.clone_from(other);
        }
        if other.count == Some(0) {
            return;
        }
        let same_unit = self.unit == other.unit;
        let both = |a: Option<u64>, b: Option<u64>| a.zip(b).filter(|_| same_unit);
        self.count = (self.count.zip(other.count)).and_then(|(a, b)| a.checked_add(b));
        self.min = both(self.min, other.min).map(|(a, b)| a.min(b));
        self.max = both(self.max, other.max).map(|(a, b)| a.max(b));
        self.sum = both(self.sum, other.sum).and_then(|(a, b)| a.checked_add(b));
        self.squares = self.squares.zip(other.squares).map(|(a, b)| a + b);
        self.count_error = self.count_error.saturating_add(other.count_error);
        self.sum_error = self.sum_error.saturating_add(other.sum_error);
        self.value.clone_from(&other.value);
        for &[size, count] in &other.histogram {
            match self.histogram.binary_search_by_key(&size, |b| b[0]) {
                Ok(at) => self.histogram[at][1] = self.histogram[at][1].saturating_add(count),
                Err(at) => self.histogram.insert(at, [size, count]),
            }
        }
    }

    /// What was added since `earlier`, or since zero. A gauge stays as it stands. The minimum
    /// and maximum of a stretch of time cannot be told from totals.
    pub fn since(&self, earlier: Option<&Self>) -> Self {
        let mut change = Self {
            min: None,
            max: None,
            ..self.clone()
        };
        let Some(earlier) = earlier.filter(|_| self.accumulates()) else {
            return change;
        };
        let less = |now: Option<u64>, then: Option<u64>| now?.checked_sub(then?);
        change.count = less(self.count, earlier.count);
        change.sum_error = match change.count {
            Some(0) => 0,
            _ => self.sum_error.saturating_add(earlier.sum_error),
        };
        change.sum = less(self.sum, earlier.sum)
            .filter(|_| self.unit == earlier.unit)
            .filter(|sum| *sum >= change.sum_error.saturating_mul(LEAST_PRECISION));
        change.squares = (self.squares.zip(earlier.squares)).map(|(now, then)| now - then);
        for [size, count] in &mut change.histogram {
            let before = earlier.histogram.iter().find(|bucket| bucket[0] == *size);
            *count = count.saturating_sub(before.map_or(0, |bucket| bucket[1]));
        }
        change.histogram.retain(|bucket| bucket[1] > 0);
        change
    }

    /// The most that the sum of a change can be, even if it is too inexact to be given.
    pub fn most_sum(&self) -> u64 {
        let withheld = self.sum_error.saturating_mul(LEAST_PRECISION);
        self.sum.unwrap_or(withheld).saturating_add(self.sum_error)
    }

    /// Whether this counter is below `earlier`, which suggests that it was reset.
    pub fn fell_from(&self, earlier: &Self) -> bool {
        let fell = |now: Option<u64>, then: Option<u64>| now.zip(then).is_some_and(|(a, b)| a < b);
        // A sum of durations can wrap round or be inexact; a sum of bytes is as good as a count.
        let counts_bytes = self.unit.as_deref() == Some(Self::BYTES) && self.unit == earlier.unit;
        fell(self.count, earlier.count) || (counts_bytes && fell(self.sum, earlier.sum))
    }

    /// Whether this counter counted nothing. A gauge is never idle.
    pub fn is_idle(&self) -> bool {
        self.value.is_none() && self.count.or(self.sum) == Some(0)
    }

    pub fn mean(&self) -> Option<f64> {
        let count = self.count.filter(|count| *count > 0)?;
        Some(self.sum? as f64 / count as f64)
    }

    /// The sample standard deviation. Kernels let the sum of squares wrap round, so this is `None`
    /// if no set of values could have that sum.
    pub fn stdev(&self) -> Option<f64> {
        const ROUNDING: f64 = 1e-12;
        let count = self.count.filter(|count| *count > 1)? as f64;
        let (sum, squares) = (self.sum? as f64, self.squares?);
        let spread = squares - sum * sum / count;
        let most = self.max.map_or(sum, |max| max as f64) * sum;
        if spread.abs() <= squares * ROUNDING {
            return Some(0.0);
        }
        (spread > 0.0 && squares <= most * (1.0 + ROUNDING))
            .then(|| (spread / (count - 1.0)).sqrt())
    }

    /// Sets the sum of squares from a deviation, once `count` and `sum` are set.
    pub fn set_stdev(&mut self, stdev: f64) {
        self.squares = (self.mean().zip(self.count))
            .map(|(mean, n)| stdev * stdev * (n - 1) as f64 + mean * mean * n as f64)
            .filter(|squares| squares.is_finite());
    }

    /// Sets the sum from a mean that was rounded to a multiple of `step`, once `count` is set.
    pub fn set_mean(&mut self, mean: f64, step: f64) {
        let count = self.count.unwrap_or(0) as f64;
        let sum = (mean * count).round();
        self.sum = (0.0..u64::MAX as f64).contains(&sum).then_some(sum as u64);
        self.sum_error = (step * count + mean * self.count_error as f64) as u64;
    }

    /// Sets a count of which only an upper bound is known. The middle of the range is stored, so
    /// that the count can be added to others.
    pub fn set_count_at_most(&mut self, most: u64) {
        self.count_error = most.div_ceil(2);
        self.count = Some(self.count_error);
    }

    /// Whether nothing is known of the count but a bound.
    pub fn is_count_unknown(&self) -> bool {
        self.count_error > 0 && self.count <= Some(self.count_error)
    }
}
