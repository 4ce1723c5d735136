//! What fstrace sees on a Lustre client is what the servers count, wherever they are.

use std::fs::File;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fstrace_tests::{
    Guard, Lab, Process, Promise, Recording, Task, Test, Workload, fstrace, wait_until,
};
use serde_json::json;

use crate::lustre::name_jobs;
use crate::support::{LUSTRE, json_of, servers_lctl, text, writers};

const STRIPE: u32 = 64 << 10;
/// Each job's id, and how many stripes it writes and reads.
const JOBS: [(&str, u32, u32); 2] = [("8801", 13, 7), ("8802", 29, 19)];

pub fn tests() -> Vec<Test> {
    let test = Test::new("bytes_equal_those_of_the_servers", bytes);
    vec![
        test.on(LUSTRE).proves(Promise::ExactCounts),
        Test::new("names_a_culprit_that_is_not_traced", culprit)
            .on(LUSTRE)
            .beside_the_servers(),
    ]
}

/// The bytes that the OSTs have counted, of one job and for `read` or `write`.
fn on_osts(stats: &str, job: &str, op: &str) -> Result<u64> {
    let mut bytes = 0;
    for entry in stats.split("- job_id:").skip(1) {
        let id = entry.split_whitespace().next().unwrap_or_default();
        if id.trim_matches('"') == job {
            let (_, line) = entry
                .split_once(&format!("{op}_bytes:"))
                .context(op.to_owned())?;
            let (_, sum) = line.split_once("sum:").context("no sum")?;
            let sum = sum.split([',', '}']).next().unwrap_or_default();
            bytes += sum.trim().parse::<u64>()?;
        }
    }
    Ok(bytes)
}

fn bytes(lab: &Lab) -> Result<()> {
    let _named = name_jobs("SLURM_JOB_ID", "%e.%u")?;
    let mut workloads = Vec::new();
    for (job, writes, reads) in JOBS {
        let file = lab.path("job-stats");
        let layout = ["setstripe", "-c", "2", "-S", "64k", text(&file)];
        Process::output(Command::new("lfs").args(layout))?;
        let task = Task::Direct {
            file,
            size: STRIPE as usize,
            writes,
            reads,
        };
        workloads.push(Workload::new(task).job(job).prepare()?);
    }
    nix::unistd::syncfs(File::open(&lab.mount)?)?;
    servers_lctl(&["set_param", "obdfilter.*.job_stats=clear"])?;
    let recording = Recording::start(lab, "job-stats", &[])?;
    workloads.iter_mut().try_for_each(|it| it.go())?;
    for workload in workloads {
        workload.finish()?;
    }
    let capture = recording.stop()?;
    let stats = servers_lctl(&["get_param", "-n", "obdfilter.*.job_stats"])?;
    let calls = capture.report(&["--layer=vfs", "--by=job,op"])?;
    for (job, writes, reads) in JOBS {
        for (op, stripes) in [("write", writes), ("read", reads)] {
            let counted = on_osts(&stats, job, op)?;
            assert_eq!(counted, u64::from(stripes * STRIPE), "{job} {op}\n{stats}");
            assert_eq!(calls.of_job(job, op).bytes, counted, "{job} {op}");
        }
    }
    capture.document()?.totals.check_nothing_lost()
}

/// Has the OSTs take only so many I/O requests of each kind a second, in the order of their coming.
/// The crowd then slows the victim by the queue, and far more than a busy host does by chance.
fn limit_the_osts(per_second: u32) -> Result<Guard> {
    let set = |setting: &str| {
        servers_lctl(&["set_param", &format!("ost.OSS.ost_io.{setting}")]).map(drop)
    };
    set("nrs_policies=tbf opcode")?;
    let limited = Guard::new(move || set("nrs_policies=fifo"));
    set(&format!("nrs_tbf_rule=change default rate={per_second}"))?;
    Ok(limited)
}

/// The crowd writes through a second client, which stands for a node without fstrace.
fn culprit(lab: &Lab) -> Result<()> {
    const PHASE: Duration = Duration::from_secs(40);
    let _named = name_jobs("SLURM_JOB_ID", "%e.%u")?;
    let dir = lab.dir("crowded")?;
    Process::output(Command::new("lfs").args(["setstripe", "-c", "1", "-i", "1", text(&dir)]))?;
    let (other_node, _mounted) = lab.mount_again()?;
    let same_dir = other_node.join(dir.strip_prefix(&lab.mount)?);
    let crowd = |seconds| writers(&same_dir, "crowd", 12, seconds);
    Process::output(crowd(1).arg("--create_only=1"))?;
    let _limited = limit_the_osts(30)?;
    let victim = Process::spawn(writers(&dir, "victim", 1, 3600).arg("--thinktime=50ms"))?;
    // Lustre's sources share a budget of time, which the others would use up.
    let flags = [
        "--no-source=lustre-targets",
        "--no-source=lustre-imports",
        "--stats-interval=2s",
        "--mount",
        text(&lab.mount),
    ];
    let recording = Recording::start(lab, "untraced-culprit", &flags)?;
    sleep(PHASE);
    let readings = || {
        let text = recording.text()?;
        anyhow::Ok(text.lines().filter(|it| it.contains("\"crowd\"")).count())
    };
    let (earlier, began) = (readings()?, Instant::now());
    let flood = Process::spawn(&mut crowd(3600))?;
    sleep(PHASE);
    // Slow readings come seldom, and the time between two of them must lie within the flood.
    for count in [earlier + 1, earlier + 2] {
        wait_until("job_stats has the crowd", || Ok(readings()? >= count))?;
    }
    drop(flood);
    sleep(began.elapsed());
    let capture = recording.stop()?;
    drop(victim);

    let calls = capture.report(&["--layer=all", "--by=job,op"])?;
    let is_traced = |job| calls.rows.iter().any(|it| it.job.as_deref() == Some(job));
    assert!(is_traced("victim") && !is_traced("crowd"));
    let report = json_of(fstrace().arg("report").arg(&capture.path))?;
    let findings = report["findings"].as_array().context("no findings")?;
    let blames = findings.iter().filter(|it| it["kind"] == "interference");
    let blames = Vec::from_iter(blames.map(|it| json!([it["job"], it["culprit"]])));
    assert_eq!(blames, [json!(["victim", "crowd"])], "{findings:#?}");
    Ok(())
}
