//! Mounts, daemons and servers come and go, and tracing goes on.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{
    Check, Document, Fs, Guard, Lab, Process, Promise, Recording, Seen, Task, Test, Workload,
    check, fstrace, wait_until,
};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::sessions::UPHEAVAL;
use crate::support::{CEPH, daemon_of, gluster_verb, local_gluster, own_gluster, suspend, text};

pub fn tests() -> Vec<Test> {
    vec![
        Test::during(&UPHEAVAL, "made_and_removed_meanwhile", come_and_go),
        Test::during(&UPHEAVAL, "lazily_unmounted", lazy),
        Test::during(&UPHEAVAL, "only_in_another_namespace", namespace),
        Test::during(&UPHEAVAL, "first_gluster_mount_of_a_node", first_gluster).on(CEPH),
        Test::during(&UPHEAVAL, "daemon_killed_and_remounted", daemon).on_newest_and_oldest(),
        Test::during(&UPHEAVAL, "mds_restarted", mds_restarted).on(CEPH),
        Test::during(&UPHEAVAL, "the_books_balance", |_, _| {
            check(|seen| {
                assert_eq!(seen.document.totals.in_flight, 0);
                seen.document.totals.check_balance()
            })
        }),
        Test::new("lazily_unmounted_before_the_start", lazy_before).on_newest_and_oldest(),
        Test::new("each_has_its_own_client_id", client_ids)
            .on(CEPH)
            .proves(Promise::ExactCounts),
        Test::new("the_module_is_unloaded_and_loaded", module).on(CEPH),
        Test::new("the_module_is_replaced_unseen", module_unseen).on(CEPH),
    ]
}

/// Gives fstrace one whole interval to notice a change.
pub fn settle(recording: &Recording) -> Result<()> {
    recording.wait_for_intervals(2)
}

/// Makes `count` calls on a mount that is new, and gives the caller's pid.
pub fn visit(recording: &Recording, mount: &Path, count: u32) -> Result<u32> {
    settle(recording)?;
    Recording::warm_up(mount)?;
    Ok(Workload::statfs(mount, count).run()?.pid)
}

fn assert_visited(seen: &Seen, pid: u32, mount: &Path, count: u64) -> Result<()> {
    let row = seen.report.row(pid, "statfs")?;
    assert_eq!((row.count, row.mount.as_deref()), (count, mount.to_str()));
    Ok(())
}

/// The kinds of the events of the mounts at `path`, in order.
pub fn events<'a>(document: &'a Document, path: &Path) -> Vec<&'a str> {
    let here = document.all("mount").filter(|m| m["path"] == text(path));
    let ids: Vec<&Value> = here.map(|mount| &mount["id"]).collect();
    let events = document.all("event").filter(|e| ids.contains(&&e["mount"]));
    events.filter_map(|event| event["kind"].as_str()).collect()
}

fn come_and_go(lab: &Lab, recording: &Recording) -> Result<Check> {
    let (mount, mounted) = lab.mount_again()?;
    let there = visit(recording, &mount, 13)?;
    let here = Workload::statfs(&lab.mount, 17).run()?.pid;
    mounted.undo()?;
    settle(recording)?;
    let first = lab.mount.clone();
    check(move |seen| {
        assert_visited(seen, there, &mount, 13)?;
        assert_visited(seen, here, &first, 17)?;
        let mut events = events(&seen.document, &mount);
        events.retain(|kind| kind.ends_with("mounted"));
        assert_eq!(events, ["mounted", "unmounted"]);
        Ok(())
    })
}

/// A process keeps using a mount that no mountinfo shows any more.
fn lazy(lab: &Lab, recording: &Recording) -> Result<Check> {
    let (mount, mounted) = lab.mount_again()?;
    visit(recording, &mount, 1)?;
    let workload = Workload::forks(&mount, 19).job("9301").prepare()?;
    mounted.undo()?;
    settle(recording)?;
    workload.finish()?;
    check(|seen| {
        assert_eq!(seen.report.of_job("9301", "statfs").count, 19);
        Ok(())
    })
}

