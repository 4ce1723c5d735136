//! Takes a series' buckets, and drops those that overlap. Two queries may cover the same time in
//! buckets of different lengths, which must not count twice.

use std::collections::BTreeMap;

use super::series::SeriesBucket;

fn length(bucket: &SeriesBucket) -> u64 {
    bucket.length_ns.map_or(1, u64::from).min(bucket.end_ns)
}

fn start_ns(bucket: &SeriesBucket) -> u64 {
    bucket.end_ns - length(bucket)
}

/// Leaves only one bucket for each moment, and returns whether any of a known length was dropped.
/// Shorter buckets are preferred, unless a longer one covers more time than they do together.
pub fn count_once(buckets: &mut Vec<SeriesBucket>) -> bool {
    if (buckets.windows(2)).all(|pair| pair[0].length_ns == pair[1].length_ns) {
        return false;
    }
    let with_length = |all: &[SeriesBucket]| all.iter().filter(|it| it.length_ns.is_some()).count();
    let before = with_length(buckets);
    buckets.sort_by_key(|it| (it.number.is_none(), it.length_ns.is_none(), length(it)));
    let mut by_end = BTreeMap::<u64, SeriesBucket>::new();
    for bucket in buckets.drain(..) {
        let later = by_end.range(start_ns(&bucket).saturating_add(1)..);
        let rivals = later.map(|(_, it)| *it);
        let rivals: Vec<_> = rivals
            .take_while(|it| start_ns(it) < bucket.end_ns)
            .collect();
        let tells_more = bucket.number.is_some()
            && bucket.length_ns.is_some()
            && rivals.iter().map(length).sum::<u64>() < length(&bucket);
        if rivals.is_empty() || tells_more {
            for rival in rivals {
                by_end.remove(&rival.end_ns);
            }
            by_end.insert(bucket.end_ns, bucket);
        }
    }
    buckets.extend(by_end.into_values());
    with_length(buckets) < before
}
