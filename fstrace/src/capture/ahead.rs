//! Decodes a capture on a thread of its own, while the caller works on the records before.

use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};

use super::{Ending, RecordSource};
use crate::model::Record;

/// The rows and counters in a batch. Three batches are in memory at most, and a thread that hands
/// over smaller ones spends much of its time being woken.
const BATCH: usize = 4096;

pub struct ReadAhead {
    ready: std::vec::IntoIter<Record>,
    batches: Receiver<Vec<Record>>,
    decoder: JoinHandle<Option<Ending>>,
}

impl ReadAhead {
    pub fn start(mut files: Box<dyn RecordSource>) -> Result<Self> {
        let (sender, batches) = mpsc::sync_channel(1);
        let decode = move || {
            let (mut batch, mut size) = (Vec::new(), 0);
            for record in &mut files {
                size += size_of_record(&record);
                batch.push(record);
                if size >= BATCH {
                    sender.send(std::mem::take(&mut batch)).ok()?;
                    size = 0;
                }
            }
            sender.send(batch).ok()?;
            Some(files.finish())
        };
        let decoder = thread::Builder::new().spawn(decode);
        Ok(Self {
            ready: Vec::new().into_iter(),
            batches,
            decoder: decoder.context("cannot start a thread; raise `ulimit -u` or `ulimit -v`")?,
        })
    }
}

fn size_of_record(record: &Record) -> usize {
    let Record::Interval(interval) = record else {
        return 1;
    };
    let rows = interval.rows.iter().map(|row| 1 + row.files.len());
    let samples = interval.stats.iter().map(|reading| reading.samples.len());
    1 + rows.chain(samples).sum::<usize>() + interval.in_flight.len() + interval.slow.len()
}

impl Iterator for ReadAhead {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        while self.ready.len() == 0 {
            self.ready = self.batches.recv().ok()?.into_iter();
        }
        self.ready.next()
    }
}

impl RecordSource for ReadAhead {
    fn finish(mut self: Box<Self>) -> Ending {
        self.by_ref().for_each(drop);
        match self.decoder.join() {
            Ok(ending) => ending.unwrap_or_default(),
            Err(panic) => std::panic::resume_unwind(panic),
        }
    }
}
