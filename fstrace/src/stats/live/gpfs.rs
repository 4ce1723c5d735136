//! GPFS's counters, through `mmperfmon`.

use super::{
    collector::{Failure, Found, Node},
    worker::now_ns,
};

/// Queries overlap, so that a slow or failed one loses no bucket.
const BUCKETS: &str = "4";

pub fn query(node: &Node, metrics: &str) -> Result<Found, Failure> {
    let seconds = node.settings.interval.as_secs().max(1).to_string();
    let arguments = [
        "query",
        metrics,
        "--bucket-size",
        &seconds,
        "--number-buckets",
        BUCKETS,
    ];
    let mut found = node.run("mmperfmon", &arguments)?;
    // A bucket that has yet to end is not full. One that ends much later shows a wrong zone.
    let (now_ns, bucket) = (
        now_ns(),
        node.settings.interval.as_nanos().max(1_000_000_000),
    );
    let ends_in = |end_ns: Option<u64>| end_ns?.checked_sub(now_ns).map(u128::from);
    found
        .blocks
        .retain(|block| ends_in(block.time_ns).is_none_or(|ns| ns > bucket));
    Ok(found)
}
