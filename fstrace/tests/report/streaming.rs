//! A capture is read as it comes.

use std::io::{BufWriter, Write};
use std::process::Stdio;

use super::*;

const FEW: u64 = 3000;

#[test]
fn ten_times_the_intervals_take_no_more_memory() {
    const SLACK_KIB: u64 = 512;
    let desk = Desk::new();
    let mut command = desk.command("report /dev/stdin --format json");
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut pipe = BufWriter::new(child.stdin.take().unwrap());
    let header = json!({
        "id": "1", "version": "0.1.0", "host": "node", "kernel": "6.1.0", "arch": "x86_64",
        "cpus": 2, "start_ns": START, "interval_ns": SECOND, "slow_ns": 1000,
    });
    let mount = json!({"type": "mount", "id": 1, "fs": "ceph", "path": "/mnt", "top_layer": "vfs"});
    write!(
        pipe,
        r#"{{"fstrace":1,"header":{header},"records":[{mount}"#
    )
    .unwrap();
    let status = format!("/proc/{}/status", child.id());
    // A pipe holds little, so what has been written has been read.
    let [few, many] = [0..FEW, FEW..10 * FEW].map(|seconds| {
        for second in seconds {
            let [owner, interval] = one_process(second);
            write!(pipe, "\n,{owner}\n,{interval}").unwrap();
        }
        pipe.flush().unwrap();
        anonymous_kib(&fs::read_to_string(&status).unwrap())
    });
    write!(pipe, "\n],\"totals\":null}}").unwrap();
    drop(pipe);
    let report: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(report["rows"][0]["count"], 10 * FEW);
    assert!(many <= few + SLACK_KIB, "{few} KiB, then {many}");
}

/// A process that lives for one interval. The first few fill the list of slow calls to its limit.
fn one_process(second: u64) -> [Value; 2] {
    let (id, start_ns, read_ns) = (second + 1, START + second * SECOND, 1024 << (second % 8));
    let row = json!({
        "owner": id, "mount": 1, "layer": "vfs", "op": "read", "count": 1, "bytes": 4096,
        "total_ns": read_ns, "min_ns": read_ns, "max_ns": read_ns, "buckets": [[read_ns, 1]],
    });
    let call = json!({
        "owner": id, "mount": 1, "layer": "vfs", "op": "read", "path": "/mnt/file",
        "start_ns": start_ns, "duration_ns": read_ns,
    });
    [
        json!({"type": "owner", "id": id, "pid": id, "comm": "app", "uid": 1000, "job": "1001"}),
        json!({
            "type": "interval", "start_ns": start_ns, "length_ns": SECOND, "rows": [row],
            "slow": vec![call; if second < FEW { 7 } else { 1 }], "retired": [id],
        }),
    ]
}

fn anonymous_kib(status: &str) -> u64 {
    let line = line(status, "RssAnon:");
    line.split(' ').nth(1).unwrap().parse().unwrap()
}
