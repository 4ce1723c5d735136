//! Takes changes of native counters, and gives curves over time, in bounded memory. Where points
//! must merge, the most extreme one is kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::points::{ChartSubject, Measure, each_point};
use crate::counters::{Block, drop_repeated_window};
use crate::fs::counters::rules;
use crate::model::{Filter, Subject, Text, Window};

const MOST_POINTS: usize = 400;
/// A chart shows this many curves, those with the highest peaks. More are held while points are
/// added, as a curve's peak is known only at the end.
pub const MOST_CURVES: usize = 32;

#[derive(Default)]
pub struct CounterChart {
    /// Each curve's name, and its points by time slot.
    pub curves: BTreeMap<Text, BTreeMap<u64, f64>>,
    /// A curve that was dropped once must not come back with a part of its points.
    pub dropped: BTreeSet<Text>,
}

/// The charts of one source, which share the times of its readings.
#[derive(Default)]
pub struct SourceCharts {
    /// A time slot is `time_ns >> shift`.
    shift: u32,
    /// The first time in each slot.
    pub times: BTreeMap<u64, u64>,
    /// Whether slots were merged, so that a point may stand for several readings.
    pub is_merged: bool,
    pub places: BTreeMap<ChartSubject, BTreeMap<Measure, CounterChart>>,
}

/// The charts of every source, by the source's name.
#[derive(Default)]
pub struct Curves(pub BTreeMap<String, SourceCharts>);

impl Curves {
    /// Adds the change between two readings, of which the later was at `time_ns`.
    pub fn add_change(&mut self, name: String, time_ns: u64, blocks: Vec<Block>, filter: &Filter) {
        let charts = self.0.entry(name).or_default();
        if blocks.iter().all(|block| block.time_ns.is_none()) {
            charts.slot(time_ns);
        }
        let dated = |block: Block| Block {
            time_ns: block.time_ns.or(Some(time_ns)),
            ..block
        };
        charts.add(blocks.into_iter().map(dated).collect(), filter);
    }

    /// Adds the series among saved counters, which are in the order of time. A step over which
    /// the counters were reset has no point.
    pub fn add_saved(&mut self, blocks: &[Block], filter: &Filter) {
        let mut sources = BTreeMap::<_, Vec<_>>::new();
        let mut earlier = HashMap::<&Subject, &Block>::new();
        for block in blocks.iter().filter(|block| block.time_ns.is_some()) {
            let changes = sources.entry(block.subject.source.to_string()).or_default();
            if block.subject.window != Some(Window::Cumulative) {
                changes.push(block.clone());
            } else if let Some(before) = earlier.insert(&block.subject, block)
                && !block.fell_from(before)
            {
                let rules = rules().of(&block.subject.source);
                changes.push(Block {
                    counters: block.changes(Some(before), rules).collect(),
                    length_ns: (block.time_ns.zip(before.time_ns))
                        .and_then(|(now, then)| now.checked_sub(then)),
                    ..block.clone()
                });
            }
        }
        for (name, blocks) in sources {
            self.0.entry(name).or_default().add(blocks, filter);
        }
    }
}

impl SourceCharts {
    fn add(&mut self, mut blocks: Vec<Block>, filter: &Filter) {
        drop_repeated_window(&mut blocks);
        blocks.retain(|block| filter.admits_subject(&block.subject));
        for block in rules().group_totals(&blocks).iter().chain(&blocks) {
            let slot = self.slot(block.time_ns.unwrap_or(0));
            let rules = rules().of(&block.subject.source);
            each_point(block, rules, filter, |subject, measure, curve, figure| {
                let pick = extreme(&measure);
                let charts = self.places.entry(subject.clone()).or_default();
                let chart = charts.entry(measure).or_default();
                chart.put(curve, slot, figure, pick);
            });
        }
    }

    /// The slot of `time_ns`. If a new slot would be one too many, neighbouring slots merge first.
    fn slot(&mut self, time_ns: u64) -> u64 {
        while self.times.len() >= MOST_POINTS && !self.times.contains_key(&(time_ns >> self.shift))
        {
            self.shift += 1;
            self.is_merged = true;
            halve(&mut self.times, u64::min);
            for (measure, chart) in self.places.values_mut().flatten() {
                let curves = chart.curves.values_mut();
                curves.for_each(|curve| halve(curve, extreme(measure)));
            }
        }
        self.times.entry(time_ns >> self.shift).or_insert(time_ns);
        time_ns >> self.shift
    }
}

impl CounterChart {
    fn put(&mut self, curve: Text, slot: u64, figure: f64, pick: fn(f64, f64) -> f64) {
        if !self.dropped.contains(&curve) {
            let points = self.curves.entry(curve).or_default();
            let point = points.entry(slot).or_insert(figure);
            *point = pick(*point, figure);
        }
        if self.curves.len() > 8 * MOST_CURVES {
            self.keep_highest(4 * MOST_CURVES);
        }
    }

    pub fn keep_highest(&mut self, most: usize) {
        let peak = |curve: &BTreeMap<u64, f64>| curve.values().copied().fold(f64::MIN, f64::max);
        let peaks = (self.curves.iter()).map(|(name, it)| (peak(it), name.clone()));
        let mut peaks: Vec<_> = peaks.collect();
        peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, name) in peaks.into_iter().skip(most) {
            self.curves.remove(&name);
            self.dropped.insert(name);
        }
    }
}

fn extreme(measure: &Measure) -> fn(f64, f64) -> f64 {
    match measure {
        Measure::Min => f64::min,
        _ => f64::max,
    }
}

fn halve<T: Copy>(points: &mut BTreeMap<u64, T>, pick: fn(T, T) -> T) {
    for (slot, value) in std::mem::take(points) {
        let kept = points.entry(slot / 2).or_insert(value);
        *kept = pick(*kept, value);
    }
}
