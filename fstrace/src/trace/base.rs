//! The programs that every run needs: those that follow processes, and the one that reads
//! kernel memory. They are all on raw tracepoints, which need no tracefs.

use anyhow::Result;

use crate::kernel::{Hook, Link, ProbeLoader, ProgramName, ProgramSpec};

pub fn attach(loader: &ProbeLoader) -> Result<Vec<Link>> {
    let spec = ProgramSpec::default();
    let load = |name| loader.load(name, Hook::RawTracepoint, &spec);
    loader.set_scanner(&load(ProgramName::ScanEnvironment)?)?;
    // The program that frees a process's record is attached before those that make one.
    let hooks = [
        (ProgramName::Peek, c"task_rename"),
        (ProgramName::ProcessFree, c"sched_process_free"),
        (ProgramName::ProcessMove, c"cgroup_attach_task"),
        (ProgramName::ProcessExec, c"sched_process_exec"),
        (ProgramName::ProcessFork, c"sched_process_fork"),
    ];
    hooks
        .into_iter()
        .map(|(name, tracepoint)| Link::raw_tracepoint(&load(name)?, tracepoint))
        .collect()
}
