//! `cargo xtask`: set-up, the lab of real file systems, and the runners built on it.

mod bench;
mod build;
mod demo;
mod dist;
mod lab;
mod lint;
mod setup;
mod test;
mod util;

use std::{env, path::Path, process::ExitCode};

use anyhow::Result;
use clap::Parser;

/// Builds, tests and measures fstrace. Each command first installs what it lacks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build target/release/fstrace
    Build,
    /// Trace two jobs on a real GlusterFS, and tell why each is slow
    Demo,
    /// Run the tests of the units and the views, and the end-to-end tests in the labs
    Test(test::Options),
    /// Make a static binary's tarball, .deb and .rpm under target/dist
    Dist(dist::Options),
    /// Run rustfmt, clippy, shellcheck, and the page's linters
    Lint,
    /// Measure what fstrace costs, beside its peers
    Bench(bench::Options),
    #[command(hide = true, subcommand)]
    BenchStage(bench::Stage),
    /// Run a command beside a real, freshly made file system
    Lab(lab::Options),
    #[command(hide = true, subcommand)]
    LabStage(lab::Stage),
}

fn main() -> ExitCode {
    // SAFETY: no thread has been started yet.
    unsafe { util::forget_own_package() };
    run().unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let called_as = env::args_os().next().unwrap_or_default();
    if Path::new(&called_as).ends_with(lab::CONTROL_PROGRAM) {
        return lab::control().map(|()| ExitCode::SUCCESS);
    }
    match Task::parse() {
        Task::Build => {
            println!("{}", build::fstrace()?.display());
            Ok(ExitCode::SUCCESS)
        }
        Task::Demo => demo::run(),
        Task::Test(options) => test::run(&options),
        Task::Dist(options) => dist::run(&options).map(|()| ExitCode::SUCCESS),
        Task::Lint => lint::run().map(|()| ExitCode::SUCCESS),
        Task::Bench(options) => bench::run(&options),
        Task::BenchStage(stage) => stage.run().map(|()| ExitCode::SUCCESS),
        Task::Lab(options) => lab::run(options),
        Task::LabStage(stage) => stage.run(),
    }
}
