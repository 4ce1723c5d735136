//! Whose a Lustre request is, of which only the job id that it carries is known.

use crate::model::{JobSource, Owner, Text};

/// The job of the processes with this id. Jobs may share an id, as `python.1000` or by forging
/// it, and then none of them is charged. Nothing if no process has it.
pub fn of_processes<'a>(id: &Text, owners: impl Iterator<Item = &'a Owner>) -> Option<Owner> {
    let mut processes = owners.filter(|it| it.pid.is_some() && it.lustre_job.as_ref() == Some(id));
    let mut job = processes.next()?.whole_job();
    for process in processes {
        if !is_same_job(&job, process) {
            return Some(alone(id));
        }
        if process.uid != job.uid {
            (job.uid, job.user) = (None, None);
        }
    }
    Some(job)
}

/// The id as a job of its own.
pub fn alone(id: &Text) -> Owner {
    Owner {
        lustre_job: Some(id.clone()),
        job: Some(id.clone()),
        job_source: Some(JobSource::Lustre),
        ..Owner::default()
    }
}

pub fn is_same_job(one: &Owner, other: &Owner) -> bool {
    let users_may_differ = one.is_vouched_for() || one.job_source == Some(JobSource::Lustre);
    (&one.job, one.job_source) == (&other.job, other.job_source)
        && (users_may_differ || one.uid == other.uid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::example::process;

    #[test]
    fn a_request_is_a_jobs_only_if_no_other_job_has_its_id() {
        let id = Text::from("python.1000");
        let with_id = |pid, job, uid| Owner {
            lustre_job: Some(id.clone()),
            job_source: Some(JobSource::Environment),
            uid: Some(uid),
            ..process(pid, job)
        };
        let of = |owners: &[Owner]| of_processes(&id, owners.iter());
        let first = with_id(1, "7", 1000);
        assert_eq!(of(&[process(2, "8")]), None);
        assert_eq!(
            of(&[first.clone(), with_id(2, "7", 1000), process(3, "8")]),
            Some(first.whole_job())
        );
        for other in [with_id(2, "8", 1000), with_id(2, "7", 1001)] {
            assert_eq!(of(&[first.clone(), other]), Some(alone(&id)));
        }
    }
}
