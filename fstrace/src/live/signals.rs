//! Waits for the signals that ask a live command to end: SIGINT, SIGTERM and SIGHUP.

use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::bounded;

/// The default listens to none.
#[derive(Default)]
pub struct Signals(Vec<Signal>);

impl Signals {
    pub fn listen() -> Result<Self> {
        let hangup = (!ignores_hangup()).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()]
            .into_iter()
            .chain(hangup);
        Ok(Self(kinds.map(signal).collect::<Result<_, _>>()?))
    }

    pub async fn next(&mut self) {
        std::future::poll_fn(|context| {
            let any = self
                .0
                .iter_mut()
                .any(|signal| signal.poll_recv(context).is_ready());
            if any { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// What `work` gives, unless a signal comes first and drops it.
    pub async fn unless_told<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.next() => None,
            result = work => Some(result),
        }
    }
}

/// Ends the process if it is told to twice and still does not, as when the kernel holds up the
/// attaching or detaching of a probe.
pub fn exit_if_told_twice() -> Result<()> {
    const GRACE: Duration = Duration::from_secs(5);
    let (listening, is_listening) = std::sync::mpsc::channel();
    let watch = async move {
        let mut signals = Signals::listen()?;
        listening.send(())?;
        signals.next().await;
        tokio::time::sleep(GRACE).await;
        // Ignore a signal that came with the first, as when both a terminal and `sudo` send one.
        let _ = tokio::time::timeout(Duration::ZERO, signals.next()).await;
        log::info!("still ending, which takes the kernel a while; interrupt again to give up");
        signals.next().await;
        tokio::time::sleep(GRACE).await;
        log::warn!("gave up; the next run removes any kprobes that are left");
        std::process::exit(1)
    };
    // On a thread of its own, as the main one may be what the kernel holds up.
    bounded::spawn(|| super::block_on::<()>(watch));
    is_listening.recv().context("cannot listen for signals")
}

/// Whether the process was started with SIGHUP ignored, as by `nohup`.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & 1 << (libc::SIGHUP - 1) != 0)
}
