//! Tests of the fstrace binary on real file systems; `cargo xtask test` runs them in each lab.
//!
//! A topic is a module whose `tests` lists what it checks. Topics run in the order given here.

mod counters;
mod ground_truth;

use std::process::ExitCode;

fn main() -> anyhow::Result<ExitCode> {
    fstrace_tests::run(vec![
        ("ground_truth", ground_truth::tests()),
        ("counters", counters::tests()),
    ])
}
