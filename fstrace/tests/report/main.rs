//! `report` and `diff` through the binary. They need no root, only captures.

mod format_1;
mod formats;
mod inputs;
#[path = "../page/mod.rs"]
mod page;
mod places;
mod redaction;
mod streaming;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const SECOND: u64 = 1_000_000_000;
const START: u64 = 1_767_225_600 * SECOND;

/// A working directory for fstrace.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// In each second, a process of `job` makes 40 reads of 4 KiB and `read_ns` each.
    fn capture(&self, name: &str, job: &str, seconds: u64, read_ns: u64) {
        let interval = |second| {
            let start_ns = START + second * SECOND;
            let call = json!({
                "owner": 1, "mount": 1, "layer": "vfs", "op": "read", "tid": 7, "path": job,
                "start_ns": start_ns, "duration_ns": read_ns, "age_ns": 9 * SECOND,
            });
            let row = json!({
                "owner": 1, "mount": 1, "layer": "vfs", "op": "read", "count": 40, "bytes": 163_840,
                "total_ns": 40 * read_ns, "min_ns": read_ns, "max_ns": read_ns, "buckets": [[read_ns, 40]],
            });
            json!({
                "type": "interval", "start_ns": start_ns, "length_ns": SECOND, "rows": [row],
                "slow": [call], "in_flight": [call], "lost": {"missed_return": 1},
            })
        };
        let mut records = vec![
            json!({"type": "mount", "id": 1, "fs": "ceph", "path": "/mnt", "top_layer": "vfs"}),
            json!({"type": "owner", "id": 1, "pid": 7, "comm": job, "uid": 1000, "job": job}),
        ];
        records.extend((0..seconds).map(interval));
        let header = json!({
            "id": name, "version": "0.1.0", "host": name, "kernel": "6.1.0", "arch": "x86_64",
            "cpus": 2, "start_ns": START, "interval_ns": SECOND, "slow_ns": 1000,
        });
        let capture = json!({"fstrace": 1, "header": header, "records": records, "totals": null});
        fs::write(self.path(name), capture.to_string()).unwrap();
    }

    /// `arguments` are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fstrace"));
        command
            .current_dir(self.0.path())
            .env("TZ", "UTC")
            .args(arguments.split(' '));
        command
    }

    /// Standard output and standard error.
    #[track_caller]
    fn run(&self, arguments: &str, status: i32) -> (String, String) {
        let Output {
            status: exit,
            stdout,
            stderr,
        } = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(exit.code(), Some(status), "{arguments}: {stderr}");
        (page::unpacked(&stdout), stderr)
    }

    #[track_caller]
    fn text(&self, arguments: &str) -> String {
        self.run(arguments, 0).0
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --format json"))).unwrap()
    }
}

/// The words of the first line that starts with `start`.
#[track_caller]
fn line(text: &str, start: &str) -> String {
    let line = text
        .lines()
        .find(|line| line.trim_start().starts_with(start));
    let line = line.unwrap_or_else(|| panic!("no line starts with {start}:\n{text}"));
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}
