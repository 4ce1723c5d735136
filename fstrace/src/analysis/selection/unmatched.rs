//! Finds the values of a [`Filter`] that nothing in a stream of records answers to.

use std::collections::BTreeSet;

use crate::fs::diagnosis::is_id_of_job;
use crate::model::{Filter, Fit, Interval, Op, Operation, Record, Verdict, is_under};
use crate::units;

/// Must see the records before any filter does, so that each value is judged by itself.
#[derive(Default)]
pub struct Unmatched {
    /// The values that are still to be met.
    left: Filter,
    ops: BTreeSet<Op>,
}

impl Unmatched {
    pub fn new(filter: &Filter) -> Self {
        // That no fsync was made is an answer. Only an unknown name may be a misspelling.
        let mut ops = BTreeSet::from_iter(filter.ops.named().iter().cloned());
        ops.retain(|op| Operation::named(op.as_str()).is_none());
        let left = Filter {
            ops: Default::default(),
            layers: Default::default(),
            hosts: Vec::new(),
            ..filter.clone()
        };
        Self { left, ops }
    }

    /// Checks `--host` too, unlike [`Self::new`]: a live command may rightly be given other
    /// nodes' names beside its own.
    pub fn of_captures(filter: &Filter) -> Self {
        let mut unmatched = Self::new(filter);
        unmatched.left.hosts.clone_from(&filter.hosts);
        unmatched
    }

    pub fn learn_host(&mut self, host: &str) {
        let matches = |one: &Filter| one.admits_host(host);
        strike(&mut self.left, |it| &mut it.hosts, matches);
    }

    pub fn learn(&mut self, record: &Record) {
        let left = &mut self.left;
        match record {
            Record::Mount(mount) => {
                left.mounts.retain(|it| Fit::of(mount, it).is_none());
                left.file_systems.retain(|fs| *fs != mount.fs);
            }
            Record::Owner(owner) => {
                let matches = |one: &Filter| one.judge_owner(owner) == Verdict::Yes;
                strike(left, |it| &mut it.pids, matches);
                strike(left, |it| &mut it.jobs, matches);
                strike(left, |it| &mut it.users, matches);
            }
            Record::Interval(interval) => self.learn_interval(interval),
            Record::Probe(_) | Record::Source(_) | Record::Event(_) => {}
        }
    }

    fn learn_interval(&mut self, interval: &Interval) {
        let left = &mut self.left;
        if !(left.targets.is_empty() && self.ops.is_empty()) {
            let ended = interval.rows.iter().map(|row| (&row.op, &row.target));
            let running = interval.in_flight.iter().map(|it| (&it.op, &it.target));
            for (op, target) in ended.chain(running) {
                self.ops.remove(op);
                let matches = |one: &Filter| one.admits_target(target.as_deref());
                strike(left, |it| &mut it.targets, matches);
            }
        }
        let files = interval.rows.iter().flat_map(|row| &row.files);
        let places = files.flat_map(|calls| &calls.place);
        (left.paths).retain(|top| !places.clone().any(|it| is_under(it.path(), top)));
        // On a server there are only counters.
        for sample in interval.stats.iter().flat_map(|reading| &reading.samples) {
            let subject = &sample.subject;
            let matches = |one: &Filter| one.admits_subject(subject);
            strike(left, |it| &mut it.file_systems, matches);
            strike(left, |it| &mut it.targets, matches);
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

/// Removes from one field of `left` each value that `matches`, as a filter of that value alone.
fn strike<T: Clone>(
    left: &mut Filter,
    field: fn(&mut Filter) -> &mut Vec<T>,
    matches: impl Fn(&Filter) -> bool,
) {
    field(left).retain(|value| {
        let mut alone = Filter::default();
        field(&mut alone).push(value.clone());
        !matches(&alone)
    });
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
