//! A server or mount is named only for the calls that are tied to it.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use fstrace_tests::{Call, Guard, Lab, Process, Recording, Row, Test, wait_until};
use nix::mount::{MntFlags, umount2};

use crate::outage::parallel_mkdirs;
use crate::support::{
    CEPH, IN_KERNEL, LUSTRE, blocked, direct, lctl, pause_lustre, servers_lctl, text,
};

/// Long enough for two readings of the servers.
const HOLD: Duration = Duration::from_secs(3);

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("requests_that_overflow_keep_their_mount", overflow).on(IN_KERNEL),
        Test::new("another_clients_stopped_osd_is_not_named", other_client).on(CEPH),
        Test::new("another_file_systems_server_is_not_named", other_system)
            .on(LUSTRE)
            .beside_the_servers(),
        Test::new("a_server_that_answers_only_pings_is_named", only_pings).on(LUSTRE),
        // Last, as clients take some seconds to learn that the OST is back.
        Test::new("a_deactivated_ost_hides_no_hung_one", deactivated).on(LUSTRE),
    ]
}

/// The calls in flight by `blocked` and by a recording, which this ends.
fn both_views(recording: Recording) -> Result<[Vec<Call>; 2]> {
    thread::sleep(HOLD);
    recording.wait_for_intervals(2)?;
    let listed = blocked(&[])?.in_flight;
    Ok([listed, recording.stop()?.report(&[])?.in_flight])
}

fn server_of(calls: &[Call], pid: u32) -> Result<Option<&str>> {
    let mut calls = calls.iter().filter(|call| call.layer == "vfs");
    let call = calls.find(|call| call.pid == Some(pid));
    Ok(call.context("it is not blocked")?.target.as_deref())
}

fn overflow(lab: &Lab) -> Result<()> {
    /// More than there are cells, as one job's writes may be alike enough to fit.
    const JOBS: u32 = 11;
    const WRITES: u32 = 7;
    let (mount, _mounted) = lab.mount_again()?;
    let writer = |job| {
        let file = mount.join(format!("overflow-{job}"));
        direct(&file, WRITES, 0).job(&format!("{job}")).prepare()
    };
    let mut writers = (1..=JOBS).map(writer).collect::<Result<Vec<_>>>()?;
    let recording = Recording::start(lab, "overflow-mount", &["--max-cells=8", "-i", "10s"])?;
    writers.iter_mut().try_for_each(|it| it.go())?;
    for writer in writers {
        writer.finish()?;
    }
    let capture = recording.stop()?;
    let report = capture.report(&["--layer=rpc", "--by=job,mount,op"])?;
    let overflowed = |row: &Row| row.unattributed.as_deref() == Some("overflow");
    let on_its_mount = |row: &Row| row.mount.as_deref() == Some(text(&mount));
    let writes = |wanted: &dyn Fn(&Row) -> bool| {
        report.tally("write", wanted).count + report.tally("ost_write", wanted).count
    };
    assert!(writes(&overflowed) > 0, "{:#?}", report.rows);
    assert_eq!(
        writes(&on_its_mount),
        u64::from(JOBS * WRITES),
        "{:#?}",
        report.rows
    );
    let document = capture.document()?;
    assert!(document.all("mount").all(|it| it["path"].is_string()));
    Ok(())
}

/// One client's data waits for the stopped OSDs. A program on a second client waits for a lock on
/// that file, and has asked no OSD anything.
fn other_client(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = lab.mount_again()?;
    let file = lab.path("contended");
    fs::write(&file, [1; 4096])?;
    fs::File::open(&file)?.sync_all()?;
    let mut writer = direct(&file, 1, 0).prepare()?;
    let mut locker = Command::new("flock");
    let held = fs::File::open(&file)?;
    held.lock()?;
    let recording = Recording::start(lab, "other-client", &["--layer=vfs,wait"])?;
    let name = file.file_name().context("no name")?;
    let locker = Process::spawn(locker.arg(mount.join(name)).arg("true"))?;
    wait_until("the lock is waited for", || {
        Ok(blocked(&[])?.in_flight.iter().any(|call| call.op == "lock"))
    })?;
    let stalls = [lab.stall("osd0")?, lab.stall("osd1")?];
    writer.go()?;
    for calls in both_views(recording)? {
        let named = server_of(&calls, writer.pid())?;
        assert!(named.is_some_and(|it| it.starts_with("osd.")), "{calls:#?}");
        assert_eq!(server_of(&calls, locker.pid())?, None);
    }
    drop((stalls, held));
    locker.wait()?.success()?;
    writer.finish().map(drop)
}

