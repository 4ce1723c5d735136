//! The service on an idle node. That takes a guest, as any program that starts on a node wakes it.

use std::sync::mpsc;
use std::{fs, thread};

use anyhow::Result;
use fstrace_tests::{Capture, Lab};
use nix::sys::stat::{Mode, mkdirat};

use super::server::Server;
use crate::support::{now_ns, stall_metadata, text};

fn wait_for_rest(server: &Server) -> Result<()> {
    let rests = server.scrape_when("the service rests", |scrape| {
        let updated = scrape.sum("fstrace_last_update_timestamp_seconds", &[]);
        (updated.zip(now_ns().ok())).is_some_and(|(then, now_ns)| now_ns as f64 / 1e9 - then > 4.0)
    });
    rests.map(drop)
}

/// The hardest case: the probes know the thread already, and its call does not end.
pub fn a_hang_wakes_it(lab: &Lab) -> Result<()> {
    let (dir, keep) = (lab.dir("rest")?, lab.local_dir("rest")?);
    let server = Server::start(lab, &lab.mount, &["--keep", text(&keep)])?;
    let started_ns = now_ns()?;
    let (go, told) = mpsc::channel();
    let caller = thread::spawn(move || {
        // With a path, the second call would block in the walk once the names' leases are over.
        let dir = fs::File::open(dir)?;
        mkdirat(&dir, "before", Mode::S_IRWXU)?;
        told.recv()?;
        anyhow::Ok(mkdirat(&dir, "after", Mode::S_IRWXU)?)
    });
    server.scrape_when("the first call is counted", |it| {
        it.calls("vfs", "mkdir") == 1
    })?;
    let stall = stall_metadata(lab)?;
    wait_for_rest(&server)?;
    go.send(())?;
    server.scrape_when("the call is blocked", |scrape| {
        scrape.sum(
            "fstrace_blocked_operations",
            &[("layer", "vfs"), ("operation", "mkdir")],
        ) == Some(1.0)
    })?;
    stall.undo()?;
    caller.join().unwrap()?;
    wait_for_rest(&server)?;
    let ran_ns = now_ns()? - started_ns;
    server.stop()?;

    let report = Capture::at(&keep.join("history")).report(&["--by=op", "--op=mkdir"])?;
    let counts = Vec::from_iter(report.rows.iter().map(|row| row.count));
    assert_eq!(counts, [2]);
    // The history has the time of the rests too.
    let covered_ns = report.duration_ns;
    assert!(covered_ns >= ran_ns, "{covered_ns} of {ran_ns}");
    Ok(())
}