/// No search of /proc can find where it is mounted, so the searches must thin out.
fn lazy_before(lab: &Lab) -> Result<()> {
    let (mount, mounted) = lab.mount_again()?;
    let workload = Workload::forks(&mount, 19).job("9302").prepare()?;
    mounted.undo()?;
    // Ceph's source reads mountinfo too.
    let args = ["--op=statfs", "--no-source=all"];
    let recording = Recording::start(lab, "lazy-before", &args)?;
    recording.wait_for_intervals(8)?;
    // Each search reads this file. Closes are watched too, as like events in a row are merged.
    let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
    let mountinfo = format!("/proc/{}/mountinfo", recording.process.pid());
    let uses = AddWatchFlags::IN_OPEN | AddWatchFlags::IN_CLOSE;
    watch.add_watch(mountinfo.as_str(), uses)?;
    std::fs::read(&mountinfo)?;
    recording.wait_for_intervals(12)?;
    let events = std::iter::from_fn(|| watch.read_events().ok()).flatten();
    let opens = events.filter(|event| event.mask.contains(AddWatchFlags::IN_OPEN));
    let searches = opens.count().checked_sub(1).context("the watch is deaf")?;
    assert!(searches < 6, "{searches} searches in 12 intervals");
    workload.finish()?;
    let report = recording.stop()?.report(&[])?;
    // Older kernels tell which daemon serves a mount only by its mount point.
    if lab.fs != Fs::Gluster {
        assert_eq!(report.of_job("9302", "statfs").count, 19);
    }
    Ok(())
}

fn namespace(lab: &Lab, recording: &Recording) -> Result<Check> {
    let mount = lab.local_dir("private")?;
    let script = r#""$FSTRACE_LAB_CTL" mount "$1"; shift; exec "$@""#;
    let wrapper = [
        "unshare",
        "--mount",
        "sh",
        "-ec",
        script,
        "sh",
        text(&mount),
    ];
    let workload = Workload::statfs(&mount, 23).under(wrapper).prepare()?;
    let mounts = std::fs::read_to_string("/proc/self/mounts")?;
    assert!(!mounts.contains(text(&mount)));
    settle(recording)?;
    let inside = format!("/proc/{}/root{}", workload.pid(), mount.display());
    Recording::warm_up(Path::new(&inside))?;
    let pid = workload.finish()?.pid;
    check(move |seen| assert_visited(seen, pid, &mount, 23))
}

fn daemon(lab: &Lab, recording: &Recording) -> Result<Check> {
    let (mount, mounted) = own_gluster(lab)?;
    recording.wait_until_attached()?;
    let before = visit(recording, &mount, 5)?;
    kill(daemon_of(&mount)?, Signal::SIGKILL)?;
    wait_until("the daemon has ended", || Ok(daemon_of(&mount).is_err()))?;
    settle(recording)?;
    mounted.undo()?;
    let _mounted = Lab::unmounting(&mount);
    lab.ctl(&[gluster_verb(lab), text(&mount)])?;
    recording.wait_until_attached()?;
    let after = visit(recording, &mount, 7)?;
    check(move |seen| {
        assert_visited(seen, before, &mount, 5)?;
        assert_visited(seen, after, &mount, 7)?;
        let events = events(&seen.document, &mount);
        let exit = events.iter().position(|kind| *kind == "daemon_exited");
        let restart = events.iter().rposition(|kind| *kind == "daemon_started");
        assert!(exit.is_some() && exit < restart, "{events:?}");
        Ok(())
    })
}

/// It needs probes that the recording had no use for at its start.
fn first_gluster(lab: &Lab, recording: &Recording) -> Result<Check> {
    let (mount, _mounted) = local_gluster(lab)?;
    let pid = visit(recording, &mount, 29)?;
    check(move |seen| {
        for layer in ["vfs", "fop"] {
            let count = seen.layers.in_layer(layer).of_pid(pid, "statfs").count;
            assert_eq!(count, 29, "{layer}");
            let is_its = |gap: &Value| gap["fs"] == "gluster" && gap["layer"] == layer;
            let gaps = &seen.layers.not_traced;
            assert!(gaps.iter().any(is_its), "attaching took no time: {gaps:#?}");
        }
        Ok(())
    })
}

