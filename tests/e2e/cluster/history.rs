//! The node's history, and what it tells afterwards.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fstrace_tests::{Capture, Lab, Process, Terminal, Workload, fstrace, wait_until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::server::{Server, captures, readable_by};
use crate::support::{NOBODY, fstrace_as_nobody, json_of, public_dir, text, volume, writers};

const SINCE_LONG_AGO: [&str; 2] = ["--from", "yesterday 10:00"];

fn serve(lab: &Lab, mount: &Path, keep: &Path) -> Result<Server> {
    Server::start(
        lab,
        mount,
        &["--keep", text(keep), "-i1s", "--history-interval=1s"],
    )
}

fn history(keep: &Path) -> PathBuf {
    keep.join("history")
}

fn calls(path: &Path, args: &[&str], job: &str) -> Result<u64> {
    Ok(Capture::at(path).report(args)?.of_job(job, "statfs").count)
}

fn wait_for_calls(keep: &Path, job: &str, count: u64) -> Result<()> {
    wait_until(
        &format!("the history has {count} calls of job {job}"),
        || Ok(calls(&history(keep), &[], job).is_ok_and(|it| it == count)),
    )
}

/// Each brick has 16 threads, and each write holds one for 20 ms. So a crowd slows the victim by
/// queueing, however busy the machine is.
pub fn culprit(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = volume(lab, "crowded", &["--write-behind=off", "--delay-ms=20"])?;
    fs::set_permissions(&mount, public_dir(lab)?.metadata()?.permissions())?;
    let writers = |job, threads, seconds| writers(&mount, job, threads, seconds);
    Process::output(writers("crowd", 96, 1).arg("--create_only=1"))?;
    let keep = public_dir(lab)?.join("keep");
    let server = serve(lab, &mount, &keep)?;
    let victim = Process::spawn(writers("victim", 1, 600).uid(NOBODY))?;
    sleep(Duration::from_secs(7));
    Process::output(&mut writers("crowd", 96, 6))?;
    sleep(Duration::from_secs(5));
    drop(victim);
    server.stop()?;
    let server = serve(lab, &mount, &keep)?;

    let first_cause = |mut fstrace: Command| -> Result<Value> {
        let why = json_of(fstrace.args(["why", "victim", text(&keep)]))?;
        let mut causes = why["causes"].as_array().into_iter().flatten();
        let cause = causes.find(|it| it["kind"] == "interference" || it["kind"] == "slowdown");
        cause
            .cloned()
            .with_context(|| format!("no slowdown: {why:#}"))
    };
    let for_root = first_cause(fstrace())?;
    assert_eq!(for_root["culprit"], "crowd", "{for_root:#}");
    let for_owner = first_cause(fstrace_as_nobody(lab)?)?;
    assert_eq!(for_owner["culprit"], Value::Null);
    ensure!(
        for_owner.to_string().contains("busy with other work"),
        "{for_owner:#}"
    );
    for capture in captures(&keep, "victim.")? {
        let whole = Process::output(Command::new("zcat").arg(capture))?;
        assert!(!whole.contains("crowd\""));
    }
    for file in fs::read_dir(history(&keep))? {
        assert!(!readable_by(&file?.path(), NOBODY)?);
    }
    let report = json_of(
        fstrace()
            .args(["report", text(&keep), "--job=victim"])
            .args(SINCE_LONG_AGO),
    )?;
    let first = &report["findings"][0];
    assert_eq!(
        json!([first["kind"], first["job"], first["culprit"]]),
        json!(["interference", "victim", "crowd"])
    );
    server.stop()
}

