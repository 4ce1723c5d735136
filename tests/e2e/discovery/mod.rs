//! A file system with no written table is traced by the functions in its own operation tables.

pub mod local;
pub mod written;

use std::path::Path;

use anyhow::Result;
use fstrace_tests::{Report, Task, Workload};

use crate::support::now_ns;

const TIMES: u32 = 7;

/// Makes a call of docs/operations.md [`TIMES`] times, and gives the pid that made them.
fn call(mount: &Path, name: &str) -> Result<u32> {
    let task = Task::Call {
        dir: mount.join(format!("call-{}", now_ns()?)),
        name: name.into(),
        times: TIMES,
    };
    Ok(Workload::new(task).run()?.pid)
}

/// Whether the report lists this `vfs` operation as not traced at some time in `from..=to`.
fn has_gap(report: &Report, fs: &str, op: &str, from_ns: u64, to_ns: u64) -> bool {
    report.not_traced.iter().any(|gap| {
        (gap["fs"] == fs && gap["layer"] == "vfs")
            // From Linux 6.5, Btrfs leaves `splice` to the kernel. No workload here calls it.
            && gap["function"] != "filemap_splice_read"
            && (gap["op"] == op || gap["op"].is_null())
            && gap["start_ns"].as_u64().is_none_or(|start| start <= to_ns)
            && gap["end_ns"].as_u64().is_none_or(|end| end >= from_ns)
    })
}
