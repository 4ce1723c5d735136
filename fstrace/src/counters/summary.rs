//! Takes blocks and series, and gives the rows that sum them up. These rows are kept apart from the
//! others, so that nothing is counted twice.

use std::collections::{BTreeMap, HashSet};

use super::{Block, JOBS_LISTED, REMAINDER, RuleSet, series::MetricSeries};
use crate::model::{Counter, CounterRow, Number, Value, Window};

/// The total of each series, the sum of each group, and the number of jobs in each table of jobs.
pub fn summaries(blocks: &[Block], rules: RuleSet) -> Vec<CounterRow> {
    let groups = rules.group_totals(blocks);
    let timeless = groups.iter().filter(|block| block.time_ns.is_none());
    let mut rows = series_totals(blocks);
    rows.extend(timeless.flat_map(Block::rows));
    rows.extend(series_totals(&groups));
    rows.extend(job_counts(blocks, rules).iter().flat_map(Block::rows));
    rows
}

fn job_counts(blocks: &[Block], rules: RuleSet) -> Vec<Block> {
    let mut tables: BTreeMap<_, u64> = BTreeMap::new();
    for Block {
        subject,
        counters,
        packed_jobs,
        ..
    } in blocks
    {
        if rules.of(&subject.source).jobs.is_some() && subject.labels.get(REMAINDER).is_none() {
            let table = subject.job_table();
            let is_job = table.is_some() && !counters.is_empty();
            let table = table.unwrap_or_else(|| subject.clone());
            *tables.entry(table).or_default() += packed_jobs
                .as_ref()
                .map_or(is_job.into(), |jobs| jobs.with_counters());
        }
    }
    let blocks = tables.into_iter().map(|(subject, jobs)| Block {
        counters: vec![Counter::gauge(JOBS_LISTED, None, jobs)],
        ..Block::new(subject)
    });
    blocks.collect()
}

/// One row for each counter of each series in `blocks`, which are in the order of time.
pub fn series_totals(blocks: &[Block]) -> Vec<CounterRow> {
    let mut series: BTreeMap<_, Vec<&Block>> = BTreeMap::new();
    for block in blocks.iter().filter(|block| block.time_ns.is_some()) {
        series.entry(&block.subject).or_default().push(block);
    }
    let mut rows = Vec::new();
    for (subject, buckets) in series {
        let Some(&last) = buckets.last() else {
            continue;
        };
        let mut total = Block {
            time_ns: None,
            ..last.clone()
        };
        match subject.window {
            Some(Window::Cumulative) => rows.extend(total.rows()),
            Some(Window::Interval) => {
                total.counters.clear();
                buckets.iter().for_each(|bucket| total.add_all(bucket));
                total.length_ns =
                    (buckets.iter()).try_fold(0u64, |sum, it| sum.checked_add(it.length_ns?));
                rows.extend(total.rows());
            }
            None => {
                let names = buckets.iter().flat_map(|b| &b.counters).map(|c| &c.name);
                let mut seen = HashSet::new();
                let names = names.filter(|name| seen.insert(*name));
                rows.extend(names.filter_map(|name| {
                    let cell = |it: &&Block| Some((it.length_ns, it.counter(name)?.clone()));
                    metric_total(&total, buckets.iter().filter_map(cell))
                }));
            }
        }
    }
    rows
}

/// One row of totals for each series in `all`, sorted by subject.
pub fn compact_totals(all: &[MetricSeries], rules: RuleSet) -> Vec<CounterRow> {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|series| &series.subject);
    let total = |series: &MetricSeries| {
        let (buckets, counter) = (series.buckets.iter(), series.counter_maker(rules));
        let cells = buckets.map(|it| (it.length_ns.map(u64::from), counter(it)));
        metric_total(&Block::new(series.subject.clone()), cells)
    };
    all.into_iter().filter_map(total).collect()
}

/// The total of one metric of `whose`, from each bucket's length and counter. A rate is taken over
/// the buckets that are known: a missing one is not a zero. The minimum, mean and maximum are
/// those of the buckets.
fn metric_total(
    whose: &Block,
    cells: impl Iterator<Item = (Option<u64>, Counter)>,
) -> Option<CounterRow> {
    let (mut sum, mut length_ns, mut numbers) = (None::<Counter>, Some(0u64), Vec::new());
    for (bucket_ns, counter) in cells {
        if counter.value.is_some() {
            length_ns = (length_ns.zip(bucket_ns)).and_then(|(sum, more)| sum.checked_add(more));
        }
        numbers.extend(counter.value.as_ref().and_then(Value::number));
        match sum.as_mut().filter(|sum| sum.value.is_some()) {
            Some(sum) if counter.value.is_some() => sum.add(&counter),
            Some(_) => {}
            None => sum = Some(counter),
        }
    }
    let total = Block {
        counters: vec![Counter {
            value: None,
            ..sum?
        }],
        length_ns,
        ..whose.clone()
    };
    let by_size = |a: &Number, b: &Number| a.as_f64().total_cmp(&b.as_f64());
    let all: f64 = numbers.iter().map(|number| number.as_f64()).sum();
    let row = total.rows().next()?;
    Some(CounterRow {
        min: numbers.iter().copied().min_by(by_size),
        max: numbers.iter().copied().max_by(by_size),
        mean: (!numbers.is_empty()).then(|| all / numbers.len() as f64),
        ..row
    })
}
