//! `fstrace serve` by itself.

use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fstrace_tests::{Capture, Lab, Process, Recording, Workload, fstrace, wait_until};
use nix::sys::signal::Signal;

use super::server::{Server, captures, is_closed, only_capture, readable_by};
use crate::support::{daemon_of, suspend, text};

fn of_job(server: &Server, job: &str, calls: u32) -> Result<()> {
    let counted = server.scrape_when("the job's calls are counted", |scrape| {
        scrape.sum("fstrace_job_operations_total", &[("jobid", job)]) >= Some(calls.into())
    });
    counted.map(drop)
}

pub fn several_copies(lab: &Lab) -> Result<()> {
    let start = || Server::start(lab, &lab.mount, &[]);
    let (first, second) = (start()?, start()?);
    let recording = Recording::start(lab, "copies", &["--mount", text(&lab.mount)])?;
    let taken = ["serve", "--listen", &first.address.to_string()];
    let refused = Process::run(fstrace().args(taken))?.exited_with(1)?;
    ensure!(refused.stderr.contains("--listen"), "{}", refused.stderr);

    let calls = |server: &Server, job| -> Result<_> {
        of_job(server, job, 1)?;
        let labels = [("jobid", job)];
        Ok(server
            .scrape()?
            .sum("fstrace_job_operations_total", &labels))
    };
    Workload::statfs(&lab.mount, 37).job("1").run()?;
    of_job(&first, "1", 37)?;
    of_job(&second, "1", 37)?;
    assert_eq!(calls(&first, "1")?, calls(&second, "1")?);
    first.stop()?;
    Workload::statfs(&lab.mount, 41).job("2").run()?;
    of_job(&second, "2", 41)?;
    assert_eq!(calls(&second, "2")?, Some(41.0));
    second.process.signal(Signal::SIGKILL)?;
    second.process.wait()?;
    Workload::statfs(&lab.mount, 43).job("3").run()?;
    let report = recording.stop()?.report(&[])?;
    let counts = ["1", "2", "3"].map(|job| report.of_job(job, "statfs").count);
    assert_eq!(counts, [37, 41, 43]);
    Ok(())
}

pub fn captures_by_job(lab: &Lab) -> Result<()> {
    const OWNER: u32 = 61001;
    const IMPOSTOR: u32 = 61002;
    let keep = lab.local_dir("keep")?;
    let server = Server::start(lab, &lab.mount, &["--keep", text(&keep), "-i", "1s"])?;
    let work = |job, uid, calls| Workload::statfs(&lab.mount, calls).job(job).uid(uid).run();
    // This job outlives its use of the file system.
    let mut sleep = Command::new("sleep");
    let computing = Process::spawn(sleep.arg("600").env("SLURM_JOB_ID", "7402").uid(OWNER))?;
    work("7402", OWNER, 17)?;
    work("7401", OWNER, 11)?;
    work("7401", IMPOSTOR, 13)?;
    work("../-odd \"id\"", OWNER, 7)?;
    let closed = |start| -> Result<_> {
        Ok(captures(&keep, start)?
            .iter()
            .filter(|it| is_closed(it))
            .count())
    };
    wait_until("the ended jobs' captures are closed", || {
        Ok(closed("")? == 3)
    })?;
    assert_eq!(closed("7402.")?, 0);
    work("7402", OWNER, 2)?;
    drop(computing);
    wait_until("the last one is closed", || Ok(closed("")? == 4))?;
    server.stop()?;

    let mut found = Vec::new();
    for path in captures(&keep, "")? {
        let owner = path.metadata()?.uid();
        let readers = [OWNER, IMPOSTOR].map(|uid| (uid, readable_by(&path, uid)));
        for (uid, can_read) in readers {
            assert_eq!(can_read?, uid == owner);
        }
        let report = Capture::at(&path).report(&["--by=job,op"])?;
        let [row] = &report.rows[..] else {
            panic!("{} holds {:#?}", path.display(), report.rows);
        };
        found.push((row.job.clone().context("no job")?, owner, row.count));
    }
    found.sort();
    let expected = [
        ("../-odd \"id\"", OWNER, 7),
        ("7401", OWNER, 11),
        ("7401", IMPOSTOR, 13),
        ("7402", OWNER, 19),
    ];
    assert_eq!(
        found,
        expected.map(|(job, uid, calls)| (job.to_owned(), uid, calls))
    );
    Ok(())
}

