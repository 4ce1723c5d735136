//! Starts and stops fstrace and its peers, and checks that they saw the work.

use std::{
    io::{self, BufRead, BufReader, PipeReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    time::{clock_getcpuclockid, clock_gettime},
    unistd::Pid,
};
use serde_json::Value;
use xshell::cmd;

use super::Setting;
use crate::util::{Capture, shell};

/// bpftrace prints nothing until all of its probes are attached.
const BPFTRACE_READY: &str = r#"interval:ms:100 /!@ready/ { @ready = 1; printf("tracing\n"); }"#;

enum Kind {
    Fstrace {
        program: PathBuf,
        capture: PathBuf,
    },
    /// Prints histograms, whose rows add up to the calls that it saw.
    Peer,
}

pub struct Tracer {
    kind: Kind,
    child: Child,
    /// Read only at the end: a second thread would make each of our own calls dearer.
    output: BufReader<PipeReader>,
    pub time_to_start: Duration,
}

impl Tracer {
    /// `fstrace record`, with its defaults but for `options`.
    pub fn fstrace(setting: &Setting, options: &[&str]) -> Result<Self> {
        let mut command = Command::new(&setting.fstrace);
        command.args(["record", "--force"]).args(options);
        Self::recording(command, &setting.capture())
    }

    /// `fstrace serve` as the packages run it, but on `port` and with its captures in the scratch
    /// folder.
    pub fn service(setting: &Setting, port: u16, options: &[&str]) -> Result<Self> {
        let (program, capture) = (setting.fstrace.clone(), setting.kept());
        let mut command = Command::new(&program);
        command
            .args(["serve", "--listen", &port.to_string()])
            .args(options);
        command.arg("--keep").arg(&capture);
        Self::start(Kind::Fstrace { program, capture }, command)
    }

    /// `command` is a `fstrace record` that lacks only its output.
    pub fn recording(mut command: Command, capture: &Path) -> Result<Self> {
        command.arg("-o").arg(capture);
        let (program, capture) = (command.get_program().into(), capture.to_owned());
        Self::start(Kind::Fstrace { program, capture }, command)
    }

    pub fn bpftrace(script: &str) -> Result<Self> {
        let mut command = Command::new("bpftrace");
        command.args(["-e", &format!("{script}\n{BPFTRACE_READY}")]);
        Self::start(Kind::Peer, command)
    }

    pub fn fsdist(file_system: &str) -> Result<Self> {
        let mut command = Command::new("stdbuf");
        command.args(["-oL", "fsdist", "-t", file_system]);
        Self::start(Kind::Peer, command)
    }

    fn start(kind: Kind, mut command: Command) -> Result<Self> {
        let (reader, writer) = io::pipe()?;
        let name = command.get_program().display().to_string();
        let start = Instant::now();
        command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;
        drop(command);
        let (mut reader, mut said) = (BufReader::new(reader), String::new());
        while !said
            .lines()
            .any(|line| line.starts_with("tracing") || line.starts_with("Tracing"))
        {
            ensure!(
                reader.read_line(&mut said)? > 0,
                "{name} did not start:\n{said}"
            );
        }
        Ok(Self {
            kind,
            child,
            output: reader,
            time_to_start: start.elapsed(),
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What `work` gives, and the CPU time that the tracer's own threads took meanwhile.
    pub fn percent_of_a_core<T>(&self, work: impl FnOnce() -> T) -> Result<(T, f64)> {
        let clock = clock_getcpuclockid(Pid::from_raw(self.pid().cast_signed()))?;
        let (start, used_before) = (Instant::now(), clock_gettime(clock)?);
        let result = work();
        let used = Duration::from(clock_gettime(clock)? - used_before);
        Ok((result, 100.0 * used.div_duration_f64(start.elapsed())))
    }

    /// Ends it, and returns how long that took. It fails unless it counted `calls` of `op`:
    /// a tracer that misses the work is cheap for the wrong reason.
    pub fn stop(mut self, op: &str, calls: u64) -> Result<Duration> {
        let start = Instant::now();
        kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGINT)?;
        let output = io::read_to_string(self.output)?;
        let status = self.child.wait()?;
        let time_to_stop = start.elapsed();
        ensure!(status.success(), "the tracer failed ({status}):\n{output}");
        let counted = match self.kind {
            Kind::Peer => histogram_total(&output),
            Kind::Fstrace { program, capture } => {
                let sh = shell()?;
                let report = cmd!(
                    sh,
                    "{program} report {capture} --format json --by op --op {op}"
                )
                .capture()?;
                let report: Value = serde_json::from_str(&report)?;
                let rows = report["rows"]
                    .as_array()
                    .context("the report has no rows")?;
                rows.iter().filter_map(|row| row["count"].as_u64()).sum()
            }
        };
        ensure!(
            counted >= calls,
            "the tracer counted {counted} of {calls} calls of {op}:\n{output}"
        );
        Ok(time_to_stop)
    }
}

/// In both peers' histograms, a row's count stands before its bar.
fn histogram_total(output: &str) -> u64 {
    let count = |line: &str| {
        line.split_once('|')?
            .0
            .split_whitespace()
            .next_back()?
            .parse::<u64>()
            .ok()
    };
    output.lines().filter_map(count).sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn rows_of_either_peers_histogram_add_up() {
        let output = "@ns[7]:\n[4K, 8K)   19 |@@@@|\n@bytes[7]: 4096\n usecs : count distribution\n 4 -> 7 : 23 |** |\n";
        assert_eq!(super::histogram_total(output), 42);
    }
}
