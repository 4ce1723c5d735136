//! The kernel's own list of superblocks. It holds the mounts of every namespace, and those that
//! are lazily unmounted, and reading it asks no file system anything.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use fstrace_common::probe::Route;

use crate::kernel::{Btf, KernelMemory};
use crate::model::FileSystem;
use crate::trace::procfs;

/// A client's superblock. The same address with other members is another superblock.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Superblock {
    pub address: u64,
    pub fs: FileSystem,
    pub device: u32,
    /// The id of its backing device, which is never used again, where the kernel has one.
    pub serial: Option<u64>,
}

#[derive(Default)]
pub struct Listing {
    pub addresses: HashSet<u64>,
    /// Those that are fully mounted.
    pub clients: Vec<Superblock>,
}

pub struct Superblocks {
    /// From a task to the superblock of its root.
    start: Route,
    list: u64,
    kind: u64,
    kind_name: u64,
    subtype: u64,
    /// To the depth of its user namespace.
    namespace_level: Route,
    magic: u64,
    device: u64,
    root: u64,
    flags: u64,
    backing: u64,
    backing_id: Option<u64>,
    backing_name: Option<u64>,
    mounts: u64,
    /// The link in a mount, and whether it points to the next mount rather than to its link.
    mount_link: Option<(u64, bool)>,
    mount_id: u64,
}

/// No list is followed further than this, in case it changes underfoot.
const MOST_ITEMS: usize = 200_000;

/// A user can bind one file system many thousands of times.
const MOST_MOUNTS: usize = 4096;

impl Superblocks {
    pub fn new(btf: &Btf) -> Result<Self> {
        let of = |path| btf.offset(path);
        let hops = [
            of("task_struct.fs")?,
            of("fs_struct.root.mnt")?,
            of("vfsmount.mnt_sb")?,
        ];
        let direct = of("mount.mnt_next_for_sb").map(|link| (link, true));
        Ok(Self {
            start: Route {
                offsets: hops.map(|hop| hop as i64),
                hops: 3,
                bias: 0,
            },
            list: of("super_block.s_list")?,
            kind: of("super_block.s_type")?,
            kind_name: of("file_system_type.name")?,
            subtype: of("super_block.s_subtype")?,
            namespace_level: Route {
                offsets: [of("super_block.s_user_ns")? as i64, 0, 0],
                hops: 1,
                bias: of("user_namespace.level")? as i64,
            },
            magic: of("super_block.s_magic")?,
            device: of("super_block.s_dev")?,
            root: of("super_block.s_root")?,
            flags: of("super_block.s_flags")?,
            backing: of("super_block.s_bdi")?,
            backing_id: of("backing_dev_info.id").ok(),
            backing_name: of("backing_dev_info.dev_name").ok(),
            mounts: of("super_block.s_mounts")?,
            mount_link: direct
                .or_else(|_| of("mount.mnt_instance").map(|link| (link, false)))
                .ok(),
            mount_id: of("mount.mnt_id")?,
        })
    }

    /// Nothing if the list changed in a way that broke the walk.
    pub fn list(&self, memory: &impl KernelMemory, task: u64) -> Option<Listing> {
        let first = memory.follow(task, &self.start)?;
        let mut listing = Listing::default();
        let mut kinds = HashMap::new();
        let mut address = first;
        // The list's head is passed like a superblock, and is found to be of no kind.
        while listing.addresses.len() < MOST_ITEMS && listing.addresses.insert(address) {
            let kind = memory.pointer(address, self.kind).and_then(|kind| {
                *kinds
                    .entry(kind)
                    .or_insert_with(|| self.kind_at(memory, kind))
            });
            listing
                .clients
                .extend(kind.and_then(|fs| self.client(memory, address, fs)));
            address = memory.pointer(address, self.list)?.wrapping_sub(self.list);
        }
        (address == first).then_some(listing)
    }

    fn kind_at(&self, memory: &impl KernelMemory, kind: u64) -> Option<FileSystem> {
        match &memory.string(memory.pointer(kind, self.kind_name)?, 16)?[..] {
            b"lustre" => Some(crate::fs::lustre::LUSTRE),
            b"ceph" => Some(crate::fs::ceph::CEPH),
            b"fuse" => Some(crate::fs::gluster::GLUSTER),
            _ => None,
        }
    }

    fn client(
        &self,
        memory: &impl KernelMemory,
        address: u64,
        fs: FileSystem,
    ) -> Option<Superblock> {
        const LUSTRE_CLIENT: u64 = 0x0bd0_0bd0;
        const BORN: u64 = 1 << 29;
        let is_client = match fs {
            crate::fs::lustre::LUSTRE => memory.read::<u64>(address, self.magic)? == LUSTRE_CLIENT,
            crate::fs::ceph::CEPH => true,
            _ => {
                memory.string(memory.pointer(address, self.subtype)?, 16)? == b"glusterfs"
                    && memory.read::<u32>(memory.follow(address, &self.namespace_level)?, 0)? == 0
            }
        };
        let born = memory.read::<u64>(address, self.flags)? & BORN != 0;
        memory
            .pointer(address, self.root)
            .filter(|_| is_client && born)?;
        let serial = self
            .backing_id
            .and_then(|id| memory.read(memory.pointer(address, self.backing)?, id));
        Some(Superblock {
            address,
            fs,
            device: memory.read(address, self.device)?,
            serial,
        })
    }

    /// The ids of its mounts, as mountinfo shows them. Nothing if the kernel does not tell.
    pub fn mount_ids(
        &self,
        memory: &impl KernelMemory,
        superblock: &Superblock,
    ) -> Option<Vec<u32>> {
        let (link, direct) = self.mount_link?;
        let head = superblock.address + self.mounts;
        let mut ids = Vec::new();
        let mut next: u64 = memory.read(head, 0)?;
        while next != head && next != 0 && ids.len() < MOST_MOUNTS {
            let mount = if direct {
                next
            } else {
                next.wrapping_sub(link)
            };
            ids.push(memory.read(mount, self.mount_id)?);
            next = memory.read(mount, link)?;
        }
        ids.sort_unstable();
        Some(ids)
    }

    /// Such as `ceph-1`.
    pub fn backing_name(
        &self,
        memory: &impl KernelMemory,
        superblock: &Superblock,
    ) -> Option<String> {
        let backing = memory.pointer(superblock.address, self.backing)?;
        Some(procfs::text(
            &memory.string(backing + self.backing_name?, 64)?,
        ))
    }
}
