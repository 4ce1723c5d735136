//! Takes a timeline and its blocked calls, and gives them packed for the page, which sums whatever its
//! reader selects.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use itertools::Itertools;
use serde::Serialize;

use super::tags::{Tags, milliseconds};
use super::text;
use crate::analysis::{Lane, LongCall, Overview, REAL_ERRORS, Report, TimelineCell, fuse_daemon};
use crate::model::{Direction, Layer, Outcome};
use crate::units;
use crate::view::label;

#[derive(Serialize)]
struct PageTimeline {
    start_ms: u64,
    slot_ms: u64,
    covered_ns: Vec<u64>,
    nodes: Vec<PageNode>,
    is_merged: bool,
    layers: Vec<(Layer, String)>,
    directions: BTreeSet<(String, &'static str)>,
    real_errors: &'static [&'static str],
    series: Vec<PageSeries>,
    blocked: Vec<PageBlockedCall>,
}

#[derive(Serialize)]
struct PageNode {
    name: String,
    covered_ns: Vec<u64>,
    /// The times in which a whole layer had no probes.
    untraced: Vec<[u64; 2]>,
}

#[derive(Serialize)]
struct PageSeries {
    tags: Tags,
    is_top: bool,
    outcome: String,
    cells: Vec<u64>,
}

#[derive(Serialize)]
struct PageBlockedCall {
    tags: Tags,
    is_top: bool,
    is_open: bool,
    pid: Option<u32>,
    comm: String,
    path: String,
}

pub fn packed(
    overview: &Overview,
    report: &Report,
    caveats: &mut Vec<String>,
) -> io::Result<String> {
    let timeline = &overview.timeline;
    let lanes = timeline
        .lanes
        .iter()
        .sorted_by_key(|(lane, _)| *lane)
        .collect_vec();
    let (blocked, omitted) = overview.long_calls.longest();
    if omitted > 0 {
        let calls = units::counted(omitted as u64, "blocked call");
        caveats.push(format!(
            "{calls} are left out, to keep the page small; make it with --job or --host"
        ));
    }
    let all_lanes =
        || (lanes.iter().map(|(lane, _)| *lane)).chain(blocked.iter().map(|it| &it.lane));
    let direction = |lane: &Lane| match lane.direction()? {
        Direction::Read => Some((text(lane.op.as_str()), "read")),
        Direction::Write => Some((text(lane.op.as_str()), "write")),
    };
    let nodes = timeline.covered_ns();
    let most_ns = |at| nodes.values().map(|node| node[at]).max().unwrap_or(0);
    let named: BTreeSet<_> = lanes
        .iter()
        .filter_map(|(lane, _)| Tags::of_lane(lane).node)
        .collect();
    let node = |(host, covered_ns): (&&crate::model::Text, &Vec<u64>)| {
        let gaps = (report.not_traced.iter()).filter(|gap| gap.op.is_none() && gap.host == **host);
        PageNode {
            name: text(host),
            covered_ns: covered_ns.clone(),
            untraced: gaps
                .map(|gap| [gap.start_ns, gap.end_ns].map(milliseconds))
                .collect(),
        }
    };
    let is_folded = named.contains("(others)");
    let daemon = fuse_daemon(&report.captures);
    let page = PageTimeline {
        start_ms: milliseconds(timeline.start_ns()),
        slot_ms: milliseconds(timeline.slot_ns),
        covered_ns: (0..timeline.slots().count()).map(most_ns).collect(),
        nodes: nodes
            .iter()
            .map(node)
            .filter(|it| !is_folded || named.contains(&it.name))
            .collect(),
        is_merged: timeline.is_merged(),
        layers: all_lanes()
            .map(|it| it.layer)
            .sorted()
            .dedup()
            .map(|layer| (layer, label::layer(layer, daemon)))
            .collect(),
        directions: all_lanes().filter_map(direction).collect(),
        real_errors: &REAL_ERRORS,
        series: (lanes.iter())
            .map(|(lane, cells)| series(lane, cells, timeline.slots().start))
            .collect(),
        blocked: blocked
            .iter()
            .map(|it| blocked_call(it, &timeline.kept(it.lane.clone())))
            .collect(),
    };
    let mut gzip = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(4)));
    serde_json::to_writer(&mut gzip, &page)?;
    Ok(BASE64_STANDARD.encode(gzip.into_inner()?.finish()?))
}

/// `page/data.d.ts` gives the order of the numbers.
fn series(lane: &Lane, cells: &BTreeMap<i64, TimelineCell>, mut last_slot: i64) -> PageSeries {
    let mut numbers = Vec::new();
    for (slot, cell) in cells {
        let (calls, mut last_bucket) = (&cell.calls, 0);
        numbers.push(slot.abs_diff(std::mem::replace(&mut last_slot, *slot)));
        numbers.extend([
            calls.count,
            calls.bytes,
            calls.total_ns,
            calls.min_ns,
            calls.max_ns,
        ]);
        numbers
            .extend([cell.peak_per_second, cell.peak_bytes_per_second].map(|it| it.round() as u64));
        numbers.push(calls.buckets.len() as u64);
        for bucket in &calls.buckets {
            let index = u64::from(bucket.index());
            numbers.extend([
                index - std::mem::replace(&mut last_bucket, index),
                bucket.count,
            ]);
        }
    }
    PageSeries {
        tags: Tags::of_lane(lane),
        is_top: lane.is_top,
        outcome: match &lane.outcome {
            Outcome::Ok => "ok".to_owned(),
            Outcome::Missing => "missing".to_owned(),
            Outcome::Error(errno) => text(errno),
        },
        cells: numbers,
    }
}

fn blocked_call(call: &LongCall, lane: &Lane) -> PageBlockedCall {
    PageBlockedCall {
        tags: Tags::of_lane(lane).during(call.span),
        is_top: lane.is_top,
        is_open: call.is_open,
        pid: call.pid,
        comm: text(call.comm.as_deref().unwrap_or_default()),
        path: text(call.path.as_deref().unwrap_or_default()),
    }
}
