//! What it takes to report on a whole cluster's captures.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::{Value, json};

use super::{Setting, figure::Figure};

const CAPTURES: u64 = 10_000;
const INTERVALS: u64 = 300;
const JOBS: u64 = 4;
const OPS: [&str; 5] = ["read", "write", "open", "getattr", "close"];
const BUCKETS: u64 = 12;
const SECOND: u64 = 1_000_000_000;
const START: u64 = 1_767_225_600 * SECOND;

pub fn measure(setting: &Setting) -> Result<Vec<Figure>> {
    // A gzip file may hold several members, so the records need compressing only once.
    let records = gzip(&records())?;
    let mut files = Vec::new();
    for node in 0..CAPTURES {
        let file = setting.scratch.path().join(format!("node{node}.json.gz"));
        fs::write(&file, [&gzip(&first_line(node))?[..], &records].concat())?;
        files.push(file);
    }
    let time = |count: u64| -> Result<f64> {
        let start = Instant::now();
        let mut command = Command::new(&setting.fstrace);
        command
            .args(["report", "--format", "json"])
            .args(&files[..count as usize]);
        let output = command.stderr(Stdio::inherit()).output()?;
        let seconds = start.elapsed().as_secs_f64();
        let report: Value = serde_json::from_slice(&output.stdout)?;
        let rows = report["rows"].as_array().into_iter().flatten();
        let calls: u64 = rows.filter_map(|row| row["count"].as_u64()).sum();
        ensure!(
            calls == count * INTERVALS * JOBS * OPS.len() as u64 * BUCKETS,
            "the report counts {calls} calls"
        );
        Ok(seconds)
    };
    let (tenth, all) = (time(CAPTURES / 10)?, time(CAPTURES)?);
    let peak = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 * 1024.0 / 1e6;
    Ok(vec![
        Figure::new("time", all, "s").at_most(60.0),
        Figure::new("peak resident memory", peak, "MB").at_most(1000.0),
        Figure::ratio("time, over that for a tenth of the captures", all, tenth).at_most(12.0),
    ])
}

pub fn gzip(text: &str) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes())?;
    Ok(encoder.finish()?)
}

fn first_line(node: u64) -> String {
    let header = json!({
        "id": node.to_string(), "version": "", "host": format!("node{node}"), "kernel": "",
        "arch": "", "cpus": 1, "start_ns": START, "interval_ns": SECOND, "slow_ns": SECOND,
    });
    format!("{{\"fstrace\":1,\"header\":{header},\"records\":[\n")
}

/// All of a capture but its first line. The tag comes first, as `record` writes it.
fn records() -> String {
    let mount =
        json!({"id": 1, "fs": "lustre", "path": "/scratch", "source": null, "top_layer": "vfs"});
    let owners = (0..JOBS).map(|job| ("owner", json!({"id": job, "pid": 100 + job, "comm": "app", "uid": 1000, "job": job.to_string()})));
    let intervals = (0..INTERVALS).map(|second| {
        let rows = (0..JOBS).flat_map(|job| OPS.map(|op| row(job, op, second)));
        ("interval", json!({"start_ns": START + second * SECOND, "length_ns": SECOND, "rows": Vec::from_iter(rows)}))
    });
    let records = [("mount", mount)]
        .into_iter()
        .chain(owners)
        .chain(intervals);
    let lines: Vec<_> = records
        .map(|(tag, fields)| format!("{{\"type\":\"{tag}\",{}\n", &fields.to_string()[1..]))
        .collect();
    lines.join(",") + "],\"totals\":null}\n"
}

fn row(owner: u64, op: &str, second: u64) -> Value {
    let low = |bucket: u64| (16 + (bucket * 5 + second) % 16) << (10 + bucket);
    let lows: Vec<_> = (0..BUCKETS).map(low).collect();
    json!({
        "owner": owner, "mount": 1, "layer": "vfs", "op": op, "count": BUCKETS,
        "bytes": 4096 * second, "total_ns": lows.iter().sum::<u64>(),
        "min_ns": lows.first(), "max_ns": lows.last(),
        "buckets": Vec::from_iter(lows.iter().map(|low| [*low, 1])),
    })
}
