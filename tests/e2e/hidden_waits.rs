//! Time that a job waits outside the file system's entry points is told, with its age and server.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fstrace_tests::{
    Call, Capture, Feature, Fs, Guard, Lab, Process, Recording, Report, Row, Shared, Task, Test,
    Workload, wait_until,
};

use crate::cluster::Server;
use crate::support::{
    IN_KERNEL, MS, blocked, daemon_of, delay, metadata_server, own_gluster, stall_metadata,
    suspend, text,
};

/// Between the first job and the second, and then until anything looks.
const PAUSE: Duration = Duration::from_secs(4);
/// What a time that is no more than "at least" may fall short by.
const SLACK: Duration = Duration::from_secs(3);

static SERVED: Shared<Served> = Shared::new(Served::run);
static UNSERVED: Shared<Unserved> = Shared::new(Unserved::run);

pub fn tests() -> Vec<Test> {
    let served = |name, check: fn(&Served) -> Result<()>| {
        Test::new(name, move |lab| check(SERVED.get(lab)?))
            .on(IN_KERNEL)
            .needs(Feature::InnerProbes)
    };
    let unserved = |name, check: fn(&Unserved) -> Result<()>| {
        Test::new(name, move |lab| check(UNSERVED.get(lab)?)).on(IN_KERNEL)
    };
    vec![
        served("a_job_behind_anothers_lookup_has_it_in_its_capture", kept),
        served("blocked_takes_true_ages_from_the_service", true_ages),
        unserved("without_a_service_the_kernel_tells_the_ages", least_ages),
        unserved("a_wait_that_only_stacks_showed_is_counted", stalled),
        Test::new("a_path_walk_that_asks_a_server_is_timed", revalidation)
            .on(IN_KERNEL)
            .needs(Feature::Guest),
        Test::new("a_wait_on_a_fifo_is_none_of_the_file_systems", fifo)
            .on(&[Fs::Gluster, Fs::Ceph]),
        Test::new("a_fault_on_gluster_is_timed_or_seen", page).on(&[Fs::Gluster, Fs::Ceph]),
    ]
}

/// A process that went to sleep in the file system between two moments.
struct Sleeper {
    process: Process,
    began: [Instant; 2],
}

impl Sleeper {
    fn start(job: &str, command: &mut Command, sleeps_in: &str) -> Result<Self> {
        let earliest = Instant::now();
        let process = Process::spawn(command.env("SLURM_JOB_ID", job))?;
        wait_until(&format!("job {job} sleeps in {sleeps_in}"), || {
            let stack = fs::read_to_string(format!("/proc/{}/stack", process.pid()))?;
            Ok(stack.contains(sleeps_in))
        })?;
        let began = [earliest, Instant::now()];
        Ok(Self { process, began })
    }
}

/// Job 401 waits for the metadata server, and job 402 for job 401's lookup of the same name.
struct Hang {
    stall: Guard,
    sleepers: [Sleeper; 2],
}

const JOBS: [&str; 2] = ["401", "402"];

/// The least and most that each job's call can have taken, as of some time between two moments.
type Bounds = [[Duration; 2]; 2];

impl Hang {
    /// A mount that has cached nothing of a folder, and that folder.
    fn prepare(lab: &Lab) -> Result<(PathBuf, PathBuf, Guard)> {
        let made = lab.dir("proj")?;
        fs::File::create(made.join("a"))?;
        // Writeback of earlier tests would hang too.
        nix::unistd::syncfs(fs::File::open(&made)?)?;
        let (mount, mounted) = lab.mount_again()?;
        // The root's own permissions are cached by a walk through it.
        assert!(!mount.join("nothing").exists());
        let folder = mount.join(made.file_name().context("no name")?);
        Ok((mount, folder, mounted))
    }

