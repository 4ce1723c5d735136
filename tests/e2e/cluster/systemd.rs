//! The unit that is shipped, under a real systemd in a guest.
//!
//! The guest's first process is a shell, so root's own manager runs it. That applies the same
//! capabilities, filters and mounts.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fstrace_tests::{Capture, Feature, Guard, Lab, Process, Task, Workload, fstrace, wait_until};

use super::packaging;
use super::server::{Scrape, get, only_capture};
use super::slurm::end_all_in;
use crate::support::NOBODY;

const CGROUP: &str = "/sys/fs/cgroup/manager";

pub fn unit(lab: &Lab) -> Result<()> {
    let home = lab.local_dir("systemd")?;
    let units = home.join(".config/systemd/user");
    let log = home.join("log");
    fs::create_dir_all(units.join("fstrace.service.d"))?;
    fs::copy(packaging("fstrace.service"), units.join("fstrace.service"))?;
    let logging = format!("[Service]\nStandardError=append:{}\n", log.display());
    fs::write(units.join("fstrace.service.d/log.conf"), logging)?;
    fs::write(units.join("default.target"), "[Unit]\n")?;
    fs::copy(fstrace().get_program(), "/usr/local/bin/fstrace")?;
    // What the system's own manager would have made.
    fs::create_dir_all("/run/systemd/system")?;
    fs::create_dir_all("/run/systemd/inaccessible/dir")?;
    fs::create_dir(CGROUP)?;
    let _undo = Guard::new(|| {
        fs::remove_file("/usr/local/bin/fstrace")?;
        fs::remove_dir_all("/run/systemd")?;
        end_all_in(Path::new(CGROUP))
    });
    let command = |program: &str| {
        let mut command = Command::new(program);
        command.env("HOME", &home).env("XDG_RUNTIME_DIR", &home);
        command
    };
    let manage = format!(
        "echo 0 > {CGROUP}/cgroup.procs; exec /lib/systemd/systemd --user --log-target=console"
    );
    let manager = Process::spawn(command("sh").args(["-c", &manage]))?;
    let logs = || manager.stderr() + &fs::read_to_string(&log).unwrap_or_default();
    wait_until("systemd listens", || {
        Ok(home.join("systemd/private").exists())
    })
    .with_context(logs)?;
    let systemctl = |verb| Process::output(command("systemctl").args(["--user", verb, "fstrace"]));

    // Another user's job that is older than the service takes every capability.
    let dir = lab.dir("unit")?;
    std::os::unix::fs::chown(&dir, Some(NOBODY), None)?;
    let task = Task::Mkdirs { dir, count: 7 };
    let older = Workload::new(task).job("7801").uid(NOBODY).prepare()?;
    systemctl("start").with_context(logs)?;
    wait_until("it traces", || {
        ensure!(!logs().contains("fstrace: "), "it complains");
        systemctl("is-active")?;
        Ok(logs().contains("tracing "))
    })
    .with_context(logs)?;
    older.finish()?;
    let scrape = || Scrape::parse(get("127.0.0.1:9859".parse()?, "/metrics")?);
    wait_until("the calls are counted", || {
        Ok(scrape()?.calls("vfs", "mkdir") >= 7)
    })?;
    let scrape = scrape()?;
    let unavailable = ["vfs", "wait", "rpc"].map(|layer| {
        let labels = [("fs", "ceph"), ("layer", layer), ("status", "unavailable")];
        scrape.sum("fstrace_probes", &labels)
    });
    // That is `pending_lookup`.
    let refused_waits = f64::from(!lab.has(Feature::InnerProbes));
    assert_eq!(unavailable, [0.0, refused_waits, 0.0].map(Some));
    assert_eq!(
        scrape.sum("fstrace_source_up", &[]),
        Some(1.0),
        "{}",
        scrape.text
    );
    systemctl("stop")?;

    let state = [".config/fstrace", ".local/state/fstrace"].map(|it| home.join(it));
    let state = state
        .iter()
        .find(|it| it.is_dir())
        .context("no folder of captures")?;
    let path = only_capture(state, "7801.").with_context(logs)?;
    assert_eq!(path.metadata()?.uid(), NOBODY);
    assert_eq!(
        Capture::at(&path)
            .report(&[])?
            .of_job("7801", "mkdir")
            .count,
        7
    );
    ensure!(!logs().contains("fstrace: "), "{}", logs());
    Ok(())
}
