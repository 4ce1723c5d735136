//! Follows the mounts of every namespace as they come and go.

mod instance;
pub mod locate;
pub mod mountinfo;
mod superblocks;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;
use fstrace_common::identity::mount;

use self::mountinfo::Entry;
pub use self::superblocks::Superblock;
use self::superblocks::Superblocks;
use super::backoff::Backoff;
use super::journal::Journal;
use crate::kernel::{Btf, KernelMemory, Maps, Peeker, monotonic_ns};
use crate::model::{EventKind, FileSystem, Filter, Layer, Mount, MountId, Record};

/// Calls that were counted before a mount went are read well within this time.
const REMEMBERED_FOR: Duration = Duration::from_secs(30);

/// A mount is on its superblock's list before it is in a namespace, mostly for a moment. One that
/// `umount -l` has taken out of its namespace stays so, and each search reads all of /proc.
const SEARCHES: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(60));

pub const fn fs_code(fs: FileSystem) -> u32 {
    match fs {
        crate::fs::lustre::LUSTRE => mount::LUSTRE,
        crate::fs::ceph::CEPH => mount::CEPH,
        _ => mount::GLUSTER,
    }
}

pub struct Mounts {
    superblocks: Superblocks,
    /// By the probes' id.
    known: HashMap<u32, Known>,
    next_id: u32,
    /// Mounts that are found from now on are new, and not just new to this run.
    started: bool,
}

pub struct Known {
    pub mount: Mount,
    /// Nothing for a mount that was gone before it could be looked at.
    pub superblock: Option<Superblock>,
    pub places: Vec<Entry>,
    mount_ids: Option<Vec<u32>>,
    /// For its places, while it has mounts that no process is seen to have.
    searches: Backoff,
    /// What was last recorded of it.
    recorded: Option<Mount>,
    /// Its appearance has been told of. A call on it may have had it recorded before that.
    greeted: bool,
    gone_since: Option<Instant>,
}

impl Mounts {
    pub fn new(btf: &Btf) -> Result<Self> {
        Ok(Self {
            superblocks: Superblocks::new(btf)?,
            known: HashMap::new(),
            next_id: 1,
            started: false,
        })
    }

    /// Brings the probes' table and this one up to date with the kernel's list.
    pub fn follow(&mut self, maps: &mut Maps, filter: &Filter, journal: &mut Journal) {
        // Read first, so that an entry that a probe adds during the walk is not taken for stale.
        let registered = maps.mounts.entries();
        let memory = Peeker::new(maps);
        let listing = memory
            .current_task()
            .and_then(|task| (0..3).find_map(|_| self.superblocks.list(&memory, task)));
        let Some(listing) = listing else { return };

        let replaced = |known: &Superblock| {
            listing
                .clients
                .iter()
                .any(|it| it.address == known.address && it != known)
        };
        for (address, id) in registered {
            let known = self
                .known
                .get(&id)
                .and_then(|known| known.superblock.as_ref());
            if !listing.addresses.contains(&address) || known.is_some_and(replaced) {
                maps.mounts.remove(&address);
                maps.control.invalidate_caches();
            }
        }
        for (id, known) in self
            .known
            .iter_mut()
            .filter(|(_, known)| known.gone_since.is_none())
        {
            if known
                .superblock
                .as_ref()
                .and_then(|it| maps.mounts.get(&it.address))
                != Some(*id)
            {
                known.gone_since = Some(Instant::now());
                let text = format!("{} was unmounted", known.name());
                journal.event(EventKind::Unmounted, Some(known.mount.id), text);
            }
        }
        self.known.retain(|_, known| {
            known
                .gone_since
                .is_none_or(|since| since.elapsed() < REMEMBERED_FOR)
        });

        for superblock in listing
            .clients
            .into_iter()
            .filter(|it| filter.admits_file_system(it.fs))
        {
            let new_id = mount::new(monotonic_ns(), superblock.address, fs_code(superblock.fs));
            if let Some(id) = maps.mounts.get_or_insert(superblock.address, new_id) {
                let known = self.entry(id);
                (known.superblock, known.gone_since) = (Some(superblock), None);
            }
        }
        self.find_places(&Peeker::new(maps));
    }

