//! Attaching loaded programs. Dropping a [`Link`] detaches its program.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::sys::{self, PerfEvent};
use super::tracefs::{KprobeEvent, Tracefs};
use super::{EventFormat, KernelFunction, Pool, Program};

const TRACEPOINT_EVENT: u32 = 2;
const UPROBE_SOURCE: &str = "/sys/bus/event_source/devices/uprobe";

pub struct Link {
    _attachment: OwnedFd,
    /// Declared, and so dropped, after the attachment: an event that is in use cannot be removed.
    _event: Option<KprobeEvent>,
}

/// A function of one process.
#[derive(Clone, Debug)]
pub struct UserFunction {
    pub pid: u32,
    pub file: PathBuf,
    pub offset: u64,
}

impl Link {
    fn new(attachment: OwnedFd) -> Self {
        Self {
            _attachment: attachment,
            _event: None,
        }
    }

    pub fn raw_tracepoint(program: &Program, name: &CStr) -> Result<Self> {
        let link = sys::open_raw_tracepoint(Some(name), program.as_fd());
        link.map(Self::new)
            .with_context(|| format!("cannot attach to the tracepoint {name:?}"))
    }

    /// Attaches a program that was loaded as fentry or fexit.
    pub fn trampoline(program: &Program) -> Result<Self> {
        let link = sys::open_raw_tracepoint(None, program.as_fd());
        link.map(Self::new).context("the kernel refused fentry")
    }

    pub fn syscall(program: &Program, tracefs: &Tracefs, name: &str) -> Result<Self> {
        let id = tracefs
            .event_id("syscalls", name)
            .context("this kernel has no syscall tracepoints")?;
        Ok(Self::new(
            attach_event(program, id).with_context(|| format!("cannot attach to {name}"))?,
        ))
    }

    pub fn event(program: &Program, event: &EventFormat) -> Result<Self> {
        let attachment = attach_event(program, event.id);
        (attachment.map(Self::new)).with_context(|| format!("cannot attach to {}", event.name))
    }

    /// Attaches a return probe if `pool` is given, and otherwise an entry probe.
    pub fn kprobe(
        program: &Program,
        tracefs: &Tracefs,
        function: KernelFunction,
        pool: Option<Pool>,
    ) -> Result<Self> {
        let event = tracefs.add_kprobe(function, pool)?;
        let attachment =
            attach_event(program, event.id()?).context("the kernel refused the kprobe")?;
        Ok(Self {
            _attachment: attachment,
            _event: Some(event),
        })
    }

    pub fn uprobe(program: &Program, function: &UserFunction, on_return: bool) -> Result<Self> {
        let kind = std::fs::read_to_string(format!("{UPROBE_SOURCE}/type"));
        let path = CString::new(function.file.as_os_str().as_bytes())?;
        let event = PerfEvent {
            kind: kind.context("this kernel has no uprobes")?.trim().parse()?,
            config: on_return.into(),
            path: Some(&path),
            offset: function.offset,
            pid: Some(function.pid),
        };
        let attachment = sys::attach_perf_event(&event, program.as_fd());
        attachment
            .map(Self::new)
            .context("the kernel refused the uprobe")
    }

    /// Detaches on several threads, since each detach waits for an RCU grace period, and those
    /// waits can overlap.
    pub fn detach_all(links: Vec<Self>) {
        const THREADS: usize = 32;
        let threads = links.len().min(THREADS);
        let links = std::sync::Mutex::new(links);
        let next = || links.lock().ok()?.pop();
        std::thread::scope(|scope| {
            for _ in 0..threads {
                let _ =
                    std::thread::Builder::new().spawn_scoped(scope, || while next().is_some() {});
            }
        });
    }
}

fn attach_event(program: &Program, id: u64) -> std::io::Result<OwnedFd> {
    let event = PerfEvent {
        kind: TRACEPOINT_EVENT,
        config: id,
        ..PerfEvent::default()
    };
    sys::attach_perf_event(&event, program.as_fd())
}
