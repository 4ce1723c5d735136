//! The command line: one thin file per command.

mod diff;
mod duration;
mod extract;
mod filter;
mod input;
mod output;
mod query;
mod report;
mod sources;
mod stats;
mod window;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Who is waiting on the parallel file system, for what, and where the time goes.
#[derive(Parser)]
#[command(name = "fstrace", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what captures hold: findings, and latency by job and operation
    Report(report::ReportArgs),
    /// Show the file systems' own counters, live or from saved files
    Stats(Box<stats::StatsArgs>),
    #[command(hide = true, name = crate::stats::gluster::CLIENT_COMMAND)]
    GlusterClient(stats::GlusterClientArgs),
    /// Compare two captures: the change in rate, latency and errors
    Diff(diff::DiffArgs),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Report(args) => args.run(),
            Self::Stats(args) => args.run(),
            Self::GlusterClient(args) => args.run(),
            Self::Diff(args) => args.run(),
        }
    }
}

/// Runs the command that the process's arguments name, and gives its exit status.
pub fn run() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        if let Some(wrong_call) = error.downcast_ref::<clap::Error>() {
            wrong_call.exit();
        }
        eprintln!("fstrace: {error:#}");
        ExitCode::FAILURE
    })
}
