//! Takes the kernel's BTF, and gives the offsets of the struct members that the probes read. Each
//! must have the type that they read it as.

use std::ops::RangeBounds;

use anyhow::{Result, ensure};
use fstrace_common::settings::Offsets;

use super::{Btf, MemberType};

pub fn offsets(btf: &Btf) -> Result<Offsets> {
    let int = |path| btf.offset_of_value(path, 4);
    let long = |path| btf.offset_of_value(path, 8);
    let pointer = |path| pointer(btf, path);
    let controller = |id| {
        let (index, states) = (
            btf.enumerator("cgroup_subsys_id", id),
            array(btf, "css_set.subsys", 1..).ok(),
        );
        index
            .zip(states)
            .map_or(u64::MAX, |(index, states)| states + 8 * u64::from(index))
    };
    Ok(Offsets {
        task_pid: int("task_struct.pid")?,
        task_tgid: int("task_struct.tgid")?,
        task_flags: int("task_struct.flags")?,
        task_comm: array(btf, "task_struct.comm", 16..)?,
        task_start_time: long("task_struct.start_time")?,
        task_group_leader: pointer("task_struct.group_leader")?,
        task_real_cred: pointer("task_struct.real_cred")?,
        task_mm: pointer("task_struct.mm")?,
        task_cgroups: pointer("task_struct.cgroups")?,
        task_nsproxy: pointer("task_struct.nsproxy")?,
        task_pid_links: array(btf, "task_struct.pid_links|pids", 1..)?,
        cred_uid: int("cred.uid")?,
        cred_fsuid: int("cred.fsuid")?,
        cred_fsgid: int("cred.fsgid")?,
        mm_env_start: long("mm_struct.env_start")?,
        mm_env_end: long("mm_struct.env_end")?,
        css_set_hierarchies: [
            pointer("css_set.dfl_cgrp")?,
            controller("freezer_cgrp_id"),
            controller("cpuset_cgrp_id"),
            controller("memory_cgrp_id"),
            controller("cpuacct_cgrp_id"),
        ],
        css_cgroup: pointer("cgroup_subsys_state.cgroup")?,
        cgroup_serial: long("cgroup.self.serial_nr")?,
        cgroup_node: pointer("cgroup.kn")?,
        kernfs_name: pointer("kernfs_node.name")?,
        kernfs_parent: pointer("kernfs_node.__parent|parent")?,
        nsproxy_pid_namespace: pointer("nsproxy.pid_ns_for_children")?,
        pid_namespace_level: int("pid_namespace.level")?,
        pid_namespace_tree: pointer("pid_namespace.idr.idr_rt.xa_head|rnode")?,
        tree_node_shift: btf.offset_of_value("xa_node|radix_tree_node.shift", 1)?,
        tree_node_slots: array(btf, "xa_node|radix_tree_node.slots", 64..=64)?,
        pid_tasks: array(btf, "pid.tasks", 1..)?,
        dentry_parent: pointer("dentry.d_parent")?,
        dentry_name: pointer("dentry.d_name.name")?,
        dentry_hash: long("dentry.d_name.hash_len")?,
        dentry_inode: pointer("dentry.d_inode")?,
        dentry_alias: alias_link(btf)?,
        file_dentry: pointer("file.f_path.dentry")?,
        inode_mode: btf.offset_of_value("inode.i_mode", 2)?,
        inode_number: long("inode.i_ino")?,
        inode_generation: int("inode.i_generation")?,
        inode_superblock: pointer("inode.i_sb")?,
        inode_hash_link: pointer("inode.i_hash.next")?,
        inode_aliases: pointer("inode.i_dentry.first")?,
        inode_node: btf.size_of("inode")?,
        inode_operations: pointer("inode.i_op")?,
        inode_file_operations: pointer("inode.i_fop")?,
        inode_mapping: pointer("inode.i_mapping")?,
        mapping_operations: pointer("address_space.a_ops")?,
        superblock_type: pointer("super_block.s_type")?,
        superblock_magic: long("super_block.s_magic")?,
        superblock_subtype: pointer("super_block.s_subtype")?,
        superblock_namespace: pointer("super_block.s_user_ns")?,
        user_namespace_level: int("user_namespace.level")?,
        iter_count: long("iov_iter.count")?,
        file_flags: int("file.f_flags")?,
        kiocb_offset: long("kiocb.ki_pos")?,
        kiocb_complete: pointer("kiocb.ki_complete")?,
        fault_page: long("vm_fault.pgoff")?,
    })
}

/// Where a dentry is linked into its inode's list.
pub fn alias_link(btf: &Btf) -> Result<u64> {
    (btf.offset("dentry.d_u.d_alias")).or_else(|_| btf.offset("dentry.d_alias"))
}

fn pointer(btf: &Btf, path: &str) -> Result<u64> {
    ensure!(
        btf.member_type(path)? == MemberType::Pointer,
        "this kernel's {path} is no pointer, which needs a newer fstrace"
    );
    btf.offset(path)
}

fn array(btf: &Btf, path: &str, lengths: impl RangeBounds<u32>) -> Result<u64> {
    ensure!(
        matches!(btf.member_type(path)?, MemberType::Array { length } if lengths.contains(&length)),
        "this kernel's {path} is not the array that is known, which needs a newer fstrace"
    );
    btf.offset(path)
}
