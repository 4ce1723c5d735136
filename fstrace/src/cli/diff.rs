//! `fstrace diff`: takes two captures, and prints the change in rate, latency and errors.

use std::path::PathBuf;
use std::process::ExitCode;
use std::slice;

use anyhow::Result;
use clap::Args;

use super::filter::FilterArgs;
use super::input::Captures;
use super::output::{self, Format, OutputArgs};
use super::query::GroupArgs;
use crate::analysis::{Diff, Query, Sort};
use crate::view;

const EXAMPLES: &str = "\
Examples:
  fstrace diff before.json after.json --by op       two runs under different job ids
  fstrace diff monday/ tuesday/ --by target,op      each server, over many nodes";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct DiffArgs {
    /// A capture, or a folder of them
    before: PathBuf,
    /// A capture, or a folder of them
    after: PathBuf,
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
        let report =
            |path| Captures::find(slice::from_ref(path)).report(&all_rows, Default::default());
        let (before, after) = (report(&self.before)?, report(&self.after)?);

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
}
