//! While the metadata server does not answer, nothing is lost and fstrace does not hang.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use fstrace_tests::{
    Capture, Lab, Ledger, Prepared, Promise, Recording, Shared, Task, Test, Workload, wait_until,
};
use nix::sys::signal::Signal;

use crate::support::{IN_KERNEL, LUSTRE, MS, stall_metadata};

/// Times the lab's scale.
const THREADS: u32 = 300;
const KILLED: u32 = 23;
const POOL: u32 = 16;
/// Every thread is blocked for at least this long.
const HOLD_MS: u64 = 3000;

static OUTAGE: Shared<Outage> = Shared::new(Outage::run);

pub fn tests() -> Vec<Test> {
    let test = |name, check: fn(&Outage) -> Result<()>| {
        Test::new(name, move |lab| check(OUTAGE.get(lab)?))
            .on(IN_KERNEL)
            .proves(Promise::BlockedCalls)
    };
    vec![
        test("lustre_waits_for_a_slot", slots).on(LUSTRE),
        test("every_blocked_call_is_timed", all_timed),
        test("past_the_pool_calls_are_timed_or_lost", past_the_pool),
        test("killed_threads_leave_no_phantom", killed),
        test("record_starts_and_ends_meanwhile", meanwhile),
    ]
}

/// One stall, seen by several recordings at once.
struct Outage {
    threads: u32,
    /// Of `threads` threads, each in a directory of its own under `dir`, in job 8101.
    spread: Ledger,
    /// A process whose threads were killed while they were blocked.
    killed: u32,
    /// By kprobes, from before the stall until after it.
    whole: Capture,
    /// Likewise, but with too few return probes.
    small_pool: Capture,
    /// Begun and ended during the stall.
    within: Capture,
}

pub fn parallel_mkdirs(dir: PathBuf, threads: u32, one_directory: bool) -> Workload {
    Workload::new(Task::ParallelMkdirs {
        dir,
        threads,
        one_directory,
    })
}

pub fn block(workload: &mut Prepared, threads: u32) -> Result<()> {
    workload.go()?;
    workload.wait_until_blocked(libc::SYS_mkdirat, threads)
}

impl Outage {
    fn run(lab: &Lab) -> Result<Self> {
        let threads = THREADS * lab.scale;
        let mut spread = parallel_mkdirs(lab.dir("spread")?, threads, false)
            .job("8101")
            .prepare()?;
        let mut doomed = parallel_mkdirs(lab.dir("doomed")?, KILLED, false).prepare()?;
        let whole = Recording::start(lab, "outage-whole", &["--probes=kprobe"])?;
        let pool = format!("--max-blocked={POOL}");
        let args = ["--probes=kprobe", "--layer=vfs", "--op=mkdir", &pool];
        let small_pool = Recording::start(lab, "outage-small-pool", &args)?;

        let stall = stall_metadata(lab)?;
        block(&mut spread, threads)?;
        block(&mut doomed, KILLED)?;
        let killed = doomed.pid();
        doomed.process.signal(Signal::SIGKILL)?;
        let within = Recording::start(lab, "outage-within", &[])?;
        thread::sleep(Duration::from_millis(HOLD_MS));
        let within = within.stop()?;
        stall.undo()?;

        let spread = spread.finish()?;
        wait_until("the killed threads are gone", || {
            Ok(!doomed.process.is_running()?)
        })?;
        Ok(Self {
            threads,
            spread,
            killed,
            whole: whole.stop()?,
            small_pool: small_pool.stop()?,
            within,
        })
    }
}

fn all_timed(outage: &Outage) -> Result<()> {
    let report = outage.whole.report(&["--by", "pid,op"])?;
    let row = report.row(outage.spread.pid, "mkdir")?;
    assert_eq!((row.count, row.errors), (u64::from(outage.threads), 0));
    crate::delays::assert_between(row, HOLD_MS, &outage.spread, "mkdir");
    assert!(report.in_flight.is_empty(), "{:#?}", report.in_flight);
    outage.whole.document()?.totals.check_nothing_lost()
}

/// A client sends only a few modifying requests at once, so most threads wait for their turn.
fn slots(outage: &Outage) -> Result<()> {
    let report = outage.whole.report(&["--layer=wait", "--by=pid,op"])?;
    let row = report.row(outage.spread.pid, "rpc_slot")?;
    let threads = u64::from(outage.threads);
    assert_eq!(row.count, 2 * threads, "one for each mkdir and each close");
    assert!(row.total_ns >= threads / 2 * HOLD_MS * MS, "{row:?}");
    Ok(())
}

fn past_the_pool(outage: &Outage) -> Result<()> {
    let report = outage.small_pool.report(&["--by", "pid,op"])?;
    let timed = report.tally("mkdir", |_| true).count;
    let totals = outage.small_pool.document()?.totals;
    let lost = totals.lost.get("missed_return").copied();
    assert_eq!(timed, u64::from(POOL), "{totals:?}");
    assert_eq!(lost, Some(u64::from(outage.threads + KILLED) - timed));
    assert_eq!(report.lost["total"].as_u64(), lost);
    assert!(report.in_flight.is_empty(), "{:#?}", report.in_flight);
    assert!(report.row(outage.spread.pid, "mkdir")?.min_ns >= HOLD_MS * MS);
    totals.check_balance()
}

fn killed(outage: &Outage) -> Result<()> {
    let report = outage.whole.report(&["--by", "pid,op"])?;
    assert_eq!(
        report.of_pid(outage.killed, "mkdir").count,
        u64::from(KILLED)
    );
    assert_eq!(outage.whole.document()?.totals.in_flight, 0);
    Ok(())
}

fn meanwhile(outage: &Outage) -> Result<()> {
    let document = outage.within.document()?;
    assert!(document.all("probe").any(|p| p["status"] == "attached"));
    assert!(document.all("interval").count() > 0);
    document.totals.check_nothing_lost()
}
