//! The jobs of one target, or only its busiest in bounded memory.

use std::{cmp::Reverse, collections::HashMap};

use super::{Block, REMAINDER, UNATTRIBUTED};
use crate::model::{Subject, Text};

/// Jobs are ranked once so many more than the wanted number have come.
const BATCH: usize = 1024;

/// Counters of job_stats that count the same requests as another, or parts of a request.
const NOT_REQUESTS: [&str; 8] = [
    "read_bytes",
    "write_bytes",
    "samedir_rename",
    "crossdir_rename",
    "parallel_rename_file",
    "parallel_rename_dir",
    "rename_trylocks",
    "prealloc",
];

impl Block {
    /// A job's counters that each count other requests, under the operation's name. Before 2.14,
    /// only `read_bytes` and `write_bytes` count reads and writes.
    pub fn requests(&self) -> impl Iterator<Item = (&str, &crate::model::Counter)> {
        self.counters.iter().filter_map(|counter| {
            let name = counter.name.as_str();
            match name.strip_suffix("_bytes") {
                Some(op @ ("read" | "write")) if self.counter(op).is_none() => Some((op, counter)),
                _ if NOT_REQUESTS.contains(&name) => None,
                _ => Some((name, counter)),
            }
        })
    }

    fn request_count(&self) -> u64 {
        let counts = self.requests().filter_map(|(_, counter)| counter.count);
        counts.fold(0, u64::saturating_add)
    }
}

pub struct JobTable {
    top: Option<usize>,
    /// Each with its number of requests.
    jobs: Vec<(u64, Block)>,
    /// By id, or else by why there is none.
    index: HashMap<Result<Text, Text>, usize>,
    /// After a ranking, the fewest requests that kept a job in.
    least: Option<u64>,
    rest: Block,
    rest_jobs: u64,
}

fn key(subject: &Subject) -> Result<Text, Text> {
    let why = || subject.labels.get(UNATTRIBUTED).unwrap_or_default().into();
    subject.job.clone().ok_or_else(why)
}

impl JobTable {
    pub fn new(top: Option<usize>) -> Self {
        Self {
            top,
            jobs: Vec::new(),
            index: HashMap::new(),
            least: None,
            rest: Block::default(),
            rest_jobs: 0,
        }
    }

    /// Gives the job's id if it was there already, in which case the two are added.
    pub fn add(&mut self, mut job: Block) -> Option<Text> {
        let key = key(&job.subject);
        let requests = job.request_count();
        if let Some(&at) = self.index.get(&key) {
            let (known_requests, known) = &mut self.jobs[at];
            *known_requests = known_requests.saturating_add(requests);
            job.counters.iter().for_each(|counter| known.add(counter));
            known.partial |= job.partial;
            known.read_ns = known.read_ns.max(job.read_ns);
            known.started_ns = known.started_ns.min(job.started_ns);
            known.length_ns = (known.read_ns.zip(known.started_ns))
                .and_then(|(read, started)| read.checked_sub(started));
            return key.ok();
        }
        if self.least.is_some_and(|least| requests <= least) {
            self.leave_out(&job);
            return None;
        }
        self.index.insert(key, self.jobs.len());
        job.counters.shrink_to_fit();
        self.jobs.push((requests, job));
        if let Some(top) = self
            .top
            .filter(|top| self.jobs.len() / 2 > top.saturating_add(BATCH))
        {
            self.rank(top);
        }
        None
    }

    fn leave_out(&mut self, job: &Block) {
        job.counters
            .iter()
            .for_each(|counter| self.rest.add(counter));
        self.rest.length_ns = job.length_ns.filter(|_| job.read_ns.is_none());
        self.rest_jobs += 1;
    }

    fn rank(&mut self, top: usize) {
        self.jobs.sort_by_key(|(requests, _)| Reverse(*requests));
        for (_, job) in self.jobs.split_off(top.min(self.jobs.len())) {
            self.leave_out(&job);
        }
        self.least = Some(self.jobs.last().map_or(u64::MAX, |job| job.0));
        let keys = self.jobs.iter().map(|(_, job)| key(&job.subject));
        self.index = keys.zip(0..).collect();
    }

    /// The jobs of the file that `subject` names, and then the sum of those left out.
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
pub fn keep_top(blocks: Vec<Block>, top: usize) -> Vec<Block> {
    let mut tables = std::collections::BTreeMap::new();
    let mut kept = Vec::new();
    for block in blocks {
        match block.subject.job_table() {
            Some(subject) => {
                let table = tables
                    .entry(subject)
                    .or_insert_with(|| JobTable::new(Some(top)));
                table.add(block);
            }
            None => kept.push(block),
        }
    }
    kept.extend(
        tables
            .into_iter()
            .flat_map(|(subject, table)| table.finish(&subject)),
    );
    kept
}
