//! A filter picks the same calls whether `record` or `report` applies it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use fstrace_tests::{
    Capture, Guard, Lab, Prepared, Process, Recording, Report, Task, Test, Workload, act, check,
    fstrace,
};

use crate::sessions::DEFAULT;
use crate::support::{GLUSTER, IN_KERNEL, NOBODY, daemon_of, own_gluster, suspend, text};

/// Processes that each differ from the first in one respect.
struct Cast {
    second_mount: PathBuf,
    _mounted: Guard,
    workloads: Vec<(&'static str, Prepared)>,
}

const EVERYONE: [&str; 5] = ["plain", "job", "user", "mount", "op"];

impl Cast {
    fn prepare(lab: &Lab) -> Result<Self> {
        let (second_mount, _mounted) = lab.mount_again()?;
        let statfs = || Workload::statfs(&lab.mount, 3);
        let mkdirs = Task::Mkdirs {
            dir: lab.dir("filters")?,
            count: 3,
        };
        let workloads = [
            statfs().job("7001"),
            statfs().job("7002"),
            statfs().job("7001").uid(NOBODY),
            Workload::statfs(&second_mount, 3).job("7001"),
            Workload::new(mkdirs).job("7001"),
        ];
        let prepared = workloads.into_iter().map(Workload::prepare);
        let prepared = prepared.collect::<Result<Vec<_>>>()?;
        Ok(Self {
            second_mount,
            _mounted,
            workloads: EVERYONE.into_iter().zip(prepared).collect(),
        })
    }

    /// Each filter, and whose calls pass it.
    fn filters(&self, lab: &Lab) -> Vec<(String, Vec<&'static str>)> {
        let (plain, mount) = (self.workloads[0].1.pid(), text(&self.second_mount));
        vec![
            (format!("--pid={plain}"), vec!["plain"]),
            ("--job=7002".into(), vec!["job"]),
            ("--user=nobody".into(), vec!["user"]),
            (format!("--user={NOBODY}"), vec!["user"]),
            (format!("--mount={mount}"), vec!["mount"]),
            (format!("--mount={mount}/some/folder"), vec!["mount"]),
            ("--op=mkdir".into(), vec!["op"]),
            (format!("--fs={}", lab.fs.name()), EVERYONE.into()),
            (format!("--layer={}", lab.top_layer()), EVERYONE.into()),
        ]
    }

