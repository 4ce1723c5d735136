//! Runs a command under the probes, and explains it. Nothing is written meanwhile.

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;

use super::{Explained, WhyArgs};
use crate::analysis::{Explanation, Overview, Query, Reporter, SavedCounters};
use crate::cli::child::Child;
use crate::cli::filter::FilterArgs;
use crate::live::{self, Session, Signals, Sink, Waiting};
use crate::model::{Choice, Filter, Record};

const INTERVAL: Duration = Duration::from_secs(1);

struct CommandReporter {
    reporter: Reporter,
    overview: Option<Overview>,
    child: Child,
    status: Option<Result<ExitCode>>,
}

/// Also gives the command's exit status.
pub async fn explain(args: &WhyArgs, query: Query, is_page: bool) -> Result<(Explained, ExitCode)> {
    let mistake = "--from and --to choose a part of a capture, and not of a command\n";
    ensure!(
        !args.window.is_set(),
        clap::Error::raw(ErrorKind::ArgumentConflict, mistake)
    );
    let mounts = FilterArgs::of_mounts(args.mount.clone(), args.layer.clone());
    let filter = args.live.filter(&mounts, Waiting::Never)?;
    args.output.check()?;
    let child = Child::fork(&args.command, args.user_to_be.as_deref())?;
    let child = child.context("name a command after --")?;
    let filter = Filter {
        pids: vec![child.pid()],
        ..filter
    };
    let mut signals = Signals::listen()?;
    live::exit_if_told_twice()?;
    let mut session = Session::start(args.live.settings(filter.clone(), INTERVAL)).await?;
    let query = Query {
        filter: Filter {
            layers: Choice::Default,
            ..filter
        },
        is_of_a_command: true,
        ..query
    };
    let mut sink = CommandReporter {
        reporter: Reporter::new(query.clone()),
        overview: is_page.then(|| Overview::new(&query, &SavedCounters::default())),
        child,
        status: None,
    };
    sink.reporter.begin("the command", session.header());
    sink.child.release();
    let ran = live::run(&mut session, &mut sink, &mut signals).await;
    let end = session.finish(&mut sink).await;
    if sink.status.is_none() {
        sink.child.terminate();
    }
    ran?;
    sink.reporter.end(Some(end?.totals));
    let status = sink.status.unwrap_or(Ok(ExitCode::SUCCESS))?;
    let report = sink.reporter.report();
    let explanation = report.explanations.first().cloned();
    let explained = Explained {
        explanation: explanation.unwrap_or_else(|| Explanation::without_calls(&report)),
        report,
        overview: sink.overview,
        query,
    };
    Ok((explained, status))
}

impl Sink<Vec<Record>> for CommandReporter {
    fn add(&mut self, records: Vec<Record>) -> Result<()> {
        for record in records {
            (self.reporter).push_watched(record, |stream, interval, is_counted| {
                if let Some(overview) = &mut self.overview {
                    overview.add(stream, interval, is_counted);
                }
            });
        }
        Ok(())
    }

    async fn next_event(&mut self) -> Result<ControlFlow<()>> {
        self.status = Some(self.child.wait().await);
        Ok(ControlFlow::Break(()))
    }
}
