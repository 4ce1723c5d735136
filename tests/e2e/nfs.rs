//! NFS 3 and 4 are traced by default, and their requests are those that the client counts itself.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use fstrace_tests::{Act, Call, Feature, Lab, Promise, Shared, Task, Test, Workload, act, check};

use crate::any_fs::{Kind, OverlayReader};
use crate::counts::Jobs;
use crate::doctor_check::assert_confirms_with_opens;
use crate::frozen::Freeze;
use crate::sessions::OTHER_MOUNTS;
use crate::support::{direct, now_ns};

/// The lab's NFS server, as the mounts' `addr=` has it.
const SERVER: &str = "192.0.2.20";
/// The client sends these by itself, whenever its lease asks for one.
const HEARTBEATS: [&str; 2] = ["sequence", "renew"];
/// Version 3 asks for ACLs by a protocol of their own, which mountstats leaves out.
const UNLISTED: [&str; 2] = ["getacl", "setacl"];

static V3: Kind = Kind {
    name: "v3",
    fs: "nfs",
    verb: &["mount-nfs", "3"],
    options: &[],
    needs: &[Feature::Module("nfsv3")],
};

static V4: Kind = Kind {
    name: "v4",
    fs: "nfs",
    verb: &["mount-nfs", "4"],
    options: &[],
    needs: &[Feature::Module("nfsv4")],
};

static FREEZE: Shared<Freeze> = Shared::new(|lab| Freeze::run(lab, "nfs", &[&V3, &V4], &["nfs"]));

pub fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for (kind, jobs) in [(&V3, "71"), (&V4, "72")] {
        let recorded = |what, body: fn(&Lab, &'static Kind, &'static str) -> Result<Act>| {
            let name = kind.test_name(what);
            Test::before(&OTHER_MOUNTS, name, move |lab| body(lab, kind, jobs))
        };
        let frozen = |what, reads: fn(&Freeze, &Kind) -> Result<Vec<Call>>| {
            let test = Test::new(kind.test_name(what), move |lab| {
                for read in reads(FREEZE.get(lab)?, kind)? {
                    assert_eq!(read.target.as_deref(), Some(SERVER), "{read:?}");
                }
                Ok(())
            });
            // One freeze serves both versions.
            V3.confine(V4.confine(test)).proves(Promise::BlockedCalls)
        };
        let group = [
            recorded("two_jobs", two_jobs).proves(Promise::ExactCounts),
            recorded("requests_agree_with_mountstats", requests).proves(Promise::ExactCounts),
            recorded("direct_requests_have_their_bytes", bytes).proves(Promise::ExactCounts),
            recorded("an_overlay_counts_once", |lab, kind, _| {
                OverlayReader::on(lab, kind)
            }),
            frozen("a_capture_that_ends_in_a_hang_lists_it", Freeze::in_ended),
            frozen("record_starts_and_ends_in_a_hang", Freeze::in_later),
            frozen("blocked_lists_a_hang", Freeze::in_blocked),
            Test::new(kind.test_name("doctor_confirms_it"), |lab| {
                let (mount, _mounted) = kind.mount(lab)?;
                // Version 3 creates and opens in one step only from Linux 6.10 on.
                let is_atomic = kind.name == V4.name
                    || fs::read_to_string("/proc/kallsyms")?.contains("nfs_atomic_open_v23");
                let opens = if is_atomic { 1 } else { 4 };
                assert_confirms_with_opens(&mount, &[], &["vfs", "rpc"], opens)
            }),
        ];
        tests.extend(group.map(|test| kind.confine(test)));
    }
    tests
}

fn two_jobs(lab: &Lab, kind: &'static Kind, prefix: &'static str) -> Result<Act> {
    let (mount, mounted) = kind.mount(lab)?;
    act(move |_, _| {
        let jobs = Jobs::run(&mount, &format!("{prefix}0"), false)?;
        check(move |seen| {
            drop(mounted);
            jobs.check(seen, "vfs")?;
            kind.assert_names_rows(&seen.capture, &jobs.0[0].0)?;
            seen.document.totals.check_nothing_lost()
        })
    })
}

