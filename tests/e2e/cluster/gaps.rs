//! A job's capture holds all of its calls, or says how many it lacks.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use fstrace_tests::{Capture, Guard, Lab, Process, Recording, Report, Task, Workload, wait_until};

use super::server::{Server, captures, is_closed, only_capture};
use crate::support::text;

/// A service and the folder of its captures.
struct Keeping {
    server: Server,
    folder: PathBuf,
}

impl Keeping {
    fn start(lab: &Lab, tmpfs_options: &str) -> Result<(Self, Guard)> {
        let folder = lab.local_dir("keep")?;
        let mounted = Lab::tmpfs(&folder, tmpfs_options)?;
        Ok((Self::within(lab, folder)?, mounted))
    }

    fn within(lab: &Lab, folder: PathBuf) -> Result<Self> {
        let server = Server::start(lab, &lab.mount, &["--keep", text(&folder), "-i", "1s"])?;
        Ok(Self { server, folder })
    }

    fn wait_for_calls(&self, job: &str, op: &str, count: u64) -> Result<()> {
        wait_until(&format!("job {job} has {count} of {op}"), || {
            Ok(report(&self.folder, job).is_ok_and(|it| it.of_job(job, op).count == count))
        })
    }

    /// Leaves no byte free, and has `job` make directories until its file can grow no further.
    /// Gives the filler and the number of directories.
    fn fill(&self, lab: &Lab, job: &str) -> Result<(PathBuf, u64)> {
        let filler = self.folder.join("filler");
        let filled = io::copy(&mut io::repeat(0), &mut File::create(&filler)?);
        ensure!(filled.is_err_and(|error| error.kind() == ErrorKind::StorageFull));
        let mut count = 0;
        wait_until("a write has failed", || {
            count += mkdirs(lab, job, 3)?;
            Ok(self.server.process.stderr().contains("No space left"))
        })?;
        Ok((filler, count))
    }
}

fn report(folder: &Path, job: &str) -> Result<Report> {
    let files = captures(folder, &format!("{job}."))?;
    ensure!(!files.is_empty(), "job {job} has no capture");
    let mut args = Vec::from_iter(files[1..].iter().map(|file| text(file)));
    args.push("--by=job,op");
    Capture::at(&files[0]).report(&args)
}

fn calls(report: &Report) -> u64 {
    report.rows.iter().map(|row| row.count).sum()
}

fn mkdirs(lab: &Lab, job: &str, count: u32) -> Result<u64> {
    let dir = lab.dir("mkdirs")?;
    Workload::new(Task::Mkdirs { dir, count }).job(job).run()?;
    Ok(count.into())
}

/// Keeps the job on the node between its workloads.
fn computing(job: &str) -> Result<Process> {
    Process::spawn(Command::new("sleep").arg("600").env("SLURM_JOB_ID", job))
}

pub fn full_disk(lab: &Lab) -> Result<()> {
    let (keeping, _mounted) = Keeping::start(lab, "size=1m")?;
    let _job = computing("7701")?;
    let before = mkdirs(lab, "7701", 101)?;
    keeping.wait_for_calls("7701", "mkdir", before)?;
    let (filler, until_full) = keeping.fill(lab, "7701")?;
    let during = mkdirs(lab, "7701", 53)?;
    // This job has no file yet.
    mkdirs(lab, "7702", 37)?;
    keeping
        .server
        .scrape_when("both jobs are counted", |scrape| {
            scrape.sum("fstrace_job_operations_total", &[("jobid", "7702")]) >= Some(37.0)
        })?;
    fs::remove_file(filler)?;
    let after = mkdirs(lab, "7701", 29)?;
    keeping.wait_for_calls("7702", "mkdir", 37)?;
    let scrape = keeping.server.scrape()?;
    assert_eq!(
        scrape.sum("fstrace_keep_dropped_operations_total", &[]),
        Some(0.0)
    );
    keeping.server.stop()?;
    let report = report(&keeping.folder, "7701")?;
    assert_eq!(
        report.of_job("7701", "mkdir").count,
        before + until_full + during + after
    );
    assert_eq!(report.lost["total"], 0);
    Ok(())
}

pub fn stop_on_a_full_disk(lab: &Lab) -> Result<()> {
    let (keeping, _mounted) = Keeping::start(lab, "size=1m")?;
    let whole = Recording::start(lab, "whole", &["--mount", text(&lab.mount)])?;
    let _job = computing("7711")?;
    keeping.wait_for_calls("7711", "mkdir", mkdirs(lab, "7711", 101)?)?;
    keeping.fill(lab, "7711")?;
    mkdirs(lab, "7711", 53)?;
    keeping.server.stop()?;
    let made = calls(&whole.stop()?.report(&["--job=7711"])?);

    let file = only_capture(&keeping.folder, "7711.")?;
    let report = report(&keeping.folder, "7711")?;
    let lost = report.lost["not_written"].as_u64().unwrap_or(0);
    ensure!(lost >= 53 && is_closed(&file), "{report:?}");
    assert_eq!(calls(&report) + lost, made);
    let table = Capture::at(&file).text(&[])?;
    ensure!(table.contains("calls of the captured jobs"), "{table}");
    Ok(())
}

