//! Takes the node that a FUSE request names, and gives its inode.

use fstrace_common::files::InodeTable;

use crate::memory::{control, kernel, load};

/// A bucket has about as many inodes when they fill all memory, and the newest come first.
const LONGEST_CHAIN: u32 = 16;

/// Whether user space wants FUSE requests counted by file, and has found the table of inodes.
#[inline(always)]
pub fn is_wanted() -> bool {
    load(&control().inodes.address) != 0
}

/// Zero if the inode is not found.
#[inline(always)]
pub fn find(superblock: u64, node: u64) -> u64 {
    let table = &control().inodes;
    let mut link =
        load(&table.address) + InodeTable::bucket_offset(load(&table.bits), superblock, node);
    for _ in 0..LONGEST_CHAIN {
        link = kernel(link);
        if link == 0 {
            break;
        }
        let inode = link - offset!(inode_hash_link);
        let other_node = kernel::<u64>(inode + offset!(inode_node)) ^ node;
        if other_node | kernel::<u64>(inode + offset!(inode_superblock)) ^ superblock == 0 {
            return inode;
        }
    }
    0
}
