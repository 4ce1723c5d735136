//! Runs a file system's own tool: without a shell, and under a time limit.

use std::{
    env,
    ffi::OsString,
    io::{self, Read},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{AccessFlags, Pid, access},
};

use super::collector::Failure;

/// Where the tools are installed, though a user's `PATH` often lacks it.
const USUAL_FOLDERS: [&str; 2] = ["/usr/sbin", "/usr/lpp/mmfs/bin"];
const MOST_OUTPUT: u64 = 256 << 20;
const EXIT_POLL: Duration = Duration::from_millis(5);

pub fn locate(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(USUAL_FOLDERS.map(PathBuf::from));
    let mut files = folders.map(|folder| folder.join(program));
    files.find(|file| file.is_file() && access(file, AccessFlags::X_OK).is_ok())
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    /// The last thing that a failed command said.
    pub fn complaint(&self) -> String {
        let last_line = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            let line = text.lines().map(str::trim).rfind(|line| !line.is_empty())?;
            Some(line.chars().take(300).collect())
        };
        (last_line(&self.stderr).or_else(|| last_line(&self.stdout)))
            .unwrap_or_else(|| self.status.to_string())
    }
}

/// Runs one command at a time. Any clone can stop it.
#[derive(Clone)]
pub struct Runner {
    limit: Duration,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Not yet reaped, so its id is still its own.
    child: Option<Child>,
    stopped: bool,
}

impl State {
    fn kill(&self) {
        if let Some(id) = self.child.as_ref().and_then(|c| c.id().try_into().ok()) {
            // It fails only if they have all ended already.
            killpg(Pid::from_raw(id), Signal::SIGKILL).ok();
        }
    }

    fn reap(&mut self) -> io::Result<Option<ExitStatus>> {
        let status = self.child.as_mut().map_or(Ok(None), Child::try_wait);
        if !matches!(status, Ok(None)) {
            self.child = None;
        }
        status
    }
}

impl Runner {
    pub fn new(limit: Duration) -> Self {
        Self {
            limit,
            state: Arc::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the running command with all that it started, and refuses later ones.
    pub fn stop(&self) {
        let mut state = self.state();
        state.stopped = true;
        state.kill();
    }

    pub fn run(&self, program: &str, arguments: &[OsString]) -> Result<Output, Failure> {
        let path = locate(program).ok_or_else(|| {
            Failure::Unavailable(format!("`{program}` is not installed, or not in PATH"))
        })?;
        self.run_file(&path, program, arguments)
    }

    /// Runs the file at `path`, which messages call `program`.
    pub fn run_file(
        &self,
        path: &Path,
        program: &str,
        arguments: &[OsString],
    ) -> Result<Output, Failure> {
        let failed = |error| Failure::Unavailable(format!("cannot run `{program}`: {error}"));
        let timed_out = || {
            let limit = self.limit;
            Failure::TimedOut(format!("`{program}` gave no answer in {limit:.0?}"))
        };
        // One that could not be killed is not joined by more.
        let mut state = self.state();
        state.reap().map_err(failed)?;
        if state.child.is_some() || state.stopped {
            return Err(timed_out());
        }
        drop(state);

        let deadline = Instant::now() + self.limit;
        let mut child = Command::new(path)
            .args(arguments)
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(failed)?;
        let pipes = (drain(child.stdout.take()), drain(child.stderr.take()));
        let mut state = self.state();
        state.child = Some(child);
        if state.stopped {
            state.kill();
        }
        drop(state);

        let left = || deadline.saturating_duration_since(Instant::now());
        let texts = (pipes.0.recv_timeout(left()), pipes.1.recv_timeout(left()));
        while let ((Ok(_), Ok(_)), false) = (&texts, left().is_zero()) {
            if let Some(status) = self.state().reap().map_err(failed)? {
                return Ok(Output {
                    status,
                    stdout: texts.0.unwrap_or_default(),
                    stderr: texts.1.unwrap_or_default(),
                });
            }
            thread::sleep(EXIT_POLL);
        }
        self.state().kill();
        Err(timed_out())
    }
}

/// Reads a pipe to its end on a thread, so that the caller can stop waiting.
fn drain(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    let read = move || {
        let mut bytes = Vec::new();
        pipe?.take(MOST_OUTPUT).read_to_end(&mut bytes).ok()?;
        sender.send(bytes).ok()
    };
    // If there is no thread, the channel closes and the caller gives the command up.
    thread::Builder::new().spawn(read).ok();
    receiver
}
