//! Reads one capture, or the files of one run of a node's history as if they were one.

use std::collections::HashMap;

use anyhow::Result;

use super::{Ending, Reader};
use crate::model::{FileSystem, Layer, ProbeState, Record, Text};

/// Gives a capture's records, and then how it ended.
pub trait RecordSource: Iterator<Item = Record> + Send {
    fn finish(self: Box<Self>) -> Ending;
}

/// Opens each file when its turn comes.
type LaterFiles = Box<dyn Iterator<Item = Result<Reader>> + Send>;

pub struct ReaderChain {
    current: Reader,
    later: LaterFiles,
    warnings: Vec<String>,
    /// Each file begins by repeating these.
    probes: HashMap<(FileSystem, Layer, Text), ProbeState>,
}

impl ReaderChain {
    pub fn new(
        first: Reader,
        later: impl Iterator<Item = Result<Reader>> + Send + 'static,
    ) -> Self {
        Self {
            current: first,
            later: Box::new(later),
            warnings: Vec::new(),
            probes: HashMap::new(),
        }
    }

    pub fn current(&self) -> &Reader {
        &self.current
    }

    fn is_repeat(&mut self, record: &Record) -> bool {
        match record {
            Record::Probe(state) if self.current.header().history => {
                let key = (state.fs, state.layer, state.function.clone());
                self.probes.insert(key, state.clone()).as_ref() == Some(state)
            }
            _ => false,
        }
    }
}

impl RecordSource for ReaderChain {
    fn finish(self: Box<Self>) -> Ending {
        let mut ending = self.current.finish();
        ending.warnings.splice(..0, self.warnings);
        ending
    }
}

impl Iterator for ReaderChain {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        loop {
            match self.current.next() {
                Some(record) if self.is_repeat(&record) => {}
                Some(record) => return Some(record),
                None => match self.later.next()? {
                    Ok(next) => {
                        let ended = std::mem::replace(&mut self.current, next);
                        self.warnings.extend(ended.finish().warnings);
                    }
                    Err(error) => self.warnings.push(format!("left out: {error:#}")),
                },
            }
        }
    }
}
