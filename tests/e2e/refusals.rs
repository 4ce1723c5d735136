//! What cannot work is refused at once, with the cause and the remedy.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fstrace_tests::{
    Capture, Feature, Lab, Process, Recording, Task, Test, Workload, fstrace, wait_until,
};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::counters::total;
use crate::support::{CEPH, GLUSTER, LUSTRE, fstrace_as_nobody, public_dir, text};

pub fn tests() -> Vec<Test> {
    let native = [
        Test::new("not_root", not_root),
        Test::new("a_capability_is_missing", no_capability),
        Test::new("no_btf", no_btf),
        Test::new("nothing_to_trace", nothing_to_trace),
        Test::new("a_filter_that_can_match_nothing", matches_nothing),
        Test::new("an_unwritable_output", unwritable),
        Test::new("a_wrong_call", wrong_call),
        Test::new("a_command_that_cannot_start", no_command),
        Test::new("a_file_that_is_no_capture", no_capture),
        Test::new("a_newer_format", newer_format),
    ];
    native.map(|test| test.on(GLUSTER)).into()
}

pub fn last_of_all() -> Vec<Test> {
    vec![
        Test::new("lockdown", lockdown)
            .on(CEPH)
            .needs(Feature::Lockdown),
        Test::new("lockdown_of_lustres_stats", lustre_locked_down)
            .on(LUSTRE)
            .beside_the_servers(),
    ]
}

fn mentions(said: &str, words: &[&str]) -> Result<()> {
    let all = words.iter().all(|word| said.contains(word));
    ensure!(all, "it should mention {words:?}, but says:\n{said}");
    Ok(())
}

/// It fails with `code` before it traces, and says `words`.
fn refuses(command: &mut Command, code: i32, words: &[&str]) -> Result<()> {
    let finished = Process::run(command)?.exited_with(code)?;
    assert_eq!(finished.stdout, "");
    let mut lines = finished.stderr.lines();
    let began = lines.any(|line| line.starts_with("tracing"));
    ensure!(!began, "it began to trace:\n{}", finished.stderr);
    mentions(&finished.stderr, words)
}

/// `record` refuses likewise, rather than wait an hour, and leaves no file.
fn refuses_to_record(lab: &Lab, mut command: Command, args: &[&str], words: &[&str]) -> Result<()> {
    let path = public_dir(lab)?.join("run.json");
    command.args(["record", "-d", "1h", "-o", text(&path)]);
    refuses(command.args(args), 1, words)?;
    ensure!(!path.exists(), "it left a file behind");
    Ok(())
}

fn doctor_explains(mut command: Command, code: i32, words: &[&str]) -> Result<()> {
    let finished = Process::run(command.arg("doctor"))?.exited_with(code)?;
    mentions(&finished.stdout, words)
}

