//! Finds the daemon behind each Gluster mount.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use crate::bounded;
use crate::trace::mounts::mountinfo;
use crate::trace::procfs;

/// A process that serves a Gluster mount.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub pid: u32,
    /// Its descriptor of the FUSE device.
    pub fd: u32,
    /// That of its mount, if it can be told.
    pub device: Option<u32>,
    pub namespaced: bool,
}

/// The youngest first: of two daemons that name one mount point, the older has lost it.
pub fn all() -> Vec<Found> {
    let mut found = bounded::map(procfs::numbers("/proc"), Duration::from_secs(1), |pid| {
        let is_gluster = procfs::read(procfs::of_process(pid, "comm"))?.starts_with("gluster");
        is_gluster
            .then(|| examine(pid).zip(start_ticks(pid)))
            .flatten()
    });
    found.sort_by_key(|(_, started)| std::cmp::Reverse(*started));
    found.into_iter().map(|(found, _)| found).collect()
}

impl Found {
    pub fn is_alive(&self) -> bool {
        is_fuse_device(self.pid, self.fd)
    }

    /// The threads that are waiting for a request, each with the `iovec` that will hold it.
    pub fn waiting_readers(&self) -> Vec<Reader> {
        let waiting = |tid| {
            let call =
                procfs::Syscall::of(self.pid, tid).filter(|it| it.number == libc::SYS_readv)?;
            (call.arguments[0] == u64::from(self.fd)).then_some(Reader {
                tid,
                vectors: call.arguments[1],
            })
        };
        procfs::numbers(procfs::of_process(self.pid, "task"))
            .into_iter()
            .filter_map(waiting)
            .collect()
    }
}

pub struct Reader {
    pub tid: u32,
    pub vectors: u64,
}

fn examine(pid: u32) -> Option<Found> {
    // Any user can name a process so, and would then choose the files that are read here.
    let status = procfs::Fields::read(procfs::of_process(pid, "status"))?;
    status
        .get("Uid")
        .filter(|ids| ids.split_whitespace().all(|id| id == "0"))?;
    // Bricks and the self-heal daemon are the same program, and its parent holds the device too.
    let is_reader = |tid| {
        procfs::read(procfs::of_process(tid, "comm")).is_some_and(|it| it.contains("fuseproc"))
    };
    procfs::numbers(procfs::of_process(pid, "task"))
        .into_iter()
        .find(|tid| is_reader(*tid))?;
    let fd = procfs::numbers(procfs::of_process(pid, "fd"))
        .into_iter()
        .find(|fd| is_fuse_device(pid, *fd))?;
    let info = procfs::Fields::read(procfs::of_process(pid, &format!("fdinfo/{fd}")));
    let device = info
        .and_then(|info| info.number("fuse_connection"))
        .or_else(|| device_by_arguments(pid));
    let namespaced = status
        .get("NSpid")
        .is_some_and(|ids| ids.split_whitespace().count() > 1);
    Some(Found {
        pid,
        fd,
        device,
        namespaced,
    })
}

fn is_fuse_device(pid: u32, fd: u32) -> bool {
    // The link is read first, since `stat` on another file could reach a hung file system.
    let link = procfs::of_process(pid, &format!("fd/{fd}"));
    fs::read_link(&link).is_ok_and(|target| target.ends_with("dev/fuse"))
        && fs::metadata(&link).is_ok_and(|device| device.rdev() == libc::makedev(10, 229))
}

/// Older kernels do not tell a descriptor's connection. The mount point is among the arguments.
fn device_by_arguments(pid: u32) -> Option<u32> {
    let arguments = procfs::read(procfs::of_process(pid, "cmdline"))?;
    let is_named = |path: &str| {
        arguments
            .split('\0')
            .any(|it| Path::new(it) == Path::new(path))
    };
    let mut mounts = mountinfo::of_process(pid).into_iter().rev();
    mounts
        .find(|it| it.fs == crate::fs::gluster::GLUSTER && is_named(&it.path))
        .map(|it| it.device)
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
