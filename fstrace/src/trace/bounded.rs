//! Work that may block on a hung file system, done on threads that can be left behind.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// However long a hang lasts, it holds no more threads than this.
const MOST_THREADS: usize = 64;
/// After this long without an answer, a worker is taken to be stuck and another is started.
const PATIENCE: Duration = Duration::from_millis(25);

static THREADS: AtomicUsize = AtomicUsize::new(0);

/// What `work` gives within `limit`.
pub fn run<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    map(vec![work], limit, |work| Some(work())).pop()
}

/// What `work` gives for each item, in any order, until `limit` has passed without an answer.
/// An item that blocks does not hold up the others.
pub fn map<I, T>(
    items: Vec<I>,
    limit: Duration,
    work: impl Fn(I) -> Option<T> + Send + Sync + 'static,
) -> Vec<T>
where
    I: Send + 'static,
    T: Send + 'static,
{
    let mut awaited = items.len();
    let queue = Arc::new(Mutex::new(items));
    let work = Arc::new(work);
    let (sender, answers) = mpsc::channel();
    let start_worker = || {
        if queue.lock().is_ok_and(|queue| queue.is_empty())
            || THREADS.load(Ordering::Relaxed) >= MOST_THREADS
        {
            return;
        }
        let (queue, work, sender) = (Arc::clone(&queue), Arc::clone(&work), sender.clone());
        let counted = Counted::new();
        let _ = std::thread::Builder::new().spawn(move || {
            let _counted = counted;
            let next = || queue.lock().ok()?.pop();
            while next().is_some_and(|item| sender.send(work(item)).is_ok()) {}
        });
    };

    start_worker();
    let mut results = Vec::new();
    let mut last_answer = Instant::now();
    while awaited > 0 && last_answer.elapsed() < limit {
        match answers.recv_timeout(PATIENCE) {
            Ok(answer) => {
                results.extend(answer);
                awaited -= 1;
                last_answer = Instant::now();
            }
            Err(RecvTimeoutError::Timeout) => start_worker(),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    results
}

struct Counted;

impl Counted {
    fn new() -> Self {
        THREADS.fetch_add(1, Ordering::Relaxed);
        Self
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_that_never_answer_cost_only_themselves() {
        let mut answers = map((0..10).collect(), Duration::from_secs(1), |item| {
            while item % 4 == 0 {
                std::thread::park();
            }
            Some(item)
        });
        answers.sort();
        assert_eq!(answers, [1, 2, 3, 5, 6, 7, 9]);
    }
}
