//! Queries of one time may have buckets of different lengths, which must not count twice.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Block, source};
use crate::model::{Subject, Text};

/// Leaves out each of mmperfmon's buckets that overlaps a shorter one of the same counter, and
/// tells whether there was any. One of unknown length gives way to all.
pub fn keep_finest(blocks: &mut Vec<Block>) -> bool {
    let is_bucket = |block: &Block| block.subject.source == source::MMPERFMON;
    let lengths = blocks
        .iter()
        .filter(|it| is_bucket(it))
        .map(|it| it.length_ns);
    if lengths.collect::<BTreeSet<_>>().len() < 2 {
        return false;
    }
    let mut buckets: Vec<_> = blocks.iter_mut().filter(|it| is_bucket(it)).collect();
    buckets.sort_by_key(|block| block.length_ns.unwrap_or(u64::MAX));
    // The start of each bucket that is kept, by its end.
    let mut kept = HashMap::<(Subject, Text), BTreeMap<u64, u64>>::new();
    let mut any_left_out = false;
    for block in buckets {
        let end = block.time_ns.unwrap_or(0);
        let start = end.saturating_sub(block.length_ns.unwrap_or(1));
        block.counters.retain(|counter| {
            let key = (block.subject.clone(), counter.name.clone());
            let kept = kept.entry(key).or_default();
            let next = kept.range(start.saturating_add(1)..).next();
            let is_free = next.is_none_or(|(_, its_start)| *its_start >= end);
            if is_free {
                kept.insert(end, start);
            }
            any_left_out |= !is_free && block.length_ns.is_some();
            is_free
        });
    }
    blocks.retain(|block| !is_bucket(block) || !block.counters.is_empty());
    any_left_out
}
