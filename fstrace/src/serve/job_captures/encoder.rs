//! Turns a job's intervals into the bytes of its capture.
//!
//! Each interval is a gzip member of its own, so that an open capture holds no compressor and is
//! readable whenever a write has ended.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};

use super::job_interval::JobInterval;
use crate::capture;
use crate::model::{
    Event, EventKind, Header, Interval, Mount, MountId, Owner, OwnerId, ProbeState, Record,
};

/// Remembers the probes, mounts and owners that the file has defined, so as not to repeat them.
pub struct JobEncoder {
    text: capture::Encoder,
    probes: Vec<ProbeState>,
    mounts: BTreeMap<MountId, Mount>,
    owners: HashMap<OwnerId, Owner>,
}

impl JobEncoder {
    pub fn new(header: &Header) -> Result<Self> {
        Ok(Self {
            text: capture::Encoder::new(header)?,
            probes: Vec::new(),
            mounts: BTreeMap::new(),
            owners: HashMap::new(),
        })
    }

    /// Any but the first interval can be encoded again, if its bytes could not be written. The
    /// first takes the header with it.
    pub fn interval(&mut self, job: &JobInterval) -> Result<Vec<u8>> {
        let mounts = (job.mounts.values()).filter(|it| self.mounts.get(&it.id) != Some(it));
        let probes = job.probes.iter().filter(|it| !self.probes.contains(it));
        let owners = job
            .owners
            .values()
            .filter(|it| self.owners.get(&it.id) != Some(it));
        let mut interval = job.interval();
        (interval.retired).retain(|id| self.owners.contains_key(id) || job.owners.contains_key(id));
        let records = (mounts.cloned().map(Record::Mount))
            .chain(probes.cloned().map(Record::Probe))
            .chain(job.events().map(Record::Event))
            .chain(owners.cloned().map(Record::Owner))
            .chain([Record::Interval(interval)]);
        self.encode(records.collect())
    }

    pub fn note_written(&mut self, job: &JobInterval) {
        self.mounts.clone_from(&job.mounts);
        self.probes.clone_from(&job.probes);
        self.owners.extend(job.owners.clone());
        for id in job.retired() {
            self.owners.remove(id);
        }
    }

    /// Encodes only the interval's time and losses, which take little room.
    pub fn loss(&mut self, job: &JobInterval) -> Result<Vec<u8>> {
        self.encode(vec![Record::Interval(Interval {
            retired: Vec::new(),
            ..job.interval()
        })])
    }

    pub fn continuation(&mut self, time_ns: u64) -> Result<Vec<u8>> {
        self.encode(vec![Record::Event(Event {
            time_ns,
            kind: EventKind::Continued,
            mount: None,
            text: "the job goes on in another file".to_owned(),
        })])
    }

    /// The session's totals tell of other jobs, so a job's capture has none.
    pub fn end(&mut self) -> Result<Vec<u8>> {
        self.text.end(None)?;
        self.encode(Vec::new())
    }

    fn encode(&mut self, records: Vec<Record>) -> Result<Vec<u8>> {
        records.iter().try_for_each(|it| self.text.add(it))?;
        let mut member = GzEncoder::new(Vec::new(), Compression::default());
        member.write_all(&self.text.take())?;
        Ok(member.finish()?)
    }
}
