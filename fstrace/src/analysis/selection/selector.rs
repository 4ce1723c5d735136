//! The stage of a stream of records that applies a [`Filter`].

use std::collections::BTreeMap;

use crate::analysis::{ChosenMounts, UnlistedSlowCalls};
use crate::fs::diagnosis::is_id_of_job;
use crate::model::{
    FastMap, Filter, Interval, Layer, MountId, Op, Owner, OwnerId, Place, Reading, Record, Row,
    SlowCall, Subject, Text, Verdict, grow, parent, sum,
};
use crate::room;

/// Keeps every layer unless the filter names some. The host is for the caller to check.
#[derive(Default)]
pub struct Selector {
    filter: Filter,
    slow_ns: u64,
    keeps_all_counters: bool,
    owners: FastMap<OwnerId, JudgedOwner>,
    /// Owners whose user has no name yet, and so may be a wanted one.
    nameless: BTreeMap<OwnerId, Owner>,
    mounts: ChosenMounts,
}

struct JudgedOwner {
    verdict: Verdict,
    passed_on: bool,
}

impl Selector {
    /// `slow_ns` is the session's threshold for slow calls.
    pub fn new(filter: Filter, slow_ns: u64) -> Self {
        Self {
            filter,
            slow_ns,
            ..Self::default()
        }
    }

    /// For a report, which picks a job's counters itself once it has met all of the job's processes.
    pub fn keeping_all_counters(self) -> Self {
        Self {
            keeps_all_counters: true,
            ..self
        }
    }

    /// An interval always passes, if need be empty, as its time and losses still count.
    pub fn apply(&mut self, mut record: Record) -> Vec<Record> {
        let mut passed = Vec::new();
        if !matches!(record, Record::Mount(_)) {
            passed.extend(self.mounts.settle().into_iter().map(Record::Mount));
        }
        let keep = match &mut record {
            Record::Mount(mount) => self.mounts.offer(&self.filter, mount),
            Record::Owner(owner) => {
                let mut waiting = self.learn_name(owner);
                waiting.retain(|other| self.judge(other));
                passed.extend(waiting.into_iter().map(Record::Owner));
                self.judge(owner)
            }
            Record::Probe(probe) => {
                self.filter.admits_file_system(probe.fs) && self.filter.layers.admits(&probe.layer)
            }
            Record::Source(_) => true,
            Record::Event(event) => self.admits_mount(event.mount),
            Record::Interval(interval) => {
                self.narrow(interval);
                true
            }
        };
        passed.extend(keep.then_some(record));
        passed
    }

    /// A name may be looked up too late for one process, and in time for another of its user.
    /// Gives the owners that were waiting for a name, to be judged again.
    fn learn_name(&mut self, owner: &Owner) -> Vec<Owner> {
        self.nameless.remove(&owner.id);
        let (Some(name), Some(uid)) = (&owner.user, owner.uid) else {
            return Vec::new();
        };
        if !self.filter.users.contains(name) {
            return Vec::new();
        }
        self.filter.users.retain(|user| user != name);
        self.filter.users.push(uid.to_string().into());
        let mut waiting: Vec<_> = std::mem::take(&mut self.nameless).into_values().collect();
        for other in waiting.iter_mut().filter(|other| other.uid == Some(uid)) {
            other.user = Some(name.clone());
        }
        waiting
    }

    fn judge(&mut self, owner: &Owner) -> bool {
        if !self.filter.selects_owners() {
            return true;
        }
        let verdict = self.filter.judge_owner(owner);
        if verdict == Verdict::Undecided && owner.user.is_none() && !self.filter.users.is_empty() {
            self.nameless.insert(owner.id, owner.clone());
        }
        let judged = self.owners.entry(owner.id).or_insert(JudgedOwner {
            verdict,
            passed_on: false,
        });
        judged.verdict = verdict;
        judged.passed_on |= verdict == Verdict::Yes;
        verdict == Verdict::Yes
    }