fn only_pings(lab: &Lab) -> Result<()> {
    let mut mkdir = parallel_mkdirs(lab.dir("pinged")?, 1, true).prepare()?;
    let recording = Recording::start(lab, "pinged", &["--layer=vfs,wait"])?;
    let pause = pause_lustre(600_000)?;
    let ping = "for it in /sys/fs/lustre/mdc/*/ping; do echo 1 > $it; done";
    let script = format!("while sleep 0.1; do {ping}; done");
    let mut pinger = Process::spawn(Command::new("sh").args(["-ec", &script]))?;
    mkdir.go()?;
    for calls in both_views(recording)? {
        assert_eq!(server_of(&calls, mkdir.pid())?, Some("lustre-MDT0000"));
    }
    assert!(pinger.is_running()?, "{}", pinger.stderr());
    pause.undo()?;
    mkdir.finish().map(drop)
}

fn deactivated(lab: &Lab) -> Result<()> {
    let file = lab.path("on-ost1");
    Process::output(Command::new("lfs").args(["setstripe", "-i", "1", text(&file)]))?;
    direct(&file, 1, 0).run()?;
    let set_active =
        |value| servers_lctl(&["conf_param", &format!("lustre-OST0000.osc.active={value}")]);
    let _deactivated = Guard::new(move || set_active(1).map(drop));
    set_active(0)?;
    let (mount, _mounted) = lab.mount_again()?;
    let imports = lctl(&["get_param", "osc.*OST0000*.import"])?;
    assert!(imports.contains("state: NEW"), "{imports}");
    assert_eq!(blocked(&[])?.servers, [""; 0]);

    let name = file.file_name().context("no name")?;
    let mut reader = direct(&mount.join(name), 0, 1).prepare()?;
    // With its lock cached, the read waits for nothing but its data.
    direct(&mount.join(name), 0, 1).run()?;
    let recording = Recording::start(lab, "deactivated", &["--layer=vfs,wait"])?;
    let pause = pause_lustre(600_000)?;
    reader.go()?;
    for calls in both_views(recording)? {
        assert_eq!(server_of(&calls, reader.pid())?, Some("lustre-OST0001"));
    }
    pause.undo()?;
    reader.finish().map(drop)
}

/// One file system's MDT is gone. The other's holds a request.
fn other_system(lab: &Lab) -> Result<()> {
    let (other, mdt) = (lab.local_dir("other")?, lab.local_dir("mdt")?);
    lab.ctl(&["mount-other", text(&other), text(&mdt)])?;
    let point = other.clone();
    let _mounted = Guard::new(move || Ok(umount2(&point, MntFlags::MNT_FORCE)?));
    let dir = lab.dir("paused")?;
    let mut paused = parallel_mkdirs(dir, 1, true).prepare()?;
    let recording = Recording::start(lab, "other-system", &["--layer=vfs,wait"])?;
    lab.ctl(&["umount", text(&mdt)])?;
    let hung = Process::spawn(Command::new("stat").arg(other.join("name")))?;
    let pause = pause_lustre(600_000)?;
    paused.go()?;
    for calls in both_views(recording)? {
        let of_hung = calls.iter().find(|call| call.pid == Some(hung.pid()));
        let named = of_hung.and_then(|call| call.target.as_deref());
        assert_eq!(named, Some("other-MDT0000"), "{calls:#?}");
        assert_eq!(server_of(&calls, paused.pid())?, Some("lustre-MDT0000"));
    }
    pause.undo()?;
    paused.finish().map(drop)
}
