//! Gathers the blocks of many texts, so that no counter is there twice and none is lost unsaid.

mod naming;
mod scope;

use std::collections::{HashMap, HashSet};

use anyhow::Result;

pub use self::{
    naming::{KEPT_APART, Naming},
    scope::Scope,
};
use super::memory::MemoryGuard;
use crate::counters::input::Input;
use crate::counters::series::{self, Series, SeriesSet};
use crate::counters::{Block, source};
use crate::model::{Subject, Text, Window};

/// Later warnings are only counted.
const MOST_WARNINGS: usize = 100;
/// Nodes that were asked at once answer within this time, and a loop waits longer.
const LEAST_READING_GAP_NS: u64 = 900_000_000;

#[derive(Debug, Default)]
pub struct Collection {
    entries: Vec<Entry>,
    index: HashMap<Key, Known>,
    series: SeriesSet,
    /// Who gave the last block.
    giver: Giver,
    guard: Option<MemoryGuard>,
    warnings: Vec<String>,
    warned: HashSet<String>,
    warnings_omitted: usize,
    /// How many blocks and series were ever added.
    added: usize,
}

/// Where a block was read, which need not be whose it is: any host can tell of all bricks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Giver {
    /// See [`Input::node`].
    pub input: Input,
    pub host: Option<Text>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    subject: Subject,
    time_ns: Option<u64>,
    /// For a subject that may stand for another thing in another input.
    input: Option<Input>,
}

#[derive(Debug)]
struct Known {
    /// The first entry of its key.
    entry: usize,
    parts: usize,
}

#[derive(Debug)]
struct Entry {
    block: Block,
    /// If `block` stands for a job_stats file, its jobs.
    jobs: Vec<Block>,
    giver: Giver,
    /// Its input is part of its key.
    is_local: bool,
    /// Its place, from 1, among those that nothing else tells apart.
    part: usize,
}

/// What a collection holds in the end.
pub struct Contents {
    /// In the order they came, with the buckets of series by time.
    pub blocks: Vec<Block>,
    pub series: Vec<Series>,
    pub warnings: Vec<String>,
    pub naming: Naming,
}

impl Collection {
    /// One that refuses what would not fit in the process's address space.
    pub fn guarded() -> Self {
        Self {
            guard: MemoryGuard::of_process(),
            ..Self::default()
        }
    }

    pub fn before_line(&mut self, line: &[u8]) -> Result<()> {
        (self.guard.as_mut()).map_or(Ok(()), |guard| guard.take(line.len()))
    }

    pub fn ensure_room(&mut self, bytes: usize) -> Result<()> {
        (self.guard.as_mut()).map_or(Ok(()), |guard| guard.ensure_room(bytes as u64))
    }

    /// Fails if something was left out for lack of memory.
    pub fn check_room(&self) -> Result<()> {
        self.guard.as_ref().map_or(Ok(()), MemoryGuard::check)
    }

    /// The blocks that follow are from `giver`.
    pub fn hear(&mut self, giver: &Giver) {
        self.giver.clone_from(giver);
    }

    pub fn add(&mut self, block: Block) {
        self.add_with_jobs(block, Vec::new());
    }

    pub fn add_series(&mut self, series: Series) {
        self.added += 1;
        self.series.add(series);
    }

