//! Gluster's counters: the bricks' through `gluster`, and a client's through its mount.

pub mod client;

use super::{GLUSTER, counters::GLUSTER_PROFILE};
use crate::fs::sources::{Comparison, CountedServer, Sources};
use crate::model::CounterRow;
use crate::stats::live::{SourceData, SourceFailure, SourceKind, SourceReader, SourceResult};

pub static SOURCES: Sources = Sources {
    kinds: &[
        PROFILE,
        SourceKind {
            name: "gluster-interval",
            resets: true,
            open: || Box::new(|reader| profile(reader, "incremental")),
            ..PROFILE
        },
        SourceKind {
            name: "gluster-top",
            open: || Box::new(top),
            ..PROFILE
        },
        META,
        SourceKind {
            name: "gluster-dump",
            open: || Box::new(|reader| client::read(reader, "dump")),
            ..META
        },
    ],
    comparison: Comparison {
        server_of: brick_of,
        counter_operations: &[("bytes_written", "write")],
        ..Comparison::NONE
    },
};

const PROFILE: SourceKind = SourceKind {
    argument: Some("VOLUME"),
    program: Some("gluster"),
    ..SourceKind::named(GLUSTER, "gluster-profile", || {
        Box::new(|reader| profile(reader, "cumulative"))
    })
};

const META: SourceKind = SourceKind {
    argument: Some("MOUNT"),
    resets: true,
    ..SourceKind::named(GLUSTER, "gluster-meta", || {
        Box::new(|reader| client::read(reader, "meta"))
    })
};

const TOP_LISTS: [&str; 5] = ["open", "read", "write", "opendir", "readdir"];
const TOP_FILES: &str = "10";

/// Asks for the text form, as only that gives the true unit of latencies in every release.
fn profile(reader: &SourceReader, window: &str) -> SourceResult {
    let volume = &reader.argument;
    let arguments = ["--mode=script", "volume", "profile", volume, "info", window];
    let mut found = reader.run(&arguments)?;
    found
        .blocks
        .iter_mut()
        .for_each(|block| block.details.set("volume", volume));
    Ok(found)
}

fn top(reader: &SourceReader) -> SourceResult {
    let volume = &reader.argument;
    let mut all = SourceData::default();
    for op in TOP_LISTS {
        let arguments = [
            "--mode=script",
            "volume",
            "top",
            volume,
            op,
            "list-cnt",
            TOP_FILES,
        ];
        let found = match reader.run(&arguments) {
            Err(SourceFailure::NoData(_)) => continue,
            found => found?,
        };
        all.warnings.extend(found.warnings);
        for mut block in found.blocks {
            block.details.set("volume", volume);
            let counts = block.counters.iter_mut().filter(|c| c.accumulates());
            counts.for_each(|counter| counter.name = op.into());
            match all.blocks.iter_mut().find(|b| b.subject == block.subject) {
                Some(same_file) => same_file.counters.append(&mut block.counters),
                None => all.blocks.push(block),
            }
        }
    }
    Ok(all)
}

/// The brick that a row counts for. Its peers are the other bricks of its volume.
fn brick_of(row: &CounterRow) -> Option<CountedServer<'_>> {
    Some(CountedServer {
        name: (row.target.as_deref()).filter(|_| row.source == GLUSTER_PROFILE)?,
        peers: row.labels.get("volume").unwrap_or(""),
    })
}
