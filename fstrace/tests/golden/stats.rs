//! `stats` on saved counters.

use std::fs;
use std::path::Path;

use crate::transcript::{FIXTURES, Transcript};

fn run_formats(transcript: &mut Transcript, arguments: &str) {
    for format in ["table", "json", "csv"] {
        transcript.run(&format!("stats {arguments} --format {format}"));
    }
}

/// Each file and folder of one file system's counters, the bad ones too.
fn every_fixture(file_system: &str) {
    let folder = format!("counters/{file_system}");
    let entries = fs::read_dir(Path::new(FIXTURES).join(&folder)).unwrap();
    let mut names: Vec<_> = entries.map(|it| it.unwrap().file_name()).collect();
    names.sort();
    let mut transcript = Transcript::default();
    for name in names {
        run_formats(&mut transcript, &format!("{folder}/{}", name.display()));
    }
    transcript.compare(&format!("stats_{file_system}"));
}

#[test]
fn lustre() {
    every_fixture("lustre");
}

#[test]
fn ceph() {
    every_fixture("ceph");
}

#[test]
fn gluster() {
    every_fixture("gluster");
}

#[test]
fn nfs() {
    every_fixture("nfs");
}

#[test]
fn gpfs() {
    every_fixture("gpfs");
}

#[test]
fn changes() {
    let mut transcript = Transcript::default();
    for (after, before) in [
        ("lustre/after", "lustre/before"),
        ("lustre/before", "lustre/after"),
        (
            "lustre/after/mdt.job_stats.txt",
            "lustre/before/mdt.job_stats.txt",
        ),
        (
            "lustre/restarted-jobs-after.txt",
            "lustre/restarted-jobs-before.txt",
        ),
        ("ceph/perf-stats-after.json", "ceph/perf-stats-before.json"),
        ("ceph/perf-stats-stalled.json", "ceph/perf-stats-after.json"),
        ("gluster/profile-2.xml", "gluster/profile-1.txt"),
        ("gluster/volume-b.txt", "gluster/volume-a.txt"),
        ("ceph/perf-dump.json", "lustre/llite-2.15.txt"),
        ("nfs/linux-6.1-after.txt", "nfs/linux-6.1-before.txt"),
        ("gpfs/mmpmon-made-after.txt", "gpfs/mmpmon-made-before.txt"),
    ] {
        run_formats(
            &mut transcript,
            &format!("counters/{after} --since counters/{before}"),
        );
    }
    transcript.compare("stats_changes");
}

#[test]
fn choices() {
    let mut transcript = Transcript::default();
    for arguments in [
        "counters/lustre/after --top 1",
        "counters/lustre/after --job 1001 --op write,open",
        "counters/lustre/after --target OST0001",
        "counters/lustre/outdir --host oss3",
        "counters/lustre/llite-2.15.txt counters/ceph/metrics-linux-6.1.txt --fs cephfs",
        "counters/lustre/llite-2.15.txt --fs gpfs --job nobody",
        "counters/ceph/perf-stats-before.json --mds-rank 0",
        "counters/ceph/perf-stats-before.json --client-id 1 --client-ip 192.0.2.1",
        "counters/gluster/gvp.log --series --op WRITE",
        "counters/gluster/gvp-client.log --series",
        "counters/gluster/lookup-cli-v9.txt --gluster-version 11",
        "counters/gpfs/missing-samples.txt --series --tz +02:00",
        "--root counters/lustre/root-2.12",
        "--root counters/lustre/root-2.12 --source lustre-client --fs lustre",
        "--root counters/lustre/root-2.12 --no-source all",
    ] {
        run_formats(&mut transcript, arguments);
    }
    for bad in [
        "missing.txt",
        "trace/kretprobe-misses.csv",
        "-",
        "--root trace",
        "--root missing",
    ] {
        transcript.run(&format!("stats {bad}"));
    }
    transcript.compare("stats_choices");
}
