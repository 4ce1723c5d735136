//! Kubernetes' pods, from the cgroups and folders that a kubelet makes.

use std::process::Command;

use anyhow::Result;
use fstrace_tests::{Capture, Cgroup, Hierarchy, Lab, Process, Recording, Workload, fstrace};

use super::server::{Server, only_capture};
use crate::support::text;

const NAMED: &str = "7c1d9e20-3b44-4a5f-9c68-0d1e2f3a4b5c";
const UNNAMED: &str = "7c1d9e20-3b44-4a5f-9c68-ffffffffffff";
const NAME: &str = "ml/train-0";

pub fn names(lab: &Lab) -> Result<()> {
    let keep = lab.local_dir("keep")?;
    let with_own_logs = format!(
        r#"mount -t tmpfs logs /var/log && mkdir -p /var/log/pods/ml_train-0_{NAMED} && exec "$@""#
    );
    let mut serve = Command::new("unshare");
    serve
        .args(["--mount", "sh", "-c", &with_own_logs, "sh"])
        .arg(fstrace().get_program());
    let server = Server::spawn(serve.args([
        "serve",
        "--listen=0",
        "--keep",
        text(&keep),
        "--mount",
        text(&lab.mount),
    ]))?;
    Recording::warm_up(&lab.mount)?;
    for (uid, count) in [(NAMED, 11), (UNNAMED, 13)] {
        let cgroup = Cgroup::create(
            lab,
            Hierarchy::V2,
            &format!("/kubepods/besteffort/pod{uid}/c0ffee"),
        )?;
        Workload::statfs(&lab.mount, count).cgroup(&cgroup).run()?;
    }
    server.scrape_when("both pods have their calls", |scrape| {
        let calls = |job| scrape.sum("fstrace_job_operations_total", &[("jobid", job)]);
        [calls(NAME), calls(UNNAMED)] == [Some(11.0), Some(13.0)]
    })?;
    server.stop()?;

    for id in [NAME, NAMED] {
        for input in [&keep, &only_capture(&keep, NAMED)?] {
            let report = Capture::at(input).report(&["--job", id])?;
            assert_eq!(report.of_job(NAME, "statfs").count, 11, "{id} in {input:?}");
        }
        let why = Process::output(fstrace().args(["why", id]).arg(&keep))?;
        assert!(why.contains(NAME), "{why}");
    }
    Ok(())
}
