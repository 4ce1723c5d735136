//! Walks a superblock's cached inodes in kernel memory, and gives their operation tables. An inode
//! may be freed while it is read, so one that is not the superblock's afterwards ends the walk.

use anyhow::Result;
use fstrace_common::discovery::{SeenTables, file_type};

use crate::kernel::{Btf, KernelMemory};

pub struct InodeWalker {
    list: u64,
    link: u64,
    superblock: u64,
    mode: u64,
    dentries: u64,
    inode_table: u64,
    file_table: u64,
    mapping: u64,
    mapping_table: u64,
    /// From an address space to the root of the tree of its mappings, and from a node of that tree
    /// to its mapping's table.
    mapped: Option<(u64, i64)>,
}

pub struct InodeWalk {
    pub tables: Vec<SeenTables>,
    /// No inode was left out.
    pub is_whole: bool,
}

impl InodeWalker {
    pub fn new(btf: &Btf) -> Result<Self> {
        let word = |path| btf.offset_of_value(path, 8);
        let mapped = || {
            let node = btf.offset("vm_area_struct.shared.rb").ok()? as i64;
            let table = word("vm_area_struct.vm_ops").ok()? as i64;
            Some((
                word("address_space.i_mmap.rb_root.rb_node").ok()?,
                table - node,
            ))
        };
        Ok(Self {
            list: btf.offset("super_block.s_inodes")?,
            link: btf.offset("inode.i_sb_list")?,
            superblock: word("inode.i_sb")?,
            mode: btf.offset_of_value("inode.i_mode", 2)?,
            dentries: word("inode.i_dentry")?,
            inode_table: word("inode.i_op")?,
            file_table: word("inode.i_fop")?,
            mapping: word("inode.i_mapping")?,
            mapping_table: word("address_space.a_ops")?,
            mapped: mapped(),
        })
    }

    /// Identifies the inode that was cached last.
    pub fn newest(&self, memory: &impl KernelMemory, superblock: u64) -> Option<u64> {
        memory.pointer(superblock, self.list)
    }

    /// Reads at most `limit` inodes, the newest first.
    pub fn walk(&self, memory: &impl KernelMemory, superblock: u64, limit: usize) -> InodeWalk {
        let head = superblock + self.list;
        let mut tables = Vec::new();
        let mut next = self.newest(memory, superblock);
        for _ in 0..limit {
            let Some(link) = next.filter(|link| *link != head) else {
                break;
            };
            let inode = link.wrapping_sub(self.link);
            let found = self.tables_of(memory, inode);
            next = memory.pointer(link, 0).filter(|next| *next != link);
            if memory.pointer(inode, self.superblock) != Some(superblock) {
                next = None;
                break;
            }
            for seen in found.into_iter().flatten().flatten() {
                if !tables.contains(&seen) {
                    tables.push(seen);
                }
            }
        }
        let is_whole = next == Some(head);
        InodeWalk { tables, is_whole }
    }

    /// The inode's tables, and that of one of its mappings.
    fn tables_of(&self, memory: &impl KernelMemory, inode: u64) -> Option<[Option<SeenTables>; 2]> {
        // One without a name may be half made, or be for the file system's own use.
        memory.pointer(inode, self.dentries)?;
        let space = memory.pointer(inode, self.mapping)?;
        let own = SeenTables {
            addresses: [
                memory.read(inode, self.inode_table)?,
                memory.read(inode, self.file_table)?,
                memory.read(space, self.mapping_table)?,
            ],
            file_type: memory.read::<u16>(inode, self.mode)? & file_type::MASK,
            ..SeenTables::default()
        };
        let of_mapping = self.mapped.and_then(|(root, to_table)| {
            let node = memory.pointer(space, root)?;
            let table = memory.pointer(node.wrapping_add_signed(to_table), 0)?;
            (memory.pointer(space, root) == Some(node)).then_some(SeenTables {
                addresses: [table, 0, 0],
                file_type: file_type::MAPPING,
                ..SeenTables::default()
            })
        });
        Some([Some(own), of_mapping])
    }
}
