//! Takes the exits that the probes tell of, and gives the lives of an interval's processes.

use fstrace_common::identity::Exit;

use super::NodeState;
use crate::kernel::Maps;
use crate::model::{Filter, JobSource, Life, Owner, Verdict};

/// An interval may be long, as when the output hangs.
const MOST_LIVES: usize = 20_000;

#[derive(Default)]
pub struct Lives {
    /// When the probes began to count. What a process did earlier is not known.
    pub since_ns: u64,
    exits: Vec<Exit>,
    /// By the monotonic clock.
    ended: Vec<Life>,
}

impl Lives {
    /// Must come before the owners are collected, so that each exit's owner is among them.
    pub fn collect(&mut self, maps: &mut Maps) {
        self.exits.extend(maps.exits.drain());
    }

    /// Ends the life of each process that is still running.
    pub fn end_all(&mut self, maps: &Maps, time_ns: u64) {
        let processes = maps.processes.entries().into_iter();
        let running = processes.filter(|(_, process)| process.is_followed != 0);
        self.exits.extend(running.map(|(_, process)| Exit {
            owner: process.owner,
            time_ns,
        }));
    }

    /// Takes the exits until `time_ns`, whose processes' calls must all be in rows by now.
    pub fn settle(&mut self, time_ns: u64, filter: &Filter, node: &mut NodeState) {
        // A process that has made no call matters only as a part of a job or a command.
        let is_part = |owner: &Owner| {
            owner.job.is_some() && owner.job_source != Some(JobSource::Lustre)
                || !filter.pids.is_empty() && filter.judge_owner(owner) == Verdict::Yes
        };
        for exit in self.exits.extract_if(.., |exit| exit.time_ns <= time_ns) {
            let owner = node.owners.announced(exit.owner);
            let owner = owner.filter(|it| node.owners.is_recorded(exit.owner) || is_part(it));
            if let Some(born_ns) = owner.and_then(|it| it.born_ns) {
                let start_ns = born_ns.max(self.since_ns);
                self.ended.push(Life {
                    owner: node.owners.probed(exit.owner, &mut node.journal),
                    start_ns,
                    length_ns: exit.time_ns.saturating_sub(start_ns),
                });
            }
        }
        Life::keep_longest(&mut self.ended, MOST_LIVES);
    }

    /// `wall_offset_ns` is how far the wall clock is ahead of the monotonic one.
    pub fn take(&mut self, wall_offset_ns: u64) -> Vec<Life> {
        let mut lives = std::mem::take(&mut self.ended);
        for life in &mut lives {
            life.start_ns = life.start_ns.wrapping_add(wall_offset_ns);
        }
        lives
    }
}
