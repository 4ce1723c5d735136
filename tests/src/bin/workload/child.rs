//! Children that make their calls and nothing else.

use anyhow::{Result, ensure};
use nix::errno::Errno;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

/// The arguments of `clone3`, as far as Linux 5.5 has them.
#[repr(C)]
#[derive(Default)]
struct CloneArgs {
    flags: u64,
    pidfd: u64,
    child_tid: u64,
    parent_tid: u64,
    exit_signal: u64,
    stack: u64,
    stack_size: u64,
    tls: u64,
    set_tid: u64,
    set_tid_size: u64,
}

/// Runs `body` in a child of this single-threaded process, with the pid `wanted` if that is free,
/// and gives the child's pid. The child shares the table of descriptors, so its exit closes none.
pub fn run(wanted: Option<u32>, body: impl FnOnce() -> Result<()>) -> Result<u32> {
    let pid = match clone(wanted) {
        Err(Errno::EEXIST) => clone(None),
        Err(Errno::ENOSYS) => clone_on_rhel_8(wanted),
        other => other,
    }?;
    if pid.as_raw() == 0 {
        let failed = body().inspect_err(|error| eprintln!("{error:#}")).is_err();
        // SAFETY: ending the process without its destructors has no preconditions.
        unsafe { libc::_exit(failed.into()) }
    }
    let status = waitpid(pid, None)?;
    ensure!(
        status == WaitStatus::Exited(pid, 0),
        "the child failed: {status:?}"
    );
    Ok(pid.as_raw() as u32)
}

fn clone(wanted: Option<u32>) -> nix::Result<Pid> {
    let args = CloneArgs {
        flags: libc::CLONE_FILES as u64,
        exit_signal: libc::SIGCHLD as u64,
        set_tid: wanted.as_ref().map_or(0, |pid| &raw const *pid as u64),
        set_tid_size: wanted.is_some().into(),
        ..CloneArgs::default()
    };
    // SAFETY: `args` and `wanted` outlive the call. The child gets a copy of the memory, in
    // which no other thread holds a lock.
    let pid = unsafe { libc::syscall(libc::SYS_clone3, &raw const args, size_of_val(&args)) };
    Errno::result(pid).map(|pid| Pid::from_raw(pid as i32))
}

/// Without `clone3`, the kernel can only be told which pid it has given out last.
fn clone_on_rhel_8(wanted: Option<u32>) -> nix::Result<Pid> {
    if let Some(pid) = wanted {
        let last = (pid - 1).to_string();
        std::fs::write("/proc/sys/kernel/ns_last_pid", last).map_err(|_| Errno::EIO)?;
    }
    let flags = libc::CLONE_FILES | libc::SIGCHLD;
    // SAFETY: as in `clone`. With a null stack the child goes on in its copy of this one.
    let pid = unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) };
    Errno::result(pid).map(|pid| Pid::from_raw(pid as i32))
}
