//! Follows the mounts of every namespace as they come and go, and gives the mount for each of the
//! probes' ids.

pub mod locate;
pub mod mountinfo;
pub mod superblocks;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use fstrace_common::identity::mount;

use self::mountinfo::MountPlace;
use self::superblocks::{Superblock, Superblocks};
use super::backoff::Backoff;
use super::client::{ClientRef, Clients, SoleServer};
use super::journal::Journal;
use crate::kernel::{Btf, KernelMemory, KernelReader, Maps, monotonic_ns};
use crate::model::{EventKind, Filter, Layer, Mount, MountId, Record, Text};

/// A mount that has gone is kept this long, for the calls that were counted before it went.
const REMEMBERED_FOR: Duration = Duration::from_secs(30);

/// Paces the search for a mount point, as each search reads all of /proc. A new mount is on its
/// superblock's list a moment before it is in a namespace, but one that `umount -l` has detached is
/// never found.
const SEARCHES: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(60));

pub struct Mounts {
    pub clients: Clients,
    superblocks: Superblocks,
    /// By the probes' id.
    known: HashMap<u32, KnownMount>,
    next_id: u32,
    /// The first mounts have been recorded, so any found from now on has just been mounted.
    started: bool,
}

pub struct KnownMount {
    pub mount: Mount,
    pub client: ClientRef,
    /// `None` for a mount that was gone before it could be looked at.
    pub superblock: Option<Superblock>,
    pub places: Vec<MountPlace>,
    mount_ids: Option<Vec<u32>>,
    /// Paces the search for `places`, while the superblock has mounts that no mountinfo shows.
    searches: Backoff,
    /// The mount as it was last written to the journal.
    recorded: Option<Mount>,
    /// The `mounted` event has been given, or was not due. A call on the mount may have had the
    /// mount recorded earlier.
    greeted: bool,
    gone_since: Option<Instant>,
}

impl Mounts {
    pub fn new(btf: &Btf, clients: Clients) -> Result<Self> {
        Ok(Self {
            clients,
            superblocks: Superblocks::new(btf, clients)?,
            known: HashMap::new(),
            next_id: 1,
            started: false,
        })
    }

    /// Fails if the kernel's list of superblocks would be misread.
    pub fn check(&self, memory: &KernelReader) -> Result<()> {
        let task = memory.current_task();
        task.map_or(Ok(()), |task| self.superblocks.check(memory, task))
    }

    /// Brings the probes' table and this one up to date with the kernel's list.
    pub fn follow(&mut self, maps: &mut Maps, filter: &Filter, journal: &mut Journal) {
        // Read first, so that an entry that a probe adds during the walk is not taken for stale.
        let registered = maps.mounts.entries();
        let memory = KernelReader::new(maps);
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
            .filter(|it| filter.admits_file_system(it.client.fs))
        {
            let draw_id = || mount::new(monotonic_ns(), superblock.address, superblock.client.kind);
            let mut new_id = draw_id();
            while self.known.contains_key(&new_id) {
                new_id = draw_id();
            }
            if let Some(id) = maps.mounts.get_or_insert(superblock.address, new_id) {
                let known = self.entry(id);
                (known.superblock, known.gone_since) = (Some(superblock), None);
            }
        }
        self.find_places(&KernelReader::new(maps));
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
                let entries: &Vec<MountPlace> =
                    everywhere.get_or_insert_with(|| mountinfo::everywhere(self.clients));
                let is_its = |entry: &&MountPlace| {
                    entry.device == superblock.device
                        && ids
                            .as_ref()
                            .is_none_or(|ids| ids.binary_search(&entry.id).is_ok())
                };
                let places: Vec<_> = entries.iter().filter(is_its).cloned().collect();
                // A mount that is lazily unmounted keeps the name that it had.
                if !places.is_empty() {
                    known.places = places;
                }
                known.mount_ids = ids;
            }
            if let (None, Some(find)) = (&known.mount.instance, known.client.instance) {
                let backing_name = self.superblocks.backing_name(memory, superblock);
                known.mount.instance = find(superblock.address, backing_name.as_deref());
            }
            known.name_after_places();
        }
    }

    /// Records the mounts that are new or better known. `top_layer` gives a client's outermost
    /// layer that is traced.
    pub fn record(&mut self, top_layer: impl Fn(ClientRef) -> Layer, journal: &mut Journal) {
        let mut live: Vec<_> = self
            .known
            .values_mut()
            .filter(|known| known.gone_since.is_none())
            .collect();
        live.sort_by_key(|known| known.mount.id);
        for known in live {
            known.mount.top_layer = top_layer(known.client);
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
    pub fn resolve(&mut self, id: u32, journal: &mut Journal) -> &KnownMount {
        let known = self.entry(id);
        known.record(journal);
        known
    }

    fn entry(&mut self, id: u32) -> &mut KnownMount {
        self.known.entry(id).or_insert_with(|| {
            let client = ClientRef::of_mount(self.clients, id);
            let mount = Mount {
                id: MountId(self.next_id),
                fs: client.fs,
                path: None,
                source: None,
                aliases: Vec::new(),
                instance: None,
                top_layer: Layer::Vfs,
            };
            self.next_id += 1;
            let gone_since = Some(Instant::now());
            KnownMount {
                mount,
                client,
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

    /// The mounts that exist now, each with the probes' id for it.
    pub fn live(&self) -> impl Iterator<Item = (u32, &KnownMount)> {
        self.known
            .iter()
            .filter(|(_, known)| known.gone_since.is_none())
            .map(|(id, known)| (*id, known))
    }

    /// The mount points of the live mounts, in every namespace.
    pub fn places(&self) -> Vec<MountPlace> {
        self.live().flat_map(|(_, it)| it.places.clone()).collect()
    }

    /// The clients that have a mount now.
    pub fn mounted_clients(&self) -> Vec<ClientRef> {
        let is_mounted = |client: &ClientRef| self.live().any(|(_, it)| it.client == *client);
        self.clients.iter().copied().filter(is_mounted).collect()
    }

    /// The probes' id of the oldest of a client's mounts from `server`. A request that no call
    /// made, such as one that renews a lease, serves them all.
    pub fn oldest_of(&self, client: ClientRef, server: &Text) -> Option<u32> {
        let is_from_it = |it: &KnownMount| it.server().is_some_and(|it| it.name == *server);
        let mounts = self
            .live()
            .filter(|(_, it)| it.client == client && is_from_it(it));
        mounts.min_by_key(|(_, it)| it.mount.id).map(|(id, _)| id)
    }

    /// The probes' id of the newest mount whose superblock is, or lately was, at an address that
    /// `is_its` accepts.
    pub fn at_address(&self, is_its: impl Fn(u64) -> bool) -> Option<u32> {
        let there = |known: &KnownMount| {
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

impl KnownMount {
    pub fn name(&self) -> String {
        self.mount.path.as_ref().map_or_else(
            || format!("a {} file system", self.mount.fs),
            ToString::to_string,
        )
    }

    pub fn server(&self) -> Option<&SoleServer> {
        self.places.first()?.server.as_ref()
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
