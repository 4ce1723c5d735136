//! Asynchronous direct I/O is timed until it completes, as fio times it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{
    Check, Feature, Lab, Process, Recording, Report, Row, Test, act, check, wait_until,
};
use serde_json::Value;

use crate::sessions::{DELAYS, KPROBE};
use crate::support::{CEPH, IN_KERNEL, MS, delay, direct, local_gluster, probed_functions, text};

const CALLS: u64 = 97;
const BLOCK: u64 = 4096;
const DELAY_MS: u32 = 100;

pub fn tests() -> Vec<Test> {
    vec![
        Test::during(&DELAYS, "agrees_with_fio", |lab, _| {
            let file = prepare(&lab.dir("aio")?)?;
            let _delayed = delay(lab, DELAY_MS)?;
            compare(lab, &file, "87", u64::from(DELAY_MS) * MS)
        })
        .on(IN_KERNEL),
        Test::before(&KPROBE, "agrees_with_fio_on_gluster", |lab| {
            let (mount, mounted) = local_gluster(lab)?;
            act(move |lab, _| {
                let checked = compare(lab, &prepare(&mount)?, "88", 0)?;
                check(move |seen| checked(seen).and(mounted.undo()))
            })
        })
        .on(CEPH),
        Test::new("the_probes_give_way_to_other_file_systems", give_way)
            .on(CEPH)
            .on_ceph_with("6.1"),
    ]
}

/// A write that makes a file longer is not queued.
fn prepare(dir: &Path) -> Result<String> {
    let file = dir.join("aio");
    direct(&file, CALLS as u32, 0).run()?;
    Ok(text(&file).to_owned())
}

/// What fio measured of [`CALLS`] direct calls, sixteen at a time.
fn fio(file: &str, engine: &str, op: &str, job: &str) -> Result<Value> {
    let mut fio = Command::new("fio");
    fio.args(["--name=aio", "--thread", "--direct=1", "--iodepth=16"])
        .args(["--output-format=json", "--filename", file])
        .args([format!("--ioengine={engine}"), format!("--rw={op}")])
        .args([format!("--bs={BLOCK}"), format!("--size={}", CALLS * BLOCK)]);
    let said: Value = serde_json::from_str(&Process::output(fio.env("SLURM_JOB_ID", job))?)?;
    Ok(said["jobs"][0][op].clone())
}

fn completed<'a>(report: &'a Report, job: &str) -> Vec<&'a Row> {
    let is_its = |row: &&Row| row.layer == "aio" && row.job.as_deref() == Some(job);
    report.rows.iter().filter(is_its).collect()
}

fn compare(lab: &Lab, file: &str, prefix: &str, least_ns: u64) -> Result<Check> {
    let mut runs = Vec::new();
    for engine in ["libaio", "io_uring"] {
        if engine == "io_uring" && !lab.has(Feature::IoUring) {
            println!("skipped the engine io_uring: this kernel has none");
            continue;
        }
        for op in ["read", "write"] {
            let job = format!("{prefix}0{}", runs.len());
            runs.push((fio(file, engine, op, &job)?, op, job));
        }
    }
    let file = file.to_owned();
    check(move |seen| {
        for (measured, op, job) in runs {
            let by_default = seen.capture.report(&["--job", &job, "--op", op])?;
            let [row] = completed(&by_default, &job)[..] else {
                panic!("job {job}: {:#?}", by_default.rows);
            };
            assert_eq!(
                (row.count, row.bytes, row.errors),
                (CALLS, CALLS * BLOCK, 0),
                "{row:?}"
            );
            let own_ns = measured["lat_ns"]["mean"].as_f64().context("no mean")? as u64;
            println!(
                "job {job}, {op}: {} ns, and by fio {own_ns} ns",
                row.mean_ns
            );
            assert!(row.min_ns >= least_ns && row.mean_ns <= own_ns, "{row:?}");
            let submitted = by_default.in_layer("vfs").of_job(&job, op);
            assert_eq!(submitted.bytes, CALLS * BLOCK);
            let slow = by_default.in_layer("aio").slow;
            assert!(least_ns == 0 || !slow.is_empty());
            assert!(
                slow.iter().all(|call| call.path.as_ref() == Some(&file)),
                "{slow:#?}"
            );
        }
        Ok(())
    })
}

fn give_way(lab: &Lab) -> Result<()> {
    let file = prepare(&lab.dir("aio")?)?;
    let local = lab.local_dir("aio")?.join("file");
    fs::write(&local, [0; BLOCK as usize])?;
    let recording = Recording::start(lab, "give-way", &["--probes=kprobe", "--op=read"])?;
    let is_probed = || Ok(probed_functions(lab)?.contains("aio_complete_rw"));
    assert!(is_probed()?);
    let mut others = Command::new("fio");
    others
        .args(["--name=local", "--thread", "--ioengine=libaio", "--bs=1"])
        .args(["--time_based", "--runtime=120", "--filename", text(&local)]);
    let others = Process::spawn(&mut others)?;
    wait_until("the probes have given way", || Ok(!is_probed()?))?;
    drop(others);

    fio(&file, "libaio", "read", "8901")?;
    wait_until("the probes are back", is_probed)?;
    recording.wait_for_intervals(2)?;
    fio(&file, "libaio", "read", "8902")?;
    let capture = recording.stop()?;
    let report = capture.report(&[])?;
    let timed = |job| {
        completed(&report, job)
            .iter()
            .map(|row| row.count)
            .sum::<u64>()
    };
    let unwatched = report.lost["unwatched"].as_u64().context("none is lost")?;
    assert_eq!((timed("8901") + unwatched, timed("8902")), (CALLS, CALLS));
    capture.document()?.totals.check_balance()
}
