//! Turns the history's intervals into the bytes of one file. The file is one gzip stream, so that an
//! interval costs only what differs from the last, and can be read after each of them.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};

use super::HistoryInterval;
use crate::capture::Encoder;
use crate::model::{Counter, Header, Interval, Owner, OwnerId, Record, Subject};

pub struct HistoryEncoder {
    text: Encoder,
    gzip: GzEncoder<Vec<u8>>,
    /// The mounts, probes and sources as the last interval had them.
    states: Vec<Record>,
    owners: HashMap<Owner, OwnerId>,
    /// The gauges and settings that the file has, which are written again only when they change.
    gauges: HashMap<Subject, Vec<Counter>>,
}

impl HistoryEncoder {
    pub fn new(header: &Header) -> Result<Self> {
        Ok(Self {
            text: Encoder::new(header)?,
            gzip: GzEncoder::new(Vec::new(), Compression::best()),
            states: Vec::new(),
            owners: HashMap::new(),
            gauges: HashMap::new(),
        })
    }

    /// The first interval takes the header with it.
    pub fn interval(&mut self, next: &HistoryInterval) -> Result<Vec<u8>> {
        let states = (next.mounts.iter().cloned().map(Record::Mount))
            .chain(next.probes.iter().cloned().map(Record::Probe))
            .chain(next.sources.iter().cloned().map(Record::Source));
        let states = Vec::from_iter(states);
        let new = states.iter().filter(|it| !self.states.contains(it));
        let events = next.events.iter().cloned().map(Record::Event);
        let mut records = Vec::from_iter(new.cloned().chain(events));
        self.states = states;

        let mut interval = next.interval.clone();
        for id in interval.owners_mut() {
            let (owner, unused) = (
                &next.owners[id.0 as usize],
                OwnerId(self.owners.len() as u64),
            );
            *id = *self.owners.entry(owner.clone()).or_insert_with(|| {
                records.push(Record::Owner(Owner {
                    id: unused,
                    ..owner.clone()
                }));
                unused
            });
        }
        // Rows in the same order as last time compress far better.
        interval.rows.sort_by_cached_key(|row| row.key());
        self.drop_known_gauges(&mut interval);
        records
            .iter()
            .try_for_each(|record| self.text.add(record))?;
        self.text.add_packed(interval)?;
        self.gzip.write_all(&self.text.take())?;
        self.gzip.flush()?;
        Ok(std::mem::take(self.gzip.get_mut()))
    }

    pub fn end(mut self) -> Result<Vec<u8>> {
        self.text.end(None)?;
        self.gzip.write_all(&self.text.take())?;
        Ok(self.gzip.finish()?)
    }

    fn drop_known_gauges(&mut self, interval: &mut Interval) {
        for reading in &mut interval.stats {
            reading.samples.retain_mut(|sample| {
                let gauges = sample.counters.iter().filter(|it| !it.accumulates());
                let known = self
                    .gauges
                    .insert(sample.subject.clone(), gauges.cloned().collect());
                let Some(known) = known.filter(|_| sample.time_ns.is_none()) else {
                    return true;
                };
                sample.counters.retain(|counter| !known.contains(counter));
                !sample.counters.is_empty()
            });
        }
    }
}
