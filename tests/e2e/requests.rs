//! The `rpc` layer counts the requests that the file system's own counters count.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fstrace_tests::{Check, Lab, Recording, Report, Task, Test, Workload, act, check};

use crate::sessions::DELAYS;
use crate::support::{CEPH, GLUSTER, LUSTRE, counter, direct, lctl, volume};

pub fn tests() -> Vec<Test> {
    vec![
        Test::during(&DELAYS, "agree_with_cephs_metrics", ceph).on(CEPH),
        Test::new("agree_with_lustres_stats", lustre).on(LUSTRE),
        Test::before(&DELAYS, "agree_with_glusters_profile", |lab| {
            let (mount, mounted) = volume(lab, "requests", &["--write-behind", "off"])?;
            act(move |_, _| gluster(&mount).and_then(|check| mounted.undo().and(Ok(check))))
        })
        .on(GLUSTER),
    ]
}

const JOB: &str = "8601";

fn work(mount: &Path) -> Result<()> {
    let dir = mount.join(format!("requests-{}", std::process::id()));
    fs::create_dir(&dir)?;
    direct(&dir.join("file"), 43, 41).job(JOB).run()?;
    let mkdirs = Task::Mkdirs { dir, count: 37 };
    Workload::new(mkdirs).job(JOB).run().map(drop)
}

/// The job's requests of one kind to the servers whose names `wanted` picks.
fn requests(report: &Report, op: &str, wanted: impl Fn(&str) -> bool) -> u64 {
    let to_those = |row: &fstrace_tests::Row| row.target.as_deref().is_some_and(&wanted);
    report.tally(op, to_those).count
}

fn of_job(seen: &fstrace_tests::Seen) -> Result<Report> {
    let args = ["--layer=rpc", "--by=op,target", "--job", JOB];
    seen.capture.report(&args)
}

fn ceph_latencies() -> Result<String> {
    let mut all = String::new();
    for client in fs::read_dir("/sys/kernel/debug/ceph")? {
        let metrics: PathBuf = client?.path().join("metrics");
        let read = |path| fs::read_to_string(path);
        all += &read(metrics.join("latency"))
            .or(read(metrics))
            .unwrap_or_default();
    }
    Ok(all)
}

fn ceph(lab: &Lab, _: &Recording) -> Result<Check> {
    let dir = lab.dir("requests")?;
    let data = direct(&dir.join("file"), 43, 41).job(JOB).prepare()?;
    let mkdirs = Workload::new(Task::Mkdirs { dir, count: 37 });
    let mkdirs = mkdirs.job("8602").prepare()?;
    nix::unistd::syncfs(fs::File::open(&lab.mount)?)?;
    let before = ceph_latencies()?;
    data.finish()?;
    mkdirs.finish()?;
    // A change is counted when the MDS has made it safe.
    nix::unistd::syncfs(fs::File::open(&lab.mount)?)?;
    let after = ceph_latencies()?;
    check(move |seen| {
        let native = |name| counter(&after, name) - counter(&before, name);
        assert_eq!(["write", "read", "metadata"].map(native), [43, 41, 37]);
        let report = of_job(seen)?;
        for op in ["write", "read"] {
            let traced = requests(&report, op, |target| target.starts_with("osd."));
            assert_eq!(traced, native(op), "{op}");
        }
        let args = ["--layer=rpc", "--by=op,target", "--job=8602"];
        let traced = requests(&seen.capture.report(&args)?, "mkdir", |t| t == "mds.0");
        assert_eq!(traced, native("metadata"));
        Ok(())
    })
}

/// The report has the client's own counters of each server too.
fn lustre(lab: &Lab) -> Result<()> {
    let stats = || lctl(&["get_param", "-n", "osc.*-osc-ffff*.stats"]);
    nix::unistd::syncfs(fs::File::open(&lab.mount)?)?;
    let before = stats()?;
    let recording = Recording::start(lab, "requests", &["--layer=all"])?;
    work(&lab.mount)?;
    let capture = recording.stop()?;
    let after = stats()?;
    let report = capture.report(&["--layer=all", "--by=op,target"])?;
    let says_not = report.not_traced.iter().any(|it| it["layer"] == "rpc");
    assert!(!says_not, "{:#?}", report.not_traced);
    for (op, made) in [("ost_write", 43), ("ost_read", 41)] {
        assert_eq!(counter(&after, op) - counter(&before, op), made);
        let rows = report
            .stats
            .iter()
            .filter(|row| row["source"] == "lustre.osc");
        let counts = rows
            .filter(|row| row["name"] == op)
            .map(|row| &row["count"]);
        assert_eq!(counts.filter_map(|count| count.as_u64()).sum::<u64>(), made);
        let traced = requests(&report, op, |target| target.contains("-OST"));
        assert_eq!(traced, made, "{op}");
        assert_eq!(report.tally(op, |_| true).bytes, 4096 * traced, "{op}");
    }
    Ok(())
}

fn gluster(mount: &Path) -> Result<Check> {
    // Reading a profile resets it.
    let profile = |brick| {
        let path = format!(".meta/graphs/active/requests-client-{brick}/profile");
        fs::read_to_string(mount.join(path))
    };
    let profiles = || (0..3).map(profile).collect::<Result<Vec<_>, _>>();
    Recording::warm_up(mount)?;
    profiles()?;
    work(mount)?;
    let profiles = profiles()?;
    check(move |seen| {
        let report = of_job(seen)?;
        for (brick, profile) in profiles.iter().enumerate() {
            let names = [format!("-client-{brick}"), format!("/b{brick}")];
            let is_brick = |target: &str| names.iter().any(|name| target.ends_with(name));
            for op in ["write", "read", "create"] {
                let key = format!(".latency.{} =", op.to_uppercase());
                let line = profile.lines().find(|line| line.contains(&key));
                let count = line.and_then(|line| line.split_once("CNT:"));
                let count = count.and_then(|(_, rest)| rest.split_whitespace().next());
                let native = count.map_or(Ok(0), str::parse).context("bad profile")?;
                assert!(native > 0 || op == "read", "{profile}");
                assert_eq!(requests(&report, op, is_brick), native, "{op} {brick}");
            }
            assert!(requests(&report, "entrylk", is_brick) >= 37);
        }
        Ok(())
    })
}
