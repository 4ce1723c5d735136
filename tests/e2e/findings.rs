//! Real trouble raises its finding, and a healthy node is blamed for nothing.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use fstrace_tests::{Capture, Feature, Lab, Process, Recording, Test, wait_until};

use crate::counts::Jobs;
use crate::lustre::name_jobs;
use crate::support::{CEPH, GLUSTER, LUSTRE, direct, shell, text, volume};

pub fn tests() -> Vec<Test> {
    let brick = |index| {
        let name = format!("slow_brick_{index}");
        Test::new(name, move |lab| slow_brick(lab, index)).on(GLUSTER)
    };
    vec![
        Test::new("none_when_healthy", healthy),
        brick(0),
        brick(1),
        brick(2),
        Test::new("slow_osd", slow_osd).on(CEPH),
        Test::new("slow_ost", slow_ost).on(LUSTRE),
        Test::new("errors", errors).on(CEPH),
        Test::new("lookup_storm", lookup_storm).on(GLUSTER),
        Test::new("small_io", small_io).on(GLUSTER),
        Test::new("cached_calls_make_no_noisy_job", cached_storm)
            .on(GLUSTER)
            .needs(Feature::FullSpeed),
    ]
}

/// Records every layer of one mount, as the machine may hold others.
fn record(lab: &Lab, name: &str, mount: &std::path::Path) -> Result<Recording> {
    let recording = Recording::start(lab, name, &["--layer=all", "--mount", text(mount)])?;
    Recording::warm_up(mount)?;
    Ok(recording)
}

/// The capture has one finding of this kind, which says all of `words`. Gives its target.
fn raised(capture: &Capture, kind: &str, words: &[&str]) -> Result<Option<String>> {
    let report = capture.report(&[])?;
    let found: Vec<_> = report.findings(kind).collect();
    let fits = found.len() == 1 && words.iter().all(|word| found[0].text.contains(word));
    ensure!(
        fits,
        "no single {kind} with {words:?}: {:#?}",
        report.findings
    );
    Ok(found[0].target.clone())
}

fn healthy(lab: &Lab) -> Result<()> {
    let recording = record(lab, "healthy", &lab.mount)?;
    let mut made = 0;
    for _ in 0..3 {
        let jobs = Jobs::run(&lab.mount, "850", false)?;
        made += jobs.total("rename", |_| true).count;
    }
    let report = recording.stop()?.report(&[])?;
    // A capture that had missed the work would have no findings either.
    let traced = report.in_layer(lab.top_layer()).tally("rename", |_| true);
    assert_eq!(traced.count, made);
    // The jobs do little but make small calls, and may rightly be told so.
    let habits = ["small_io", "small_files", "synced_writes", "random_reads"];
    let mut kinds = report.findings.iter().map(|it| it.kind.as_str());
    assert!(
        kinds.all(|it| habits.contains(&it)),
        "{:#?}",
        report.findings
    );
    // How often costly files are read depends on the machine's speed.
    let mut warnings = report.warnings;
    warnings.retain(|warning| !warning.contains("is read only every"));
    assert!(warnings.is_empty(), "{warnings:#?}");
    Ok(())
}

fn slow_brick(lab: &Lab, index: u32) -> Result<()> {
    let (name, brick) = (format!("slow{index}"), index.to_string());
    let (mount, _mounted) = volume(lab, &name, &["--delay-ms", "20", "--brick", &brick])?;
    let recording = record(lab, &format!("slow-brick-{index}"), &mount)?;
    // Each file is closed before the next is written, so no writes are merged.
    for file in 0..23 {
        direct(&mount.join(file.to_string()), 1, 0)
            .job("8511")
            .run()?;
    }
    let target = raised(&recording.stop()?, "slow_target", &["8511"])?.unwrap_or_default();
    let names = [format!("-client-{index}"), format!("/b{index}")];
    assert!(names.iter().any(|name| target.ends_with(name)), "{target}");
    Ok(())
}

