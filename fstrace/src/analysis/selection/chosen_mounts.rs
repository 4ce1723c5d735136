//! Takes mounts one by one, and tells which of them a [`Filter`] selects.

use std::collections::HashMap;

use crate::model::{Filter, Fit, Layer, Mount, MountId};

#[derive(Default)]
pub struct ChosenMounts {
    /// The best fit so far for each value of `--mount`.
    best: Vec<Option<Fit>>,
    chosen: HashMap<MountId, Mount>,
    /// Chosen for holding a path, and not yet passed on: the next mount may hold it more closely.
    unsettled: Vec<MountId>,
}

impl ChosenMounts {
    /// The mounts that `filter` selects among `mounts`.
    pub fn among<'a>(filter: &Filter, mounts: &'a [Mount]) -> Vec<&'a Mount> {
        let mut this = Self::default();
        for mount in mounts {
            this.offer(filter, mount);
        }
        let is_chosen = |mount: &&Mount| this.contains(mount.id);
        mounts.iter().filter(is_chosen).collect()
    }

    /// Whether `mount` is selected for certain. One that only may be is left to [`Self::settle`].
    pub fn offer(&mut self, filter: &Filter, mount: &Mount) -> bool {
        self.best.resize(filter.mounts.len(), None);
        let mut is_named = filter.mounts.is_empty();
        for (best, wanted) in self.best.iter_mut().zip(&filter.mounts) {
            let fit = Fit::of(mount, wanted);
            is_named |= fit == Some(Fit::Named);
            *best = fit.max(*best);
        }
        let was_passed_on = self.contains(mount.id) && !self.unsettled.contains(&mount.id);
        self.unsettled.retain(|id| *id != mount.id);
        if filter.admits_file_system(mount.fs) {
            self.chosen.insert(mount.id, mount.clone());
        }
        if !filter.mounts.is_empty() {
            self.chosen.retain(|_, mount| {
                let mut values = self.best.iter().zip(&filter.mounts);
                values.any(|(best, wanted)| best.is_some() && Fit::of(mount, wanted) == *best)
            });
        }
        let is_certain = is_named || was_passed_on;
        if !is_certain {
            self.unsettled.push(mount.id);
        }
        is_certain && self.contains(mount.id)
    }

    /// The mounts that were held back and are selected, now that a run of mounts has ended.
    pub fn settle(&mut self) -> Vec<Mount> {
        let ids = std::mem::take(&mut self.unsettled).into_iter();
        ids.filter_map(|id| self.chosen.get(&id).cloned()).collect()
    }

    pub fn contains(&self, id: MountId) -> bool {
        self.chosen.contains_key(&id)
    }

    pub fn top_layer(&self, id: MountId) -> Option<Layer> {
        self.chosen.get(&id).map(|mount| mount.top_layer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Selector;
    use crate::model::example::*;
    use crate::model::{Record, Row};

    /// The mounts whose records pass, which must be those whose rows do.
    fn selected(wanted: &str) -> Vec<u32> {
        let mut mounts = [
            mount(1, crate::fs::lustre::LUSTRE, "/scratch"),
            mount(2, crate::fs::ceph::CEPH, "/scratch/ceph"),
            Mount {
                aliases: vec!["/".into(), "/data".into()],
                source: Some("gl0:/tv".into()),
                ..mount(3, crate::fs::gluster::GLUSTER, "/mnt/tv")
            },
        ];
        let mut pass = || {
            mounts.reverse();
            let on = |mount: &Mount| Row {
                mount: mount.id,
                ..row(1, "read", &[5])
            };
            let last = Record::Interval(interval(0, mounts.iter().map(on).collect()));
            let mut selector = Selector::new(
                Filter {
                    mounts: wanted.split(' ').map(Into::into).collect(),
                    ..Filter::default()
                },
                SECOND,
            );
            let (mut listed, mut counted) = (Vec::new(), Vec::new());
            let records = mounts.iter().cloned().map(Record::Mount).chain([last]);
            for record in records.flat_map(|record| selector.apply(record)) {
                match record {
                    Record::Mount(mount) => listed.push(mount.id.0),
                    Record::Interval(it) => counted.extend(it.rows.iter().map(|row| row.mount.0)),
                    _ => {}
                }
            }
            listed.sort_unstable();
            counted.sort_unstable();
            assert_eq!(listed, counted, "{wanted}");
            listed
        };
        let ids = pass();
        assert_eq!(ids, pass(), "the order of the mounts matters to {wanted}");
        ids
    }

    #[test]
    fn a_path_selects_the_innermost_mount_that_holds_it() {
        for (wanted, expected) in [
            ("/scratch/", &[1][..]),
            ("/scratch/proj/a", &[1]),
            ("/scratch/cephalopods", &[1]),
            ("/scratch/ceph", &[2]),
            ("/scratch/ceph/a", &[2]),
            ("/scratch/a /scratch/ceph/a", &[1, 2]),
            ("/data/a", &[3]),
            ("gl0:/tv", &[3]),
            ("/", &[3]),
            ("gl0:/tv/a", &[]),
            ("/scratch/../home", &[]),
            ("/scrach", &[]),
            ("/mnt", &[]),
        ] {
            assert_eq!(selected(wanted), expected, "{wanted}");
        }
    }
}
