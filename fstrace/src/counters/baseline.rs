//! Where the native counters stood, after readings that are themselves left out.

use std::collections::BTreeMap;

use crate::model::{Basis, Labels, Reading, Sample, Subject, Text};

/// A reading holds only what changed, so a part of a capture must begin with all values.
#[derive(Default)]
pub struct Baseline {
    sources: BTreeMap<Text, Standing>,
}

#[derive(Default)]
struct Standing {
    time_ns: u64,
    samples: BTreeMap<Subject, Sample>,
}

impl Baseline {
    pub fn add(&mut self, reading: Reading) {
        let standing = self.sources.entry(reading.source).or_default();
        standing.time_ns = reading.time_ns;
        for sample in reading
            .samples
            .into_iter()
            .filter(|sample| sample.time_ns.is_none())
        {
            let kept = standing.samples.entry(sample.subject).or_default();
            if sample.details != Labels::default() {
                kept.details = sample.details;
            }
            let stands = |name: &Text| {
                sample.basis != Basis::Zero && sample.counters.iter().all(|new| new.name != *name)
            };
            kept.counters.retain(|old| stands(&old.name));
            kept.counters.extend(sample.counters);
        }
        for subject in &reading.gone {
            standing.samples.remove(subject);
        }
    }

    pub fn into_readings(self) -> impl Iterator<Item = Reading> {
        self.sources
            .into_iter()
            .map(|(source, Standing { time_ns, samples })| {
                let sample = |(subject, sample)| Sample {
                    subject,
                    basis: Basis::Baseline,
                    ..sample
                };
                Reading {
                    source,
                    time_ns,
                    samples: samples.into_iter().map(sample).collect(),
                    ..Reading::default()
                }
            })
    }
}
