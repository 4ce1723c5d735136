//! Turns a source's whole readings into ones that hold only what changed.

use std::collections::HashMap;

use super::difference::{EarlierReading, MeasuredFrom};
use super::{Block, RuleSet, rules::SubjectRules};
use crate::model::{Basis, Reading, Sample, Subject, Text, Window};

pub struct ReadingEncoder {
    source: Text,
    /// The source lists all that exists, so a subject that appears has just begun.
    is_complete: bool,
    rules: RuleSet,
    earlier: Option<EarlierReading>,
    /// The end of the newest bucket that was passed on, for each subject of a series.
    series: HashMap<Subject, u64>,
}

impl ReadingEncoder {
    pub fn with_rules(source: Text, is_complete: bool, rules: RuleSet) -> Self {
        Self {
            source,
            is_complete,
            rules,
            earlier: None,
            series: HashMap::new(),
        }
    }

    /// `blocks` were read at `time_ns`, `length_ns` after the last ones.
    pub fn next(&mut self, blocks: Vec<Block>, time_ns: u64, length_ns: u64) -> Reading {
        let first = self.earlier.is_none();
        let mut earlier = self.earlier.take().unwrap_or_default();
        let mut samples = Vec::new();
        let mut kept = HashMap::with_capacity(blocks.len());
        for mut block in blocks {
            if let Some(end_ns) = block.time_ns {
                samples.extend(self.bucket(block, end_ns));
                continue;
            }
            let rules = self.rules.of(&block.subject.source);
            let basis = match block.subject.window {
                _ if first => Basis::Baseline,
                Some(Window::Interval) => Basis::Zero,
                _ => earlier.basis(&block, Some(length_ns), rules),
            };
            match earlier.blocks.get(&block.subject) {
                Some(before) if basis == Basis::Continued => {
                    samples.extend(continued(&mut block, before, rules));
                }
                _ => samples.push(block.sample(basis, block.counters.clone())),
            }
            kept.insert(block.subject.clone(), block);
        }
        let mut gone = Vec::new();
        for (subject, block) in earlier.blocks.drain() {
            if kept.contains_key(&subject) {
                continue;
            }
            // A table that was not read whole may still hold the job.
            let table = subject.job_table().and_then(|table| kept.get(&table));
            if table.is_some_and(|table: &Block| table.partial) {
                kept.insert(subject, block);
            } else {
                gone.push(subject);
            }
        }
        gone.sort_unstable();
        self.earlier = Some(EarlierReading {
            blocks: kept,
            read_ns: Some(time_ns),
            is_complete: self.is_complete,
        });
        Reading {
            source: self.source.clone(),
            time_ns,
            length_ns,
            samples,
            gone,
        }
    }

    /// The sample of a series' bucket, unless it was sent before, as queries overlap. An empty
    /// bucket is held back, because a later query may fill it.
    fn bucket(&mut self, block: Block, end_ns: u64) -> Option<Sample> {
        let newest = self.series.entry(block.subject.clone()).or_default();
        if end_ns <= *newest || block.counters.iter().all(|c| c.value.is_none()) {
            return None;
        }
        *newest = end_ns;
        Some(Sample {
            time_ns: Some(end_ns),
            length_ns: block.length_ns,
            ..block.sample(Basis::Zero, block.counters.clone())
        })
    }
}

/// The samples of a subject that was not reset. `block` is left with the last good value of every
/// counter, for the next reading to be compared with.
fn continued(block: &mut Block, before: &Block, rules: &SubjectRules) -> Vec<Sample> {
    let (mut changed, mut unknown) = (Vec::new(), Vec::new());
    for counter in &mut block.counters {
        match MeasuredFrom::of(counter, before, rules) {
            MeasuredFrom::Dip(earlier) => counter.clone_from(earlier),
            MeasuredFrom::Value(earlier) if counter == earlier => {}
            MeasuredFrom::Value(earlier) if earlier.accumulates() && !counter.accumulates() => {
                counter.clone_from(earlier);
            }
            MeasuredFrom::Value(_) | MeasuredFrom::Zero => changed.push(counter.clone()),
            MeasuredFrom::Unknown => unknown.push(counter.clone()),
        }
    }
    for earlier in &before.counters {
        if block.counter(&earlier.name).is_none() {
            block.counters.push(earlier.clone());
        }
    }
    block.started_ns = block.started_ns.or(before.started_ns);
    let mut samples = Vec::new();
    let new_details = block.details != before.details;
    if !changed.is_empty() || new_details {
        let mut sample = block.sample(Basis::Continued, changed);
        if !new_details {
            sample.details = Default::default();
        }
        samples.push(sample);
    }
    if !unknown.is_empty() {
        samples.push(block.sample(Basis::Baseline, unknown));
    }
    samples
}
