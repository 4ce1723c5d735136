//! How `record` starts and ends, and the file that it writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{Capture, Lab, Process, Recording, Test, Workload, check, fstrace};
use nix::sys::signal::Signal;
use nix::unistd::gethostname;

use crate::sessions::DEFAULT;
use crate::support::{GLUSTER, MS, NOBODY, text};

pub fn tests() -> Vec<Test> {
    let native = [
        Test::new("ends_at_the_duration", duration),
        Test::new("ends_on_sigterm", sigterm),
        Test::new("traces_a_command_and_passes_on_its_status", command),
        Test::new("runs_a_command_as_another_user", as_user),
        Test::new("names_the_file_after_host_and_time", patterns),
        Test::new("compresses_and_still_flushes", compressed),
        Test::new("overwrites_only_with_force", force),
    ];
    let everywhere = [
        Test::during(&DEFAULT, "the_table_shows_jobs", |lab, _| {
            Workload::statfs(&lab.mount, 211).job("7101").run()?;
            check(|seen| {
                let table = seen.capture.text(&["--by", "job,op", "--job", "7101"])?;
                let words = ["7101", "statfs", "211"];
                let has = |line: &str| words.iter().all(|w| line.split(' ').any(|x| x == *w));
                assert!(table.lines().any(has), "{table}");
                Ok(())
            })
        }),
        Test::new("doctor_finds_the_mount", doctor),
        Test::new("the_probes_that_log_count_alike", verbose),
    ];
    let native = native.into_iter().map(|test| test.on(GLUSTER));
    native.chain(everywhere).collect()
}

fn record(path: &Path) -> Command {
    let mut command = fstrace();
    command.args(["record", "-o"]).arg(path);
    command
}

fn duration(lab: &Lab) -> Result<()> {
    let path = lab.local_dir("duration")?.join("run.json");
    let finished = Process::run(record(&path).args(["-d", "2s", "-i", "500ms"]))?.success()?;
    assert_eq!(finished.stdout, "");
    assert_eq!(path.metadata()?.permissions().mode() & 0o777, 0o600);
    let document = Capture::at(&path).document()?;
    assert_eq!(document.header["interval_ns"], 500 * MS);
    let lengths = document.all("interval").map(|i| i["length_ns"].as_u64());
    let length: u64 = lengths.flatten().sum();
    assert!(length >= 2000 * MS, "it covers only {length} ns");
    Ok(())
}

fn sigterm(lab: &Lab) -> Result<()> {
    let recording = Recording::start(lab, "sigterm", &["-i", "1h"])?;
    let pid = Workload::statfs(&lab.mount, 7).run()?.pid;
    let capture = recording.stop_with(Signal::SIGTERM)?;
    let report = capture.report(&["--by", "pid,op"])?;
    assert_eq!(report.of_pid(pid, "statfs").count, 7);
    capture.document()?.totals.check_balance()
}

fn command(lab: &Lab) -> Result<()> {
    let path = lab.local_dir("command")?.join("run.json");
    let script = r#"stat -f "$1" "$1" > /dev/null; cd "$1"; SLURM_JOB_ID=7201 mkdir a b c
                    echo done; exit 42"#;
    let mut command = record(&path);
    command.args(["--", "sh", "-c", script, "sh"]);
    let finished = Process::run(command.arg(lab.dir("command")?))?.exited_with(42)?;
    assert_eq!(finished.stdout, "done\n");
    let report = Capture::at(&path).report(&[])?;
    assert_eq!(report.of_job("7201", "mkdir").count, 3);
    Ok(())
}

fn as_user(lab: &Lab) -> Result<()> {
    let path = lab.local_dir("as")?.join("run.json");
    let script = "id -u; id -G; ls /proc/self/fd";
    let stdout = Process::output(record(&path).args(["--as=nobody", "--", "sh", "-c", script]))?;
    // It has none of root's groups, and none of fstrace's descriptors.
    let inherited = Process::output(Command::new("ls").arg("/proc/self/fd"))?;
    assert_eq!(stdout, format!("{NOBODY}\n{NOBODY}\n{inherited}"));
    Ok(())
}

fn patterns(lab: &Lab) -> Result<()> {
    let dir = lab.local_dir("patterns")?;
    Process::output(record(&dir.join("%h_%t.json")).args(["--", "true"]))?;
    let path = fs::read_dir(dir)?.next().context("no capture")??.path();
    let host = gethostname()?.to_string_lossy().into_owned();
    assert_eq!(Capture::at(&path).document()?.header["host"], host);
    let time = text(&path).rsplit_once(&format!("/{host}_"));
    let (_, time) = time.with_context(|| format!("{path:?} does not name the host"))?;
    assert!(time.starts_with("20") && time.ends_with(".json"), "{time}");
    Ok(())
}

fn compressed(lab: &Lab) -> Result<()> {
    let path = lab.local_dir("compressed")?.join("run.json.gz");
    let recording = Recording::start_at(&path, &["-i", "200ms"])?;
    Recording::warm_up(&lab.mount)?;
    let pid = Workload::statfs(&lab.mount, 29).run()?.pid;
    fstrace_tests::wait_until("the unfinished file has the calls", || {
        let report = Capture::at(&path).report(&["--by", "pid,op"])?;
        Ok(report.of_pid(pid, "statfs").count == 29)
    })?;
    recording.stop()?.document()?.totals.check_balance()
}

fn force(lab: &Lab) -> Result<()> {
    let path = lab.local_dir("force")?.join("run.json");
    Process::output(record(&path).args(["--", "true"]))?;
    let first = fs::read(&path)?;
    let refused = Process::run(record(&path).args(["-d", "1h"]))?.exited_with(1)?;
    assert!(refused.stderr.contains("--force"), "{}", refused.stderr);
    assert_eq!(fs::read(&path)?, first);
    Process::output(record(&path).args(["--force", "--", "true"]))?;
    assert_ne!(fs::read(&path)?, first);
    Capture::at(&path).document().map(drop)
}

fn doctor(lab: &Lab) -> Result<()> {
    let said = Process::output(fstrace().arg("doctor"))?;
    assert!(said.contains(text(&lab.mount)), "{said}");
    assert!(said.contains(lab.layer()), "{said}");
    Ok(())
}

/// `-vv` loads another build of the probes.
fn verbose(lab: &Lab) -> Result<()> {
    let recording = Recording::start(lab, "verbose", &["-vv", "--op=statfs"])?;
    let pid = Workload::statfs(&lab.mount, 59).run()?.pid;
    let report = recording.stop()?.report(&["--by", "pid,op"])?;
    assert_eq!(report.of_pid(pid, "statfs").count, 59);
    Ok(())
}
