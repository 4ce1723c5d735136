//! Takes each job's intervals, and writes them in order. One that cannot be written is tried
//! again; one that is given up is counted, in the job's own capture if that is at all possible.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::CaptureHealth;
use super::folder::CaptureFolder;
use super::open_files::{EarlierFiles, OpenFiles, TooLarge};
use super::store::WriteRequest;
use crate::model::grow;
use crate::units;

/// These bound the memory of the jobs that end while nothing can be written.
const MOST_ENDED_JOBS: usize = 2048;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub struct WriteQueues {
    files: OpenFiles,
    /// By serial, so the oldest first.
    jobs: BTreeMap<u64, JobQueue>,
    waiting: u64,
    dropped: u64,
}

#[derive(Default)]
struct JobQueue {
    requests: VecDeque<WriteRequest>,
    earlier: EarlierFiles,
    /// When the job's last request came.
    ended: Option<Instant>,
}

impl WriteQueues {
    pub fn new(folder: CaptureFolder, max_bytes: u64) -> Self {
        Self {
            files: OpenFiles::new(folder, max_bytes),
            jobs: BTreeMap::new(),
            waiting: 0,
            dropped: 0,
        }
    }

    pub fn health(&self) -> CaptureHealth {
        CaptureHealth {
            jobs: 0,
            bytes: self.files.bytes(),
            waiting: self.waiting,
            dropped: self.dropped,
        }
    }

    pub fn limit_to(&mut self, max_bytes: u64) {
        self.files.limit_to(max_bytes);
    }

    pub fn give_way(&mut self, bytes: u64) {
        self.files.give_way(bytes);
    }

    pub fn is_stalled(&self) -> bool {
        self.jobs.values().any(|queue| !queue.requests.is_empty())
    }

    pub fn add(&mut self, request: WriteRequest, now: Instant) {
        let serial = request.serial;
        grow(&mut self.waiting, request.interval.calls());
        let queue = self.jobs.entry(serial).or_default();
        queue.ended = request.is_last.then_some(now);
        queue.requests.push_back(request);
        self.write(serial, now);
        let ended = || {
            self.jobs
                .iter()
                .filter_map(|(serial, it)| Some((it.ended?, *serial)))
        };
        if ended().count() > MOST_ENDED_JOBS
            && let Some((_, oldest)) = ended().min()
        {
            self.give_up(oldest);
        }
    }

    /// Tries the jobs whose writing has failed again. `publish` is called after each job.
    pub fn retry(&mut self, now: Instant, publish: impl Fn(CaptureHealth)) {
        let stalled = self.jobs.iter().filter(|(_, it)| !it.requests.is_empty());
        for serial in Vec::from_iter(stalled.map(|(serial, _)| *serial)) {
            self.write(serial, now);
            let ended = self.jobs.get(&serial).and_then(|queue| queue.ended);
            if ended.is_some_and(|then| now.duration_since(then) >= LONGEST_WAIT) {
                self.give_up(serial);
            }
            publish(self.health());
        }
    }

    /// Tries each job a last time. `publish` is called after each.
    pub fn close(mut self, publish: impl Fn(CaptureHealth)) {
        self.files.stop_waiting_for_room();
        while let Some(&serial) = self.jobs.keys().next() {
            self.write(serial, Instant::now());
            self.give_up(serial);
            publish(self.health());
        }
    }

    /// Writes the job's intervals in their order, until one fails.
    fn write(&mut self, serial: u64, now: Instant) {
        let Some(queue) = self.jobs.get_mut(&serial) else {
            return;
        };
        while let Some(request) = queue.requests.front_mut() {
            let calls = request.interval.calls();
            let written = self.files.write(request, &mut queue.earlier, now);
            request.progress.is_stalled.store(written.is_err(), Relaxed);
            match written {
                Ok(()) => drop(queue.requests.pop_front()),
                Err(error) => {
                    self.files.warn(&error);
                    if !error.is::<TooLarge>() || !request.interval.drop_calls() {
                        return;
                    }
                    grow(&mut self.dropped, calls);
                }
            }
            self.waiting = self.waiting.saturating_sub(calls);
        }
        if queue.ended.is_some() {
            self.jobs.remove(&serial);
        }
    }

    fn give_up(&mut self, serial: u64) {
        let Some(mut queue) = self.jobs.remove(&serial) else {
            return;
        };
        let Some(mut first) = queue.requests.pop_front() else {
            return self.files.end(serial);
        };
        let mut calls = first.interval.calls();
        first.interval.drop_calls();
        for later in queue.requests {
            grow(&mut calls, later.interval.calls());
            first.interval.absorb_lost(later.interval);
        }
        self.waiting = self.waiting.saturating_sub(calls);
        grow(&mut self.dropped, calls);
        self.files.end_with_loss(serial, &first.interval);
        if calls > 0 {
            let (calls, job) = (
                units::counted(calls, "call"),
                crate::escape::safe(&first.job),
            );
            log::warn!("gave up writing {calls} of job {job}");
        }
    }
}
