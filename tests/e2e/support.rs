//! What several topics need.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use fstrace_tests::{
    Call, Fs, Guard, Lab, Process, Report, Row, Task, Workload, fstrace, wait_until,
};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::Value;

pub const GLUSTER: &[Fs] = &[Fs::Gluster];
pub const CEPH: &[Fs] = &[Fs::Ceph];
pub const LUSTRE: &[Fs] = &[Fs::Lustre];
/// The labs whose client is a kernel module. Both run in guests.
pub const IN_KERNEL: &[Fs] = &[Fs::Ceph, Fs::Lustre];

pub const NOBODY: u32 = 65534;
pub const MS: u64 = 1_000_000;

pub fn text(path: &Path) -> &str {
    path.to_str().expect("the tests' paths are UTF-8")
}

pub fn rows_of(report: &Report, pid: u32) -> Vec<&Row> {
    let rows = report.rows.iter();
    rows.filter(|row| row.pid == Some(pid)).collect()
}

pub fn now_ns() -> Result<u64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64)
}

/// A local directory that anyone may write to.
pub fn public_dir(lab: &Lab) -> Result<PathBuf> {
    let dir = lab.local_dir("public")?;
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o777))?;
    Ok(dir)
}

/// Runs a script in `dir` as a Slurm job, and gives its output.
pub fn shell(script: &str, dir: &Path, job: &str) -> Result<String> {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(dir);
    let finished = Process::spawn(command.env("SLURM_JOB_ID", job))?.wait_for_script()?;
    Ok(finished.success()?.stdout)
}

/// A copy of the binary under test that the user nobody runs.
pub fn fstrace_as_nobody(lab: &Lab) -> Result<Command> {
    let copy = public_dir(lab)?.join("fstrace");
    fs::copy(fstrace().get_program(), &copy)?;
    let mut command = Command::new(&copy);
    command.uid(NOBODY).gid(NOBODY).current_dir("/");
    Ok(command)
}

pub fn lctl(args: &[&str]) -> Result<String> {
    Process::output(Command::new("lctl").args(args))
}

/// Likewise, but where the servers are.
pub fn servers_lctl(args: &[&str]) -> Result<String> {
    Lab::current()?.ctl(&[&["on-servers", "lctl"], args].concat())
}

/// Has Lustre's servers pause before they handle a request.
pub fn pause_lustre(ms: u32) -> Result<Guard> {
    let guard = Guard::new(|| servers_lctl(&["set_param", "fail_loc=0"]).map(drop));
    servers_lctl(&["set_param", &format!("fail_val={ms}"), "fail_loc=0x50a"])?;
    Ok(guard)
}

/// Delays every request to Ceph's or Lustre's servers.
pub fn delay(lab: &Lab, ms: u32) -> Result<Guard> {
    match lab.fs {
        Fs::Lustre => pause_lustre(ms),
        _ => lab.ctl_until(&["delay", &ms.to_string()], &["delay", "0"]),
    }
}

/// Keeps the metadata server from answering.
pub fn stall_metadata(lab: &Lab) -> Result<Guard> {
    match lab.fs {
        Fs::Lustre => pause_lustre(600_000),
        _ => lab.stall("mds"),
    }
}

pub fn metadata_server(lab: &Lab) -> &'static str {
    match lab.fs {
        Fs::Lustre => "lustre-MDT0000",
        _ => "mds.0",
    }
}

/// `fstrace blocked --format json`
#[derive(Deserialize)]
pub struct Blocked {
    pub in_flight: Vec<Call>,
    pub servers: Vec<Value>,
}

pub fn blocked(args: &[&str]) -> Result<Blocked> {
    let json = json_of(fstrace().arg("blocked").args(args))?;
    Ok(serde_json::from_value(json)?)
}

/// A GlusterFS mount within a guest, whose kernel has probes for the `vfs` layer.
pub fn local_gluster(lab: &Lab) -> Result<(PathBuf, Guard)> {
    lab.mount_with(&["mount-local-gluster"], &[])
}

/// A Gluster mount whose daemon the test may stop, in any lab.
pub fn own_gluster(lab: &Lab) -> Result<(PathBuf, Guard)> {
    lab.mount_with(&[gluster_verb(lab)], &[])
}

/// The control command that mounts one.
pub fn gluster_verb(lab: &Lab) -> &'static str {
    match lab.fs {
        Fs::Gluster => "mount",
        _ => "mount-local-gluster",
    }
}