/// How many requests of each procedure the mount has completed, by its name in lower case.
fn mountstats(mount: &Path) -> Result<BTreeMap<String, u64>> {
    let all = fs::read_to_string("/proc/self/mountstats")?;
    let heading = format!(" mounted on {} with ", mount.display());
    let section = all.split("\ndevice ").find(|it| it.contains(&heading));
    let table = section.and_then(|it| it.split_once("per-op statistics\n"));
    let (_, table) = table.with_context(|| format!("{mount:?} is not in\n{all}"))?;
    let procedure = |line: &str| {
        let (name, figures) = line.trim().split_once(": ")?;
        let count = figures.split(' ').next()?.parse().ok()?;
        Some((name.to_lowercase(), count))
    };
    Ok(table.lines().filter_map(procedure).collect())
}

fn requests(lab: &Lab, kind: &'static Kind, prefix: &'static str) -> Result<Act> {
    /// None of them leaves a request to a kernel thread, as writeback and its commit would.
    const CALLS: [(&str, u32); 8] = [
        ("mkdir", 13),
        ("rmdir", 11),
        ("rename", 7),
        ("unlink", 5),
        ("link", 3),
        ("fchmod", 2),
        ("list a directory", 3),
        ("stat a missing name", 5),
    ];
    let (mount, mounted) = kind.mount(lab)?;
    act(move |_, recording| {
        let job = format!("{prefix}11");
        let before = mountstats(&mount)?;
        for (name, times) in CALLS {
            let (dir, name) = (mount.join(format!("call-{}", now_ns()?)), name.into());
            Workload::new(Task::Call { dir, name, times })
                .job(&job)
                .run()?;
        }
        let file = mount.join(format!("file-{}", now_ns()?));
        direct(&file, 19, 17).job(&job).run()?;
        // Nobody waits for the reply to version 4's last `close`.
        recording.wait_for_intervals(2)?;
        let mut native = mountstats(&mount)?;
        native.retain(|name, count| {
            *count -= before[name];
            *count > 0 && !HEARTBEATS.contains(&&**name)
        });
        check(move |seen| {
            drop(mounted);
            assert_eq!(["read", "rename", "link"].map(|op| native[op]), [17, 7, 3]);
            let args = ["--layer=rpc", "--by=op,target", "--job", &job];
            let mut traced = BTreeMap::new();
            for row in seen.capture.report(&args)?.rows {
                assert_eq!(row.target.as_deref(), Some(SERVER), "{row:?}");
                traced.insert(row.op.context("a row has no op")?, row.count);
            }
            traced.retain(|op, _| !UNLISTED.contains(&&**op));
            assert_eq!(traced, native);
            let all = seen.capture.report(&["--layer=rpc", "--by=job,op"])?;
            for row in all.rows {
                let is_background = row.unattributed.as_deref() == Some("background");
                assert!(
                    is_background || !HEARTBEATS.iter().any(|op| row.is(op)),
                    "{row:?}"
                );
            }
            Ok(())
        })
    })
}

fn bytes(lab: &Lab, kind: &'static Kind, prefix: &'static str) -> Result<Act> {
    let (mount, mounted) = kind.mount(lab)?;
    act(move |_, _| {
        let job = format!("{prefix}21");
        let file = mount.join(format!("file-{}", now_ns()?));
        let ledger = direct(&file, 43, 41).job(&job).run()?;
        check(move |seen| {
            drop(mounted);
            let report = seen.capture.report(&["--layer=rpc", "--by=job,op"])?;
            for op in ["write", "read"] {
                assert_eq!(report.of_job(&job, op), ledger.tally(op), "{op}");
            }
            Ok(())
        })
    })
}
