//! Recognises CephFS's formats: a kernel client's metrics, the manager's list of all clients, and
//! an MDS's own counters.

mod counter_dump;
mod debugfs;
mod filter;
mod perf_dump;
mod perf_stats;

use serde_json::Value;

pub use self::filter::CephFilter;
use crate::model::Counter;
use crate::stats::parse::{Formats, LineFormat, NearMiss, NearMissEnd, ParseContext};

pub static FORMATS: Formats = Formats {
    summary: "Ceph: a client's debugfs metrics, `ceph fs perf stats`, and an MDS's `perf dump` or \
              `counter dump`",
    lines: &[LineFormat {
        begins: |line, _| debugfs::begins(line),
        parser: |_| Box::<debugfs::DebugfsParser>::default(),
    }],
    near_misses: &[NearMiss {
        begins: |line| line.starts_with(b"<perfcounter_collection>"),
        end: NearMissEnd::NextFormat,
        advice: "it is Ceph's XML; ask for `-f json`",
    }],
    counter_marks: &["\"avgcount\":"],
    read_json,
    json_openings: &["{\"version\""],
    daemon_prefixes: &["mds.", "osd.", "mon.", "mgr."],
    is_kernel_file: |path| debugfs::client_of(path).is_some(),
    admits: |settings, source, target, labels| {
        CephFilter::of(settings).admits_counters(source, target, labels)
    },
    detail_labels: &[
        "address",
        "root",
        "mount_point",
        "kernel",
        "ranks",
        "unconfirmed",
    ],
    ..Formats::NONE
};

fn read_json(tree: &Value, line: u64, cx: &mut ParseContext) -> bool {
    let is_counter_group =
        |(name, group): (&str, &Value)| name.starts_with("mds") && group[0]["counters"].is_object();
    if let Some(reason) = why_no_counters(tree) {
        cx.refuse(line, reason);
    } else if tree["global_counters"].is_array() {
        perf_stats::parse(tree, line, cx);
    } else if tree["mds_server"].is_object() || tree["mds"]["reply_latency"].is_object() {
        perf_dump::parse(&tree["mds"], &tree["mds_server"], cx);
    } else if fields(tree).any(is_counter_group) {
        counter_dump::parse(tree, cx);
    } else {
        return false;
    }
    true
}

fn why_no_counters(tree: &Value) -> Option<&'static str> {
    let describes = |counters: &Value| counters["reply_latency"]["description"].is_string();
    Some(if tree[0]["entity"].is_object() {
        "an MDS's list of sessions holds no latencies; save `ceph fs perf stats`"
    } else if tree["ops"].is_array() {
        "an MDS's list of operations holds no counters; save its `perf dump`"
    } else if describes(&tree["mds"]) || describes(&tree["mds"][0]["counters"]) {
        "it is the schema of an MDS's counters; save its `perf dump`"
    } else if tree["osd"]["op_latency"].is_object() || tree["paxos"].is_object() {
        "it is the `perf dump` of an OSD or a monitor; save that of an MDS"
    } else {
        return None;
    })
}

/// The fields of a JSON object. Any other value has none.
fn fields(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    (object.as_object().into_iter().flatten()).map(|(name, value)| (name.as_str(), value))
}

/// The items of a JSON array. Any other value has none.
fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// The number and the bytes of a client's reads or writes.
fn io_sizes(kind: &str, count: Option<u64>, sum: Option<u64>) -> Counter {
    Counter::summed(&format!("{kind}_io_sizes"), Counter::BYTES, count, sum)
}

fn latency(kind: &str, count: Option<u64>, sum: Option<u64>) -> Counter {
    Counter::summed(&format!("{kind}_latency"), Counter::NS, count, sum)
}

fn hit_rate(name: &str, hits: u64, misses: u64) -> Counter {
    Counter::summed(name, Counter::RATIO, hits.checked_add(misses), Some(hits))
}
