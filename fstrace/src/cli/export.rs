//! `report --format parquet` and `trace`: passes each interval on as it is read.

use std::io::{self, BufWriter};

use anyhow::Result;

use super::input::Captures;
use super::output::{self, OutputArgs};
use crate::analysis::{Follower, Query, SavedCounters};
use crate::capture::Output;
use crate::model::Interval;
use crate::view::{export::IntervalWriter, gaps};

pub fn run<W: IntervalWriter<BufWriter<Output>>>(
    captures: Captures,
    query: &Query,
    output: &OutputArgs,
) -> Result<()> {
    output.check()?;
    // An earlier file is replaced only once there is something to write.
    let begin = || anyhow::Ok(W::begin(output.create()?)?);
    let mut writer = None;
    let mut add = |stream: &Follower, interval: &Interval| -> Result<()> {
        let begun = writer.take().map_or_else(begin, Ok)?;
        Ok(writer.insert(begun).add(query, stream, interval)?)
    };
    let mut written = Ok(());
    let report = captures.report_watched(
        query,
        SavedCounters::default(),
        |stream, interval, is_counted| {
            if is_counted && written.is_ok() {
                written = add(stream, interval);
            }
        },
    )?;
    let close = |out: BufWriter<Output>| -> io::Result<()> { out.into_inner()?.close() };
    written
        .and_then(|()| Ok(writer.map_or_else(begin, Ok)?.finish().and_then(close)?))
        .or_else(output::ignore_closed_pipe)?;
    output::warn(&report.warnings);
    output::warn(&gaps::of_report(&report));
    Ok(())
}
