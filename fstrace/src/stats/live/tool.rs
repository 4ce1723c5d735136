//! Runs a file system's own tool, without a shell and under a time limit, and gives its output.

use std::{
    env,
    ffi::OsStr,
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::signal::{Signal, killpg},
    sys::wait::{Id, WaitPidFlag, waitid},
    unistd::{AccessFlags, Pid, access},
};

use super::SourceFailure;
use crate::bounded;

/// Folders that the tools are installed in, and that a user's `PATH` often lacks.
const USUAL_FOLDERS: [&str; 2] = ["/usr/sbin", "/usr/lpp/mmfs/bin"];
const MOST_OUTPUT: u64 = 256 << 20;
/// A tool's detached child may keep its pipes open, and so hold the threads that read them. One
/// source gets only this many such commands, as all sources draw on the same threads.
const MOST_STUCK: usize = 3;

pub fn locate(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(USUAL_FOLDERS.map(PathBuf::from));
    let mut files = folders.map(|folder| folder.join(program));
    files.find(|file| file.is_file() && access(file, AccessFlags::X_OK).is_ok())
}

/// The last thing that a failed command said.
pub fn complaint(output: &Output) -> String {
    let last_line = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        let line = text.lines().map(str::trim).rfind(|line| !line.is_empty())?;
        Some(line.chars().take(300).collect())
    };
    (last_line(&output.stderr).or_else(|| last_line(&output.stdout)))
        .unwrap_or_else(|| output.status.to_string())
}

/// Runs one command at a time. Any clone can stop it.
#[derive(Clone)]
pub struct ToolRunner {
    limit: Duration,
    state: Arc<Mutex<ToolState>>,
}

#[derive(Default)]
struct ToolState {
    /// The child is not yet reaped, so its pid cannot have been reused.
    child: Option<Child>,
    stopped: bool,
    /// Each command holds a clone for as long as its pipes are being read.
    reading: Arc<()>,
}

impl ToolState {
    fn kill(&self) {
        if let Some(child) = &self.child {
            // `killpg` fails only if the whole group has ended already.
            killpg(pid_of(child), Signal::SIGKILL).ok();
        }
    }
}

fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

impl ToolRunner {
    pub fn new(limit: Duration) -> Self {
        Self {
            limit,
            state: Arc::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, ToolState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the running command with all that it started, and refuses later ones.
    pub fn stop(&self) {
        let mut state = self.state();
        state.stopped = true;
        state.kill();
    }

    /// Runs the file at `path`, which messages call `program`. `input` must fit a pipe.
    pub fn run(
        &self,
        path: &Path,
        program: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: &str,
    ) -> Result<Output, SourceFailure> {
        let failed = |error| SourceFailure::Unavailable(format!("cannot run `{program}`: {error}"));
        let timed_out = || {
            let limit = self.limit;
            SourceFailure::TimedOut(format!("`{program}` gave no answer in {limit:.0?}"))
        };
        let mut state = self.state();
        let earlier = state.child.as_mut().map(Child::try_wait);
        let is_crowded = Arc::strong_count(&state.reading) > MOST_STUCK;
        // While a command that could not be killed is still there, no other is started.
        if state.stopped || is_crowded || matches!(earlier, Some(Ok(None))) {
            return Err(timed_out());
        }
        state.child = None;
        let reading = Arc::clone(&state.reading);
        // Starting a program may hang, so the lock is not held meanwhile.
        drop(state);

        let mut child = Command::new(path)
            .args(arguments)
            .env("LC_ALL", "C")
            .stdin(holding(input).map_err(failed)?)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(failed)?;
        let (pid, stdout, stderr) = (pid_of(&child), child.stdout.take(), child.stderr.take());
        let mut state = self.state();
        state.child = Some(child);
        if state.stopped {
            state.kill();
        }
        drop(state);

        let texts = bounded::run(self.limit, move || {
            let _reading = reading;
            // A tool that fills either pipe waits until it is read, so both are read at once.
            let stderr = bounded::spawn(|| read_to_end(stderr));
            let texts = (read_to_end(stdout)?, stderr.recv().ok()??);
            // The child is left unreaped, as `stop` may still signal its id.
            let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
            while waitid(Id::Pid(pid), flags) == Err(Errno::EINTR) {}
            Some(texts)
        });
        let mut state = self.state();
        let (Some((stdout, stderr)), Some(child)) = (texts.flatten(), &mut state.child) else {
            state.kill();
            return Err(timed_out());
        };
        let status = child.try_wait();
        state.child = None;
        Ok(Output {
            status: status.map_err(failed)?.ok_or_else(timed_out)?,
            stdout,
            stderr,
        })
    }
}

/// A standard input that gives `text` and then ends.
fn holding(text: &str) -> io::Result<Stdio> {
    if text.is_empty() {
        return Ok(Stdio::null());
    }
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(text.as_bytes())?;
    Ok(reader.into())
}

fn read_to_end(pipe: Option<impl Read>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe?.take(MOST_OUTPUT).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_that_leaves_its_pipes_open_holds_only_a_few_threads() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("runs");
        // The detached child ends once the folder has been removed.
        let script = r#"echo >>"$0"; setsid sh -c 'while [ -e "$0" ]; do sleep 1; done' "$0" &"#;
        let runner = ToolRunner::new(Duration::from_secs(1));
        for _ in 0..MOST_STUCK + 3 {
            let arguments = ["-c", script, log.to_str().unwrap()];
            let outcome = runner.run(Path::new("/bin/sh"), "sh", arguments, "");
            assert!(matches!(outcome, Err(SourceFailure::TimedOut(_))));
        }
        assert_eq!(std::fs::read(&log).unwrap().len(), MOST_STUCK);
    }
}