    fn perform(&mut self) -> Result<Pids> {
        Recording::warm_up(&self.second_mount)?;
        let finish = |(name, workload): (_, Prepared)| Ok((name, workload.finish()?.pid));
        let pids = self.workloads.drain(..).map(finish);
        Ok(Pids(pids.collect::<Result<_>>()?))
    }
}

struct Pids(Vec<(&'static str, u32)>);

impl Pids {
    /// Whose three calls are in the report. Nobody may have only some of them there.
    fn found(&self, report: &Report, layer: &str) -> Vec<&'static str> {
        let report = report.in_layer(layer);
        let calls = |pid| report.of_pid(pid, "statfs").count + report.of_pid(pid, "mkdir").count;
        let present = self.0.iter().filter(|(_, pid)| calls(*pid) > 0);
        let whole = present.inspect(|(name, pid)| assert_eq!(calls(*pid), 3, "{name}"));
        whole.map(|(name, _)| *name).collect()
    }
}

fn by_pid(capture: &Capture, filters: &[&str]) -> Result<Report> {
    capture.report(&[&["--by=pid,op"], filters].concat())
}

pub fn tests() -> Vec<Test> {
    vec![
        Test::before(&DEFAULT, "in_report", |lab| {
            let mut cast = Cast::prepare(lab)?;
            let (filters, layer) = (cast.filters(lab), lab.top_layer());
            act(move |_, _| {
                let pids = cast.perform()?;
                check(move |seen| {
                    drop(cast);
                    for (filter, expected) in filters {
                        let report = by_pid(&seen.capture, &[&filter])?;
                        assert_eq!(pids.found(&report, layer), expected, "{filter}");
                    }
                    Ok(())
                })
            })
        }),
        Test::new("each_in_record", each_in_record).on(GLUSTER),
        Test::new("together_in_record", together_in_record).on(IN_KERNEL),
        Test::new("a_folder_selects_its_mount_while_it_hangs", hung).on(GLUSTER),
        Test::new("record_names_the_values_that_matched_no_call", unmatched).on(GLUSTER),
    ]
}

fn each_in_record(lab: &Lab) -> Result<()> {
    let mut cast = Cast::prepare(lab)?;
    let mut recordings = Vec::new();
    for (index, (filter, expected)) in cast.filters(lab).into_iter().enumerate() {
        let recording = Recording::start(lab, &format!("filter-{index}"), &[&filter])?;
        recordings.push((recording, filter, expected));
    }
    let pids = cast.perform()?;
    for (recording, filter, expected) in recordings {
        let report = by_pid(&recording.stop()?, &[])?;
        assert_eq!(pids.found(&report, lab.top_layer()), expected, "{filter}");
    }
    Ok(())
}

/// One recording, as each costs a guest seconds.
fn together_in_record(lab: &Lab) -> Result<()> {
    let mut cast = Cast::prepare(lab)?;
    let mount = format!("--mount={}", lab.mount.display());
    let filters = ["--job=7001", "--user=root", "--op=statfs", &mount];
    let recording = Recording::start(lab, "filters", &filters)?;
    let pids = cast.perform()?;
    let report = by_pid(&recording.stop()?, &[])?;
    assert_eq!(pids.found(&report, lab.top_layer()), ["plain"]);
    let ops: BTreeSet<_> = report.rows.iter().map(|row| row.op.as_deref()).collect();
    assert_eq!(ops, [Some("statfs")].into());
    Ok(())
}

fn hung(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = own_gluster(lab)?;
    let dir = lab.local_dir("links")?;
    std::os::unix::fs::symlink(mount.join("project"), dir.join("scratch"))?;
    let mut workload = Workload::statfs(&mount, 1).prepare()?;
    let _stopped = suspend(daemon_of(&mount)?)?;
    workload.go()?;
    workload.wait_until_blocked(libc::SYS_statfs, 1)?;
    let run = |args: &[&str], folder: &str| {
        let mut command = fstrace();
        command.args(args).args(["--mount", folder]);
        Process::run(command.current_dir(&dir))?.success()
    };
    let (pid, other) = (workload.pid().to_string(), text(&lab.mount));

    let listed = run(&["blocked"], "scratch/run/7")?.stdout;
    assert!(listed.contains(&pid), "{listed}");
    let elsewhere = run(&["blocked"], other)?;
    assert!(!elsewhere.stdout.contains(&pid), "{elsewhere:?}");
    assert!(
        elsewhere.stderr.contains("filters leave out"),
        "{elsewhere:?}"
    );

    let doctor = run(&["doctor"], "./scratch/run")?.stdout;
    assert!(doctor.contains(text(&mount)), "{doctor}");
    assert!(
        !doctor.contains(other) && !doctor.contains("lustre"),
        "{doctor}"
    );

    let said = run(&["record", "-d", "100ms", "-o", "run.json"], "scratch")?.stderr;
    let expected = format!("tracing {} (gluster)", mount.display());
    assert!(said.lines().any(|line| line == expected), "{said}");
    Ok(())
}

fn unmatched(lab: &Lab) -> Result<()> {
    let recording = Recording::start(lab, "unmatched", &["--job=7003,7030"])?;
    Workload::statfs(&lab.mount, 3).job("7003").run()?;
    recording.process.signal(nix::sys::signal::Signal::SIGINT)?;
    let said = recording.process.wait()?.success()?.stderr;
    assert!(said.contains("no call matches --job=7030\n"), "{said}");
    Ok(())
}
