//! Takes an MDS's `counter dump` (from Reef on), and gives its own latencies and each client's.
//!
//! A client's counters get the names that `ceph fs perf stats` has for them.

use serde_json::Value;

use super::{CephFilter, fields, hit_rate, io_sizes, items, latency, perf_dump};
use crate::counters::Block;
use crate::fs::ceph::counters::CEPH_COUNTER_DUMP;
use crate::model::{Counter, Labels};
use crate::stats::parse::{ParseContext, scan, scan::SECOND_NS};

/// How the name of a group of clients begins. The file system's name follows.
const CLIENTS: &str = "mds_client_metrics-";
const GAUGES: [&str; 4] = [
    "opened_files",
    "pinned_icaps",
    "opened_inodes",
    "total_inodes",
];
const MILLISECOND_NS: u64 = 1_000_000;

pub fn parse(document: &Value, cx: &mut ParseContext) {
    cx.explain_emptiness("it lists neither an MDS's requests nor clients that pass the filters");
    let [mds, server] = ["mds", "mds_server"].map(|group| &document[group][0]["counters"]);
    if mds.is_object() || server.is_object() {
        perf_dump::parse(mds, server, cx);
    }
    let groups = fields(document);
    for (fs, clients) in groups.filter_map(|(name, it)| Some((name.strip_prefix(CLIENTS)?, it))) {
        for client in items(clients) {
            add_client(fs, client, cx);
        }
    }
}

fn add_client(fs: &str, client: &Value, cx: &mut ParseContext) {
    let Some(name) = client["labels"]["client"].as_str() else {
        return cx.warn(format_args!(
            "a client of {fs} has no name, and is left out"
        ));
    };
    // A client has counters of its own for each rank.
    let rank = client["labels"]["rank"].as_str();
    let mut block = Block::default();
    block.subject.source = CEPH_COUNTER_DUMP.into();
    block.subject.target = Some(name.into());
    block.subject.labels = Labels::known([("fs", Some(fs)), ("rank", rank)]);
    if !CephFilter::of(cx.settings).admits(Some(name), &block.subject.labels) {
        return cx.finds += 1;
    }
    let figures = &client["counters"];
    for (figure, _) in fields(figures).filter(|(_, it)| !it.as_f64().is_some_and(|it| it >= 0.0)) {
        block.partial = true;
        cx.warn(format_args!(
            "{name}'s {figure} is not a number, and is left out"
        ));
    }
    block.counters = counters(figures);
    cx.add(block);
}

fn counters(figures: &Value) -> Vec<Counter> {
    let whole = |name: &str| figures[name].as_u64();
    let mut counters = Vec::new();
    for (name, hits, misses) in [
        ("cap_hit", "cap_hits", "cap_miss"),
        ("dentry_lease", "dentry_lease_hits", "dentry_lease_miss"),
    ] {
        let tries = whole(hits).zip(whole(misses));
        counters.extend(tries.map(|(hits, misses)| hit_rate(name, hits, misses)));
    }
    for kind in ["read", "write"] {
        let Some(count) = whole(&format!("total_{kind}_ops")) else {
            continue;
        };
        let mut latency = latency(kind, Some(count), None);
        if let Some((ns, step_ns)) = mean_latency(&figures[format!("avg_{kind}_latency")]) {
            latency.set_mean(ns as f64, step_ns as f64);
        }
        let bytes = whole(&format!("total_{kind}_size"));
        counters.extend([latency, io_sizes(kind, Some(count), bytes)]);
    }
    let name = "avg_metadata_latency";
    let mean = mean_latency(&figures[name]);
    counters.extend(mean.map(|(ns, _)| Counter::gauge(name, Some(Counter::NS), ns)));
    let gauge = |name: &&str| Some(Counter::gauge(name, None, whole(name)?));
    counters.extend(GAUGES.iter().filter_map(gauge));
    counters
}

/// A mean and the step it was rounded to, both in nanoseconds. Zero means not known yet.
///
/// The MDS may write milliseconds in the place of nanoseconds, and the seconds times 100. That can
/// be detected, as no request takes less than a microsecond.
fn mean_latency(seconds: &Value) -> Option<(u64, u64)> {
    let ns = scan::rounded(seconds.as_f64()? * 1e9).filter(|ns| *ns > 0)?;
    let (hundreds, rest) = (ns / (100 * SECOND_NS), ns % (100 * SECOND_NS));
    Some(match rest {
        ..1000 => (hundreds * SECOND_NS + rest * MILLISECOND_NS, MILLISECOND_NS),
        _ => (ns, 1),
    })
}
