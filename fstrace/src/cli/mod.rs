//! The command line: one thin file per command.

mod blocked;
mod child;
mod diff;
mod doctor;
mod duration;
mod export;
mod extract;
mod filter;
mod folders;
mod help;
mod input;
mod iostat;
mod live;
mod manual;
mod output;
mod parse;
mod progress;
mod query;
mod record;
mod replay;
mod report;
mod screen;
mod serve;
mod sources;
mod stats;
mod top;
mod verbosity;
mod why;
mod window;

use std::process::ExitCode;

use anyhow::Result;
use clap::{FromArgMatches, Parser, Subcommand};

/// Who is waiting on the parallel file system, for what, and where the time goes.
#[derive(Parser)]
#[command(name = "fstrace", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Tell what is being done; twice, in detail
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Explain why a job or a command is slow, and what to change
    Why(why::WhyArgs),
    /// Watch who is waiting, full-screen: live, or in a capture
    Top(top::TopArgs),
    /// Print each mount's rates and latency, interval by interval
    Iostat(iostat::IostatArgs),
    /// Trace every file operation into a capture
    Record(record::RecordArgs),
    /// List the threads that are stuck in a file system right now
    Blocked(blocked::BlockedArgs),
    /// Run as the node's service: metrics, jobs' captures and a history
    Serve(serve::ServeArgs),
    /// Tell what can be traced here, what cannot, and why
    Doctor(doctor::DoctorArgs),
    /// Show what captures hold: findings, and each job's latency
    Report(report::ReportArgs),
    /// Show the file systems' own counters, live or from files
    Stats(Box<stats::StatsArgs>),
    #[command(hide = true, name = crate::fs::gluster::sources::client::CLIENT_COMMAND)]
    GlusterClient(stats::GlusterClientArgs),
    #[command(hide = true, name = crate::live::CALLS_COMMAND)]
    KnownCalls,
    /// Compare two captures: the change in rate, latency and errors
    Diff(diff::DiffArgs),
    /// Print a script that completes commands and flags in a shell
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    Man(manual::ManArgs),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Why(args) => args.run(),
            Self::Top(args) => args.run(),
            Self::Iostat(args) => args.run(),
            Self::Record(args) => args.run(),
            Self::Blocked(args) => args.run(),
            Self::Serve(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Stats(args) => args.run(),
            Self::GlusterClient(args) => args.run(),
            Self::KnownCalls => doctor::make_known_calls(),
            Self::Diff(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(),
        }
    }
}

/// Runs the command that the process's arguments name, and gives its exit status.
pub fn run() -> ExitCode {
    let matches = help::for_arguments(std::env::args_os()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    verbosity::set(cli.verbose);
    cli.command.run().unwrap_or_else(|error| {
        if let Some(wrong_call) = error.downcast_ref::<clap::Error>() {
            wrong_call.exit();
        }
        eprintln!("fstrace: {error:#}");
        ExitCode::FAILURE
    })
}
