//! `fstrace record`: traces this node, and writes a capture.

use std::ffi::OsString;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use tokio::time::{Instant, sleep_until};

use super::child::Child;
use super::duration;
use super::filter::FilterArgs;
use super::live::{LiveArgs, interval};
use super::progress;
use crate::analysis::{ProcessLimiter, Selector};
use crate::capture::Spool;
use crate::live::{self, Session, Signals, Sink, Waiting};
use crate::model::Record;

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace record -d 30s -o run.json
  fstrace record -o /var/tmp/%h-%t.json.gz --job 4112 --layer all
  fstrace record -o import.json --as alice -- python3 -c 'import torch'")]
pub struct RecordArgs {
    /// The capture; %h is the host and %t the time, .gz compresses, and - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace the capture if it exists
    #[arg(short, long)]
    force: bool,
    /// End after this long [default: on SIGINT or SIGTERM, or when COMMAND exits]
    #[arg(short, long, value_parser = duration::positive)]
    duration: Option<Duration>,
    /// The length of an interval
    #[arg(short, long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Past this many processes in an interval, fold the least busy into their jobs
    #[arg(long, value_name = "N", default_value_t = 2000)]
    max_processes: usize,
    /// Run COMMAND as this user
    #[arg(long = "as", value_name = "USER", requires = "command")]
    user_to_be: Option<String>,
    /// Started once the probes are attached; its exit status is passed on
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    live: LiveArgs,
}

/// Writes the session's records into the capture, until the time is up or COMMAND exits.
struct Recorder {
    selector: Selector,
    limiter: ProcessLimiter,
    spool: Spool,
    child: Option<Child>,
    /// COMMAND's exit status, once it has exited.
    status: Option<Result<ExitCode>>,
    deadline: Option<Instant>,
    progress: Option<progress::Recording>,
}

impl RecordArgs {
    pub fn run(self) -> Result<ExitCode> {
        live::block_on(self.record())
    }

    async fn record(self) -> Result<ExitCode> {
        let filter = self.live.filter(&self.filter, Waiting::Never)?;
        let child = Child::fork(&self.command, self.user_to_be.as_deref())?;
        let mut signals = Signals::listen()?;
        live::exit_if_told_twice()?;
        let spool = unless(&mut signals, Spool::open(expand(&self.output)?, self.force)).await?;
        let mut session =
            match Session::start(self.live.settings(filter.clone(), self.interval)).await {
                Ok(session) => session,
                Err(error) => {
                    return unless(&mut signals, spool.close(None))
                        .await
                        .and(Err(error));
                }
            };
        spool.begin(session.header().clone()).await;
        let mut recorder = Recorder {
            selector: Selector::new(filter, session.header().slow_ns),
            limiter: ProcessLimiter::new(self.max_processes),
            spool,
            child,
            status: None,
            deadline: None,
            progress: None,
        };
        recorder.add(session.take_opening())?;
        let _ = writeln!(std::io::stderr(), "tracing {}", session.summary());
        recorder.start(self.duration);
        let ran = live::run(&mut session, &mut recorder, &mut signals).await;
        recorder.progress = None;

        let end = session.finish(&mut recorder).await;
        let totals = end.as_ref().ok().map(|end| end.totals.clone());
        if let Some(lost @ 1..) = totals.as_ref().map(|totals| totals.lost.total()) {
            log::warn!("{lost} calls were not timed; `fstrace report` tells why");
        }
        if let Some(child) = recorder.child {
            child.terminate();
        }
        unless(&mut signals, recorder.spool.close(totals)).await?;
        end?;
        ran?;
        recorder.status.unwrap_or(Ok(ExitCode::SUCCESS))
    }
}

impl Recorder {
    fn start(&mut self, duration: Option<Duration>) {
        match &mut self.child {
            Some(child) => child.release(),
            // COMMAND's own output would run into the bar.
            None => self.progress = Some(progress::Recording::start(duration)),
        }
        // End just before an interval's tick, so that no very short last interval follows it.
        let length = duration.map(|it| it.saturating_sub(Duration::from_millis(2)));
        self.deadline = length.map(|length| Instant::now() + length);
    }
}

impl Sink<Vec<Record>> for Recorder {
    fn add(&mut self, records: Vec<Record>) -> Result<()> {
        if let Some(bar) = &mut self.progress {
            bar.count(&records);
        }
        let selected = records.into_iter().flat_map(|it| self.selector.apply(it));
        let folded = selected.flat_map(|it| self.limiter.apply(it));
        self.spool.write(folded.collect());
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.spool.has_room()
    }

    async fn next_event(&mut self) -> Result<ControlFlow<()>> {
        let deadline = self.deadline;
        tokio::select! {
            biased;
            Some(()) = async { sleep_until(deadline?).await; Some(()) } => {}
            is_written = self.spool.next_written() => if is_written {
                return Ok(ControlFlow::Continue(()));
            },
            Some(status) = async { Some(self.child.as_mut()?.wait().await) } => {
                (self.child, self.status) = (None, Some(status));
            }
        }
        Ok(ControlFlow::Break(()))
    }
}

/// Runs `work`, which waits for the output's file system, but gives up on a signal.
async fn unless<T>(signals: &mut Signals, work: impl Future<Output = Result<T>>) -> Result<T> {
    // Wait two seconds in any case: one Ctrl-C can arrive twice, from the terminal and from `sudo`.
    let told = async {
        let grace = tokio::time::sleep(Duration::from_secs(2));
        tokio::join!(grace, signals.next());
    };
    tokio::select! {
        result = work => result,
        () = told => Err(anyhow!("gave up waiting for the output; write the capture to a local disk")),
    }
}

fn expand(path: &Path) -> Result<PathBuf> {
    let Some(pattern) = path.to_str() else {
        return Ok(path.to_owned());
    };
    let host = nix::unistd::gethostname()?
        .to_string_lossy()
        .replace('/', "_");
    let time = jiff::Timestamp::now()
        .strftime("%Y%m%dT%H%M%SZ")
        .to_string();
    let parts: Vec<_> = pattern
        .split("%%")
        .map(|part| part.replace("%t", &time).replace("%h", &host))
        .collect();
    Ok(parts.join("%").into())
}
