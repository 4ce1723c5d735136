//! Gives older counters the names that the same ones have in a newer snapshot.

use std::collections::{HashMap, HashSet};

use super::{Block, INPUT};
use crate::model::Text;

/// Warns where the pairs are a guess.
pub fn align(old: &mut [Block], new: &[Block]) -> Option<String> {
    let warning = align_inputs(old, new);
    align_hosts(old, new, |_| None);
    align_hosts(old, new, |block| block.subject.target.clone());
    warning
}

fn input_of(block: &Block) -> Option<&str> {
    (block.subject.labels.get(INPUT)).or(block.details.get(INPUT))
}

/// In the order they came.
fn inputs(blocks: &[Block]) -> Vec<Text> {
    let mut seen = HashSet::new();
    let names = blocks.iter().filter_map(input_of);
    names
        .filter(|it| seen.insert(*it))
        .map(Text::from)
        .collect()
}

/// Counters that are named after their files are paired in order, where no file has the same name
/// on both sides.
fn align_inputs(old: &mut [Block], new: &[Block]) -> Option<String> {
    let (then, now) = (inputs(old), inputs(new));
    let renamed: HashMap<_, _> = then.iter().map(Text::as_str).zip(&now).collect();
    if then.len() != now.len() || now.iter().any(|name| renamed.contains_key(name.as_str())) {
        return None;
    }
    let are_hosts = new.iter().any(|block| block.details.get(INPUT).is_some());
    for block in old {
        let Some(name) = input_of(block).and_then(|name| renamed.get(name)) else {
            continue;
        };
        let subject = &mut block.subject;
        subject.labels = subject.labels.iter().filter(|it| it.0 != INPUT).collect();
        subject.host.take_if(|_| block.details.get(INPUT).is_some());
        match are_hosts {
            true => subject.host = Some(Text::clone(name)),
            false => subject.labels.set(INPUT, name),
        }
    }
    Some(format!(
        "only their files tell some counters apart, so those are paired in order, such as {} \
         with {}",
        now.first()?,
        then.first()?
    ))
}

/// A saved file seldom names its host, whereas a live reading does. So where a source, or what
/// `within` tells apart in it, has one host on one side and none on the other, they are the same.
fn align_hosts(old: &mut [Block], new: &[Block], within: impl Fn(&Block) -> Option<Text>) {
    let key = |block: &Block| (block.subject.source.clone(), within(block));
    let hosts = |blocks: &[Block]| {
        let mut hosts = HashMap::<_, HashSet<_>>::new();
        for block in blocks {
            let host = block.subject.host.clone();
            hosts.entry(key(block)).or_default().insert(host);
        }
        hosts.retain(|_, hosts| hosts.len() == 1);
        hosts
    };
    let (then, now) = (hosts(old), hosts(new));
    for block in old {
        let key = key(block);
        let host = now.get(&key).and_then(|hosts| hosts.iter().next());
        if let Some(host) = host.filter(|_| then.contains_key(&key))
            && host.is_some() != block.subject.host.is_some()
        {
            block.subject.host.clone_from(host);
        }
    }
}
