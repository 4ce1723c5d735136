//! `fstrace report`: what one or more captures show.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use super::extract;
use super::filter::FilterArgs;
use super::input::Captures;
use super::output::{self, OutputArgs};
use super::query::GroupArgs;
use super::window::WindowArgs;
use crate::analysis::{Query, Series, Sort};
use crate::view;

const EXAMPLES: &str = "\
Examples:
  fstrace report run.json                            each job's operations
  fstrace report run.json --by pid,op --job 1001     one job's processes
  fstrace report run.json --op fsync --histogram     how long fsync takes
  fstrace report run.json --by target,op             which server is slow
  fstrace report nodes/ --by host --sort p99         which node is slow
  fstrace report run.json --series -o run.csv        each interval, for a spreadsheet
  fstrace report run.json --from 1m --to 2m --redact -o vendor.json.gz";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// Captures, or folders of them, to merge; - is standard input
    #[arg(value_name = "CAPTURE", required = true)]
    captures: Vec<PathBuf>,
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
    #[command(flatten)]
    window: WindowArgs,
    /// [default: table, or as the name after -o ends]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// In CSV, give the rows of each interval, with the time first
    #[arg(long, conflicts_with = "redact")]
    series: bool,
    /// In a new capture, replace users, jobs, programs, hosts and paths with pseudonyms
    #[arg(long)]
    redact: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
    /// The rows alone
    Csv,
    /// What the filters, --from and --to leave, as a new capture
    Capture,
}

impl ReportArgs {
    pub fn run(self) -> Result<ExitCode> {
        let format = self.format()?;
        let zone = TimeZone::system();
        let filter = self.filter.to_filter()?;
        let mut captures = Captures::find(&self.captures)?;
        let query = Query {
            window: captures.window(&self.window, &zone)?,
            histogram: self.histogram,
            ..self.group.to_query(filter, self.sort)
        };
        match format {
            Format::Capture => extract::run(captures, &query, self.redact, &self.output)?,
            Format::Csv if self.series => self.write_series(captures, &query)?,
            Format::Csv => {
                let report = captures.report(&query)?;
                self.output
                    .write(|out| view::csv::write(out, &report.rows, &query))?;
                output::warn(&report.warnings);
                output::warn(&view::gaps::warnings(&report.lost, &report.not_traced));
            }
            Format::Table | Format::Json => {
                let report = captures.report(&query)?;
                self.output.write(|out| match format {
                    Format::Json => view::json::write(out, &report),
                    _ => view::summary::write(out, &report, &query, &zone),
                })?;
                output::warn(&report.warnings);
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    /// `--series` and `--redact` each belong to one format, and so choose it.
    fn format(&self) -> Result<Format, clap::Error> {
        let (needed, mistake) = match (self.series, self.redact) {
            (true, _) => (Format::Csv, "--series needs --format csv\n"),
            (_, true) => (
                Format::Capture,
                "--redact needs --format capture; then report on the capture that it writes\n",
            ),
            _ => {
                return Ok(self
                    .format
                    .or_else(|| self.output.format())
                    .unwrap_or(Format::Table));
            }
        };
        match self.format {
            Some(other) if other != needed => {
                Err(clap::Error::raw(ErrorKind::ArgumentConflict, mistake))
            }
            _ => Ok(needed),
        }
    }

    fn write_series(&self, mut captures: Captures, query: &Query) -> Result<()> {
        captures.open_all();
        let mut readers: Vec<_> = captures.by_ref().collect();
        let mut warnings = captures.finish()?;
        let mut series = Series::new(
            query,
            readers
                .iter_mut()
                .map(|reader| (reader.header().clone(), reader)),
        );
        self.output
            .write(|out| view::csv::write_series(out, &mut series, query))?;
        // If frames are left, the pipe was closed, and the rest is not worth reading.
        if series.next().is_none() {
            warnings.extend(view::gaps::warnings(&series.lost(), &series.not_traced()));
            warnings.extend(
                readers
                    .into_iter()
                    .flat_map(|reader| reader.finish().warnings),
            );
            output::warn(&warnings);
        }
        Ok(())
    }
}
