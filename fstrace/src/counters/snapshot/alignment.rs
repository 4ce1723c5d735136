//! Takes the blocks of two snapshots, and renames the older ones to match their newer counterparts.
//! The same counters can be named differently, as names may come from the files that held them.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::counters::input::{Input, is_like_host};
use crate::counters::{Block, INPUT, PART, RuleSet, rules::NameScope};
use crate::model::{Labels, Subject, Text};

/// Renames the subjects in `old`. Returns a warning if any pairing is a guess.
pub fn align(old: &mut [Block], new: &[Block], rules: RuleSet) -> Option<String> {
    let warning = align_inputs(old, new, rules);
    align_hosts(old, new, |_| None);
    align_hosts(old, new, |block| block.subject.target.clone());
    warning
}

/// Whether the block's host was only taken from the name of its file.
fn has_host_of_file(block: &Block) -> bool {
    block.details.get(INPUT).is_some()
}

/// The name of the block's input, which is set only if another input had the same subject.
fn name_of(block: &Block) -> Option<&str> {
    (block.subject.labels.get(INPUT)).or(block.details.get(INPUT))
}

fn part_of(block: &Block) -> usize {
    let part = block.subject.labels.get(PART);
    part.and_then(|it| it.parse().ok()).unwrap_or(1)
}

fn stated_host(block: &Block) -> Option<&str> {
    (block.subject.host.as_deref()).filter(|_| !has_host_of_file(block))
}

fn is_place(label: &(&str, &str)) -> bool {
    [INPUT, PART].contains(&label.0)
}

/// Where the block came from, for a warning.
fn described(block: &Block) -> String {
    let name = (name_of(block).or(stated_host(block)).map(String::from))
        .or_else(|| block.input.as_ref().map(Input::to_string));
    let name = name.unwrap_or_else(|| "this node".into());
    match part_of(block) {
        1 => name,
        part => format!("part {part} of {name}"),
    }
}

/// The inputs' names, in the order they came.
fn names(blocks: &[Block]) -> Vec<&str> {
    let mut seen = HashSet::new();
    let names = blocks.iter().filter_map(name_of);
    names.filter(|it| seen.insert(*it)).collect()
}

/// Groups the blocks that differ only in host, input and part, old side first. Per-job blocks are
/// left out, as they are renamed with their table.
fn namesakes(sides: [&[Block]; 2]) -> BTreeMap<Subject, [Vec<&Block>; 2]> {
    let mut groups = BTreeMap::<_, [Vec<_>; 2]>::new();
    for (side, blocks) in sides.into_iter().enumerate() {
        let mut seen = HashSet::new();
        let tables = blocks.iter().filter(|it| it.subject.job_table().is_none());
        for block in tables.filter(|it| seen.insert(&it.subject)) {
            let key = Subject {
                host: None,
                labels: block.subject.labels.without(&[INPUT, PART]),
                ..block.subject.clone()
            };
            groups.entry(key).or_default()[side].push(block);
        }
    }
    groups
}

/// An old block and the new one that it stands for.
struct BlockPair<'a> {
    old: &'a Block,
    new: &'a Block,
    is_guess: bool,
}

