//! `fstrace record`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;

use super::child::Child;
use super::duration;
use super::filter::FilterArgs;
use super::live::{self, LiveArgs};
use super::progress;
use super::signals::{self, Signals};
use super::spool::Spool;
use crate::analysis::{Folder, Selector};
use crate::live::{Session, Waiting};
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
    #[arg(short, long, value_name = "DURATION", default_value = "1s", value_parser = live::interval)]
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

/// Why recording ended.
enum End {
    Told,
    CommandExited(Result<ExitCode>),
    Failed(anyhow::Error),
}

impl RecordArgs {
    pub fn run(self) -> Result<ExitCode> {
        live::block_on(self.record())
    }

    async fn record(self) -> Result<ExitCode> {
        let filter = self.live.filter(&self.filter, Waiting::Never)?;
        let mut child = Child::fork(&self.command, self.user_to_be.as_deref())?;
        let mut signals = Signals::listen()?;
        signals::exit_if_told_twice()?;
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
        let mut selector = Selector::new(filter, session.header().slow_ns);
        let mut folder = Folder::new(self.max_processes);
        let mut keep = |records: Vec<Record>| {
            let selected = records
                .into_iter()
                .flat_map(|record| selector.apply(record));
            spool.write(selected.flat_map(|record| folder.apply(record)).collect());
        };
        spool.begin(session.header().clone()).await;
        keep(session.take_opening());
        let _ = writeln!(std::io::stderr(), "tracing {}", session.summary());

        child.iter_mut().for_each(Child::release);
        // COMMAND's own output would run into the bar.
        let mut progress = child
            .is_none()
            .then(|| progress::Recording::start(self.duration));
        // Just before a tick that falls together with it, so that no sliver of an interval follows.
        let length = self
            .duration
            .map(|it| it.saturating_sub(Duration::from_millis(2)));
        let deadline = async {
            tokio::time::sleep(length?).await;
            Some(())
        };
        tokio::pin!(deadline);
        let end = loop {
            tokio::select! {
                biased;
                Some(()) = &mut deadline, if length.is_some() => break End::Told,
                () = signals.next() => break End::Told,
                () = spool.broken() => break End::Told,
                Some(status) = async { Some(child.as_mut()?.wait().await) } => break End::CommandExited(status),
                Some(records) = async { spool.room().await.ok()?; Some(session.next().await) } => match records {
                    Ok(records) => {
                        progress.iter_mut().for_each(|bar| bar.count(&records));
                        keep(records);
                    }
                    Err(error) => break End::Failed(error),
                },
            }
        };

        drop(progress);
        let mut ending = session.finish().await;
        if let Ok(ending) = &mut ending {
            keep(std::mem::take(&mut ending.records));
        }
        let totals = ending.as_ref().ok().map(|ending| ending.totals.clone());
        if let Some(lost) = totals
            .as_ref()
            .map(|totals| totals.lost.total())
            .filter(|lost| *lost > 0)
        {
            log::warn!("{lost} calls were not timed; `fstrace report` tells why");
        }
        if let Some(child) = child.filter(|_| !matches!(end, End::CommandExited(_))) {
            child.terminate();
        }
        unless(&mut signals, spool.close(totals)).await?;
        ending?;
        match end {
            End::Told => Ok(ExitCode::SUCCESS),
            End::CommandExited(status) => status,
            End::Failed(error) => Err(error),
        }
    }
}

/// Gives up work that is waiting for the output's file system, when told to.
async fn unless<T>(signals: &mut Signals, work: impl Future<Output = Result<T>>) -> Result<T> {
    // A signal that came with the first, as when both a terminal and `sudo` send one, is no order.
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
