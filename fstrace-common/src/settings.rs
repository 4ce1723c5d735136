//! What every program is told at load: the run's choices, and where this kernel keeps things.

use bytemuck::{Pod, Zeroable};

use crate::identity::HIERARCHIES;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Settings {
    pub slow_ns: u64,
    /// Nonzero if paths are read, of slow calls and of the files that are counted.
    pub paths: u64,
    /// Nonzero if calls are counted by file and size.
    pub files: u64,
    /// `O_DIRECT`, which differs between architectures; zero if the `aio` layer is not wanted.
    pub direct_flag: u64,
    /// The [`crate::front::shift`] of the front table of calls. The loader sets it.
    pub front_shift: u64,
    pub offsets: Offsets,
}

/// Byte offsets of members, named `struct_member`, from the running kernel's BTF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Offsets {
    pub task_pid: u64,
    pub task_tgid: u64,
    pub task_flags: u64,
    pub task_comm: u64,
    pub task_start_time: u64,
    pub task_group_leader: u64,
    pub task_real_cred: u64,
    pub task_mm: u64,
    pub task_cgroups: u64,
    pub task_nsproxy: u64,
    pub task_pid_links: u64,
    pub cred_uid: u64,
    pub cred_fsuid: u64,
    pub cred_fsgid: u64,
    pub mm_env_start: u64,
    pub mm_env_end: u64,
    /// The offsets in `css_set` of cgroup v2's `cgroup`, then of each v1 controller's state.
    /// `u64::MAX` stands for a controller that the kernel lacks.
    pub css_set_hierarchies: [u64; HIERARCHIES],
    pub css_cgroup: u64,
    pub cgroup_serial: u64,
    pub cgroup_node: u64,
    pub kernfs_name: u64,
    pub kernfs_parent: u64,
    pub nsproxy_pid_namespace: u64,
    pub pid_namespace_level: u64,
    pub pid_namespace_tree: u64,
    pub tree_node_shift: u64,
    pub tree_node_slots: u64,
    pub pid_tasks: u64,
    pub dentry_parent: u64,
    pub dentry_name: u64,
    /// Of the hash of its name and parent, together with the name's length.
    pub dentry_hash: u64,
    pub dentry_inode: u64,
    pub dentry_alias: u64,
    pub file_dentry: u64,
    pub inode_mode: u64,
    pub inode_number: u64,
    pub inode_generation: u64,
    pub inode_superblock: u64,
    pub inode_hash_link: u64,
    pub inode_aliases: u64,
    /// Of a FUSE inode's node id, which follows the VFS inode.
    pub inode_node: u64,
    pub inode_operations: u64,
    pub inode_file_operations: u64,
    pub inode_mapping: u64,
    pub mapping_operations: u64,
    pub superblock_type: u64,
    pub superblock_magic: u64,
    pub superblock_subtype: u64,
    pub superblock_namespace: u64,
    pub user_namespace_level: u64,
    pub iter_count: u64,
    pub file_flags: u64,
    pub kiocb_offset: u64,
    pub kiocb_complete: u64,
    pub fault_page: u64,
}
