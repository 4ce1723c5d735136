//! Where the counters stand: takes a session's readings, gives every counter's latest value.

use std::collections::BTreeMap;

use super::Block;
use crate::model::{Basis, Labels, Reading, Sample, Subject, Text};

/// A reading holds only what changed, so a file cut from a capture must begin with these values.
#[derive(Default)]
pub struct LatestValues {
    /// For each source, the time of its last reading and its subjects.
    sources: BTreeMap<Text, (u64, BTreeMap<Subject, Block>)>,
}

impl LatestValues {
    pub fn add(&mut self, reading: Reading) {
        let (time_ns, blocks) = self.sources.entry(reading.source).or_default();
        *time_ns = reading.time_ns;
        Self::update(blocks, reading.samples, &reading.gone);
    }

    /// Brings `blocks` up to date with the samples of a reading, and the subjects that it dropped.
    pub fn update<'a>(
        blocks: &mut BTreeMap<Subject, Block>,
        samples: impl IntoIterator<Item = Sample>,
        gone: impl IntoIterator<Item = &'a Subject>,
    ) {
        for sample in samples.into_iter().filter(|it| it.time_ns.is_none()) {
            let block = blocks.entry(sample.subject);
            let block = block.or_insert_with_key(|subject| Block::new(subject.clone()));
            if sample.details != Labels::default() {
                block.details = sample.details;
            }
            block.counters.retain(|old| {
                sample.basis != Basis::Zero && sample.counters.iter().all(|it| it.name != old.name)
            });
            block.counters.extend(sample.counters);
        }
        for subject in gone {
            blocks.remove(subject);
        }
    }

    /// One baseline reading for each source, which later readings can continue from.
    pub fn into_readings(self) -> impl Iterator<Item = Reading> {
        let sample = |block: Block| block.sample(Basis::Baseline, block.counters.clone());
        (self.sources.into_iter()).map(move |(source, (time_ns, blocks))| Reading {
            source,
            time_ns,
            samples: blocks.into_values().map(sample).collect(),
            ..Reading::default()
        })
    }
}
