//! Sleeps for a time, or until the kernel tells of a mount or unmount in this process's namespace.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct MountWatch {
    mounts: AsyncFd<OwnedFd>,
    /// Tokio's own timers wake the thread two or three times for one long sleep.
    timer: AsyncFd<OwnedFd>,
}

impl MountWatch {
    pub fn open() -> io::Result<Self> {
        // SAFETY: an `OwnedFd` keeps its descriptor open until it is dropped.
        let watch = |fd: OwnedFd, what| unsafe { AsyncFd::register_with_interest(fd, what) };
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        Ok(Self {
            mounts: watch(
                File::open("/proc/self/mountinfo")?.into(),
                Interest::PRIORITY,
            )?,
            timer: watch(timer, Interest::READABLE)?,
        })
    }

    /// Tells whether the mounts have changed since it last said so.
    pub async fn sleep(&self, limit: Duration) -> io::Result<bool> {
        let once = Itimerspec {
            it_interval: Default::default(),
            // Zero would stop the timer.
            it_value: (limit.max(Duration::from_nanos(1)).try_into()).map_err(io::Error::other)?,
        };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        let (notice, has_changed) = tokio::select! {
            notice = self.mounts.ready(Interest::PRIORITY) => (notice, true),
            notice = self.timer.readable() => (notice, false),
        };
        notice?.clear_ready();
        Ok(has_changed)
    }
}
