//! Whether this process may trace at all, with the remedy where it may not.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};

use super::procfs;

const READ_ANY_FILE: u64 = 1 << 1 | 1 << 2;
const SYS_PTRACE: u64 = 1 << 19;
const SYS_ADMIN: u64 = 1 << 21;
const PERFMON_AND_BPF: u64 = 1 << 38 | 1 << 39;

/// Checks everything that can be told without loading a program.
pub fn check() -> Result<()> {
    let effective = capabilities();
    ensure!(
        effective & SYS_ADMIN != 0 || effective & PERFMON_AND_BPF == PERFMON_AND_BPF,
        "tracing needs root; run fstrace as root, or with sudo"
    );

    let lockdown = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    ensure!(!lockdown.contains("[confidentiality]"), LOCKED_DOWN);

    check_namespace()
}

/// Fails outside the initial pid namespace, where the pids that probes see are not those of /proc.
pub fn check_namespace() -> Result<()> {
    const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
    let namespace = fs::metadata("/proc/self/ns/pid").map_or(INITIAL_PID_NAMESPACE, |it| it.ino());
    ensure!(
        namespace == INITIAL_PID_NAMESPACE,
        "fstrace is in a container's pid namespace, and cannot see the node's processes; \
         run it on the node itself, or in a container that shares the node's pids (--pid=host)"
    );
    Ok(())
}

const LOCKED_DOWN: &str = "kernel lockdown is set to confidentiality, which forbids tracing; \
                           boot with lockdown=integrity";

pub const NO_BTF: &str = "the kernel has no BTF, which tracing needs; boot one that is built with \
                          CONFIG_DEBUG_INFO_BTF, as those of RHEL 8.2, Debian 11 and Ubuntu 22.04 are";

/// The advice when even the simplest program is refused. Lockdown may be the cause although
/// [`check`] passed, as securityfs may not be mounted.
pub const REFUSED: &str = "the kernel does not allow tracing; if kernel lockdown is set to \
                           confidentiality, boot with lockdown=integrity, and if the kernel is \
                           older than Linux 5.5 or RHEL 8.3, boot a newer one";

/// A warning for each capability that is missing, as in a service or container that has only some.
pub fn shortfalls() -> Vec<String> {
    let effective = capabilities();
    let needs = [
        (SYS_ADMIN, "CAP_SYS_ADMIN", "some probes cannot be attached"),
        (
            SYS_PTRACE,
            "CAP_SYS_PTRACE",
            "Gluster's daemons and other namespaces' mount points are not found",
        ),
        (
            READ_ANY_FILE,
            "CAP_DAC_READ_SEARCH",
            "the jobs of other users' older processes may be unknown",
        ),
    ];
    let lacking = needs.into_iter().filter(|(any, ..)| effective & any == 0);
    lacking
        .map(|(_, name, loss)| format!("without {name}, {loss}; give fstrace that capability"))
        .collect()
}

fn capabilities() -> u64 {
    let status = procfs::Fields::read("/proc/self/status");
    let effective = status.as_ref().and_then(|it| it.get("CapEff"));
    effective
        .and_then(|hex| u64::from_str_radix(hex, 16).ok())
        .unwrap_or(0)
}
