//! Work that may block on a hung file system, done on threads that can be left behind.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// However long a hang lasts, it holds no more threads than this for each caller. So those that
/// are stuck on one kind of file do not keep others from being read.
const MOST_THREADS: usize = 64;
/// After this long without an answer, a worker is taken to be stuck and another is started.
const PATIENCE: Duration = Duration::from_millis(25);

/// Each worker holds a clone of its caller's token.
static TOKENS: Mutex<BTreeMap<&Location, Arc<()>>> = Mutex::new(BTreeMap::new());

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
    let token = TOKENS
        .lock()
        .map(|mut all| Arc::clone(all.entry(caller).or_default()))
        .unwrap_or_default();
    let mut awaited = items.len();
    let queue = Arc::new(Mutex::new(items));
    let work = Arc::new(work);
    let (sender, answers) = mpsc::channel();
    let start_worker = || {
        if queue.lock().is_ok_and(|queue| queue.is_empty())
            || Arc::strong_count(&token) > MOST_THREADS
        {
            return;
        }
        let (queue, work, sender) = (Arc::clone(&queue), Arc::clone(&work), sender.clone());
        let token = Arc::clone(&token);
        let _ = std::thread::Builder::new().spawn(move || {
            let _token = token;
            let next = || queue.lock().ok()?.pop();
            while next().is_some_and(|item| sender.send(work(item)).is_ok()) {}
        });
    };

    start_worker();
    let mut results = Vec::new();
    // Counted in waits, not by the clock: a pause of this whole process is no hang.
    let mut silence = Duration::ZERO;
    while awaited > 0 && silence < limit {
        match answers.recv_timeout(PATIENCE) {
            Ok(answer) => {
                results.extend(answer);
                awaited -= 1;
                silence = Duration::ZERO;
            }
            Err(RecvTimeoutError::Timeout) => {
                silence += PATIENCE;
                start_worker();
            }
            Err(RecvTimeoutError::Disconnected) => break,
        }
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
            "trace::bounded::tests::a_process_that_is_stopped_for_a_while_loses_no_answer",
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
}
