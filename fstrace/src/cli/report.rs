//! `fstrace report`: what one or more captures show.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use super::filter::FilterArgs;
use super::input::{Captures, HistoryUse};
use super::output::{self, OutputArgs};
use super::parse::ParseArgs;
use super::progress::Loading;
use super::query::GroupArgs;
use super::window::{TimeAnchor, WindowArgs};
use super::{export, extract};
use crate::analysis::{Overview, Query, RowSeries, SavedCounters, Sort};
use crate::stats::{ParseSettings, saved};
use crate::view::export::{ParquetWriter, TraceWriter};
use crate::{fs, view};

const EXAMPLES: &str = "\
Examples:
  fstrace report run.json                            each job's operations
  fstrace report run.json --by pid,op --job 1001     one job's processes
  fstrace report run.json --by file --top 10         the files that cost the most
  fstrace report run.json --by dir --depth 2         the same by directory
  fstrace report run.json --op read,write --sizes    how large, and how sequential
  fstrace report run.json --op fsync --histogram     how long fsync takes
  fstrace report run.json --by target,op             which server is slow
  fstrace report client.json server.json             each job on Lustre's clients and servers
  fstrace report nodes/ --by host --sort p99         which node is slow
  fstrace report /var/lib/fstrace --from 'yesterday 10:00' --to 10:30
  fstrace report run.json -o run.html                a page with charts
  fstrace report --stats gvp.log -o gluster.html     the same from saved counters alone
  fstrace report run.json --series -o run.csv        each interval, for a spreadsheet
  fstrace report nodes/ -o week.parquet              each interval, for DuckDB or Spark
  fstrace report run.json -o run.trace               a timeline for Perfetto
  fstrace report run.json --from 1m --to 2m --redact -o vendor.json.gz
  fstrace report run.json --redact -o vendor.html    a page that names nobody";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// Captures, or folders of them, to merge; - is standard input
    #[arg(value_name = "CAPTURE", required_unless_present = "stats")]
    captures: Vec<PathBuf>,
    /// Saved native counters to set beside them, such as a Lustre server's job_stats
    #[arg(long, value_name = "PATH")]
    stats: Vec<PathBuf>,
    /// Older saved counters: only the change of --stats since these counts
    #[arg(long, value_name = "PATH", requires = "stats")]
    since: Vec<PathBuf>,
    #[command(flatten)]
    group: GroupArgs,
    /// Order the rows by this, the greatest first
    #[arg(
        long,
        value_name = "FIGURE",
        ignore_case = true,
        default_value = "time"
    )]
    sort: Sort,
    /// Show each row's latency histogram
    #[arg(long)]
    histogram: bool,
    /// Show the sizes of each row's reads and writes, and how many were sequential
    #[arg(long)]
    sizes: bool,
    #[command(flatten)]
    window: WindowArgs,
    /// [default: table, or as the name after -o ends]
    #[arg(long, ignore_case = true)]
    format: Option<ReportFormat>,
    /// In CSV, give the rows of each interval, with the time first
    #[arg(long)]
    series: bool,
    /// Replace users, jobs, programs, hosts and paths with pseudonyms; gives a new capture, unless
    /// --format or the name after -o asks for a report
    #[arg(long)]
    redact: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    native: ParseArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ReportFormat {
    Table,
    Json,
    /// The rows alone
    Csv,
    /// One page with charts, which needs no network
    Html,
    /// What the filters, --from and --to leave, as a new capture
    Capture,
    /// Each interval's rows with their histograms, for DuckDB, Spark or pandas
    Parquet,
    /// Slow and blocked calls on a timeline, with each job's rates, for Perfetto
    Trace,
}

impl ReportFormat {
    /// Whether it passes the intervals on, where the others sum them.
    fn is_of_intervals(self) -> bool {
        matches!(self, Self::Capture | Self::Parquet | Self::Trace)
    }
}

