//! Tests of the fstrace binary on real file systems; `cargo xtask test` runs them in each lab.
//!
//! A topic is a module whose `tests` lists what it checks. Topics run in the order given here.

mod asynchronous;
mod blame;
mod cluster;
mod counters;
mod counts;
mod delays;
mod faults;
mod filters;
mod findings;
mod ground_truth;
mod hidden_waits;
mod jobs;
mod live_views;
mod load;
mod lustre;
mod mounts;
mod operations;
mod outage;
mod processes;
mod record;
mod refusals;
mod requests;
mod sessions;
mod slow_calls;
mod stalls;
mod support;
mod untrusted;
mod uptime;
mod users;

use std::process::ExitCode;

fn main() -> anyhow::Result<ExitCode> {
    fstrace_tests::run(vec![
        ("ground_truth", ground_truth::tests()),
        ("counters", counters::tests()),
        ("counts", counts::tests()),
        ("operations", operations::tests()),
        ("jobs", jobs::tests()),
        ("users", users::tests()),
        ("processes", processes::tests()),
        ("filters", filters::tests()),
        ("record", record::tests()),
        ("refusals", refusals::tests()),
        ("untrusted", untrusted::tests()),
        ("delays", delays::tests()),
        ("outage", outage::tests()),
        ("stalls", stalls::tests()),
        ("hidden_waits", hidden_waits::tests()),
        ("asynchronous", asynchronous::tests()),
        ("slow_calls", slow_calls::tests()),
        ("requests", requests::tests()),
        ("findings", findings::tests()),
        ("live_views", live_views::tests()),
        ("load", load::tests()),
        ("mounts", mounts::tests()),
        ("faults", faults::tests()),
        ("cluster", cluster::tests()),
        ("cluster", users::of_packages()),
        ("lustre", lustre::tests()),
        ("blame", blame::tests()),
        // The clock cannot be put back.
        ("uptime", uptime::tests()),
        // Lockdown lasts until the guest ends, so nothing that needs probes may follow.
        ("refusals", refusals::last_of_all()),
    ])
}
