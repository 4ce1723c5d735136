//! Takes a thread, and gives its owner's id. Each owner is announced to user space once.

use aya_ebpf::bindings::BPF_NOEXIST;
use fstrace_common::identity::{Announcement, Process, environment, owner};

use crate::maps::{ANNOUNCEMENTS, PROCESSES};
use crate::memory::{copy, found, kernel, load, now_ns, store, zeroed};

/// The record of a process that was there before the probes.
#[inline(always)]
pub fn older_process(pid: u32, leader: u64) -> Process {
    Process {
        owner: owner::new(now_ns(), pid),
        leader,
        environment: environment::of_older(pid),
        ..zeroed()
    }
}

/// The owner of a thread, by its `task_struct`.
#[inline(always)]
pub fn of_task(task: u64) -> u64 {
    of_task_if_told(task).0
}

/// The owner of a thread, and whether that owner has been announced to user space.
#[inline(always)]
pub fn of_task_if_told(task: u64) -> (u64, bool) {
    match process_of(task) {
        Some(process) => (
            announce_caller(process, task),
            load(&process.announced) != 0,
        ),
        None => {
            diagnose!("an owner is unknown: the table of processes is full");
            (owner::UNKNOWN, false)
        }
    }
}

/// The owner of the thread with id `tid` in the current process's pid namespace.
#[inline(always)]
pub fn of_tid(tid: u32, namespaced: bool) -> u64 {
    if !namespaced && let Some(process) = found(PROCESSES.get_ptr_mut(tid)) {
        // This finds even a process that has exited since it made the request.
        return announce_caller(process, process.leader);
    }
    match find_task(tid) {
        0 => {
            diagnose!("an owner is unknown: thread {} has gone", tid);
            owner::UNKNOWN
        }
        task => of_task(task),
    }
}

#[inline(always)]
fn process_of(task: u64) -> Option<&'static mut Process> {
    let pid: u32 = kernel(task + offset!(task_tgid));
    found(PROCESSES.get_ptr_mut(pid)).or_else(|| {
        let process = older_process(pid, kernel(task + offset!(task_group_leader)));
        let _ = PROCESSES.insert(pid, &process, BPF_NOEXIST.into());
        found(PROCESSES.get_ptr_mut(pid))
    })
}

#[inline(always)]
fn announce_caller(process: &mut Process, task: u64) -> u64 {
    if load(&process.announced) == 0 {
        store(&mut process.is_followed, 1);
        if let Some(parent) = found(PROCESSES.get_ptr_mut(process.ancestors[0])) {
            store(&mut parent.is_followed, 1);
        }
    }
    announce(process, task)
}

/// Tells user space of the process, unless that has been done. Gives its owner.
#[inline(always)]
pub fn announce(process: &mut Process, task: u64) -> u64 {
    if load(&process.announced) == 0 {
        let leader = process.leader;
        let credentials: u64 = kernel(task + offset!(task_real_cred));
        let mut announcement = Announcement {
            process: zeroed(),
            born_ns: kernel(leader + offset!(task_start_time)),
            comm: bytemuck::cast(kernel::<[u64; 2]>(leader + offset!(task_comm))),
            thread_comm: bytemuck::cast(kernel::<[u64; 2]>(task + offset!(task_comm))),
            tid: kernel(task + offset!(task_pid)),
            uid: kernel(credentials + offset!(cred_uid)),
            fsuid: kernel(credentials + offset!(cred_fsuid)),
            fsgid: kernel(credentials + offset!(cred_fsgid)),
            flags: kernel::<u32>(task + offset!(task_flags)).into(),
        };
        copy(&mut announcement.process, process);
        if ANNOUNCEMENTS.push(&announcement, 0).is_ok() {
            store(&mut process.announced, 1);
        } else {
            diagnose!("an owner has no name yet: the queue of announcements is full");
        }
    }
    process.owner
}

/// The `task_struct` with this id in the current pid namespace, or zero. It walks the namespace's
/// radix tree of pids, as the baseline has no helper for that.
#[inline(always)]
fn find_task(tid: u32) -> u64 {
    const NODE_TAG: u64 = 3;
    /// Each level covers six bits, and a pid has at most 22.
    const LEVELS: u32 = 4;
    let namespaces: u64 = kernel(crate::memory::current_task() + offset!(task_nsproxy));
    let namespace: u64 = kernel(namespaces + offset!(nsproxy_pid_namespace));
    let mut entry: u64 = kernel(namespace + offset!(pid_namespace_tree));
    for _ in 0..LEVELS {
        if entry & NODE_TAG == 0 {
            break;
        }
        let node = entry & !NODE_TAG;
        let shift: u8 = kernel(node + offset!(tree_node_shift));
        let slot = u64::from(tid) >> (shift & 63) & 63;
        entry = kernel(node + offset!(tree_node_slots) + 8 * slot);
    }
    match kernel::<u64>(entry + offset!(pid_tasks)) {
        0 => 0,
        link => link - offset!(task_pid_links),
    }
}
