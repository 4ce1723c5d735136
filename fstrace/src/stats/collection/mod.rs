//! Takes the blocks of many texts, and gives one snapshot, in which no counter appears twice and
//! none is dropped without a warning.

mod naming;

use std::collections::HashMap;

use self::naming::InputNames;
use super::memory::MemoryGuard;
use crate::counters::input::Input;
use crate::counters::rules::{NameScope, SubjectRules};
use crate::counters::series::{self, MetricSeries, SeriesSet};
use crate::counters::{Block, RuleSet, Snapshot, could_be_reread};
use crate::model::{Subject, Text};

/// Later warnings are only counted.
const MOST_WARNINGS: usize = 100;

#[derive(Debug, Default)]
pub struct Collection {
    rules: RuleSet,
    pub guard: MemoryGuard,
    entries: Vec<CollectedBlock>,
    index: HashMap<CollectedKey, Occurrences>,
    series: SeriesSet,
    /// Where the next blocks come from.
    provenance: Provenance,
    warnings: Vec<String>,
    warnings_omitted: usize,
    /// How many blocks and series were ever added.
    added: usize,
}

/// Where a block was read. That need not be the host it describes: any Gluster server can report on
/// all bricks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provenance {
    /// See [`Input::node_part`].
    pub input: Input,
    pub host: Option<Text>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CollectedKey {
    subject: Subject,
    time_ns: Option<u64>,
    /// Set only if [`CollectedBlock::is_local`].
    input: Option<Input>,
}

#[derive(Debug)]
struct Occurrences {
    /// The index in `entries` of the first block with this key.
    entry: usize,
    /// How many different things have had this key.
    parts: usize,
}

#[derive(Debug)]
struct CollectedBlock {
    block: Block,
    /// If `block` stands for a table of jobs, its jobs.
    jobs: Vec<Block>,
    provenance: Provenance,
    /// The same subject may stand for something else in another input.
    is_local: bool,
    /// The block's number, from 1, among blocks that nothing else tells apart.
    part: usize,
}

impl Collection {
    pub fn new(rules: RuleSet) -> Self {
        Self {
            rules,
            ..Self::default()
        }
    }

    /// The blocks that follow are from `provenance`.
    pub fn set_provenance(&mut self, provenance: &Provenance) {
        self.provenance.clone_from(provenance);
    }

    pub fn add(&mut self, block: Block) {
        self.add_with_jobs(block, Vec::new());
    }

    pub fn add_series(&mut self, series: MetricSeries) {
        self.added += 1;
        self.series.add(series);
    }

    /// Adds a whole table of jobs: `block` is the table that `jobs` name as theirs.
    pub fn add_with_jobs(&mut self, mut block: Block, jobs: Vec<Block>) {
        self.added += 1;
        // Memory is checked here too, as some parsers give all their blocks at the end of a text.
        if self.guard.take(0).is_err() {
            return;
        }
        block.counters.shrink_to_fit();
        let rules = self.rules.of(&block.subject.source);
        let scope = rules.scope(&block.subject, &self.provenance.input);
        let mut entry = CollectedBlock {
            block,
            jobs,
            provenance: self.provenance.clone(),
            is_local: scope != NameScope::Cluster,
            part: 1,
        };
        let key = CollectedKey {
            subject: entry.block.subject.clone(),
            time_ns: entry.block.time_ns,
            input: entry.is_local.then(|| self.provenance.input.clone()),
        };
        let Occurrences { entry: at, parts } = self.index.entry(key).or_insert(Occurrences {
            entry: self.entries.len(),
            parts: 1,
        });
        let Some(known) = self.entries.get_mut(*at) else {
            return self.entries.push(entry);
        };
        let is_bucket = entry.block.time_ns.is_some();
        if *parts == 1 && are_pieces_of_one(&known.block, &entry.block, rules) {
            return merge(&mut known.block, entry.block);
        }
        let differs = known.block.counters != entry.block.counters
            || known.jobs != entry.jobs
            || known.block.packed_jobs != entry.block.packed_jobs;
        let is_other = match scope {
            NameScope::Unnamed => differs || !is_bucket,
            NameScope::Node => *parts > 1 || !could_be_reread(&known.block, &entry.block),
            NameScope::Cluster => false,
        };
        if is_other {
            *parts += 1;
            entry.part = *parts;
            return self.entries.push(entry);
        }
        // The same counters were read again, so the last reading stands.
        let replaces = (known.block.counters.iter()).any(|known| {
            let again = entry.block.counter(&known.name);
            again.is_some_and(|again| again != known)
        });
        let warning =
            (if is_bucket { replaces } else { differs }).then(|| warn_of_repeat(known, &entry));
        if is_bucket {
            merge(&mut known.block, entry.block);
        } else if entry.block.read_ns >= known.block.read_ns {
            *known = entry;
        }
        warning.into_iter().for_each(|text| self.warn(text));
    }

    pub fn warn(&mut self, text: String) {
        if self.warnings.contains(&text) {
            return;
        }
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.push(text);
        } else {
            self.warnings_omitted += 1;
        }
    }

    pub fn added(&self) -> usize {
        self.added
    }

    /// The blocks are in the order they came, with the buckets of series by time.
    pub fn into_snapshot(mut self) -> (Snapshot, InputNames) {
        drop(self.index);
        if self.warnings_omitted > 0 {
            let omitted = self.warnings_omitted;
            self.warnings.push(format!("and {omitted} more warnings"));
        }
        let naming = naming::name_all(&mut self.entries, self.rules);
        self.entries.sort_by_key(|entry| entry.block.time_ns);
        let count = self.entries.iter().map(|entry| 1 + entry.jobs.len()).sum();
        let mut blocks = Vec::with_capacity(count);
        for mut entry in self.entries {
            entry.block.input = Some(entry.provenance.input);
            blocks.push(entry.block);
            blocks.extend(entry.jobs);
        }
        let series = self.series.finish(&mut self.warnings);
        (
            Snapshot {
                blocks,
                series,
                warnings: self.warnings,
                ..Snapshot::default()
            },
            naming,
        )
    }

    /// For a live reading: the blocks, with one for each bucket of a series, and the warnings.
    pub fn finish(self) -> (Vec<Block>, Vec<String>) {
        let rules = self.rules;
        let (mut snapshot, _) = self.into_snapshot();
        // A live reading is of this node, whatever files it took.
        snapshot.blocks.iter_mut().for_each(|it| it.input = None);
        series::expand(&snapshot.series, &mut snapshot.blocks, rules);
        (snapshot.blocks, snapshot.warnings)
    }
}

fn warn_of_repeat(known: &CollectedBlock, again: &CollectedBlock) -> String {
    let source = &known.block.subject.source;
    let places = match [known, again].map(|entry| &entry.provenance.input) {
        [first, second] if first == second => format!("in {first}"),
        [first, second] => format!("in {first} and {second}"),
    };
    format!(
        "some counters of {source} were given more than once, {places}, and only the last reading \
         is shown; for the difference of two readings, name the older with --since"
    )
}

/// Whether two blocks are parts of one reading, as the files of a client's folder may be.
fn are_pieces_of_one(a: &Block, b: &Block, rules: &SubjectRules) -> bool {
    let timeless = |block: &Block| block.read_ns.is_none() && block.length_ns.is_none();
    timeless(a)
        && timeless(b)
        && (a.subject.target.is_some() || rules.comes_in_pieces)
        && rules.jobs.is_none()
        && b.counters.iter().all(|c| a.counter(&c.name).is_none())
}

/// Merges `block` into `known`, replacing the counters that both have.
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
