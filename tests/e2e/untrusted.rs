//! What users control stays data: names, paths, links and FUSE mounts of their own.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{lchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use fstrace_tests::{
    Act, Check, Guard, Lab, Prepared, Process, Recording, Task, Test, Workload, act, check, fstrace,
};
use nix::unistd::Pid;

use crate::sessions::DEFAULT;
use crate::support::{CEPH, GLUSTER, NOBODY, public_dir, rows_of, suspend};

pub fn tests() -> Vec<Test> {
    vec![
        Test::during(&DEFAULT, "names_stay_text", names),
        Test::before(&DEFAULT, "other_fuse_mounts_are_left_out", other_fuse).on(GLUSTER),
        Test::before(&crate::sessions::KPROBE, "also_by_kprobes", other_fuse).on(CEPH),
        Test::new(
            "a_mount_without_a_subtype_is_known_by_its_source",
            by_source,
        )
        .on(GLUSTER),
        Test::new("a_hung_mount_that_calls_itself_gluster", impostor).on_newest_and_oldest(),
        Test::new("a_link_at_the_output_path", link).on_newest_and_oldest(),
    ]
}

pub fn assert_plain(shown: &str) {
    let control = shown.chars().find(|c| c.is_control() && *c != '\n');
    assert_eq!(control, None, "{shown:?}");
}

fn names(lab: &Lab, _: &Recording) -> Result<Check> {
    let name = OsStr::from_bytes(b"a) \x1b[2J\n\"\xff");
    let program = lab.local_dir("names")?.join(name);
    symlink(Workload::program(), &program)?;
    let job = "8\x1b]0;x\x07\n\"1";
    let workload = Workload::statfs(&lab.mount, 5).named(&program).job(job);
    let pid = workload.run()?.pid;
    check(move |seen| {
        let row = seen.report.row(pid, "statfs")?;
        assert_eq!(row.count, 5);
        assert!(row.job.as_ref().is_some_and(|job| job.ends_with("\"1")));
        assert!(row.comm.as_ref().is_some_and(|c| c.starts_with("a) ")));
        let pid = pid.to_string();
        let table = seen.capture.text(&["--pid", &pid, "--by", "job,pid,op"])?;
        assert_plain(&table);
        let one_line = |line: &str| ["\"1", "a) ", "statfs"].iter().all(|w| line.contains(w));
        assert!(table.lines().any(one_line), "{table}");
        Ok(())
    })
}

/// A mock FUSE file system of an ordinary user's.
struct Mock {
    dir: PathBuf,
    _mounted: Guard,
    daemon: Prepared,
}

impl Mock {
    fn mount(lab: &Lab, subtype: &str) -> Result<Self> {
        Self::mount_as(lab, &format!("fuse.{subtype}"), "mock:/mock")
    }

    fn mount_as(lab: &Lab, kind: &str, source: &str) -> Result<Self> {
        let dir = lab.local_dir("fuse")?;
        let _mounted = Lab::unmounting(&dir);
        let task = Task::Fuse {
            dir: dir.clone(),
            kind: kind.into(),
            source: source.into(),
            uid: NOBODY,
        };
        Ok(Self {
            daemon: Workload::new(task).start()?,
            dir,
            _mounted,
        })
    }
}

fn other_fuse(lab: &Lab) -> Result<Act> {
    let mock = Mock::mount(lab, "mockfs")?;
    act(move |_, _| {
        let pid = Workload::statfs(&mock.dir, 31).run()?.pid;
        drop(mock);
        check(move |seen| {
            let rows = rows_of(&seen.layers, pid);
            assert!(rows.is_empty(), "{rows:#?}");
            let mut mounts = seen.document.all("mount");
            assert!(mounts.all(|mount| mount["source"] != "mock:/mock"));
            Ok(())
        })
    })
}

/// CVMFS is mounted so.
fn by_source(lab: &Lab) -> Result<()> {
    let known = Mock::mount_as(lab, "fuse", "cvmfs2")?;
    let other = Mock::mount_as(lab, "fuse", "mock")?;
    for (args, of_other) in [(&[][..], 0), (&["--fs=fuse"], 13)] {
        let recording = Recording::start(lab, "by-source", args)?;
        let traced = Workload::statfs(&known.dir, 11).run()?.pid;
        let named = Workload::statfs(&other.dir, 13).run()?.pid;
        let report = recording.stop()?.report(&["--by=pid,op", "--fs=fuse"])?;
        let counts = [traced, named].map(|pid| report.of_pid(pid, "statfs").count);
        assert_eq!(counts, [11, of_other], "{args:?}");
    }
    Ok(())
}

fn impostor(lab: &Lab) -> Result<()> {
    let mock = Mock::mount(lab, "glusterfs")?;
    Recording::warm_up(&mock.dir)?;
    let _hung = suspend(Pid::from_raw(mock.daemon.pid() as i32))?;
    let recording = Recording::start(lab, "impostor", &["--layer", "all"])?;
    let pid = Workload::statfs(&lab.mount, 7).run()?.pid;
    recording.wait_for_intervals(2)?;
    let report = recording.stop()?.report(&["--by", "pid,op"])?;
    assert_eq!(
        report.in_layer(lab.top_layer()).of_pid(pid, "statfs").count,
        7
    );
    Process::output(fstrace().arg("doctor")).map(drop)
}

fn link(lab: &Lab) -> Result<()> {
    let private = lab.local_dir("private")?;
    let (existing, absent) = (private.join("existing"), private.join("absent"));
    fs::write(&existing, "precious")?;
    let plant = |target: &Path| -> Result<PathBuf> {
        let path = public_dir(lab)?.join("run.json");
        symlink(target, &path)?;
        lchown(&path, Some(NOBODY), Some(NOBODY))?;
        Ok(path)
    };
    for target in [&existing, &absent] {
        for flags in [&[][..], &["--force"]] {
            let mut command = fstrace();
            command.args(["record", "-o"]).arg(plant(target)?);
            let refused = Process::run(command.args(flags).args(["--", "true"]))?.exited_with(1)?;
            assert!(refused.stderr.contains("symbolic link"), "{refused:?}");
            assert_eq!(fs::read_to_string(&existing)?, "precious");
            assert!(!absent.exists());
        }
    }
    Ok(())
}
