//! Finds when a blocked thread's call began, for a call that this run's probes did not see enter.

use std::collections::{BTreeSet, HashMap};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

use super::{LIMIT, StalledThread};
use crate::bounded;
use crate::kernel::{monotonic_ns, other_runs, procfs};
use crate::model::{Layer, Op};
use crate::trace::operation::{layer_of, op_of};

/// Moves each thread's start back: to the true one where another run's probes saw it, and else to
/// when the thread last ran.
pub fn date(threads: &mut [StalledThread]) {
    if threads.is_empty() {
        return;
    }
    let mut timed = HashMap::<_, Vec<_>>::new();
    for open in other_runs::open_calls() {
        if !matches!(layer_of(&open.call), Layer::Rpc | Layer::Aio) {
            timed.entry(open.tid).or_default().push(open);
        }
    }
    let asleep_since = asleep_since(threads.iter().map(|thread| thread.tid).collect());
    for thread in threads {
        let least_ns = asleep_since.get(&thread.tid).copied();
        thread.start_ns = thread.start_ns.min(least_ns.unwrap_or(u64::MAX));
        let calls = timed.get(&thread.tid).into_iter().flatten();
        // An open call of another operation is stale: the other run has missed its return.
        let same =
            calls.filter(|open| is_same(&op_of(&open.call, &thread.client), &thread.call.op));
        if let Some(start_ns) = same.map(|open| open.start_ns).min() {
            (thread.start_ns, thread.start_is_exact) = (start_ns, true);
        }
    }
}

/// Whether two operations match. A stack cannot tell the pairs below apart, as the probes do.
fn is_same(probed: &Op, on_stack: &Op) -> bool {
    let pair = (probed.as_str(), on_stack.as_str());
    probed == on_stack || matches!(pair, ("revalidate", "permission") | ("opendir", "open"))
}

/// When each thread last ran, by the monotonic clock. The scheduler notes that by a clock of the
/// thread's CPU, which stands still in interrupts, and so differs from other CPUs' after months.
fn asleep_since(tids: Vec<u32>) -> HashMap<u32, u64> {
    let last_runs = bounded::map(tids, LIMIT, |tid| {
        let file = |name| procfs::read(procfs::of_process(tid, &format!("task/{tid}/{name}")));
        // The CPU first: a thread that changes CPU between the two reads has only just run.
        Some((tid, cpu_of(&file("stat")?)?, last_ran_ns(&file("sched")?)?))
    });
    let cpus = BTreeSet::from_iter(last_runs.iter().map(|(_, cpu, _)| *cpu));
    let clocks = bounded::map(Vec::from_iter(cpus), LIMIT, |cpu| {
        Some((cpu, ClockPair::of(cpu)?))
    });
    let clocks = HashMap::<_, _>::from_iter(clocks);
    let since = |(tid, cpu, ran_ns): (u32, usize, u64)| {
        let clock = clocks.get(&cpu)?;
        let asleep_ns = clock.scheduler_ns.checked_sub(ran_ns)?;
        Some((tid, clock.monotonic_ns.checked_sub(asleep_ns)?))
    };
    last_runs.into_iter().filter_map(since).collect()
}

/// One moment by both clocks.
struct ClockPair {
    scheduler_ns: u64,
    monotonic_ns: u64,
}

impl ClockPair {
    /// Reads both clocks on `cpu`, and leaves the calling thread pinned there.
    fn of(cpu: usize) -> Option<Self> {
        let mut only = CpuSet::new();
        only.set(cpu).ok()?;
        sched_setaffinity(Pid::from_raw(0), &only).ok()?;
        Some(Self {
            scheduler_ns: last_ran_ns(&procfs::read("/proc/thread-self/sched")?)?,
            monotonic_ns: monotonic_ns(),
        })
    }
}

fn cpu_of(stat: &str) -> Option<usize> {
    /// The CPU's place among the fields that follow the thread's name, which may hold anything.
    const PROCESSOR: usize = 36;
    let (_, fields) = stat.rsplit_once(") ")?;
    fields.split(' ').nth(PROCESSOR)?.parse().ok()
}

/// The time in a thread's `sched` file. It is written as milliseconds with six decimals, and is
/// zero after a move to another CPU.
fn last_ran_ns(sched: &str) -> Option<u64> {
    // The last such line, as the thread's name comes first.
    let mut lines = sched.lines().rev();
    let line = lines.find(|line| line.starts_with("se.exec_start"))?;
    let digits = line.split_once(':')?.1.trim().replace('.', "");
    digits.parse().ok().filter(|time_ns| *time_ns != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threads_name_does_not_pass_for_its_figures() {
        let fields: Vec<_> = (3..=52).map(|field| field.to_string()).collect();
        assert_eq!(
            cpu_of(&format!("7 (a) 1 b) {}", fields.join(" "))),
            Some(39)
        );
        let sched =
            "\nse.exec_start:1 (7, #threads: 1)\n---\nse.exec_start   :  34560000000.000012\n";
        assert_eq!(last_ran_ns(sched), Some(400 * 86_400_000_000_000 + 12));
        assert_eq!(last_ran_ns("se.exec_start : 0.000000\n"), None);
    }
}
