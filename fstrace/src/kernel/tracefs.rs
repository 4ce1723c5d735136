//! Creates kprobes through tracefs, the only way to give a return probe a large [`Pool`].
//!
//! Such probes outlive a process that is killed. So each run puts its own in a group, and holds a
//! lock of the same name; a group whose lock nobody holds is left over, and is removed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, fcntl};

use super::{EventFormat, KernelFunction, Pool, sys};

const GROUP_PREFIX: &str = "fstrace_";

pub struct Tracefs(Arc<TracefsFolder>);

struct TracefsFolder {
    path: PathBuf,
    /// Keeps a private mount alive.
    _mount: Option<OwnedFd>,
    /// This run's group, where the kernel has kprobes.
    group: Option<KprobeGroup>,
    next_event: AtomicU32,
}

/// One run's group of kprobes. Its lock is on byte `number` of `kprobe_events`, which is the same
/// file in every container.
struct KprobeGroup {
    number: u32,
    events: File,
}

pub struct KprobeEvent {
    folder: Arc<TracefsFolder>,
    group: String,
    name: String,
}

impl Tracefs {
    /// Mounts tracefs privately if it is not mounted, and removes what killed runs left behind.
    pub fn open() -> Result<Self> {
        let mounted =
            |path: &str| Some(PathBuf::from(path)).filter(|it| it.join("events").is_dir());
        let private = || {
            let mount = sys::mount_detached(c"tracefs")?;
            let path = format!("/proc/self/fd/{}", mount.as_raw_fd());
            io::Result::Ok((path.into(), Some(mount)))
        };
        // RHEL 8.3 cannot mount privately. debugfs comes last, as the kernel mounts tracefs there
        // for all to see when it is first looked at.
        let in_debugfs = |error| Ok((mounted("/sys/kernel/debug/tracing").ok_or(error)?, None));
        let (path, mount) = match mounted("/sys/kernel/tracing") {
            Some(path) => (path, None),
            None => (private().or_else::<io::Error, _>(in_debugfs)).context(
                "cannot mount tracefs; run `mount -t tracefs tracefs /sys/kernel/tracing`",
            )?,
        };
        let group = match KprobeGroup::claim(&path.join("kprobe_events")) {
            Ok(group) => Some(group),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error).context("cannot open tracefs's kprobe_events"),
        };
        Ok(Self(Arc::new(TracefsFolder {
            path,
            _mount: mount,
            group,
            next_event: AtomicU32::new(0),
        })))
    }

    pub fn has_kprobes(&self) -> bool {
        self.0.group.is_some()
    }

    /// Takes the node's lock on fentry for the rest of this run, or gives false if another run has
    /// it. Attaching to a function that already has a trampoline makes the calls in progress skip
    /// their fexit programs, so a second run would make the first lose every blocked call.
    pub fn claim_fentry(&self) -> bool {
        const FENTRY_LOCK: u32 = 0;
        self.0
            .group
            .as_ref()
            .is_none_or(|group| group.lock(FENTRY_LOCK, libc::F_WRLCK).is_ok())
    }

    pub fn event_id(&self, group: &str, name: &str) -> Result<u64> {
        self.0.event_id(group, name)
    }

    pub fn event(&self, group: &str, name: &'static str) -> Result<EventFormat> {
        let path = self.0.path.join("events").join(group).join(name);
        let format = fs::read_to_string(path.join("format"))
            .with_context(|| format!("this kernel has no tracepoint {name}"))?;
        Ok(EventFormat::new(name, self.event_id(group, name)?, format))
    }

    pub(super) fn add_kprobe(
        &self,
        function: KernelFunction,
        pool: Option<Pool>,
    ) -> Result<KprobeEvent> {
        let own = self
            .0
            .group
            .as_ref()
            .context("this kernel has no kprobes")?;
        let group = format!("{GROUP_PREFIX}{}", own.number);
        let name = format!(
            "{}_{}",
            function.name,
            self.0.next_event.fetch_add(1, Ordering::Relaxed)
        );
        let kind = pool.map_or("p".to_owned(), |pool| format!("r{}", pool.calls()));
        let add = |place: String| own.command(&format!("{kind}:{group}/{name} {place}"));
        // Older kernels find a name by reading all their symbols, several times for each probe.
        let by_address = function.address.map(|it| add(format!("{it:#x}")));
        let by_name = || {
            let module = function.module.map(|it| format!("{it}:"));
            add(module.unwrap_or_default() + function.name)
        };
        match by_address {
            Some(added) if added.is_ok() || function.is_within => added,
            _ => by_name(),
        }
        .context("the kernel refused the kprobe")?;
        Ok(KprobeEvent {
            folder: Arc::clone(&self.0),
            group,
            name,
        })
    }
}

impl TracefsFolder {
    fn event_id(&self, group: &str, name: &str) -> Result<u64> {
        let path = self.path.join("events").join(group).join(name).join("id");
        Ok(fs::read_to_string(path)?.trim().parse()?)
    }
}

impl KprobeGroup {
    fn claim(path: &Path) -> io::Result<Self> {
        // Opening it to truncate would remove everybody's probes.
        let events = File::options().append(true).open(path)?;
        let mut group = Self { number: 0, events };
        for line in fs::read_to_string(path)?.lines() {
            if let Some((number, event)) = leftover_candidate(line)
                && group.lock(number, libc::F_WRLCK).is_ok()
            {
                let _ = group.command(&format!("-:{event}"));
                group.lock(number, libc::F_UNLCK)?;
            }
        }
        // Starting from the pid makes a group easy to trace to its run. A run in another container
        // may have the same pid.
        group.number = std::process::id();
        loop {
            match group.lock(group.number, libc::F_WRLCK) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => group.number += 1,
                locked => return locked.map(|()| group),
            }
        }
    }

    fn lock(&self, number: u32, kind: libc::c_int) -> io::Result<()> {
        let byte = libc::flock {
            l_type: kind as libc::c_short,
            l_whence: libc::SEEK_SET as libc::c_short,
            l_start: number.into(),
            l_len: 1,
            l_pid: 0,
        };
        Ok(fcntl(&self.events, FcntlArg::F_OFD_SETLK(&byte)).map(drop)?)
    }

    fn command(&self, line: &str) -> io::Result<()> {
        (&self.events).write_all(format!("{line}\n").as_bytes())
    }
}

/// The group's number and the event's full name, if a line of `kprobe_events` is fstrace's.
fn leftover_candidate(line: &str) -> Option<(u32, &str)> {
    let (_, event) = line.split_whitespace().next()?.split_once(':')?;
    let (number, _) = event.strip_prefix(GROUP_PREFIX)?.split_once('/')?;
    Some((number.parse().ok()?, event))
}

impl KprobeEvent {
    pub(super) fn id(&self) -> Result<u64> {
        self.folder.event_id(&self.group, &self.name)
    }
}

impl Drop for KprobeEvent {
    fn drop(&mut self) {
        let Some(group) = &self.folder.group else {
            return;
        };
        if let Err(error) = group.command(&format!("-:{}/{}", self.group, self.name)) {
            log::warn!("the next run will remove the kprobe {}: {error}", self.name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fstraces_own_probes_can_be_leftovers() {
        let ours = "r4096:fstrace_71/ceph_mkdir_3 ceph:ceph_mkdir";
        assert_eq!(
            leftover_candidate(ours),
            Some((71, "fstrace_71/ceph_mkdir_3"))
        );
        for other in [
            "p:kprobes/fstrace_71 vfs_read",
            "p:fstrace_mine/read vfs_read",
            "",
        ] {
            assert_eq!(leftover_candidate(other), None);
        }
    }
}
