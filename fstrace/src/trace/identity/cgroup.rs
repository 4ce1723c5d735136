//! The job that a cgroup's path names.

use super::job::{Scheduler, SchedulerJob};
use crate::model::Text;

/// What a cgroup tells of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CgroupJob {
    pub job: SchedulerJob,
    pub step: Option<Text>,
    /// `job.id` is a SLUID, Slurm's unique id, from which the job's number cannot be worked out.
    pub is_sluid: bool,
}

/// The job in a process's `/proc/PID/cgroup`. The line of cgroup v2 is tried first.
pub fn in_proc_file(text: &str) -> Option<CgroupJob> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_by_key(|line| !line.starts_with("0::"));
    lines
        .into_iter()
        .find_map(|line| in_path(&line.splitn(3, ':').nth(2)?.split('/').collect::<Vec<_>>()))
}

/// `names` run from the root down. The outermost job wins, as a job can make cgroups within its
/// own.
pub fn in_path(names: &[&str]) -> Option<CgroupJob> {
    let names: Vec<&str> = names
        .iter()
        .copied()
        .filter(|name| !name.is_empty())
        .collect();
    // Below a user's own systemd anybody can make any name.
    let users = names.iter().position(|name| name.starts_with("user@"));
    let (names, users) = names.split_at(users.unwrap_or(names.len()));
    // From version 247 on, systemd puts a user's units in `app.slice`.
    let unit = users.iter().skip(1).find(|name| !name.ends_with(".slice"));
    outermost(names).or_else(|| plain(Scheduler::Flux, flux(unit?)?))
}

fn outermost(names: &[&str]) -> Option<CgroupJob> {
    (0..names.len()).find_map(|at| {
        let (name, below) = (names[at], &names[at + 1..]);
        slurm(name, below)
            .or_else(|| plain(Scheduler::Pbs, &pbs(name, below)?))
            .or_else(|| plain(Scheduler::Lsf, lsf(name, below)?))
            .or_else(|| plain(Scheduler::GridEngine, grid_engine(name, below)?))
            .or_else(|| plain(Scheduler::Kubernetes, &pod(name, below)?))
    })
}

fn plain(scheduler: Scheduler, id: &str) -> Option<CgroupJob> {
    Some(CgroupJob {
        job: SchedulerJob::new(scheduler, id),
        step: None,
        is_sluid: false,
    })
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn starts_with_digit(text: &&str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

fn slurm(name: &str, below: &[&str]) -> Option<CgroupJob> {
    let within = match below {
        _ if name.ends_with("slurmstepd.scope") => below,
        [uid, rest @ ..]
            if (name == "slurm" || name.starts_with("slurm_")) && uid.starts_with("uid_") =>
        {
            rest
        }
        _ => return None,
    };
    let folder = within.first()?;
    let is_base32 =
        |byte: u8| byte.is_ascii_digit() || byte.is_ascii_uppercase() && !b"ILOU".contains(&byte);
    let is_sluid = folder
        .strip_prefix('s')
        .is_some_and(|it| it.len() == 13 && it.bytes().all(is_base32));
    let id = if is_sluid {
        folder
    } else {
        folder.strip_prefix("job_").filter(|id| is_number(id))?
    };
    let step = within
        .get(1)
        .and_then(|step| step.strip_prefix("step_"))
        .map(Text::from);
    Some(CgroupJob {
        job: SchedulerJob::new(Scheduler::Slurm, id),
        step,
        is_sluid,
    })
}

fn pbs(name: &str, below: &[&str]) -> Option<String> {
    let id = match (name, below) {
        (_, ["jobs", folder, ..]) if name.contains("pbs") && name.ends_with(".service") => {
            return pbs_professional(folder);
        }
        (_, ["jobid", id, ..]) if name.ends_with(".service") => id,
        ("pbspro" | "torque", [id, ..]) => id,
        ("pbspro.slice", [slice, ..]) => slice.strip_prefix("pbspro-")?.strip_suffix(".slice")?,
        _ => return None,
    };
    // systemd escapes what a unit's name cannot hold.
    let escapes = [
        ("\\x2d", "-"),
        ("\\x2e", "."),
        ("\\x5b", "["),
        ("\\x5d", "]"),
    ];
    let id = Some(id).filter(starts_with_digit)?.to_owned();
    Some(
        escapes
            .iter()
            .fold(id, |id, (escape, plain)| id.replace(escape, plain)),
    )
}

/// On cgroup v2 the folder's name lacks the PBS server's. `417` and `417.1` are job 417, while
/// `417.2`, `417.3` and so on are the array's subjobs `417[1]`, `417[2]` and so on.
fn pbs_professional(folder: &str) -> Option<String> {
    let (id, suffix) = folder.split_once('.').unwrap_or((folder, ""));
    let id = Some(id).filter(starts_with_digit)?;
    Some(match suffix.parse::<u64>() {
        Ok(position @ 2..) if is_number(id) => format!("{id}[{}]", position - 1),
        _ => id.to_owned(),
    })
}

/// An array's elements keep their index, as in `417[3]`.
fn lsf<'a>(name: &str, below: &[&'a str]) -> Option<&'a str> {
    let ("lsf", [_cluster, job, ..]) = (name, below) else {
        return None;
    };
    job.strip_prefix("job.")?
        .split('.')
        .next()
        .filter(starts_with_digit)
}

