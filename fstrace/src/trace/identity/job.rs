//! A process's job, from its cgroup and its job variables.

use super::cgroup::CgroupJob;
use crate::model::{JobSource, Owner, Text, Unattributed};

/// The schedulers' own variables. The only others kept of an environment are those that `--job-var`
/// names, and the one from which a client makes its job ids.
pub const SCHEDULER_VARIABLES: [&str; 8] = [
    "SLURM_JOB_ID",
    "SLURM_JOBID",
    "PBS_JOBID",
    "LSB_JOBID",
    "LSB_JOBINDEX",
    "JOB_ID",
    "SGE_TASK_ID",
    "FLUX_JOB_ID",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scheduler {
    Slurm,
    Pbs,
    Lsf,
    GridEngine,
    Flux,
    Kubernetes,
    Variable(Text),
}

impl Scheduler {
    pub fn name(&self) -> &str {
        match self {
            Self::Slurm => "slurm",
            Self::Pbs => "pbs",
            Self::Lsf => "lsf",
            Self::GridEngine => "sge",
            Self::Flux => "flux",
            Self::Kubernetes => "kubernetes",
            Self::Variable(name) => name,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchedulerJob {
    pub scheduler: Scheduler,
    pub id: Text,
}

impl SchedulerJob {
    /// Spells an id one way, whether it came from a cgroup or a variable.
    pub fn new(scheduler: Scheduler, id: &str) -> Self {
        let id = match scheduler {
            Scheduler::Flux => id.replacen('ƒ', "f", 1).into(),
            Scheduler::GridEngine => id.replace('-', ".").into(),
            _ => id.into(),
        };
        Self { scheduler, id }
    }
}

/// The job variables that a process has, of those that were being looked for at its exec.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobVariables {
    /// How many of the run's variables were being looked for.
    pub known: usize,
    pub values: Vec<(Text, Vec<u8>)>,
}

impl JobVariables {
    /// An empty value counts as none.
    pub fn bytes(&self, name: &str) -> Option<&[u8]> {
        let (_, value) = self.values.iter().find(|(it, _)| it == name)?;
        Some(&value[..]).filter(|value| !value.is_empty())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.bytes(name).map(crate::kernel::procfs::text)
    }

    fn slurm_job(&self) -> Option<String> {
        self.text("SLURM_JOB_ID")
            .or_else(|| self.text("SLURM_JOBID"))
    }

    fn job(&self, named: &[String]) -> Option<SchedulerJob> {
        let by_name = |name: &String| {
            Some(SchedulerJob::new(
                Scheduler::Variable(name.into()),
                &self.text(name)?,
            ))
        };
        let index = |name| {
            self.text(name)
                .filter(|it| it.parse::<u64>().is_ok_and(|it| it > 0))
        };
        let lsf = || {
            let (id, index) = (self.text("LSB_JOBID")?, index("LSB_JOBINDEX"));
            Some(index.map_or(id.clone(), |index| format!("{id}[{index}]")))
        };
        // Many programs set a `JOB_ID` of their own.
        let grid_engine = || {
            let (id, _) = self.text("JOB_ID").zip(self.text("SGE_TASK_ID"))?;
            Some(index("SGE_TASK_ID").map_or(id.clone(), |task| format!("{id}.{task}")))
        };
        let by_scheduler = [
            (Scheduler::Slurm, self.slurm_job()),
            (Scheduler::Pbs, self.text("PBS_JOBID")),
            (Scheduler::Lsf, lsf()),
            (Scheduler::GridEngine, grid_engine()),
            (Scheduler::Flux, self.text("FLUX_JOB_ID")),
        ];
        let schedulers = by_scheduler
            .into_iter()
            .filter_map(|(scheduler, id)| Some(SchedulerJob::new(scheduler, &id?)));
        named.iter().filter_map(by_name).chain(schedulers).next()
    }
}

/// What is known of a process's job. Its cgroup or its environment may have been unreadable.
#[derive(Clone, Debug, Default)]
pub struct JobEvidence {
    pub cgroup: Option<CgroupJob>,
    pub cgroup_unknown: bool,
    pub variables: Option<JobVariables>,
}

/// The numbers of the Slurm jobs whose cgroups are named by SLUID. The first number seen for a job
/// is kept, so that a process cannot leave the job by changing its variable.
#[derive(Default)]
pub struct SluidNumbers(std::collections::HashMap<Text, Text>);

impl SluidNumbers {
    pub fn learn(&mut self, sluid: &Text, number: impl FnOnce() -> Option<Text>) -> Option<Text> {
        const MOST_JOBS: usize = 65536;
        if !self.0.contains_key(sluid) {
            if self.0.len() >= MOST_JOBS {
                self.0.clear();
            }
            self.0.insert(sluid.clone(), number()?);
        }
        self.0.get(sluid).cloned()
    }
}

impl JobEvidence {
    /// Fills in the owner's job, or why it has none. `named` are the variables of `--job-var`.
    pub fn attribute(&self, owner: &mut Owner, named: &[String], sluids: &mut SluidNumbers) {
        let variables = self.variables.as_ref();
        let (job, source) = match (&self.cgroup, variables.and_then(|it| it.job(named))) {
            (Some(found), _) => {
                let mut job = found.job.clone();
                owner.step.clone_from(&found.step);
                if found.is_sluid {
                    let number = sluids.learn(&job.id, || {
                        variables?
                            .slurm_job()
                            .filter(|it| it.parse::<u64>().is_ok())
                            .map(Text::from)
                    });
                    owner.sluid = Some(job.id.clone());
                    job.id = number.unwrap_or(job.id);
                }
                (job, JobSource::Cgroup)
            }
            (None, Some(job)) => (job, JobSource::Environment),
            (None, None) => {
                let unknown = self.cgroup_unknown || variables.is_none();
                owner.unattributed = Some(if unknown {
                    Unattributed::Unknown
                } else {
                    Unattributed::NoJob
                });
                return;
            }
        };
        owner.scheduler = Some(job.scheduler.name().into());
        (owner.job, owner.job_source) = (Some(job.id), Some(source));
    }
}

#[cfg(test)]
mod tests {
    use super::super::cgroup;
    use super::*;

    fn owner(cgroup: &str, environment: Option<&str>, sluids: &mut SluidNumbers) -> Owner {
        let pairs = |text: &str| -> Vec<_> {
            text.split_whitespace()
                .filter_map(|it| it.split_once('='))
                .map(|(a, b)| (a.into(), b.into()))
                .collect()
        };
        let variables = environment.map(|text| JobVariables {
            known: 0,
            values: pairs(text),
        });
        let evidence = JobEvidence {
            cgroup: cgroup::in_proc_file(cgroup),
            cgroup_unknown: false,
            variables,
        };
        let mut owner = Owner::default();
        evidence.attribute(&mut owner, &["RUN".to_owned()], sluids);
        owner
    }

    #[test]
    fn variables_name_a_job() {
        for (environment, expected) in [
            ("SLURM_JOBID=1", Some("1")),
            ("SLURM_JOB_ID=1 RUN=nightly", Some("nightly")),
            ("SLURM_JOB_ID= PBS_JOBID=2.head", Some("2.head")),
            ("LSB_JOBID=3 LSB_JOBINDEX=0", Some("3")),
            ("LSB_JOBID=3 LSB_JOBINDEX=7", Some("3[7]")),
            ("JOB_ID=4 SGE_TASK_ID=undefined", Some("4")),
            ("JOB_ID=4 SGE_TASK_ID=2", Some("4.2")),
            ("JOB_ID=4", None),
            ("FLUX_JOB_ID=ƒ2Ab3", Some("f2Ab3")),
        ] {
            let owner = owner("", Some(environment), &mut SluidNumbers::default());
            assert_eq!(owner.job.as_deref(), expected, "{environment}");
        }
    }

    #[test]
    fn unknown_is_not_the_same_as_none() {
        let why =
            |environment| owner("0::/", environment, &mut SluidNumbers::default()).unattributed;
        assert_eq!(why(Some("")), Some(Unattributed::NoJob));
        assert_eq!(why(None), Some(Unattributed::Unknown));
    }

    #[test]
    fn the_cgroup_outranks_variables_and_a_sluid_keeps_its_first_number() {
        let sluids = &mut SluidNumbers::default();
        let forged = Some("SLURM_JOB_ID=666 RUN=x");
        assert_eq!(
            owner("0::/slurmstepd.scope/job_5/step_0", forged, sluids)
                .job
                .unwrap(),
            "5"
        );
        let path = "0::/slurmstepd.scope/s8FJ2K7TQ4M100/step_0";
        assert_eq!(owner(path, None, sluids).job.unwrap(), "s8FJ2K7TQ4M100");
        assert_eq!(
            owner(path, Some("SLURM_JOB_ID=9"), sluids).job.unwrap(),
            "9"
        );
        let later = owner(path, forged, sluids);
        assert_eq!(
            (later.job.unwrap(), later.sluid.unwrap()),
            ("9".into(), "s8FJ2K7TQ4M100".into())
        );
    }
}
