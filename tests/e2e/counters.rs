//! The file systems' own counters: a known workload shows in them, and reading them disturbs
//! no other reader.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fstrace_tests::{Capture, Fs, Guard, Lab, Process, Recording, Test, fstrace, wait_until};
use serde_json::Value;

const DIRECTORIES: u64 = 13;
const BYTES: u64 = 7 * 65_536;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("gluster_profile_is_read_without_a_reset", gluster_profile).on(&[Fs::Gluster]),
        Test::new("gluster_sources_that_reset_say_so", gluster_resetting).on(&[Fs::Gluster]),
        Test::new("ceph_counts_the_workload_everywhere", ceph).on(&[Fs::Ceph]),
        Test::new("cephs_query_outlives_a_long_interval", ceph_seldom)
            .on(&[Fs::Ceph])
            .on_ceph_with("6.1"),
        Test::new("lustre_counts_the_workload_and_shows_an_eviction", lustre)
            .on(&[Fs::Lustre])
            .beside_the_servers(),
    ]
}

fn work(dir: &Path) -> Result<()> {
    for index in 0..DIRECTORIES {
        fs::create_dir(dir.join(index.to_string()))?;
    }
    let mut file = File::create(dir.join("data"))?;
    file.write_all(&vec![7; BYTES as usize])?;
    Ok(file.sync_all()?)
}

fn run(program: &str, arguments: &str) -> Result<String> {
    Process::output(Command::new(program).args(arguments.split(' ')))
}

/// The rows of `fstrace stats`.
fn stats(arguments: &[&str]) -> Result<Vec<Value>> {
    let text = Process::output(
        fstrace()
            .args(["stats", "--format", "json"])
            .args(arguments),
    )?;
    let mut stats: Value = serde_json::from_str(&text)?;
    Ok(serde_json::from_value(stats["rows"].take())?)
}

/// `field` of each row of this source and name.
fn figures(rows: &[Value], source: &str, name: &str, field: &str) -> Vec<u64> {
    let rows = rows
        .iter()
        .filter(|row| row["source"] == source && row["name"] == name);
    rows.filter_map(|row| row[field].as_u64()).collect()
}

pub fn total(rows: &[Value], source: &str, name: &str, field: &str) -> u64 {
    figures(rows, source, name, field).iter().sum()
}

fn volume_of(lab: &Lab) -> Result<String> {
    let source = Process::output(
        Command::new("findmnt")
            .args(["-no", "SOURCE"])
            .arg(&lab.mount),
    )?;
    let (_, volume) = source
        .trim()
        .rsplit_once(':')
        .context("the mount names no volume")?;
    Ok(volume.trim_start_matches('/').to_owned())
}

fn start_profiling(volume: &str) -> Result<Guard> {
    run(
        "gluster",
        &format!("--mode=script volume profile {volume} start"),
    )?;
    let stop = format!("--mode=script volume profile {volume} stop");
    Ok(Guard::new(move || run("gluster", &stop).map(drop)))
}

fn gluster_profile(lab: &Lab) -> Result<()> {
    let volume = volume_of(lab)?;
    let [profile, top] = ["profile", "top"].map(|kind| format!("gluster-{kind}:{volume}"));
    let off = Process::run(fstrace().args(["stats", "--source", &profile]))?.exited_with(1)?;
    assert!(
        off.stderr
            .contains(&format!("gluster volume profile {volume} start"))
    );

    let _profiling = start_profiling(&volume)?;
    let dir = lab.dir("profiled")?;
    // Another monitor, which reads and so resets the interval.
    let monitor = || {
        run(
            "gluster",
            &format!("--mode=script volume profile {volume} info incremental"),
        )
    };
    monitor()?;
    let recording = Recording::start(
        lab,
        "profile",
        &["--source", &profile, "--stats-interval", "1s"],
    )?;
    recording.wait_for_source(&profile)?;
    work(&dir)?;
    recording.wait_for_intervals(3)?;
    let rows = recording.stop()?.report(&[])?.stats;
    let mkdirs = figures(&rows, "gluster.profile", "MKDIR", "count");
    ensure!(
        !mkdirs.is_empty() && mkdirs.iter().all(|count| *count == DIRECTORIES),
        "{mkdirs:?}"
    );
    assert!(figures(&rows, "gluster.profile", "bytes_written", "sum").contains(&BYTES));
    assert_eq!(figures(&rows, "gluster.profile", "MKDIR", "max"), [0; 0]);

    let listed = stats(&["--source", &top, "--op", "write"])?;
    assert!(total(&listed, "gluster.top", "write", "count") > 0);
    let seen = monitor()?;
    let seen = seen.lines().filter(|line| line.ends_with(" MKDIR"));
    let seen: Vec<u64> = seen
        .filter_map(|line| line.split_whitespace().nth_back(1)?.parse().ok())
        .collect();
    assert_eq!(seen, mkdirs);
    Ok(())
}