    fn begin(lab: &Lab, folder: &Path) -> Result<Self> {
        let stall = stall_metadata(lab)?;
        let request = match lab.fs {
            Fs::Ceph => "ceph_mdsc_",
            _ => "ptlrpc_",
        };
        let (mut list, mut find) = (Command::new("ls"), Command::new("find"));
        let first = Sleeper::start(JOBS[0], list.arg("-l").arg(folder.join("a")), request)?;
        thread::sleep(PAUSE);
        let second = Sleeper::start(JOBS[1], find.arg(folder), "d_alloc_parallel")?;
        thread::sleep(PAUSE);
        let sleepers = [first, second];
        Ok(Self { stall, sleepers })
    }

    fn bounds(began: [[Instant; 2]; 2], from: Instant) -> Bounds {
        began.map(|[earliest, latest]| [from - latest, earliest.elapsed()])
    }

    fn began(&self) -> [[Instant; 2]; 2] {
        self.sleepers.each_ref().map(|it| it.began)
    }

    fn look(&self, calls: impl FnOnce() -> Result<Vec<Call>>) -> Result<Look> {
        let from = Instant::now();
        let calls = calls()?;
        let bounds = Self::bounds(self.began(), from);
        Ok(Look { calls, bounds })
    }

    fn end(self) -> Result<Bounds> {
        let (began, from) = (self.began(), Instant::now());
        self.stall.undo()?;
        for sleeper in self.sleepers {
            sleeper.process.wait()?.success()?;
        }
        Ok(Self::bounds(began, from))
    }
}

/// The calls in flight, as some command told them.
struct Look {
    calls: Vec<Call>,
    bounds: Bounds,
}

impl Look {
    fn check(&self, server: &str, are_exact: bool) -> Result<()> {
        let (calls, ops) = (&self.calls, ["lookup", "pending_lookup"]);
        assert_eq!(calls.len(), 2, "{calls:#?}");
        // Lustre wakes the thread whenever its server asks for more time.
        let first_wakes = !are_exact && server.starts_with("lustre");
        assert!(
            first_wakes || calls[0].job.as_deref() == Some(JOBS[0]),
            "the oldest is first"
        );
        for ((job, op), [least, most]) in JOBS.into_iter().zip(ops).zip(self.bounds) {
            let call = calls.iter().find(|call| call.job.as_deref() == Some(job));
            let call = call.with_context(|| format!("no job {job}: {calls:#?}"))?;
            assert_eq!(call.op, op);
            assert_eq!(call.target.as_deref(), Some(server), "{call:?}");
            assert_eq!(call.at_least, !are_exact, "{call:?}");
            let age = Duration::from_nanos(call.age_ns.context("no age")?);
            let least = match are_exact {
                true => least,
                false if first_wakes && job == JOBS[0] => Duration::ZERO,
                // The scheduler's clock stands still while a virtual CPU does not run.
                false => least * 3 / 4,
            };
            assert!(
                (least..=most).contains(&age),
                "{call:?}: {least:?} to {most:?}"
            );
        }
        Ok(())
    }
}

fn later_recording(lab: &Lab, name: &str) -> Result<(Recording, Vec<Call>)> {
    let recording = Recording::start(lab, name, &["--layer=vfs,wait"])?;
    recording.wait_for_intervals(1)?;
    let calls = Capture::at(&recording.path).report(&[])?.in_flight;
    Ok((recording, calls))
}

struct Served {
    server: &'static str,
    folder: PathBuf,
    blocked: Look,
    later: Look,
    took: Bounds,
    captures: PathBuf,
}

impl Served {
    fn run(lab: &Lab) -> Result<Self> {
        let (mount, folder, _mounted) = Hang::prepare(lab)?;
        let captures = lab.local_dir("captures")?;
        let service = Server::start(lab, &mount, &["--keep", text(&captures)])?;
        let hang = Hang::begin(lab, &folder)?;
        let blocked = hang.look(|| Ok(blocked(&[])?.in_flight))?;
        let later = hang.look(|| {
            let (recording, calls) = later_recording(lab, "served-later")?;
            recording.stop().map(|_| calls)
        })?;
        let took = hang.end()?;
        service.stop()?;
        Ok(Self {
            server: metadata_server(lab),
            folder,
            blocked,
            later,
            took,
            captures,
        })
    }
}

