//! `top` in a real terminal, and `iostat` beside fio.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{Fs, Guard, Lab, Process, Recording, Terminal, Test, fstrace, wait_until};
use nix::sys::signal::Signal;
use serde_json::Value;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("top_drills_down_and_quits", top_drills_down).on(&[Fs::Gluster]),
        Test::new("top_ranks_the_jobs_of_an_mdt", top_on_an_mdt)
            .on(&[Fs::Lustre])
            .beside_the_servers(),
        Test::new("iostat_agrees_with_fio", iostat_agrees).on(&[Fs::Gluster, Fs::Ceph]),
        Test::new("iostat_counts_and_ends_with_its_pipe", iostat_in_a_pipe).on(&[Fs::Gluster]),
        Test::new("record_shows_progress_on_a_terminal_only", record_progress).on(&[Fs::Gluster]),
    ]
}

/// Runs `script` in `dir` as a job, until it is dropped.
fn job(id: &str, dir: &Path, script: &str) -> Result<Process> {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("while :; do {script}; done")]);
    Process::spawn(command.current_dir(dir).env("SLURM_JOB_ID", id))
}

fn first_row(screen: &str) -> &str {
    screen.lines().nth(4).unwrap_or_default()
}

fn top_drills_down(lab: &Lab) -> Result<()> {
    let terminal = Terminal::open()?;
    terminal.run(&format!("$FSTRACE top --mount {}", lab.mount.display()))?;
    terminal.wait_for("Traced: gluster")?;
    let _job = job("7701", &lab.dir("top")?, "echo text >file; sleep 0.1")?;
    terminal.press("w")?;
    let screen = terminal.wait_until("the job", |it| first_row(it).starts_with("7701 "))?;
    assert!(
        screen.contains("[live]") && screen.contains("Lost: "),
        "{screen}"
    );
    terminal.press("Enter")?;
    terminal.wait_until("its shell", |it| {
        it.contains("Jobs > 7701") && first_row(it).contains(" sh ")
    })?;
    terminal.press("Enter")?;
    terminal.wait_for("\nwrite ")?;
    terminal.tmux(&["send-keys", "/write", "Enter", "Enter"])?;
    terminal.wait_until("a histogram", |it| {
        it.contains(" sh > write: ") && it.contains('█')
    })?;
    terminal.press("q")?;
    terminal.wait_until_restored().map(drop)
}

fn top_on_an_mdt(lab: &Lab) -> Result<()> {
    let terminal = Terminal::open()?;
    let lctl = |args: &[&str]| Process::output(Command::new("lctl").args(args));
    let before = lctl(&["get_param", "jobid_var"])?;
    let _restored = Guard::new(move || lctl(&["set_param", before.trim()]).map(drop));
    lctl(&["set_param", "jobid_var=SLURM_JOB_ID"])?;
    let dir = lab.dir("top")?;
    let _busy = job("7702", &dir, "mkdir a b c d e f g h; rmdir a b c d e f g h")?;
    let _calm = job("7703", &dir, "mkdir z; rmdir z; sleep 1")?;
    terminal.run("$FSTRACE top --probes none --stats-interval 3s")?;
    let ranks = |screen: &str| {
        let first = first_row(screen);
        first.starts_with("7702") && first.contains("dir ") && screen.contains("\n7703")
    };
    let screen = terminal.wait_until("the busier job first", ranks)?;
    assert!(
        screen.contains("Jobs in job_stats") && screen.contains("Not traced: "),
        "{screen}"
    );
    terminal.press("t")?;
    terminal.wait_until("the MDT", |it| {
        first_row(it).starts_with("7702") && first_row(it).contains("MDT0000")
    })?;
    terminal.press("q")?;
    terminal.wait_until_restored().map(drop)
}

fn iostat(lab: &Lab) -> Command {
    let mut command = fstrace();
    command.args(["iostat", "--mount"]).arg(&lab.mount);
    command
}

