//! Each scheduler's jobs are recognised, by real cgroups and by the environment.

use anyhow::Result;
use fstrace_tests::Hierarchy::{V1, V2};
use fstrace_tests::{Cgroup, Check, Hierarchy, Lab, Recording, Test, Workload, check};
use serde_json::{Value, json};

use crate::sessions::DEFAULT;

type Variables = &'static [(&'static str, &'static str)];

/// Where a process runs, and the fields that its owner record must then have.
struct Case {
    cgroup: Option<(Hierarchy, &'static str)>,
    variables: Vec<(String, String)>,
    expected: Value,
}

impl Case {
    fn new(variables: Variables, expected: Value) -> Self {
        let variables = variables.iter();
        Self {
            cgroup: None,
            variables: variables
                .map(|(n, v)| (n.to_string(), v.to_string()))
                .collect(),
            expected,
        }
    }

    fn env(variables: Variables, scheduler: &str, job: &str) -> Self {
        let expected = json!({"job": job, "scheduler": scheduler, "job_source": "environment"});
        Self::new(variables, expected)
    }

    fn cgroup(hierarchy: Hierarchy, path: &'static str, scheduler: &str, job: &str) -> Self {
        let expected = json!({"job": job, "scheduler": scheduler, "job_source": "cgroup"});
        Self::new(&[], expected).inside(hierarchy, path)
    }

    fn no_job(variables: Variables) -> Self {
        Self::new(variables, json!({"job": null, "unattributed": "no_job"}))
    }

    fn inside(mut self, hierarchy: Hierarchy, path: &'static str) -> Self {
        self.cgroup = Some((hierarchy, path));
        self
    }

    fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Puts `count` variables of `size` bytes before the others.
    fn padded(mut self, count: usize, size: usize) -> Self {
        let padding = (0..count).map(|index| (format!("PAD{index:05}"), "x".repeat(size - 10)));
        self.variables.splice(..0, padding);
        self
    }

    fn and(mut self, field: &str, value: &str) -> Self {
        self.expected[field] = value.into();
        self
    }

