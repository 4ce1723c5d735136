//! A capture for every job: takes the node's records, and writes each job's share to its own file.
//!
//! [`JobCaptures`] sums the node's short intervals into a longer [`JobInterval`] for each job. The
//! [`CaptureStore`] appends those to files, on a thread of its own.

mod encoder;
mod file;
mod folder;
mod job_interval;
mod open_files;
mod others;
mod pace;
mod queues;
mod store;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use self::job_interval::{IntervalLimits, JobInterval};
pub use self::store::CaptureStore;
use self::store::{WriteProgress, WriteRequest};
use super::ServiceSettings;

use self::others::NodeLoad;
use crate::analysis::{Catalog, ProbeStates, SlowCount, UnlistedSlowCalls};
use crate::model::{
    Event, EventKind, Header, Interval, JobKey, JobSource, Owner, Record, Span, Text, grow, sum,
};
use crate::room;

/// Each job's capture takes a descriptor and some memory.
const MOST_JOBS: usize = 2048;
/// Users can make up ids in their environments, and must not crowd out the others.
const MOST_CLAIMED_BY_ONE_USER: usize = 512;

#[derive(Clone, Copy, Debug, Default)]
pub struct CaptureHealth {
    /// The jobs whose captures are open.
    pub jobs: usize,
    /// What this node's captures take on the disk.
    pub bytes: u64,
    /// The calls that could not be written yet.
    pub waiting: u64,
    /// The calls that will never be written.
    pub dropped: u64,
}

pub struct JobCaptures {
    header: Header,
    limits: IntervalLimits,
    is_paced: bool,
    pub store: CaptureStore,
    probes: ProbeStates,
    /// The events since the node's last interval.
    events: Vec<Event>,
    jobs: HashMap<JobKey, JobCapture>,
    /// How many of `jobs` each user claims.
    claims: HashMap<u32, usize>,
    last_serial: u64,
    /// The calls of jobs that got no capture, as a limit on the number of jobs was reached.
    refused: u64,
    /// The same for each job that is still on the node, to be noted in its capture if it gets one.
    refused_by_job: HashMap<JobKey, u64>,
}

struct JobCapture {
    serial: u64,
    name: Text,
    /// The user who may read the capture, besides root.
    reader: Option<u32>,
    pending: JobInterval,
    /// The time since the capture began.
    age_ns: u64,
    progress: Arc<WriteProgress>,
}

impl JobCaptures {
    pub fn new(header: &Header, settings: &ServiceSettings, store: CaptureStore) -> Self {
        Self {
            header: Header {
                interval_ns: settings.interval.as_nanos() as u64,
                ..header.clone()
            },
            limits: IntervalLimits {
                processes: settings.max_processes,
                files: settings.max_files,
            },
            is_paced: settings.is_paced,
            store,
            probes: ProbeStates::default(),
            events: Vec::new(),
            jobs: HashMap::new(),
            claims: HashMap::new(),
            last_serial: 0,
            refused: 0,
            refused_by_job: HashMap::new(),
        }
    }

    pub fn learn(&mut self, record: &Record) {
        match record {
            Record::Probe(state) => {
                self.probes.learn(state);
                for job in self.jobs.values_mut() {
                    job.pending.probes.push(state.clone());
                }
            }
            // Other events are left out, as they may tell of other jobs.
            Record::Event(event)
                if event.mount.is_some()
                    || matches!(event.kind, EventKind::Connection | EventKind::ClockStepped) =>
            {
                self.events.push(event.clone());
            }
            _ => {}
        }
    }

