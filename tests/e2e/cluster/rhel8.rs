//! The packages and the unit ask for nothing that RHEL 8 lacks: it has rpm 4.14, systemd 239 and
//! the system calls of Linux 4.18, and runs on any x86-64 processor.
//!
//! Each list here was checked against those programs' sources. Check what you add likewise.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fstrace_tests::{Lab, Process, Recording, Workload};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::server::{Server, only_capture};
use super::{packages, packaging};
use crate::support::text;

const DIRECTIVES: &str = "Description Documentation After EnvironmentFile ExecStart StateDirectory
    Restart RestartSec LimitMEMLOCK LimitNOFILE CapabilityBoundingSet NoNewPrivileges ProtectSystem
    ProtectControlGroups ProtectKernelModules DevicePolicy LockPersonality MemoryDenyWriteExecute
    RestrictAddressFamilies RestrictNamespaces LimitRTPRIO SystemCallArchitectures
    SystemCallFilter SystemCallErrorNumber WantedBy";

/// Linux 4.18 has no `CAP_BPF` or `CAP_PERFMON`, and grants what they do to `CAP_SYS_ADMIN`.
const CAPABILITIES: &str = "CAP_SYS_ADMIN CAP_SYS_PTRACE CAP_DAC_READ_SEARCH CAP_SYSLOG CAP_CHOWN";

/// Calls that Linux 4.18 has, and that are in the group `@system-service` of systemd 239.
const OF_ANY_SERVICE: &str = "accept4 access arch_prctl bind brk chdir clock_gettime
    clock_nanosleep clone close connect dup2 epoll_create1 epoll_ctl epoll_pwait epoll_wait
    eventfd2 execve exit exit_group fallocate fchmod fchown fcntl fdatasync flock fork fsetxattr
    fstat fstatfs fsync ftruncate futex getcwd getdents64 getegid geteuid getgid getpid getrandom
    getsockname gettid getuid ioctl kill linkat listen lseek lstat madvise membarrier mkdir mmap
    mprotect mremap munmap nanosleep newfstatat open openat pipe2 poll prctl pread64 prlimit64
    pwrite64 read readlink readv recvfrom recvmsg rename renameat restart_syscall rt_sigaction
    rt_sigprocmask rt_sigreturn sched_getaffinity sched_getparam sched_getscheduler
    sched_setscheduler sched_yield sendmsg sendto set_tid_address setsockopt shutdown sigaltstack
    socket socketpair stat statfs statx timerfd_create timerfd_settime tkill uname unlink unlinkat
    wait4 waitid write writev";
const OF_TRACING: &str = "bpf perf_event_open";
/// Tried only where tracefs is not mounted. RHEL 8 has them from 8.4, and fstrace can do without.
const OPTIONAL: &str = "fsopen fsconfig fsmount";

