//! Flattens blocks into the rows that every view shows.

use super::Block;
use crate::model::{Counter, CounterRow, Labels, Number};

/// The unit of latencies that may be in microseconds or nanoseconds. Each one's share of the total
/// is shown, but not the time itself.
pub const AMBIGUOUS_UNIT: &str = "us_or_ns";

impl Block {
    pub fn rows(&self) -> impl Iterator<Item = CounterRow> {
        let labels: Labels = match self.details.iter().next() {
            Some(_) => (self.details.iter().chain(self.subject.labels.iter())).collect(),
            None => self.subject.labels.clone(),
        };
        let latencies = self.counters.iter().filter_map(latency);
        let has_shares =
            self.subject.window.is_some() && !self.counters.iter().any(Counter::is_count_unknown);
        let all_latency = has_shares
            .then(|| latencies.sum::<f64>())
            .filter(|sum| *sum > 0.0);
        self.counters.iter().map(move |counter| CounterRow {
            labels: labels.clone(),
            time_share: latency(counter)
                .zip(all_latency)
                .map(|(own, all)| own / all),
            ..self.row(counter)
        })
    }

    fn row(&self, counter: &Counter) -> CounterRow {
        let length_ns = self.length_ns.filter(|_| counter.accumulates());
        // A job's age ends with its last request, so one request alone would make a huge rate.
        let least_ns = self.started_ns.map_or(1, |_| 1_000_000_000);
        let seconds = (length_ns.filter(|ns| *ns >= least_ns)).map(|ns| ns as f64 / 1e9);
        let rate = |amount: Option<u64>| Some(amount? as f64 / seconds?);
        let is_known = |_: &u64| !counter.is_count_unknown();
        let (count, sum) = (counter.count.filter(is_known), counter.sum.filter(is_known));
        let row = CounterRow {
            source: self.subject.source.clone(),
            host: self.subject.host.clone(),
            target: self.subject.target.clone(),
            job: self.subject.job.clone(),
            name: counter.name.clone(),
            count,
            count_error: match counter.count.filter(|_| count.is_none()) {
                Some(middle) => middle.saturating_add(counter.count_error),
                None => counter.count_error,
            },
            value: counter.value.clone(),
            time: self.time_ns,
            window: self.subject.window,
            length_ns,
            per_second: rate(count),
            clock_start_ns: self.started_ns,
            clock_read_ns: self.read_ns,
            ..CounterRow::default()
        };
        let unit = counter.unit.as_deref();
        if unit == Some(AMBIGUOUS_UNIT) {
            return CounterRow {
                unitless_sum: sum,
                ..row
            };
        }
        CounterRow {
            unit: counter.unit.clone(),
            min: counter.min.map(Number::Whole),
            max: counter.max.map(Number::Whole),
            sum,
            mean: counter.mean(),
            stdev: counter.stdev(),
            bytes_per_second: rate(sum).filter(|_| unit == Some(Counter::BYTES)),
            histogram: counter.histogram.clone(),
            sum_error: sum.map_or(0, |_| counter.sum_error),
            ..row
        }
    }
}

fn latency(counter: &Counter) -> Option<f64> {
    let is_time = matches!(counter.unit.as_deref(), Some(Counter::NS | AMBIGUOUS_UNIT));
    counter.sum.filter(|_| is_time).map(|sum| sum as f64)
}
