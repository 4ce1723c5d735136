//! Turns a job's chapters into the bytes of its capture.
//!
//! Each chapter is a gzip member of its own, so that an open capture holds no compressor and is
//! readable whenever a write has ended.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};

use super::chapter::Chapter;
use crate::capture;
use crate::model::{
    Event, EventKind, Header, Interval, Mount, MountId, Owner, OwnerId, ProbeState, Record,
};

/// Knows what the capture has defined so far.
pub struct Encoder {
    text: capture::Encoder,
    probes: Vec<ProbeState>,
    mounts: BTreeMap<MountId, Mount>,
    owners: HashMap<OwnerId, Owner>,
}

impl Encoder {
    pub fn new(header: &Header) -> Result<Self> {
        Ok(Self {
            text: capture::Encoder::new(header)?,
            probes: Vec::new(),
            mounts: BTreeMap::new(),
            owners: HashMap::new(),
        })
    }

    /// Any but the first chapter can be encoded again, if its bytes could not be written.
    pub fn chapter(&mut self, chapter: &Chapter) -> Result<Vec<u8>> {
        let mounts = (chapter.mounts.values()).filter(|it| self.mounts.get(&it.id) != Some(it));
        let probes = chapter.probes.iter().filter(|it| !self.probes.contains(it));
        let owners = (chapter.owners()).filter(|it| self.owners.get(&it.id) != Some(it));
        let mut interval = chapter.interval();
        (interval.retired).retain(|id| self.owners.contains_key(id) || chapter.names(*id));
        let records = (mounts.cloned().map(Record::Mount))
            .chain(probes.cloned().map(Record::Probe))
            .chain(chapter.events().map(Record::Event))
            .chain(owners.cloned().map(Record::Owner))
            .chain([Record::Interval(interval)]);
        self.encode(records.collect())
    }

    pub fn note_written(&mut self, chapter: &Chapter) {
        self.mounts.clone_from(&chapter.mounts);
        self.probes.clone_from(&chapter.probes);
        (self.owners).extend(chapter.owners().map(|owner| (owner.id, owner.clone())));
        for id in chapter.retired() {
            self.owners.remove(id);
        }
    }

    /// Only the chapter's time and its losses, which take little room.
    pub fn loss(&mut self, chapter: &Chapter) -> Result<Vec<u8>> {
        self.encode(vec![Record::Interval(Interval {
            retired: Vec::new(),
            ..chapter.interval()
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

    /// The node's books tell of other jobs, so a job's capture has none.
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
