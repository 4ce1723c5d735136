//! Under load, and with maps that are too small, the totals stay exact.
//!
//! `FSTRACE_TEST_SCALE` multiplies the sizes.

use anyhow::Result;
use fstrace_tests::{Feature, Lab, Recording, Task, Test, Workload};

use crate::counts::{EXACT, Jobs};
use crate::outage::{block, parallel_mkdirs};
use crate::support::{CEPH, anonymous_kib, stall_metadata, text, volume};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("short_processes_with_reused_pids", short_processes),
        Test::new("too_few_cells", too_few_cells),
        Test::new("too_many_processes", too_many_processes).on_newest_and_oldest(),
        Test::new("two_thousand_blocked_threads", blocked).on(CEPH),
    ]
}

const PER_JOB: u32 = 100;
/// What the allocator's own ways may add.
const SLACK_KIB: u64 = 2048;

/// Runs jobs of short processes. Each job takes the pids of the one before.
pub fn storm(lab: &Lab, jobs: impl Iterator<Item = u32>) -> Result<()> {
    let mut pids = Vec::new();
    for job in jobs {
        let task = Task::Forks {
            dir: lab.mount.clone(),
            count: PER_JOB,
            reuse: pids.clone(),
        };
        let children = Workload::new(task).job(&job.to_string()).run()?.children;
        let reused = children.iter().any(|pid| pids.contains(pid));
        assert!(reused || pids.is_empty(), "no pid was reused");
        pids = children;
    }
    Ok(())
}

fn short_processes(lab: &Lab) -> Result<()> {
    let jobs = lab.scale * if lab.has(Feature::Guest) { 10 } else { 100 };
    let (first, end) = (900_000, 900_000 + jobs);
    let recording = Recording::start(lab, "short-processes", &["--max-processes=1000000"])?;
    recording.wait_for_intervals(2)?;
    let before = anonymous_kib(recording.process.pid())?;
    storm(lab, first..end)?;
    let during = anonymous_kib(recording.process.pid())?;
    recording.wait_until_retired(&(end - 1).to_string())?;
    recording.wait_for_intervals(2)?;
    let after = anonymous_kib(recording.process.pid())?;
    print!("({before}, {during} and {after} KiB) ");
    let capture = recording.stop()?;
    let report = capture.report(&["--by", "job,op"])?;
    for job in first..end {
        let count = report.of_job(&job.to_string(), "statfs").count;
        assert_eq!(count, u64::from(PER_JOB), "job {job}");
    }
    let two_jobs = [first, first + 1].map(|job| format!("--job={job}"));
    let report = capture.report(&["--by=pid", "--op=statfs", &two_jobs[0], &two_jobs[1]])?;
    let apart = report.rows.len() as u32;
    assert_eq!(apart, 2 * PER_JOB, "reused pids are kept apart");
    assert!(after <= before + SLACK_KIB, "{before} KiB, then {after}");
    capture.document()?.totals.check_nothing_lost()
}

fn too_few_cells(lab: &Lab) -> Result<()> {
    let by_daemon = lab.top_layer() == "fop";
    let own = by_daemon.then(|| volume(lab, "cells", &["--write-behind", "off"]));
    let own = own.transpose()?;
    let mount = own.as_ref().map_or(&lab.mount, |(mount, _)| mount);
    let recording = Recording::start(lab, "too-few-cells", &["--max-cells=8"])?;
    Recording::warm_up(mount)?;
    let mut jobs = Jobs(Vec::new());
    for _ in 0..lab.scale {
        jobs.0.extend(Jobs::run(mount, "910", by_daemon)?.0);
    }
    let capture = recording.stop()?;
    let report = capture.report(&["--mount", text(mount)])?;
    for op in EXACT {
        assert_eq!(report.tally(op, |_| true), jobs.total(op, |_| true), "{op}");
    }
    let mut reasons = report.rows.iter().map(|row| row.unattributed.as_deref());
    assert!(reasons.any(|reason| reason == Some("overflow")));
    let told = report.warnings.iter().any(|w| w.contains("--max-cells"));
    assert!(told, "{:?}", report.warnings);
    capture.document()?.totals.check_nothing_lost()
}

fn too_many_processes(lab: &Lab) -> Result<()> {
    let recording = Recording::start(lab, "too-many-processes", &["--max-processes=7"])?;
    let jobs = 9201..9201 + 3 * lab.scale;
    storm(lab, jobs.clone())?;
    let capture = recording.stop()?;
    let report = capture.report(&["--by", "job,pid,op"])?;
    for job in jobs.map(|job| job.to_string()) {
        assert_eq!(report.of_job(&job, "statfs").count, u64::from(PER_JOB));
    }
    let folded = report.tally("statfs", |row| row.job.is_some() && row.pid.is_none());
    assert!(folded.count > 0, "nothing was folded");
    Ok(())
}

fn blocked(lab: &Lab) -> Result<()> {
    // No more with scale: the kernel allows a return probe 4,096 calls at once.
    const THREADS: u32 = 2000;
    let mut workload = parallel_mkdirs(lab.dir("blocked")?, THREADS, false).prepare()?;
    let recording = Recording::start(lab, "blocked", &["--probes=kprobe", "--op=mkdir"])?;
    let stall = stall_metadata(lab)?;
    block(&mut workload, THREADS)?;
    recording.wait_for_intervals(2)?;
    stall.undo()?;
    let ledger = workload.finish()?;
    let capture = recording.stop()?;
    let report = capture.report(&["--by", "pid,op"])?;
    assert_eq!(report.of_pid(ledger.pid, "mkdir"), ledger.tally("mkdir"));
    assert!(report.in_flight.is_empty());
    capture.document()?.totals.check_nothing_lost()
}
