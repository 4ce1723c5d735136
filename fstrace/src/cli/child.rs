//! The command that `record` runs while it traces.

use std::ffi::{CString, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User, getgrouplist};
use tokio::sync::oneshot;

use crate::kernel::drop_privileges_on_spawn;

pub fn prepare(words: &[OsString], user: Option<&str>) -> Result<Option<Command>> {
    let Some((program, arguments)) = words.split_first() else {
        return Ok(None);
    };
    let mut command = Command::new(program);
    command.args(arguments);
    if let Some(name) = user {
        let by_number = || {
            name.parse()
                .ok()
                .and_then(|uid| User::from_uid(Uid::from_raw(uid)).ok()?)
        };
        let user = User::from_name(name)?.or_else(by_number);
        let user = user.with_context(|| {
            format!("there is no user {name:?}; give --as a user's name or uid")
        })?;
        let groups = getgrouplist(&CString::new(user.name.clone())?, user.gid)?;
        command
            .env("HOME", &user.dir)
            .env("USER", &user.name)
            .env("LOGNAME", &user.name);
        drop_privileges_on_spawn(&mut command, user.uid, user.gid, groups);
    }
    Ok(Some(command))
}

pub struct Child {
    /// While it runs.
    pid: Arc<Mutex<Option<Pid>>>,
    status: oneshot::Receiver<Result<ExitCode>>,
}

impl Child {
    /// On a thread, since an exec from a hung file system does not return.
    pub fn spawn(mut command: Command) -> Result<Self> {
        let pid = Arc::new(Mutex::new(None));
        let (ended, status) = oneshot::channel();
        let shared = Arc::clone(&pid);
        let set_pid = move |pid| {
            shared
                .lock()
                .map(|mut shared| *shared = pid)
                .unwrap_or_default()
        };
        let mut run = move || {
            let name = command.get_program().to_owned();
            let mut child = command
                .spawn()
                .with_context(|| format!("cannot run {name:?}"))?;
            set_pid(Some(Pid::from_raw(child.id() as i32)));
            let status = child.wait();
            set_pid(None);
            // As a shell tells of a signal.
            let code = status.map(|it| it.code().or(it.signal().map(|signal| 128 + signal)))?;
            Ok(ExitCode::from(code.unwrap_or(1) as u8))
        };
        std::thread::Builder::new().spawn(move || _ = ended.send(run()))?;
        Ok(Self { pid, status })
    }

    /// It can be cancelled, but must not be called again once it has returned.
    pub async fn wait(&mut self) -> Result<ExitCode> {
        (&mut self.status)
            .await
            .unwrap_or_else(|_| Err(anyhow!("the command's status was lost")))
    }

    pub fn terminate(&self) {
        if let Some(pid) = self.pid.lock().ok().and_then(|pid| *pid) {
            let _ = kill(pid, Signal::SIGTERM);
        }
    }
}
