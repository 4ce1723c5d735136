//! Takes readings of the file systems' own counters, and gives their growth since the start.

use std::collections::{BTreeMap, HashSet};

use super::sums::{NativeSums, seconds};
use super::table::{Increments, SeriesKey, SeriesSum, SeriesTable, UNKNOWN, label};
use crate::counters::{Accumulator, drop_repeated_window};
use crate::fs::counters::rules;
use crate::model::{Counter, Reading, Subject, Text, Value};

pub struct NativeMetrics {
    accumulator: Accumulator,
    /// Leaves out the per-job counters, which the targets' own counters include.
    pub by_target: SeriesTable<NativeSums>,
    /// Summed over the targets.
    pub by_job: SeriesTable<NativeSums>,
    /// The gauges of each source, with the unit as the key's detail.
    gauges: BTreeMap<Text, BTreeMap<SeriesKey, f64>>,
    most_gauges: usize,
}

impl NativeMetrics {
    /// `scaled` adjusts each table's default size to `--max-series`.
    pub fn new(scaled: impl Fn(usize) -> usize) -> Self {
        Self {
            accumulator: Accumulator::default(),
            by_target: SeriesTable::new(scaled(36), scaled(16)),
            by_job: SeriesTable::new(scaled(14), scaled(6)),
            gauges: BTreeMap::new(),
            most_gauges: scaled(24),
        }
    }

    pub fn add(&mut self, readings: &[Reading], now_ns: u64) {
        let (mut by_target, mut by_job) = (
            Increments::<NativeSums>::new(),
            Increments::<NativeSums>::new(),
        );
        for mut change in self.accumulator.advance(readings) {
            let mut gauges = BTreeMap::new();
            drop_repeated_window(&mut change.blocks);
            for block in &change.blocks {
                let subject = &block.subject;
                for counter in &block.counters {
                    let key = key(&change.source, subject, counter);
                    if counter.accumulates() {
                        let increments = match subject.job_table() {
                            Some(_) => &mut by_job,
                            None => &mut by_target,
                        };
                        increments
                            .entry(key)
                            .or_default()
                            .add(&NativeSums::of(counter));
                    } else if subject.job.is_none() && !rules().of(&subject.source).holds_settings {
                        gauges.extend(gauge(key, counter));
                    }
                }
            }
            self.gauges.insert(change.source, gauges);
        }
        self.by_target.add(by_target, now_ns);
        self.by_job.add(by_job, now_ns);
        for reading in readings.iter().filter(|reading| !reading.gone.is_empty()) {
            let (jobs, targets): (Vec<_>, Vec<_>) =
                reading.gone.iter().partition(|it| it.job_table().is_some());
            for (table, gone) in [(&mut self.by_job, jobs), (&mut self.by_target, targets)] {
                let gone: HashSet<_> = gone.into_iter().map(item).collect();
                table.mark_gone(now_ns, |key| {
                    key.family == label(&reading.source) && gone.contains(&key.item)
                });
            }
        }
    }

    /// Drops the gauges of a source that can no longer be read, as they would be stale.
    pub fn forget_gauges(&mut self, source: &str) {
        self.gauges.remove(source);
    }

    /// Gauges cannot be summed, so past the limit they are left out: those at zero first.
    pub fn gauges(&self) -> Vec<(&SeriesKey, f64)> {
        let all = self.gauges.values().flatten();
        let mut all: Vec<_> = all.map(|(key, value)| (key, *value)).collect();
        all.sort_by_key(|(_, value)| *value == 0.0);
        all.truncate(self.most_gauges);
        all
    }
}

fn key(source: &str, subject: &Subject, counter: &Counter) -> SeriesKey {
    let name = match subject.labels.get("subsystem") {
        Some(subsystem) => format!("{subsystem}.{}", counter.name).into(),
        None => counter.name.clone(),
    };
    SeriesKey {
        family: label(source),
        group: label(&name),
        item: item(subject),
        detail: Text::default(),
    }
}

fn item(subject: &Subject) -> Text {
    match subject.job_table() {
        Some(_) => subject.job.as_deref().map_or(UNKNOWN.into(), label),
        None => (subject.target.as_deref().or(subject.host.as_deref()))
            .map(label)
            .unwrap_or_default(),
    }
}

fn gauge(key: SeriesKey, counter: &Counter) -> Option<(SeriesKey, f64)> {
    let number = counter.value.as_ref().and_then(Value::number)?;
    let (unit, scale) = match counter.unit.as_deref() {
        Some(Counter::NS) => ("seconds".into(), seconds(1u64)),
        unit => (unit.map(label).unwrap_or_default(), 1.0),
    };
    let key = SeriesKey {
        detail: unit,
        ..key
    };
    Some((key, number.as_f64() * scale))
}
