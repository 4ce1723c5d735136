//! Takes the change of the servers' per-job counters, and gives each job's request and byte rates.

use std::collections::BTreeMap;

use crate::counters::Block;
use crate::fs::counters::rules;
use crate::model::{Counter, Text};

/// The load that one job puts on the servers.
#[derive(Default)]
pub struct JobLoad {
    /// The id that the servers give the job. `None` for requests that they attribute to no job.
    pub job: Option<Text>,
    pub target: Option<Text>,
    pub requests_per_second: f64,
    pub read_per_second: f64,
    pub written_per_second: f64,
    /// Requests a second, by operation.
    pub rates: BTreeMap<Text, f64>,
    timed_requests: u64,
    service_ns: u64,
}

impl JobLoad {
    /// `None` if the servers time no requests.
    pub fn mean_service_ns(&self) -> Option<u64> {
        self.service_ns.checked_div(self.timed_requests)
    }

    /// Adds an entry of a table of jobs that has counted for `seconds`.
    fn add(&mut self, block: &Block, seconds: f64) {
        let rate = |amount: Option<u64>| amount.unwrap_or(0) as f64 / seconds;
        for (op, counter) in rules().of(&block.subject.source).requests(block) {
            self.requests_per_second += rate(counter.count);
            *self.rates.entry(op.into()).or_default() += rate(counter.count);
            if let (Some(Counter::NS), Some(count), Some(sum)) =
                (counter.unit.as_deref(), counter.count, counter.sum)
            {
                self.timed_requests = self.timed_requests.saturating_add(count);
                self.service_ns = self.service_ns.saturating_add(sum);
            }
        }
        let bytes = |name| rate(block.counter(name).and_then(|counter| counter.sum));
        self.read_per_second += bytes("read_bytes");
        self.written_per_second += bytes("write_bytes");
    }
}

/// Whether `source` gives per-job counters, as Lustre's job_stats does.
pub fn lists_jobs(source: &str) -> bool {
    rules().of(source).jobs.is_some()
}

/// The jobs among `blocks`, the one with the most requests a second first.
pub fn job_loads<'a>(blocks: impl Iterator<Item = &'a Block>, per_target: bool) -> Vec<JobLoad> {
    let mut loads = BTreeMap::new();
    for block in blocks.filter(|block| lists_jobs(&block.subject.source)) {
        let (Some(seconds), Some(table)) = (block.seconds(), block.subject.job_table()) else {
            continue;
        };
        let key = (
            block.subject.job.clone(),
            table.target.filter(|_| per_target),
        );
        let new = |(job, target): &(Option<Text>, Option<Text>)| JobLoad {
            job: job.clone(),
            target: target.clone(),
            ..JobLoad::default()
        };
        loads.entry(key).or_insert_with_key(new).add(block, seconds);
    }
    let mut loads: Vec<_> = loads.into_values().collect();
    loads.sort_by(|a, b| b.requests_per_second.total_cmp(&a.requests_per_second));
    loads
}