    fn run(self, lab: &Lab) -> Result<Check> {
        let create = |(hierarchy, path)| Cgroup::create(lab, hierarchy, path);
        let cgroup = self.cgroup.map(create).transpose()?;
        let mut workload = Workload::statfs(&lab.mount, 3);
        for (name, value) in &self.variables {
            workload = workload.env(name, value);
        }
        if let Some(cgroup) = &cgroup {
            workload = workload.cgroup(cgroup);
        }
        let pid = workload.run()?.pid;
        check(move |seen| {
            let owner = seen.document.owner(pid)?;
            for (field, value) in self.expected.as_object().expect("it is an object") {
                assert_eq!(&owner[field], value, "{field} of {owner}");
            }
            let row = seen.report.row(pid, "statfs")?;
            assert_eq!(row.count, 3);
            assert_eq!(row.job.as_deref(), owner["job"].as_str());
            assert_eq!(row.unattributed.as_deref(), owner["unattributed"].as_str());
            Ok(())
        })
    }
}

pub fn tests() -> Vec<Test> {
    let test = |(name, case): (&str, Case)| Test::during(&DEFAULT, name, |lab, _| case.run(lab));
    let cases = by_cgroup().into_iter().chain(by_environment());
    let secrets = Test::during(&DEFAULT, "other_variables_are_not_kept", secrets);
    cases.map(test).chain([secrets]).collect()
}

const POD: &str = "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0";

#[rustfmt::skip]
fn by_cgroup() -> Vec<(&'static str, Case)> {
    vec![
        ("slurm_v2", Case::cgroup(V2, "/system.slice/slurmstepd.scope/job_4111/step_0/user/task_0", "slurm", "4111").and("step", "0")),
        ("slurm_v2_with_node", Case::cgroup(V2, "/system.slice/node01_slurmstepd.scope/job_4112/step_batch/user/task_0", "slurm", "4112").and("step", "batch")),
        ("slurm_v1", Case::cgroup(V1, "/slurm_node01/uid_2001/job_4113/step_extern", "slurm", "4113").and("step", "extern")),
        ("slurm_v2_other_slice", Case::cgroup(V2, "/hpc.slice/slurmstepd.scope/job_4114/step_interactive/user/task_special", "slurm", "4114").and("step", "interactive")),
        ("slurm_sluid", Case::new(&[("SLURM_JOB_ID", "4115")], json!({"job": "4115", "sluid": "s8FJ2K7TQ4M100", "step": "0"})).inside(V2, "/system.slice/slurmstepd.scope/s8FJ2K7TQ4M100/step_0/user/task_3")),
        ("slurm_itself_is_no_job", Case::no_job(&[]).inside(V2, "/system.slice/slurmstepd.scope/system")),
        ("a_lookalike_is_no_job", Case::no_job(&[]).inside(V2, "/user.slice/user-2001.slice/user@2001.service/app.slice/job_9")),
        ("pbs_v1", Case::cgroup(V1, "/pbs_jobs.service/jobid/4201.head", "pbs", "4201.head")),
        ("pbs_v2", Case::cgroup(V2, "/pbs_jobs.service/jobid/4202.head", "pbs", "4202.head")),
        ("pbs_professional_v2", Case::cgroup(V2, "/pbs_jobs.service/jobs/4204", "pbs", "4204")),
        ("pbs_professional_v2_task", Case::cgroup(V2, "/pbs_jobs.service/jobs/4205.1/1", "pbs", "4205").with("PBS_JOBID", "1.head")),
        ("torque_v1", Case::cgroup(V1, "/torque/4203.head", "pbs", "4203.head")),
        ("lsf_v1", Case::cgroup(V1, "/lsf/cluster1/job.4301.1234.1700000000", "lsf", "4301")),
        ("lsf_v2", Case::cgroup(V2, "/lsf/cluster1/job.4302.1234.1700000000", "lsf", "4302")),
        ("grid_engine_v1", Case::cgroup(V1, "/UGE/4401.3", "sge", "4401.3")),
        ("grid_engine_v2", Case::cgroup(V2, "/ocs8012.slice/ocs8012-jobs.slice/ocs8012.4402.scope", "sge", "4402")),
        ("flux_v2", Case::cgroup(V2, "/user.slice/user-500.slice/user@500.service/imp-shell-0-f2VxhQvzK.service", "flux", "f2VxhQvzK")),
        ("flux_v2_in_app_slice", Case::cgroup(V2, "/user.slice/user-500.slice/user@500.service/app.slice/imp-shell-0-f2Ab3.service", "flux", "f2Ab3")),
        ("kubernetes_v1", Case::cgroup(V1, "/kubepods/burstable/pod0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0/5f3a9c", "kubernetes", POD)),
        ("kubernetes_v2", Case::cgroup(V2, "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod0b1c2d3e_4f50_6172_8394_a5b6c7d8e9f0.slice/cri-containerd-5f3a9c.scope", "kubernetes", POD)),
        ("the_cgroup_outranks_variables", Case::cgroup(V2, "/system.slice/slurmstepd.scope/job_4116/step_0/user/task_0", "slurm", "4116").with("SLURM_JOB_ID", "1").with("SITE_JOB", "2")),
    ]
}

#[rustfmt::skip]
fn by_environment() -> Vec<(&'static str, Case)> {
    vec![
        ("slurm_variable", Case::env(&[("SLURM_JOB_ID", "5101")], "slurm", "5101")),
        ("slurm_old_variable", Case::env(&[("SLURM_JOBID", "5102")], "slurm", "5102")),
        ("pbs_variable", Case::env(&[("PBS_JOBID", "5201.head")], "pbs", "5201.head")),
        ("lsf_variable", Case::env(&[("LSB_JOBID", "5301")], "lsf", "5301")),
        ("grid_engine_variables", Case::env(&[("JOB_ID", "5401"), ("SGE_TASK_ID", "undefined")], "sge", "5401")),
        ("flux_variable", Case::env(&[("FLUX_JOB_ID", "f3ABCdefG")], "flux", "f3ABCdefG")),
        ("job_var", Case::env(&[("SITE_JOB", "nightly build")], "SITE_JOB", "nightly build")),
        ("job_var_outranks_the_built_in_ones", Case::env(&[("SLURM_JOB_ID", "1"), ("SITE_JOB", "5501"), ("PBS_JOBID", "2")], "SITE_JOB", "5501")),
        ("no_variable_is_no_job", Case::no_job(&[])),
        ("job_id_alone_is_no_job", Case::no_job(&[("JOB_ID", "7")])),
        ("an_empty_variable_is_no_job", Case::no_job(&[("SLURM_JOB_ID", "")])),
        ("similar_names_are_no_job", Case::no_job(&[("MY_SLURM_JOB_ID", "7"), ("SLURM_JOB_IDS", "7"), ("NOTE", "SLURM_JOB_ID=7")])),
        ("after_100_kb_of_small_variables", Case::env(&[("SLURM_JOB_ID", "5103")], "slurm", "5103").padded(2000, 51)),
        ("after_one_variable_of_100_kb", Case::env(&[("SLURM_JOB_ID", "5104")], "slurm", "5104").padded(1, 102_400)),
        ("past_the_limit_the_job_is_unknown", Case::new(&[("SLURM_JOB_ID", "5105")], json!({"job": null, "unattributed": "unknown"})).padded(12, 120_000)),
    ]
}

fn secrets(lab: &Lab, _: &Recording) -> Result<Check> {
    let workload = Workload::statfs(&lab.mount, 3).env("BEFORE", "not-for-the-capture");
    let workload = workload.job("5106").env("AFTER", "not-for-the-capture");
    workload.run()?;
    check(|seen| {
        assert_eq!(seen.report.of_job("5106", "statfs").count, 3);
        let capture = std::fs::read_to_string(&seen.capture.path)?;
        assert!(!capture.contains("not-for-the"));
        Ok(())
    })
}
