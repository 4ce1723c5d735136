//! `fstrace iostat`: scrolling lines, for those who know nfsiostat.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use super::filter::FilterArgs;
use super::live::{LiveArgs, interval};
use super::output;
use crate::analysis::{By, IntervalReporter, Iostat, Query};
use crate::bounded::{self, PendingAnswer};
use crate::live::{self, Session, Signals, Sink, Waiting};
use crate::model::Record;
use crate::view::{self, iostat::IostatLayout};

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace iostat                        each mount, every second
  fstrace iostat 5 12 -m -t             a minute, in MB, with the time
  fstrace iostat 2 --by job --mount /scratch
  fstrace iostat 10 --format json | jq -c '.rows[] | select(.class == \"write\")'")]
pub struct IostatArgs {
    /// Seconds between reports, or a duration such as 500ms
    #[arg(default_value = "1", value_parser = interval)]
    interval: Duration,
    /// End after so many reports [default: on SIGINT or SIGTERM]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Show kB of 1024 bytes, as is the default
    #[arg(short, overrides_with = "m")]
    k: bool,
    /// Show MB of 1024 kB
    #[arg(short, overrides_with = "k")]
    m: bool,
    /// Put the time above each report
    #[arg(short)]
    t: bool,
    /// Split each mount by these
    #[arg(long, value_name = "KEYS", value_delimiter = ',', ignore_case = true)]
    by: Vec<Split>,
    /// How each report is written
    #[arg(long, ignore_case = true, default_value = "table")]
    format: IostatFormat,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    live: LiveArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Split {
    Job,
    #[value(alias = "process")]
    Pid,
    Comm,
    User,
    Target,
}

#[derive(Clone, Copy, ValueEnum)]
enum IostatFormat {
    Table,
    /// An object a line
    Json,
}

struct IostatPrinter {
    reporter: IntervalReporter,
    query: Query,
    layout: IostatLayout,
    format: IostatFormat,
    /// How many more reports are wanted.
    left: u64,
    /// The last warnings about missing probes, which are repeated only when they change.
    gaps: Vec<String>,
    writing: Option<PendingAnswer<io::Result<()>>>,
}

impl IostatArgs {
    pub fn run(self) -> Result<ExitCode> {
        live::block_on(self.watch()).or_else(output::ignore_closed_pipe)?;
        Ok(ExitCode::SUCCESS)
    }

    async fn watch(self) -> Result<()> {
        let query = Query {
            filter: self.live.filter(&self.filter, Waiting::Never)?,
            by: self.keys(),
            ..Query::default()
        };
        let layout = IostatLayout {
            megabytes: self.m,
            zone: self.t.then(TimeZone::system),
            by: query.by.clone(),
        };
        let mut signals = Signals::listen()?;
        let mut settings = self.live.settings(query.filter.clone(), self.interval);
        settings.trace.max_files = None;
        // `iostat` shows no native counters, so they must not let it start with nothing to trace.
        settings.stats.named.clear();
        settings.stats.excluded = vec!["all".parse().map_err(anyhow::Error::msg)?];
        let mut session = Session::start(settings).await?;
        let reporter = IntervalReporter::new(session.header(), &query)
            .context("this node's name has changed to one that --host leaves out")?;
        let _ = writeln!(io::stderr(), "tracing {}", session.summary());

        let mut printer = IostatPrinter {
            reporter,
            query,
            layout,
            format: self.format,
            left: self.count.unwrap_or(u64::MAX),
            gaps: Vec::new(),
            writing: None,
        };
        live::run(&mut session, &mut printer, &mut signals).await?;
        output::warn(session.unmatched().as_slice());
        Ok(())
    }

    fn keys(&self) -> Vec<By> {
        let mut keys = Vec::new();
        for split in &self.by {
            let key = match split {
                Split::Job => By::Job,
                Split::Pid => By::Pid,
                Split::Comm => By::Comm,
                Split::User => By::User,
                Split::Target => By::Target,
            };
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        keys
    }
}

impl Sink<Vec<Record>> for IostatPrinter {
    fn add(&mut self, records: Vec<Record>) -> Result<()> {
        let mut text = Vec::new();
        for interval in records.into_iter().filter_map(|it| self.reporter.push(it)) {
            self.left = self.left.saturating_sub(1);
            let report = &interval.report;
            let untraced = view::gaps::warnings([], &Default::default(), &report.not_traced);
            if untraced != self.gaps {
                output::warn(&untraced);
                self.gaps = untraced;
            }
            output::warn(&view::gaps::warnings([], &report.lost, &[]));
            let iostat = Iostat::new(interval, &self.query);
            match self.format {
                IostatFormat::Table => view::iostat::write(&mut text, &iostat, &self.layout)?,
                IostatFormat::Json => view::json::write_line(&mut text, &iostat)?,
            }
        }
        // A reader that has stopped reading must not keep a signal from ending the run.
        let written = bounded::spawn(move || io::stdout().write_all(&text));
        self.writing = Some(written.into_future());
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.writing.is_none()
    }

    async fn next_event(&mut self) -> Result<ControlFlow<()>> {
        let Some(writing) = &mut self.writing else {
            return std::future::pending().await;
        };
        writing.await??;
        self.writing = None;
        Ok(match self.left {
            0 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    }
}
