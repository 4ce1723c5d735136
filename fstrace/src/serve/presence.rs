//! Takes a session's owners, and tells which jobs are on the node.
//!
//! The probes know only the processes that use a traced file system. When a job has none of those
//! left, a scan of /proc tells whether it is computing or has ended.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use oneshot::TryRecvError;

use crate::bounded::{self, Answer};
use crate::model::{JobKey, Owner, OwnerId, Record, Text};
use crate::room;
use crate::trace::job_processes;

const SCAN_EVERY: Duration = Duration::from_secs(3);
/// How long a job's `member` proves that the job is running. Later its pid may have been reused, or
/// the process may have left the job.
const MEMBER_TRUSTED_FOR: Duration = Duration::from_secs(120);

pub struct Presence {
    job_variables: Vec<String>,
    owners: HashMap<OwnerId, JobKey>,
    jobs: HashMap<JobKey, PresentJob>,
    last_scan: Option<Instant>,
    scan: Option<Answer<Vec<Owner>>>,
}

#[derive(Default)]
struct PresentJob {
    name: Text,
    /// How many of the session's owners are in the job.
    owners: usize,
    /// A process that a scan found in the job, and when.
    member: Option<(u32, Instant)>,
    /// No process of the job has been seen since the scan under way began.
    may_have_ended: bool,
}

impl PresentJob {
    fn is_seen(&self) -> bool {
        let lives = |(pid, found): (u32, Instant)| {
            found.elapsed() < MEMBER_TRUSTED_FOR && Path::new(&format!("/proc/{pid}")).exists()
        };
        self.owners > 0 || self.member.is_some_and(lives)
    }
}

impl Presence {
    pub fn new(job_variables: Vec<String>) -> Self {
        Self {
            job_variables,
            owners: HashMap::new(),
            jobs: HashMap::new(),
            last_scan: None,
            scan: None,
        }
    }

    pub fn learn(&mut self, record: &Record) {
        match record {
            Record::Owner(owner) => {
                self.release(owner.id);
                if let (Some(key), Some(name)) = (JobKey::of(owner), &owner.job) {
                    let job = self.jobs.entry(key.clone()).or_default();
                    job.name.clone_from(name);
                    job.owners += 1;
                    job.may_have_ended = false;
                    self.owners.insert(owner.id, key);
                }
            }
            Record::Interval(interval) => {
                interval.retired.iter().for_each(|id| self.release(*id));
                room::give_back(&mut self.owners);
            }
            _ => {}
        }
    }

    fn release(&mut self, owner: OwnerId) {
        let key = self.owners.remove(&owner);
        if let Some(job) = key.and_then(|key| self.jobs.get_mut(&key)) {
            job.owners -= 1;
        }
    }

    /// Takes in a scan that has ended, or starts one if any job may have ended. Never waits.
    pub fn poll(&mut self) {
        match self.scan.as_ref().map(Answer::try_recv) {
            Some(Ok(processes)) => self.apply_scan(&processes),
            Some(Err(TryRecvError::Empty)) => return,
            Some(Err(TryRecvError::Disconnected)) | None => {}
        }
        self.scan = None;
        if self
            .last_scan
            .is_none_or(|then| then.elapsed() >= SCAN_EVERY)
        {
            self.start_scan();
        }
    }

    fn start_scan(&mut self) {
        self.last_scan = Some(Instant::now());
        for job in self.jobs.values_mut() {
            job.may_have_ended = !job.is_seen();
        }
        let unseen = || self.jobs.iter().filter(|(_, job)| job.may_have_ended);
        if unseen().next().is_none() {
            return;
        }
        let needs_environments = unseen().any(|(key, _)| key.claimed_by.is_some());
        let variables = needs_environments.then(|| self.job_variables.clone());
        // If no thread can be started, a later poll tries again.
        self.scan = Some(bounded::spawn(move || job_processes(variables)));
    }

    fn apply_scan(&mut self, processes: &[Owner]) {
        for process in processes {
            if let Some(job) = JobKey::of(process).and_then(|key| self.jobs.get_mut(&key)) {
                job.member = process.pid.map(|pid| (pid, Instant::now()));
                job.may_have_ended = false;
            }
        }
        self.jobs.retain(|_, job| !job.may_have_ended);
        room::give_back(&mut self.jobs);
    }

    pub fn has(&self, job: &JobKey) -> bool {
        self.jobs.contains_key(job)
    }

    pub fn names(&self) -> HashSet<&str> {
        self.jobs.values().map(|job| job.name.as_str()).collect()
    }
}