/// Compares the rates over the intervals that lie within fio's run, by fio's log of each request.
fn iostat_agrees(lab: &Lab) -> Result<()> {
    let (file, logs) = (lab.path("fio"), lab.local_dir("fio")?);
    let mut iostat = Process::spawn(iostat(lab).args(["1", "--format", "json"]))?;
    iostat.wait_for_line("tracing")?;
    Recording::warm_up(&lab.mount)?;
    for (class, pattern) in [("write", "--rw=write"), ("read", "--rw=read")] {
        let mut fio = Command::new("fio");
        fio.args([
            "--name=load",
            pattern,
            "--bs=64k",
            "--size=1m",
            "--direct=1",
            "--rate_iops=100",
        ]);
        fio.args([
            "--time_based",
            "--runtime=8",
            "--fallocate=none",
            "--clocksource=gettimeofday",
        ]);
        fio.args(["--thread", "--write_lat_log=fio", "--log_unix_epoch=1"]);
        Process::output(fio.arg("--filename").arg(&file).current_dir(&logs))?;
        let log = fs::read_to_string(logs.join("fio_lat.1.log"))?;
        let end_ns = |line: &str| {
            Ok(line
                .split(',')
                .next()
                .context(line.to_owned())?
                .parse::<f64>()?
                * 1e6)
        };
        let ends: Vec<f64> = log.lines().map(end_ns).collect::<Result<_>>()?;
        let run = *ends.first().context("fio logged nothing")?..=ends[ends.len() - 1];

        let mut reports = Vec::new();
        wait_until("iostat is past fio's end", || {
            reports = iostat
                .stdout()
                .lines()
                .map(|line| Report::read(line, class))
                .collect::<Result<_>>()?;
            Ok(reports
                .last()
                .is_some_and(|last: &Report| last.end_ns > *run.end()))
        })?;
        reports.retain(|it| run.contains(&it.start_ns) && run.contains(&it.end_ns));
        assert!(
            reports.len() >= 3,
            "fio ran for only {} whole intervals",
            reports.len()
        );
        let (from, to) = (reports[0].start_ns, reports[reports.len() - 1].end_ns);
        let requests = ends.iter().filter(|end| (from..to).contains(end)).count();
        let theirs = requests as f64 * 65536.0 * 1e9 / (to - from);
        let weighed = reports
            .iter()
            .map(|it| it.bytes_per_second * (it.end_ns - it.start_ns));
        let ours = weighed.sum::<f64>() / (to - from);
        print!("({class}: iostat {ours:.0} B/s, fio {theirs:.0} B/s) ");
        assert!((ours / theirs - 1.0).abs() < 0.05);
    }
    iostat.signal(Signal::SIGINT)?;
    iostat.wait()?.success().map(drop)
}

/// One class in one line of `iostat --format json`.
struct Report {
    start_ns: f64,
    end_ns: f64,
    bytes_per_second: f64,
}

impl Report {
    fn read(line: &str, class: &str) -> Result<Self> {
        let report: Value = serde_json::from_str(line)?;
        let mut rows = report["rows"].as_array().into_iter().flatten();
        let row = rows
            .find(|row| row["class"] == class)
            .context(line.to_owned())?;
        let number = |value: &Value| value.as_f64().context(line.to_owned());
        let start_ns = number(&report["start_ns"])?;
        Ok(Self {
            start_ns,
            end_ns: start_ns + number(&report["length_ns"])?,
            bytes_per_second: number(&row["bytes_per_second"])?,
        })
    }
}

fn iostat_in_a_pipe(lab: &Lab) -> Result<()> {
    let text = Process::output(iostat(lab).args(["100ms", "3", "-m", "-t"]))?;
    assert_eq!(text.matches(" MB/s ").count(), 3, "{text}");
    assert!(!text.contains('\x1b'));

    let script = r#"set -o pipefail; "$0" iostat 100ms --mount "$1" | head -1"#;
    let mut shell = Command::new("bash");
    shell
        .args(["-c", script])
        .arg(fstrace().get_program())
        .arg(&lab.mount);
    let ended = Process::run(&mut shell)?.success()?;
    assert!(
        ended.stdout.contains("(gluster, layer "),
        "{}",
        ended.stdout
    );
    assert!(
        !ended.stderr.to_lowercase().contains("pipe"),
        "{}",
        ended.stderr
    );
    Ok(())
}

fn record_progress(lab: &Lab) -> Result<()> {
    let dir = lab.local_dir("progress")?;
    let terminal = Terminal::open()?;
    terminal.run(&format!(
        "$FSTRACE record -d 5s -o {}/a.json",
        dir.display()
    ))?;
    terminal.wait_until("a bar", |it| {
        it.contains("recording [=") && it.contains(" on the node")
    })?;
    assert!(!terminal.wait_until_restored()?.contains("recording"));

    let piped = Process::run(
        fstrace()
            .args(["record", "-d", "1s", "-o"])
            .arg(dir.join("b.json")),
    )?;
    let stderr = piped.success()?.stderr;
    assert!(
        !stderr.contains(['\r', '\x1b']) && !stderr.contains("recording"),
        "{stderr}"
    );
    Ok(())
}
