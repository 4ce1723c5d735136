//! `fstrace why`: explains one job from its captures, or a command that it runs.

mod command;
mod job;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use super::filter::layer_names;
use super::live::LiveArgs;
use super::output::{self, OutputArgs};
use super::window::WindowArgs;
use crate::analysis::{By, Explanation, Overview, Query, Report};
use crate::{live, view};

#[derive(Args)]
#[command(
    override_usage = "fstrace why [OPTIONS] JOB [CAPTURE]...\n       fstrace why [OPTIONS] -- COMMAND...",
    after_help = "\
Examples:
  fstrace why 4112                                  from the service's captures on this node
  fstrace why 4112 nodes/                           from the captures of all its nodes
  fstrace why 4112 run.json -o why.html             as a page with charts
  fstrace why --as alice -- python3 train.py        run a command, and explain it"
)]
pub struct WhyArgs {
    /// A job's id, or the name of a program that is in no job
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    job: Option<String>,
    /// Captures, or folders of them [default: /var/lib/fstrace]
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Traced and explained in place of a job; its exit status is passed on
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Run COMMAND as this user
    #[arg(long = "as", value_name = "USER", conflicts_with = "job")]
    user_to_be: Option<String>,
    /// Trace COMMAND only on the mount that holds this path, which may be a local one
    #[arg(long, value_name = "PATH", conflicts_with = "job")]
    mount: Vec<String>,
    /// With `all`, trace COMMAND's requests to Gluster's bricks too
    #[arg(long, hide_possible_values = true, value_delimiter = ',', value_parser = layer_names(), conflicts_with = "job")]
    layer: Vec<String>,
    #[command(flatten)]
    window: WindowArgs,
    /// [default: text, or as the name after -o ends]
    #[arg(long, ignore_case = true)]
    format: Option<WhyFormat>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    live: LiveArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum WhyFormat {
    Text,
    Json,
    /// One page with charts, which needs no network
    Html,
}

/// A report with one explanation, and what a page needs besides.
struct Explained {
    report: Report,
    explanation: Explanation,
    overview: Option<Overview>,
    query: Query,
}

impl WhyArgs {
    pub fn run(self) -> Result<ExitCode> {
        let format = self.output.choose(self.format, WhyFormat::Text);
        let query = Query {
            by: vec![By::Op],
            explains: true,
            zone: Some(TimeZone::system()),
            ..Query::default()
        };
        let is_page = format == WhyFormat::Html;
        let (explained, status) = match &self.job {
            Some(job) => (job::explain(job, &self, query, is_page)?, ExitCode::SUCCESS),
            None => live::block_on(command::explain(&self, query, is_page))?,
        };
        self.write(explained, format)?;
        Ok(status)
    }

    fn write(&self, explained: Explained, format: WhyFormat) -> Result<()> {
        let Explained {
            mut report,
            mut explanation,
            overview,
            query,
        } = explained;
        explanation
            .warnings
            .extend(view::gaps::of_workload(&report));
        explanation.warnings.extend(report.warnings.clone());
        self.output.write(|out| match overview {
            Some(overview) => {
                report.explanations = vec![explanation.clone()];
                view::html::write(out, &report, overview, &query, &TimeZone::system())
            }
            None if format == WhyFormat::Json => view::json::write(out, &explanation),
            None => view::why::write(out, &explanation),
        })?;
        output::warn(&explanation.warnings);
        Ok(())
    }
}