fn slow_osd(lab: &Lab) -> Result<()> {
    let recording = record(lab, "slow-osd", &lab.mount)?;
    let delayed = lab.ctl_until(&["delay-osd", "1", "50"], &["delay-osd", "1", "0"])?;
    // Each file lies on one OSD of two.
    for _ in 0..20 {
        direct(&lab.path("osd"), 11, 0).job("8521").run()?;
    }
    delayed.undo()?;
    let target = raised(&recording.stop()?, "slow_target", &["8521"])?;
    assert_eq!(target.as_deref(), Some("osd.1"));
    Ok(())
}

fn slow_ost(lab: &Lab) -> Result<()> {
    let files = [lab.path("ost"), lab.path("ost")];
    for (file, index) in files.iter().zip(["0", "1"]) {
        let args = ["setstripe", "-c", "1", "-i", index, text(file)];
        Process::output(Command::new("lfs").args(args))?;
    }
    let _named = name_jobs("SLURM_JOB_ID", "%e.%u")?;
    let recording = record(lab, "slow-ost", &lab.mount)?;
    let delayed = lab.ctl_until(&["delay-ost", "50"], &["delay-ost", "0"])?;
    for file in &files {
        direct(file, 23, 0).job("8531").run()?;
    }
    delayed.undo()?;
    let target = raised(&recording.stop()?, "slow_target", &["8531"])?;
    assert_eq!(target.as_deref(), Some("lustre-OST0001"));
    Ok(())
}

fn errors(lab: &Lab) -> Result<()> {
    let dir = lab.dir("quota")?;
    shell("setfattr -n ceph.quota.max_files -v 1 .", &dir, "8541")?;
    let recording = Recording::start(lab, "errors", &["--op=mkdir"])?;
    shell("! mkdir $(seq 37)", &dir, "8541")?;
    let capture = recording.stop()?;
    let refused = 37 - fs::read_dir(dir)?.count() as u64;
    let mkdirs = capture.report(&[])?.of_job("8541", "mkdir");
    assert_eq!(mkdirs.errnos.get("EDQUOT"), Some(&refused));
    raised(&capture, "errors", &["8541", "EDQUOT"]).map(drop)
}

fn lookup_storm(lab: &Lab) -> Result<()> {
    let dir = lab.dir("storm")?;
    let recording = Recording::start(lab, "lookup-storm", &[])?;
    shell("for i in $(seq 1009); do [ ! -e $i ]; done", &dir, "8551")?;
    raised(&recording.stop()?, "lookup_storm", &["8551"]).map(drop)
}

fn small_io(lab: &Lab) -> Result<()> {
    let options = ["--write-behind", "off", "--delay-ms", "1"];
    let (mount, _mounted) = volume(lab, "small", &options)?;
    let recording = Recording::start(lab, "small-io", &[])?;
    Recording::warm_up(&mount)?;
    direct(&mount.join("file"), 1009, 0).job("8561").run()?;
    raised(&recording.stop()?, "small_io", &["8561", "write"]).map(drop)
}

/// The daemon answers these itself, so however many they are, they are no load on a server.
fn cached_storm(lab: &Lab) -> Result<()> {
    /// The rate at which a job's calls to the servers make it noisy.
    const NOISY_PER_SECOND: f64 = 2000.0;
    let dir = lab.dir("cached")?;
    // On a busy machine a storm may be too slow to prove anything.
    wait_until("a storm is as fast as a noisy job", || {
        let recording = record(lab, "cached-storm", &lab.mount)?;
        let storm = ": >file; timeout 7 sh -c 'while :; do : <file; done' || [ $? = 124 ]";
        shell(storm, &dir, "8571")?;
        let report = recording.stop()?.report(&["--by=job,op"])?;
        assert_eq!(report.findings("noisy_job").count(), 0);
        let rows = report.in_layer(lab.top_layer()).rows.into_iter();
        let opens = rows.filter(|row| row.is("open") && row.job.as_deref() == Some("8571"));
        let per_second: f64 = opens.map(|row| row.per_second).sum();
        print!("({per_second:.0} opens a second) ");
        Ok(per_second >= NOISY_PER_SECOND)
    })
}
