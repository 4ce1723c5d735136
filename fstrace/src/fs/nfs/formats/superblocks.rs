//! Takes the mounts of one reading, and gives blocks in which nothing is counted twice: one for
//! each superblock, and one for each set of connections that the mounts of a server share.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::entry::MountEntry;
use crate::counters::Block;
use crate::model::{Labels, Subject, Text, sum};
use crate::stats::parse::scan::SECOND_NS;
use crate::units;

pub const EXPORT: &str = "export";
pub const ALSO_AT: &str = "also_at";

/// Below this many events, unrelated mounts may well have the same figures.
const TELLING_EVENTS: u64 = 100;
/// How many earlier mounts of the same server and age a mount is compared with.
const MOST_COMPARED: usize = 1000;

/// Tells a node's superblocks apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SuperblockName {
    pub server: Text,
    pub path: Text,
    /// From 1. Above that where one superblock covers another.
    pub number: usize,
}

impl SuperblockName {
    /// A name that is not yet `taken`, and from now on is.
    pub fn claim(server: &str, path: &str, taken: &mut HashSet<Self>) -> Self {
        let mut name = Self {
            server: server.into(),
            path: path.into(),
            number: 1,
        };
        if taken.contains(&name) {
            name.number = taken.iter().map(|it| it.number).max().unwrap_or(1) + 1;
        }
        taken.insert(name.clone());
        name
    }
}

pub struct NfsSuperblock {
    pub name: SuperblockName,
    /// The first place where it is mounted.
    pub entry: MountEntry,
    pub other_paths: Vec<Text>,
}

/// For a saved file, which does not say which mounts have one superblock.
pub fn by_likeness(entries: Vec<MountEntry>) -> Vec<NfsSuperblock> {
    let mut found = Vec::<NfsSuperblock>::new();
    let (mut taken, mut by_age) = (HashSet::new(), HashMap::<_, Vec<usize>>::new());
    for entry in entries {
        // The clock may tick while the file is read.
        let ages = [
            entry.age_seconds,
            entry.age_seconds.and_then(|it| it.checked_sub(1)),
        ];
        let peers = ages.iter().flatten().filter_map(|age| by_age.get(age));
        let mut peers = peers.flatten().copied().take(MOST_COMPARED);
        if let Some(first) = peers.find(|at| is_repeat(&found[*at].entry, &entry)) {
            found[first].other_paths.push(entry.path);
            continue;
        }
        if let Some(age) = entry.age_seconds {
            by_age.entry(age).or_default().push(found.len());
        }
        found.push(NfsSuperblock {
            name: SuperblockName::claim(entry.server_and_folder().0, &entry.path, &mut taken),
            entry,
            other_paths: Vec::new(),
        });
    }
    found
}

/// Whether `later` shows the superblock of `first`. A busy one counts on between the two.
fn is_repeat(first: &MountEntry, later: &MountEntry) -> bool {
    let [(server, folder), (other_server, other_folder)] =
        [first, later].map(MountEntry::server_and_folder);
    let is_within = |a: &str, b: &str| Path::new(a).starts_with(b);
    let is_nested = is_within(folder, other_folder) || is_within(other_folder, folder);
    let is_used = sum(first.events.iter().copied()) >= TELLING_EVENTS
        || first.bytes.iter().any(|bytes| *bytes > 0);
    let counts = |entry: &MountEntry| {
        let own = entry.procedures.iter().filter(|it| !it.is_shared());
        let requests = own.filter_map(|it| it.columns.first());
        sum(entry.events.iter().chain(requests).copied())
    };
    let procedures = || first.procedures.iter().zip(&later.procedures);
    first.options == later.options
        && (is_nested || is_used)
        && (server == other_server || has_same_connections(first, later))
        && none_fell(&first.events, &later.events)
        && none_fell(&first.bytes, &later.bytes)
        && procedures().all(|(a, b)| a.name != b.name || none_fell(&a.columns, &b.columns))
        && counts(later).saturating_sub(counts(first))
            <= counts(first) / if is_nested { 10 } else { 100 }
}

