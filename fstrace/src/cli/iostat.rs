//! `fstrace iostat`: scrolling lines, for those who know nfsiostat.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use super::filter::FilterArgs;
use super::input::{Captures, HistoryUse};
use super::live::{LiveArgs, interval};
use super::output;
use super::replay::Playback;
use super::window::WindowArgs;
use crate::analysis::{By, IntervalReporter, Iostat, Query};
use crate::bounded::{self, PendingAnswer};
use crate::escape::safe;
use crate::live::{self, Session, Signals, Sink, Waiting};
use crate::model::{Header, Record};
use crate::view::{self, iostat::IostatLayout};

#[derive(Args)]
#[command(
    override_usage = "fstrace iostat [OPTIONS] [INTERVAL] [COUNT] [CAPTURE]...",
    after_help = "\
Examples:
  fstrace iostat                        each mount, every second
  fstrace iostat 5 12 -m -t             a minute, in MB, with the time
  fstrace iostat 2 --by job --mount /scratch
  fstrace iostat 60 /var/lib/fstrace --from 'yesterday 10:00' --to 11:00
  fstrace iostat 10 --format json | jq -c '.rows[] | select(.class == \"write\")'"
)]
pub struct IostatArgs {
    /// Seconds between reports, or a duration such as 500ms [default: 1]; then after how many reports
    /// to end; then captures or folders to read in place of tracing this node
    #[arg(value_name = "INTERVAL COUNT CAPTURE")]
    operands: Vec<PathBuf>,
    #[command(flatten)]
    window: WindowArgs,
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

/// What stands after the flags.
struct Operands<'a> {
    interval: Option<Duration>,
    count: Option<u64>,
    captures: &'a [PathBuf],
}

impl<'a> Operands<'a> {
    /// A word that is no number must name a file, so that a mistyped number gets its own message.
    fn parse(mut words: &'a [PathBuf]) -> Result<Self, clap::Error> {
        fn take<T>(
            words: &mut &[PathBuf],
            name: &str,
            parse: fn(&str) -> Result<T, String>,
        ) -> Result<Option<T>, clap::Error> {
            let Some((word, rest)) = words.split_first() else {
                return Ok(None);
            };
            let text = word.to_string_lossy();
            match parse(&text) {
                Ok(value) => {
                    *words = rest;
                    Ok(Some(value))
                }
                Err(_) if text == "-" || text.contains('/') || word.exists() => Ok(None),
                Err(why) => Err(clap::Error::raw(
                    ErrorKind::ValueValidation,
                    format!("invalid value '{}' for '[{name}]': {why}\n", safe(&text)),
                )),
            }
        }
        let count = |text: &str| {
            let count = text.parse().ok().filter(|count| *count > 0);
            count.ok_or_else(|| "give a number of reports, from 1".to_owned())
        };
        Ok(Self {
            interval: take(&mut words, "INTERVAL", interval)?,
            count: take(&mut words, "COUNT", count)?,
            captures: words,
        })
    }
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
        let operands = Operands::parse(&self.operands)?;
        output::fit_to_terminal();
        match operands.captures {
            [] => live::block_on(self.watch(&operands)),
            _ => self.replay(&operands),
        }
        .or_else(output::ignore_closed_pipe)?;
        Ok(ExitCode::SUCCESS)
    }

    fn replay(&self, operands: &Operands) -> Result<()> {
        let mut captures = Captures::find(operands.captures);
        let mut query = Query {
            filter: self.filter.to_filter()?,
            window: captures.window(&self.window, &TimeZone::system())?,
            by: self.keys(),
            ..Query::default()
        };
        captures.choose(query.window, HistoryUse::for_stepping(&query));
        let least_ns = operands.interval.map(|it| it.as_nanos() as u64);
        let mut playback = Playback::new(captures, &mut query, least_ns)?;
        let mut printer = self.printer(&playback.header, query, operands)?;
        while printer.left > 0 {
            let Some(record) = playback.next() else {
                output::warn(&playback.finish());
                break;
            };
            io::stdout().write_all(&printer.text([record])?)?;
        }
        Ok(())
    }

    fn printer(&self, header: &Header, query: Query, operands: &Operands) -> Result<IostatPrinter> {
        Ok(IostatPrinter {
            reporter: IntervalReporter::new(header, &query).with_context(|| {
                format!(
                    "--host leaves out {}, which is the only node here",
                    safe(&header.host)
                )
            })?,
            layout: IostatLayout {
                megabytes: self.m,
                // Figures of the past say little without their time.
                zone: (self.t || !operands.captures.is_empty()).then(TimeZone::system),
                by: query.by.clone(),
            },
            query,
            format: self.format,
            left: operands.count.unwrap_or(u64::MAX),
            gaps: Vec::new(),
            writing: None,
        })
    }

    async fn watch(&self, operands: &Operands<'_>) -> Result<()> {
        self.window.refuse_without_capture()?;
        let query = Query {
            filter: self.live.filter(&self.filter, Waiting::Never)?,
            by: self.keys(),
            ..Query::default()
        };
        let interval = operands.interval.unwrap_or(Duration::from_secs(1));
        let mut signals = Signals::listen()?;
        let mut settings = self.live.settings(query.filter.clone(), interval);
        settings.trace.max_files = None;
        // `iostat` shows no native counters, so they must not let it start with nothing to trace.
        settings.stats.named.clear();
        settings.stats.excluded = vec!["all".parse().map_err(anyhow::Error::msg)?];
        let mut session = Session::start(settings).await?;
        let mut printer = self.printer(session.header(), query, operands)?;
        let _ = writeln!(io::stderr(), "tracing {}", session.summary());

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

impl IostatPrinter {
    fn text(&mut self, records: impl IntoIterator<Item = Record>) -> Result<Vec<u8>> {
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
        Ok(text)
    }
}

impl Sink<Vec<Record>> for IostatPrinter {
    fn add(&mut self, records: Vec<Record>) -> Result<()> {
        let text = self.text(records)?;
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
