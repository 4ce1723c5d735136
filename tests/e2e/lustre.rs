//! What only Lustre has: llite stats, job ids of its own, job_stats, and a module to unload.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{
    Check, Feature, Guard, Lab, Process, Recording, Report, Task, Test, Workload, check, wait_until,
};
use serde_json::{Value, json};

use crate::counters::total;
use crate::counts::Jobs;
use crate::delays::assert_between;
use crate::mounts::{settle, visit};
use crate::sessions::DEFAULT;
use crate::support::{LUSTRE, MS, counter, lctl, pause_lustre, servers_lctl, text};

pub fn tests() -> Vec<Test> {
    let tests = [
        Test::during(&DEFAULT, "direct_io_agrees_with_llite", |lab, _| {
            llite(lab, true)
        }),
        Test::during(&DEFAULT, "all_io_agrees_with_llite", |lab, _| {
            llite(lab, false)
        }),
        Test::during(&DEFAULT, "targets_are_no_client_mounts", targets),
        Test::new("job_ids_are_lustres_own", job_ids),
        Test::new("bytes_agree_by_slurm_job_id", |lab| {
            bytes(lab, "SLURM_JOB_ID", "%e.%u", ["8701", "8702"])
        })
        .beside_the_servers(),
        Test::new("bytes_agree_by_procname_uid", |lab| {
            bytes(lab, "procname_uid", "%e.%u", ["first.0", "second.0"])
        })
        .beside_the_servers(),
        Test::new("bytes_agree_by_jobid_name", |lab| {
            bytes(lab, "SLURM_JOB_ID", "%j.%e", ["8701.first", "8702.second"])
        })
        .beside_the_servers(),
        Test::new("a_pause_shows_on_the_client_alone", pause).beside_the_servers(),
        Test::new("a_conflicting_lock_is_a_wait", conflict),
        Test::new("a_server_needs_no_client_mount", server_alone).beside_the_servers(),
        Test::new("the_module_can_be_unloaded_and_loaded", unload),
    ];
    tests.map(|test| test.on(LUSTRE)).into()
}

fn llite(lab: &Lab, direct_only: bool) -> Result<Check> {
    let stats = || lctl(&["get_param", "-n", "llite.*.stats"]);
    let before = stats()?;
    let jobs = Jobs::run(&lab.mount, "870", direct_only)?;
    let after = stats()?;
    check(move |seen| {
        let native = |name| counter(&after, name) - counter(&before, name);
        let pids: Vec<_> = jobs.0.iter().map(|(_, ledger)| Some(ledger.pid)).collect();
        let traced = |op| seen.report.tally(op, |row| pids.contains(&row.pid));
        let succeeded = |op| traced(op).count - traced(op).errnos.values().sum::<u64>();
        // llite skips failures, and calls a creating open `mknod`.
        for op in [
            "write", "fsync", "mkdir", "rmdir", "rename", "unlink", "close",
        ] {
            assert_eq!(succeeded(op), native(op), "{op}");
        }
        assert_eq!(succeeded("create"), native("mknod"));
        let bytes = |name| sum(&after, name) - sum(&before, name);
        assert_eq!(traced("read").bytes, bytes("read_bytes"));
        if direct_only {
            assert_eq!(succeeded("read"), native("read"));
            assert_eq!(traced("write").bytes, bytes("write_bytes"));
        } else {
            // It also skips the one read at the end of a file that each process makes,
            assert_eq!(succeeded("read"), native("read") + pids.len() as u64);
            // and the bytes of a write that fits into a page that is already dirty.
            let skipped = native("write") - native("write_bytes");
            let missing = traced("write").bytes - bytes("write_bytes");
            assert!((skipped..=skipped * 4096).contains(&missing), "{missing}");
        }
        Ok(())
    })
}

/// The `sum` column of a stats file's lines.
fn sum(stats: &str, name: &str) -> u64 {
    let lines = stats
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let named = lines.filter(|words| words.first() == Some(&name));
    named
        .filter_map(|words| words.get(6)?.parse::<u64>().ok())
        .sum()
}

fn targets(_: &Lab, _: &Recording) -> Result<Check> {
    check(|seen| {
        assert!(seen.document.all("mount").count() > 0);
        for mount in seen.document.all("mount") {
            let source = mount["source"].as_str().unwrap_or_default();
            assert!(source.ends_with(":/lustre"), "{mount}");
        }
        Ok(())
    })
}

pub fn name_jobs(variable: &str, name: &str) -> Result<Guard> {
    let set = |variable: &str, name: &str| {
        let settings = [
            format!("jobid_var={variable}"),
            format!("jobid_name={name}"),
        ];
        lctl(&["set_param", &settings[0], &settings[1]]).map(drop)
    };
    set(variable, name)?;
    Ok(Guard::new(move || set("disable", "%e.%u")))
}

