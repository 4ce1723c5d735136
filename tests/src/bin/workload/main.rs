//! Makes a known number of calls, and prints what it did. See [`fstrace_tests::Task`].

mod aio;
mod buffer;
mod calls;
mod child;
mod fuse;
mod mixed;
mod tasks;

use std::io;

use anyhow::{Context, Result};
use fstrace_tests::Task;
use nix::unistd::{Gid, Uid, setgid, setuid};

fn main() -> Result<()> {
    let mut args = std::env::args_os().skip(1);
    let mut next = || args.next()?.into_string().ok();
    let task = next().context("usage: workload TASK-AS-JSON [UID]")?;
    // Here and not before exec, as other users may be unable to reach the binary.
    if let Some(uid) = next() {
        become_user(uid.parse()?)?;
    }
    let ledger = match serde_json::from_str(&task)? {
        Task::Mixed {
            dir,
            counts,
            direct_only,
        } => mixed::run(&dir, counts, direct_only),
        Task::Call { dir, name, times } => calls::run(&dir, &name, times),
        Task::Statfs { dir, threads, each } => tasks::statfs(&dir, threads, each),
        Task::Forks { dir, count, reuse } => tasks::forks(&dir, count, &reuse),
        Task::Direct {
            file,
            size,
            writes,
            reads,
        } => tasks::direct(&file, size, writes, reads),
        Task::ManyFiles {
            dir,
            count,
            slow_writes,
        } => tasks::many_files(&dir, count, slow_writes),
        Task::Mkdirs { dir, count } => tasks::mkdirs(&dir, count),
        Task::ParallelMkdirs {
            dir,
            threads,
            one_directory,
        } => tasks::parallel_mkdirs(&dir, threads, one_directory),
        Task::FsyncAmongReads { file, reads } => tasks::fsync_among_reads(&file, reads),
        Task::Fuse {
            dir,
            kind,
            source,
            uid,
        } => fuse::serve(&dir, &kind, &source, uid),
    }?;
    println!("{}", serde_json::to_string(&ledger)?);
    Ok(())
}

/// Ends the preparation, and waits for a line or the end of the input.
fn ready() -> io::Result<()> {
    println!("ready");
    io::stdin().read_line(&mut String::new()).map(drop)
}

fn become_user(uid: u32) -> nix::Result<()> {
    setgid(Gid::from_raw(uid))?;
    setuid(Uid::from_raw(uid))
}