    /// Reads mountinfo only when a superblock's mounts have changed, or have yet to be found.
    fn find_places(&mut self, memory: &impl KernelMemory) {
        let mut everywhere = None;
        for known in self
            .known
            .values_mut()
            .filter(|known| known.gone_since.is_none())
        {
            let Some(superblock) = &known.superblock else {
                continue;
            };
            let ids = self.superblocks.mount_ids(memory, superblock);
            let has_changed = ids != known.mount_ids;
            if has_changed {
                known.searches = SEARCHES;
            }
            let unplaced =
                known.places.is_empty() && ids.as_ref().is_none_or(|ids| !ids.is_empty());
            if (has_changed || unplaced) && known.searches.take_turn(Instant::now()) {
                let entries: &Vec<Entry> = everywhere.get_or_insert_with(mountinfo::everywhere);
                let is_its = |entry: &&Entry| {
                    entry.device == superblock.device
                        && ids
                            .as_ref()
                            .is_none_or(|ids| ids.binary_search(&entry.id).is_ok())
                };
                let places: Vec<_> = entries.iter().filter(is_its).cloned().collect();
                // One that is lazily unmounted keeps the name that it had.
                if !places.is_empty() {
                    known.places = places;
                }
                known.mount_ids = ids;
            }
            known.mount.instance = known.mount.instance.take().or_else(|| match superblock.fs {
                crate::fs::lustre::LUSTRE => instance::lustre(superblock.address),
                crate::fs::ceph::CEPH => {
                    instance::ceph(&self.superblocks.backing_name(memory, superblock)?)
                }
                _ => None,
            });
            known.name_after_places();
        }
    }

    /// Records the mounts that are new or better known. `top_layer` tells a file system's.
    pub fn record(&mut self, top_layer: impl Fn(FileSystem) -> Layer, journal: &mut Journal) {
        let mut live: Vec<_> = self
            .known
            .values_mut()
            .filter(|known| known.gone_since.is_none())
            .collect();
        live.sort_by_key(|known| known.mount.id);
        for known in live {
            known.mount.top_layer = top_layer(known.mount.fs);
            let is_new = !std::mem::replace(&mut known.greeted, true) && self.started;
            known.record(journal);
            if is_new {
                journal.event(
                    EventKind::Mounted,
                    Some(known.mount.id),
                    format!("{} was mounted", known.name()),
                );
            }
        }
        self.started = true;
    }

    /// The mount that a probe has named, recorded before this returns.
    pub fn resolve(&mut self, id: u32, journal: &mut Journal) -> &Known {
        let known = self.entry(id);
        known.record(journal);
        known
    }

    fn entry(&mut self, id: u32) -> &mut Known {
        self.known.entry(id).or_insert_with(|| {
            let is_its = |fs: &FileSystem| fs_code(*fs) == mount::fs(id);
            let mount = Mount {
                id: MountId(self.next_id),
                fs: crate::fs::traced()
                    .map(|it| it.id)
                    .into_iter()
                    .find(is_its)
                    .unwrap_or(crate::fs::gluster::GLUSTER),
                path: None,
                source: None,
                aliases: Vec::new(),
                instance: None,
                top_layer: Layer::Vfs,
            };
            self.next_id += 1;
            let gone_since = Some(Instant::now());
            Known {
                mount,
                superblock: None,
                places: Vec::new(),
                mount_ids: None,
                searches: SEARCHES,
                recorded: None,
                greeted: false,
                gone_since,
            }
        })
    }

    /// With the probes' id of each.
    pub fn live(&self) -> impl Iterator<Item = (u32, &Known)> {
        self.known
            .iter()
            .filter(|(_, known)| known.gone_since.is_none())
            .map(|(id, known)| (*id, known))
    }

    /// Where they are seen, in every namespace.
    pub fn places(&self) -> Vec<Entry> {
        self.live().flat_map(|(_, it)| it.places.clone()).collect()
    }

    pub fn file_systems(&self) -> BTreeSet<FileSystem> {
        self.live().map(|(_, known)| known.mount.fs).collect()
    }

    /// The probes' id of the mount whose superblock is, or lately was, at an address that `is_its`.
    pub fn at_address(&self, is_its: impl Fn(u64) -> bool) -> Option<u32> {
        let there = |known: &Known| {
            known
                .superblock
                .as_ref()
                .is_some_and(|it| is_its(it.address))
        };
        let candidates = self.known.iter().filter(|(_, known)| there(known));
        candidates
            .max_by_key(|(_, known)| known.mount.id)
            .map(|(id, _)| *id)
    }
}

impl Known {
    pub fn name(&self) -> String {
        self.mount.path.as_ref().map_or_else(
            || format!("a {} file system", self.mount.fs),
            ToString::to_string,
        )
    }

    /// A mount keeps its first path, so that its rows stay together.
    fn name_after_places(&mut self) {
        const MOST_ALIASES: usize = 64;
        let whole = self.places.iter().find(|place| place.root == "/");
        let Some(main) = whole.or(self.places.first()) else {
            return;
        };
        let mount = &mut self.mount;
        let path = mount.path.get_or_insert_with(|| main.path.as_str().into());
        mount
            .source
            .get_or_insert_with(|| main.source.as_str().into());
        for place in &self.places {
            if place.path != *path
                && mount.aliases.len() < MOST_ALIASES
                && !mount.aliases.iter().any(|it| *it == place.path)
            {
                mount.aliases.push(place.path.as_str().into());
            }
        }
    }

    fn record(&mut self, journal: &mut Journal) {
        if self.recorded.as_ref() != Some(&self.mount) {
            self.recorded = Some(self.mount.clone());
            journal.add(Record::Mount(self.mount.clone()));
        }
    }
}