/// A workload whose process has this name.
fn called(lab: &Lab, name: &str, task: Task) -> Result<Workload> {
    let link = lab.local_dir("program")?.join(name);
    std::os::unix::fs::symlink(Workload::program(), &link)?;
    Ok(Workload::new(task).named(&link))
}

/// The bytes that the OSTs have counted as written, by job.
fn written_on_osts() -> Result<BTreeMap<String, u64>> {
    let (mut written, mut job) = (BTreeMap::new(), "");
    let stats = servers_lctl(&["get_param", "-n", "obdfilter.*.job_stats"])?;
    for line in stats.lines().map(str::trim) {
        if let Some(id) = line.strip_prefix("- job_id:") {
            job = id.trim().trim_matches('"');
        } else if line.starts_with("write_bytes:") {
            let (_, rest) = line.split_once("sum:").context("no sum")?;
            let sum = rest.split(',').next().unwrap_or_default().trim();
            // The servers escape it, and a client before 2.16 leaves the `?` of `jobid_name` in the id.
            *written.entry(job.replace(r"\x3F", "?")).or_default() += sum.parse::<u64>()?;
        }
    }
    Ok(written)
}

fn writes(lab: &Lab, count: u32) -> Result<Task> {
    let file = lab.path("striped");
    let args = ["setstripe", "-c", "2", "-S", "64k", text(&file)];
    Process::output(Command::new("lfs").args(args))?;
    Ok(Task::Direct {
        file,
        size: 64 << 10,
        writes: count,
        reads: 0,
    })
}

/// Whatever the settings, the id in the capture is the one that reaches the servers.
fn job_ids(lab: &Lab) -> Result<()> {
    let cases = [
        ("procname_uid", "%e.%u", Some("1")),
        ("nodelocal", "%H-%u.%g-%p", None),
        ("SLURM_JOB_ID", "%e.%u.%g", None),
        ("SLURM_JOB_ID", "%j.%e.%x", None),
        ("SLURM_JOB_ID", "%j?%H", None),
        ("SLURM_JOB_ID", "%j.%.3e", Some("77")),
        (
            "SLURM_JOB_ID",
            "%e.%u",
            Some("a-job-id-that-is-longer-than-31-bytes"),
        ),
        ("session", "s.%e.%u", None),
    ];
    for (variable, name, job) in cases {
        let _named = name_jobs(variable, name)?;
        let workload = called(lab, "identified", writes(lab, 1)?)?;
        let workload = job.into_iter().fold(workload, Workload::job);
        servers_lctl(&["set_param", "obdfilter.*.job_stats=clear"])?;
        let recording = Recording::start(lab, "job-ids", &["--op=write"])?;
        let pid = workload.run()?.pid;
        let document = recording.stop()?.document()?;
        let mut written = written_on_osts()?;
        written.retain(|_, bytes| *bytes > 0);
        let traced = document.owner(pid)?["lustre_job"].as_str();
        let native: Vec<_> = written.keys().map(|job| Some(job.as_str())).collect();
        if variable == "session" {
            // Only the session itself can read its id, and a guess would be worse than none.
            assert_eq!(traced, None);
        } else {
            assert_eq!([traced], native[..], "{variable} {name}");
        }
    }
    Ok(())
}

/// The line of the join that has this id of Lustre's.
fn joined<'a>(report: &'a Report, id: &str) -> Result<&'a Value> {
    let join = report.other["join"].as_array().context("no join")?;
    let line = join.iter().find(|line| line["lustre_job"] == json!([id]));
    line.with_context(|| format!("no {id} in {join:#?}"))
}

fn bytes(lab: &Lab, variable: &str, name: &str, ids: [&str; 2]) -> Result<()> {
    let _named = name_jobs(variable, name)?;
    let first = called(lab, "first", writes(lab, 13)?)?.job("8701");
    let second = called(lab, "second", writes(lab, 29)?)?.job("8702");
    let before = written_on_osts()?;
    let recording = Recording::start(lab, &format!("bytes-{}", ids[0]), &["--op=write"])?;
    let running = [first.start()?, second.start()?];
    let ledgers = running.map(|workload| workload.finish());
    let capture = recording.stop()?;
    let after = written_on_osts()?;
    let (report, document) = (capture.report(&["--by=pid,op"])?, capture.document()?);
    for (ledger, id) in ledgers.into_iter().zip(ids) {
        let ledger = ledger?;
        let bytes = ledger.tally("write").bytes;
        assert_eq!(report.of_pid(ledger.pid, "write").bytes, bytes);
        assert_eq!(document.owner(ledger.pid)?["lustre_job"], id);
        assert_eq!(after[id] - before.get(id).unwrap_or(&0), bytes);
        let line = joined(&report, id)?;
        assert_eq!(line["client"]["write_bytes"], bytes, "{line:#}");
        assert_eq!(line["servers"]["write_bytes"], bytes, "{line:#}");
    }
    Ok(())
}

