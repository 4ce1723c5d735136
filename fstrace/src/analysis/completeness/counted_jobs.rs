//! A node's history holds the calls of its jobs' captures once more. Takes the jobs' intervals first,
//! and leaves in the history's only what those did not tell.

use std::collections::HashMap;

use itertools::Itertools;

use super::node_losses::overlap;
use crate::analysis::{Follower, UnlistedSlowCalls};
use crate::model::{Interval, JobKey, OwnerId, Span, Text};

/// For each run of the service and each of its jobs, the times that have been counted.
#[derive(Default)]
pub struct CountedJobs(HashMap<Text, HashMap<JobKey, Vec<Span>>>);

impl CountedJobs {
    pub fn keep_new(&mut self, stream: &Follower, interval: &mut Interval) {
        let Some(session) = &stream.header.session else {
            return;
        };
        let key = |owner: OwnerId| JobKey::of(stream.catalog.origin(owner, None).owner);
        let span = Span::of(interval);
        if !stream.header.history {
            let jobs = self.0.entry(session.clone()).or_default();
            for job in interval.owners().dedup().filter_map(key).unique() {
                let spans = jobs.entry(job).or_default();
                match spans.last_mut() {
                    Some(last) if last.end_ns.abs_diff(span.start_ns) < span.length_ns() / 10 => {
                        last.end_ns = span.end_ns;
                    }
                    _ => spans.push(span),
                }
            }
        } else if let Some(jobs) = self.0.get(session) {
            let is_new = |owner: OwnerId| {
                let counted = key(owner).and_then(|job| jobs.get(&job));
                !counted.is_some_and(|spans| spans.iter().any(|it| overlap(*it, span)))
            };
            let slow_ns = stream.header.slow_ns;
            UnlistedSlowCalls::of_part(
                interval,
                slow_ns,
                |it| is_new(it.owner),
                |it| is_new(it.owner),
            )
            .write_to(interval);
            interval.rows.retain(|row| is_new(row.owner));
            interval.slow.retain(|call| is_new(call.owner));
            interval.in_flight.retain(|call| is_new(call.owner));
        }
    }
}
