//! `doctor --check` confirms the layers that count, exposes those that do not, and leaves nothing.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{Fs, Lab, Process, Promise, Test, fstrace, wait_until};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::blindness::disarm_kprobes;
use crate::support::{
    CEPH, GLUSTER, IN_KERNEL, NOBODY, blocked, daemon_of, local_gluster, own_gluster, suspend,
    text, volume,
};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("confirms_every_layer", confirms).proves(Promise::ExactCounts),
        Test::new("confirms_gluster_in_a_guest", in_guest)
            .on(CEPH)
            .proves(Promise::ExactCounts),
        Test::new("blind_probes_are_a_mismatch", mismatch).on(IN_KERNEL),
        Test::new("says_why_it_cannot_run", refusals).on(GLUSTER),
        Test::new("root_is_squashed", squashed).on(GLUSTER),
        Test::new("gives_up_on_a_hang_and_ends_on_ctrl_c", hang).on(GLUSTER),
    ]
}

fn doctor(dir: &Path, args: &[&str]) -> Command {
    let mut command = fstrace();
    command.args(["doctor", "--check"]).arg(dir).args(args);
    command
}

fn entries(dir: &Path) -> Result<usize> {
    Ok(fs::read_dir(dir)?.count())
}

/// Runs a check that must confirm just `layers`.
pub fn assert_confirms(dir: &Path, args: &[&str], layers: &[&str]) -> Result<()> {
    assert_confirms_with_opens(dir, args, layers, 1)
}

/// A file system that creates and opens in two steps has further `opens`.
pub fn assert_confirms_with_opens(
    dir: &Path,
    args: &[&str],
    layers: &[&str],
    opens: u64,
) -> Result<()> {
    let before = entries(dir)?;
    let json = Process::output(doctor(dir, args).arg("--format=json"))?;
    let check = &serde_json::from_str::<Value>(&json)?["check"];
    assert_eq!(check["passed"], true);
    let all = check["layers"].as_array().context("no layers")?;
    let confirmed = Vec::from_iter(all.iter().filter(|it| it["verdict"] == "confirmed"));
    assert_eq!(
        Vec::from_iter(confirmed.iter().filter_map(|it| it["layer"].as_str())),
        layers,
        "{check}"
    );
    for layer in confirmed.iter().filter(|it| it["layer"] != "rpc") {
        let counts = layer["counts"].as_array().context("no counts")?.iter();
        let counts = Vec::from_iter(counts.filter_map(|it| it["counted"].as_u64()));
        assert_eq!(counts, [7, 5, 7, 3, 11, 2, opens, 13, 3, 17], "{layer}");
    }
    assert_eq!(entries(dir)?, before);
    Ok(())
}

fn confirms(lab: &Lab) -> Result<()> {
    let dir = lab.dir("check")?;
    if lab.fs != Fs::Gluster {
        return assert_confirms(&dir, &[], &["vfs", "rpc"]);
    }
    // This machine's kernel may have no probes for `vfs`.
    let text = Process::output(&mut doctor(&dir, &[]))?;
    let lines = [
        "  fop      confirmed: 7 mkdir, 5 rename",
        "  rpc      not traced: ",
        ": passed",
    ];
    assert!(lines.iter().all(|it| text.contains(it)), "{text}");
    let layers = ["vfs", "fop", "rpc"];
    let layers = &layers[usize::from(!text.contains("  vfs      confirmed"))..];
    assert_confirms(&dir, &["--layer=all"], layers)?;
    assert_confirms(&dir, &["--layer=all", "--gluster-hook=uprobe"], layers)
}

fn in_guest(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = local_gluster(lab)?;
    // Attaching fentry can take an emulated guest minutes, and the other test covers it.
    let args = ["--gluster-hook=tracepoint", "--probes=kprobe"];
    assert_confirms(&mount, &args, &["vfs", "fop"])
}

