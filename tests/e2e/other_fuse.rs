//! The FUSE daemons of network file systems are traced by default, and the others when named.

use std::path::Path;

use anyhow::{Context, Result};
use fstrace_tests::{
    Act, Call, Counts, Feature, Lab, Process, Recording, Seen, Shared, Task, Test, Workload, act,
    check, fstrace,
};
use serde_json::{Value, json};

use crate::any_fs::{Kind, OverlayReader};
use crate::counts::Jobs;
use crate::doctor_check::assert_confirms;
use crate::frozen::Freeze;
use crate::sessions::OTHER_MOUNTS;
use crate::support::{now_ns, rows_of, text};

static CEPH_FUSE: Kind = Kind {
    name: "ceph_fuse",
    fs: "fuse.ceph-fuse",
    verb: &["mount-ceph-fuse"],
    options: &[],
    needs: &[Feature::Module("fuse"), Feature::Program("ceph-fuse")],
};

static SSHFS: Kind = Kind {
    name: "sshfs",
    fs: "fuse.sshfs",
    verb: &["mount-sshfs"],
    options: &[],
    needs: &[Feature::Module("fuse"), Feature::Program("sshfs")],
};

/// sshfs under a name that fstrace cannot know.
static UNLISTED: Kind = Kind {
    name: "unlisted",
    fs: "fuse.unlisted",
    options: &["subtype=unlisted"],
    ..SSHFS
};

static FREEZE: Shared<Freeze> = Shared::new(|lab| {
    let kinds = [&CEPH_FUSE, &SSHFS, &UNLISTED];
    Freeze::run(lab, "fuse", &kinds, &["osd0", "osd1", "sftp"])
});

pub fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for (kind, prefix) in [(&CEPH_FUSE, "730"), (&SSHFS, "740")] {
        let name = |what| kind.test_name(what);
        let group = [
            Test::before(&OTHER_MOUNTS, name("two_jobs"), move |lab| {
                two_jobs(lab, kind, prefix)
            }),
            Test::before(&OTHER_MOUNTS, name("an_overlay_counts_once"), |lab| {
                OverlayReader::on(lab, kind)
            }),
            frozen(
                kind,
                "a_capture_that_ends_in_a_hang_lists_it",
                Freeze::in_ended,
            ),
            frozen(kind, "record_starts_and_ends_in_a_hang", Freeze::in_later),
            frozen(kind, "blocked_lists_a_hang", Freeze::in_blocked),
            Test::new(name("doctor_confirms_it"), |lab| {
                let (mount, _mounted) = kind.mount(lab)?;
                assert_confirms(&mount, &[], &["vfs", "fop"])
            }),
        ];
        tests.extend(group.map(|test| kind.confine(test)));
    }
    let name = |what| UNLISTED.test_name(what);
    let group = [
        Test::before(&OTHER_MOUNTS, name("is_not_traced_by_default"), untraced),
        frozen(&UNLISTED, "blocked_lists_a_hang", Freeze::in_blocked),
        Test::new(name("doctor_names_the_flag_that_traces_it"), named),
    ];
    tests.extend(group.map(|test| UNLISTED.confine(test)));
    tests
}

fn frozen(kind: &'static Kind, what: &str, check: fn(&Freeze, &Kind) -> Result<Vec<Call>>) -> Test {
    let test = Test::new(kind.test_name(what), move |lab| {
        check(FREEZE.get(lab)?, kind).map(drop)
    });
    // One freeze serves them all.
    CEPH_FUSE.confine(SSHFS.confine(test))
}

/// One small job, as the daemon is emulated too.
fn job(mount: &Path, id: String, direct_only: bool) -> Result<Jobs> {
    let task = Task::Mixed {
        dir: mount.join(format!("job-{}", now_ns()?)),
        counts: Counts::SMALL,
        direct_only,
    };
    let ledger = Workload::new(task).job(&id).run()?;
    Ok(Jobs(vec![(id, ledger)]))
}

fn two_jobs(lab: &Lab, kind: &'static Kind, prefix: &'static str) -> Result<Act> {
    let (mount, mounted) = kind.mount(lab)?;
    act(move |_, _| {
        Recording::warm_up(&mount)?;
        let any = job(&mount, format!("{prefix}1"), false)?;
        let direct = job(&mount, format!("{prefix}2"), true)?;
        check(move |seen| {
            drop(mounted);
            any.check(seen, "vfs")?;
            direct.check(seen, "vfs")?;
            direct.check(seen, "fop")?;
            kind.assert_names_rows(&seen.capture, &direct.0[0].0)?;
            seen.document.totals.check_nothing_lost()
        })
    })
}

/// It shares its functions with the mounts that are traced.
fn untraced(lab: &Lab) -> Result<Act> {
    let (unlisted, listed) = (UNLISTED.mount(lab)?, SSHFS.mount(lab)?);
    act(move |_, _| {
        let unseen = Workload::statfs(&unlisted.0, 31).run()?.pid;
        let counted = Workload::statfs(&listed.0, 37).run()?.pid;
        check(move |seen| {
            drop((unlisted, listed));
            assert_eq!(seen.report.of_pid(counted, "statfs").count, 37);
            let rows = rows_of(&seen.layers, unseen);
            assert!(rows.is_empty(), "{rows:#?}");
            Ok(())
        })
    })
}

fn named(lab: &Lab) -> Result<()> {
    const FLAG: &str = "--fs fuse.unlisted";
    let (mount, _mounted) = UNLISTED.mount(lab)?;
    let (listed, _also) = SSHFS.mount(lab)?;
    let json = Process::output(fstrace().args(["doctor", "--format=json"]))?;
    let doctor: Value = serde_json::from_str(&json)?;
    let untraced = doctor["untraced"].as_array().context("no `untraced`")?;
    // The guest's shares of the host's files may be named too.
    let is_ours = |it: &&Value| it["path"] == text(&mount) || it["path"] == text(&listed);
    let fields = |it: &Value| json!([it["path"], it["fs"], it["flag"]]);
    assert_eq!(
        Vec::from_iter(untraced.iter().filter(is_ours).map(fields)),
        [json!([text(&mount), UNLISTED.fs, FLAG])]
    );

    let recording = Recording::start(lab, "unlisted", &Vec::from_iter(FLAG.split(' ')))?;
    Recording::warm_up(&mount)?;
    let direct = job(&mount, "7501".into(), true)?;
    let seen = Seen::read(lab, recording.stop()?)?;
    direct.check(&seen, "vfs")?;
    direct.check(&seen, "fop")?;
    UNLISTED.assert_names_rows(&seen.capture, "7501")
}