impl ReportArgs {
    pub fn run(self) -> Result<ExitCode> {
        let format = self.format();
        let settings = self.native.settings();
        self.check_flags(format)?;
        if self.format.is_none() && format != ReportFormat::Capture {
            self.output.warn_unless_named_for(&format);
        }
        let zone = settings.time_zone.clone().unwrap_or_else(TimeZone::system);
        let filter = match self.stats.is_empty() {
            true => self.filter.to_filter()?,
            false => self.filter.with_any_op(),
        };
        self.output.spare(self.stats.iter().chain(&self.since))?;
        let (mut saved, mut warnings) = self.saved(&settings)?;
        let mut captures = Captures::find(&self.captures);
        let window = match saved.start_ns().filter(|_| self.captures.is_empty()) {
            Some(start_ns) => self
                .window
                .resolve(TimeAnchor::of_captures(start_ns), &zone)?,
            None => captures.window(&self.window, &zone)?,
        };
        if self.window.is_set() && !saved.cut_to(window.span()) {
            warnings.push("--from and --to cannot cut saved counters that are no series".into());
        }
        let query = Query {
            window,
            histogram: self.histogram,
            sizes: self.sizes,
            explains: format == ReportFormat::Html,
            zone: Some(zone.clone()),
            ..self.group.to_query(filter, self.sort)?
        };
        if format.is_of_intervals() && !query.filter.paths.is_empty() {
            let mistake = "--path cannot cut a capture, whose histograms are not by file; \
                           give --format table, json, csv or html\n";
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, mistake).into());
        }
        captures.choose(
            window,
            match format {
                ReportFormat::Capture => HistoryUse::Unused,
                _ if self.series || format.is_of_intervals() => HistoryUse::for_stepping(&query),
                _ => HistoryUse::for_report(&query),
            },
        );
        let query = match self.redact && format != ReportFormat::Capture {
            true => captures.redact(query),
            false => query,
        };
        match format {
            ReportFormat::Capture => extract::run(captures, &query, self.redact, &self.output)?,
            ReportFormat::Parquet => {
                export::run::<ParquetWriter<_>>(captures, &query, &self.output)?
            }
            ReportFormat::Trace => export::run::<TraceWriter<_>>(captures, &query, &self.output)?,
            ReportFormat::Csv if self.series => self.write_series(captures, &query)?,
            ReportFormat::Csv => {
                let report = captures.report(&query, SavedCounters::default())?;
                self.output
                    .write(|out| view::csv::write(out, &report.rows, &query))?;
                output::warn(&report.warnings);
                output::warn(&view::gaps::of_report(&report));
            }
            ReportFormat::Table | ReportFormat::Json | ReportFormat::Html => {
                let mut overview =
                    (format == ReportFormat::Html).then(|| Overview::new(&query, &saved));
                let mut report =
                    captures.report_watched(&query, saved, |stream, interval, is_counted| {
                        if let Some(overview) = &mut overview {
                            overview.add(stream, interval, is_counted);
                        }
                    })?;
                report.warnings.extend(warnings);
                report.native.keep_admitted(|source, target, labels| {
                    settings.admits(source, target, labels)
                });
                self.output.write(|out| match overview {
                    Some(overview) => view::html::write(out, &report, overview, &query, &zone),
                    None if format == ReportFormat::Json => view::json::write(out, &report),
                    None => view::summary::write(out, &report, &query, &zone),
                })?;
                output::warn(&report.warnings);
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    /// What `--stats` and `--since` name, and the warnings about it.
    fn saved(&self, settings: &ParseSettings) -> Result<(SavedCounters, Vec<String>)> {
        let loading = Loading::new(self.stats.iter().chain(&self.since)).without_position();
        loading.show();
        let mut snapshot = saved::read(&self.stats, settings)?;
        let is_change = !self.since.is_empty();
        if is_change {
            snapshot
                .keep_change_since(saved::read(&self.since, settings)?, fs::counters::rules())?;
        }
        snapshot.warnings.extend(
            snapshot
                .failures
                .iter()
                .map(|failure| format!("left out: {failure}")),
        );
        let blocks = snapshot.blocks;
        Ok((SavedCounters { blocks, is_change }, snapshot.warnings))
    }

    /// `--format` decides, then `--series`, then the name after `-o`, then `--redact`.
    fn format(&self) -> ReportFormat {
        match (self.format, self.output.format()) {
            (Some(named), _) => named,
            _ if self.series => ReportFormat::Csv,
            // A capture's name ends in `.json` too.
            (_, Some(ReportFormat::Json)) if self.redact => ReportFormat::Capture,
            (_, Some(ending)) => ending,
            (_, None) if self.redact => ReportFormat::Capture,
            (_, None) => ReportFormat::Table,
        }
    }

    fn check_flags(&self, format: ReportFormat) -> Result<(), clap::Error> {
        let has_stats = !self.stats.is_empty();
        let mistake = if self.series && format != ReportFormat::Csv {
            "--series needs --format csv\n"
        } else if format == ReportFormat::Parquet && self.output.is_terminal() {
            "Parquet is no text; name a file, as in -o run.parquet\n"
        } else if has_stats && self.redact {
            "--redact knows only the names in captures; leave out --stats, or record those counters\n"
        } else if has_stats && (format == ReportFormat::Csv || format.is_of_intervals()) {
            "--stats needs --format table, json or html; `fstrace stats` writes counters as CSV\n"
        } else if self.redact && format != ReportFormat::Capture && self.native.names_addresses() {
            "--redact replaces addresses, so choose Ceph's clients with --client-id\n"
        } else {
            return Ok(());
        };
        Err(clap::Error::raw(ErrorKind::ArgumentConflict, mistake))
    }

    fn write_series(&self, mut captures: Captures, query: &Query) -> Result<()> {
        captures.open_all();
        let mut replays: Vec<_> = captures.by_ref().collect();
        let mut warnings = captures.finish()?;
        let filters: Vec<_> = replays
            .iter()
            .flat_map(|it| it.header.filters.clone())
            .collect();
        let mut series =
            RowSeries::new(query, replays.iter_mut().map(|it| (it.header.clone(), it)));
        self.output
            .write(|out| view::csv::write_series(out, &mut series, query))?;
        // If intervals are left, the pipe was closed, and the rest is not worth reading.
        if series.next().is_none() {
            warnings.extend(view::gaps::warnings(
                &filters,
                &series.lost(),
                &series.not_traced(),
            ));
            warnings.extend(series.unmatched.warning());
            warnings.extend(replays.into_iter().flat_map(|it| it.finish().warnings));
            output::warn(&warnings);
        }
        Ok(())
    }
}
