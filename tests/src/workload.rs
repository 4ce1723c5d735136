//! Running the `workload` binary as a job would.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::{Cgroup, Ledger, PATIENCE, Process, Task, wait_until};

/// A task, and the surroundings that it will run in. By default it is in no job.
pub struct Workload {
    task: Task,
    program: PathBuf,
    wrapper: Vec<OsString>,
    environment: Vec<(String, String)>,
    cgroup: Option<PathBuf>,
    uid: Option<u32>,
}

impl Workload {
    pub fn new(task: Task) -> Self {
        Self {
            task,
            program: Self::program(),
            wrapper: Vec::new(),
            environment: Vec::new(),
            cgroup: None,
            uid: None,
        }
    }

    /// Exactly `count` calls of `statfs`.
    pub fn statfs(dir: &Path, count: u32) -> Self {
        Self::new(Task::Statfs {
            dir: dir.to_owned(),
            threads: 1,
            each: count,
        })
    }

    /// `count` children, one after another, that each make one `statfs`.
    pub fn forks(dir: &Path, count: u32) -> Self {
        Self::new(Task::Forks {
            dir: dir.to_owned(),
            count,
            reuse: Vec::new(),
        })
    }

    /// The binary, which cargo puts one folder above that of the tests.
    pub fn program() -> PathBuf {
        let tests = std::env::current_exe().expect("/proc is mounted");
        tests.with_file_name("../workload")
    }

    /// Runs a copy of the binary or a link to it, which gives the process its name.
    pub fn named(mut self, program: &Path) -> Self {
        self.program = program.to_owned();
        self
    }

    /// Adds a variable. The environment keeps the order of these calls.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Puts it in a Slurm job, by the environment.
    pub fn job(self, id: &str) -> Self {
        self.env("SLURM_JOB_ID", id)
    }

    pub fn cgroup(mut self, cgroup: &Cgroup) -> Self {
        self.cgroup = Some(cgroup.procs());
        self
    }

    pub fn uid(mut self, uid: u32) -> Self {
        self.uid = Some(uid);
        self
    }

    /// Runs it as the last arguments of another command, such as `unshare`.
    pub fn under<S: Into<OsString>>(mut self, words: impl IntoIterator<Item = S>) -> Self {
        self.wrapper = words.into_iter().map(Into::into).collect();
        self
    }

    /// Starts it, and returns when it has prepared and waits for the word to go.
    pub fn prepare(self) -> Result<Prepared> {
        let mut words = self.wrapper;
        // `Command` would sort the variables.
        if !words.is_empty() || self.environment.len() > 1 {
            words.extend(["/usr/bin/env".into(), "-i".into()]);
            let variables = self.environment.iter();
            words.extend(variables.map(|(name, value)| format!("{name}={value}").into()));
        }
        words.push(self.program.into());
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command.arg(serde_json::to_string(&self.task)?);
        command.args(self.uid.map(|uid| uid.to_string()));
        if words.len() == 1 {
            command.env_clear().envs(self.environment);
        }
        if let Some(procs) = self.cgroup {
            let procs = File::options().write(true).open(procs)?;
            // SAFETY: the closure makes one `write` call, which is safe between fork and exec.
            unsafe { command.pre_exec(move || (&procs).write(b"0").map(drop)) };
        }
        let mut process = Process::spawn(&mut command)?;
        process.wait_for_line("ready")?;
        Ok(Prepared { process })
    }

    pub fn start(self) -> Result<Prepared> {
        let mut prepared = self.prepare()?;
        prepared.go()?;
        Ok(prepared)
    }

    pub fn run(self) -> Result<Ledger> {
        self.prepare()?.finish()
    }
}

/// A workload that has finished its preparation.
pub struct Prepared {
    pub process: Process,
}

impl Prepared {
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn go(&mut self) -> Result<()> {
        self.process.send_line("go")
    }

    /// Waits until so many of its threads sleep in the system call of this number.
    pub fn wait_until_blocked(&self, syscall: libc::c_long, threads: u32) -> Result<()> {
        let start = format!("{syscall} ");
        wait_until(&format!("{threads} threads are blocked"), || {
            let tasks = fs::read_dir(format!("/proc/{}/task", self.pid()))?.flatten();
            let calls = tasks.flat_map(|task| fs::read_to_string(task.path().join("syscall")));
            Ok(calls.filter(|call| call.starts_with(&start)).count() >= threads as usize)
        })
    }

    /// Lets it go if it still waits, and gives its ledger when it has ended.
    pub fn finish(self) -> Result<Ledger> {
        self.finish_within(PATIENCE)
    }

    pub fn finish_within(self, limit: Duration) -> Result<Ledger> {
        let stdout = self.process.wait_within(limit)?.success()?.stdout;
        let ledger = stdout.lines().last().context("it printed nothing")?;
        Ok(serde_json::from_str(ledger)?)
    }
}
