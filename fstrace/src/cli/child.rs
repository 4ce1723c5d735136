//! The command that `record` or `why` runs while it traces.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::bounded::{self, PendingAnswer};
use crate::kernel::{Credentials, Gate, hold_before_exec};
use crate::trace::Account;

/// The command's process. It is forked before the probes exist and held until they do. Forked
/// later, it would keep them attached for as long as its exec hung on the file system.
pub struct Child {
    pid: Pid,
    gate: Gate,
    status: PendingAnswer<Result<ExitCode>>,
}

impl Child {
    /// Returns `None` if `words` is empty. If the child is dropped before [`Child::release`], the
    /// command is never run.
    pub fn fork(words: &[OsString], user: Option<&str>) -> Result<Option<Self>> {
        let Some((program, arguments)) = words.split_first() else {
            return Ok(None);
        };
        let mut command = Command::new(program);
        command.args(arguments);
        let credentials = user
            .map(|name| become_user(&mut command, name))
            .transpose()?;
        let mut gate = hold_before_exec(&mut command, credentials)?;
        let status = bounded::spawn(move || run(command)).into_future();
        let pid = gate.wait_for_fork().context("cannot fork the command")?;
        Ok(Some(Self { pid, gate, status }))
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw().cast_unsigned()
    }

    pub fn release(&mut self) {
        self.gate.open();
    }

    /// Waits for the command to exit. The wait can be cancelled, but must not be repeated once it
    /// has returned.
    pub async fn wait(&mut self) -> Result<ExitCode> {
        (&mut self.status)
            .await
            .unwrap_or_else(|_| Err(anyhow!("the command's status was lost")))
    }

    pub fn terminate(self) {
        // Once the child has been reaped, its pid may belong to another process.
        if !self.status.has_message() {
            let _ = kill(self.pid, Signal::SIGTERM);
        }
    }
}

fn run(mut command: Command) -> Result<ExitCode> {
    let name = command.get_program().to_owned();
    let status = command
        .spawn()
        .with_context(|| format!("cannot run {name:?}"))?
        .wait()?;
    // Death by a signal gives 128 plus its number, as in a shell.
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}

fn become_user(command: &mut Command, name: &str) -> Result<Credentials> {
    let user = Account::find(name)
        .with_context(|| format!("there is no user {name:?}; give --as a user's name or uid"))?;
    let groups = user.groups()?;
    command
        .env("HOME", &user.home)
        .env("USER", &user.name)
        .env("LOGNAME", &user.name);
    Ok(Credentials {
        uid: user.uid,
        gid: user.gid,
        groups,
    })
}
