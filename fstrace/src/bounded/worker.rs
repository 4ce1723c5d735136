//! A state on a thread of its own: takes jobs on that state, and gives their answers in order.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Answer;

/// A state may also have work of its own, which is done between the jobs.
pub trait WorkerState: 'static {
    /// When [`Self::work_when_due`] is next to be called. With `None` the thread sleeps until a job.
    fn due(&self) -> Option<Instant> {
        None
    }

    fn work_when_due(&mut self) {}
}

type Job<S> = Box<dyn FnOnce(&mut Option<S>) + Send>;

/// Dropping it never waits. The thread does the jobs that are left, and then drops the state.
pub struct Worker<S> {
    jobs: mpsc::Sender<Job<S>>,
    /// Each job holds a clone until it is done.
    token: Arc<()>,
}

impl<S: WorkerState> Worker<S> {
    /// `make` runs on the thread, so it may hang too. A worker keeps its one thread however long a
    /// job hangs, so any number of them can be started.
    pub fn start(make: impl FnOnce() -> S + Send + 'static) -> Self {
        let (jobs, inbox) = mpsc::channel();
        // Without a thread the inbox is dropped, which every answer tells.
        let _ = std::thread::Builder::new().spawn(move || serve(make(), &inbox));
        Self {
            jobs,
            token: Arc::default(),
        }
    }

    pub fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Answer<T> {
        self.send(|state| state.as_mut().map(job))
    }

    /// The last job, which takes the state.
    pub fn finish<T: Send + 'static>(
        &self,
        job: impl FnOnce(S) -> T + Send + 'static,
    ) -> Answer<T> {
        self.send(|state| state.take().map(job))
    }

    /// How many jobs are not done yet. The caller bounds its memory by this.
    pub fn backlog(&self) -> usize {
        Arc::strong_count(&self.token) - 1
    }

    fn send<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Option<S>) -> Option<T> + Send + 'static,
    ) -> Answer<T> {
        let (sender, answer) = oneshot::channel();
        let token = Arc::clone(&self.token);
        // If the thread has gone, the sender is dropped, which the answer tells.
        let _ = self.jobs.send(Box::new(move |state| {
            let result = job(state);
            drop(token);
            let _ = result.map(|result| sender.send(result));
        }));
        answer
    }
}

fn serve<S: WorkerState>(state: S, inbox: &mpsc::Receiver<Job<S>>) {
    let mut slot = Some(state);
    while let Some(state) = &mut slot {
        if state.due().is_some_and(|due| due <= Instant::now()) {
            state.work_when_due();
        }
        let pause = state
            .due()
            .map(|due| due.saturating_duration_since(Instant::now()));
        match inbox.recv_timeout(pause.unwrap_or(Duration::MAX)) {
            Ok(job) => job(&mut slot),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl WorkerState for Vec<u32> {}

    #[test]
    fn jobs_wait_in_order_behind_one_that_hangs() {
        let (release, hang) = mpsc::channel::<()>();
        let worker = Worker::start(Vec::new);
        worker.ask(move |_| _ = hang.recv());
        worker.ask(|list| list.push(1));
        let last = worker.ask(|list| list.push(2));
        assert_eq!(worker.backlog(), 3);
        drop(release);
        last.recv().unwrap();
        assert_eq!(worker.backlog(), 0);
        assert_eq!(worker.finish(|list| list).recv(), Ok(vec![1, 2]));
        assert!(worker.ask(|_| ()).recv().is_err());
    }

    #[test]
    fn one_caller_can_have_any_number_of_workers() {
        let workers =
            (0..2 * super::super::MOST_THREADS).map(|_| Worker::<Vec<u32>>::start(Vec::new));
        for worker in Vec::from_iter(workers).iter().rev() {
            assert_eq!(worker.ask(|list| list.len()).recv(), Ok(0));
        }
    }

    #[test]
    fn a_state_does_its_own_work_when_that_is_due() {
        struct Alarm(Option<(Instant, mpsc::Sender<Instant>)>);
        impl WorkerState for Alarm {
            fn due(&self) -> Option<Instant> {
                self.0.as_ref().map(|(due, _)| *due)
            }
            fn work_when_due(&mut self) {
                self.0.take().unwrap().1.send(Instant::now()).unwrap();
            }
        }
        let (ring, rung) = mpsc::channel();
        let due = Instant::now() + Duration::from_millis(20);
        let _worker = Worker::start(move || Alarm(Some((due, ring))));
        assert!(rung.recv().unwrap() >= due);
    }
}
