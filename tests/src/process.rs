//! Child processes that cannot hang a test or outlive it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The longest wait for anything. It tells a hang from an emulated guest on a busy host.
/// Emulating arm64 is slower still.
pub const PATIENCE: Duration = Duration::from_secs(if cfg!(target_arch = "aarch64") {
    500
} else {
    180
});

/// Polls until `condition` holds.
pub fn wait_until(what: &str, condition: impl FnMut() -> Result<bool>) -> Result<()> {
    ensure!(
        poll(PATIENCE, condition)?,
        "waited {PATIENCE:?} in vain until {what}"
    );
    Ok(())
}

fn poll(limit: Duration, mut condition: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !condition()? {
        if start.elapsed() > limit {
            return Ok(false);
        }
        let pause = start.elapsed() / 8;
        thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(200)));
    }
    Ok(true)
}

/// What a child has written to one pipe so far.
struct Stream {
    text: Arc<Mutex<String>>,
    reader: JoinHandle<()>,
}

impl Stream {
    fn follow(pipe: impl Read + Send + 'static) -> Self {
        let text = Arc::new(Mutex::new(String::new()));
        let shared = Arc::clone(&text);
        let reader = thread::spawn(move || {
            for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
                let mut text = shared.lock().expect("no holder panics");
                text.push_str(&String::from_utf8_lossy(&line));
                text.push('\n');
            }
        });
        Self { text, reader }
    }

    fn text(&self) -> String {
        self.text.lock().expect("no holder panics").clone()
    }

    fn has_line(&self, start: &str) -> bool {
        self.text().lines().any(|line| line.starts_with(start))
    }
}

/// A running child, killed when dropped.
pub struct Process {
    name: String,
    child: Child,
    stdout: Stream,
    stderr: Stream,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        let name: String = words.join(" ").chars().take(400).collect();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start `{name}`"))?;
        Ok(Self {
            name,
            stdout: Stream::follow(child.stdout.take().expect("it is piped")),
            stderr: Stream::follow(child.stderr.take().expect("it is piped")),
            child,
        })
    }

    /// Runs a command to its end, whatever its status.
    pub fn run(command: &mut Command) -> Result<Finished> {
        Self::spawn(command)?.wait()
    }

    /// Runs a command that must succeed, and gives its standard output.
    pub fn output(command: &mut Command) -> Result<String> {
        Ok(Self::run(command)?.success()?.stdout)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub fn is_running(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_none())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.pid() as i32), signal)?)
    }

    pub fn send_line(&mut self, line: &str) -> Result<()> {
        let stdin = self.child.stdin.as_mut().context("its input is closed")?;
        Ok(writeln!(stdin, "{line}")?)
    }

    /// Waits for a line that begins with `start`, on either output.
    pub fn wait_for_line(&mut self, start: &str) -> Result<()> {
        let seen = || self.stdout.has_line(start) || self.stderr.has_line(start);
        poll(PATIENCE, || Ok(seen() || self.outputs_closed()))?;
        ensure!(
            seen(),
            "`{}` did not print `{start}`:\n{}",
            self.name,
            self.stderr()
        );
        Ok(())
    }

    pub fn wait(self) -> Result<Finished> {
        self.wait_within(PATIENCE)
    }

    /// For a script of thousands of calls, which take an emulated Gluster client minutes.
    pub fn wait_for_script(self) -> Result<Finished> {
        self.wait_within(PATIENCE * 5 / 2)
    }

    pub fn wait_within(mut self, limit: Duration) -> Result<Finished> {
        drop(self.child.stdin.take());
        if !poll(limit, || Ok(!self.is_running()?))? {
            bail!(
                "`{}` still ran after {limit:?}:\n{}",
                self.name,
                self.stderr()
            );
        }
        // A daemon that it started may hold the pipes for good.
        poll(Duration::from_secs(5), || Ok(self.outputs_closed()))?;
        Ok(Finished {
            name: self.name.clone(),
            pid: self.pid(),
            status: self.child.wait()?,
            stdout: self.stdout(),
            stderr: self.stderr(),
        })
    }

    fn outputs_closed(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // One that is stuck in a stalled file system may not die until the stall is undone.
        let _ = self.child.kill();
        let _ = poll(Duration::from_secs(10), || Ok(!self.is_running()?));
    }
}

#[derive(Debug)]
pub struct Finished {
    name: String,
    pub pid: u32,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn success(self) -> Result<Self> {
        self.exited_with(0)
    }

    pub fn exited_with(self, code: i32) -> Result<Self> {
        ensure!(
            self.status.code() == Some(code),
            "`{}` ended with {}, not {code}:\n{}{}",
            self.name,
            self.status,
            self.stdout,
            self.stderr
        );
        Ok(self)
    }
}
