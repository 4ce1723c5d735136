//! Finds the kernel's hash table of inodes, whose address many kernels' symbols leave out.
//!
//! A hashed inode leads back to its bucket. For each size that the table may have, the hash function
//! then tells where it would begin. Only the true size gives the same answer for several inodes.

use std::collections::BTreeSet;
use std::iter::successors;

use fstrace_common::files::InodeTable;
use fstrace_common::settings::Offsets;
use itertools::{Itertools, iproduct};

use super::own_file::OwnFile;
use super::{Btf, KernelMemory, KernelReader};

/// sysfs hashes its inodes by their numbers.
const WITNESSES: [&str; 4] = [
    "/sys",
    "/sys/kernel",
    "/sys/kernel/btf",
    "/sys/kernel/btf/vmlinux",
];
const LONGEST_CHAIN: usize = 64;
/// The table is made of whole pages.
const ALIGNMENT: u64 = 4096;

/// `None` if the kernel hashes inodes in another way than is known.
pub fn find_inode_table(btf: &Btf, offsets: &Offsets, memory: &KernelReader) -> Option<InodeTable> {
    let back_link = btf.offset("hlist_node.pprev").ok()?;
    let candidates = |path| {
        let file = OwnFile::open(path, btf, memory)?;
        let dentry = memory.pointer(file.address, offsets.file_dentry)?;
        let inode = memory.pointer(dentry, offsets.dentry_inode)?;
        let superblock = memory.pointer(inode, offsets.inode_superblock)?;
        let number = memory.read(inode, offsets.inode_number)?;
        // A bucket looks like any link before it, so each is tried.
        let link = Some(inode + offsets.inode_hash_link);
        let links = successors(link, |link| memory.pointer(*link, back_link)).take(LONGEST_CHAIN);
        let tables = iproduct!(links.collect_vec(), 9..32).map(|(bucket, bits)| {
            let offset = InodeTable::bucket_offset(bits, superblock, number);
            (bucket.wrapping_sub(offset), bits)
        });
        Some(BTreeSet::from_iter(
            tables.filter(|(address, _)| address.is_multiple_of(ALIGNMENT)),
        ))
    };
    let found: Vec<_> = WITNESSES
        .map(candidates)
        .into_iter()
        .collect::<Option<_>>()?;
    let common = found.into_iter().reduce(|one, other| &one & &other)?;
    let (address, bits) = common.into_iter().exactly_one().ok()?;
    Some(InodeTable { address, bits })
}
