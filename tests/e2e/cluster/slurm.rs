//! A real Slurm of one node, in a guest.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use fstrace_tests::{Capture, Guard, Lab, Process, Task, Workload, fstrace, wait_until};
use nix::mount::{MsFlags, mount, umount};

use super::packaging;
use super::server::{Server, captures, is_closed, only_capture, readable_by};
use crate::support::{public_dir, text};

/// `nobody` and `daemon`: Slurm runs jobs only for users that the node knows.
const USERS: [u32; 2] = [65534, 1];

pub fn two_jobs(lab: &Lab) -> Result<()> {
    forget_cgroup_v1(lab)?;
    let (folder, keep) = (public_dir(lab)?, lab.local_dir("keep")?);
    install_epilog(&folder, &keep)?;
    let slurm = Slurm::start(&folder)?;
    let server = Server::start(lab, &lab.mount, &["--keep", text(&keep), "-i", "5s"])?;
    // The checkout may be out of the users' reach.
    let program = slurm.folder.join("workload");
    fs::copy(Workload::program(), &program)?;
    let mut jobs = Vec::new();
    for (uid, count) in USERS.into_iter().zip([11, 13]) {
        let dir = lab.dir("job")?;
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o777))?;
        let task = serde_json::to_string(&Task::Mkdirs { dir, count })?;
        // Each claims to be the other.
        let claim = 2 - jobs.len();
        let script = format!(
            "SLURM_JOB_ID={claim} SLURM_JOBID={claim} {} '{task}'",
            program.display()
        );
        let mut sbatch = slurm.command("sbatch");
        sbatch
            .args(["--parsable", "--wrap", &script])
            .uid(uid)
            .gid(uid);
        jobs.push((Process::output(&mut sbatch)?.trim().to_owned(), uid, count));
    }
    let closed = || {
        Ok(captures(&keep, "")?
            .iter()
            .filter(|it| is_closed(it))
            .count()
            == 2)
    };
    wait_until("both jobs' captures are closed", closed).with_context(|| slurm.logs())?;
    server.stop()?;

    assert_eq!([&jobs[0].0, &jobs[1].0], ["1", "2"]);
    for (job, uid, count) in jobs {
        let path = only_capture(&keep, &format!("{job}."))?;
        let report = Capture::at(&path).report(&["--layer=all"])?;
        assert!(report.rows.iter().all(|row| row.job.as_ref() == Some(&job)));
        let calls = report.in_layer("vfs").of_job(&job, "mkdir");
        assert_eq!((calls.count, calls.errnos.len()), (count.into(), 0));
        let content = Process::output(Command::new("zcat").arg(&path))?;
        assert!(content.contains(r#""job_source":"cgroup""#), "{content}");
        assert!(
            !content.contains(r#""job_source":"environment""#),
            "{content}"
        );
        let output = folder.join(format!("slurm-{job}.out"));
        let is_explained = || Ok(fs::read_to_string(&output)?.contains(&format!("up job {job}:")));
        wait_until("the epilog has explained the job", is_explained)
            .with_context(|| slurm.logs())?;
        assert_eq!(path.metadata()?.uid(), uid);
        for reader in USERS {
            assert_eq!(readable_by(&path, reader)?, reader == uid);
        }
    }

    // With no service and no program, the epilog still harms neither a job nor the node.
    fs::remove_file(folder.join("fstrace"))?;
    Process::output(slurm.command("sbatch").args(["--wait", "--wrap", "true"]))?;
    slurm.wait_until_idle()
}

/// The shipped script, with the two settings at its top changed as a site would.
fn install_epilog(folder: &Path, keep: &Path) -> Result<()> {
    fs::copy(fstrace().get_program(), folder.join("fstrace"))?;
    let script = fs::read_to_string(packaging("slurm/epilog.sh"))?
        .replace("\nPATH=", &format!("\nPATH={}:", folder.display()))
        .replace("KEEP=/var/lib/fstrace", &format!("KEEP={}", keep.display()));
    let epilog = folder.join("epilog.sh");
    fs::write(&epilog, script)?;
    Ok(fs::set_permissions(
        epilog,
        fs::Permissions::from_mode(0o755),
    )?)
}

/// slurmd refuses a node with both versions. The hierarchy that other tests made in this guest
/// goes only with an unmount that comes after its removed cgroups have been freed.
fn forget_cgroup_v1(lab: &Lab) -> Result<()> {
    let (root, kind) = (lab.local_dir("freezer")?, Some("cgroup"));
    wait_until("cgroup v1 is gone", || {
        if !fs::read_to_string("/proc/self/cgroup")?.contains(":freezer:") {
            return Ok(true);
        }
        mount(kind, &root, kind, MsFlags::empty(), Some("freezer"))?;
        for entry in fs::read_dir(&root)?
            .flatten()
            .filter(|it| it.path().is_dir())
        {
            end_all_in(&entry.path())?;
        }
        umount(&root)?;
        thread::sleep(Duration::from_secs(1));
        Ok(false)
    })
}

struct Slurm {
    folder: PathBuf,
    daemons: Vec<Process>,
    _cgroups: Guard,
}

impl Slurm {
    fn start(folder: &Path) -> Result<Self> {
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let dir = folder.display();
        let settings = format!(
            "ClusterName=lab\nSlurmctldHost={host}\nAuthInfo=socket={dir}/munge\n\
             StateSaveLocation={dir}/state\nSlurmdSpoolDir={dir}/spool\n\
             SlurmctldPidFile={dir}/slurmctld.pid\nSlurmdPidFile={dir}/slurmd.pid\n\
             ProctrackType=proctrack/cgroup\nSelectType=select/cons_tres\nMpiDefault=none\n\
             SlurmdParameters=config_overrides\nMessageTimeout=60\nMailProg=/bin/true\n\
             SchedulerParameters=batch_sched_delay=0\nEpilog={dir}/epilog.sh\n\
             NodeName={host} CPUs=2\nPartitionName=all Nodes={host} Default=YES\n"
        );
        fs::write(folder.join("slurm.conf"), settings)?;
        fs::write(folder.join("cgroup.conf"), "IgnoreSystemd=yes\n")?;
        fs::write(
            folder.join("key"),
            fs::read("/proc/sys/kernel/random/uuid")?,
        )?;
        fs::set_permissions(folder.join("key"), fs::Permissions::from_mode(0o600))?;
        fs::create_dir_all("/sys/fs/cgroup/system.slice")?;
        let scope = format!("/sys/fs/cgroup/system.slice/{host}_slurmstepd.scope");
        let mut slurm = Self {
            folder: folder.to_owned(),
            daemons: Vec::new(),
            // slurmd leaves a helper of its own there.
            _cgroups: Guard::new(move || end_all_in(Path::new(&scope))),
        };
        let files = [
            ("socket", "munge"),
            ("key-file", "key"),
            ("pid-file", "pid"),
            ("seed-file", "seed"),
        ];
        let mut munged = slurm.command("munged");
        munged.args(["--foreground", "--force"]);
        munged.args(files.map(|(flag, file)| format!("--{flag}={dir}/{file}")));
        slurm.daemons.push(Process::spawn(&mut munged)?);
        wait_until("munged listens", || Ok(folder.join("munge").exists()))
            .with_context(|| slurm.logs())?;
        for daemon in ["slurmctld", "slurmd"] {
            slurm
                .daemons
                .push(Process::spawn(slurm.command(daemon).arg("-D"))?);
        }
        slurm.wait_until_idle()?;
        Ok(slurm)
    }

    fn wait_until_idle(&self) -> Result<()> {
        let is_idle = || {
            let states = Process::run(self.command("sinfo").args(["--noheader", "--format=%T"]))?;
            Ok(states.stdout.trim() == "idle")
        };
        wait_until("the node is idle", is_idle).with_context(|| self.logs())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("SLURM_CONF", self.folder.join("slurm.conf"));
        command.current_dir(&self.folder);
        command
    }

    fn logs(&self) -> String {
        let outputs =
            ["slurm-1.out", "slurm-2.out"].map(|it| fs::read_to_string(self.folder.join(it)));
        let daemons = self.daemons.iter().map(Process::stderr);
        daemons.chain(outputs.into_iter().flatten()).collect()
    }
}

/// Ends the processes of a cgroup that the test has had made, and removes it.
pub fn end_all_in(cgroup: &Path) -> Result<()> {
    for entry in fs::read_dir(cgroup)?
        .flatten()
        .filter(|it| it.path().is_dir())
    {
        end_all_in(&entry.path())?;
    }
    wait_until("a cgroup is empty", || {
        for pid in fs::read_to_string(cgroup.join("cgroup.procs"))?.lines() {
            let pid = nix::unistd::Pid::from_raw(pid.parse()?);
            let _ = nix::sys::signal::kill(pid, nix::sys::signal::Signal::SIGKILL);
        }
        Ok(fs::remove_dir(cgroup).is_ok())
    })
}
