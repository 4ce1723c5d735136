//! Finds the processes that serve FUSE mounts, from /proc.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use super::FuseDaemon;
use crate::bounded;
use crate::kernel::procfs;
use crate::trace::client::ClientRef;
use crate::trace::daemons::DaemonProcess;
use crate::trace::mounts::mountinfo;

/// The processes of `daemon`, the youngest first: if two name the same mount point, the older one
/// no longer serves it.
pub fn all(daemon: &'static FuseDaemon, client: ClientRef) -> Vec<DaemonProcess> {
    let mut found = bounded::map(
        procfs::numbers("/proc"),
        Duration::from_secs(1),
        move |pid| {
            let is_named =
                procfs::read(procfs::of_process(pid, "comm"))?.starts_with(daemon.process_prefix);
            is_named
                .then(|| examine(pid, daemon, client).zip(start_ticks(pid)))
                .flatten()
        },
    );
    found.sort_by_key(|(_, started)| std::cmp::Reverse(*started));
    found.into_iter().map(|(found, _)| found).collect()
}

/// The threads that are waiting for a request, each with the `iovec` array that will hold it.
pub fn waiting_readers(process: DaemonProcess) -> HashMap<u32, u64> {
    let waiting = |tid| {
        let call =
            procfs::Syscall::of(process.pid, tid).filter(|it| it.number == libc::SYS_readv)?;
        (call.arguments[0] == u64::from(process.fd)).then_some((tid, call.arguments[1]))
    };
    let threads = procfs::numbers(procfs::of_process(process.pid, "task"));
    threads.into_iter().filter_map(waiting).collect()
}

fn examine(pid: u32, daemon: &FuseDaemon, client: ClientRef) -> Option<DaemonProcess> {
    // Only root's processes count. Any user can give a process the daemon's name, and could then
    // choose the files that are read here.
    let status = procfs::Fields::read(procfs::of_process(pid, "status"))?;
    status
        .get("Uid")
        .filter(|ids| ids.split_whitespace().all(|id| id == "0"))?;
    // A reader thread marks the daemon: servers may run the same program, and the daemon's parent
    // has `/dev/fuse` open too.
    let is_reader = |tid| {
        procfs::read(procfs::of_process(tid, "comm"))
            .is_some_and(|it| it.contains(daemon.reader_thread))
    };
    let reader = procfs::numbers(procfs::of_process(pid, "task"))
        .into_iter()
        .find(|tid| is_reader(*tid))?;
    let fd = procfs::numbers(procfs::of_process(pid, "fd"))
        .into_iter()
        .find(|fd| is_fuse_device(pid, *fd))?;
    let info = procfs::Fields::read(procfs::of_process(pid, &format!("fdinfo/{fd}")));
    let device = info
        .and_then(|info| info.number("fuse_connection"))
        .or_else(|| device_by_arguments(pid, client));
    let namespaced = status
        .get("NSpid")
        .is_some_and(|ids| ids.split_whitespace().count() > 1);
    Some(DaemonProcess {
        pid,
        fd,
        reader,
        device,
        namespaced,
    })
}

pub fn is_fuse_device(pid: u32, fd: u32) -> bool {
    // The link is read first, since `stat` on another file could reach a hung file system.
    let link = procfs::of_process(pid, &format!("fd/{fd}"));
    fs::read_link(&link).is_ok_and(|target| target.ends_with("dev/fuse"))
        && fs::metadata(&link).is_ok_and(|device| device.rdev() == libc::makedev(10, 229))
}

/// Finds the mount's device number by the mount point among the daemon's arguments, for older
/// kernels, whose fdinfo has no `fuse_connection`.
fn device_by_arguments(pid: u32, client: ClientRef) -> Option<u32> {
    let arguments = procfs::read(procfs::of_process(pid, "cmdline"))?;
    let is_named = |path: &str| {
        arguments
            .split('\0')
            .any(|it| Path::new(it) == Path::new(path))
    };
    let mut mounts = mountinfo::of_process(pid, &[client]).into_iter().rev();
    mounts.find(|it| is_named(&it.path)).map(|it| it.device)
}

fn start_ticks(pid: u32) -> Option<u64> {
    procfs::read(procfs::of_process(pid, "stat"))?
        .rsplit_once(')')?
        .1
        .split_whitespace()
        .nth(19)?
        .parse()
        .ok()
}
