//! GPFS's counters, through `mmperfmon` and `mmpmon`.

use std::time::Duration;

use super::{GPFS, formats::NOT_MOUNTED};
use crate::fs::sources::{Comparison, Sources};
use crate::stats::live::{SourceFailure, SourceKind, SourceReader, SourceResult};

pub static SOURCES: Sources = Sources {
    kinds: &[
        SourceKind {
            argument: Some("METRICS"),
            program: Some("mmperfmon"),
            ..SourceKind::named(GPFS, "mmperfmon", || Box::new(query))
        },
        SourceKind {
            program: Some("mmpmon"),
            ..SourceKind::named(GPFS, "mmpmon", || Box::new(file_system_totals))
        },
    ],
    comparison: Comparison::NONE,
};

/// All that mmpmon is ever told. Its `reset` would clear the counters of every other monitor.
const REQUEST: &str = "fs_io_s\n";

fn file_system_totals(reader: &SourceReader) -> SourceResult {
    (reader.run_with_input(&["-p", "-s"], REQUEST)).map_err(|failure| match failure {
        SourceFailure::NoData(reason) if reason == NOT_MOUNTED => SourceFailure::Absent(reason),
        SourceFailure::NoData(reason) => SourceFailure::Unavailable(reason),
        other => other,
    })
}

/// How many buckets a query asks for. Queries overlap, so that a slow or failed one loses nothing.
const BUCKETS: &str = "4";

fn query(reader: &SourceReader) -> SourceResult {
    let bucket = reader.settings.interval.max(Duration::from_secs(1));
    let seconds = bucket.as_secs().to_string();
    let arguments = [
        "query",
        &reader.argument,
        "--bucket-size",
        &seconds,
        "--number-buckets",
        BUCKETS,
    ];
    let mut found = reader.run(&arguments)?;
    // Drop the bucket that is still filling. One that ends much later than now is kept, as that
    // only means that the time zone is wrong.
    let now_ns = crate::units::wall_ns();
    let ends_in = |end_ns: Option<u64>| end_ns?.checked_sub(now_ns).map(Duration::from_nanos);
    found
        .blocks
        .retain(|block| ends_in(block.time_ns).is_none_or(|left| left > bucket));
    Ok(found)
}