    fn narrow(&mut self, interval: &mut Interval) {
        let of_row =
            |it: &Row| self.verdict(it.owner, Some(it.mount), it.layer, &it.op, &it.target);
        let admits_row = |row: &Row| of_row(row) == Verdict::Yes;
        let admits_slow = |it: &SlowCall| {
            self.verdict(it.owner, Some(it.mount), it.layer, &it.op, &it.target) == Verdict::Yes
        };
        UnlistedSlowCalls::of_part(interval, self.slow_ns, admits_row, admits_slow)
            .write_to(interval);
        interval.rows.retain(|row| {
            let verdict = of_row(row);
            // The other layers would count the same calls again.
            if verdict == Verdict::Undecided && self.mounts.top_layer(row.mount) == Some(row.layer)
            {
                grow(&mut interval.undecided, row.count);
            }
            verdict == Verdict::Yes
        });
        interval.in_flight.retain(|it| {
            self.verdict(it.owner, it.mount, it.layer, &it.op, &it.target) == Verdict::Yes
        });
        interval.slow.retain(admits_slow);
        (interval.others).retain(|it| self.admits_mount(Some(it.mount)));
        (interval.lives).retain(|life| self.owner_verdict(life.owner) == Verdict::Yes);
        if !self.filter.paths.is_empty() {
            self.narrow_to_paths(interval);
        }
        if !self.filter.selects_owners() {
            return;
        }
        if !self.keeps_all_counters {
            for Reading { samples, gone, .. } in &mut interval.stats {
                samples.retain(|sample| self.admits_counters(&sample.subject));
                gone.retain(|subject| self.admits_counters(subject));
            }
        }
        interval.retired.retain(|id| {
            self.nameless.remove(id);
            self.owners.remove(id).is_some_and(|seen| seen.passed_on)
        });
        room::give_back(&mut self.owners);
    }

    fn verdict(
        &self,
        owner: OwnerId,
        mount: Option<MountId>,
        layer: Layer,
        op: &Op,
        target: &Option<Text>,
    ) -> Verdict {
        let is_admitted = self.filter.layers.admits(&layer)
            && self.filter.ops.admits(op)
            && self.filter.admits_target(target.as_deref())
            && self.admits_mount(mount);
        match is_admitted {
            false => Verdict::No,
            true => self.owner_verdict(owner),
        }
    }

    fn owner_verdict(&self, owner: OwnerId) -> Verdict {
        match self.filter.selects_owners() {
            false => Verdict::Yes,
            true => (self.owners.get(&owner)).map_or(Verdict::Undecided, |it| it.verdict),
        }
    }

    fn narrow_to_paths(&self, interval: &mut Interval) {
        let filter = &self.filter;
        let admits = |place: &Place| filter.admits_path(Some(place.path()));
        let may_hold = |place: &Option<Place>| match place {
            Some(others @ Place::OthersIn(directory)) if !admits(others) => {
                filter.paths.iter().any(|path| parent(path) == directory)
            }
            other => other.is_none(),
        };
        for row in &mut interval.rows {
            if self.mounts.top_layer(row.mount) == Some(row.layer) {
                let unknown = row.by_place().filter(|calls| may_hold(&calls.place));
                grow(&mut interval.pathless, sum(unknown.map(|it| it.count)));
            }
            row.keep_places(admits);
        }
        interval.rows.retain(|row| row.count > 0);
        (interval.in_flight).retain(|call| filter.admits_path(call.path.as_deref()));
        (interval.slow).retain(|call| filter.admits_path(call.path.as_deref()));
        // The slow calls that are not listed have no paths, so any of them may be elsewhere.
        let has_slow = interval.rows.iter().any(|row| row.max_ns >= self.slow_ns);
        let most = if has_slow { interval.slow_omitted } else { 0 };
        UnlistedSlowCalls { least: 0, most }.write_to(interval);
    }

    /// Goes by the job id, as a reading makes sense only after all earlier ones of its subject.
    fn admits_counters(&self, subject: &Subject) -> bool {
        let is_wanted = |id: &Text| self.filter.jobs.iter().any(|job| is_id_of_job(id, job));
        subject.job.as_ref().is_none_or(is_wanted)
    }

