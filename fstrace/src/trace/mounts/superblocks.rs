//! Walks the kernel's own list of superblocks, and gives the clients'. The list holds the mounts of
//! every namespace, even lazily unmounted ones, and reading it asks no file system anything.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use fstrace_common::probe::Route;

use crate::kernel::{Btf, KernelMemory, MemberType, procfs};
use crate::trace::client::{ClientRef, Clients};
use crate::trace::probes::table::route;

/// A client's superblock. Addresses are reused, so two are the same only if all fields are equal.
#[derive(Clone, Debug, PartialEq)]
pub struct Superblock {
    pub address: u64,
    pub client: ClientRef,
    pub device: u32,
    /// The id of its backing device, which is never used again, where the kernel has one.
    pub serial: Option<u64>,
}

#[derive(Default)]
pub struct SuperblockListing {
    pub addresses: HashSet<u64>,
    /// The superblocks of clients that are fully mounted.
    pub clients: Vec<Superblock>,
}

pub struct Superblocks {
    clients: Clients,
    /// From a task to the superblock of its root.
    start: Route,
    list: u64,
    kind: u64,
    kind_name: u64,
    subtype: u64,
    /// From a superblock to the depth of its user namespace.
    namespace_level: Route,
    magic: u64,
    device: u64,
    root: u64,
    flags: u64,
    backing: u64,
    backing_id: Option<u64>,
    /// From a backing device to its name, which RHEL 8 keeps behind a pointer.
    backing_name: Option<Route>,
    mounts: u64,
    /// The offset of a mount's link in its superblock's list, and whether the link points to the
    /// next mount itself rather than to that mount's link.
    mount_link: Option<(u64, bool)>,
    mount_id: u64,
    mount_source: u64,
}

/// The flag of a superblock that is fully mounted.
const BORN: u64 = 1 << 29;

/// No list is followed further than this, in case it changes during the walk.
const MOST_ITEMS: usize = 200_000;

/// A user can bind one file system many thousands of times.
const MOST_MOUNTS: usize = 4096;

impl Superblocks {
    pub fn new(btf: &Btf, clients: Clients) -> Result<Self> {
        let of = |path| btf.offset(path);
        let int = |path| btf.offset_of_value(path, 4);
        let word = |path| btf.offset_of_value(path, 8);
        let direct = word("mount.mnt_next_for_sb").map(|link| (link, true));
        Ok(Self {
            clients,
            start: route(
                btf,
                &["task_struct.fs", "fs_struct.root.mnt", "vfsmount.mnt_sb"],
                None,
            )?,
            list: of("super_block.s_list")?,
            kind: word("super_block.s_type")?,
            kind_name: word("file_system_type.name")?,
            subtype: word("super_block.s_subtype")?,
            namespace_level: route(
                btf,
                &["super_block.s_user_ns"],
                Some("user_namespace.level"),
            )?,
            magic: word("super_block.s_magic")?,
            device: int("super_block.s_dev")?,
            root: word("super_block.s_root")?,
            flags: word("super_block.s_flags")?,
            backing: word("super_block.s_bdi")?,
            backing_id: word("backing_dev_info.id").ok(),
            backing_name: to_text(btf, "backing_dev_info.dev_name").ok(),
            mounts: of("super_block.s_mounts")?,
            mount_link: direct
                .or_else(|_| of("mount.mnt_instance").map(|link| (link, false)))
                .ok(),
            mount_source: word("mount.mnt_devname")?,
            mount_id: int("mount.mnt_id")?,
        })
    }

    /// Fails unless the superblock of `task`'s root, which is surely mounted, reads as such.
    pub fn check(&self, memory: &impl KernelMemory, task: u64) -> Result<()> {
        let root = memory.follow(task, &self.start);
        let flags = root.and_then(|root| memory.read::<u64>(root, self.flags));
        ensure!(
            flags.is_some_and(|flags| flags & BORN != 0),
            "this kernel marks a mounted file system in another way than is known, which needs a \
             newer fstrace"
        );
        Ok(())
    }

