//! On a node that has been up for months, counts, pids and jobs are as exact as after a boot.

use std::fs;

use anyhow::{Context, Result};
use fstrace_tests::{Lab, Recording, Seen, Test, Workload};

use crate::counts::Jobs;
use crate::support::{CEPH, now_ns};

pub fn tests() -> Vec<Test> {
    let test = |days| Test::new(format!("after_{days}_days"), move |lab| after(lab, days));
    vec![test(27).on(CEPH), test(400).on(CEPH)]
}

fn after(lab: &Lab, days: u64) -> Result<()> {
    let uptime = fs::read_to_string("/proc/uptime")?;
    let seconds: u64 = uptime.split('.').next().context("no uptime")?.parse()?;
    // Not by `Lab::ctl`, whose deadline would pass with the leap.
    let more = (days - seconds / 86_400).to_string();
    assert!(
        lab.control()
            .args(["add-uptime", &more])
            .status()?
            .success()
    );
    // The sessions of older mounts have just timed out.
    let (mount, _mounted) = lab.mount_again()?;
    let older = Workload::statfs(&mount, 11).job("7000").prepare()?;

    let start_ns = now_ns()?;
    let recording = Recording::start(lab, &format!("day-{days}"), &["--slow=1us"])?;
    let jobs = Jobs::run(&mount, "700", false)?;
    let older = older.finish()?;
    let seen = Seen::read(lab, recording.stop()?)?;

    jobs.check(&seen, "vfs")?;
    let row = seen.report.row(older.pid, "statfs")?;
    assert_eq!((row.count, row.job.as_deref()), (11, Some("7000")));
    let born_ns = seen.document.owner(older.pid)?["born_ns"].as_u64();
    assert_eq!(born_ns.map(|ns| ns / 86_400_000_000_000), Some(days));
    assert!(!seen.report.slow.is_empty());
    let during = start_ns..now_ns()?;
    for call in &seen.report.slow {
        let began = call.start_ns.context("no start")?;
        assert!(during.contains(&began) && call.pid.is_some(), "{call:?}");
    }
    seen.document.totals.check_nothing_lost()
}
