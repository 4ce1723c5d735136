//! Writes a capture as it happens, so that a crash costs at most the interval under way.

use std::io::Write;
use std::path::Path;

use anyhow::Result;

use super::{FORMAT, Output};
use crate::model::{Header, Record, Totals};

/// Owners wait in memory for the interval that names them, up to this many bytes.
const PENDING_LIMIT: usize = 1 << 16;

/// Every call may block on the output's file system.
pub struct Writer {
    output: Output,
    pending: Vec<u8>,
    has_records: bool,
}

impl Writer {
    /// See [`Output::create`] for what `path` and `force` mean.
    pub fn create(path: &Path, force: bool, header: &Header) -> Result<Self> {
        Self::new(Output::create(path, force)?, header)
    }

    pub fn new(output: Output, header: &Header) -> Result<Self> {
        let mut pending = format!(r#"{{"fstrace":{FORMAT},"header":"#).into_bytes();
        serde_json::to_writer(&mut pending, header)?;
        pending.extend(b",\"records\":[\n");
        let mut writer = Self {
            output,
            pending,
            has_records: false,
        };
        writer.flush()?;
        Ok(writer)
    }

    pub fn write(&mut self, record: &Record) -> Result<()> {
        // The comma leads, so that a line is complete before the next record is known.
        if std::mem::replace(&mut self.has_records, true) {
            self.pending.push(b',');
        }
        serde_json::to_writer(&mut self.pending, record)?;
        self.pending.push(b'\n');
        if matches!(record, Record::Owner(_)) && self.pending.len() < PENDING_LIMIT {
            return Ok(());
        }
        self.flush()
    }

    pub fn finish(self, totals: &Totals) -> Result<()> {
        self.close(Some(totals))
    }

    /// Ends a capture that is only a part of a session, and so has no books of its own.
    pub fn finish_without_totals(self) -> Result<()> {
        self.close(None)
    }

    fn close(mut self, totals: Option<&Totals>) -> Result<()> {
        self.pending.extend(br#"],"totals":"#);
        serde_json::to_writer(&mut self.pending, &totals)?;
        self.pending.extend(b"}\n");
        self.flush()?;
        Ok(self.output.close()?)
    }

    fn flush(&mut self) -> Result<()> {
        let written = self.output.write_all(&self.pending);
        self.pending.clear();
        self.pending.shrink_to(PENDING_LIMIT * 16);
        written?;
        Ok(self.output.flush()?)
    }
}
