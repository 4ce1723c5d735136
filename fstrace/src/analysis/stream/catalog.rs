//! Takes a session's records, and tells which mount and owner each id stands for.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{
    FastMap, Interval, Layer, Mount, MountId, Owner, OwnerId, Record, Row, Text, Unattributed,
};
use crate::room;

#[derive(Clone)]
pub struct Catalog {
    host: Text,
    mounts: BTreeMap<MountId, Mount>,
    owners: FastMap<OwnerId, Owner>,
    /// Stands for an owner whose record was damaged.
    unknown_owner: Owner,
    /// The owners that the latest interval retired.
    retiring: Vec<OwnerId>,
}

/// Who made a call, and where.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub host: &'a Text,
    pub owner: &'a Owner,
    pub mount: Option<&'a Mount>,
}

impl Catalog {
    pub fn new(host: Text) -> Self {
        Self {
            host,
            mounts: BTreeMap::new(),
            owners: FastMap::default(),
            unknown_owner: Owner {
                unattributed: Some(Unattributed::Unknown),
                ..Owner::default()
            },
            retiring: Vec::new(),
        }
    }

    /// The owners that an interval retires stay known until the next record.
    pub fn learn(&mut self, record: &Record) {
        for id in std::mem::take(&mut self.retiring) {
            self.owners.remove(&id);
        }
        room::give_back(&mut self.owners);
        match record {
            Record::Mount(mount) => drop(self.mounts.insert(mount.id, mount.clone())),
            Record::Owner(owner) => drop(self.owners.insert(owner.id, owner.clone())),
            Record::Interval(interval) => self.retiring.extend(&interval.retired),
            Record::Probe(_) | Record::Source(_) | Record::Event(_) => {}
        }
    }

    pub fn origin(&self, owner: OwnerId, mount: Option<MountId>) -> Origin<'_> {
        let owner = self.owners.get(&owner).unwrap_or(&self.unknown_owner);
        Origin {
            host: owner.host.as_ref().unwrap_or(&self.host),
            owner,
            mount: mount.and_then(|id| self.mount(id)),
        }
    }

    pub fn host(&self) -> &Text {
        &self.host
    }

    pub fn mount(&self, id: MountId) -> Option<&Mount> {
        self.mounts.get(&id)
    }

    /// The rows of `interval`, each with its origin.
    pub fn rows<'a>(
        &'a self,
        interval: &'a Interval,
    ) -> impl Iterator<Item = (Origin<'a>, &'a Row)> {
        let rows = interval.rows.iter();
        rows.map(|row| (self.origin(row.owner, Some(row.mount)), row))
    }

    /// A catalog of the mounts, and of only the owners that `interval` names.
    pub fn excerpt(&self, interval: &Interval) -> Self {
        let named = interval.owners().unique();
        let owners = named.filter_map(|id| Some((id, self.owners.get(&id)?.clone())));
        Self {
            mounts: self.mounts.clone(),
            owners: owners.collect(),
            ..Self::new(self.host.clone())
        }
    }

    pub fn mounts(&self) -> impl Iterator<Item = &Mount> {
        self.mounts.values()
    }

    /// For a session that outlives many mounts.
    pub fn forget_mount(&mut self, id: MountId) {
        self.mounts.remove(&id);
    }

    /// For a session that has ended.
    pub fn forget_owners(&mut self) {
        self.owners = FastMap::default();
    }
}

impl Origin<'_> {
    pub fn top_layer(&self) -> Layer {
        self.mount.map_or(Layer::Vfs, |mount| mount.top_layer)
    }

    /// Why there is no job; none if there is one.
    pub fn unattributed(&self) -> Option<Unattributed> {
        let why = self.owner.unattributed.unwrap_or(Unattributed::Unknown);
        self.owner.job.is_none().then_some(why)
    }
}