pub fn restart(lab: &Lab) -> Result<()> {
    let keep = lab.local_dir("keep")?;
    let start = |interval| Server::start(lab, &lab.mount, &["--keep", text(&keep), "-i", interval]);
    let kept = |path: &Path| -> Result<_> {
        Ok(Capture::at(path)
            .report(&[])?
            .of_job("7501", "statfs")
            .count)
    };
    let killed = start("1s")?;
    let second = ["serve", "--listen=0", "--keep", text(&keep)];
    let refused = Process::run(fstrace().args(second))?.exited_with(1)?;
    ensure!(
        refused.stderr.contains("another fstrace"),
        "{}",
        refused.stderr
    );
    Workload::statfs(&lab.mount, 23).job("7501").run()?;
    wait_until("an interval is closed", || {
        Ok(only_capture(&keep, "7501.")
            .and_then(|it| kept(&it))
            .is_ok_and(|it| it == 23))
    })?;
    killed.process.signal(Signal::SIGKILL)?;
    killed.process.wait()?;

    let stopped = start("1d")?;
    Workload::statfs(&lab.mount, 29).job("7501").run()?;
    Workload::statfs(&lab.mount, 1).job("7502").run()?;
    stopped.stop()?;
    assert_eq!(kept(&keep)?, 23 + 29);

    // What an owner adds to a capture takes no room from the others.
    let inflated = only_capture(&keep, "7502.")?;
    File::options()
        .write(true)
        .open(inflated)?
        .set_len(2 << 30)?;
    start("1d")?.stop()?;
    assert_eq!(captures(&keep, "7501.")?.len(), 2);
    Ok(())
}

/// The service starts while the file system of its captures hangs.
pub fn hung_folder(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = lab.mount_again()?;
    let keep = mount.join(format!("keep-{}", std::process::id()));
    let hung = suspend(daemon_of(&mount)?)?;
    let server = Server::start(lab, &lab.mount, &["--keep", text(&keep), "-i", "1s"])?;
    Workload::statfs(&lab.mount, 31).job("7551").run()?;
    server.scrape_when("the calls are counted", |scrape| {
        scrape.sum("fstrace_job_operations_total", &[("jobid", "7551")]) == Some(31.0)
    })?;
    hung.undo()?;
    server.stop()?;
    let report = Capture::at(&only_capture(&keep, "7551.")?).report(&[])?;
    assert_eq!(report.of_job("7551", "statfs").count, 31);
    Ok(())
}

pub fn idle_clients(lab: &Lab) -> Result<()> {
    let server = Server::start(lab, &lab.mount, &[])?;
    assert!(server.address.ip().is_loopback());
    let before = server.descriptors()?.len();
    let mut clients = Vec::new();
    for index in 0..400 {
        let mut client = TcpStream::connect(server.address)?;
        let words = [
            "",
            "GET /metr",
            "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n",
            "\0\0\r\n\r\n",
        ];
        client.write_all(words[index % words.len()].as_bytes())?;
        clients.push(client);
    }
    assert_eq!(server.scrape()?.sum("fstrace_build_info", &[]), Some(1.0));
    let during = server.descriptors()?.len();
    ensure!(during < before + 80, "{before} descriptors became {during}");
    server.stop()
}

/// The captures' own folder hangs too.
pub fn outage(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = lab.mount_again()?;
    let keep = mount.join(format!("keep-{}", std::process::id()));
    let server = Server::start(lab, &mount, &["--keep", text(&keep), "-i", "1s"])?;
    let mut work = Workload::statfs(&mount, 1).job("7601").prepare()?;
    // With the bricks stopped the daemon still takes requests, and so they are seen.
    let [stop, resume] =
        ["STOP", "CONT"].map(|it| format!("kill -{it} $(cat /run/gluster/vols/tv/*.pid)"));
    let stalled = lab.ctl_until(
        &["on-servers", "sh", "-c", &stop],
        &["on-servers", "sh", "-c", &resume],
    )?;
    work.go()?;
    let layer = ("layer", lab.top_layer());
    let job = [("jobid", "7601"), layer];
    let scrape = server.scrape_when("the call has been blocked for 3 s", |scrape| {
        scrape.sum("fstrace_job_blocked_oldest_age_seconds", &job) > Some(3.0)
    })?;
    assert_eq!(
        scrape.sum("fstrace_job_blocked_operations", &job),
        Some(1.0)
    );
    let statfs = [("operation", "statfs"), layer];
    assert_eq!(scrape.sum("fstrace_blocked_operations", &statfs), Some(1.0));
    stalled.undo()?;
    work.finish()?;
    server.scrape_when("nothing is blocked", |scrape| {
        scrape.sum("fstrace_blocked_operations", &[]) == Some(0.0)
    })?;
    server.stop()?;
    let report = Capture::at(&only_capture(&keep, "7601.")?).report(&[])?;
    let row = report.rows.iter().find(|row| row.is("statfs"));
    assert!(row.is_some_and(|row| row.count == 1 && row.max_ns > 3_000_000_000));
    Ok(())
}