fn mismatch(lab: &Lab) -> Result<()> {
    let dir = lab.dir("check")?;
    let _disarmed = disarm_kprobes()?;
    let mut command = doctor(&dir, &["--probes=kprobe", "--layer=vfs"]);
    let text = Process::run(&mut command)?.exited_with(1)?.stdout;
    let lines = [
        ": FAILED",
        "vfs      MISMATCH",
        "mkdir: counted 0, expected 7",
    ];
    assert!(lines.iter().all(|it| text.contains(it)), "{text}");
    assert_eq!(entries(&dir)?, 0);
    Ok(())
}

fn assert_refused(dir: &Path, args: &[&str], words: &str) -> Result<()> {
    let said = Process::run(&mut doctor(dir, args))?.exited_with(1)?.stderr;
    assert!(
        said.contains("cannot check") && said.contains(words),
        "{said}"
    );
    Ok(())
}

fn refusals(lab: &Lab) -> Result<()> {
    let (dir, local) = (lab.dir("check")?, lab.local_dir("local")?);
    assert_refused(Path::new("/etc"), &[], "which is not traced")?;
    assert_refused(&dir.join("absent"), &[], "give a folder that exists")?;
    assert_refused(&dir, &["--as=no-such-user"], "there is no user")?;
    assert_refused(
        &dir,
        &["--as=nobody"],
        "a folder that the user may write to",
    )?;
    std::os::unix::fs::symlink(&local, dir.join("link"))?;
    assert_refused(&dir.join("link"), &[], "leads to another mount")?;
    assert_eq!(entries(&local)?, 0);

    let none = None::<&str>;
    mount(Some(&dir), &local, none, MsFlags::MS_BIND, none)?;
    let _mounted = Lab::unmounting(&local);
    let read_only = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
    mount(none, &local, none, read_only, none)?;
    assert_refused(&local, &[], "it is read-only")
}

fn squashed(lab: &Lab) -> Result<()> {
    const USER: u32 = 1;
    let (mount, _mounted) = volume(lab, "squashed", &[])?;
    let dir = mount.join("own");
    fs::create_dir(&dir)?;
    std::os::unix::fs::chown(&dir, Some(USER), Some(NOBODY))?;
    let set = [
        "--mode=script",
        "volume",
        "set",
        "squashed",
        "server.root-squash",
        "on",
    ];
    Process::output(Command::new("gluster").args(set))?;
    let trial = dir.join("trial");
    wait_until("root is squashed", || {
        Ok(fs::create_dir(&trial)
            .and_then(|()| fs::remove_dir(&trial))
            .is_err())
    })?;
    assert_refused(&dir, &[], "may squash root, so give --as USER")?;
    let text = Process::output(&mut doctor(&dir, &["--as", &USER.to_string()]))?;
    assert!(text.contains("fop      confirmed"), "{text}");
    Ok(())
}

fn hang(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = own_gluster(lab)?;
    let dir = mount.join(lab.dir("check")?.strip_prefix(&lab.mount)?);
    let stopped = suspend(daemon_of(&mount)?)?;
    let said = Process::run(&mut doctor(&dir, &["--timeout=1s"]))?
        .exited_with(1)?
        .stderr;
    assert!(said.contains("did not answer within 1s"), "{said}");

    let patient = Process::spawn(&mut doctor(&dir, &["--timeout=1h"]))?;
    wait_until("the calls of both checks wait", || {
        Ok(blocked(&["--mount", text(&mount)])?.in_flight.len() == 2)
    })?;
    patient.signal(Signal::SIGINT)?;
    let interrupted = patient.wait()?.exited_with(1)?.stderr;
    assert!(interrupted.contains("interrupted"), "{interrupted}");

    stopped.undo()?;
    for said in [said, interrupted] {
        let (_, rest) = said
            .split_once("warning: process ")
            .context("no process is named")?;
        let pid = rest.split(' ').next().unwrap_or_default();
        let status = || fs::read_to_string(format!("/proc/{pid}/status"));
        wait_until("it has ended", || {
            Ok(!status().is_ok_and(|it| !it.contains("State:\tZ")))
        })?;
    }
    assert_eq!(entries(&dir)?, 0);
    Ok(())
}
