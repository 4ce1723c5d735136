//! Turns a job's chapters into the bytes of its capture.
//!
//! Each chapter is a gzip member of its own, so that an open capture holds no compressor and is
//! readable whenever a write has ended.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};

use super::chapter::Chapter;
use crate::capture::{Output, Writer};
use crate::model::{Header, Mount, MountId, Owner, OwnerId, ProbeState, Record};

/// Knows what the capture has defined so far.
pub struct Encoder {
    writer: Writer,
    text: Text,
    probes: Vec<ProbeState>,
    mounts: BTreeMap<MountId, Mount>,
    owners: HashMap<OwnerId, Owner>,
}

impl Encoder {
    pub fn new(header: &Header) -> Result<Self> {
        let text = Text::default();
        Ok(Self {
            writer: Writer::new(Output::stream("memory", text.clone()), header)?,
            text,
            probes: Vec::new(),
            mounts: BTreeMap::new(),
            owners: HashMap::new(),
        })
    }

    pub fn chapter(&mut self, chapter: &Chapter) -> Result<Vec<u8>> {
        for mount in chapter.mounts.values() {
            if self.mounts.insert(mount.id, mount.clone()).as_ref() != Some(mount) {
                self.writer.write(&Record::Mount(mount.clone()))?;
            }
        }
        for state in chapter.probes.iter().filter(|it| !self.probes.contains(it)) {
            self.writer.write(&Record::Probe(state.clone()))?;
        }
        self.probes.clone_from(&chapter.probes);
        for event in &chapter.events {
            self.writer.write(&Record::Event(event.clone()))?;
        }
        for owner in chapter.owners() {
            if self.owners.insert(owner.id, owner.clone()).as_ref() != Some(owner) {
                self.writer.write(&Record::Owner(owner.clone()))?;
            }
        }
        let mut interval = chapter.interval();
        interval
            .retired
            .retain(|id| self.owners.remove(id).is_some());
        self.writer.write(&Record::Interval(interval))?;
        self.text.compress()
    }

    /// The node's books tell of other jobs, so a job's capture has none.
    pub fn end(self) -> Result<Vec<u8>> {
        self.writer.finish_without_totals()?;
        self.text.compress()
    }
}

#[derive(Clone, Default)]
struct Text(Arc<Mutex<Vec<u8>>>);

impl Text {
    fn lock(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn compress(&self) -> Result<Vec<u8>> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&std::mem::take(&mut *self.lock()))?;
        Ok(encoder.finish()?)
    }
}

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
