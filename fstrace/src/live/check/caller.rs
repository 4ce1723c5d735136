//! Starts the process that makes the known calls, and waits for its answers, but never for long.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};

use super::calls::{CALLS_COMMAND, CallAnswer, CallOrder};

/// How long an interrupted check waits for its folder to be removed.
const HASTY_LIMIT: Duration = Duration::from_secs(3);

pub struct CallerProcess {
    pub pid: u32,
    input: Option<ChildStdin>,
    answers: Lines<BufReader<ChildStdout>>,
    /// Set once the process has been told to make it.
    scratch: Option<PathBuf>,
    limit: Duration,
    has_hung: bool,
}

impl CallerProcess {
    /// The process touches nothing yet. It has `limit` for each answer.
    pub fn start(limit: Duration) -> Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        // In a group of its own it outlives Ctrl-C, and can clean up. It shares no pipe of the
        // user's, which would stay open while it hangs.
        command
            .arg0("fstrace")
            .arg(CALLS_COMMAND)
            .current_dir("/")
            .process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command
            .spawn()
            .context("cannot start the process that makes the calls")?;
        let (pid, output) = child
            .id()
            .zip(child.stdout.take())
            .context("it has no output")?;
        Ok(Self {
            pid,
            input: child.stdin.take(),
            answers: BufReader::new(output).lines(),
            scratch: None,
            limit,
            has_hung: false,
        })
    }

    pub async fn make_folder(&mut self, order: &CallOrder) -> Result<()> {
        self.scratch = Some(order.folder.join(&order.scratch));
        self.ask(serde_json::to_string(order)?).await
    }

    pub async fn make_calls(&mut self) -> Result<()> {
        self.ask(String::new()).await
    }

    async fn ask(&mut self, line: String) -> Result<()> {
        if let Some(input) = &mut self.input {
            // If the process has ended, the lack of an answer tells so.
            let _ = input.write_all(format!("{line}\n").as_bytes()).await;
        }
        let Ok(line) = tokio::time::timeout(self.limit, self.answers.next_line()).await else {
            self.has_hung = true;
            bail!(
                "the file system did not answer within {:?}; see `fstrace blocked`, or give a longer \
                 --timeout",
                self.limit
            );
        };
        let line = line?.context("the process that makes the calls has ended")?;
        serde_json::from_str::<CallAnswer>(&line)?.map_err(|text| anyhow!(text))
    }

    /// Has the process remove its folder and end. Warns if the folder may still be there.
    pub async fn finish(&mut self, is_hasty: bool) {
        self.input = None;
        let Some(scratch) = &self.scratch else { return };
        let limit = match (self.has_hung, is_hasty) {
            (true, _) => Duration::ZERO,
            (_, true) => HASTY_LIMIT.min(self.limit),
            _ => self.limit,
        };
        let last_answer = async {
            let mut last = None;
            while let Ok(Some(line)) = self.answers.next_line().await {
                last = serde_json::from_str::<CallAnswer>(&line).ok();
            }
            last
        };
        match tokio::time::timeout(limit, last_answer).await {
            Ok(Some(Err(text))) => log::warn!("{}: {text}", scratch.display()),
            Ok(_) => {}
            Err(_) => log::warn!(
                "process {} still waits for the file system; once that answers, it removes {} and ends",
                self.pid,
                scratch.display()
            ),
        }
    }
}
