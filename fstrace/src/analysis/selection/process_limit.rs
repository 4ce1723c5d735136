//! The stage of a stream of records that bounds how many processes an interval lists.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::{
    Interval, Life, Owner, OwnerId, PlaceLimit, Record, Row, RowKey, Text, Unattributed, grow,
};
use crate::room;

/// The first id of the owners that stand for folded processes.
pub const FIRST_STAND_IN: u64 = 1 << 40;

/// Folds the processes that spent the least time in calls into one owner for each job and user.
///
/// An owner is held back until an interval names it, so a folded process takes no room at all.
pub struct ProcessLimiter {
    max_processes: usize,
    owners: HashMap<OwnerId, HeldOwner>,
    groups: BTreeMap<StandInKey, OwnerId>,
    next_id: u64,
}

struct HeldOwner {
    owner: Owner,
    passed_on: bool,
}

/// What folded processes have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StandInKey {
    job: Option<Text>,
    unattributed: Option<Unattributed>,
    lustre_job: Option<Text>,
    uid: Option<u32>,
}

impl ProcessLimiter {
    pub fn new(max_processes: usize) -> Self {
        Self {
            max_processes,
            owners: HashMap::new(),
            groups: BTreeMap::new(),
            next_id: FIRST_STAND_IN,
        }
    }

    pub fn apply(&mut self, record: Record) -> Vec<Record> {
        match record {
            Record::Owner(owner) => {
                let known = self.owners.get(&owner.id);
                let passed_on = known.is_some_and(|held| held.passed_on);
                let update = passed_on.then(|| Record::Owner(owner.clone()));
                self.owners.insert(owner.id, HeldOwner { owner, passed_on });
                update.into_iter().collect()
            }
            Record::Interval(mut interval) => {
                self.fold(&mut interval);
                let mut records = self.introduce(&interval);
                self.retire(&mut interval);
                records.push(Record::Interval(interval));
                records
            }
            other => vec![other],
        }
    }

    fn fold(&mut self, interval: &mut Interval) {
        let owner_of = |id| Some(&self.owners.get(&id)?.owner);
        let least_busy = match interval.rows.len() > self.max_processes {
            true => least_busy_processes(&interval.rows, self.max_processes, owner_of),
            false => Vec::new(),
        };
        let with_stand_in = |id| Some((id, self.stand_in(id)?));
        let stand_ins = HashMap::from_iter(least_busy.into_iter().filter_map(with_stand_in));
        let mut folded = MergedRows::default();
        let is_folded = |row: &mut Row| stand_ins.contains_key(&row.owner);
        for row in interval.rows.extract_if(.., is_folded) {
            folded.add(row);
        }
        folded.fold(&stand_ins);
        interval.rows.extend(folded.iter().cloned());

        interval
            .lives
            .retain(|it| !stand_ins.contains_key(&it.owner));
        Life::keep_longest(&mut interval.lives, self.max_processes);

        let used: HashSet<_> = stand_ins.into_values().collect();
        let idle = self.groups.extract_if(.., |_, id| !used.contains(id));
        interval.retired.extend(idle.map(|(_, id)| id));
    }

    fn stand_in(&mut self, process: OwnerId) -> Option<OwnerId> {
        let process = &self.owners.get(&process)?.owner;
        let group = StandInKey {
            job: process.job.clone(),
            unattributed: process.unattributed,
            lustre_job: process.lustre_job.clone(),
            uid: process.uid,
        };
        if let Some(id) = self.groups.get(&group) {
            return Some(*id);
        }
        let id = OwnerId(self.next_id);
        self.next_id += 1;
        let owner = Owner {
            id,
            ..process.whole_job()
        };
        self.groups.insert(group, id);
        let passed_on = false;
        self.owners.insert(id, HeldOwner { owner, passed_on });
        Some(id)
    }

    /// The owners that `interval` is the first to name.
    fn introduce(&mut self, interval: &Interval) -> Vec<Record> {
        let if_new = |id| {
            let held = self.owners.get_mut(&id).filter(|held| !held.passed_on)?;
            held.passed_on = true;
            Some(Record::Owner(held.owner.clone()))
        };
        interval.owners().filter_map(if_new).collect()
    }