    /// `None` if the list changed in a way that broke the walk.
    pub fn list(&self, memory: &impl KernelMemory, task: u64) -> Option<SuperblockListing> {
        let first = memory.follow(task, &self.start)?;
        let mut listing = SuperblockListing::default();
        let mut kinds = HashMap::new();
        let mut address = first;
        // The list's head is read as if it were a superblock, and matches no client's type.
        while listing.addresses.len() < MOST_ITEMS && listing.addresses.insert(address) {
            if let Some(kind) = memory.pointer(address, self.kind) {
                let candidates = kinds
                    .entry(kind)
                    .or_insert_with(|| self.clients_of_type(memory, kind));
                let found = candidates
                    .iter()
                    .find_map(|client| self.client(memory, address, *client));
                listing.clients.extend(found);
            }
            address = memory.pointer(address, self.list)?.wrapping_sub(self.list);
        }
        (address == first).then_some(listing)
    }

    /// The clients whose superblocks have the `file_system_type` at `kind`.
    fn clients_of_type(&self, memory: &impl KernelMemory, kind: u64) -> Vec<ClientRef> {
        let name = memory
            .pointer(kind, self.kind_name)
            .and_then(|name| memory.string(name, 32));
        let has_type = |it: &ClientRef| {
            it.fs_types
                .iter()
                .any(|it| name.as_deref() == Some(it.as_bytes()))
        };
        self.clients.iter().copied().filter(has_type).collect()
    }

    fn client(
        &self,
        memory: &impl KernelMemory,
        address: u64,
        client: ClientRef,
    ) -> Option<Superblock> {
        let mut is_client = client
            .magic
            .is_none_or(|magic| memory.read(address, self.magic) == Some(magic));
        let text = |at| memory.pointer(at, 0).and_then(|it| memory.string(it, 32));
        let subtype = text(address + self.subtype).filter(|it| !it.is_empty());
        is_client &= subtype.as_deref() == client.subtype.map(str::as_bytes);
        if is_client && client.daemon_requests.is_some() {
            // In a user namespace anybody can mount a file system of any subtype.
            is_client = memory.read::<u32>(memory.follow(address, &self.namespace_level)?, 0)? == 0;
        }
        if is_client && !client.sources.is_empty() {
            let mount = *self.mounts_of(memory, address)?.first()?;
            is_client = client.has_source(&procfs::text(&text(mount + self.mount_source)?));
        }
        let born = memory.read::<u64>(address, self.flags)? & BORN != 0;
        memory
            .pointer(address, self.root)
            .filter(|_| is_client && born)?;
        let serial = self
            .backing_id
            .and_then(|id| memory.read(memory.pointer(address, self.backing)?, id));
        Some(Superblock {
            address,
            client,
            device: memory.read(address, self.device)?,
            serial,
        })
    }

    /// The ids of a superblock's mounts, as mountinfo shows them. `None` if they cannot be read.
    pub fn mount_ids(
        &self,
        memory: &impl KernelMemory,
        superblock: &Superblock,
    ) -> Option<Vec<u32>> {
        let mounts = self.mounts_of(memory, superblock.address)?.into_iter();
        let mut ids: Vec<u32> =
            (mounts.map(|it| memory.read(it, self.mount_id))).collect::<Option<_>>()?;
        ids.sort_unstable();
        Some(ids)
    }

    /// The addresses of a superblock's `struct mount`s.
    fn mounts_of(&self, memory: &impl KernelMemory, superblock: u64) -> Option<Vec<u64>> {
        let (link, direct) = self.mount_link?;
        let head = superblock + self.mounts;
        let mut mounts = Vec::new();
        let mut next: u64 = memory.read(head, 0)?;
        while next != head && next != 0 && mounts.len() < MOST_MOUNTS {
            let mount = if direct {
                next
            } else {
                next.wrapping_sub(link)
            };
            mounts.push(mount);
            next = memory.read(mount, link)?;
        }
        Some(mounts)
    }

    /// The name of the superblock's backing device, such as `ceph-1`.
    pub fn backing_name(
        &self,
        memory: &impl KernelMemory,
        superblock: &Superblock,
    ) -> Option<String> {
        let backing = memory.pointer(superblock.address, self.backing)?;
        let name = memory.follow(backing, self.backing_name.as_ref()?)?;
        Some(procfs::text(&memory.string(name, 64)?))
    }
}

/// The route to the text that `member` holds, or points to.
fn to_text(btf: &Btf, member: &str) -> Result<Route> {
    match btf.member_type(member)? {
        MemberType::Pointer => route(btf, &[member], None),
        _ => route(btf, &[], Some(member)),
    }
}