fn gluster_resetting(lab: &Lab) -> Result<()> {
    let volume = volume_of(lab)?;
    let _profiling = start_profiling(&volume)?;
    let (mount, _mounted) = lab.mount_again()?;
    let dir = mount.join(lab.dir("reset")?.strip_prefix(&lab.mount)?);
    let sources = [
        format!("--source=gluster-interval:{volume}"),
        format!("--source=gluster-meta:{}", mount.display()),
        format!("--source=gluster-dump:{}", mount.display()),
    ];
    let recording = Recording::start(lab, "resetting", &sources.each_ref().map(String::as_str))?;
    for source in &sources {
        recording.wait_for_source(source.trim_start_matches("--source="))?;
    }
    work(&dir)?;
    let report = recording.stop()?.report(&[])?;
    for source in ["gluster.profile", "gluster.meta", "gluster.dump"] {
        let is_workload = |row: &&Value| {
            row["source"] == source
                && row["name"] == "MKDIR"
                && row["window"] == "interval"
                && row["count"] == DIRECTORIES
        };
        let row = report
            .stats
            .iter()
            .find(is_workload)
            .with_context(|| format!("no mkdirs in {source}"))?;
        assert!(
            row["unit"] == "ns"
                && row["max"].as_u64() >= row["min"].as_u64()
                && row["min"].is_u64(),
            "{row}"
        );
    }
    assert_eq!(
        report
            .warnings
            .iter()
            .filter(|warning| warning.contains("resets counters"))
            .count(),
        3
    );
    let dumps = fs::read_dir("/var/run/gluster")?.flatten();
    assert!(
        !dumps
            .into_iter()
            .any(|dump| dump.file_name().to_string_lossy().starts_with("fstrace"))
    );
    Ok(())
}

fn ceph(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = lab.mount_again()?;
    let dir = mount.join(lab.dir("counted")?.strip_prefix(&lab.mount)?);
    let newest = stats(&[])?.iter().filter_map(client_id).max();
    let id = newest.context("debugfs has no metrics")?;
    // The interval is also the time limit of `ceph`.
    let flags = format!(
        "--source ceph-perf-stats --source ceph-mds:0 --stats-interval 15s --client-id {id}"
    );
    let recording = Recording::start(lab, "counters", &Vec::from_iter(flags.split(' ')))?;
    let capture = Capture::at(&lab.out.join("counters.json"));
    for source in ["ceph.perf_stats", "ceph.perf_dump"] {
        recording.wait_for_text(source)?;
    }
    work(&dir)?;
    // Before Linux 5.15, the client does not count bytes.
    let bytes = if lab.kernel == "5.10" { 0 } else { BYTES };
    wait_until("the cluster's figures hold the workload", || {
        recording.wait_for_intervals(5)?;
        let rows = capture.report(&[])?.stats;
        Ok(
            total(&rows, "ceph.perf_dump", "req_mkdir_latency", "count") >= DIRECTORIES
                && total(&rows, "ceph.perf_stats", "write_latency", "sum") > 0
                && total(&rows, "ceph.perf_stats", "write_io_sizes", "sum") >= bytes,
        )
    })?;
    let report = recording.stop()?.report(&[])?;
    let rows = &report.stats;
    // The other client's files are left out by the filter, and not for their format.
    let mut warnings = report.warnings.iter();
    assert_eq!(warnings.find(|it| it.contains("format")), None);
    assert_eq!(
        total(rows, "ceph.perf_dump", "req_mkdir_latency", "count"),
        DIRECTORIES
    );
    assert!(total(rows, "ceph.debugfs", "metadata_latency", "count") >= DIRECTORIES);
    for source in ["ceph.debugfs", "ceph.perf_stats"] {
        assert_eq!(
            total(rows, source, "write_io_sizes", "sum"),
            bytes,
            "{source}"
        );
    }
    // Nothing was cleared for whoever reads next.
    let after = stats(&["--client-id", &id.to_string()])?;
    assert_eq!(
        total(&after, "ceph.debugfs", "write_io_sizes", "sum"),
        bytes
    );
    let mut traced = report.other["ceph_clients"]
        .as_array()
        .into_iter()
        .flatten();
    let client = traced.find(|client| client["client"] == format!("client.{id}"));
    assert_eq!(
        client.context("no traced client")?["mount"].as_str(),
        mount.to_str()
    );
    Ok(())
}

