//! Rows that sum others up. They stand apart from the rest, so that nothing is counted twice.

use std::collections::{BTreeMap, HashSet};

use super::{Block, REMAINDER, series::Series, source};
use crate::model::{Counter, CounterRow, Number, Subject, Value, Window};

/// The name of the row that tells how many jobs a target's job_stats has rows for.
pub const JOBS_LISTED: &str = "jobs";

/// Each series over its whole time, each Gluster volume over its bricks, and each job_stats file.
pub fn summaries(blocks: &[Block]) -> Vec<CounterRow> {
    let volumes = volume_totals(blocks);
    let timeless = volumes.iter().filter(|block| block.time_ns.is_none());
    let mut rows = series_totals(blocks);
    rows.extend(timeless.flat_map(Block::rows));
    rows.extend(series_totals(&volumes));
    rows.extend(job_counts(blocks));
    rows
}

/// The sum of each volume's bricks, with the label `bricks`. A lone brick needs none.
pub fn volume_totals(blocks: &[Block]) -> Vec<Block> {
    let mut volumes: BTreeMap<_, (Block, HashSet<_>)> = BTreeMap::new();
    let bricks = blocks
        .iter()
        .filter(|b| b.subject.source == source::GLUSTER_PROFILE);
    for brick in bricks {
        let key = (
            brick.time_ns,
            brick.details.get("volume"),
            brick.subject.window,
        );
        let (volume, bricks) = volumes.entry(key).or_default();
        brick
            .counters
            .iter()
            .for_each(|counter| volume.add(counter));
        volume.length_ns = volume.length_ns.max(brick.length_ns);
        bricks.insert(&brick.subject);
    }
    let names: HashSet<_> = volumes.keys().map(|(_, name, _)| *name).collect();
    let several = volumes
        .into_iter()
        .filter(|(_, (_, bricks))| bricks.len() > 1 || names.len() > 1);
    let volumes = several.map(|((time_ns, name, window), (mut volume, bricks))| {
        volume.subject = Subject {
            source: source::GLUSTER_PROFILE.into(),
            target: name.map(Into::into),
            window,
            ..Subject::default()
        };
        volume.details.set("bricks", &bricks.len().to_string());
        volume.time_ns = time_ns;
        volume
    });
    volumes.collect()
}

fn job_counts(blocks: &[Block]) -> Vec<CounterRow> {
    let mut tables: BTreeMap<_, u64> = BTreeMap::new();
    let entries = blocks
        .iter()
        .filter(|b| b.subject.source == source::JOB_STATS);
    for block in entries.filter(|block| block.subject.labels.get(REMAINDER).is_none()) {
        match block.subject.job_table() {
            Some(table) => {
                *tables.entry(table).or_default() += u64::from(!block.counters.is_empty())
            }
            None => _ = tables.entry(block.subject.clone()).or_default(),
        }
    }
    let blocks = tables.into_iter().map(|(subject, jobs)| Block {
        counters: vec![Counter::gauge(JOBS_LISTED, None, jobs)],
        ..Block::new(subject)
    });
    blocks
        .flat_map(|block| block.rows().collect::<Vec<_>>())
        .collect()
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
                buckets
                    .iter()
                    .flat_map(|b| &b.counters)
                    .for_each(|c| total.add(c));
                total.length_ns = total_length(buckets.iter().copied());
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

fn total_length<'a>(mut buckets: impl Iterator<Item = &'a Block>) -> Option<u64> {
    buckets.try_fold(0u64, |sum, bucket| sum.checked_add(bucket.length_ns?))
}

/// One row for each of `all`, by subject.
pub fn compact_totals(all: &[Series]) -> Vec<CounterRow> {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|series| &series.subject);
    let total = |series: &Series| {
        let (buckets, counter) = (series.buckets.iter(), series.counter_maker());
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
        if let Some(Value::Number(number)) = counter.value {
            numbers.push(number);
        }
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
