//! Takes an MDS's `perf dump`, and gives a block of its request latencies.

use serde_json::Value;

use super::fields;
use crate::counters::Block;
use crate::fs::ceph::counters::CEPH_PERF_DUMP;
use crate::model::Counter;
use crate::stats::parse::{ParseContext, scan};

/// `mds` and `server` are the counters of the groups `mds` and `mds_server`.
pub fn parse(mds: &Value, server: &Value, cx: &mut ParseContext) {
    let mut block = Block::new(cx.subject(CEPH_PERF_DUMP));
    block.subject.target.clone_from(&cx.origin.daemon);
    let is_request = |name: &str| name.starts_with("req_") && name.ends_with("_latency");
    let reply = fields(mds).filter(|(name, _)| *name == "reply_latency");
    for (name, figures) in reply.chain(fields(server).filter(|it| is_request(it.0))) {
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
