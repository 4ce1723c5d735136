//! Takes the per-job blocks of one target, and gives them all, or only the busiest and the sum of
//! the rest, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::{Block, REMAINDER, RuleSet, UNATTRIBUTED, rules::SubjectRules};
use crate::model::{Subject, Text};

/// The list is cut back to the `top` busiest jobs whenever it outgrows `2 * (top + BATCH)`.
const BATCH: usize = 1024;

pub struct JobTable {
    top: Option<usize>,
    rules: &'static SubjectRules,
    /// Each job with its number of requests.
    jobs: Vec<(u64, Block)>,
    /// Positions in `jobs`.
    index: HashMap<EntryName, usize>,
    /// After a ranking, the fewest requests that kept a job in.
    least: Option<u64>,
    rest: Block,
    rest_jobs: u64,
}

/// What tells the entries of one table apart.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum EntryName {
    Job(Text),
    /// The reason why it has no id.
    Unattributed(Text),
}

impl EntryName {
    pub fn of(subject: &Subject) -> Self {
        let why =
            || Self::Unattributed(subject.labels.get(UNATTRIBUTED).unwrap_or_default().into());
        subject.job.clone().map_or_else(why, Self::Job)
    }
}

/// Adds a second entry of one job to the first.
pub(super) fn add_duplicate(known: &mut Block, job: &Block) {
    known.add_all(job);
    known.partial |= job.partial;
    known.read_ns = known.read_ns.max(job.read_ns);
    known.started_ns = known.started_ns.min(job.started_ns);
    known.length_ns =
        (known.read_ns.zip(known.started_ns)).and_then(|(read, started)| read.checked_sub(started));
}

impl JobTable {
    pub fn with_rules(top: Option<usize>, rules: &'static SubjectRules) -> Self {
        Self {
            top,
            rules,
            jobs: Vec::new(),
            index: HashMap::new(),
            least: None,
            rest: Block::default(),
            rest_jobs: 0,
        }
    }

    /// A job that is in the table already is added to its entry, and its id is returned.
    pub fn add(&mut self, mut job: Block) -> Option<Text> {
        let key = EntryName::of(&job.subject);
        let counts = self.rules.requests(&job).filter_map(|(_, it)| it.count);
        let requests = counts.fold(0, u64::saturating_add);
        if let Some(&at) = self.index.get(&key) {
            let (known_requests, known) = &mut self.jobs[at];
            *known_requests = known_requests.saturating_add(requests);
            add_duplicate(known, &job);
            return job.subject.job;
        }
        if self.least.is_some_and(|least| requests <= least) {
            self.leave_out(&job);
            return None;
        }
        self.index.insert(key, self.jobs.len());
        job.counters.shrink_to_fit();
        self.jobs.push((requests, job));
        if let Some(top) = self.top
            && self.jobs.len() / 2 > top.saturating_add(BATCH)
        {
            self.rank(top);
        }
        None
    }

    fn leave_out(&mut self, job: &Block) {
        self.rest.add_all(job);
        self.rest.length_ns = job.length_ns.filter(|_| job.read_ns.is_none());
        self.rest_jobs += 1;
    }

    fn rank(&mut self, top: usize) {
        self.jobs.sort_by_key(|(requests, _)| Reverse(*requests));
        for (_, job) in self.jobs.split_off(top.min(self.jobs.len())) {
            self.leave_out(&job);
        }
        self.least = Some(self.jobs.last().map_or(u64::MAX, |job| job.0));
        let keys = self.jobs.iter().map(|(_, job)| EntryName::of(&job.subject));
        self.index = keys.zip(0..).collect();
    }

    /// The jobs that were kept, and then the sum of the rest, under the table's `subject`.
    pub fn finish(mut self, subject: &Subject) -> Vec<Block> {
        if let Some(top) = self.top {
            self.rank(top);
        }
        let mut jobs: Vec<_> = self.jobs.into_iter().map(|(_, job)| job).collect();
        if self.rest_jobs > 0 {
            self.rest.subject = subject.clone();
            (self.rest.subject.labels).set(REMAINDER, &self.rest_jobs.to_string());
            jobs.push(self.rest);
        }
        jobs
    }
}

/// Keeps the `top` busiest jobs of each target among `blocks`, and sums the rest.
pub fn keep_busiest(blocks: Vec<Block>, top: usize, rules: RuleSet) -> Vec<Block> {
    let (mut tables, mut kept) = (BTreeMap::new(), Vec::new());
    let new_table = |it: &Subject| JobTable::with_rules(Some(top), rules.of(&it.source));
    for block in blocks {
        match block.subject.job_table() {
            Some(table) => _ = tables.entry(table).or_insert_with_key(new_table).add(block),
            None => kept.push(block),
        }
    }
    for (subject, table) in tables {
        kept.extend(table.finish(&subject));
    }
    kept
}