fn words(lists: &[&'static str]) -> BTreeSet<&'static str> {
    lists.iter().flat_map(|it| it.split_whitespace()).collect()
}

pub fn unit(_: &Lab) -> Result<()> {
    let unit = fs::read_to_string(packaging("fstrace.service"))?;
    let lines = unit.lines().filter(|line| !line.starts_with('#'));
    let settings: Vec<_> = lines.filter_map(|line| line.split_once('=')).collect();
    let values = |directive| -> BTreeSet<_> {
        let wanted = settings.iter().filter(|(name, _)| *name == directive);
        wanted.flat_map(|(_, it)| it.split_whitespace()).collect()
    };
    for (name, value) in &settings {
        ensure!(words(&[DIRECTIVES]).contains(name), "{name} is unchecked");
        let mut specifiers = value.split('%').skip(1);
        ensure!(specifiers.all(|it| it.starts_with('S')), "{value}");
    }
    assert_eq!(values("CapabilityBoundingSet"), words(&[CAPABILITIES]));
    assert_eq!(
        values("SystemCallFilter"),
        words(&["@system-service", OF_TRACING, OPTIONAL])
    );
    // With any other, a C library that tries `clone3` first can start no thread.
    assert_eq!(values("SystemCallErrorNumber"), words(&["ENOSYS"]));
    // Before Linux 5.11 maps count against it, and the service may not raise it.
    assert_eq!(values("LimitMEMLOCK"), words(&["infinity"]));
    Ok(())
}

/// Checks a package for the processor that rpm calls `arch`.
pub fn check_rpm(file: &Path, arch: &str) -> Result<()> {
    let query = |format| {
        let mut rpm = Command::new("rpm");
        Process::output(rpm.args(["-qp", "--qf", format]).arg(file))
    };
    // 8 is SHA-256, without which a node in FIPS mode refuses a package.
    assert_eq!(
        query("%{ARCH} %{PAYLOADFORMAT} %{PAYLOADCOMPRESSOR} %{FILEDIGESTALGO}")?.trim(),
        format!("{arch} cpio gzip 8")
    );
    assert_eq!(query("%{SHA256HEADER}")?.trim().len(), 64);
    // The shell runs the scriptlets. rpm has had the other three since 4.6.
    let known = "/bin/sh rpmlib(CompressedFileNames) rpmlib(FileDigests) \
                 rpmlib(PayloadFilesHavePrefix)";
    let required = query("[%{REQUIRENAME} ]")?;
    assert_eq!(
        BTreeSet::from_iter(required.split_whitespace()),
        words(&[known])
    );
    Ok(())
}

pub fn packages(lab: &Lab) -> Result<()> {
    let files = packages::made("FSTRACE_DIST")?;
    let rpm = files.iter().find(|file| text(file).ends_with(".rpm"));
    let rpm = rpm.context("there is no .rpm")?;
    check_rpm(rpm, std::env::consts::ARCH)?;
    let binary = packages::unpack(lab, rpm)?.join("usr/bin/fstrace");
    if cfg!(target_arch = "x86_64") {
        // The first x86-64 processor.
        packages::reports_alike(lab, &["qemu-x86_64", "-cpu", "Opteron_G1"], &binary)?;
        let made = calls_of_the_service(lab, &binary)?;
        let allowed = words(&[OF_ANY_SERVICE, OF_TRACING, OPTIONAL]);
        let others: Vec<_> = (made.iter().filter(|it| !allowed.contains(it.as_str()))).collect();
        ensure!(made.contains("bpf") && others.is_empty(), "{others:?}");
    }
    Ok(())
}

/// The system calls with which `serve` traces, answers a scrape, looks a user up, and keeps a
/// job's capture.
fn calls_of_the_service(lab: &Lab, binary: &Path) -> Result<BTreeSet<String>> {
    const NAMELESS_UID: u32 = 61_234;
    let (folder, kept) = (lab.local_dir("strace")?, lab.local_dir("kept")?);
    let log = folder.join("log");
    let mut strace = Command::new("strace");
    // The programs that it runs are the node's own.
    strace.args(["--follow-forks", "--detach-on=execve", "--summary-only"]);
    strace.args(["--summary-columns=name", "-o", text(&log), text(binary)]);
    strace.args(["serve", "--listen=0", "--mount", text(&lab.mount)]);
    let server = Server::spawn(strace.args(["--keep", text(&kept)]))?;
    Recording::warm_up(&lab.mount)?;
    let job = Workload::statfs(&lab.mount, 53).job("7702");
    job.uid(NAMELESS_UID).run()?;
    server.scrape_when("the job is counted", |it| it.text.contains("7702"))?;
    let strace = server.process.pid();
    let child = fs::read_to_string(format!("/proc/{strace}/task/{strace}/children"))?;
    kill(Pid::from_raw(child.trim().parse()?), Signal::SIGTERM)?;
    server.process.wait()?.success()?;
    only_capture(&kept, "7702.")?;
    let is_call = |line: &&str| !line.starts_with('-') && !["syscall", "total"].contains(line);
    let summary = fs::read_to_string(log)?;
    let calls = summary.lines().map(str::trim).filter(is_call);
    Ok(calls.map(str::to_owned).collect())
}