    pub fn add(
        &mut self,
        catalog: &Catalog,
        interval: &Interval,
        is_present: impl Fn(&JobKey) -> bool,
    ) {
        for job in self.jobs.values_mut() {
            job.pending.in_flight.clear();
        }
        for row in &interval.rows {
            let origin = catalog.origin(row.owner, Some(row.mount));
            match self.interval_for(origin.owner) {
                Some(pending) => pending.add_row(origin, row),
                None if row.layer == origin.top_layer() => self.refuse(origin.owner, row.count),
                None => {}
            }
        }
        for call in &interval.in_flight {
            let origin = catalog.origin(call.owner, call.mount);
            if let Some(pending) = self.interval_for(origin.owner) {
                pending.add_in_flight(origin, call);
            }
        }
        for call in &interval.slow {
            let origin = catalog.origin(call.owner, Some(call.mount));
            if let Some(pending) = self.interval_for(origin.owner) {
                pending.add_slow(origin, call);
            }
        }
        for life in &interval.lives {
            let origin = catalog.origin(life.owner, None);
            // A job that has made no call gets no capture.
            if let Some(job) = key_of(origin.owner).and_then(|key| self.jobs.get_mut(&key)) {
                job.pending.add_life(origin, *life);
            }
        }
        self.share_unlisted(catalog, interval);
        for &id in &interval.retired {
            let key = key_of(catalog.origin(id, None).owner);
            if let Some(job) = key.and_then(|key| self.jobs.get_mut(&key)) {
                job.pending.retire(id);
            }
        }
        let undecided = undecided(catalog, interval);
        let events = std::mem::take(&mut self.events);
        let load = NodeLoad::new(catalog, interval);
        for (key, job) in &mut self.jobs {
            job.pending.others.add(&load, key);
            job.pending.extend(interval, undecided, &events);
            grow(&mut job.age_ns, interval.length_ns);
        }
        self.send_due(is_present);
    }

    fn refuse(&mut self, owner: &Owner, calls: u64) {
        if let Some(key) = key_of(owner) {
            grow(&mut self.refused, calls);
            grow(self.refused_by_job.entry(key).or_default(), calls);
        }
    }

    /// Gives each job its share of the slow calls that the node's interval does not list.
    fn share_unlisted(&mut self, catalog: &Catalog, interval: &Interval) {
        if interval.slow_omitted == 0 {
            return;
        }
        let slow_ns = self.header.slow_ns;
        let key = |owner| key_of(catalog.origin(owner, None).owner);
        let mut counts = HashMap::<_, SlowCount>::new();
        for row in &interval.rows {
            counts
                .entry(key(row.owner))
                .or_default()
                .add_row(row, slow_ns);
        }
        for call in &interval.slow {
            counts.entry(key(call.owner)).or_default().add_listed();
        }
        let unlisted = UnlistedSlowCalls::of(interval);
        let whole = SlowCount::of(interval, slow_ns);
        for (key, count) in counts {
            if let Some(job) = key.and_then(|key| self.jobs.get_mut(&key)) {
                job.pending.add_unlisted(unlisted.share(count, whole));
            }
        }
    }

    /// Begins a capture for the owner's job if need be. None without a job, or room for another.
    fn interval_for(&mut self, owner: &Owner) -> Option<&mut JobInterval> {
        let key = key_of(owner)?;
        let is_full = self.jobs.len() >= MOST_JOBS;
        let job = match self.jobs.entry(key) {
            Entry::Occupied(job) => job.into_mut(),
            Entry::Vacant(_) if is_full => return None,
            Entry::Vacant(place) => {
                if let Some(uid) = place.key().claimed_by {
                    let claims = self.claims.entry(uid).or_default();
                    if *claims >= MOST_CLAIMED_BY_ONE_USER {
                        return None;
                    }
                    *claims += 1;
                }
                self.last_serial += 1;
                let mut pending = JobInterval::new(&self.probes, self.limits);
                pending.add_not_written(self.refused_by_job.remove(place.key()).unwrap_or(0));
                place.insert(JobCapture {
                    serial: self.last_serial,
                    // A pod's name may be used again, and its uid is not.
                    name: owner.pod_uid.clone().or(owner.job.clone())?,
                    reader: None,
                    pending,
                    age_ns: 0,
                    progress: Arc::default(),
                })
            }
        };
        // Slurm may name a cgroup by a SLUID, its unique id for a job. The job's number may come
        // only with a later process.
        if owner.sluid.as_ref() == Some(&job.name) {
            job.name = owner.job.clone()?;
        }
        // A scheduler's own helpers run in the job too, as root.
        job.reader = job.reader.or(owner.uid.filter(|uid| *uid != 0));
        Some(&mut job.pending)
    }

