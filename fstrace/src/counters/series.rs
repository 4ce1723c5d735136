//! The history that a source keeps itself. A day of it has millions of buckets, so a bucket is
//! only its time and its number, and becomes a block just when it is shown.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    iter,
    num::NonZeroU64,
};

use super::{Block, RuleSet, overlap};
use crate::model::{Counter, Number, Subject, Text, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SeriesBucket {
    pub end_ns: u64,
    pub length_ns: Option<NonZeroU64>,
    /// `None` if the source has no figure for this bucket.
    pub number: Option<Number>,
}

/// One metric of one subject.
#[derive(Debug)]
pub struct MetricSeries {
    pub subject: Subject,
    pub metric: Text,
    /// Some bucket had a unit of size.
    pub has_sizes: bool,
    pub buckets: Vec<SeriesBucket>,
}

impl MetricSeries {
    /// Gives a function that turns a bucket into a counter. Where the metric is an amount of bytes
    /// or calls rather than a gauge, the counter also gets a sum or count, and so has a rate.
    pub fn counter_maker(&self, rules: RuleSet) -> impl Fn(&SeriesBucket) -> Counter {
        let name = self.metric.as_str();
        let rules = rules.of(&self.subject.source).series.as_ref();
        let moves_bytes = rules.is_some_and(|it| (it.sums_bytes)(name));
        let counts_calls = rules.is_some_and(|it| (it.counts_calls)(name));
        let unit = (moves_bytes || self.has_sizes).then_some(Counter::BYTES);
        move |bucket| {
            let amount = bucket.number.and_then(Number::rounded);
            Counter {
                value: bucket.number.map(Value::Number),
                sum: amount.filter(|_| moves_bytes),
                count: amount.filter(|_| counts_calls),
                ..Counter::new(name, unit)
            }
        }
    }

    /// Of the buckets that several queries gave for one time, keeps the last that has a number.
    /// Returns whether their numbers differed.
    fn drop_repeats(&mut self) -> bool {
        let mut differs = false;
        let time = |bucket: &SeriesBucket| (bucket.end_ns, bucket.length_ns);
        self.buckets.sort_by_key(time);
        self.buckets.dedup_by(|later, kept| {
            let is_repeat = time(later) == time(kept);
            if is_repeat && later.number.is_some() {
                differs |= kept.number.is_some_and(|it| Some(it) != later.number);
                kept.number = later.number;
            }
            is_repeat
        });
        differs
    }
}

/// Gathers the columns of many queries into one series for each subject and metric.
#[derive(Debug, Default)]
pub struct SeriesSet {
    /// The series of each subject, in the order in which the subjects first came.
    subjects: Vec<Vec<MetricSeries>>,
    subject_index: HashMap<Subject, usize>,
    metric_index: HashMap<(usize, Text), usize>,
}

impl SeriesSet {
    pub fn add(&mut self, mut series: MetricSeries) {
        let subject = *(self.subject_index.entry(series.subject.clone())).or_insert_with(|| {
            self.subjects.push(Vec::new());
            self.subjects.len() - 1
        });
        let metrics = &mut self.subjects[subject];
        let at = self.metric_index.entry((subject, series.metric.clone()));
        let at = *at.or_insert(metrics.len());
        match metrics.get_mut(at) {
            Some(known) => {
                known.has_sizes |= series.has_sizes;
                known.buckets.append(&mut series.buckets);
            }
            None => metrics.push(series),
        }
    }

    /// All series, grouped by subject, each in the order of time and without overlapping buckets.
    pub fn finish(self, warnings: &mut Vec<String>) -> Vec<MetricSeries> {
        let mut all: Vec<_> = self.subjects.into_iter().flatten().collect();
        let (mut differs, mut overlaps) = (false, false);
        for series in &mut all {
            differs |= series.drop_repeats();
            overlaps |= overlap::count_once(&mut series.buckets);
        }
        if differs {
            let text = "some of mmperfmon's buckets were given more than once with different \
                        figures; the last one counts";
            warnings.push(text.to_owned());
        }
        if overlaps {
            let text = "some files tell of the same time in buckets of different lengths; where \
                        they overlap, only one of them counts";
            warnings.push(text.to_owned());
        }
        all
    }
}

/// A block for each subject and bucket, in the order of time.
pub fn blocks(all: Vec<&MetricSeries>, rules: RuleSet) -> impl Iterator<Item = Block> {
    let counters: Vec<_> = all.iter().map(|&it| it.counter_maker(rules)).collect();
    let place = |all: &[&MetricSeries], series: usize, at: usize| {
        Some(Reverse((all[series].buckets.get(at)?.end_ns, series, at)))
    };
    let mut next: BinaryHeap<_> = (0..all.len()).filter_map(|it| place(&all, it, 0)).collect();
    iter::from_fn(move || {
        let mut block: Option<Block> = None;
        while let Some(&Reverse((end_ns, series, at))) = next.peek() {
            let (subject, bucket) = (&all[series].subject, &all[series].buckets[at]);
            let (time_ns, length_ns) = (Some(end_ns), bucket.length_ns.map(u64::from));
            let block = block.get_or_insert_with(|| Block {
                time_ns,
                length_ns,
                counters: Vec::with_capacity(1),
                ..Block::new(subject.clone())
            });
            if (block.time_ns, block.length_ns, &block.subject) != (time_ns, length_ns, subject) {
                break;
            }
            block.counters.push(counters[series](bucket));
            next.pop();
            next.extend(place(&all, series, at + 1));
        }
        block
    })
}

/// Adds the buckets of `series` to `others`, which stay in the order of time.
pub fn expand(series: &[MetricSeries], others: &mut Vec<Block>, rules: RuleSet) {
    others.extend(blocks(series.iter().collect(), rules));
    if !others.is_sorted_by_key(|block| block.time_ns) {
        others.sort_by_key(|block| block.time_ns);
    }
}