/// Pairs blocks by the files that they came from. Each snapshot was named on its own, so the same
/// file may show as a host, as the label `input` or `part`, or not at all.
fn align_inputs(old: &mut [Block], new: &[Block], rules: RuleSet) -> Option<String> {
    let (then, now) = (names(old), names(new));
    let mut in_order: HashMap<_, _> = then.iter().copied().zip(now.iter().copied()).collect();
    if then.len() != now.len() || now.iter().any(|name| in_order.contains_key(name)) {
        in_order.clear();
    }
    let (mut renamed, mut guess) = (HashMap::new(), None);
    for (subject, [then, now]) in namesakes([old, new]) {
        let is_clusterwide =
            |input: &Input| rules.of(&subject.source).scope(&subject, input) == NameScope::Cluster;
        for BlockPair { old, new, is_guess } in pairs(&then, &now, &in_order, &is_clusterwide) {
            if is_guess {
                guess.get_or_insert_with(|| (described(new), described(old)));
            }
            if old.subject != new.subject {
                renamed.insert(old.subject.clone(), new.subject.clone());
            }
        }
    }
    for Block { subject, .. } in old.iter_mut().filter(|_| !renamed.is_empty()) {
        let table = subject.job_table();
        if let Some(new) = renamed.get(table.as_ref().unwrap_or(subject)) {
            let own = subject.labels.iter().filter(|it| !is_place(it));
            let labels = Labels::from_iter(own.chain(new.labels.iter().filter(is_place)));
            subject.labels = match labels == new.labels {
                true => new.labels.clone(),
                false => labels,
            };
            subject.host.clone_from(&new.host);
        }
    }
    guess.map(|(new, old)| {
        format!(
            "only their files tell some counters apart, so those are paired in order, such as \
             {new} with {old}"
        )
    })
}

/// Pairs the old and new blocks of one group of [`namesakes`]. `in_order` maps each old input's
/// name to a new one, and is empty unless the sides have as many names and none in common.
fn pairs<'a>(
    then: &[&'a Block],
    now: &[&'a Block],
    in_order: &HashMap<&str, &str>,
    is_clusterwide: &dyn Fn(&Input) -> bool,
) -> Vec<BlockPair<'a>> {
    let mut pairs = Vec::new();
    let same: HashMap<_, _> = now.iter().map(|it| (&it.subject, *it)).collect();
    let mut left = Vec::new();
    for &old in then {
        match same.get(&old.subject) {
            Some(&new) => {
                let is_guess = are_in_files_of_two_hosts(old, new, is_clusterwide);
                pairs.push(BlockPair { old, new, is_guess });
            }
            None => left.push(old),
        }
    }
    let is_named = |side: &[&Block]| side.iter().any(|it| name_of(it).is_some());
    if !is_named(then) && !is_named(now) {
        return pairs;
    }
    let taken: HashSet<_> = pairs.iter().map(|it| &it.new.subject).collect();
    let mut free = now.to_vec();
    free.retain(|it| !taken.contains(&it.subject));
    for old in left {
        let renamed = name_of(old).and_then(|name| in_order.get(name).copied());
        let fits = |new: &&Block| {
            let is_same =
                renamed.map_or_else(|| is_same_input(old, new), |it| name_of(new) == Some(it));
            is_same && part_of(old) == part_of(new) && !state_two_hosts(old, new)
        };
        if let Some(at) = free.iter().position(fits) {
            let (new, is_guess) = (free.remove(at), renamed.is_some());
            pairs.push(BlockPair { old, new, is_guess });
        }
    }
    if !pairs.is_empty() {
        return pairs;
    }
    let guess = |old, new| BlockPair {
        old,
        new,
        is_guess: true,
    };
    if let (&[old], &[new]) = (then, now)
        && [old, new].iter().all(|it| is_clusterwide(&named_input(it)))
    {
        // A target is the same in whichever file it stands.
        let is_guess = are_two_hosts(old, new);
        pairs.push(BlockPair { old, new, is_guess });
    } else if !is_named(then) {
        pairs.extend(
            by_part(then, now)
                .into_iter()
                .map(|(old, new)| guess(old, new)),
        );
    } else if !is_named(now) {
        pairs.extend(
            by_part(now, then)
                .into_iter()
                .map(|(new, old)| guess(old, new)),
        );
    }
    pairs.retain(|it| !state_two_hosts(it.old, it.new));
    pairs
}