pub fn deleted_while_open(lab: &Lab) -> Result<()> {
    let (local, _mounted) = Keeping::start(lab, "size=1m")?;
    delete_while_open(lab, local)?;
    // A network file system caches sizes, and may keep a removed file that is open.
    delete_while_open(lab, Keeping::within(lab, lab.dir("keep")?)?)
}

fn delete_while_open(lab: &Lab, keeping: Keeping) -> Result<()> {
    let _job = computing("7721")?;
    let statfs = |count| Workload::statfs(&lab.mount, count).job("7721").run();
    statfs(31)?;
    keeping.wait_for_calls("7721", "statfs", 31)?;
    fs::remove_file(only_capture(&keeping.folder, "7721.")?)?;
    wait_until("the job has a new file", || {
        Ok(report(&keeping.folder, "7721").is_ok())
    })?;
    statfs(43)?;
    keeping.server.stop()?;
    let report = report(&keeping.folder, "7721")?;
    ensure!(is_closed(&only_capture(&keeping.folder, "7721.")?));
    assert_eq!(calls(&report), 43);
    assert_eq!(report.lost["missing_file"], 31);
    Ok(())
}

/// The disk holds far less than the default `--max-size`: 32 pages, or 24 files.
pub fn small_disk(lab: &Lab) -> Result<()> {
    for options in ["size=128k", "size=16m,nr_inodes=26"] {
        let folder = lab.local_dir("keep")?;
        let _mounted = Lab::tmpfs(&folder, options)?;
        for first in [7800, 7820, 7840] {
            let server = Server::start(lab, &lab.mount, &["--keep", text(&folder), "-i", "1s"])?;
            for job in first..first + 20 {
                Workload::statfs(&lab.mount, 7)
                    .job(&job.to_string())
                    .run()?;
            }
            server.stop()?;
        }
        for job in 7840..7860 {
            assert_eq!(calls(&report(&folder, &job.to_string())?), 7, "{options}");
        }
        assert_eq!(
            captures(&folder, "780")?,
            Vec::<PathBuf>::new(),
            "{options}"
        );
        if options == "size=128k" {
            fs::write(folder.join("another program's"), [0; 4096])?;
        }
    }
    Ok(())
}

/// Another program keeps the disk full, so the captures have only the room that they hold.
pub fn disk_stays_full(lab: &Lab) -> Result<()> {
    let (keeping, _mounted) = Keeping::start(lab, "size=1m")?;
    for job in ["7731", "7732"] {
        Workload::statfs(&lab.mount, 7).job(job).run()?;
        keeping.wait_for_calls(job, "statfs", 7)?;
        let file = only_capture(&keeping.folder, job)?;
        wait_until("it is closed", || Ok(is_closed(&file)))?;
    }
    let _ = io::copy(
        &mut io::repeat(0),
        &mut File::create(keeping.folder.join("filler"))?,
    );
    Workload::statfs(&lab.mount, 11).job("7733").run()?;
    keeping.server.scrape_when("the calls wait", |scrape| {
        scrape.sum("fstrace_keep_waiting_operations", &[]) > Some(0.0)
    })?;
    assert_eq!(captures(&keeping.folder, "7731.")?.len(), 1);
    keeping.wait_for_calls("7733", "statfs", 11)?;
    assert_eq!(captures(&keeping.folder, "7731.")?.len(), 0);
    assert_eq!(calls(&report(&keeping.folder, "7732")?), 7);
    keeping.server.stop()
}

/// Every call is slow, and far more end in a second than are listed.
pub fn unlisted_slow_calls(lab: &Lab) -> Result<()> {
    const JOBS: [(&str, u32); 2] = [("7741", 3767), ("7742", 2903)];
    let folder = lab.local_dir("keep")?;
    let server = Server::start(lab, &lab.mount, &["--keep", text(&folder), "--slow=1us"])?;
    let whole = Recording::start(lab, "flood", &["--mount", text(&lab.mount), "--slow=1us"])?;
    let started = JOBS.map(|(job, count)| Workload::statfs(&lab.mount, count).job(job).start());
    for job in started {
        job?.finish()?;
    }
    server.stop()?;
    let whole = whole.stop()?;
    for (job, count) in JOBS {
        for report in [report(&folder, job)?, whole.report(&["--job", job])?] {
            let unlisted = u64::from(count) - report.slow.len() as u64;
            ensure!(unlisted > 0, "all {count} are listed");
            assert_eq!(report.other["slow_omitted"], unlisted, "{job}");
            assert_eq!(report.other["slow_omitted_at_least"], unlisted, "{job}");
        }
    }
    Ok(())
}
