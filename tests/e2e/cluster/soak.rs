//! `serve` under churn of processes and jobs: steady, for `FSTRACE_SOAK_SECONDS`, or in bursts.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use fstrace_tests::{Lab, Workload, fstrace, wait_until};

use super::server::{Scrape, Server, captures};
use crate::load::storm;
use crate::support::anonymous_kib;

const USUAL_SECONDS: u64 = 45;
const PROCESSES_PER_JOB: u32 = 10;
const JOB_EVERY: Duration = Duration::from_millis(500);
/// What the allocator's own ways may add.
const SLACK_KIB: u64 = 1536;
/// What a second burst, of 15,000 processes, may add. Without a leak it adds about 500 KiB, and a
/// leak of 100 bytes a process takes 1,465 KiB.
const SECOND_BURST_SLACK_KIB: u64 = 1024;
/// `serve` gives free pages back every 10 s.
const RELEASED_WITHIN: Duration = Duration::from_secs(12);
const MAX_SIZE: u64 = 128 * 1024;

pub fn nothing_grows(lab: &Lab) -> Result<()> {
    let seconds = env::var("FSTRACE_SOAK_SECONDS").map_or(Ok(USUAL_SECONDS), |it| it.parse());
    let third = Duration::from_secs(seconds.context("FSTRACE_SOAK_SECONDS is no number")?) / 3;
    let keep = lab.local_dir("keep")?;
    let (folder, size) = (keep.to_string_lossy(), MAX_SIZE.to_string());
    let flags = [
        "--keep",
        &folder,
        "--max-size",
        &size,
        "-i",
        "5s",
        "--expire",
        "2s",
    ];
    let server = Server::start(lab, &lab.mount, &flags)?;
    let layer = lab.layer();
    // Once this is counted, so are all calls before it.
    lab.dir("soak")?;
    let mut last = server.scrape_when("it counts", |it| it.calls(layer, "mkdir") > 0)?;
    let history = keep.join("history");
    let descriptors_before = lasting_descriptors(&server, &history)?;
    let calls_before = server.scrape()?.calls(layer, "statfs");

    let (mut jobs, mut peaks_kib) = (0, [0; 3]);
    for peak_kib in &mut peaks_kib {
        let start = Instant::now();
        while start.elapsed() < third {
            let next = Instant::now() + JOB_EVERY;
            jobs += 1;
            Workload::forks(&lab.mount, PROCESSES_PER_JOB)
                .job(&format!("{jobs}"))
                .run()?;
            if jobs % 10 == 0 {
                let scrape = server.scrape()?;
                scrape.check_nothing_fell_since(&last)?;
                last = scrape;
            }
            *peak_kib = anonymous_kib(server.process.pid())?.max(*peak_kib);
            thread::sleep(next.saturating_duration_since(Instant::now()));
        }
        let (open, series) = (server.descriptors()?.len(), last.series.len());
        println!("\n  {jobs} jobs: {peak_kib} KiB, {open} descriptors, {series} series");
    }

    let end = when_no_job_is_left(&server)?;
    let calls = end.calls(layer, "statfs") - calls_before;
    let descriptors_after = lasting_descriptors(&server, &history)?;
    let (before, after) = (descriptors_before.len(), descriptors_after.len());
    println!("  {calls} calls; descriptors {before}, then {after}");
    assert_eq!(calls, u64::from(jobs * PROCESSES_PER_JOB));
    assert_eq!(
        end.sum("fstrace_keep_dropped_operations_total", &[]),
        Some(0.0)
    );
    assert_eq!(
        after, before,
        "{descriptors_before:?}\n{descriptors_after:?}"
    );
    ensure!(
        peaks_kib[2] <= peaks_kib[1] + SLACK_KIB,
        "memory grew: {peaks_kib:?} KiB"
    );
    let mut kept = 0;
    for capture in captures(&keep, "")? {
        kept += capture.metadata()?.len();
    }
    ensure!((1..=MAX_SIZE).contains(&kept), "{kept} bytes are kept");
    server.stop()
}

/// Without the one file of the `history`, which is open only from its first interval on.
fn lasting_descriptors(server: &Server, history: &Path) -> Result<Vec<PathBuf>> {
    // One may be open for a moment.
    let looks = (0..20).map(|_| {
        thread::sleep(Duration::from_millis(30));
        server.descriptors()
    });
    let looks = looks.collect::<Result<Vec<_>>>()?;
    let mut fewest = looks.into_iter().min_by_key(Vec::len).unwrap_or_default();
    if let Some(index) = fewest.iter().position(|it| it.starts_with(history)) {
        fewest.remove(index);
    }
    Ok(fewest)
}

pub fn after_bursts(lab: &Lab) -> Result<()> {
    let keep = lab.local_dir("keep")?;
    let flags = ["--keep", &keep.to_string_lossy(), "--expire", "2s"];
    // The few freed blocks that glibc keeps for each thread pin a page each, up to 2 MiB by chance.
    let mut command = fstrace();
    command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    let server = Server::start_as(&mut command, lab, &lab.mount, &flags)?;
    let heap_kib = || anonymous_kib(server.process.pid());
    let mut jobs = 1..;
    // What the first jobs take once, such as a compressor, is no growth.
    let mut run = |count: u32| -> Result<u64> {
        let calls = |scrape: &Scrape| scrape.calls(lab.layer(), "statfs");
        let earlier = calls(&server.scrape()?);
        storm(lab, jobs.by_ref().take(count as usize))?;
        let during = heap_kib()?;
        server.scrape_when("it has counted", |scrape| calls(scrape) > earlier)?;
        when_no_job_is_left(&server)?;
        Ok(during)
    };
    run(2)?;
    let before = heap_kib()?;
    let falls_to = |limit_kib: u64| {
        let what = format!("the heap falls to {limit_kib} KiB");
        let fell = wait_until(&what, || Ok(heap_kib()? <= limit_kib));
        fell.with_context(|| format!("the heap is at {:?} KiB", heap_kib()))
    };
    let during = run(100 * lab.scale)?;
    falls_to(before + SLACK_KIB)?;
    // The first burst leaves pages partly used, which would hide a small leak. The second reuses them.
    thread::sleep(RELEASED_WITHIN);
    let between = heap_kib()?;
    run(150)?;
    falls_to(between + SECOND_BURST_SLACK_KIB)?;
    print!("({before}, {during}, {between} and {} KiB) ", heap_kib()?);
    server.stop()
}

fn when_no_job_is_left(server: &Server) -> Result<Scrape> {
    server.scrape_when("every job has expired", |scrape| {
        let names_job = |rest: &str| rest.starts_with(|first: char| first.is_ascii_digit());
        scrape.sum("fstrace_keep_jobs", &[]) == Some(0.0)
            && !scrape.text.split("jobid=\"").any(names_job)
    })
}
