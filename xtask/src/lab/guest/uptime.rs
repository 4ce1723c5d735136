//! Makes a guest's kernel believe that it has been up for longer.
//!
//! No system call moves the clock that probes read, so the host changes the kernel's timekeeper
//! in the guest's memory, through QEMU's test protocol.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

/// Where QEMU lets the host read and write the guest's memory, in the lab's private network.
pub const MEMORY_ADDRESS: &str = "127.0.0.1:7998";
const SECOND_NS: i64 = 1_000_000_000;
const DAY_SECONDS: i64 = 86_400;
/// More than a `struct timekeeper` has.
const TIMEKEEPER_WORDS: u64 = 48;

/// What the guest asks of the host.
#[derive(Serialize, Deserialize)]
pub struct Leap {
    /// The physical address of the copy from which each tick renews the timekeeper.
    timekeeper: u64,
    days: u16,
}

/// In the guest. `ask_host` has [`Leap::make`] run on the host.
pub fn add_days(days: u16, ask_host: impl FnOnce(Leap) -> Result<()>) -> Result<()> {
    // A grace period that is under way would seem to have lasted for days.
    fs::write(
        "/sys/module/rcupdate/parameters/rcu_cpu_stall_suppress",
        "1",
    )?;
    let wanted = uptime_seconds()? + i64::from(days) * DAY_SECONDS;
    let timekeeper = physical_address("shadow_timekeeper")?;
    ask_host(Leap { timekeeper, days })?;
    // Counted in turns, since any deadline passes with the leap.
    for _ in 0..300 {
        if uptime_seconds()? >= wanted {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(100));
    }
    bail!("the guest's clock did not move")
}

fn uptime_seconds() -> Result<i64> {
    let text = fs::read_to_string("/proc/uptime")?;
    Ok(text.split('.').next().unwrap_or_default().parse()?)
}

fn physical_address(symbol: &str) -> Result<u64> {
    let address = |listing: &str, name: &str| {
        let line = listing.lines().find(|it| it.ends_with(&format!(" {name}")));
        let number = line.and_then(|line| line.trim().split([' ', '-']).next());
        let number = number.with_context(|| format!("this kernel does not list {name}"))?;
        anyhow::Ok(u64::from_str_radix(number, 16)?)
    };
    let symbols = fs::read_to_string("/proc/kallsyms")?;
    let image = address(&fs::read_to_string("/proc/iomem")?, "Kernel code")?;
    Ok(image + (address(&symbols, symbol)? - address(&symbols, "_text")?))
}

impl Leap {
    /// Moves the monotonic clock, and leaves the wall clock as it is.
    pub fn make(&self) -> Result<()> {
        let mut qemu = BufReader::new(TcpStream::connect(MEMORY_ADDRESS)?);
        let mut ask = |command: String| {
            let mut answer = String::new();
            qemu.get_mut()
                .write_all(format!("{command}\n").as_bytes())?;
            qemu.read_line(&mut answer)?;
            let value = answer.trim().strip_prefix("OK");
            let value = value.with_context(|| format!("QEMU refused {command}: {answer}"))?;
            anyhow::Ok(value.trim_start_matches(" 0x").to_owned())
        };
        let address = |word: u64| self.timekeeper + 8 * word;
        let mut words = Vec::new();
        for word in 0..TIMEKEEPER_WORDS {
            let value = ask(format!("readq {}", address(word)))?;
            words.push(u64::from_str_radix(&value, 16)?.cast_signed());
        }
        let at = find_offsets(&words).context("the timekeeper's layout is not known")?;
        let seconds = i64::from(self.days) * DAY_SECONDS;
        for (word, change) in [(at, seconds), (at + 2, -seconds * SECOND_NS)] {
            let value = (words[word] + change).cast_unsigned();
            ask(format!("writeq {} {value}", address(word as u64)))?;
        }
        Ok(())
    }
}

/// `wall_to_monotonic`, as seconds and nanoseconds, is followed by its negation, `offs_real`.
fn find_offsets(words: &[i64]) -> Option<usize> {
    words.array_windows().position(|&[seconds, nanos, real]| {
        let to_monotonic = i128::from(seconds) * i128::from(SECOND_NS) + i128::from(nanos);
        seconds < 0 && to_monotonic == -i128::from(real)
    })
}
