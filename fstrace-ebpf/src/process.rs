//! Follows each process from fork to exit, so that even the shortest has an identity.
//!
//! `word::SUBJECT` is the task that a tracepoint is about, and at a fork `word::FIRST` is its parent.

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use fstrace_common::identity::{ANCESTORS, Exit, Process, owner};
use fstrace_common::mark::ACTIVITY;
use fstrace_common::probe::word;

use crate::cgroup::{self, Occasion};
use crate::count::generation;
use crate::environment::{self, Progress};
use crate::maps::{EXITS, PROCESSES, SCANNER};
use crate::memory::{
    atomic_add_u32, context_word, control, current_task, found, hash, kernel, load, now_ns, store,
};
use crate::owner::{announce, older_process};
use crate::{mark, thread};

#[raw_tracepoint]
fn process_fork(context: RawTracePointContext) -> u32 {
    let child = context_word::<{ word::SUBJECT }>(&context);
    thread::forget(child);
    let tid: u32 = kernel(child + offset!(task_pid));
    if tid != pid_of(child) {
        // The id may have been that of a process whose record is not yet freed.
        let _ = PROCESSES.remove(tid);
        return 0;
    }
    let parent = pid_of(context_word::<{ word::FIRST }>(&context));
    let mut process = older_process(parent, child);
    process.ancestors[0] = parent;
    if let Some(parent) = found(PROCESSES.get_ptr_mut(parent)) {
        process.environment = parent.environment;
        for index in 1..ANCESTORS {
            process.ancestors[index] = load(&parent.ancestors[index - 1]);
        }
    }
    renew(&mut process, child, Occasion::Fork);
    0
}

#[raw_tracepoint]
fn process_exec(context: RawTracePointContext) -> u32 {
    mark::set(ACTIVITY);
    environment::begin(current_task());
    scan_on(&context);
    0
}

#[raw_tracepoint]
fn scan_environment(context: RawTracePointContext) -> u32 {
    let Progress::Finished(variables) = environment::advance() else {
        scan_on(&context);
        return 0;
    };
    let task = current_task();
    let mut process = record_of(task);
    process.environment = variables;
    renew(&mut process, task, Occasion::Exec);
    if let Some(thread) = thread::find(task) {
        thread::invalidate(thread);
    }
    0
}

/// A process that is moved into a job's cgroup is another owner from then on.
#[raw_tracepoint]
fn process_move(context: RawTracePointContext) -> u32 {
    let task = context_word::<{ word::SUBJECT }>(&context);
    if task == kernel::<u64>(task + offset!(task_group_leader)) {
        renew(&mut record_of(task), task, Occasion::Move);
        atomic_add_u32(&mut control().epoch, 1);
        mark::set(ACTIVITY);
    }
    0
}

#[raw_tracepoint]
fn process_exit(_: RawTracePointContext) -> u32 {
    tell_exit(current_task());
    0
}

/// Tells how long a job's processes live, which its time in calls is measured against. That needs
/// also the script that started them, and the ranks that make no call.
#[inline(always)]
fn tell_exit(task: u64) -> Option<()> {
    /// A script's short commands are many, and its own life covers theirs.
    const LASTING_NS: u64 = 100_000_000;
    generation()?;
    // Only the first thread of a process has its id.
    let process = found(PROCESSES.get_ptr_mut(kernel::<u32>(task + offset!(task_pid))))?;
    let parent_pid = process.ancestors[0];
    let parent = || found(PROCESSES.get_ptr_mut(parent_pid));
    let time_ns = now_ns();
    if load(&process.is_followed) == 0 {
        let age_ns = time_ns.wrapping_sub(kernel(task + offset!(task_start_time)));
        parent().filter(|parent| load(&parent.is_followed) != 0 && age_ns >= LASTING_NS)?;
    }
    let owner = announce(process, task);
    store(&mut process.is_followed, 0);
    let _ = EXITS.push(&Exit { owner, time_ns }, 0);
    mark::set(ACTIVITY);
    let job = |it: &Process| it.environment ^ hash(&it.cgroups);
    let parent = parent().filter(|parent| job(parent) == job(process))?;
    store(&mut parent.is_followed, 1);
    announce(parent, parent.leader);
    Some(())
}

/// Forgets a task when it is freed. The exit tracepoint is too early: files are closed after it.
#[raw_tracepoint]
fn process_free(context: RawTracePointContext) -> u32 {
    let task = context_word::<{ word::SUBJECT }>(&context);
    thread::forget(task);
    let tid: u32 = kernel(task + offset!(task_pid));
    if found(PROCESSES.get_ptr_mut(tid)).is_some_and(|process| process.leader == task) {
        let _ = PROCESSES.remove(tid);
    }
    0
}

#[inline(always)]
fn scan_on(context: &RawTracePointContext) {
    // SAFETY: the array holds a program of this type, or nothing.
    unsafe { SCANNER.tail_call(context, 0) };
}

#[inline(always)]
fn pid_of(task: u64) -> u32 {
    kernel(task + offset!(task_tgid))
}

#[inline(always)]
fn record_of(leader: u64) -> Process {
    let pid = pid_of(leader);
    match found(PROCESSES.get_ptr_mut(pid)) {
        Some(process) => *process,
        None => older_process(pid, leader),
    }
}

/// Stores `process` as a new owner.
#[inline(always)]
fn renew(process: &mut Process, leader: u64, occasion: Occasion) {
    let pid = pid_of(leader);
    process.owner = owner::new(now_ns(), pid);
    process.leader = leader;
    process.announced = 0;
    cgroup::note(leader, occasion, &mut process.cgroups);
    if PROCESSES.insert(pid, &*process, BPF_ANY.into()).is_err() {
        diagnose!("no room for process {}", pid);
    }
}