    fn retire(&mut self, interval: &mut Interval) {
        let was_passed_on = |id: &OwnerId| self.owners.remove(id).is_some_and(|it| it.passed_on);
        interval.retired.retain(was_passed_on);
        room::give_back(&mut self.owners);
    }
}

/// A set of rows that merges any two with the same key.
#[derive(Default)]
pub struct MergedRows(BTreeMap<RowKey, Row>);

impl MergedRows {
    pub fn add(&mut self, row: Row) {
        let entry = self.0.entry(row.key());
        entry.and_modify(|sum| sum.merge(&row)).or_insert(row);
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = &Row> {
        self.0.values()
    }

    pub fn into_rows(self) -> impl Iterator<Item = Row> {
        self.0.into_values()
    }

    /// Keeps at most `most` files apart, and as many directories.
    pub fn limit_places(&mut self, most: usize) {
        PlaceLimit::new(most).apply(self.0.values_mut(), 0);
    }

    /// Gives the rows of each process in `stand_ins` to the owner that stands for it.
    pub fn fold(&mut self, stand_ins: &HashMap<OwnerId, OwnerId>) {
        let is_folded = |_: &RowKey, row: &mut Row| stand_ins.contains_key(&row.owner);
        for (_, row) in Vec::from_iter(self.0.extract_if(.., is_folded)) {
            let owner = stand_ins[&row.owner];
            self.add(Row { owner, ..row });
        }
    }
}

/// The processes in `rows` but the `keep` that spent the most time in calls.
pub fn least_busy_processes<'a>(
    rows: impl IntoIterator<Item = &'a Row>,
    keep: usize,
    owner_of: impl Fn(OwnerId) -> Option<&'a Owner>,
) -> Vec<OwnerId> {
    let mut busy_ns = HashMap::<OwnerId, u64>::new();
    for row in rows {
        if owner_of(row.owner).is_some_and(|owner| owner.pid.is_some()) {
            grow(busy_ns.entry(row.owner).or_default(), row.total_ns);
        }
    }
    let mut ranked: Vec<_> = busy_ns.into_iter().collect();
    ranked.sort_unstable_by_key(|&(id, busy_ns)| (Reverse(busy_ns), id));
    ranked.into_iter().skip(keep).map(|(id, _)| id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::example::*;

    #[test]
    fn the_least_busy_are_folded_exactly_and_then_forgotten() {
        let mut limiter = ProcessLimiter::new(1);
        for (pid, job) in [(1, "a"), (2, "a"), (3, "a"), (4, "b")] {
            assert_eq!(limiter.apply(Record::Owner(process(pid, job))), []);
        }
        let busiest = row(2, "read", &[9_000]);
        let rows = vec![
            row(1, "read", &[100, 700]),
            busiest.clone(),
            row(3, "read", &[50, 100]),
            row(4, "read", &[10]),
        ];
        let retired = [1, 2, 3, 4].map(OwnerId).into();
        let stand_in = |id, job| Owner {
            id: OwnerId(id),
            pid: None,
            comm: None,
            ..process(0, job)
        };
        let (a, b) = (FIRST_STAND_IN, FIRST_STAND_IN + 1);
        let folded = vec![
            busiest,
            row(a, "read", &[50, 100, 100, 700]),
            row(b, "read", &[10]),
        ];
        assert_eq!(
            limiter.apply(Record::Interval(Interval {
                retired,
                ..interval(0, rows)
            })),
            [
                Record::Owner(process(2, "a")),
                Record::Owner(stand_in(a, "a")),
                Record::Owner(stand_in(b, "b")),
                Record::Interval(Interval {
                    retired: vec![OwnerId(2)],
                    ..interval(0, folded)
                }),
            ]
        );

        let retired = vec![OwnerId(a), OwnerId(b)];
        assert_eq!(
            limiter.apply(Record::Interval(interval(1, vec![]))),
            [Record::Interval(Interval {
                retired,
                ..interval(1, vec![])
            })]
        );
        assert!(limiter.owners.is_empty() && limiter.groups.is_empty());
    }

    #[test]
    fn an_owner_that_is_known_better_comes_again() {
        let mut limiter = ProcessLimiter::new(10);
        limiter.apply(Record::Owner(process(1, "a")));
        limiter.apply(Record::Interval(interval(0, vec![row(1, "read", &[5])])));
        let update = Record::Owner(process(1, "b"));
        assert_eq!(limiter.apply(update.clone()), [update]);
    }
}
