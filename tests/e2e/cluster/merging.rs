//! Captures of the parts of a workload, against one of it all.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use fstrace_tests::{Lab, Process, Recording, Workload, fstrace};
use serde_json::Value;

const JOB: &str = "7301";
const CALLS: [u32; 3] = [101, 211, 307];

pub fn three_mounts(lab: &Lab) -> Result<()> {
    let (second, third) = (lab.mount_again()?, lab.mount_again()?);
    let mounts = [&lab.mount, &second.0, &third.0];
    let flags = mounts.map(|mount| format!("--mount={}", mount.display()));
    let (apart, cut) = (lab.local_dir("apart")?, lab.local_dir("cut")?);
    let names = ["a.json.gz", "b.json.gz", "c.json"];
    let whole = lab.local_dir("whole")?.join("all.json");
    let mut recordings = vec![Recording::start_at(
        &whole,
        &flags.each_ref().map(String::as_str),
    )?];
    for (name, flag) in names.iter().zip(&flags) {
        recordings.push(Recording::start_at(&apart.join(name), &[flag])?);
    }
    for (mount, calls) in mounts.into_iter().zip(CALLS) {
        Recording::warm_up(mount)?;
        Workload::statfs(mount, calls).job(JOB).run()?;
    }
    for recording in recordings {
        recording.stop()?;
    }

    // Each tracer times a call a little differently, so these are checked against their own sum.
    let mut buckets = BTreeMap::<[u64; 2], u64>::new();
    for (name, calls) in names.iter().zip(CALLS) {
        let part = row(&[&apart.join(name)])?;
        assert_eq!(part["count"], calls);
        for [low, high, count] in serde_json::from_value::<Vec<[u64; 3]>>(part["buckets"].clone())?
        {
            *buckets.entry([low, high]).or_default() += count;
        }
    }
    let merged = row(&[&apart, &apart.join(names[0])])?;
    let total: u32 = CALLS.iter().sum();
    assert_eq!(merged["count"], total);
    let each_call = buckets
        .iter()
        .flat_map(|(bucket, count)| vec![*bucket; *count as usize]);
    let each_call: Vec<_> = each_call.collect();
    for (quantile, percent) in [("p50_ns", 50), ("p90_ns", 90), ("p99_ns", 99)] {
        let [low, high] = each_call[(total * percent).div_ceil(100) as usize - 1];
        let reported = merged[quantile].as_u64();
        assert!((Some(low)..=Some(high)).contains(&reported), "{quantile}");
    }

    // Parts that are cut from one capture must give it back to the nanosecond.
    for (name, flag) in names.iter().zip(&flags) {
        let mut command = fstrace();
        command.args(["report", "--format=capture", flag, "-o"]);
        Process::output(command.arg(cut.join(name)).arg(&whole))?;
    }
    assert_eq!(row(&[&whole])?["count"], total);
    assert_eq!(row(&[&cut])?, row(&[&whole])?);
    Ok(())
}

fn row(captures: &[&Path]) -> Result<Value> {
    let mut command = fstrace();
    command.args([
        "report",
        "--format=json",
        "--histogram",
        "--op=statfs",
        "--job",
        JOB,
    ]);
    let mut report: Value = serde_json::from_str(&Process::output(command.args(captures))?)?;
    Ok(report["rows"][0].take())
}
