//! A known delay on the way to the servers comes out as latency.

use anyhow::Result;
use fstrace_tests::{Act, Check, Lab, Ledger, Recording, Row, Test, act, check};

use crate::sessions::DELAYS;
use crate::support::{CEPH, GLUSTER, MS, delay, direct, volume};

pub fn tests() -> Vec<Test> {
    vec![
        Test::before(&DELAYS, "on_the_bricks", bricks).on(GLUSTER),
        Test::during(&DELAYS, "on_the_network", network).on(CEPH),
    ]
}

/// The mean and the median lie between the delay and what the application measured itself.
pub fn assert_between(row: &Row, delay_ms: u64, ledger: &Ledger, op: &str) {
    assert_eq!(row.count, ledger.tally(op).count);
    let (delay, mean, median) = (delay_ms * MS, ledger.mean_ns(op), ledger.median_ns(op));
    assert!((delay..=mean).contains(&row.mean_ns), "{mean} {row:?}");
    // A bucket is at most a sixteenth of its values wide.
    let bounds = delay - delay / 16..=median + median / 16;
    assert!(bounds.contains(&row.p50_ns), "{bounds:?} {row:?}");
    let longest = ledger.durations_ns(op).pop();
    assert!(
        row.min_ns >= delay && Some(row.max_ns) <= longest,
        "{row:?}"
    );
}

fn reads_took_20_ms(ledger: Ledger) -> Result<Check> {
    check(move |seen| {
        assert_between(seen.report.row(ledger.pid, "read")?, 20, &ledger, "read");
        Ok(())
    })
}

fn bricks(lab: &Lab) -> Result<Act> {
    let (mount, mounted) = volume(lab, "delayed", &["--delay-ms", "20"])?;
    let file = mount.join("file");
    // Too large for Gluster to send along with a lookup.
    std::fs::write(&file, vec![1; 1 << 20])?;
    act(move |_, _| {
        Recording::warm_up(&mount)?;
        let ledger = direct(&file, 0, 53).run()?;
        drop(mounted);
        reads_took_20_ms(ledger)
    })
}

fn network(lab: &Lab, _: &Recording) -> Result<Check> {
    let file = lab.path("delayed");
    direct(&file, 53, 0).run()?;
    let _delayed = delay(lab, 20)?;
    let ledger = direct(&file, 0, 53).run()?;
    let pid = ledger.pid;
    let timed = reads_took_20_ms(ledger)?;
    check(move |seen| {
        assert_eq!(seen.layers.in_layer("wait").of_pid(pid, "caps").count, 53);
        timed(seen)
    })
}
