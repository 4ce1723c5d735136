//! `fstrace report`: what one or more captures show.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use super::filter::FilterArgs;
use super::input::Captures;
use super::output::{self, OutputArgs};
use super::query::GroupArgs;
use super::window::WindowArgs;
use crate::analysis::{Query, Sort};
use crate::view;

const EXAMPLES: &str = "\
Examples:
  fstrace report run.json                            each job's operations
  fstrace report run.json --by pid,op --job 1001     one job's processes
  fstrace report run.json --op fsync --histogram     how long fsync takes
  fstrace report run.json --by target,op             which server is slow
  fstrace report nodes/ --by host --sort p99         which node is slow";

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
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
}

impl ReportArgs {
    pub fn run(self) -> Result<ExitCode> {
        let zone = TimeZone::system();
        let filter = self.filter.to_filter()?;
        let mut captures = Captures::find(&self.captures)?;
        let query = Query {
            window: captures.window(&self.window, &zone)?,
            histogram: self.histogram,
            ..self.group.to_query(filter, self.sort)
        };
        let report = captures.report(&query)?;
        self.output.write(|out| match self.format() {
            Format::Table => view::summary::write(out, &report, &query, &zone),
            Format::Json => view::json::write(out, &report),
        })?;
        output::warn(&report.warnings);
        Ok(ExitCode::SUCCESS)
    }

    fn format(&self) -> Format {
        let by_name = || Format::from_str(self.output.extension()?, true).ok();
        self.format.or_else(by_name).unwrap_or(Format::Table)
    }
}