fn none_fell(before: &[u64], after: &[u64]) -> bool {
    before.iter().zip(after).all(|(a, b)| a <= b)
}

/// Shows that two names stand for one server. Ports alone would not: two servers may get the same.
fn has_same_connections(first: &MountEntry, later: &MountEntry) -> bool {
    let mut pairs = first.transports.iter().zip(&later.transports);
    first.transports.len() == later.transports.len()
        && first.transports.iter().any(|it| it.port != 0)
        && pairs.all(|(a, b)| {
            let has_run_on = b
                .sends
                .checked_sub(a.sends)
                .is_some_and(|more| more <= a.sends / 100);
            (a.port, a.connects) == (b.port, b.connects) && has_run_on
        })
}

/// `origin` has the source and the host.
pub fn blocks(superblocks: Vec<NfsSuperblock>, origin: &Subject) -> Vec<Block> {
    let mut blocks = Vec::from_iter(superblocks.iter().map(|it| it.own_block(origin)));
    let (mut known, mut by_port) = (HashSet::new(), HashMap::<_, Vec<&MountEntry>>::new());
    // A whole entry speaks for its connections before a damaged one does.
    let (whole, partial): (Vec<_>, Vec<_>) = superblocks.iter().partition(|it| !it.is_partial());
    for superblock in whole.into_iter().chain(partial) {
        let (entry, subject) = (&superblock.entry, superblock.shared_subject(origin));
        if !known.insert(subject.clone()) {
            continue;
        }
        let port = entry.transports.first().map(|it| it.port);
        let peers = by_port.entry((port, subject.labels.clone())).or_default();
        let is_alias = |first: &&MountEntry| has_same_connections(first, entry);
        if peers.iter().take(MOST_COMPARED).any(is_alias) {
            continue;
        }
        peers.push(entry);
        blocks.push(Block {
            counters: entry.shared_counters(),
            partial: superblock.is_partial(),
            ..Block::new(subject)
        });
    }
    blocks
}

impl NfsSuperblock {
    fn is_partial(&self) -> bool {
        self.entry.is_damaged || self.entry.is_cut_short
    }

    fn subject(&self, labels: Labels, origin: &Subject) -> Subject {
        Subject {
            target: Some(self.name.server.clone()),
            labels,
            ..origin.clone()
        }
    }

    fn own_block(&self, origin: &Subject) -> Block {
        let Self { name, entry, .. } = self;
        let number = (name.number > 1).then(|| name.number.to_string());
        let labels = Labels::known([
            ("mount", Some(&name.path)),
            ("superblock", number.as_deref()),
            ("version", entry.option("vers")),
        ]);
        let paths = [&entry.path].into_iter().chain(&self.other_paths);
        let others = Vec::from_iter(paths.filter(|path| **path != name.path));
        let others = (!others.is_empty()).then(|| units::listed(&others, 3));
        Block {
            details: Labels::known([(EXPORT, Some(&entry.export)), (ALSO_AT, others.as_deref())]),
            counters: entry.own_counters(),
            length_ns: entry.age_seconds.and_then(|age| age.checked_mul(SECOND_NS)),
            partial: self.is_partial(),
            ..Block::new(self.subject(labels, origin))
        }
    }

    /// The kernel keeps one set of connections for each address, port, version and transport.
    fn shared_subject(&self, origin: &Subject) -> Subject {
        let option = |name| self.entry.option(name);
        let labels = Labels::known([
            ("version", option("vers")),
            ("transport", option("proto")),
            (
                "port",
                option("port").filter(|it| !["0", "2049"].contains(it)),
            ),
            ("xprtsec", option("xprtsec")),
        ]);
        self.subject(labels, origin)
    }
}
