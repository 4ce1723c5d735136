//! A QEMU guest that sees this machine's files and runs a stock kernel.

mod channel;
pub mod disk;
mod initramfs;
pub mod inside;
pub mod network;
mod qemu;
pub mod shaping;
mod shares;
mod tsc;
pub mod uptime;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::Path,
    process::ChildStdout,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde::{Deserialize, Serialize};

use self::channel::Message;
use super::plan::Plan;
use crate::{
    setup::{self, arch::Arch, debian, kernel::Kernel},
    util::tail,
};

/// The host's end of the guest's network link.
pub const TAP: &str = "tap0";
/// Likewise for a second guest, with the servers.
pub const SERVERS_TAP: &str = "tap1";

/// What a kernel prints when it is beyond trust. A blocked task is not: tests cause those.
const FATAL: [&str; 7] = [
    "Kernel panic",
    "BUG: ",
    "Oops: ",
    "hard LOCKUP",
    "detected stall",
    "general protection fault",
    "LBUG",
];

#[derive(Args, Clone, Serialize, Deserialize)]
#[command(next_help_heading = "Guests")]
pub struct Machine {
    /// Fail when the command prints nothing for this long; 0 waits for ever
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    silence: u64,
    /// The guest's memory
    #[arg(long, value_name = "MIB", default_value_t = 3072)]
    memory: u32,
    /// The guest's CPUs
    #[arg(long, default_value_t = 2, conflicts_with = "icount")]
    cpus: u16,
    /// How many CPUs the guest's kernel keeps room for, though only --cpus of them are there
    #[arg(long, value_name = "N", conflicts_with = "icount")]
    possible_cpus: Option<u8>,
    /// Use one CPU whose clock advances a nanosecond for each instruction
    #[arg(long)]
    icount: bool,
}

impl Machine {
    /// A guest that only serves another, and so prints nothing.
    pub fn for_servers() -> Self {
        Self {
            silence: 0,
            memory: 3072,
            cpus: 2,
            possible_cpus: None,
            icount: false,
        }
    }
}

/// Gets what booting this kernel takes. Within the lab there is no network.
pub fn prepare(kernel: &Kernel) -> Result<()> {
    setup::qemu::unpacked()?;
    setup::userland::of(kernel.arch())?;
    // This machine's own packs the initramfs.
    for arch in [Arch::X86_64, kernel.arch()] {
        debian::busybox(arch)?;
    }
    Ok(())
}

/// Boots the guest, relays the command's output, and returns its status.
pub fn run(plan: &Plan) -> Result<u8> {
    let console = plan.logs().join("console.log");
    File::create(&console)?;
    let mut qemu = qemu::start(plan, &console)?;
    let port = qemu.stdout.take().context("QEMU has no output")?;
    let verdict = watch(port, &console, plan.machine.silence);
    if verdict.is_err() {
        // Let the kernel finish its report.
        thread::sleep(Duration::from_secs(1));
    }
    qemu.kill()?;
    qemu.wait()?;
    verdict.inspect_err(|_| eprintln!("{}", tail(&console, 60)))
}

fn watch(port: ChildStdout, console: &Path, silence: u64) -> Result<u8> {
    let (sender, messages) = mpsc::sync_channel(64);
    thread::spawn(move || {
        let mut port = BufReader::new(port);
        while let Ok(message) = Message::read_from(&mut port)
            && sender.send(message).is_ok()
        {}
    });
    let mut console = Console {
        log: BufReader::new(File::open(console)?),
        line: Vec::new(),
    };
    let mut last_heard = Instant::now();
    loop {
        let message = messages.recv_timeout(Duration::from_millis(500));
        console.check()?;
        match message {
            Ok(Message::Exit(code)) => return Ok(code),
            Ok(Message::Stdout(bytes)) => pass_on(io::stdout(), &bytes)?,
            Ok(Message::Stderr(bytes)) => pass_on(io::stderr(), &bytes)?,
            Err(RecvTimeoutError::Disconnected) => bail!("the guest ended before its command did"),
            Err(RecvTimeoutError::Timeout)
                if silence > 0 && last_heard.elapsed().as_secs() >= silence =>
            {
                bail!("the guest said nothing for {silence} s; --silence sets that limit")
            }
            Err(RecvTimeoutError::Timeout) => continue,
        }
        last_heard = Instant::now();
    }
}

fn pass_on(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes)?;
    stream.flush()
}

/// Follows the kernel's messages as they are written.
struct Console<R> {
    log: R,
    line: Vec<u8>,
}

impl<R: BufRead> Console<R> {
    fn check(&mut self) -> Result<()> {
        while self.log.read_until(b'\n', &mut self.line)? > 0 {
            let line = String::from_utf8_lossy(&self.line);
            if FATAL.iter().any(|sign| line.contains(sign)) {
                bail!("the guest's kernel failed: {}", line.trim());
            }
            if self.line.ends_with(b"\n") {
                self.line.clear();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_up_is_seen_across_reads_and_a_blocked_task_is_not_one() {
        let log = &b"INFO: task mkdir:7 blocked for more than 120 seconds.\nwatchdog: BU"[..];
        let mut console = Console {
            log,
            line: Vec::new(),
        };
        console.check().unwrap();
        console.log = b"G: soft lockup - CPU#0 stuck\n";
        assert!(
            console
                .check()
                .unwrap_err()
                .to_string()
                .contains("soft lockup")
        );
    }
}
