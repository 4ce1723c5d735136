//! Gathers the blocks of many texts, so that no counter is there twice.

use std::collections::{HashMap, HashSet};

use super::{Block, overlap, source};
use crate::model::Subject;

/// Later warnings are only counted.
const MOST_WARNINGS: usize = 100;
/// The label that keeps apart blocks which nothing else tells apart.
const PART: &str = "part";

#[derive(Debug, Default)]
pub struct Collection {
    entries: Vec<Entry>,
    index: HashMap<Key, usize>,
    /// How many blocks had each subject that names nothing.
    parts: HashMap<Subject, usize>,
    warnings: Vec<String>,
    warned: HashSet<String>,
    warnings_omitted: usize,
    /// How many blocks were ever added.
    added: usize,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    subject: Subject,
    time_ns: Option<u64>,
    /// Of mmperfmon's buckets, which each query chooses.
    length_ns: Option<u64>,
}

#[derive(Debug)]
struct Entry {
    block: Block,
    /// If `block` stands for a job_stats file, its jobs.
    jobs: Vec<Block>,
}

impl Collection {
    pub fn add(&mut self, block: Block) {
        self.add_with_jobs(block, Vec::new());
    }

    /// Adds a whole job_stats file: `block` is the table that `jobs` name as theirs.
    pub fn add_with_jobs(&mut self, block: Block, jobs: Vec<Block>) {
        self.added += 1;
        let mut entry = Entry { block, jobs };
        let key = Key {
            subject: entry.block.subject.clone(),
            time_ns: entry.block.time_ns,
            length_ns: (entry.block.length_ns)
                .filter(|_| entry.block.subject.source == source::MMPERFMON),
        };
        let Some(&at) = self.index.get(&key) else {
            self.index.insert(key, self.entries.len());
            return self.entries.push(entry);
        };
        let known = &mut self.entries[at];
        if key.time_ns.is_some() || complements(&known.block, &entry.block) {
            return merge(&mut known.block, entry.block);
        }
        if is_anonymous(&key.subject) {
            let parts = self.parts.entry(key.subject).or_insert(1);
            *parts += 1;
            for block in entry.jobs.iter_mut().chain([&mut entry.block]) {
                block.subject.labels.set(PART, &parts.to_string());
            }
            return self.entries.push(entry);
        }
        let differs = known.block.counters != entry.block.counters || known.jobs != entry.jobs;
        if entry.block.read_ns >= known.block.read_ns {
            *known = entry;
        }
        if differs {
            self.warn(format!(
                "some counters of {} were given more than once, and only the last reading is \
                 shown; for the difference of two readings, name the older with --since",
                key.subject.source
            ));
        }
    }

    pub fn warn(&mut self, text: String) {
        if self.warned.contains(&text) {
            return;
        }
        if self.warnings.len() < MOST_WARNINGS {
            self.warned.insert(text.clone());
            self.warnings.push(text);
        } else {
            self.warnings_omitted += 1;
        }
    }

    pub fn added(&self) -> usize {
        self.added
    }

    /// The blocks in the order they came, with the buckets of series by time, and the warnings.
    pub fn finish(mut self) -> (Vec<Block>, Vec<String>) {
        if self.warnings_omitted > 0 {
            let omitted = self.warnings_omitted;
            self.warnings.push(format!("and {omitted} more warnings"));
        }
        self.entries.sort_by_key(|entry| entry.block.time_ns);
        let entries = self.entries.into_iter();
        let blocks = entries.flat_map(|entry| [entry.block].into_iter().chain(entry.jobs));
        let mut blocks = blocks.collect();
        if overlap::count_once(&mut blocks) {
            let text = "some files tell of the same time in buckets of different lengths; where \
                        they overlap, only one of them counts";
            self.warnings.push(text.to_owned());
        }
        (blocks, self.warnings)
    }
}

/// Whether two blocks are parts of one reading, as the files of a Ceph client's folder are.
fn complements(a: &Block, b: &Block) -> bool {
    let timeless = |block: &Block| block.read_ns.is_none() && block.length_ns.is_none();
    timeless(a)
        && timeless(b)
        && a.subject.source != source::JOB_STATS
        && b.counters.iter().all(|c| a.counter(&c.name).is_none())
}

/// Whether equal subjects may well be different things, as with two files that name no target.
fn is_anonymous(subject: &Subject) -> bool {
    let is_node_wide = [source::SETTINGS, source::LNET].contains(&subject.source.as_str());
    (subject.target.is_none() && !is_node_wide) || subject.source == source::GLUSTER_TOP
}

fn merge(known: &mut Block, block: Block) {
    known.partial |= block.partial;
    known.length_ns = known.length_ns.or(block.length_ns);
    for (name, value) in block.details.iter() {
        known.details.set(name, value);
    }
    for counter in block.counters {
        match known.counters.iter_mut().find(|c| c.name == counter.name) {
            Some(same) if counter.value.is_some() => *same = counter,
            Some(_) => {}
            None => known.counters.push(counter),
        }
    }
}
