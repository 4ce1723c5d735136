//! Tells the probes which processes are in one job, so that their requests can share cells.
//!
//! Many ranks that each use many servers would fill the cells, though their rows are by job anyway.
//! So once a generation has used its quota of processes' own cells, the probes count further
//! requests under the id that they find here.

use std::collections::{HashMap, HashSet};

use fstrace_common::identity::owner;

use crate::kernel::HashTable;
use crate::model::Owner;
use crate::trace::identity::JobIdentity;

#[derive(Default)]
pub struct JobCells {
    /// What the probes' table holds: a job's id for each process's.
    of_process: HashMap<u64, u64>,
    ids: HashMap<JobIdentity, u64>,
    jobs: HashMap<u64, Owner>,
    /// Jobs whose last process had gone at the last sweep. Cells under their ids may still have
    /// been waiting then.
    ended: HashMap<u64, Owner>,
    next_number: u32,
    were_used: bool,
}

/// Why a process is to be given its job's id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// It has begun to use a file system. Such processes get only half of the table, as a storm of
    /// short ones must leave room for those that last.
    Announced,
    MadeRequests,
}

impl JobCells {
    pub fn has(&self, process: u64) -> bool {
        self.of_process.contains_key(&process)
    }

    /// A process that finds no room in `table` goes on with cells of its own.
    pub fn add(
        &mut self,
        process: u64,
        described: &Owner,
        occasion: Occasion,
        table: &mut HashTable<u64, u64>,
    ) {
        let room = match occasion {
            Occasion::Announced => table.capacity() / 2,
            Occasion::MadeRequests => table.capacity(),
        };
        if self.of_process.len() >= room {
            return;
        }
        let job = *self
            .ids
            .entry(JobIdentity::of(described))
            .or_insert_with(|| {
                self.next_number = self.next_number.wrapping_add(1);
                let id = owner::of_job(self.next_number);
                self.jobs.insert(id, described.whole_job());
                id
            });
        if table.set(process, job).is_ok() {
            self.of_process.insert(process, job);
        }
    }

    /// The job that a cell's owner stands for, unless that is no job's id.
    pub fn job(&self, id: u64) -> Option<&Owner> {
        self.jobs.get(&id).or_else(|| self.ended.get(&id))
    }

    /// Logs the first cell whose `owner` is a job.
    pub fn note_use(&mut self, owner: u64) {
        if !self.were_used && self.job(owner).is_some() {
            self.were_used = true;
            log::info!("processes' requests are so many that they share their job's cells");
        }
    }

    /// Forgets the processes that have gone. The cells must be drained between two sweeps.
    pub fn sweep(&mut self, is_known: impl Fn(u64) -> bool, table: &mut HashTable<u64, u64>) {
        for (process, _) in self.of_process.extract_if(|process, _| !is_known(*process)) {
            table.remove(&process);
        }
        let in_use: HashSet<_> = self.of_process.values().collect();
        self.ids.retain(|_, id| in_use.contains(id));
        self.ended = self.jobs.extract_if(|id, _| !in_use.contains(id)).collect();
    }
}

#[cfg(test)]
mod tests;
