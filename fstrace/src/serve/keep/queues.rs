//! Each job's chapters on their way to its files. One that cannot be written waits and is tried
//! again; one that is given up is counted, in the job's own capture if that is at all possible.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Health;
use super::files::{Files, Progress, TooLarge};
use super::folder::Folder;
use super::store::Order;
use crate::units;

/// These bound the memory of the jobs that end while nothing can be written.
const MOST_ENDED_JOBS: usize = 2048;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub struct Queues {
    files: Files,
    /// By serial, so the oldest first.
    jobs: BTreeMap<u64, Queue>,
    waiting: u64,
    dropped: u64,
}

#[derive(Default)]
struct Queue {
    orders: VecDeque<Order>,
    progress: Progress,
    /// When its last order came.
    ended: Option<Instant>,
}

impl Queues {
    pub fn new(folder: Folder, max_bytes: u64) -> Self {
        Self {
            files: Files::new(folder, max_bytes),
            jobs: BTreeMap::new(),
            waiting: 0,
            dropped: 0,
        }
    }

    pub fn health(&self) -> Health {
        Health {
            jobs: 0,
            bytes: self.files.bytes(),
            waiting: self.waiting,
            dropped: self.dropped,
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.jobs.values().any(|queue| !queue.orders.is_empty())
    }

    pub fn add(&mut self, order: Order, now: Instant) {
        let serial = order.serial;
        self.waiting = self.waiting.saturating_add(order.chapter.calls());
        let queue = self.jobs.entry(serial).or_default();
        queue.ended = order.is_last.then_some(now);
        queue.orders.push_back(order);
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

    /// `note` is called after each job.
    pub fn retry(&mut self, now: Instant, note: impl Fn(Health)) {
        let stalled = self.jobs.iter().filter(|(_, it)| !it.orders.is_empty());
        for serial in Vec::from_iter(stalled.map(|(serial, _)| *serial)) {
            self.write(serial, now);
            let ended = self.jobs.get(&serial).and_then(|queue| queue.ended);
            if ended.is_some_and(|then| now.duration_since(then) >= LONGEST_WAIT) {
                self.give_up(serial);
            }
            note(self.health());
        }
    }

    /// Tries each job a last time. `note` is called after each.
    pub fn close(mut self, note: impl Fn(Health)) {
        self.files.stop_waiting_for_room();
        while let Some(&serial) = self.jobs.keys().next() {
            self.write(serial, Instant::now());
            self.give_up(serial);
            note(self.health());
        }
    }

    /// Writes the job's chapters in their order, until one fails.
    fn write(&mut self, serial: u64, now: Instant) {
        let Some(queue) = self.jobs.get_mut(&serial) else {
            return;
        };
        while let Some(order) = queue.orders.front_mut() {
            let calls = order.chapter.calls();
            let written = self.files.write(order, &mut queue.progress, now);
            order.is_stalled.store(written.is_err(), Relaxed);
            match written {
                Ok(()) => drop(queue.orders.pop_front()),
                Err(error) => {
                    self.files.warn(&error);
                    if !error.is::<TooLarge>() || !order.chapter.drop_calls() {
                        return;
                    }
                    self.dropped = self.dropped.saturating_add(calls);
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
        let Some(mut first) = queue.orders.pop_front() else {
            return self.files.end(serial);
        };
        let mut calls = first.chapter.calls();
        first.chapter.drop_calls();
        for later in queue.orders {
            calls = calls.saturating_add(later.chapter.calls());
            first.chapter.absorb_lost(later.chapter);
        }
        self.waiting = self.waiting.saturating_sub(calls);
        self.dropped = self.dropped.saturating_add(calls);
        self.files.end_with_loss(serial, &first.chapter);
        if calls > 0 {
            let (calls, job) = (
                units::counted(calls, "call"),
                crate::escape::safe(&first.job),
            );
            log::warn!("gave up writing {calls} of job {job}");
        }
    }
}