/// An array's tasks keep their number, as in `417.3`.
fn grid_engine<'a>(name: &'a str, below: &[&'a str]) -> Option<&'a str> {
    let id = if let Some(prefix) = name.strip_suffix("-jobs.slice") {
        let scope = below.iter().find_map(|name| name.strip_suffix(".scope"))?;
        scope.strip_prefix(prefix)?.strip_prefix('.')?
    } else if name == "UGE" {
        below.first()?
    } else {
        name.strip_prefix("sge-shepherd-")?.strip_suffix(".scope")?
    };
    Some(id).filter(starts_with_digit)
}

fn flux(name: &str) -> Option<&str> {
    let unit = name.strip_suffix(".service")?;
    let (rank, id) = unit
        .strip_prefix("imp-")
        .unwrap_or(unit)
        .strip_prefix("shell-")?
        .split_once('-')?;
    (is_number(rank) && id.starts_with('f')).then_some(id)
}

fn pod(name: &str, below: &[&str]) -> Option<String> {
    if name != "kubepods" && !name.ends_with("kubepods.slice") {
        return None;
    }
    below.iter().take(2).find_map(|name| {
        let (_, uid) = name
            .strip_suffix(".slice")
            .unwrap_or(name)
            .rsplit_once("pod")?;
        let is_uid = uid.len() >= 32
            && uid
                .bytes()
                .all(|it| it.is_ascii_hexdigit() || b"-_".contains(&it));
        is_uid.then(|| uid.replace('_', "-"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(line: &str) -> String {
        in_proc_file(line).map_or("none".to_owned(), |found| {
            let words = [found.job.scheduler.name(), &found.job.id]
                .into_iter()
                .chain(found.step.as_deref());
            words
                .chain(found.is_sluid.then_some("sluid"))
                .collect::<Vec<_>>()
                .join(" ")
        })
    }

    #[test]
    fn every_spelling_of_slurms_cgroups_is_read() {
        let lines = include_str!("../../../../fixtures/trace/slurm-cgroup-names.txt").lines();
        let expected = [
            "slurm s8FJ2K7TQ4M100 0 sluid",
            "slurm 4112 batch",
            "slurm 4113 extern",
            "slurm 4114 interactive",
            "none",
            "none",
        ];
        assert_eq!(lines.map(summary).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_other_schedulers_are_read() {
        const POD: &str = "kubernetes 0b7e1c52-9d3a-4f6e-8a21-5c4d7e9f0a13";
        for (path, expected) in [
            ("/pbs_jobs.service/jobid/417.head", "pbs 417.head"),
            ("/pbs_jobs.service/jobs/417", "pbs 417"),
            ("/pbs_jobs.service/jobs/417.1/1", "pbs 417"),
            ("/pbs_jobs.service/jobs/417.4/1", "pbs 417[3]"),
            ("/pbs_jobs.service/jobs", "none"),
            ("/system.slice/builder.service/jobs/417", "none"),
            ("/pbspro/417[3].head", "pbs 417[3].head"),
            ("/pbspro.slice/pbspro-417.pbs\\x2d1.slice", "pbs 417.pbs-1"),
            ("/torque/417.head", "pbs 417.head"),
            ("/lsf/c1/job.417.9001.1700000000/tsk1", "lsf 417"),
            ("/lsf/c1/job.417[3].9001.1700000000", "lsf 417[3]"),
            (
                "/ocs8012.slice/ocs8012-jobs.slice/ocs8012.417.scope",
                "sge 417",
            ),
            (
                "/ocs.slice/ocs-jobs.slice/ocs-jobs-417.3.slice/ocs.417.3.scope",
                "sge 417.3",
            ),
            ("/system.slice/sge-shepherd-417-3.scope", "sge 417.3"),
            ("/UGE/417.3", "sge 417.3"),
            (
                "/user.slice/user-9.slice/user@9.service/imp-shell-0-f2Ab3.service",
                "flux f2Ab3",
            ),
            (
                "/user.slice/user-500.slice/user@500.service/app.slice/imp-shell-0-f2Ab3.service",
                "flux f2Ab3",
            ),
            (
                "/user.slice/user@9.service/app.slice/shell-12-f2Ab3.service/task",
                "flux f2Ab3",
            ),
            (
                "/user.slice/user@9.service/app.slice/tmux.service/shell-0-f2Ab3.service",
                "none",
            ),
            (
                "/kubepods/burstable/pod0b7e1c52-9d3a-4f6e-8a21-5c4d7e9f0a13/c0ffee",
                POD,
            ),
            (
                "/kubepods.slice/kubepods-pod0b7e1c52_9d3a_4f6e_8a21_5c4d7e9f0a13.slice/crio-1.scope",
                POD,
            ),
            ("/kubepods.slice/kubepods-besteffort.slice", "none"),
            ("/system.slice/sshd.service", "none"),
        ] {
            assert_eq!(summary(&format!("0::{path}")), expected, "{path}");
        }
    }

    #[test]
    fn a_user_cannot_forge_a_job() {
        assert_eq!(
            summary("0::/user.slice/user@9.service/slurmstepd.scope/job_1/step_0"),
            "none"
        );
        let nested = "0::/slurmstepd.scope/job_1/step_0/user/slurmstepd.scope/job_2/step_0";
        assert_eq!(summary(nested), "slurm 1 0");
        assert_eq!(
            summary("0::/slurmstepd.scope/job_1/step_0/user@9.service/shell-0-fA.service"),
            "slurm 1 0"
        );
    }
}
