//! Queries of one time may have buckets of different lengths, which must not count twice.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Block, source};
use crate::model::{Subject, Text};

/// One counter's value in one block.
#[derive(Clone, Copy)]
struct Bucket {
    block: usize,
    start_ns: u64,
    end_ns: u64,
    has_length: bool,
    has_value: bool,
}

/// Leaves only one of mmperfmon's buckets for each moment and counter, and tells whether any gave
/// way. Shorter ones are preferred, unless a longer one tells of more time.
pub fn count_once(blocks: &mut Vec<Block>) -> bool {
    let is_bucket = |block: &Block| block.subject.source == source::MMPERFMON;
    let buckets = || blocks.iter().enumerate().filter(|(_, it)| is_bucket(it));
    let lengths: BTreeSet<_> = buckets().map(|(_, it)| it.length_ns).collect();
    if lengths.len() < 2 {
        return false;
    }
    let mut series = HashMap::<(&Subject, &Text), Vec<Bucket>>::new();
    for (index, block) in buckets() {
        let end_ns = block.time_ns.unwrap_or(0);
        for counter in &block.counters {
            let key = (&block.subject, &counter.name);
            series.entry(key).or_default().push(Bucket {
                block: index,
                start_ns: end_ns.saturating_sub(block.length_ns.unwrap_or(1)),
                end_ns,
                has_length: block.length_ns.is_some(),
                has_value: counter.value.is_some(),
            });
        }
    }
    let (mut left_out, mut is_notable) = (HashMap::<usize, HashSet<Text>>::new(), false);
    for ((_, name), buckets) in series {
        for bucket in giving_way(buckets) {
            is_notable |= bucket.has_length;
            let names = left_out.entry(bucket.block).or_default();
            names.insert(name.clone());
        }
    }
    for (index, names) in left_out {
        let counters = &mut blocks[index].counters;
        counters.retain(|it| !names.contains(&it.name));
    }
    blocks.retain(|block| !is_bucket(block) || !block.counters.is_empty());
    is_notable
}

fn giving_way(mut buckets: Vec<Bucket>) -> Vec<Bucket> {
    let length = |it: &Bucket| it.end_ns - it.start_ns;
    buckets.sort_by_key(|it| (!it.has_value, !it.has_length, length(it)));
    let (mut by_end, mut left_out) = (BTreeMap::<u64, Bucket>::new(), Vec::new());
    for bucket in buckets {
        let later = by_end.range(bucket.start_ns.saturating_add(1)..);
        let rivals = later.map(|(_, it)| *it);
        let rivals: Vec<_> = rivals
            .take_while(|it| it.start_ns < bucket.end_ns)
            .collect();
        let tells_more = bucket.has_value
            && bucket.has_length
            && rivals.iter().map(length).sum::<u64>() < length(&bucket);
        if rivals.is_empty() || tells_more {
            left_out.extend(rivals.iter().filter_map(|it| by_end.remove(&it.end_ns)));
            by_end.insert(bucket.end_ns, bucket);
        } else {
            left_out.push(bucket);
        }
    }
    left_out
}
