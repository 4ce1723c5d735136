//! The one way to do work that may hang, as on a dead server: takes a closure, gives its answer.
//!
//! The work runs on a thread that is never joined, so the caller can always abandon it. Threads for
//! single jobs are counted by the line of code that asked, and a hang holds only so many of each.
//!
//! - [`run`] and [`map`] wait, for a limited time.
//! - [`spawn`] returns at once.
//! - A [`Worker`] keeps a state, such as an open file, and does a series of jobs on it.

mod worker;

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

pub use worker::{Worker, WorkerState};

/// For each caller, so that threads stuck on one kind of file do not keep others from being read.
const MOST_THREADS: usize = 64;
/// After this long without an answer, [`map`] takes a thread to be stuck and starts another.
const PATIENCE: Duration = Duration::from_millis(25);

/// Each thread holds a clone of its caller's token, so the token's count is that of the threads.
static TOKENS: Mutex<BTreeMap<&Location, Arc<()>>> = Mutex::new(BTreeMap::new());

/// It can be awaited, polled, or waited for with a limit. Dropping it abandons the work. It gives
/// an error if the work could not start, or panicked.
pub type Answer<T> = oneshot::Receiver<T>;

/// An [`Answer`] that can be awaited more than once, as in a `select!` that may cancel the wait.
pub type PendingAnswer<T> = oneshot::AsyncReceiver<T>;

/// Starts `work`, unless too many threads of this caller are stuck already.
#[track_caller]
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Answer<T> {
    spawn_for(Location::caller(), work)
}

fn spawn_for<T: Send + 'static>(
    caller: &'static Location,
    work: impl FnOnce() -> T + Send + 'static,
) -> Answer<T> {
    let (sender, answer) = oneshot::channel();
    let mut tokens = TOKENS.lock().unwrap_or_else(PoisonError::into_inner);
    let token = tokens.entry(caller).or_default();
    if Arc::strong_count(token) > MOST_THREADS {
        log::debug!("{MOST_THREADS} threads from {caller} are stuck, so no more is started");
        return answer;
    }
    let token = Arc::clone(token);
    drop(tokens);
    // Without a thread the sender is dropped, which the answer tells.
    let _ = std::thread::Builder::new().spawn(move || {
        let result = work();
        drop(token);
        let _ = sender.send(result);
    });
    answer
}

/// What `work` gives within `limit`.
#[track_caller]
pub fn run<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    map(vec![work], limit, |work| Some(work())).pop()
}

/// What `work` gives for each item, in any order, until `limit` has passed without an answer.
/// An item that blocks does not hold up the others.
#[track_caller]
pub fn map<I, T>(
    items: Vec<I>,
    limit: Duration,
    work: impl Fn(I) -> Option<T> + Send + Sync + 'static,
) -> Vec<T>
where
    I: Send + 'static,
    T: Send + 'static,
{
    let caller = Location::caller();
    let mut awaited = items.len();
    let queue = Arc::new(Mutex::new(items));
    let work = Arc::new(work);
    let (sender, answers) = mpsc::channel();
    // Only this is waited on, so that a thousand answers do not wake the caller a thousand times.
    let (finisher, finished) = mpsc::channel();
    let start_thread = || {
        if queue.lock().is_ok_and(|queue| queue.is_empty()) {
            return;
        }
        let (queue, work, sender) = (Arc::clone(&queue), Arc::clone(&work), sender.clone());
        let finisher = finisher.clone();
        spawn_for(caller, move || {
            let next = || queue.lock().ok()?.pop();
            while next().is_some_and(|item| sender.send(work(item)).is_ok()) {}
            let _ = finisher.send(());
        });
    };

    start_thread();
    let mut results = Vec::new();
    // Counted in waits, not by the clock: a pause of this whole process is no hang.
    let mut silence = Duration::ZERO;
    while awaited > 0 && silence < limit {
        let has_waited = finished.recv_timeout(PATIENCE).is_err();
        let awaited_before = awaited;
        for answer in answers.try_iter() {
            results.extend(answer);
            awaited -= 1;
        }
        if awaited < awaited_before {
            silence = Duration::ZERO;
        } else if has_waited {
            silence += PATIENCE;
            start_thread();
        }
    }
    if awaited > 0 {
        log::debug!("abandoned {awaited} of the jobs from {caller} after {limit:?}");
    }
    results
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::{Signal, kill, raise};
    use nix::sys::wait::{WaitPidFlag, waitpid};
    use nix::unistd::Pid;

    use super::*;

    /// It runs itself again, so as to stop no other test.
    #[test]
    fn a_process_that_is_stopped_for_a_while_loses_no_answer() {
        const IS_CHILD: &str = "FSTRACE_TEST_IS_CHILD";
        const LIMIT: Duration = Duration::from_secs(2);
        if std::env::var_os(IS_CHILD).is_some() {
            let answer = run(LIMIT, || {
                std::thread::sleep(2 * PATIENCE);
                raise(Signal::SIGSTOP).unwrap();
                std::thread::sleep(4 * PATIENCE);
            });
            return assert_eq!(answer, Some(()));
        }
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args([
            "--exact",
            "bounded::tests::a_process_that_is_stopped_for_a_while_loses_no_answer",
        ]);
        command
            .env(IS_CHILD, "1")
            .stdout(std::process::Stdio::null());
        let mut child = command.spawn().unwrap();
        let pid = Pid::from_raw(child.id().cast_signed());
        waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
        std::thread::sleep(LIMIT);
        kill(pid, Signal::SIGCONT).unwrap();
        assert!(child.wait().unwrap().success());
    }

    #[test]
    fn items_that_never_answer_cost_only_themselves() {
        let mut answers = map((0..10).collect(), Duration::from_secs(1), |item| {
            if item % 4 == 0 {
                std::thread::sleep(Duration::MAX);
            }
            Some(item)
        });
        answers.sort();
        assert_eq!(answers, [1, 2, 3, 5, 6, 7, 9]);
    }

    #[test]
    fn a_hang_holds_only_so_many_threads_and_none_of_another_caller() {
        let (release, hang) = mpsc::channel::<()>();
        let hang = Arc::new(Mutex::new(hang));
        let start = || {
            let hang = Arc::clone(&hang);
            spawn(move || _ = hang.lock().unwrap().recv())
        };
        let held = Vec::from_iter((0..MOST_THREADS).map(|_| start()));
        assert!(start().recv().is_err());
        assert_eq!(spawn(|| 7).recv(), Ok(7));
        drop(release);
        assert!(held.into_iter().all(|answer| answer.recv().is_ok()));
    }
}
