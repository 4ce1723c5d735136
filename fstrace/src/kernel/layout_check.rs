//! Holds the offsets and constants that the probes rely on against the running kernel, by reading
//! what is known in another way: this thread, and a file that it opens.

use anyhow::{Context, Result, ensure};
use fstrace_common::probe::{FAULT_RETRY, Probe, ending, fault_errno};
use fstrace_common::settings::Offsets;
use nix::unistd::{getegid, geteuid, gettid, getuid};

use super::hook::place;
use super::own_file::OwnFile;
use super::{Btf, KernelMemory, KernelReader, procfs};

const STATUS: &str = "/proc/self/status";

/// Fails if anything that every layer needs is not where `offsets` say.
pub fn check_layout(btf: &Btf, offsets: &Offsets, memory: &KernelReader) -> Result<()> {
    let task = (memory.current_task()).context("the probe that reads kernel memory never ran")?;
    let checks = [
        ("the registers", Some(has_known_registers(btf))),
        (
            "a thread's ids and name",
            is_this_thread(offsets, memory, task),
        ),
        ("a thread's user", has_this_user(offsets, memory, task)),
        (
            "the environment",
            has_this_environment(offsets, memory, task),
        ),
        ("the tree of pids", is_in_pid_tree(offsets, memory, task)),
        ("a thread's cgroup", has_cgroup(offsets, memory, task)),
        (
            "a file's name and flags",
            names_a_file(btf, offsets, memory),
        ),
    ];
    for (what, holds) in checks {
        ensure!(
            holds == Some(true),
            "reading {what} as the kernel's BTF describes gave wrong values, so no figure could \
             be trusted; this needs a newer fstrace"
        );
    }
    Ok(())
}

/// Fails if a bit that `probe` tests has another meaning in this kernel.
pub fn check_constants(probe: &Probe, btf: &Btf, memory: &KernelReader) -> Result<()> {
    if probe.ending == ending::FAULT {
        // Not every kernel's BTF has these.
        let bit = |name| btf.enumerator("vm_fault_reason", name).map(u64::from);
        let is_error = |name| bit(name).is_none_or(|bit| fault_errno(bit) != 0);
        let errors = ["VM_FAULT_OOM", "VM_FAULT_SIGBUS", "VM_FAULT_SIGSEGV"];
        ensure!(
            bit("VM_FAULT_RETRY").is_none_or(|bit| bit == FAULT_RETRY)
                && errors.into_iter().all(is_error)
                && bit("VM_FAULT_LOCKED").is_none_or(|bit| fault_errno(bit) == 0),
            "this kernel's page faults have other results than are known"
        );
    }
    // The flags are those of the file's mode, unless they have an argument to themselves.
    if probe.ending == ending::ATOMIC_OPEN && probe.flags_offset != 0 {
        let file = OwnFile::open(STATUS, btf, memory);
        let mode = file.and_then(|it| memory.read::<u32>(it.address, probe.flags_offset.into()));
        let bits = probe.opened_flag | probe.created_flag;
        ensure!(
            mode.is_none_or(|mode| mode & bits == probe.opened_flag),
            "this kernel marks an opened file in another way than is known"
        );
    }
    Ok(())
}

fn has_known_registers(btf: &Btf) -> bool {
    place::NAMED.iter().all(|(name, word)| {
        let offset = btf.offset(&format!("pt_regs.{name}"));
        offset.is_ok_and(|offset| offset == 8 * *word as u64)
    })
}

fn is_this_thread(offsets: &Offsets, memory: &KernelReader, task: u64) -> Option<bool> {
    let leader = memory.pointer(task, offsets.task_group_leader)?;
    let ids: [u32; 3] = [
        memory.read(task, offsets.task_pid)?,
        memory.read(task, offsets.task_tgid)?,
        memory.read(leader, offsets.task_pid)?,
    ];
    let (tid, pid) = (gettid().as_raw().cast_unsigned(), std::process::id());
    let name = nix::sys::prctl::get_name().ok()?;
    Some(ids == [tid, pid, pid] && memory.string(task + offsets.task_comm, 16)? == name.as_bytes())
}

fn has_this_user(offsets: &Offsets, memory: &KernelReader, task: u64) -> Option<bool> {
    let credentials = memory.pointer(task, offsets.task_real_cred)?;
    let ids = [offsets.cred_uid, offsets.cred_fsuid, offsets.cred_fsgid];
    let known = [getuid().as_raw(), geteuid().as_raw(), getegid().as_raw()];
    Some(ids.map(|id| memory.read(credentials, id)) == known.map(Some))
}

fn has_this_environment(offsets: &Offsets, memory: &KernelReader, task: u64) -> Option<bool> {
    /// Of `env_start` and `env_end`, among the fields that follow the name.
    const FIELD: usize = 47;
    let stat = procfs::read("/proc/self/stat")?;
    let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(FIELD);
    let space = memory.pointer(task, offsets.task_mm)?;
    let read = [offsets.mm_env_start, offsets.mm_env_end].map(|at| memory.read::<u64>(space, at));
    Some(fields.take(2).map(|it| it.parse().ok()).eq(read))
}

/// Walks the tree as the probes do.
fn is_in_pid_tree(offsets: &Offsets, memory: &KernelReader, task: u64) -> Option<bool> {
    const NODE_TAG: u64 = 3;
    const LEVELS: usize = 4;
    let namespaces = memory.pointer(task, offsets.task_nsproxy)?;
    let namespace = memory.pointer(namespaces, offsets.nsproxy_pid_namespace)?;
    let mut entry = memory.pointer(namespace, offsets.pid_namespace_tree)?;
    for _ in 0..LEVELS {
        if entry & NODE_TAG != 0 {
            let node = entry & !NODE_TAG;
            let shift: u8 = memory.read(node, offsets.tree_node_shift)?;
            let slot = gettid().as_raw() as u64 >> (shift & 63) & 63;
            entry = memory.pointer(node, offsets.tree_node_slots + 8 * slot)?;
        }
    }
    Some(memory.pointer(entry, offsets.pid_tasks)? == task + offsets.task_pid_links)
}

/// A cgroup begins with a state that points back to it.
fn has_cgroup(offsets: &Offsets, memory: &KernelReader, task: u64) -> Option<bool> {
    let set = memory.pointer(task, offsets.task_cgroups)?;
    let group = memory.pointer(set, offsets.css_set_hierarchies[0])?;
    let node = memory.pointer(group, offsets.cgroup_node)?;
    memory.string(memory.pointer(node, offsets.kernfs_name)?, 1)?;
    Some(memory.pointer(group, offsets.css_cgroup)? == group)
}

fn names_a_file(btf: &Btf, offsets: &Offsets, memory: &KernelReader) -> Option<bool> {
    // The probes need no table of descriptors, so one that is unknown is no reason to refuse.
    let Some(file) = OwnFile::open(STATUS, btf, memory) else {
        return Some(true);
    };
    let name = |dentry| memory.string(memory.pointer(dentry, offsets.dentry_name)?, 16);
    let dentry = memory.pointer(file.address, offsets.file_dentry)?;
    memory.pointer(dentry, offsets.dentry_inode)?;
    let folder = name(memory.pointer(dentry, offsets.dentry_parent)?)?;
    let flags: i32 = memory.read(file.address, offsets.file_flags)?;
    Some(
        name(dentry)? == b"status"
            && folder == std::process::id().to_string().as_bytes()
            && flags & (libc::O_NONBLOCK | libc::O_DIRECT) == libc::O_NONBLOCK,
    )
}
