//! `fstrace diff`: takes two captures, and prints the change in rate, latency and errors.

use std::path::PathBuf;
use std::process::ExitCode;
use std::slice;

use anyhow::Result;
use clap::Args;
use jiff::tz::TimeZone;

use super::filter::FilterArgs;
use super::input::{Captures, HistoryUse};
use super::output::{self, Format, OutputArgs};
use super::query::GroupArgs;
use super::window::{WindowArgs, WindowBound};
use crate::analysis::{Diff, Period, Query, Sort};
use crate::model::Span;
use crate::{units, view};

const EXAMPLES: &str = "\
Examples:
  fstrace diff before.json after.json --by op       two runs under different job ids
  fstrace diff monday/ tuesday/ --by target,op      each server, over many nodes
  fstrace diff /var/lib/fstrace --from 10:15        since then, beside as long before it
  fstrace diff nodes/ --from 10:15 --to 10:30 --against 'yesterday 10:15'";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct DiffArgs {
    /// A capture, or a folder of them
    before: PathBuf,
    /// A capture, or a folder of them; without it, two times of BEFORE are compared
    #[arg(required_unless_present = "from")]
    after: Option<PathBuf>,
    #[command(flatten)]
    window: WindowArgs,
    /// Compare --from and --to with as long a time from here on [default: the time just before]
    #[arg(long, value_name = "WHEN", value_parser = WindowBound::parse, conflicts_with = "after")]
    against: Option<WindowBound>,
    #[command(flatten)]
    group: GroupArgs,
    /// [default: table, or as the name after -o ends]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

impl DiffArgs {
    pub fn run(self) -> Result<ExitCode> {
        let format = self.output.choose(self.format, Format::Table);
        let query = self
            .group
            .to_query(self.filter.to_filter()?, Sort::default())?;
        let all_rows = Query {
            top: None,
            ..query.clone()
        };
        let report = |(mut captures, window): (Captures, Period)| {
            let query = Query {
                window,
                ..all_rows.clone()
            };
            captures.choose(window, HistoryUse::for_report(&query));
            captures.report(&query, Default::default())
        };
        let [before, after] = self.sides()?;
        let (before, after) = (report(before)?, report(after)?);
        let mut diff = Diff::new(&before, &after, query.top);
        for (side, report) in [("before", &before), ("after", &after)] {
            let gaps = view::gaps::of_report(report);
            let warnings = report.warnings.iter().chain(&gaps);
            diff.warnings
                .extend(warnings.map(|warning| format!("{side}: {warning}")));
        }
        self.output.write(|out| match format {
            Format::Table => view::diff::write(out, &diff, &view::label::shown(&query.by, true)),
            Format::Json => view::json::write(out, &diff),
        })?;
        output::warn(&diff.warnings);
        Ok(ExitCode::SUCCESS)
    }

    /// What to read for the time before, and for the time after.
    fn sides(&self) -> Result<[(Captures, Period); 2]> {
        let zone = TimeZone::system();
        let side = |path| -> Result<_> {
            let mut captures = Captures::find(slice::from_ref(path));
            let window = captures.window(&self.window, &zone)?;
            Ok((captures, window))
        };
        let (mut captures, window) = side(&self.before)?;
        if let Some(after) = &self.after {
            return Ok([(captures, window), side(after)?]);
        }
        let end_ns = captures
            .history_span()
            .map_or(units::wall_ns(), |it| it.end_ns);
        let later = window.span();
        let length_ns = later.end_ns.min(end_ns).saturating_sub(later.start_ns);
        let earlier = match self.against.zip(captures.anchor()) {
            Some((start, anchor)) => Span::new(start.resolve(anchor, &zone)?, length_ns),
            None => Span {
                start_ns: later.start_ns.saturating_sub(length_ns),
                end_ns: later.start_ns,
            },
        };
        Ok([(captures, earlier.into()), side(&self.before)?])
    }
}
