//! Writes a capture as it happens, so that a crash costs at most the interval under way.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::packed::PackedInterval;
use super::{FORMAT, Output};
use crate::model::{Header, Interval, Record, Totals};

/// Owners wait in memory for the interval that names them, up to this many bytes.
const PENDING_LIMIT: usize = 1 << 16;

/// Turns a session into the text of a capture, in memory.
pub struct Encoder {
    text: Vec<u8>,
    has_records: bool,
}

impl Encoder {
    pub fn new(header: &Header) -> Result<Self> {
        let mut text = format!(r#"{{"fstrace":{FORMAT},"header":"#).into_bytes();
        serde_json::to_writer(&mut text, header)?;
        text.extend(b",\"records\":[\n");
        Ok(Self {
            text,
            has_records: false,
        })
    }

    pub fn add(&mut self, record: &Record) -> Result<()> {
        self.add_line(record)
    }

    pub fn add_packed(&mut self, interval: Interval) -> Result<()> {
        self.add_line(&PackedInterval::from(interval))
    }

    fn add_line(&mut self, record: &impl Serialize) -> Result<()> {
        // The comma leads, so that a line is complete before the next record is known.
        if std::mem::replace(&mut self.has_records, true) {
            self.text.push(b',');
        }
        serde_json::to_writer(&mut self.text, record)?;
        self.text.push(b'\n');
        Ok(())
    }

    /// A capture that is only a part of a session has no totals of its own.
    pub fn end(&mut self, totals: Option<&Totals>) -> Result<()> {
        self.text.extend(br#"],"totals":"#);
        serde_json::to_writer(&mut self.text, &totals)?;
        self.text.extend(b"}\n");
        Ok(())
    }

    /// The text since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.text)
    }
}

/// Every call may block on the output's file system.
pub struct Writer {
    output: Output,
    encoder: Encoder,
}

impl Writer {
    /// See [`Output::create`] for what `path` and `force` mean.
    pub fn create(path: &Path, force: bool, header: &Header) -> Result<Self> {
        Self::new(Output::create(path, force)?, header)
    }

    pub fn new(output: Output, header: &Header) -> Result<Self> {
        let encoder = Encoder::new(header)?;
        let mut writer = Self { output, encoder };
        writer.flush()?;
        Ok(writer)
    }

    pub fn write(&mut self, record: &Record) -> Result<()> {
        self.encoder.add(record)?;
        if matches!(record, Record::Owner(_)) && self.encoder.text.len() < PENDING_LIMIT {
            return Ok(());
        }
        self.flush()
    }

    pub fn finish(self, totals: &Totals) -> Result<()> {
        self.close(Some(totals))
    }

    /// Ends a capture that is only a part of a session.
    pub fn finish_without_totals(self) -> Result<()> {
        self.close(None)
    }

    fn close(mut self, totals: Option<&Totals>) -> Result<()> {
        self.encoder.end(totals)?;
        self.flush()?;
        Ok(self.output.close()?)
    }

    fn flush(&mut self) -> Result<()> {
        self.output.write_all(&self.encoder.take())?;
        Ok(self.output.flush()?)
    }
}