fn waits(report: &Report, job: &str, op: &str) -> Result<Row> {
    let mut rows = report.waits.iter();
    let row = rows.find(|row| row.job.as_deref() == Some(job) && row.is(op));
    row.cloned()
        .with_context(|| format!("no {op}: {:#?}", report.waits))
}

fn assert_was_stuck(report: &Report, job: &str, server: Option<&str>) -> Result<()> {
    let finding = report.findings("stuck").next();
    let finding = finding.with_context(|| format!("not stuck: {:#?}", report.findings))?;
    assert_eq!(finding.target.as_deref(), server, "{finding:?}");
    let text = &finding.text;
    assert!(
        text.contains(job) && text.contains("blocked for a time"),
        "{text}"
    );
    Ok(())
}

fn kept(served: &Served) -> Result<()> {
    let of_job = |job: &str| {
        let mut files = fs::read_dir(&served.captures)?.flatten();
        let file = files.find(|it| it.file_name().to_string_lossy().starts_with(job));
        anyhow::Ok(Capture::at(&file.context("it has no capture")?.path()))
    };
    for job in JOBS {
        assert_was_stuck(&of_job(job)?.report(&[])?, job, Some(served.server))?;
    }
    let capture = of_job(JOBS[1])?;
    let report = capture.report(&[])?;
    let (wait, [least, most]) = (waits(&report, JOBS[1], "pending_lookup")?, served.took[1]);
    assert!(
        (least..=most).contains(&Duration::from_nanos(wait.max_ns)),
        "{wait:?}"
    );
    assert_eq!(
        report
            .waits
            .iter()
            .filter(|it| it.max_ns > 1000 * MS)
            .count(),
        1
    );
    assert!(report.findings[0].text.contains(text(&served.folder)));
    assert!(capture.text(&[])?.contains("Waits outside those calls"));
    assert!(
        capture
            .text(&["--format=html"])?
            .contains("Waits outside those calls")
    );
    Ok(())
}

fn true_ages(served: &Served) -> Result<()> {
    served.blocked.check(served.server, true)?;
    served.later.check(served.server, true)
}

struct Unserved {
    server: &'static str,
    blocked: Look,
    later: Look,
    took: Bounds,
    /// How long the hang went on while it was recorded.
    recorded: Duration,
    /// Begun during the hang, and ended after it.
    capture: Capture,
}

impl Unserved {
    fn run(lab: &Lab) -> Result<Self> {
        let (_, folder, _mounted) = Hang::prepare(lab)?;
        let hang = Hang::begin(lab, &folder)?;
        let blocked = hang.look(|| Ok(blocked(&[])?.in_flight))?;
        let mut running = None;
        let later = hang.look(|| {
            let (recording, calls) = later_recording(lab, "unserved-later")?;
            running = Some(recording);
            Ok(calls)
        })?;
        let recording = running.context("it is running")?;
        let recorded = PAUSE + SLACK;
        thread::sleep(recorded);
        let took = hang.end()?;
        Ok(Self {
            recorded,
            server: metadata_server(lab),
            blocked,
            later,
            took,
            capture: recording.stop()?,
        })
    }
}

fn least_ages(unserved: &Unserved) -> Result<()> {
    unserved.blocked.check(unserved.server, false)?;
    unserved.later.check(unserved.server, false)
}

