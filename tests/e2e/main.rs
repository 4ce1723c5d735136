//! Tests of the fstrace binary on real file systems; `cargo xtask test` runs them in each lab.
//!
//! A topic is a module whose `tests` lists what it checks. Topics run in the order given here.

mod any_fs;
mod asynchronous;
mod blame;
mod blindness;
mod calibration;
mod cluster;
mod counters;
mod counts;
mod delays;
mod discovery;
mod doctor_check;
mod faults;
mod files;
mod filters;
mod findings;
mod frozen;
mod ground_truth;
mod habits;
mod hidden_waits;
mod job_stats;
mod jobs;
mod large_node;
mod live_views;
mod load;
mod lustre;
mod mounts;
mod nfs;
mod operations;
mod other_fuse;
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

use fstrace_tests::Boot::{First, OtherMounts, Second};

fn main() -> anyhow::Result<ExitCode> {
    fstrace_tests::run(vec![
        (First, "ground_truth", ground_truth::tests()),
        (Second, "counters", counters::tests()),
        (First, "counts", counts::tests()),
        (First, "operations", operations::tests()),
        (First, "jobs", jobs::tests()),
        (First, "users", users::tests()),
        (First, "processes", processes::tests()),
        (First, "filters", filters::tests()),
        (First, "record", record::tests()),
        (First, "refusals", refusals::tests()),
        (First, "untrusted", untrusted::tests()),
        (First, "delays", delays::tests()),
        (First, "outage", outage::tests()),
        (First, "stalls", stalls::tests()),
        (Second, "hidden_waits", hidden_waits::tests()),
        (First, "asynchronous", asynchronous::tests()),
        (First, "slow_calls", slow_calls::tests()),
        (First, "requests", requests::tests()),
        (Second, "calibration", calibration::tests()),
        (First, "findings", findings::tests()),
        (First, "files", files::tests()),
        (First, "habits", habits::tests()),
        (First, "live_views", live_views::tests()),
        (First, "load", load::tests()),
        (Second, "large_node", large_node::tests()),
        (Second, "blindness", blindness::tests()),
        // On RHEL 8, kprobes can no longer be disarmed once a probed module has been unloaded.
        (Second, "mounts", mounts::tests()),
        (First, "doctor_check", doctor_check::tests()),
        (Second, "faults", faults::tests()),
        (Second, "cluster", cluster::tests()),
        (Second, "cluster", users::of_packages()),
        (Second, "lustre", lustre::tests()),
        (Second, "job_stats", job_stats::tests()),
        (Second, "blame", blame::tests()),
        (OtherMounts, "nfs", nfs::tests()),
        (OtherMounts, "other_fuse", other_fuse::tests()),
        (Second, "discovery", discovery::written::tests()),
        (OtherMounts, "discovery", discovery::local::tests()),
        // The clock cannot be put back.
        (Second, "uptime", uptime::tests()),
        // Lockdown lasts until the guest ends, so nothing that needs probes may follow.
        (Second, "refusals", refusals::last_of_all()),
    ])
}