fn mds_restarted(lab: &Lab, _: &Recording) -> Result<Check> {
    let task = Task::Mkdirs {
        dir: lab.dir("restart")?,
        count: 31,
    };
    let workload = Workload::new(task).prepare()?;
    lab.ctl(&["restart", "mds"])?;
    let ledger = workload.finish()?;
    check(move |seen| {
        let mkdirs = seen.report.of_pid(ledger.pid, "mkdir");
        assert_eq!(mkdirs, ledger.tally("mkdir"));
        Ok(())
    })
}

/// Each mount's instance is the client that appeared in debugfs when it was mounted.
fn client_ids(lab: &Lab) -> Result<()> {
    let clients = || {
        let folders = std::fs::read_dir("/sys/kernel/debug/ceph")?.flatten();
        let names = folders.filter_map(|it| it.file_name().into_string().ok());
        let id = |name: String| Some(format!("client.{}", name.rsplit_once(".client")?.1));
        anyhow::Ok(BTreeSet::from_iter(names.filter_map(id)))
    };
    let (mut expected, mut guards) = (Vec::new(), Vec::new());
    for _ in 0..2 {
        let before = clients()?;
        let (mount, mounted) = lab.mount_again()?;
        let id = clients()?.difference(&before).next().cloned();
        expected.push((mount, id.context("no client has appeared")?));
        guards.push(mounted);
    }
    let json = Process::output(fstrace().args(["doctor", "--format=json", "--layer=fop"]))?;
    let diagnosis: Value = serde_json::from_str(&json)?;
    let mounts = diagnosis["mounts"].as_array().context("no mounts")?;
    for (path, id) in expected {
        let mount = mounts.iter().find(|it| it["path"] == text(&path));
        assert_eq!(mount.context("it is not listed")?["instance"], id, "{json}");
    }
    Ok(())
}

fn module(lab: &Lab) -> Result<()> {
    let recording = Recording::start(lab, "module", &["--fs=ceph"])?;
    across_a_reload(lab, recording, |_| reload_ceph(lab))
}

/// Ceph is mounted at every look that fstrace takes, but its kprobes have gone with the module.
fn module_unseen(lab: &Lab) -> Result<()> {
    let args = ["--fs=ceph", "--probes=kprobe", "--op=statfs"];
    let recording = Recording::start(lab, "module-unseen", &args)?;
    across_a_reload(lab, recording, |recording| {
        let stopped = suspend(Pid::from_raw(recording.process.pid().cast_signed()))?;
        reload_ceph(lab)?;
        stopped.undo()
    })
}

fn reload_ceph(lab: &Lab) -> Result<()> {
    lab.ctl(&["umount", text(&lab.mount)])?;
    let again = lab.clone();
    let restored = Guard::new(move || {
        Process::output(Command::new("modprobe").arg("ceph"))?;
        again.ctl(&["mount", text(&again.mount)]).map(drop)
    });
    for module in ["ceph", "libceph"] {
        let unload = || Process::output(Command::new("rmmod").arg(module));
        wait_until("the module is unloaded", || Ok(unload().is_ok()))?;
    }
    restored.undo()
}

fn across_a_reload(
    lab: &Lab,
    recording: Recording,
    reload: impl FnOnce(&Recording) -> Result<()>,
) -> Result<()> {
    let before = visit(&recording, &lab.mount, 37)?;
    reload(&recording)?;
    // Until the new mount is noticed, no gap is open that could be waited for.
    recording.wait_for_text(r#""kind":"mounted""#)?;
    recording.wait_until_attached()?;
    let after = visit(&recording, &lab.mount, 41)?;
    let capture = recording.stop()?;
    let report = capture.report(&["--by=pid,op"])?;
    let counts = [before, after].map(|pid| report.of_pid(pid, "statfs").count);
    assert_eq!(counts, [37, 41]);
    for layer in ["vfs", "wait", "rpc"] {
        let gaps = capture.report(&["--layer", layer])?.not_traced;
        assert!(gaps.iter().any(|it| it["layer"] == layer), "{gaps:#?}");
    }
    let document = capture.document()?;
    assert_eq!(events(&document, &lab.mount), ["unmounted", "mounted"]);
    document.totals.check_nothing_lost()
}