fn pause(lab: &Lab) -> Result<()> {
    let _named = name_jobs("SLURM_JOB_ID", "%e.%u")?;
    let dir = lab.dir("pause")?;
    let workload = Workload::new(Task::Mkdirs { dir, count: 11 });
    let workload = workload.job("8703").prepare()?;
    let recording = Recording::start(lab, "pause", &["--op=mkdir"])?;
    let paused = pause_lustre(250)?;
    let ledger = workload.finish()?;
    paused.undo()?;
    let report = recording.stop()?.report(&["--by=pid,op"])?;
    assert_between(report.row(ledger.pid, "mkdir")?, 250, &ledger, "mkdir");
    let line = joined(&report, "8703")?;
    let mean = |side: &str| line[side]["mean_ns"].as_u64().context("no mean");
    assert!(mean("client")? >= 250 * MS, "{line:#}");
    assert!(mean("servers")? < mean("client")? - 200 * MS, "{line:#}");
    assert_eq!(report.findings("client_side").count(), 1);
    Ok(())
}

/// Each write takes the file's lock from the other mount.
fn conflict(lab: &Lab) -> Result<()> {
    const TURNS: u64 = 13;
    let (second, _mounted) = lab.mount_again()?;
    let path = lab.path("conflict");
    let here = File::create_new(&path)?;
    let there = second.join(path.strip_prefix(&lab.mount)?);
    let there = File::options().write(true).open(there)?;
    there.write_all_at(b"there", 0)?;
    let recording = Recording::start(lab, "conflict", &["--layer=wait"])?;
    for _ in 0..TURNS {
        here.write_all_at(b"here", 0)?;
        there.write_all_at(b"there", 0)?;
    }
    let report = recording.stop()?.report(&["--layer=wait", "--by=pid,op"])?;
    assert_eq!(report.of_pid(std::process::id(), "lock").count, 2 * TURNS);
    Ok(())
}

fn server_alone(lab: &Lab) -> Result<()> {
    let again = lab.clone();
    lab.ctl(&["umount", text(&lab.mount)])?;
    let restored = Guard::new(move || again.ctl(&["mount", text(&again.mount)]).map(drop));
    let recording = Recording::start_at(&lab.out.join("server-alone.json"), &[])?;
    recording.wait_for_intervals(2)?;
    restored.undo()?;
    let dir = lab.dir("alone")?;
    Workload::new(Task::Mkdirs { dir, count: 19 }).run()?;
    let rows = recording.stop()?.report(&[])?.stats;
    assert_eq!(total(&rows, "lustre.md_stats", "mkdir", "count"), 20);
    Ok(())
}

fn unload(lab: &Lab) -> Result<()> {
    let recording = Recording::start(lab, "unload", &[])?;
    let (second, mounted) = lab.mount_again()?;
    let before = visit(&recording, &second, 13)?;
    mounted.undo()?;
    let (again, mount) = (lab.clone(), lab.mount.clone());
    let restored = Guard::new(move || {
        again.ctl(&["load"])?;
        again.ctl(&["mount", text(&again.mount)]).map(drop)
    });
    lab.ctl(&["umount", text(&mount)])?;
    settle(&recording)?;
    // A kprobe does not hold the module. fentry does, and is detached one function at a time.
    if lab.has(Feature::Fentry) {
        wait_until("fstrace lets go of the module", || {
            Ok(std::fs::read_to_string("/sys/module/lustre/refcnt")?.trim() == "0")
        })?;
    }
    lab.ctl(&["unload"])?;
    wait_until("the module is gone", || {
        Ok(!Path::new("/sys/module/lustre").exists())
    })?;
    settle(&recording)?;
    restored.undo()?;
    recording.wait_until_attached()?;
    let after = visit(&recording, &mount, 17)?;
    let capture = recording.stop()?;
    let report = capture.report(&["--by=pid,op"])?;
    assert_eq!(report.of_pid(before, "statfs").count, 13);
    assert_eq!(report.of_pid(after, "statfs").count, 17);
    let document = capture.document()?;
    assert!(document.has_event("unmounted"));
    let mut statfs = document
        .all("probe")
        .filter(|p| p["function"] == "ll_statfs");
    assert!(statfs.any(|p| p["status"] == "detached"));
    document.totals.check_nothing_lost()
}
