//! Two jobs at once: counts, bytes and errors are exactly the workload's, by every mechanism.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use fstrace_tests::{
    Act, Check, Counts, Feature, Lab, Ledger, Promise, Recording, Report, Seen, Session, Tally,
    Task, Test, Workload, act, check,
};

use crate::sessions::{DEFAULT, FENTRY, KPROBE, TRACEPOINT, UPROBE};
use crate::support::{CEPH, GLUSTER, IN_KERNEL, local_gluster, rows_of, volume};

pub const EXACT: [&str; 8] = [
    "read", "write", "fsync", "create", "mkdir", "rmdir", "rename", "unlink",
];

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        Test::during(&DEFAULT, "by_default", |lab, _| in_kernel(lab, "100")).on(IN_KERNEL),
        Test::during(&DEFAULT, "other_file_systems_count_nowhere", elsewhere),
        Test::during(&DEFAULT, "the_books_balance", |_, _| books()),
    ];
    for (session, feature) in [(&UPROBE, None), (&TRACEPOINT, Some(Feature::ExactSyscalls))] {
        let name = |what| format!("{}::{what}", session.name);
        let two_jobs = Test::before(session, name("two_jobs"), by_daemon);
        let group = [
            feature.into_iter().fold(two_jobs, Test::needs),
            Test::during(session, name("is_what_ran"), |_, _| ran(session, "fop")),
            Test::during(session, name("the_books_balance"), |_, _| books()),
        ];
        tests.extend(group.map(|test| test.on(GLUSTER)));
    }
    for (session, feature) in [(&KPROBE, Feature::Guest), (&FENTRY, Feature::Fentry)] {
        let name = |what| format!("{}::{what}", session.name);
        let group = [
            Test::during(session, name("two_jobs"), |lab, _| in_kernel(lab, "200")).on(IN_KERNEL),
            Test::before(session, name("two_jobs_on_gluster"), in_guest).on(CEPH),
            Test::during(session, name("is_what_ran"), |_, _| ran(session, "vfs")).on(IN_KERNEL),
            Test::during(session, name("the_books_balance"), |_, _| books()).on(IN_KERNEL),
        ];
        tests.extend(group.map(|test| test.needs(feature)));
    }
    let proving = |test: Test| test.proves(Promise::ExactCounts);
    tests.into_iter().map(proving).collect()
}

/// What the processes of some jobs did, with their job ids.
pub struct Jobs(pub Vec<(String, Ledger)>);

impl Jobs {
    /// Runs two processes of the job `{prefix}1` and one of `{prefix}2`, all at once.
    pub fn run(mount: &Path, prefix: &str, direct_only: bool) -> Result<Self> {
        let plan = [(1, Counts::SMALL), (1, Counts::LARGE), (2, Counts::LARGE)];
        let mut running = Vec::new();
        for (index, (number, counts)) in plan.into_iter().enumerate() {
            let job = format!("{prefix}{number}");
            let run = std::process::id();
            let dir = mount.join(format!(
                "job-{run}-{}-{job}-{index}",
                crate::support::now_ns()?
            ));
            let task = Task::Mixed {
                dir,
                counts,
                direct_only,
            };
            running.push((Workload::new(task).job(&job).prepare()?, job));
        }
        for (workload, _) in &mut running {
            workload.go()?;
        }
        let finished = running.into_iter();
        let ledgers = finished.map(|(workload, job)| Ok((job, workload.finish()?)));
        Ok(Self(ledgers.collect::<Result<_>>()?))
    }

    pub fn total(&self, op: &str, wanted: impl Fn(&str) -> bool) -> Tally {
        let mut sum = Tally::default();
        for (_, ledger) in self.0.iter().filter(|(job, _)| wanted(job)) {
            sum.add(&ledger.tally(op));
        }
        sum
    }

    pub fn check(&self, seen: &Seen, layer: &str) -> Result<()> {
        let by_pid = seen.layers.in_layer(layer);
        let by_job: Report = seen.capture.report(&["--layer", layer, "--by", "job,op"])?;
        for (job, ledger) in &self.0 {
            for op in EXACT {
                let (pid, expected) = (ledger.pid, ledger.tally(op));
                assert!(expected.count > 0, "the workload made no {op}");
                assert_eq!(by_pid.of_pid(pid, op), expected, "{layer} {op} of {pid}");
                let expected = self.total(op, |other| other == job);
                assert_eq!(by_job.of_job(job, op), expected, "{layer} {op} of {job}");
            }
        }
        for row in &by_job.rows {
            assert_eq!(row.errors, row.errnos.values().sum::<u64>(), "{row:?}");
        }
        Ok(())
    }
}

fn in_kernel(lab: &Lab, prefix: &str) -> Result<Check> {
    let jobs = Jobs::run(&lab.mount, prefix, false)?;
    check(move |seen| jobs.check(seen, "vfs"))
}

fn by_daemon(lab: &Lab) -> Result<Act> {
    let name = format!("counts{}", crate::support::now_ns()?);
    let (mount, mounted) = volume(lab, &name, &["--write-behind", "off"])?;
    act(move |_, _| {
        Recording::warm_up(&mount)?;
        let jobs = Jobs::run(&mount, "300", true)?;
        check(move |seen| {
            drop(mounted);
            jobs.check(seen, "fop")
        })
    })
}

fn in_guest(lab: &Lab) -> Result<Act> {
    let (mount, mounted) = local_gluster(lab)?;
    act(move |_, _| {
        Recording::warm_up(&mount)?;
        let any = Jobs::run(&mount, "400", false)?;
        let direct = Jobs::run(&mount, "500", true)?;
        check(move |seen| {
            drop(mounted);
            any.check(seen, "vfs")?;
            direct.check(seen, "vfs")?;
            direct.check(seen, "fop")
        })
    })
}

fn elsewhere(lab: &Lab, _: &Recording) -> Result<Check> {
    // Not every kernel's tmpfs allows direct I/O.
    let dir = tempfile::tempdir_in(&lab.out)?;
    let jobs = Jobs::run(dir.path(), "600", false)?;
    check(move |seen| {
        for (_, ledger) in &jobs.0 {
            let rows = rows_of(&seen.layers, ledger.pid);
            assert!(rows.is_empty(), "{rows:#?}");
        }
        Ok(())
    })
}

/// Most of the layer's probes use the mechanism that the session is named after.
fn ran(session: &'static Session, layer: &'static str) -> Result<Check> {
    check(move |seen| {
        let probes = seen.document.all("probe");
        let attached = probes.filter(|p| p["layer"] == layer && p["status"] == "attached");
        let (asked, other): (Vec<_>, Vec<_>) =
            attached.partition(|probe| probe["mechanism"] == session.name);
        assert!(asked.len() > other.len(), "{other:#?}");
        let others: BTreeSet<_> = other.iter().map(|p| p["mechanism"].as_str()).collect();
        let fallback = (session.name == "fentry").then_some("kprobe");
        assert!(others.iter().all(|other| *other == fallback), "{others:?}");
        Ok(())
    })
}

fn books() -> Result<Check> {
    check(|seen| {
        assert_eq!(seen.report.lost["total"], 0);
        seen.document.totals.check_nothing_lost()
    })
}
