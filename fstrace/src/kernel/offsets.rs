//! Takes the kernel's BTF, and gives the offsets of the struct members that the probes read.

use anyhow::Result;
use fstrace_common::settings::Offsets;

use super::Btf;

pub fn offsets(btf: &Btf) -> Result<Offsets> {
    let of = |path| btf.offset(path);
    let controller = |id| {
        let (index, states) = (
            btf.enumerator("cgroup_subsys_id", id),
            of("css_set.subsys").ok(),
        );
        index
            .zip(states)
            .map_or(u64::MAX, |(index, states)| states + 8 * u64::from(index))
    };
    Ok(Offsets {
        task_pid: of("task_struct.pid")?,
        task_tgid: of("task_struct.tgid")?,
        task_flags: of("task_struct.flags")?,
        task_comm: of("task_struct.comm")?,
        task_start_time: of("task_struct.start_time")?,
        task_group_leader: of("task_struct.group_leader")?,
        task_real_cred: of("task_struct.real_cred")?,
        task_mm: of("task_struct.mm")?,
        task_cgroups: of("task_struct.cgroups")?,
        task_nsproxy: of("task_struct.nsproxy")?,
        task_pid_links: of("task_struct.pid_links|pids")?,
        cred_uid: of("cred.uid")?,
        cred_fsuid: of("cred.fsuid")?,
        cred_fsgid: of("cred.fsgid")?,
        mm_env_start: of("mm_struct.env_start")?,
        mm_env_end: of("mm_struct.env_end")?,
        css_set_hierarchies: [
            of("css_set.dfl_cgrp")?,
            controller("freezer_cgrp_id"),
            controller("cpuset_cgrp_id"),
            controller("memory_cgrp_id"),
            controller("cpuacct_cgrp_id"),
        ],
        css_cgroup: of("cgroup_subsys_state.cgroup")?,
        cgroup_serial: of("cgroup.self.serial_nr")?,
        cgroup_node: of("cgroup.kn")?,
        kernfs_name: of("kernfs_node.name")?,
        kernfs_parent: of("kernfs_node.__parent|parent")?,
        nsproxy_pid_namespace: of("nsproxy.pid_ns_for_children")?,
        pid_namespace_tree: of("pid_namespace.idr.idr_rt.xa_head|rnode")?,
        tree_node_shift: of("xa_node|radix_tree_node.shift")?,
        tree_node_slots: of("xa_node|radix_tree_node.slots")?,
        pid_tasks: of("pid.tasks")?,
        dentry_parent: of("dentry.d_parent")?,
        dentry_name: of("dentry.d_name.name")?,
        dentry_inode: of("dentry.d_inode")?,
        file_dentry: of("file.f_path.dentry")?,
        superblock_subtype: of("super_block.s_subtype")?,
        superblock_namespace: of("super_block.s_user_ns")?,
        user_namespace_level: of("user_namespace.level")?,
        iter_count: of("iov_iter.count")?,
        file_flags: of("file.f_flags")?,
        kiocb_complete: of("kiocb.ki_complete")?,
        fault_page: of("vm_fault.pgoff")?,
    })
}
