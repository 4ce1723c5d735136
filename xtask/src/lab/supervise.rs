//! Makes sure that nothing of a lab outlives it.
//!
//! A pid namespace would do that, but fstrace and the daemons it traces must see the kernel's own
//! pids. So two processes in different process groups each adopt all orphans below them.

use std::{
    fs,
    os::unix::process::{CommandExt, parent_id},
    process::{self, Child, Command, ExitCode},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    sys::{
        prctl,
        signal::{Signal, kill},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, getpgrp, setpgid},
};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::plan::Plan;

/// How long a command gets to end by itself once told to.
const GRACE: Duration = Duration::from_secs(5);
const KILL_LIMIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

pub fn start_keeper(plan: &Plan) -> Result<ExitCode> {
    let outcome = adopt_and_wait(&mut stage(plan, "keeper"), GRACE + KILL_LIMIT);
    clean_up(plan);
    outcome.map(ExitCode::from)
}

pub fn keep(plan: &Plan) -> Result<ExitCode> {
    let outcome = keep_host_stage(plan);
    clean_up(plan);
    outcome.map(ExitCode::from)
}

fn keep_host_stage(plan: &Plan) -> Result<u8> {
    let parent = parent_id();
    // The keeper steps out of reach of a kill of the caller's group. The command stays in that
    // group, where it can use the terminal.
    let callers_group = getpgrp();
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    let signals = watch_signals()?;
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    if parent_id() != parent || parent == 1 {
        return Ok(1);
    }
    prctl::set_child_subreaper(true)?;
    let host = stage(plan, "host")
        .process_group(callers_group.as_raw())
        .spawn()?;
    wait(&host, signals, GRACE)
}

/// Runs the caller's command on this machine.
pub fn run_command(plan: &Plan) -> Result<u8> {
    let signals = watch_signals()?;
    let command = plan
        .user_command()
        .spawn()
        .with_context(|| plan.cannot_run())?;
    wait(&command, signals, GRACE)
}

fn stage(plan: &Plan, name: &str) -> Command {
    let mut command = Command::new(plan.xtask());
    command.args(["lab-stage", name]).arg(&plan.dir);
    command
}

fn watch_signals() -> Result<Signals> {
    Ok(Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGTERM])?)
}

fn adopt_and_wait(command: &mut Command, grace: Duration) -> Result<u8> {
    let signals = watch_signals()?;
    prctl::set_child_subreaper(true)?;
    wait(&command.spawn()?, signals, grace)
}

/// Returns the child's status. A signal to end is passed on, and the child given `grace` to obey.
fn wait(child: &Child, mut signals: Signals, grace: Duration) -> Result<u8> {
    let child = Pid::from_raw(child.id().cast_signed());
    let signal = loop {
        if let Some(code) = reap(child) {
            return Ok(code);
        }
        if let Some(signal) = signals.wait().find(|&signal| signal != SIGCHLD) {
            break signal;
        }
    };
    kill(child, Signal::SIGTERM)?;
    let start = Instant::now();
    while reap(child).is_none() && start.elapsed() < grace {
        thread::sleep(POLL);
    }
    Ok(128 + signal as u8)
}

/// Collects every child that has ended, and returns the status of `wanted` if it is among them.
fn reap(wanted: Pid) -> Option<u8> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, code)) if pid == wanted => return Some(code as u8),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == wanted => {
                return Some(128 + signal as u8);
            }
            Ok(WaitStatus::StillAlive) | Err(_) => return None,
            Ok(_) => {}
        }
    }
}

fn clean_up(plan: &Plan) {
    let start = Instant::now();
    // Each round orphans the next generation, which then becomes our children.
    while waitpid(None, Some(WaitPidFlag::WNOHANG)) != Err(Errno::ECHILD) {
        let children = children();
        if start.elapsed() > KILL_LIMIT {
            eprintln!("xtask: these processes of the lab do not end: {children:?}");
            break;
        }
        for child in children {
            kill(child, Signal::SIGKILL).ok();
        }
        reap(Pid::this());
        thread::sleep(POLL);
    }
    if let Err(error) = fs::remove_dir_all(&plan.dir)
        && plan.dir.exists()
    {
        eprintln!("xtask: cannot remove {}: {error}", plan.dir.display());
    }
}

fn children() -> Vec<Pid> {
    let ours = format!("\nPPid:\t{}\n", process::id());
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let status = fs::read(entry.path().join("status")).ok()?;
            String::from_utf8_lossy(&status)
                .contains(&ours)
                .then(|| Pid::from_raw(pid))
        })
        .collect()
}