/// A new Gluster volume of the native lab.
pub fn volume(lab: &Lab, name: &str, options: &[&str]) -> Result<(PathBuf, Guard)> {
    lab.mount_with(&["volume", name], options)
}

/// The daemon of a Gluster mount that the test has made itself.
pub fn daemon_of(mount: &Path) -> Result<Pid> {
    let tail = format!("\0{}\0", mount.display());
    let serves = |pid: &i32| {
        let words = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        words.ends_with(&tail) && words.split('\0').any(|word| word.ends_with("glusterfs"))
    };
    let entries = fs::read_dir("/proc")?.flatten();
    let mut pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let pid = pids.find(serves).context("the mount has no daemon")?;
    Ok(Pid::from_raw(pid))
}

pub fn suspend(pid: Pid) -> Result<Guard> {
    kill(pid, Signal::SIGSTOP)?;
    let stopped = Guard::new(move || Ok(kill(pid, Signal::SIGCONT)?));
    // Threads stop one by one, and meanwhile a daemon could still take a request.
    wait_until("every thread has stopped", || {
        let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
        let mut statuses = threads.flat_map(|it| fs::read_to_string(it.path().join("status")));
        Ok(!statuses.any(|it| it.contains("State:\tR") || it.contains("State:\tS")))
    })?;
    Ok(stopped)
}

/// The events in tracefs, a line for each.
fn probe_events(lab: &Lab) -> Result<String> {
    let dir = lab.local_dir("tracefs")?;
    let kind = Some("tracefs");
    mount(kind, &dir, kind, MsFlags::empty(), None::<&str>)?;
    let _mounted = Lab::unmounting(&dir);
    // A kernel without kprobes has only the second, and RHEL 8 no file that lists both.
    let lists = ["kprobe_events", "uprobe_events"].map(|name| dir.join(name));
    let present = lists.iter().filter(|it| it.exists());
    Ok(present.map(fs::read_to_string).collect::<Result<_, _>>()?)
}

/// The functions that have a kprobe of fstrace's, whose events are named after them.
pub fn probed_functions(lab: &Lab) -> Result<BTreeSet<String>> {
    let function = |line: &str| {
        let event = line.split(['/', ' ']).nth(1)?;
        Some(event.rsplit_once('_')?.0.to_owned())
    };
    Ok(probe_events(lab)?.lines().filter_map(function).collect())
}

/// The groups of fstrace's events in tracefs, which outlive the process that made them.
pub fn probe_groups(lab: &Lab) -> Result<BTreeSet<String>> {
    let events = probe_events(lab)?;
    let groups = events
        .lines()
        .filter_map(|line| line.split([':', '/']).nth(1));
    let ours = groups.filter(|group| group.starts_with("fstrace_"));
    Ok(ours.map(str::to_owned).collect())
}

/// Direct I/O in blocks of 4 KiB.
pub fn direct(file: &Path, writes: u32, reads: u32) -> Workload {
    Workload::new(Task::Direct {
        file: file.to_owned(),
        size: 4096,
        writes,
        reads,
    })
}

/// A job whose threads make direct writes of 4 KiB for a time, each to a file of its own.
pub fn writers(dir: &Path, job: &str, threads: u32, seconds: u64) -> Command {
    let mut fio = Command::new("fio");
    fio.args(["--rw=write", "--bs=4k", "--size=16k", "--direct=1"])
        .args(["--thread", "--time_based", "--fallocate=none"])
        .args(["--name", job, "--directory", text(dir)])
        .arg(format!("--numjobs={threads}"))
        .arg(format!("--runtime={seconds}"));
    fio.env("SLURM_JOB_ID", job).current_dir("/");
    fio
}

/// What a command of fstrace prints with `--format=json`.
pub fn json_of(command: &mut Command) -> Result<Value> {
    Ok(serde_json::from_str(&Process::output(
        command.arg("--format=json"),
    )?)?)
}

/// The sum of the numbers that follow `name` at the start of a line.
pub fn counter(stats: &str, name: &str) -> u64 {
    let number = |line: &str| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse::<u64>().ok())?
    };
    stats.lines().filter_map(number).sum()
}

/// A process's memory without the pages of its binary, which come and go with the node's other work.
pub fn anonymous_kib(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    let number = line.and_then(|line| line.split_whitespace().next());
    Ok(number.context("no RssAnon")?.parse()?)
}