fn stalled(unserved: &Unserved) -> Result<()> {
    let ops = ["stalled_lookup", "stalled_pending_lookup"];
    for ((job, op), [least, most]) in JOBS.into_iter().zip(ops).zip(unserved.took) {
        let report = unserved.capture.report(&["--job", job])?;
        let wait = waits(&report, job, op)?;
        let wakes = job == JOBS[0] && unserved.server.starts_with("lustre");
        let least = match wakes {
            true => unserved.recorded,
            false => least * 3 / 4,
        };
        let bounds = least.saturating_sub(SLACK)..=most;
        assert_eq!(wait.count, 1);
        assert!(
            bounds.contains(&Duration::from_nanos(wait.total_ns)),
            "{wait:?}: {bounds:?}"
        );
        assert_was_stuck(&report, job, Some(unserved.server))?;
        let slow = unserved.capture.report(&["--op", op])?.slow;
        assert!(matches!(&slow[..], [call] if call.at_least), "{slow:?}");
    }
    unserved.capture.document()?.totals.check_nothing_lost()
}

/// Another client changes the root, so the next walk through it must ask whether what it has
/// cached still holds: Ceph of the name, and Lustre of the root's permissions.
fn revalidation(lab: &Lab) -> Result<()> {
    const DELAY_MS: u32 = 300;
    let made = lab.dir("cached")?;
    let (mount, _mounted) = lab.mount_again()?;
    let cached = mount.join(made.file_name().context("no name")?);
    assert!(fs::read_dir(&mount)?.count() > 0);
    // Ceph would drop a name that nothing uses.
    let _in_use = fs::File::open(&cached)?;
    let recording = Recording::start(lab, "revalidation", &["--layer=vfs,wait"])?;
    let change = lab.dir("change")?;
    // Lustre 2.15 checks the root again only if its permissions were set.
    if let Some(root) = change.parent().filter(|_| lab.fs == Fs::Lustre) {
        fs::set_permissions(root, root.metadata()?.permissions())?;
    }
    let delayed = delay(lab, DELAY_MS)?;
    let mut test = Command::new("test");
    Process::output(test.arg("-e").arg(cached).env("SLURM_JOB_ID", "403"))?;
    delayed.undo()?;
    let report = recording.stop()?.report(&["--job=403"])?;
    let wait = waits(&report, "403", "revalidate")?;
    assert_eq!(wait.count, 1, "{wait:?}");
    assert!(wait.min_ns >= u64::from(DELAY_MS) * MS, "{wait:?}");
    Ok(())
}

fn fifo(lab: &Lab) -> Result<()> {
    let path = lab.path("fifo");
    nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU)?;
    let reader = Sleeper::start("405", Command::new("cat").arg(&path), "fifo_open")?;
    let is_listed = || anyhow::Ok(!blocked(&["--job=405"])?.in_flight.is_empty());
    assert!(!is_listed()?, "while it opens");
    let writer = fs::File::options().write(true).open(&path)?;
    assert!(!is_listed()?, "while it reads");
    drop(writer);
    reader.process.wait()?.success().map(drop)
}

/// With the daemon stopped it reads no request, and FUSE has no function of its own for a fault.
fn page(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = own_gluster(lab)?;
    let task = Task::Call {
        dir: mount.join(format!("page-{}", std::process::id())),
        name: "mmap and load".into(),
        times: 1,
    };
    let mut workload = Workload::new(task).job("404").prepare()?;
    let recording = Recording::start(lab, "page", &["--mount", text(&mount)])?;
    let hung = suspend(daemon_of(&mount)?)?;
    let start = Instant::now();
    workload.go()?;
    wait_until("the capture finds it stuck", || {
        let report = Capture::at(&recording.path).report(&["--job=404"])?;
        Ok(report.findings("stuck").next().is_some())
    })?;
    hung.undo()?;
    workload.finish()?;
    let most = start.elapsed();
    let report = recording.stop()?.report(&["--job=404"])?;
    // The compiler of Debian's 5.10 left no call to probe.
    let op = match lab.has(Feature::InnerProbes) && lab.kernel != "5.10" {
        true => "page",
        false => "stalled_fault",
    };
    let took = Duration::from_nanos(waits(&report, "404", op)?.total_ns);
    assert!((Duration::from_secs(3)..=most).contains(&took), "{took:?}");
    assert_was_stuck(&report, "404", None)
}
