//! fstrace among a cluster's other tools: Prometheus, Slurm, systemd and packages.
//!
//! `cargo xtask test` tells from the beginning of a test's name what to install and build for it.

mod gaps;
mod history;
mod merging;
mod packages;
mod pods;
mod prometheus;
mod rest;
mod rhel8;
pub mod server;
mod service;
mod slurm;
mod soak;
mod systemd;
mod tls;
mod tutorial;

pub use self::server::Server;

use std::path::{Path, PathBuf};

use fstrace_tests::{Fs, Test};

pub fn tests() -> Vec<Test> {
    let on_gluster = [
        Test::new("three_mounts_merge_to_the_whole", merging::three_mounts),
        Test::new("several_copies_count_alike", service::several_copies),
        Test::new("each_job_has_a_private_capture", service::captures_by_job),
        Test::new("a_restart_loses_no_closed_interval", service::restart),
        Test::new("history_names_a_culprit_after_a_restart", history::culprit),
        Test::new("history_counts_no_call_twice", history::counted_once),
        Test::new(
            "history_outlives_crashes_and_a_full_disk",
            history::crashes_and_a_full_disk,
        ),
        Test::new("gaps_a_full_disk_loses_nothing", gaps::full_disk),
        Test::new(
            "gaps_a_stop_on_a_full_disk_is_told",
            gaps::stop_on_a_full_disk,
        ),
        Test::new("gaps_a_deleted_capture_goes_on", gaps::deleted_while_open),
        Test::new("gaps_a_small_disk_keeps_the_newest", gaps::small_disk),
        Test::new("gaps_a_disk_that_stays_full", gaps::disk_stays_full),
        Test::new(
            "gaps_unlisted_slow_calls_are_exact",
            gaps::unlisted_slow_calls,
        ),
        Test::new("idle_clients_keep_no_scrape_out", service::idle_clients),
        Test::new("scrapes_go_on_in_an_outage", service::outage),
        Test::new("scrapes_do_not_wait_for_the_folder", service::hung_folder),
        Test::new("prometheus_sees_an_injected_delay", prometheus::delay),
        Test::new("pods_have_their_names_and_keep_their_ids", pods::names),
        Test::new("packages_record_and_report", packages::packages),
    ];
    let native = [
        Test::new("soak_in_bursts_leaves_no_memory_behind", soak::after_bursts),
        Test::new("prometheus_accepts_the_rules", prometheus::rules),
        Test::new("prometheus_scrapes_over_tls_with_a_password", tls::password),
        Test::new(
            "prometheus_scrapes_with_a_client_certificate",
            tls::client_certificate,
        ),
        Test::new("tls_a_bad_file_starts_nothing", tls::bad_files),
        Test::new("packages_suit_rhel_8", rhel8::packages),
        Test::new("arm64_packages_report_alike", packages::for_arm64),
        Test::new("the_unit_suits_rhel_8", rhel8::unit),
        Test::new("cargo_install_records_and_reports", packages::installed),
    ];
    let in_guests = [
        Test::new("slurm_jobs_get_their_own_captures", slurm::two_jobs).on_ceph_with("6.1"),
        Test::new("systemd_runs_the_unit", systemd::unit),
        Test::new("a_hang_wakes_the_resting_service", rest::a_hang_wakes_it),
    ];
    let on_gluster = on_gluster.into_iter().map(|test| test.on(&[Fs::Gluster]));
    on_gluster
        .chain(native.map(Test::natively))
        .chain(in_guests.map(|test| test.on(&[Fs::Ceph])))
        .chain([Test::new("soak", soak::nothing_grows).on_newest_and_oldest()])
        .collect()
}

fn packaging(file: &str) -> PathBuf {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging")).join(file)
}
