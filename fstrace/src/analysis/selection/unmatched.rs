//! Finds the values of a [`Filter`] that nothing in a stream of records answers to.

use std::collections::BTreeSet;

use crate::fs::diagnosis::is_id_of_job;
use crate::model::{Filter, Fit, Interval, Op, Operation, Record, Verdict};
use crate::units;

/// It is shown the records before any filter, so each value is judged by itself.
pub struct Unmatched {
    /// The values that are still to be met.
    left: Filter,
    ops: BTreeSet<Op>,
}

impl Unmatched {
    pub fn new(filter: &Filter) -> Self {
        // That no fsync was made is an answer. The names of requests have not been checked.
        let is_known = |op: &&Op| Operation::named(op.as_str()).is_some();
        Self {
            ops: (filter
                .ops
                .named()
                .iter()
                .filter(|op| !is_known(op))
                .cloned())
            .collect(),
            left: Filter {
                ops: Default::default(),
                layers: Default::default(),
                hosts: Vec::new(),
                ..filter.clone()
            },
        }
    }

    /// Checks `--host` too, unlike [`Self::new`]: a live command may rightly be given other
    /// nodes' names beside its own.
    pub fn of_captures(filter: &Filter) -> Self {
        let mut unmatched = Self::new(filter);
        unmatched.left.hosts.clone_from(&filter.hosts);
        unmatched
    }

    pub fn learn_host(&mut self, host: &str) {
        let hosts = &mut self.left.hosts;
        hosts.retain(|wanted| !only(&|it| it.hosts.push(wanted.clone())).admits_host(host));
    }

    pub fn learn(&mut self, record: &Record) {
        let left = &mut self.left;
        match record {
            Record::Mount(mount) => {
                left.mounts.retain(|it| Fit::of(mount, it).is_none());
                left.file_systems.retain(|fs| *fs != mount.fs);
            }
            Record::Owner(owner) => {
                let misses =
                    |fill: &dyn Fn(&mut Filter)| only(fill).judge_owner(owner) != Verdict::Yes;
                left.pids.retain(|pid| misses(&|it| it.pids.push(*pid)));
                left.jobs
                    .retain(|job| misses(&|it| it.jobs.push(job.clone())));
                left.users
                    .retain(|user| misses(&|it| it.users.push(user.clone())));
            }
            Record::Interval(interval) => self.learn_interval(interval),
            Record::Probe(_) | Record::Source(_) | Record::Event(_) => {}
        }
    }

    fn learn_interval(&mut self, interval: &Interval) {
        let left = &mut self.left;
        if !(left.targets.is_empty() && self.ops.is_empty()) {
            let ended = interval.rows.iter().map(|row| (&row.op, &row.target));
            let running = interval
                .in_flight
                .iter()
                .map(|call| (&call.op, &call.target));
            for (op, target) in ended.chain(running) {
                self.ops.remove(op);
                left.targets.retain(|wanted| {
                    !only(&|it| it.targets.push(wanted.clone())).admits_target(target.as_deref())
                });
            }
        }
        // On a server there are only counters.
        for sample in interval.stats.iter().flat_map(|reading| &reading.samples) {
            let subject = &sample.subject;
            let misses = |fill: &dyn Fn(&mut Filter)| !only(fill).admits_subject(subject);
            left.file_systems
                .retain(|fs| misses(&|it| it.file_systems.push(*fs)));
            left.targets
                .retain(|target| misses(&|it| it.targets.push(target.clone())));
            if let Some(id) = &subject.job {
                left.jobs.retain(|job| !is_id_of_job(id, job));
            }
            (self.ops).retain(|op| sample.counters.iter().all(|it| it.name != op.as_str()));
        }
    }

    pub fn warning(&self) -> Option<String> {
        let mut flags = self.left.flags();
        flags.extend(self.ops.iter().map(|op| format!("--op={op}")));
        (!flags.is_empty()).then(|| format!("no call matches {}", units::listed(&flags, 8)))
    }
}

/// A filter of one value.
fn only(fill: &dyn Fn(&mut Filter)) -> Filter {
    let mut filter = Filter::default();
    fill(&mut filter);
    filter
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Choice;
    use crate::model::example::*;
    use crate::model::{Reading, Row, Sample, Subject};

    #[test]
    fn each_value_that_nothing_answers_to_is_named() {
        let texts = |words: &str| words.split(' ').map(Into::into).collect();
        let mut unmatched = Unmatched::new(&Filter {
            pids: vec![1, 9],
            jobs: texts("1001 1002 100"),
            users: texts("user1 1000 user2"),
            mounts: texts("/scratch/a /scrach"),
            file_systems: vec![crate::fs::lustre::LUSTRE, crate::fs::ceph::CEPH],
            ops: Choice::Named(["fsync", "ost_write", "ost_wirte"].map(Op::new).into()),
            targets: texts("OST0001 OST0002 OST0010"),
            ..Filter::default()
        });
        let request = Row {
            target: Some("fs-OST0001".into()),
            ..row(1, "ost_write", &[5])
        };
        let on_server = Sample {
            subject: Subject {
                source: "lustre.job_stats".into(),
                target: Some("fs-OST0002".into()),
                job: Some("1002.dd".into()),
                ..Subject::default()
            },
            ..Sample::default()
        };
        let reading = Reading {
            samples: vec![on_server],
            ..Reading::default()
        };
        for record in [
            Record::Mount(mount(1, crate::fs::lustre::LUSTRE, "/scratch")),
            Record::Owner(process(1, "1001")),
            Record::Interval(Interval {
                stats: vec![reading],
                ..interval(0, vec![request])
            }),
        ] {
            unmatched.learn(&record);
        }
        assert_eq!(
            unmatched.warning().unwrap(),
            "no call matches --pid=9, --job=100, --user=user2, --mount=/scrach, --fs=ceph, \
             --target=OST0010 and --op=ost_wirte"
        );
    }
}
