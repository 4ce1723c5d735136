//! Takes the calls in flight, and gives gauges of those that have been running for at least --slow.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::table::{SeriesKey, label};
use super::{job_label, key};
use crate::analysis::Catalog;
use crate::model::{InFlight, Layer};

#[derive(Clone, Copy, Default)]
pub struct BlockedGauge {
    pub calls: u64,
    pub oldest_ns: u64,
}

pub type BlockedGauges = BTreeMap<SeriesKey, BlockedGauge>;

#[derive(Default)]
pub struct BlockedMetrics {
    pub by_operation: BlockedGauges,
    pub by_job: BlockedGauges,
    pub by_target: BlockedGauges,
}

impl BlockedMetrics {
    /// In each set, the `most` keys that have waited longest keep a gauge of their own.
    pub fn new(catalog: &Catalog, calls: &[InFlight], slow_ns: u64, most: usize) -> Self {
        let mut all = Self::default();
        for call in calls.iter().filter(|call| call.age_ns >= slow_ns) {
            let origin = catalog.origin(call.owner, call.mount);
            let count = |gauges: &mut BlockedGauges, item| {
                add(gauges, key(call.layer, origin.mount, item), 1, call.age_ns);
            };
            count(&mut all.by_operation, label(call.op.as_str()));
            let is_outside = call.layer == Layer::Wait && call.op.is_outside_calls();
            if call.layer == origin.top_layer() || is_outside {
                count(&mut all.by_job, job_label(origin));
            }
            if let Some(target) = &call.target {
                count(&mut all.by_target, label(target));
            }
        }
        for gauges in [&mut all.by_operation, &mut all.by_job, &mut all.by_target] {
            let mut ranked = Vec::from_iter(std::mem::take(gauges));
            ranked.sort_by_key(|(_, gauge)| Reverse(gauge.oldest_ns));
            for (rank, (own, gauge)) in ranked.into_iter().enumerate() {
                let key = if rank < most {
                    own
                } else {
                    own.rest_of_family()
                };
                add(gauges, key, gauge.calls, gauge.oldest_ns);
            }
        }
        all
    }
}

fn add(gauges: &mut BlockedGauges, key: SeriesKey, calls: u64, oldest_ns: u64) {
    let gauge = gauges.entry(key).or_default();
    gauge.calls += calls;
    gauge.oldest_ns = gauge.oldest_ns.max(oldest_ns);
}
