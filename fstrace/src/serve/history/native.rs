//! Takes a session's readings of native counters, and gives their change over each of the history's
//! intervals, as readings that start from zero. So any interval can be read without those before it.

use std::collections::{BTreeSet, HashMap};

use crate::counters::{Accumulator, Block, REMAINDER, UNATTRIBUTED, job_table};
use crate::fs;
use crate::model::{Basis, Reading, Sample, Subject, Text};

/// Of each server's table of jobs. The rest are summed.
const BUSIEST_JOBS: usize = 10;

#[derive(Default)]
pub struct NativeChanges {
    accumulator: Accumulator,
    /// For each source, the jobs in its last reading.
    jobs: HashMap<Text, BTreeSet<Subject>>,
}

impl NativeChanges {
    pub fn add(&mut self, readings: &[Reading]) {
        readings.iter().for_each(|it| self.accumulator.add(it));
    }

    pub fn take(&mut self) -> Vec<Reading> {
        let changes = self.accumulator.advance(&[]).into_iter();
        let readings = changes.map(|change| {
            let blocks =
                job_table::keep_busiest(change.blocks, BUSIEST_JOBS, fs::counters::rules());
            let samples = Vec::from_iter(blocks.into_iter().map(sample));
            let subjects = samples.iter().map(|it| &it.subject);
            let jobs = BTreeSet::from_iter(subjects.filter(|it| it.job.is_some()).cloned());
            let before = self.jobs.insert(change.source.clone(), jobs.clone());
            Reading {
                source: change.source,
                time_ns: rounded(change.span.end_ns),
                length_ns: rounded(change.length_ns),
                samples,
                gone: before
                    .unwrap_or_default()
                    .difference(&jobs)
                    .cloned()
                    .collect(),
            }
        });
        readings.collect()
    }
}

/// The digits below a millisecond would be most of an idle node's history.
fn rounded(time_ns: u64) -> u64 {
    time_ns.saturating_add(500_000) / 1_000_000 * 1_000_000
}

fn sample(mut block: Block) -> Sample {
    // The number of jobs in the rest changes, and must not make a new subject each time.
    let labels = &mut block.subject.labels;
    if labels.get(REMAINDER).is_some() {
        *labels = labels.without(&[REMAINDER]);
        labels.set(UNATTRIBUTED, "others");
    }
    Sample {
        subject: block.subject,
        basis: Basis::Zero,
        details: block.details,
        time_ns: block.time_ns,
        length_ns: block.length_ns.filter(|_| block.time_ns.is_some()),
        counters: block.counters,
    }
}
