//! Gives the [`Client`] of any kind of FUSE mount, and of one whose daemon can be probed itself.

pub mod hooks;
mod kernel_requests;
pub mod library;
mod probes;
mod process;

use std::time::Duration;

use anyhow::Result;

use super::requests;
use crate::bounded;
use crate::kernel::{Link, Maps, procfs};
use crate::model::{FileSystem, Mechanism};
use crate::trace::client::{Client, ClientRef, DaemonRequests};
use crate::trace::daemons::{Daemon, DaemonProcess, DaemonProtocol};
use crate::trace::probes::{Attached, ProbeTools};
use crate::trace::settings::HookChoice;

/// The client of the mounts that mountinfo shows as one of `fs_types`, with `subtype` after a dot.
pub const fn client(
    fs: FileSystem,
    fs_types: &'static [&'static str],
    subtype: Option<&'static str>,
) -> Client {
    Client {
        subtype,
        waits_in: &["request_wait_answer"],
        daemon_requests: Some(&DaemonRequests {
            name: requests::name,
            are_waiting: has_waiting_requests,
        }),
        ..Client::new(fs, fs_types, &probes::TABLE)
    }
}

/// Also true where fusectl is not mounted, as the count cannot be read then.
fn has_waiting_requests(device: u32) -> bool {
    let waiting = procfs::read(format!("/sys/fs/fuse/connections/{device}/waiting"));
    waiting.is_none_or(|count| count.trim() != "0")
}

/// A daemon that reads each request from `/dev/fuse` with `readv`, and answers with `writev`.
pub struct FuseDaemon {
    /// The daemon's name in messages.
    pub title: &'static str,
    /// What follows `fuse.` in the type of its mounts.
    pub subtype: &'static str,
    /// How the name of its process begins.
    pub process_prefix: &'static str,
    /// Part of the name of a thread that reads requests.
    pub reader_thread: &'static str,
    /// Part of the path of the library that exports `readv` and `writev` below, for uprobes.
    pub library: &'static str,
    pub readv: &'static str,
    pub writev: &'static str,
    pub protocol: Option<DaemonProtocol>,
}

impl FuseDaemon {
    pub const fn client(&'static self, fs: FileSystem) -> Client {
        Client {
            daemon: Some(self),
            ..client(fs, &["fuse"], Some(self.subtype))
        }
    }
}

impl Daemon for FuseDaemon {
    fn title(&self) -> &str {
        self.title
    }

    fn protocol(&self) -> Option<&DaemonProtocol> {
        self.protocol.as_ref()
    }

    fn find(&'static self, client: ClientRef) -> Vec<DaemonProcess> {
        process::all(self, client)
    }

    fn is_alive(&self, process: DaemonProcess) -> bool {
        process::is_fuse_device(process.pid, process.fd)
    }

    fn reads(&self, process: DaemonProcess) -> Option<u64> {
        let file = procfs::of_process(process.pid, &format!("task/{}/io", process.reader));
        procfs::Fields::read(file)?.number("syscr")
    }

    fn attach(
        &self,
        process: DaemonProcess,
        tracepoints: &mut Vec<Link>,
        maps: &mut Maps,
        tools: &ProbeTools,
    ) -> Result<Attached> {
        let choice = tools.settings.daemon_hook;
        if choice != HookChoice::Uprobe && tracepoints.is_empty() {
            match hooks::tracepoints(tools, maps) {
                Ok(links) => *tracepoints = links,
                Err(error) if choice == HookChoice::Auto => {
                    log::info!("using uprobes, as {error:#}")
                }
                Err(error) => return Err(error),
            }
        }
        if tracepoints.is_empty() {
            let links = hooks::uprobes(tools.loader, self, process.pid)?;
            return Ok(Attached {
                mechanism: Mechanism::Uprobe,
                links,
            });
        }
        // Threads already in `readv` will be seen only to leave it, so the probes are told here
        // where each thread's buffers are.
        let readers = bounded::run(Duration::from_secs(1), move || {
            process::waiting_readers(process)
        });
        for (tid, vectors) in readers.unwrap_or_default() {
            maps.readers.get_or_insert(tid, vectors);
        }
        Ok(Attached {
            mechanism: Mechanism::Tracepoint,
            links: Vec::new(),
        })
    }
}
