//! What the probes tell user space of a file system that has no written table of probes.

use bytemuck::{Pod, Zeroable};

/// The bits of an inode's mode that give its type, and the types that have tables of their own.
pub mod file_type {
    pub const MASK: u16 = 0o170_000;
    pub const DIRECTORY: u16 = 0o040_000;
    pub const REGULAR: u16 = 0o100_000;
    pub const LINK: u16 = 0o120_000;
    /// In place of a type: the tables are a mapping's.
    pub const MAPPING: u16 = 0;
}

/// The addresses of the operation tables of one inode or mapping. It is the key of a map.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct SeenTables {
    /// An inode's `inode_operations`, `file_operations` and `address_space_operations`; or a
    /// mapping's `vm_operations_struct` and zeros.
    pub addresses: [u64; 3],
    pub mount_kind: u32,
    pub file_type: u16,
    pub padding: u16,
}

/// Values of [`crate::probe::Probe::reveals`]: whose tables can be read once a call has returned.
pub mod reveals {
    pub const NOTHING: u32 = 0;
    /// Those of the inode of the call's dentry.
    pub const INODE: u32 = 1;
    /// That of the mapping that is the first word, to which [`crate::probe::Probe::mode`] leads.
    pub const MAPPING: u32 = 2;
}