    /// Adds a whole job_stats file: `block` is the table that `jobs` name as theirs.
    pub fn add_with_jobs(&mut self, mut block: Block, jobs: Vec<Block>) {
        self.added += 1;
        // Some parsers give all their blocks at the end of a text.
        if (self.guard.as_mut()).is_some_and(|guard| guard.take(0).is_err()) {
            return;
        }
        block.counters.shrink_to_fit();
        let scope = Scope::of(&block.subject, &self.giver.input);
        let mut entry = Entry {
            block,
            jobs,
            giver: self.giver.clone(),
            is_local: scope != Scope::Cluster,
            part: 1,
        };
        let key = Key {
            subject: entry.block.subject.clone(),
            time_ns: entry.block.time_ns,
            input: entry.is_local.then(|| self.giver.input.clone()),
        };
        let Known { entry: at, parts } = self.index.entry(key).or_insert(Known {
            entry: self.entries.len(),
            parts: 1,
        });
        let Some(known) = self.entries.get_mut(*at) else {
            return self.entries.push(entry);
        };
        let is_bucket = entry.block.time_ns.is_some();
        if *parts == 1 && complements(&known.block, &entry.block) {
            return merge(&mut known.block, entry.block);
        }
        let differs = known.block.counters != entry.block.counters || known.jobs != entry.jobs;
        let is_other = match scope {
            Scope::Unnamed => differs || !is_bucket,
            Scope::Node => *parts > 1 || !could_be_readings(&known.block, &entry.block),
            Scope::Cluster => false,
        };
        if is_other {
            *parts += 1;
            entry.part = *parts;
            return self.entries.push(entry);
        }
        let replaces = (known.block.counters.iter()).any(|known| {
            let again = entry.block.counter(&known.name);
            again.is_some_and(|again| again != known)
        });
        let warning = (if is_bucket { replaces } else { differs }).then(|| repeated(known, &entry));
        if is_bucket {
            merge(&mut known.block, entry.block);
        } else if entry.block.read_ns >= known.block.read_ns {
            *known = entry;
        }
        warning.into_iter().for_each(|text| self.warn(text));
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

    pub fn into_contents(mut self) -> Contents {
        drop(self.index);
        if self.warnings_omitted > 0 {
            let omitted = self.warnings_omitted;
            self.warnings.push(format!("and {omitted} more warnings"));
        }
        let naming = naming::name_all(&mut self.entries);
        self.entries.sort_by_key(|entry| entry.block.time_ns);
        let count = self.entries.iter().map(|entry| 1 + entry.jobs.len()).sum();
        let mut blocks = Vec::with_capacity(count);
        for mut entry in self.entries {
            entry.block.input = Some(entry.giver.input);
            blocks.push(entry.block);
            blocks.extend(entry.jobs);
        }
        Contents {
            blocks,
            series: self.series.finish(&mut self.warnings),
            warnings: self.warnings,
            naming,
        }
    }

    /// The blocks, with one for each bucket of a series, and the warnings.
    pub fn finish(self) -> (Vec<Block>, Vec<String>) {
        let mut contents = self.into_contents();
        // A live reading is of this node, whatever files it took.
        contents.blocks.iter_mut().for_each(|it| it.input = None);
        series::expand(&contents.series, &mut contents.blocks);
        (contents.blocks, contents.warnings)
    }
}

fn repeated(known: &Entry, again: &Entry) -> String {
    let source = &known.block.subject.source;
    let places = match [known, again].map(|entry| &entry.giver.input) {
        [first, second] if first == second => format!("in {first}"),
        [first, second] => format!("in {first} and {second}"),
    };
    format!(
        "some counters of {source} were given more than once, {places}, and only the last reading \
         is shown; for the difference of two readings, name the older with --since"
    )
}

/// Whether two blocks are parts of one reading, as the files of a Ceph client's folder are.
fn complements(a: &Block, b: &Block) -> bool {
    let timeless = |block: &Block| block.read_ns.is_none() && block.length_ns.is_none();
    let comes_in_pieces = [source::CEPH_DEBUGFS, source::SETTINGS, source::GLUSTER_TOP];
    timeless(a)
        && timeless(b)
        && (a.subject.target.is_some() || comes_in_pieces.contains(&a.subject.source.as_str()))
        && a.subject.source != source::JOB_STATS
        && b.counters.iter().all(|c| a.counter(&c.name).is_none())
}

/// Whether `later`, further down in a text, could be the same counters read again, and not those
/// of another node.
fn could_be_readings(earlier: &Block, later: &Block) -> bool {
    if later.time_ns.is_some() {
        return true;
    }
    let fell = (earlier.counters.iter())
        .any(|then| (later.counter(&then.name)).is_some_and(|now| now.fell_from(then)));
    let ran_on = (earlier.read_ns.zip(later.read_ns))
        .is_none_or(|(then, now)| now.saturating_sub(then) >= LEAST_READING_GAP_NS);
    let same_start = (earlier.started_ns.zip(later.started_ns)).is_none_or(|(then, now)| {
        then.abs_diff(now) <= crate::counters::continuity::START_JITTER_NS
    });
    !fell && ran_on && same_start && later.subject.window != Some(Window::Interval)
}

fn merge(known: &mut Block, block: Block) {
    known.partial |= block.partial;
    known.length_ns = known.length_ns.or(block.length_ns);
    for (name, value) in block.details.iter() {
        known.details.set(name, value);
    }
    for counter in block.counters {
        match known.counters.iter_mut().find(|c| c.name == counter.name) {
            Some(same) => *same = counter,
            None => known.counters.push(counter),
        }
    }
}
