//! A slow call is listed on its own, with a path that is safe to show.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use fstrace_tests::{Call, Check, Lab, Ledger, Recording, Report, Task, Test, Workload, check};

use crate::sessions::DEFAULT;
use crate::support::{CEPH, IN_KERNEL, MS, delay, text};
use crate::untrusted::assert_plain;

pub fn tests() -> Vec<Test> {
    vec![
        Test::during(&DEFAULT, "one_fsync_among_ten_thousand_calls", among).on(IN_KERNEL),
        Test::during(&DEFAULT, "odd_bytes_in_a_path", odd).on(IN_KERNEL),
        Test::during(&DEFAULT, "a_deep_path_is_marked_as_shortened", deep).on(IN_KERNEL),
        Test::new("no_paths", no_paths).on(CEPH),
    ]
}

fn delayed_fsync(lab: &Lab, file: &Path, reads: u32) -> Result<Ledger> {
    let file = file.to_owned();
    let workload = Workload::new(Task::FsyncAmongReads { file, reads });
    let workload = workload.job("8401").prepare()?;
    let _delayed = delay(lab, 100)?;
    workload.finish()
}

/// Likewise in `dir`, whose name need not be text.
fn delayed_fsync_in(lab: &Lab, dir: &Path) -> Result<Ledger> {
    fs::create_dir_all(dir)?;
    let link = lab.local_dir("link")?.join("dir");
    symlink(dir, &link)?;
    delayed_fsync(lab, &link.join("file"), 1)
}

/// The last `fsync` of the process; the preparation made another.
fn slow_fsync<'a>(report: &'a Report, ledger: &Ledger) -> Result<&'a Call> {
    let ours = report.slow.iter().filter(|c| c.pid == Some(ledger.pid));
    let fsyncs = ours.filter(|call| call.op == "fsync" && call.layer == "vfs");
    let last = fsyncs.max_by_key(|call| call.start_ns);
    last.with_context(|| format!("no slow fsync in {:#?}", report.slow))
}

fn of(seen: &fstrace_tests::Seen, ledger: &Ledger) -> Result<Report> {
    let pid = ledger.pid.to_string();
    seen.capture.report(&["--pid", &pid])
}

fn among(lab: &Lab, _: &Recording) -> Result<Check> {
    let file = lab.path("checkpoint");
    let ledger = delayed_fsync(lab, &file, 10_007)?;
    check(move |seen| {
        let report = of(seen, &ledger)?;
        let call = slow_fsync(&report, &ledger)?;
        assert_eq!(call.path.as_deref(), Some(text(&file)));
        assert_eq!(call.job.as_deref(), Some("8401"));
        let bounds = Some(100 * MS)..=Some(ledger.mean_ns("fsync"));
        assert!(bounds.contains(&call.duration_ns), "{call:?}");
        assert!(report.slow.iter().all(|c| c.duration_ns >= Some(10 * MS)));
        // The preparation made one read too.
        assert_eq!(report.tally("read", |_| true).count, 10_008);
        Ok(())
    })
}

fn odd(lab: &Lab, _: &Recording) -> Result<Check> {
    let name = OsStr::from_bytes(b"one\ntwo\x1b[31mthree\xffend");
    let ledger = delayed_fsync_in(lab, &lab.dir("odd")?.join(name))?;
    check(move |seen| {
        let report = of(seen, &ledger)?;
        let call = slow_fsync(&report, &ledger)?;
        let whole = |text: &str| {
            ["one", "two", "three", "end/file"]
                .iter()
                .all(|w| text.contains(w))
        };
        assert!(call.path.as_deref().is_some_and(whole), "{call:?}");
        assert!(!call.path_shortened);
        let table = seen.capture.text(&["--pid", &ledger.pid.to_string()])?;
        assert_plain(&table);
        assert!(table.lines().any(whole), "{table}");
        Ok(())
    })
}

fn deep(lab: &Lab, _: &Recording) -> Result<Check> {
    let dir = lab.dir("deep")?.join("a-level-further-down/".repeat(120));
    let ledger = delayed_fsync_in(lab, &dir)?;
    check(move |seen| {
        let report = of(seen, &ledger)?;
        let call = slow_fsync(&report, &ledger)?;
        let path = call.path.as_deref().unwrap_or_default();
        assert!(call.path_shortened && path.contains('…'), "{call:?}");
        assert!(path.ends_with("/a-level-further-down/file"), "{path}");
        Ok(())
    })
}

fn no_paths(lab: &Lab) -> Result<()> {
    let args = ["--no-paths", "--op=fsync", "--slow=50ms"];
    let recording = Recording::start(lab, "no-paths", &args)?;
    let ledger = delayed_fsync(lab, &lab.path("confidential"), 1)?;
    let capture = recording.stop()?;
    let report = capture.report(&[])?;
    assert_eq!(slow_fsync(&report, &ledger)?.path, None);
    assert!(report.slow.iter().all(|c| c.duration_ns >= Some(50 * MS)));
    assert!(!fs::read_to_string(capture.path)?.contains("confidential"));
    Ok(())
}