/// Pairs blocks without input names with blocks that have them, by their `part` numbers.
fn by_part<'a>(nameless: &[&'a Block], named: &[&'a Block]) -> Vec<(&'a Block, &'a Block)> {
    let is_one_host = |first: &&&Block| {
        nameless
            .iter()
            .all(|it| it.subject.host == first.subject.host)
    };
    let Some(&first) = nameless.first().filter(is_one_host) else {
        return Vec::new();
    };
    if nameless.iter().all(|it| part_of(it) == 1) {
        // A copy of a node's tree stands for that node, rather than the files saved inside it.
        let holds_all = |tree: &&&Block| {
            let holds = |it: &&Block| {
                (tree.input.as_ref().zip(it.input.as_ref()))
                    .is_some_and(|(a, b)| a.holds(b) && (a != b || it.subject == tree.subject))
            };
            named.iter().all(holds)
        };
        let other = named.iter().find(holds_all);
        let other = other.filter(|it| !are_two_hosts(first, it));
        return Vec::from_iter(other.map(|it| (first, *it)));
    }
    let found = |it: &&'a Block| Some((*it, *named.get(part_of(it).checked_sub(1)?)?));
    nameless.iter().filter_map(found).collect()
}

fn named_input(block: &Block) -> Input {
    let input = block.input.clone().unwrap_or_default();
    input.join(name_of(block).unwrap_or_default())
}

fn is_same_input(a: &Block, b: &Block) -> bool {
    let answers = |block: &Block, name: &str| match stated_host(block) {
        Some(host) => host == name || host.split('.').next() == Some(name),
        None => block.input.as_ref().is_some_and(|it| it.answers_to(name)),
    };
    match (name_of(a), name_of(b)) {
        (Some(a), Some(b)) => a == b,
        (Some(name), None) => answers(b, name),
        (None, Some(name)) => answers(a, name),
        (None, None) => false,
    }
}

fn state_two_hosts(a: &Block, b: &Block) -> bool {
    (stated_host(a).zip(stated_host(b))).is_some_and(|(a, b)| a != b)
}

/// Whether two blocks that no name has paired each have a host, or a file named like one.
fn are_two_hosts(a: &Block, b: &Block) -> bool {
    let has_host = |it: &Block| {
        it.subject.host.is_some() || it.input.as_ref().is_some_and(Input::is_named_like_host)
    };
    (has_host_of_file(a) || has_host_of_file(b)) && has_host(a) && has_host(b)
}

/// Whether two blocks of one subject may be of different hosts, going by their files. True of
/// `monday/oss1` and `tuesday/oss2`, when each is alone on its side. But `run1` and `run2` in one
/// folder are two readings.
fn are_in_files_of_two_hosts(
    a: &Block,
    b: &Block,
    is_clusterwide: &dyn Fn(&Input) -> bool,
) -> bool {
    let is_bare = a.subject.host.is_none() && name_of(a).is_none();
    let (true, Some(one), Some(other)) = (is_bare, &a.input, &b.input) else {
        return false;
    };
    let names = Input::distinct_names(&[one, other]);
    let hosts = names.iter().filter_map(|it| Some(it.rsplit_once('/')?.1));
    !is_clusterwide(one) && hosts.filter(|it| is_like_host(it)).count() == 2
}

/// A saved file seldom names its host, whereas a live reading does. So blocks are grouped by source
/// and by `within`, and where a group has one host on one side and none on the other, the old
/// blocks take the new side's.
fn align_hosts(old: &mut [Block], new: &[Block], within: impl Fn(&Block) -> Option<Text>) {
    let key = |block: &Block| (block.subject.source.clone(), within(block));
    let hosts = |blocks: &[Block]| {
        let mut hosts = HashMap::<_, HashSet<_>>::new();
        for block in blocks {
            let host = block.subject.host.clone();
            hosts.entry(key(block)).or_default().insert(host);
        }
        hosts.retain(|_, hosts| hosts.len() == 1);
        // Hosts that were taken from file names are paired already, or are known to differ.
        for block in blocks.iter().filter(|it| has_host_of_file(it)) {
            hosts.remove(&key(block));
        }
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
