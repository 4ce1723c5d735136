//! The request latencies in an MDS's `perf dump`.

use serde_json::Value;

use crate::counters::Block;
use crate::fs::ceph::counters::CEPH_PERF_DUMP;
use crate::model::Counter;
use crate::stats::parse::{ParseContext, scan};

pub fn is(document: &Value) -> bool {
    document["mds_server"].is_object() || document["mds"]["reply_latency"].is_object()
}

/// `mds` and `server` are the counters of the groups `mds` and `mds_server`.
pub fn parse(mds: &Value, server: &Value, cx: &mut ParseContext) {
    let mut block = Block::new(cx.subject(CEPH_PERF_DUMP));
    block.subject.target.clone_from(&cx.origin.daemon);
    let is_request = |name: &str| name.starts_with("req_") && name.ends_with("_latency");
    let reply = scan::fields(mds).filter(|(name, _)| *name == "reply_latency");
    for (name, figures) in reply.chain(scan::fields(server).filter(|it| is_request(it.0))) {
        let count = figures["avgcount"].as_u64();
        if count.is_none() {
            block.partial = true;
            cx.warn(format_args!("{name} has no count, and is left out"));
        } else if count != Some(0) {
            let sum = figures["sum"].as_f64().and_then(|s| scan::rounded(s * 1e9));
            if sum.is_none() {
                cx.warn(format_args!("{name} has no sum, so its mean is unknown"));
            }
            let counter = Counter::summed(name, Counter::NS, count, sum);
            block.counters.push(counter);
        }
    }
    cx.add(block);
}
