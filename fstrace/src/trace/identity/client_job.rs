//! The job ids that a file system's client puts into its requests, and whose request it is when
//! only that id is known. Captures hold such an id as `lustre_job`.

use crate::model::{JobSource, Owner, Text};

/// Works out a process's job id as the client does.
pub trait JobIdRule: Send {
    /// Reads the client's settings again. Gives a warning if they have changed.
    fn refresh(&mut self) -> Option<&'static str>;

    /// The environment variable that ids are made from, if there is one.
    fn variable(&self) -> Option<&str>;

    fn job_id(&self, caller: &CallingThread) -> JobId;
}

/// The thread that makes a request.
pub struct CallingThread<'a> {
    pub comm: &'a [u8],
    pub tid: u32,
    pub fsuid: u32,
    pub fsgid: u32,
    /// The value of [`JobIdRule::variable`].
    pub variable: JobVariable<'a>,
}

#[derive(Clone, Copy)]
pub enum JobVariable<'a> {
    Set(&'a [u8]),
    Unset,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub enum JobId {
    Known(Vec<u8>),
    None,
    Unknown,
}

/// The job of the processes that have this id, or `None` if none has. If several jobs share the id,
/// as with `python.1000` or a forged one, none is charged: the id becomes a job of its own.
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

/// An owner whose job is the id itself.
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