/// The manager drops a query that has not been asked for in a minute.
fn ceph_seldom(lab: &Lab) -> Result<()> {
    let flags = "--probes none --no-source all --source ceph-perf-stats --stats-interval 90s";
    let recording = Recording::start(lab, "seldom", &Vec::from_iter(flags.split(' ')))?;
    recording.wait_for_source("ceph-perf-stats")?;
    work(&lab.dir("seldom")?)?;
    let mut written = 0;
    wait_until("the second reading holds the workload", || {
        recording.wait_for_intervals(10)?;
        let rows = Capture::at(&recording.path).report(&[])?.stats;
        written = total(&rows, "ceph.perf_stats", "write_io_sizes", "sum");
        Ok(written > 0)
    })?;
    assert!(written >= BYTES, "{written}");
    recording.stop().map(drop)
}

fn client_id(row: &Value) -> Option<u64> {
    row["target"]
        .as_str()?
        .strip_prefix("client.")?
        .parse()
        .ok()
}

fn lustre(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = lab.mount_again()?;
    let dir = mount.join(lab.dir("counted")?.strip_prefix(&lab.mount)?);
    let before = total(&stats(&[])?, "lustre.md_stats", "mkdir", "count");
    let recording = Recording::start(lab, "counters", &["--probes", "none"])?;
    recording.wait_for_intervals(2)?;
    work(&dir)?;

    let instance = run("lfs", &format!("getname -i {}", mount.display()))?;
    let import = format!("mdc.*-mdc-{}.state", instance.trim());
    let uuid = run(
        "lctl",
        &format!("get_param -n llite.*-{}.uuid", instance.trim()),
    )?;
    run(
        "lctl",
        &format!("set_param mdt.*.evict_client={}", uuid.trim()),
    )?;
    wait_until("the client has recovered from its eviction", || {
        // It learns of it with its next request, which may fail.
        Process::run(Command::new("lfs").arg("df").arg(&mount))?;
        let state = run("lctl", &format!("get_param -n {import}"))?;
        Ok(state.contains("EVICTED") && state.contains("current_state: FULL"))
    })?;

    let capture = recording.stop()?;
    let rows = capture.report(&[])?.stats;
    for source in ["lustre.llite", "lustre.md_stats"] {
        assert_eq!(
            total(&rows, source, "mkdir", "count"),
            DIRECTORIES,
            "{source}"
        );
    }
    for source in ["lustre.llite", "lustre.osc", "lustre.obdfilter"] {
        assert_eq!(
            total(&rows, source, "write_bytes", "sum"),
            BYTES,
            "{source}"
        );
    }
    assert!(total(&rows, "lustre.lnet", "send_count", "count") > DIRECTORIES);
    assert!(capture.text(&[])?.contains("was evicted"));
    assert_eq!(
        total(&stats(&[])?, "lustre.md_stats", "mkdir", "count"),
        before + DIRECTORIES
    );
    Ok(())
}
