//! Latency histograms, which merge without loss.

use fstrace_common::bucket;

use crate::model::Bucket;

/// A report may have a row for each of 100,000 short processes, and most have few buckets.
const FEW: usize = 24;

#[derive(Clone, Debug)]
pub enum Histogram {
    /// In rising order.
    Few(Vec<Bucket>),
    Many(Box<hdrhistogram::Histogram<u64>>),
}

impl Default for Histogram {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl Histogram {
    pub fn add(&mut self, Bucket { low_ns, count }: Bucket) {
        let few = match self {
            Self::Many(many) => return record(many, low_ns, count),
            Self::Few(_) if count == 0 => return,
            Self::Few(few) => few,
        };
        let low_ns = bucket::low(bucket::index(low_ns));
        match few.binary_search_by_key(&low_ns, |bucket| bucket.low_ns) {
            Ok(at) => few[at].count = few[at].count.saturating_add(count),
            Err(at) => few.insert(at, Bucket { low_ns, count }),
        }
        // One significant digit gives the very buckets that the probes count in.
        if few.len() > FEW
            && let Ok(mut many) = hdrhistogram::Histogram::new(1)
        {
            few.iter()
                .for_each(|bucket| record(&mut many, bucket.low_ns, bucket.count));
            *self = Self::Many(Box::new(many));
        }
    }

    /// Those that are not empty, in rising order.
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
        }
    }

    /// For each share in thousandths, the middle of the bucket that holds the nearest rank.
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
            found.map_or(0, |bucket| bucket.low_ns.midpoint(high_ns(bucket)))
        })
    }
}

/// The greatest value in `bucket`.
pub fn high_ns(bucket: &Bucket) -> u64 {
    bucket::high(bucket::index(bucket.low_ns))
}

fn record(histogram: &mut hdrhistogram::Histogram<u64>, value: u64, count: u64) {
    // It grows to hold any value, so this cannot fail.
    let recorded = histogram.record_n(value, count);
    debug_assert!(recorded.is_ok());
}
