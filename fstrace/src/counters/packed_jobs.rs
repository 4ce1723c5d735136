//! Takes the per-job blocks of one target, and keeps them all in a fifth of their memory, for a
//! listing that needs only one at a time.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::job_table::{EntryName, add_duplicate};
use super::{Block, UNATTRIBUTED};
use crate::model::{Counter, FastMap, Subject, Text};

#[derive(Debug, Default, PartialEq)]
pub struct PackedJobs {
    bytes: Vec<u8>,
    /// Where in `bytes` each job begins.
    starts: Vec<usize>,
    with_counters: u64,
}

/// All that a job has and its table has not.
#[derive(Serialize, Deserialize)]
struct PackedJob<'a> {
    id: Option<&'a str>,
    unattributed: Option<&'a str>,
    length_ns: Option<u64>,
    started_ns: Option<u64>,
    read_ns: Option<u64>,
    partial: bool,
    /// So many [`PackedCounter`]s follow.
    counters: usize,
}

/// A job's counters are exact, and none is a gauge.
#[derive(Serialize, Deserialize)]
struct PackedCounter<'a> {
    name: &'a str,
    unit: Option<&'a str>,
    count: Option<u64>,
    min: Option<u64>,
    max: Option<u64>,
    sum: Option<u64>,
    squares: Option<f64>,
    histogram: Vec<[u64; 2]>,
}

impl PackedJobs {
    /// How many of the jobs have any counter.
    pub fn with_counters(&self) -> u64 {
        self.with_counters
    }

    /// Appends a job to the bytes, and gives its start.
    fn pack(&mut self, job: Block) -> usize {
        let start = self.bytes.len();
        self.append(&PackedJob {
            id: job.subject.job.as_deref(),
            unattributed: job.subject.labels.get(UNATTRIBUTED),
            length_ns: job.length_ns,
            started_ns: job.started_ns,
            read_ns: job.read_ns,
            partial: job.partial,
            counters: job.counters.len(),
        });
        self.with_counters += u64::from(!job.counters.is_empty());
        for counter in job.counters {
            self.append(&PackedCounter {
                name: &counter.name,
                unit: counter.unit.as_deref(),
                count: counter.count,
                min: counter.min,
                max: counter.max,
                sum: counter.sum,
                squares: counter.squares,
                histogram: counter.histogram,
            });
        }
        start
    }

    fn append(&mut self, value: &impl Serialize) {
        let appended = postcard::to_io(value, &mut self.bytes);
        debug_assert!(appended.is_ok(), "a vector takes any bytes");
    }

    fn unpack(&self, start: usize, table: &Block) -> Option<Block> {
        let (job, mut rest): (PackedJob, _) =
            postcard::take_from_bytes(self.bytes.get(start..)?).ok()?;
        let mut counters = Vec::with_capacity(job.counters);
        for _ in 0..job.counters {
            let counter: PackedCounter;
            (counter, rest) = postcard::take_from_bytes(rest).ok()?;
            counters.push(Counter {
                count: counter.count,
                min: counter.min,
                max: counter.max,
                sum: counter.sum,
                squares: counter.squares,
                histogram: counter.histogram,
                ..Counter::new(counter.name, counter.unit)
            });
        }
        let mut subject = Subject {
            job: job.id.map(Text::from),
            ..table.subject.clone()
        };
        if let Some(why) = job.unattributed {
            subject.labels.set(UNATTRIBUTED, why);
        }
        Some(Block {
            details: table.details.clone(),
            counters,
            length_ns: job.length_ns,
            started_ns: job.started_ns,
            read_ns: job.read_ns,
            partial: job.partial,
            ..Block::new(subject)
        })
    }
}

impl Block {
    /// The jobs of [`Block::packed_jobs`], in the order in which they came.
    pub fn unpacked_jobs(&self) -> impl Iterator<Item = Self> {
        (self.packed_jobs.iter())
            .flat_map(|jobs| (jobs.starts.iter()).filter_map(|start| jobs.unpack(*start, self)))
    }
}

#[derive(Default)]
pub struct JobPacker {
    jobs: PackedJobs,
    /// Positions in `jobs.starts`.
    index: FastMap<EntryName, usize>,
    /// The entries that have come again, by position. They are packed anew only at the end.
    repeated: BTreeMap<usize, Block>,
}

impl JobPacker {
    /// A job that is in the table already is added to its entry, and its id is returned.
    pub fn add(&mut self, job: Block) -> Option<Text> {
        let jobs = &mut self.jobs;
        let at = *(self.index.entry(EntryName::of(&job.subject))).or_insert(jobs.starts.len());
        let Some(&start) = jobs.starts.get(at) else {
            let start = jobs.pack(job);
            jobs.starts.push(start);
            return None;
        };
        let known = match self.repeated.entry(at) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let known = jobs.unpack(start, &Block::default())?;
                jobs.with_counters -= u64::from(!known.counters.is_empty());
                place.insert(known)
            }
        };
        add_duplicate(known, &job);
        job.subject.job
    }

    pub fn finish(mut self) -> Arc<PackedJobs> {
        for (at, job) in self.repeated {
            self.jobs.starts[at] = self.jobs.pack(job);
        }
        Arc::new(self.jobs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::counters::job_table::JobTable;
    use crate::fs::counters::rules;

    #[test]
    fn packed_jobs_are_those_of_a_plain_table() {
        let mut table = Block::new(Subject {
            source: "lustre.job_stats".into(),
            target: Some("scratch-OST0001".into()),
            ..Subject::default()
        });
        let job = |id: Option<&str>, why: Option<&str>, count: u64| {
            let mut job = Block::new(table.subject.clone());
            job.subject.job = id.map(Text::from);
            why.inspect(|why| job.subject.labels.set(UNATTRIBUTED, why));
            (job.started_ns, job.read_ns, job.partial) = (Some(count), Some(99), count == 7);
            job.counters.extend((count > 0).then(|| Counter {
                count: Some(count),
                min: Some(1),
                max: Some(u64::MAX),
                squares: Some(0.5),
                histogram: vec![[4096, count]],
                ..Counter::new("write_bytes", Some(Counter::BYTES))
            }));
            job
        };
        let jobs = [
            job(Some("71"), None, 0),
            job(Some("a name of more than 24 bytes, \u{1b}é"), None, 3),
            job(None, Some("unknown"), 5),
            job(None, Some("unknown"), 7),
            job(Some("71"), None, 11),
            job(Some(":0:n1"), Some("no_job"), 0),
        ];
        let mut plain = JobTable::with_rules(None, rules().of(&table.subject.source));
        let mut packer = JobPacker::default();
        for job in jobs {
            assert_eq!(packer.add(job.clone()), plain.add(job));
        }
        let packed = table.packed_jobs.insert(packer.finish());
        assert_eq!(packed.with_counters(), 3);
        let expected = plain.finish(&table.subject);
        assert_eq!(Vec::from_iter(table.unpacked_jobs()), expected);
    }
}
