//! Captures that no real run would give in a test's time.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::json;

const SECOND: u64 = 1_000_000_000;
const START: u64 = 1_767_225_600 * SECOND;

/// `names` are those of jobs and their programs, which are the owners from 0 on.
fn write(path: &Path, names: &[String], intervals: impl Iterator<Item = String>) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let header = json!({
        "id": "id", "version": "0.1.0", "host": "node", "kernel": "6.1.0", "arch": "x86_64",
        "cpus": 2, "start_ns": START, "interval_ns": SECOND, "slow_ns": 10_000_000,
    });
    writeln!(out, r#"{{"fstrace":1,"header":{header},"records":["#)?;
    let mount =
        json!({"type": "mount", "id": 1, "fs": "ceph", "path": "/mnt/data", "top_layer": "vfs"});
    let probe = json!({
        "type": "probe", "time_ns": START, "fs": "ceph", "layer": "vfs",
        "function": "ceph_read_iter", "ops": ["read"], "status": "attached",
    });
    writeln!(out, "{mount}\n,{probe}")?;
    for (id, name) in names.iter().enumerate() {
        writeln!(
            out,
            ",{}",
            json!({"type": "owner", "id": id, "pid": id + 100, "comm": name, "job": name})
        )?;
    }
    for (second, fields) in (0..).zip(intervals) {
        let start_ns = START + second * SECOND;
        writeln!(
            out,
            r#",{{"type":"interval","start_ns":{start_ns},"length_ns":{SECOND},{fields}}}"#
        )?;
    }
    writeln!(out, r#"],"totals":null}}"#)?;
    Ok(out.flush()?)
}

fn row(owner: u64, op: &str, count: u64, ns: u64) -> String {
    let bytes = if matches!(op, "read" | "write") {
        count << 16
    } else {
        0
    };
    format!(
        r#"{{"owner":{owner},"mount":1,"layer":"vfs","op":"{op}","count":{count},"bytes":{bytes},"total_ns":{},"min_ns":{ns},"max_ns":{ns},"buckets":[[{ns},{count}]]}}"#,
        count * ns
    )
}

pub fn empty(path: &Path) -> Result<()> {
    write(path, &[], std::iter::repeat_n(r#""rows":[]"#.to_owned(), 3))
}

/// Each name is a job, a program, and the path of a slow and of a blocked call.
pub fn named(path: &Path, names: &[String]) -> Result<()> {
    let rows: Vec<_> = (0..names.len() as u64)
        .map(|owner| row(owner, "read", owner + 1, 1 << 25))
        .collect();
    let call = |(owner, name)| {
        json!({
            "owner": owner, "mount": 1, "layer": "vfs", "op": "read", "tid": 7, "path": name,
            "start_ns": START, "duration_ns": 1 << 25, "age_ns": 90 * SECOND,
        })
    };
    let calls = json!(names.iter().enumerate().map(call).collect::<Vec<_>>());
    let fields = format!(
        r#""rows":[{}],"slow":{calls},"in_flight":{calls}"#,
        rows.join(",")
    );
    write(path, names, std::iter::once(fields))
}

/// A job for each error, whose one call fails with it.
pub fn failing(path: &Path, errnos: &[&str]) -> Result<()> {
    let failed = |(owner, errno)| {
        row(owner, "ioctl", 1, 1 << 20).replacen('{', &format!(r#"{{"outcome":"{errno}","#), 1)
    };
    let rows = Vec::from_iter((0..).zip(errnos).map(failed)).join(",");
    let names = Vec::from_iter(errnos.iter().map(|errno| format!("job-{errno}")));
    write(path, &names, std::iter::once(format!(r#""rows":[{rows}]"#)))
}

const PEAK_CALLS: u64 = 70_001;
const PEAK_NS: u64 = 1 << 34;

/// A day of ten jobs with five operations each, and one second that stands out.
pub fn day(path: &Path) -> Result<()> {
    let names: Vec<_> = (0..10).map(|job| format!("job{job}")).collect();
    let mut random = 1_u64;
    let interval = |second| {
        let rows = (0..50).map(|at| {
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            let (count, ns) = match (second, at) {
                (50_000, 0) => (PEAK_CALLS, PEAK_NS),
                _ => (
                    1 + (random >> 57),
                    (16 + (random >> 40) % 16) << (6 + (random >> 20) % 14),
                ),
            };
            row(
                at / 5,
                ["read", "write", "open", "lookup", "close"][at as usize % 5],
                count,
                ns,
            )
        });
        format!(r#""rows":[{}]"#, rows.collect::<Vec<_>>().join(","))
    };
    write(path, &names, (0..86_400).map(interval))
}