pub fn counted_once(lab: &Lab) -> Result<()> {
    let nodes = lab.local_dir("nodes")?;
    let keep = nodes.join("fstrace.node1");
    let server = serve(lab, &lab.mount, &keep)?;
    Workload::statfs(&lab.mount, 37).job("7701").run()?;
    Workload::statfs(&lab.mount, 41).job("7702").run()?;
    Workload::statfs(&lab.mount, 43).uid(NOBODY).run()?;
    wait_for_calls(&keep, "7702", 41)?;
    sleep(Duration::from_secs(2));
    server.stop()?;
    // The history fills in for a capture that has gone.
    captures(&keep, "7702.")?
        .iter()
        .try_for_each(fs::remove_file)?;

    let by_pid = ["--by=job,op,pid"];
    for path in [&nodes, &keep, &history(&keep)] {
        for args in [&[][..], &SINCE_LONG_AGO, &by_pid] {
            assert_eq!(
                [calls(path, args, "7701")?, calls(path, args, "7702")?],
                [37, 41]
            );
        }
    }
    let all = fs::read_dir(&keep)?.flatten().map(|it| it.path());
    let all = Vec::from_iter(all.filter(|it| it.extension().is_none_or(|it| it != "lock")));
    let rows = |more: &str| json_of(fstrace().arg("report").args(&all).args(["--by=op", more]));
    assert_eq!(rows("--job=7701")?["rows"][0]["count"], 37);
    assert_eq!(rows(&format!("--user={NOBODY}"))?["rows"][0]["count"], 43);
    let detailed = Capture::at(&keep).report(&by_pid)?;
    assert!(
        detailed
            .rows
            .iter()
            .any(|row| row.pid.is_some() && row.count == 37)
    );

    let iostat = ["iostat", "1h", text(&nodes), "--job=7701"];
    let rows = json_of(fstrace().args(iostat).args(SINCE_LONG_AGO))?["rows"].take();
    let total = rows
        .as_array()
        .and_then(|rows| rows.iter().find(|it| it["class"] == "total"));
    assert_eq!(total.context("no total")?["count"], 37);
    let diff = json_of(fstrace().args(["diff", text(&keep), "--job=7701", "--from", "1h ago"]))?;
    assert_eq!(
        json!([diff["rows"][0]["before"], diff["rows"][0]["after"]["count"]]),
        json!([null, 37])
    );
    assert_eq!(Capture::at(&keep).why("7702")?.job.as_deref(), Some("7702"));
    let nothing = Capture::at(&keep).report(&["--to", "yesterday 10:00"])?;
    ensure!(
        nothing
            .warnings
            .concat()
            .contains("the history reaches from"),
        "{:?}",
        nothing.warnings
    );

    let terminal = Terminal::open()?;
    terminal.run(&format!(
        "{} top {}",
        fstrace().get_program().display(),
        text(&nodes)
    ))?;
    terminal.wait_for("[end]")?;
    terminal.tmux(&["send-keys", "g", "soon", "Enter"])?;
    terminal.wait_for("Go to: soon_")?;
    terminal.tmux(&["send-keys", "Escape"])?;
    terminal.wait_for("? help")?;
    terminal.tmux(&["send-keys", "g", "yesterday 9:00", "Enter"])?;
    terminal.wait_for("[paused]")?;
    terminal.tmux(&["send-keys", "w", "w", "End"])?;
    terminal.wait_for("7702").map(drop)
}

pub fn crashes_and_a_full_disk(lab: &Lab) -> Result<()> {
    let keep = lab.local_dir("keep")?;
    let _mounted = Lab::tmpfs(&keep, "size=4m")?;
    let flags = ["--keep", text(&keep), "--history-interval=50ms"];
    let kills = 5 * u64::from(lab.scale);
    for turn in 1..=kills {
        let server = Server::start(lab, &lab.mount, &flags)?;
        Workload::statfs(&lab.mount, 7).job("7711").run()?;
        wait_for_calls(&keep, "7711", 7 * turn)?;
        sleep(Duration::from_millis(turn * 37 % 50));
        server.process.signal(Signal::SIGKILL)?;
        server.process.wait()?;
    }

    let server = Server::start(lab, &lab.mount, &flags)?;
    let filler = keep.join("filler");
    let filled = io::copy(&mut io::repeat(1), &mut File::create(&filler)?);
    ensure!(filled.is_err_and(|error| error.kind() == ErrorKind::StorageFull));
    let mut made = 0;
    wait_until("the history cannot be written", || {
        made += 1;
        Workload::statfs(&lab.mount, 3).job("7712").run()?;
        Ok(server
            .process
            .stderr()
            .contains("cannot keep the node's history"))
    })?;
    assert_eq!(calls(&history(&keep), &[], "7711")?, 7 * kills);
    fs::remove_file(filler)?;
    wait_for_calls(&keep, "7712", 3 * made)?;
    server.stop()?;
    let warnings = Capture::at(&history(&keep)).report(&[])?.warnings;
    ensure!(!warnings.concat().contains("damaged"), "{warnings:?}");
    Ok(())
}