    /// A call or event whose mount is not known may be on a wanted mount.
    fn admits_mount(&self, mount: Option<MountId>) -> bool {
        !self.filter.selects_mounts() || mount.is_none_or(|id| self.mounts.contains(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Choice;
    use crate::model::example::*;
    use crate::model::{Mount, Unattributed};

    /// The owners that pass, and what is left of the interval.
    fn select(filter: Filter) -> (Vec<u64>, Interval) {
        let child = Owner {
            ancestors: vec![1],
            ..process(2, "1001")
        };
        let stranger = Owner {
            uid: Some(7),
            user: None,
            ..process(3, "1002")
        };
        let bound = Mount {
            aliases: vec!["/data".into()],
            ..mount(2, crate::fs::lustre::LUSTRE, "/scratch")
        };
        let request = Row {
            mount: MountId(2),
            layer: Layer::Rpc,
            target: Some("scratch-OST0001".into()),
            ..row(3, "ost_write", &[5])
        };
        let rows = vec![
            row(1, "read", &[5]),
            row(2, "write", &[5]),
            request,
            row(4, "read", &[5, 6]),
        ];
        let records = [
            Record::Mount(mount(1, crate::fs::ceph::CEPH, "/mnt/ceph")),
            Record::Mount(bound),
            Record::Owner(Owner {
                user: None,
                ..process(1, "1001")
            }),
            Record::Owner(child),
            Record::Owner(stranger),
            Record::Owner(nobody(4, Unattributed::Overflow)),
            Record::Interval(Interval {
                retired: [1, 2, 3, 4].map(OwnerId).into(),
                ..interval(0, rows)
            }),
        ];
        let mut selector = Selector::new(filter, SECOND);
        let mut owners = Vec::new();
        for record in records.map(|record| selector.apply(record)).concat() {
            match record {
                Record::Owner(owner) => owners.push(owner.id.0),
                Record::Interval(interval) => {
                    assert!(selector.owners.is_empty() && selector.nameless.is_empty());
                    return (owners, interval);
                }
                _ => {}
            }
        }
        panic!("the interval was dropped");
    }

    fn owners_of_rows(filter: Filter) -> Vec<u64> {
        select(filter)
            .1
            .rows
            .iter()
            .map(|row| row.owner.0)
            .collect()
    }

    #[test]
    fn other_owners_leave_no_trace_but_unknown_ones_are_counted() {
        let all = Filter::default;
        for filter in [
            Filter {
                pids: vec![1],
                ..all()
            },
            Filter {
                jobs: vec!["1001".into()],
                ..all()
            },
            Filter {
                users: vec!["user1".into()],
                ..all()
            },
            Filter {
                users: vec!["1000".into()],
                ..all()
            },
        ] {
            let (owners, interval) = select(filter.clone());
            assert_eq!(owners, [1, 2]);
            assert_eq!(interval.retired, [OwnerId(1), OwnerId(2)]);
            assert_eq!(interval.undecided, 2);
            assert_eq!(owners_of_rows(filter), [1, 2]);
        }
    }

    #[test]
    fn each_filter_keeps_its_rows() {
        let all = Filter::default;
        assert_eq!(owners_of_rows(all()), [1, 2, 3, 4]);
        for filter in [
            Filter {
                mounts: vec!["/data/".into()],
                ..all()
            },
            Filter {
                file_systems: vec![crate::fs::lustre::LUSTRE],
                ..all()
            },
            Filter {
                layers: Choice::Named(vec![Layer::Rpc]),
                ..all()
            },
            Filter {
                ops: Choice::Named(vec![Op::new("ost_write")]),
                ..all()
            },
            Filter {
                targets: vec!["OST0001".into()],
                ..all()
            },
        ] {
            assert_eq!(owners_of_rows(filter), [3]);
        }
        assert_eq!(
            owners_of_rows(Filter {
                targets: vec!["1".into()],
                ..all()
            }),
            [0; 0]
        );
    }

    #[test]
    fn a_user_whose_name_is_not_known_may_be_the_one() {
        let (owners, interval) = select(Filter {
            users: vec!["user7".into()],
            ..Filter::default()
        });
        assert_eq!((owners.len(), interval.undecided), (0, 3));
    }
}