    /// Sends the intervals that are due to the store. While the store lags, or cannot write a job's
    /// file, intervals grow longer instead.
    fn send_due(&mut self, is_present: impl Fn(&JobKey) -> bool) {
        self.jobs.retain(|key, job| {
            let is_last = !is_present(key);
            let is_due = is_last || job.is_due(self.header.interval_ns, self.is_paced);
            if !is_due || !self.store.has_room() {
                return true;
            }
            self.store
                .send(job.request(key, &self.header, &self.probes, is_last));
            if let Some(uid) = key.claimed_by.filter(|_| is_last) {
                self.claims.entry(uid).and_modify(|claims| *claims -= 1);
            }
            !is_last
        });
        self.claims.retain(|_, claims| *claims > 0);
        self.refused_by_job.retain(|key, _| is_present(key));
        room::give_back(&mut self.jobs);
        room::give_back(&mut self.refused_by_job);
    }

    pub fn health(&self) -> CaptureHealth {
        let stored = self.store.health();
        CaptureHealth {
            jobs: self.jobs.len(),
            dropped: self.refused.saturating_add(stored.dropped),
            ..stored
        }
    }

    pub async fn close(mut self) -> Result<()> {
        for (key, job) in &mut self.jobs {
            self.store
                .send(job.request(key, &self.header, &self.probes, true));
        }
        self.store.close().await
    }
}

impl JobCapture {
    fn is_due(&self, interval_ns: u64, is_paced: bool) -> bool {
        let length_ns = self.pending.length_ns();
        let (written, times_longer) = (
            self.progress.bytes.load(Relaxed),
            length_ns / interval_ns.max(1),
        );
        let is_held_back = is_paced && pace::holds_back(written, self.age_ns, times_longer);
        Span::new(self.pending.start_ns(), length_ns).reaches_a_multiple_of(interval_ns)
            && !is_held_back
            && !self.progress.is_stalled.load(Relaxed)
    }

    fn request(
        &mut self,
        key: &JobKey,
        session: &Header,
        probes: &ProbeStates,
        is_last: bool,
    ) -> WriteRequest {
        let interval = self.pending.take(probes);
        let mut header = session.clone();
        header.id = format!("{}-{}", session.id, self.serial).into();
        header.session = Some(session.id.clone());
        header.start_ns = interval.start_ns();
        header.filters.push(format!("--job={}", self.name));
        let user = key.claimed_by.map(|uid| format!("--user={uid}"));
        header.filters.extend(user);
        WriteRequest {
            serial: self.serial,
            job: self.name.clone(),
            reader: self.reader,
            header,
            interval,
            is_last,
            progress: Arc::clone(&self.progress),
        }
    }
}

/// Lustre makes up ids such as `dd.1000` for processes that are in no job.
fn key_of(owner: &Owner) -> Option<JobKey> {
    JobKey::of(owner).filter(|_| owner.job_source != Some(JobSource::Lustre))
}

/// Counts the calls whose job is not known, and so may be any job's.
fn undecided(catalog: &Catalog, interval: &Interval) -> u64 {
    use crate::model::Unattributed::{Overflow, Unknown};
    let rows = interval.rows.iter().filter(|row| {
        let origin = catalog.origin(row.owner, Some(row.mount));
        row.layer == origin.top_layer() && matches!(origin.unattributed(), Some(Unknown | Overflow))
    });
    sum(rows.map(|row| row.count).chain([interval.undecided]))
}
