//! Running the binary under test.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use nix::sys::signal::Signal;
use nix::sys::statfs::statfs;
use serde::Deserialize;
use serde_json::Value;

use crate::{Capture, Fs, Lab, Process, wait_until};

/// The binary that `FSTRACE_BIN` names, or else the workspace's release build.
pub fn fstrace() -> Command {
    let built = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/release/fstrace");
    Command::new(std::env::var_os("FSTRACE_BIN").unwrap_or_else(|| built.into()))
}

/// A running `fstrace record`.
pub struct Recording {
    pub process: Process,
    pub path: PathBuf,
}

impl Recording {
    /// Records to `NAME.json` among the lab's results, and returns once calls are being timed.
    pub fn start(lab: &Lab, name: &str, args: &[&str]) -> Result<Self> {
        let recording = Self::start_at(&lab.out.join(format!("{name}.json")), args)?;
        if lab.fs == Fs::Gluster {
            Self::warm_up(&lab.mount)?;
        }
        Ok(recording)
    }

    /// Records to `path`, and touches no mount.
    pub fn start_at(path: &Path, args: &[&str]) -> Result<Self> {
        let mut command = fstrace();
        command.args(["record", "--force", "-o"]).arg(path);
        let mut process = Process::spawn(command.args(args))?;
        process.wait_for_line("tracing")?;
        Ok(Self {
            process,
            path: path.to_owned(),
        })
    }

    /// A Gluster daemon's readers were already waiting when the probes came, so the first request
    /// that each of them takes may not be timed.
    pub fn warm_up(mount: &Path) -> Result<()> {
        for _ in 0..8 {
            statfs(mount)?;
        }
        Ok(())
    }

    /// Waits until `count` more intervals have ended and been written.
    pub fn wait_for_intervals(&self, count: usize) -> Result<()> {
        #[derive(Deserialize)]
        struct Span {
            start_ns: u128,
            length_ns: u128,
        }
        let now_ns = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos();
        let earlier = self.text()?.matches('\n').count();
        wait_until("more intervals are written", || {
            let text = self.text()?;
            let lines = text.lines().skip(earlier);
            let intervals = lines.filter(|line| line.contains(r#""type":"interval""#));
            let spans = intervals
                .filter_map(|line| serde_json::from_str::<Span>(line.trim_start_matches(',')).ok());
            // Writing may lag behind.
            Ok(spans
                .filter(|it| it.start_ns + it.length_ns > now_ns)
                .count()
                >= count)
        })
    }

    /// Waits until the first reading of a `--source` has been taken.
    pub fn wait_for_source(&self, name: &str) -> Result<()> {
        self.wait_for_text(&format!(r#""source":"{name}","status":"working""#))
    }

    pub fn wait_for_text(&self, words: &str) -> Result<()> {
        wait_until(&format!("the capture has {words}"), || {
            Ok(self.text()?.contains(words))
        })
    }

    /// The capture, as far as it is written.
    pub fn text(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.path)?).into_owned())
    }

    /// Waits until no mount is listed as waiting for its probes. When the last mount of a kind goes
    /// and another comes, the kernel first has to detach the old ones, which takes it seconds.
    pub fn wait_until_attached(&self) -> Result<()> {
        self.wait_for_intervals(2)?;
        wait_until("the probes are attached", || {
            let text = self.text()?;
            let gaps = text.lines().filter(|it| it.contains(r#""a new mount""#));
            let opened = |line: &&str| line.contains(r#""status":"unavailable""#);
            let (opened, closed): (Vec<_>, Vec<_>) = gaps.partition(opened);
            Ok(opened.len() == closed.len())
        })
    }

    /// Waits until each of these `vfs` operations of `fs` has had a probe attached.
    pub fn wait_until_traced(&self, fs: &str, ops: &[&str]) -> Result<()> {
        wait_until(&format!("{ops:?} of {fs} are traced"), || {
            let text = self.text()?;
            let lines = text.lines().filter(|it| it.contains(r#""type":"probe""#));
            let probes = lines.flat_map(|it| serde_json::from_str::<Value>(it.trim_matches(',')));
            let traced: Vec<Value> = probes
                .filter(|it| it["fs"] == fs && it["layer"] == "vfs" && it["status"] == "attached")
                .flat_map(|it| it["ops"].as_array().cloned().unwrap_or_default())
                .collect();
            Ok(ops.iter().all(|op| traced.iter().any(|it| it == op)))
        })?;
        // An operation may have several functions.
        self.wait_for_intervals(2)
    }

    /// Waits until the capture has named a process of `job`, and has retired all that it named.
    pub fn wait_until_retired(&self, job: &str) -> Result<()> {
        let mut file = BufReader::new(fs::File::open(&self.path)?);
        let (mut line, mut seen, mut live) = (String::new(), false, HashSet::new());
        wait_until(&format!("the processes of job {job} are retired"), || {
            while file.read_line(&mut line)? > 0 && line.ends_with('\n') {
                let record: Value =
                    serde_json::from_str(line.trim().trim_matches(',')).unwrap_or_default();
                line.clear();
                if record["type"] == "owner" && record["job"] == job {
                    seen = true;
                    live.insert(record["id"].as_u64());
                }
                for id in record["retired"].as_array().into_iter().flatten() {
                    live.remove(&id.as_u64());
                }
            }
            Ok(seen && live.is_empty())
        })
    }

    /// Ends it as Ctrl-C does.
    pub fn stop(self) -> Result<Capture> {
        self.stop_with(Signal::SIGINT)
    }

    pub fn stop_with(self, signal: Signal) -> Result<Capture> {
        self.process.signal(signal)?;
        self.wait()
    }

    /// Waits until it ends by itself, successfully.
    pub fn wait(self) -> Result<Capture> {
        self.process.wait()?.success()?;
        Ok(Capture::at(&self.path))
    }

    pub fn kill(self) -> Result<Capture> {
        self.process.signal(Signal::SIGKILL)?;
        self.process.wait()?;
        Ok(Capture::at(&self.path))
    }
}