/// fstrace, in a mount namespace that `script` has changed.
fn after(script: &str) -> Command {
    let mut command = Command::new("unshare");
    let script = format!(r#"{script}; exec "$@""#);
    command.args(["--mount", "sh", "-ec", &script, "sh"]);
    command.arg(fstrace().get_program());
    command
}

/// Requests that are timed in the kernel need no look into the daemon.
fn no_capability(lab: &Lab) -> Result<()> {
    let mut command = Command::new("setpriv");
    command.args(["--bounding-set=-sys_ptrace", "--inh-caps=-all"]);
    command.arg(fstrace().get_program());
    command.args(["record", "--wait", "-d", "100ms", "-o"]);
    let path = lab.local_dir("capability")?.join("run.json");
    let said = Process::run(command.arg(path))?.success()?.stderr;
    mentions(&said, &["without CAP_SYS_PTRACE", "tracing", "(gluster)"])
}

fn not_root(lab: &Lab) -> Result<()> {
    refuses_to_record(lab, fstrace_as_nobody(lab)?, &[], &["root", "sudo"])?;
    refuses(
        fstrace_as_nobody(lab)?.args(["why", "--", "true"]),
        1,
        &["root", "sudo"],
    )?;
    doctor_explains(fstrace_as_nobody(lab)?, 1, &["root", "sudo"])
}

fn no_btf(lab: &Lab) -> Result<()> {
    let hidden = || after("mount -t tmpfs none /sys/kernel/btf");
    refuses_to_record(lab, hidden(), &[], &["BTF", "CONFIG_DEBUG_INFO_BTF"])?;
    doctor_explains(hidden(), 1, &["BTF", "CONFIG_DEBUG_INFO_BTF"])
}

fn nothing_to_trace(lab: &Lab) -> Result<()> {
    refuses_to_record(lab, fstrace(), &["--fs", "lustre"], &["mount"])?;
    refuses_to_record(
        lab,
        fstrace(),
        &["--mount", "/etc"],
        &["no mount", "doctor"],
    )
}

fn matches_nothing(lab: &Lab) -> Result<()> {
    let dir = lab.local_dir("filters")?;
    let path = dir.join("run.json");
    let commands: [&[&str]; 6] = [
        &["blocked"],
        &["record", "-d", "1h", "-o", text(&path)],
        &["top"],
        &["iostat"],
        &["serve", "--listen", "0"],
        &["doctor"],
    ];
    let filters = [
        (["--mount", "/nonexistent"], "no such path"),
        (["--mount", "/etc"], "if that mount point is named"),
        (["--fs", "lustr"], "no mount has the type"),
        (["--host", "other"], "leaves out this node"),
        (["--pid", "4194305"], "no process"),
        (["--user", "no-such-user"], "is no user"),
    ];
    for command in commands {
        let refused = match command[0] {
            "doctor" => &filters[..2],
            // It may start before its mounts are made, and before the directory of users.
            "serve" => &filters[2..5],
            _ => &filters[..],
        };
        for (filter, cause) in refused {
            refuses(fstrace().args(command).args(filter), 1, &[filter[1], cause])?;
        }
    }
    ensure!(!path.exists(), "it left a file behind");
    let early = ["serve", "--listen", "0", "--mount", "/nonexistent"];
    let mut serve = Process::spawn(fstrace().args(early))?;
    wait_until("it says that it waits", || {
        Ok(serve.stderr().contains("no such path; waiting for a mount"))
    })?;
    serve.wait_for_line("serving")?;
    ensure!(serve.is_running()?, "it ended:\n{}", serve.stderr());
    serve.signal(Signal::SIGTERM)?;
    serve.wait()?;
    refuses(fstrace().args(["blocked", "--fs=lustre"]), 1, &["--fs"])
}

fn unwritable(lab: &Lab) -> Result<()> {
    let dir = lab.local_dir("unwritable")?;
    let _mounted = Lab::tmpfs(&dir, "ro")?;
    let cases = [
        (dir.join("run.json"), "ead-only"),
        (dir.join("missing/run.json"), "directory"),
        (dir.clone(), "folder"),
    ];
    for (path, cause) in cases {
        let args = ["record", "-d", "1h", "-o", text(&path)];
        refuses(fstrace().args(args), 1, &[text(&path), cause])?;
    }
    Ok(())
}

fn wrong_call(lab: &Lab) -> Result<()> {
    let path = lab.local_dir("wrong")?.join("run.json");
    let cases: [&[&str]; 7] = [
        &["-d", "soon"],
        &["-d", "0s"],
        &["-d", "99999999999999999999h"],
        &["-i", "0s"],
        &["--slow", "fast"],
        &["--probes", "magic"],
        &["--op", "raed"],
    ];
    for args in cases {
        let mut command = fstrace();
        command.args(["record", "-o", text(&path)]).args(args);
        refuses(&mut command, 2, &[args[1]])?;
        ensure!(!path.exists(), "{args:?} left a file behind");
    }
    Ok(())
}

fn no_command(lab: &Lab) -> Result<()> {
    let args = ["--as", "no-such-user", "--", "true"];
    let path = lab.local_dir("command")?.join("run.json");
    let record = || {
        let mut command = fstrace();
        command.args(["record", "-o", text(&path)]);
        command
    };
    let finished = Process::run(record().args(args))?;
    assert!(!finished.status.success() && !path.exists());
    mentions(&finished.stderr, &["no-such-user"])?;
    let finished = Process::run(record().args(["--", "/no/such/program"]))?;
    assert!(!finished.status.success());
    mentions(&finished.stderr, &["/no/such/program"])
}

fn no_capture(lab: &Lab) -> Result<()> {
    let path = lab.local_dir("other")?.join("file.json");
    for content in [&b"{\"rows\": 3}\n"[..], b"hello\n", b"\x7fELF\0\xff"] {
        fs::write(&path, content)?;
        let words = [text(&path), "not", "capture"];
        refuses(fstrace().arg("report").arg(&path), 1, &words)?;
    }
    Ok(())
}

fn newer_format(lab: &Lab) -> Result<()> {
    let path = lab.local_dir("newer")?.join("run.json");
    Recording::start_at(&path, &[])?.stop()?;
    let capture = fs::read_to_string(&path)?;
    fs::write(&path, capture.replacen("\"fstrace\":1", "\"fstrace\":2", 1))?;
    let words = [text(&path), "format 2", "newer"];
    refuses(fstrace().arg("report").arg(&path), 1, &words)
}

fn lock_down(level: &str) -> Result<()> {
    let security = Path::new("/sys/kernel/security");
    if !security.join("lockdown").exists() {
        let kind = Some("securityfs");
        mount(kind, security, kind, MsFlags::empty(), None::<&str>)?;
    }
    Ok(fs::write(security.join("lockdown"), level)?)
}

/// As under Secure Boot, probes attach, and Lustre's `stats` files are refused.
fn lustre_locked_down(lab: &Lab) -> Result<()> {
    let mkdirs = |count| {
        let dir = lab.dir("lockdown")?;
        Workload::new(Task::Mkdirs { dir, count }).prepare()
    };
    let (first, second) = (mkdirs(7)?, mkdirs(13)?);
    let across = Recording::start(lab, "across-lockdown", &["--op=mkdir"])?;
    lock_down("integrity")?;
    first.finish()?;
    across.wait_for_intervals(3)?;
    let across = across.stop()?.report(&[])?;

    let recording = Recording::start(lab, "lockdown", &["--op=mkdir,create"])?;
    recording.wait_for_source("lustre-targets")?;
    let pid = second.finish()?.pid;
    recording.wait_for_intervals(3)?;
    recording.process.signal(Signal::SIGINT)?;
    let recorded = recording.process.wait()?.success()?.stderr;
    let capture = Capture::at(&recording.path);
    let report = capture.report(&["--by=pid,op"])?;
    let stats = Process::run(fstrace().arg("stats"))?.success()?.stderr;
    for said in [
        recorded,
        stats,
        report.warnings.join("\n"),
        across.warnings.join("\n"),
    ] {
        assert_eq!(said.matches("lockdown").count(), 1, "{said}");
    }

    let blocked = Process::run(fstrace().arg("blocked"))?.success()?.stderr;
    mentions(&blocked, &["no lustre server can be listed", "lockdown"])?;

    assert_eq!(report.of_pid(pid, "mkdir").count, 13);
    // The client counts a mkdir as a create.
    assert_eq!(
        total(&report.stats, "lustre.md_stats", "create", "count"),
        13
    );
    assert_eq!(
        total(&report.stats, "lustre.md_stats", "mkdir", "count"),
        13
    );
    let text = fs::read_to_string(&capture.path)?;
    assert!(text.contains("jobid_var"), "the settings in sysfs are lost");
    assert_eq!(report.other["cross_check"], json!([]));
    let mut checks = across.other["cross_check"].as_array().into_iter().flatten();
    assert!(checks.all(|check| check["agreement"] != "differs"));

    let doctor = Process::output(fstrace().arg("doctor"))?;
    for (source, status) in [
        ("lustre-client", "unavailable"),
        ("lustre-targets", "incomplete"),
    ] {
        let line = doctor.lines().find(|line| line.contains(source));
        mentions(line.unwrap_or_default(), &[status, "lockdown"])?;
    }
    Ok(())
}

/// Ceph's own counters can be read no longer either, as lockdown closes debugfs.
fn lockdown(lab: &Lab) -> Result<()> {
    lock_down("confidentiality")?;
    refuses_to_record(lab, fstrace(), &["--probes=kprobe"], &["lockdown"])?;
    let said = Process::run(fstrace().arg("doctor"))?.stdout;
    mentions(&said, &["lockdown", "confidentiality"])
}
