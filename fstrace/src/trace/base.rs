//! The programs that every run needs: those that follow processes, and the one that reads
//! kernel memory. They are all on raw tracepoints, which need no tracefs.

use std::ffi::CStr;

use anyhow::{Result, ensure};

use crate::kernel::{Btf, Hook, Link, ProbeLoader, ProgramName, ProgramSpec, Shape, Words};

pub fn attach(loader: &ProbeLoader, btf: &Btf) -> Result<Vec<Link>> {
    let load = |name, words| loader.load(name, Hook::RawTracepoint, &ProgramSpec::of_words(words));
    loader.set_scanner(&load(ProgramName::ScanEnvironment, Words::default())?)?;
    // The program that frees a process's record is attached before those that make one.
    let hooks = [
        (ProgramName::Peek, c"task_rename", 0),
        (ProgramName::ProcessFree, c"sched_process_free", 1),
        (ProgramName::ProcessExit, c"sched_process_exit", 0),
        (ProgramName::ProcessMove, c"cgroup_attach_task", 1),
        (ProgramName::ProcessExec, c"sched_process_exec", 0),
        (ProgramName::ProcessFork, c"sched_process_fork", 2),
    ];
    let attach = |(name, tracepoint, tasks)| {
        let words = match tasks {
            0 => Words::default(),
            _ => tasks_of(tracepoint, tasks, btf)?,
        };
        Link::raw_tracepoint(&load(name, words)?, tracepoint)
    };
    hooks.into_iter().map(attach).collect()
}

/// Which of a tracepoint's arguments are its `count` tasks. The last of them is the subject.
fn tasks_of(tracepoint: &CStr, count: usize, btf: &Btf) -> Result<Words> {
    let name = tracepoint.to_str()?;
    let arguments = btf.tracepoint(name)?;
    let is_task = |at: &usize| matches!(&arguments[*at], Shape::Pointer(to) if to == "task_struct");
    let tasks = Vec::from_iter((0..arguments.len()).filter(is_task));
    ensure!(
        tasks.len() == count,
        "this kernel's tracepoint {name} has other arguments than are known, which needs a newer \
         fstrace"
    );
    Ok(Words {
        subject: tasks.last().copied(),
        first: tasks.first().copied(),
        ..Words::default()
    })
}
