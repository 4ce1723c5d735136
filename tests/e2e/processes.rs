//! Calls are charged to the right process, however short, old or contained it is.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::Result;
use fstrace_tests::{
    Act, Cgroup, Check, Hierarchy, Lab, PATIENCE, Process, Recording, Task, Test, Workload, act,
    check,
};

use crate::sessions::DEFAULT;
use crate::support::{NOBODY, rows_of, text};

pub fn tests() -> Vec<Test> {
    vec![
        Test::during(&DEFAULT, "five_hundred_one_shot_stats", one_shots),
        Test::before(&DEFAULT, "older_than_the_capture", older),
        Test::during(&DEFAULT, "a_fork_inherits_the_job", forks),
        Test::during(&DEFAULT, "an_exec_makes_a_new_owner", exec),
        Test::during(&DEFAULT, "threads_count_to_their_process", threads),
        Test::during(&DEFAULT, "moved_into_a_job_while_running", moved),
        Test::during(&DEFAULT, "name_and_user", user),
        Test::during(&DEFAULT, "in_a_container", container),
    ]
}

fn shell(script: &str, job: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.env_clear().env("PATH", "/usr/bin:/bin");
    command.env("SLURM_JOB_ID", job).args(["-ec", script, "sh"]);
    command
}

fn one_shots(lab: &Lab, _: &Recording) -> Result<Check> {
    let file = lab.path("stat");
    fs::write(&file, "")?;
    let script = r#"for i in $(seq 500); do stat --cached=never -c %s "$1"; done"#;
    let stats = Process::spawn(shell(script, "6101").arg(file))?;
    let sizes = stats.wait_within(5 * PATIENCE)?.success()?.stdout;
    assert_eq!(sizes.lines().count(), 500);
    check(|seen| {
        let rows = seen.report.rows.iter().filter(|row| row.is("getattr"));
        let ours = rows.filter(|row| row.job.as_deref() == Some("6101"));
        let stats = ours.filter(|row| row.comm.as_deref() == Some("stat"));
        let pids: BTreeSet<_> = stats.map(|row| row.pid).collect();
        assert_eq!(pids.len(), 500);
        Ok(())
    })
}

fn older(lab: &Lab) -> Result<Act> {
    let path = "/system.slice/slurmstepd.scope/job_6202/step_0/user/task_0";
    let cgroup = Cgroup::create(lab, Hierarchy::V2, path)?;
    let by_variable = Workload::statfs(&lab.mount, 11).job("6201").prepare()?;
    let by_cgroup = Workload::statfs(&lab.mount, 13).cgroup(&cgroup).prepare()?;
    let parent = Workload::forks(&lab.mount, 17);
    let parent = parent.job("6203").prepare()?;
    act(move |_, _| {
        for workload in [by_variable, by_cgroup, parent] {
            workload.finish()?;
        }
        drop(cgroup);
        check(|seen| {
            let counts = ["6201", "6202", "6203"].map(|j| seen.report.of_job(j, "statfs").count);
            assert_eq!(counts, [11, 13, 17]);
            Ok(())
        })
    })
}

fn forks(lab: &Lab, _: &Recording) -> Result<Check> {
    let ledger = Workload::forks(&lab.mount, 23).job("6301").run()?;
    check(move |seen| {
        for child in ledger.children {
            let row = seen.report.row(child, "statfs")?;
            assert_eq!((row.count, row.job.as_deref()), (1, Some("6301")));
        }
        let parent = ledger.pid.to_string();
        let family = seen.capture.report(&["--pid", &parent])?;
        assert_eq!(family.tally("statfs", |_| true).count, 23);
        Ok(())
    })
}

fn exec(lab: &Lab, _: &Recording) -> Result<Check> {
    let script = r#": > "$1/file"; export SLURM_JOB_ID=6402; exec mkdir "$1/directory""#;
    let finished = Process::run(shell(script, "6401").arg(lab.dir("exec")?))?;
    let pid = finished.success()?.pid;
    check(move |seen| {
        let report = seen.capture.report(&["--by", "job,comm,pid,op"])?;
        for (op, comm, job) in [("create", "sh", "6401"), ("mkdir", "mkdir", "6402")] {
            let row = report.row(pid, op)?;
            let found = (row.count, row.comm.as_deref(), row.job.as_deref());
            assert_eq!(found, (1, Some(comm), Some(job)));
        }
        Ok(())
    })
}

fn threads(lab: &Lab, _: &Recording) -> Result<Check> {
    let task = Task::Statfs {
        dir: lab.mount.clone(),
        threads: 13,
        each: 7,
    };
    let pid = Workload::new(task).job("6501").run()?.pid;
    check(move |seen| {
        let row = seen.report.row(pid, "statfs")?;
        assert_eq!((row.count, row.comm.as_deref()), (91, Some("workload")));
        assert_eq!(seen.report.of_job("6501", "statfs").count, 91);
        Ok(())
    })
}

/// As pam_slurm_adopt does with a login.
fn moved(lab: &Lab, _: &Recording) -> Result<Check> {
    let path = "/system.slice/slurmstepd.scope/job_6601/step_extern/user/task_special";
    let cgroup = Cgroup::create(lab, Hierarchy::V2, path)?;
    let workload = Workload::statfs(&lab.mount, 5).prepare()?;
    fs::write(cgroup.procs(), workload.pid().to_string())?;
    workload.finish()?;
    check(|seen| {
        assert_eq!(seen.report.of_job("6601", "statfs").count, 5);
        Ok(())
    })
}

fn user(lab: &Lab, _: &Recording) -> Result<Check> {
    let pid = Workload::statfs(&lab.mount, 5).uid(NOBODY).run()?.pid;
    check(move |seen| {
        let report = seen.capture.report(&["--by", "user,pid,op"])?;
        let row = report.row(pid, "statfs")?;
        assert_eq!((row.count, row.uid), (5, Some(NOBODY)));
        assert_eq!(row.user.as_deref(), Some("nobody"));
        assert_eq!(row.comm.as_deref(), Some("workload"));
        Ok(())
    })
}

/// With pid and mount namespaces of its own, and the mount bound to another place.
fn container(lab: &Lab, _: &Recording) -> Result<Check> {
    let inside = lab.local_dir("inside")?;
    let script = r#"mount --bind "$1" "$2"; shift 2; exec "$@""#;
    let unshare = ["unshare", "--pid", "--kill-child", "--mount-proc"];
    let bind = ["sh", "-ec", script, "sh", text(&lab.mount), text(&inside)];
    let workload = Workload::statfs(&inside, 19).job("6701");
    let workload = workload.under([&unshare[..], &bind].concat()).prepare()?;
    let children = format!("/proc/{0}/task/{0}/children", workload.pid());
    let pid: u32 = fs::read_to_string(children)?.trim().parse()?;
    assert_eq!(workload.finish()?.pid, 1);
    let mount = lab.mount.clone();
    check(move |seen| {
        let row = seen.report.row(pid, "statfs")?;
        assert_eq!((row.count, row.job.as_deref()), (19, Some("6701")));
        assert_eq!(row.mount.as_deref(), Some(text(&mount)));
        assert!(rows_of(&seen.report, 1).is_empty());
        Ok(())
    })
}
