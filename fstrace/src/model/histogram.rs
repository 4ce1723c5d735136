//! Latency histograms in the probes' buckets: how they merge without loss, and their quantiles.

use fstrace_common::bucket;

use serde::{Deserialize, Serialize};

use super::grow;

/// The most buckets that are kept as a list. A list saves memory, as a report may have a row for
/// each of 100,000 short processes, most with few buckets.
const FEW: usize = 24;

/// One of the buckets of [`fstrace_common::bucket`], written as `[low_ns, count]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 2]", into = "[u64; 2]")]
pub struct Bucket {
    pub low_ns: u64,
    pub count: u64,
}

impl From<[u64; 2]> for Bucket {
    fn from([low_ns, count]: [u64; 2]) -> Self {
        Self { low_ns, count }
    }
}

impl From<Bucket> for [u64; 2] {
    fn from(bucket: Bucket) -> Self {
        [bucket.low_ns, bucket.count]
    }
}

impl Bucket {
    /// Its place among all buckets.
    pub fn index(self) -> u32 {
        bucket::index(self.low_ns)
    }

    /// The greatest value that the bucket counts.
    pub fn high_ns(self) -> u64 {
        bucket::high(bucket::index(self.low_ns))
    }

    /// Merges this bucket into `buckets`, which stay in rising order and hold no empty one.
    pub fn add_to(self, buckets: &mut Vec<Self>) {
        let low_ns = bucket::low(bucket::index(self.low_ns));
        match buckets.binary_search_by_key(&low_ns, |bucket| bucket.low_ns) {
            Ok(at) => grow(&mut buckets[at].count, self.count),
            Err(_) if self.count == 0 => {}
            Err(at) => buckets.insert(at, Self { low_ns, ..self }),
        }
    }
}

/// A list of buckets while they are few, and an HdrHistogram from then on.
#[derive(Clone, Debug)]
pub enum Histogram {
    /// In rising order.
    Few(Vec<Bucket>),
    Many(Box<hdrhistogram::Histogram<u64>>),
    /// Each bucket's distance from the one before and its count, in as few bytes as they need.
    Packed(Box<[u8]>),
}

impl Default for Histogram {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl Extend<Bucket> for Histogram {
    fn extend<I: IntoIterator<Item = Bucket>>(&mut self, buckets: I) {
        buckets.into_iter().for_each(|bucket| self.add(bucket));
    }
}

impl Histogram {
    fn add(&mut self, bucket: Bucket) {
        let few = match self {
            Self::Many(many) => return record(many, bucket),
            Self::Few(few) => few,
            Self::Packed(_) => {
                *self = Self::Few(self.buckets());
                return self.add(bucket);
            }
        };
        bucket.add_to(few);
        // One significant digit gives the very buckets that the probes count in. The room is made at
        // once, as growing in steps would take up to twice the memory.
        if let Some(slowest) = few.last().filter(|_| few.len() > FEW)
            && let Ok(mut many) = hdrhistogram::Histogram::new_with_max(slowest.low_ns, 1)
        {
            many.auto(true);
            few.iter().for_each(|bucket| record(&mut many, *bucket));
            *self = Self::Many(Box::new(many));
        }
    }

    /// Takes far less memory until it is added to again.
    pub fn pack(&mut self) {
        let mut last = 0;
        let steps = self.buckets().into_iter().map(|bucket| {
            let before = std::mem::replace(&mut last, bucket.index());
            (last - before, bucket.count)
        });
        if let Ok(packed) = postcard::to_stdvec(&Vec::from_iter(steps)) {
            *self = Self::Packed(packed.into());
        }
    }

    /// The buckets that are not empty, in rising order.
    pub fn buckets(&self) -> Vec<Bucket> {
        match self {
            Self::Few(few) => few.clone(),
            Self::Many(many) => (0..=bucket::index(many.max()))
                .map(bucket::low)
                .map(|low_ns| Bucket {
                    low_ns,
                    count: many.count_at(low_ns),
                })
                .filter(|bucket| bucket.count > 0)
                .collect(),
            Self::Packed(packed) => {
                let steps: Vec<(u32, u64)> = postcard::from_bytes(packed).unwrap_or_default();
                let buckets = steps.into_iter().scan(0, |index, (step, count)| {
                    *index += step;
                    let low_ns = bucket::low(*index);
                    Some(Bucket { low_ns, count })
                });
                buckets.collect()
            }
        }
    }

    /// For each quantile, given in thousandths, the middle of the bucket that holds the nearest
    /// rank.
    pub fn quantiles<const N: usize>(&self, per_mille: [u16; N]) -> [u64; N] {
        let buckets = self.buckets();
        let total: u128 = buckets.iter().map(|bucket| u128::from(bucket.count)).sum();
        // Whole numbers, as a float's 0.07 × 100 would round up to rank 8.
        per_mille.map(|per_mille| {
            let rank = (total * u128::from(per_mille)).div_ceil(1000);
            let mut passed = 0;
            let found = buckets.iter().find(|bucket| {
                passed += u128::from(bucket.count);
                passed >= rank
            });
            found.map_or(0, |bucket| bucket.low_ns.midpoint(bucket.high_ns()))
        })
    }
}

fn record(histogram: &mut hdrhistogram::Histogram<u64>, bucket: Bucket) {
    // The histogram grows to hold any value, so this cannot fail.
    let recorded = histogram.record_n(bucket.low_ns, bucket.count);
    debug_assert!(recorded.is_ok());
}
