//! During a stall, fstrace names who is stuck, on which file, and behind which server.

use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use fstrace_tests::{
    Call, Capture, Fs, Lab, Ledger, Process, Promise, Recording, Report, Shared, Test, Workload,
    fstrace, wait_until,
};

use crate::outage::{block, parallel_mkdirs};
use crate::support::{
    self, Blocked, CEPH, IN_KERNEL, MS, daemon_of, direct, metadata_server, own_gluster,
    stall_metadata, suspend, text,
};

const SPREAD: u32 = 17;
const CROWD: u32 = 200;
/// Long enough for `stuck`.
const HOLD: Duration = Duration::from_secs(4);

static STALL: Shared<Stall> = Shared::new(Stall::run);

pub fn tests() -> Vec<Test> {
    let test = |name, check: fn(&Stall) -> Result<()>| {
        Test::new(name, move |lab| check(STALL.get(lab)?))
            .on(IN_KERNEL)
            .proves(Promise::BlockedCalls)
    };
    vec![
        test("a_capture_that_ends_meanwhile_lists_them", ended),
        test("a_capture_that_began_later_lists_them", later),
        test("blocked_lists_them", blocked),
        test("a_crowded_directory_shows_as_lock_wait", crowd),
        Test::new("a_stopped_osd_is_named", stopped_osd).on(CEPH),
        Test::new("a_path_walk_that_no_probe_sees_is_listed", path_walk)
            .on(&[Fs::Gluster, Fs::Ceph])
            .proves(Promise::BlockedCalls),
    ]
}

fn run_blocked(args: &[&str]) -> Result<String> {
    Process::output(fstrace().arg("blocked").args(args))
}

struct Stall {
    server: &'static str,
    /// Job 8201, each of whose threads is in a directory of its own under `dir`.
    spread: Ledger,
    dir: PathBuf,
    /// Job 8202, whose threads are all in one directory.
    crowd: Ledger,
    /// Begun before the stall, and ended during it.
    ended: Capture,
    /// Begun and ended during it.
    later: Capture,
    whole: Capture,
    blocked: Blocked,
    stacks: String,
    /// The outermost function that the kernel shows of a blocked mkdir, or the end of its name.
    outermost: &'static str,
}

impl Stall {
    fn run(lab: &Lab) -> Result<Self> {
        let dir = lab.dir("stall")?;
        let spread = parallel_mkdirs(dir.clone(), SPREAD, false).job("8201");
        let crowd = parallel_mkdirs(lab.dir("crowd")?, CROWD, true).job("8202");
        let (mut spread, mut crowd) = (spread.prepare()?, crowd.prepare()?);
        let ended = Recording::start(lab, "stall-ended", &[])?;
        let whole = Recording::start(lab, "stall-whole", &["--op=mkdir,dir_lock"])?;

        let stall = stall_metadata(lab)?;
        block(&mut spread, SPREAD)?;
        block(&mut crowd, CROWD)?;
        thread::sleep(HOLD);
        let ended = ended.stop()?;
        let later = Recording::start(lab, "stall-later", &[])?;
        later.wait_for_intervals(1)?;
        let later = later.stop()?;
        let blocked = support::blocked(&[])?;
        let stacks = run_blocked(&["--stack"])?;
        stall.undo()?;

        Ok(Self {
            server: metadata_server(lab),
            spread: spread.finish()?,
            crowd: crowd.finish()?,
            whole: whole.stop()?,
            dir,
            ended,
            later,
            blocked,
            stacks,
            // There a stack ends at the first return probe.
            outermost: match (&*lab.kernel, lab.fs) {
                ("5.10", _) => "ceph_mkdir",
                // It has one on the function that asks the server too.
                (kernel, Fs::Ceph) if kernel.starts_with("el8") => "ceph_mdsc_do_request",
                (kernel, _) if kernel.starts_with("el8") => "ll_mkdir",
                _ => "mkdirat",
            },
        })
    }

    /// The blocked calls of job 8201, which must all be there.
    fn mkdirs<'a>(&self, in_flight: &'a [Call]) -> Vec<&'a Call> {
        let ours = in_flight
            .iter()
            .filter(|call| call.pid == Some(self.spread.pid));
        let calls: Vec<_> = ours.filter(|call| call.layer == "vfs").collect();
        assert_eq!(calls.len(), SPREAD as usize, "{in_flight:#?}");
        for call in &calls {
            assert_eq!((&*call.op, call.job.as_deref()), ("mkdir", Some("8201")));
            let longest = self.spread.durations_ns("mkdir").pop();
            assert!(call.age_ns <= longest, "{call:?}");
        }
        calls
    }
}

fn stuck(report: &Report) -> Result<&fstrace_tests::Finding> {
    let finding = report.findings("stuck").next();
    finding.with_context(|| format!("not stuck: {:#?}", report.findings))
}

fn ended(stall: &Stall) -> Result<()> {
    let report = stall.ended.report(&[])?;
    let calls = stall.mkdirs(&report.in_flight);
    for index in 0..SPREAD {
        let path = stall.dir.join(format!("d{index}/new"));
        let call = calls
            .iter()
            .find(|c| c.path.as_deref() == Some(text(&path)));
        let call = call.with_context(|| format!("{path:?} is not among {calls:#?}"))?;
        assert!(call.age_ns >= Some(HOLD.as_nanos() as u64) && !call.at_least);
    }
    let finding = stuck(&report)?;
    assert!(finding.text.contains("8201"), "{finding:?}");
    assert_eq!(finding.target.as_deref(), Some(stall.server));
    let table = stall.ended.text(&[])?;
    assert!(
        table.lines().count() < CROWD as usize,
        "not grouped:\n{table}"
    );
    stall.ended.document()?.totals.check_nothing_lost()
}

fn later(stall: &Stall) -> Result<()> {
    let report = stall.later.report(&[])?;
    // The recording that began first has seen them begin.
    for call in stall.mkdirs(&report.in_flight) {
        assert!(
            call.age_ns >= Some(HOLD.as_nanos() as u64) && !call.at_least,
            "{call:?}"
        );
    }
    Ok(())
}

fn blocked(stall: &Stall) -> Result<()> {
    stall.mkdirs(&stall.blocked.in_flight);
    let calls = stall.blocked.in_flight.iter();
    let crowd = calls.filter(|call| call.pid == Some(stall.crowd.pid));
    let waiting = crowd.filter(|call| call.op == "dir_lock").count();
    assert_eq!(waiting, CROWD as usize - 1, "{}", stall.stacks);
    for word in ["8201", "8202", stall.outermost, stall.server] {
        assert!(stall.stacks.contains(word), "no {word}:\n{}", stall.stacks);
    }
    Ok(())
}

fn crowd(stall: &Stall) -> Result<()> {
    let report = stall.whole.report(&["--layer=all", "--by=pid,op"])?;
    let pid = stall.crowd.pid;
    let (waits, mkdirs) = (report.in_layer("wait"), report.in_layer("vfs"));
    let (waits, mkdirs) = (waits.row(pid, "dir_lock")?, mkdirs.row(pid, "mkdir")?);
    assert_eq!(
        (waits.count + 1, mkdirs.count),
        (CROWD.into(), CROWD.into())
    );
    assert!(waits.min_ns >= HOLD.as_millis() as u64 * MS, "{waits:?}");
    // Together they are the application's time, and neither holds any of the other.
    let own: u64 = stall.crowd.durations_ns("mkdir").iter().sum();
    let traced = waits.total_ns + mkdirs.total_ns;
    assert!((own / 10 * 9..=own).contains(&traced), "{traced} of {own}");
    let mut findings = report.findings("lock_contention");
    assert!(findings.any(|finding| finding.text.contains("8202")));
    Ok(())
}

fn stopped_osd(lab: &Lab) -> Result<()> {
    // Each file lies on one OSD of two.
    let mut readers = Vec::new();
    for _ in 0..16 {
        let file = lab.path("osd");
        std::fs::write(&file, [1; 4096])?;
        std::fs::File::open(&file)?.sync_all()?;
        let reader: Workload = direct(&file, 0, 1).job("8301");
        readers.push(reader.prepare()?);
    }
    let recording = Recording::start(lab, "stopped-osd", &[])?;
    let stall = lab.stall("osd1")?;
    readers.iter_mut().try_for_each(|reader| reader.go())?;
    thread::sleep(HOLD + Duration::from_secs(1));
    let report = recording.stop()?.report(&[])?;
    let said = run_blocked(&[])?;
    stall.undo()?;
    for reader in readers {
        reader.finish()?;
    }
    let reads = report.in_layer("vfs").in_flight;
    assert!(!reads.is_empty());
    for read in reads {
        assert_eq!((&*read.op, read.target.as_deref()), ("read", Some("osd.1")));
    }
    assert_eq!(stuck(&report)?.target.as_deref(), Some("osd.1"));
    assert!(said.contains("osd.1") && !said.contains("osd.0"), "{said}");
    Ok(())
}

/// With the daemon stopped no request is read, and the walk waits in a function without a probe.
/// The path leads there through a link.
fn path_walk(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = own_gluster(lab)?;
    let dir = mount.join(format!("walk-{}", std::process::id()));
    std::fs::create_dir(&dir)?;
    let link = lab.local_dir("home")?.join("scratch");
    std::os::unix::fs::symlink(&dir, &link)?;
    let recording = Recording::start(lab, "path-walk", &["--fs=gluster", "--mount", text(&mount)])?;
    let hung = suspend(daemon_of(&mount)?)?;
    // FUSE trusts a name for a second.
    thread::sleep(Duration::from_secs(2));
    let mut stat = Command::new("stat");
    let stat = Process::spawn(stat.arg(link.join("x")).env("SLURM_JOB_ID", "8401"))?;
    let is_it = |call: &Call| {
        (call.pid, call.job.as_deref()) == (Some(stat.pid()), Some("8401"))
            && call.path.as_deref() == Some(text(&dir.join("x")))
    };
    wait_until("the capture finds it stuck", || {
        let report = Capture::at(&recording.path).report(&[])?;
        Ok(report.in_flight.iter().any(is_it) && stuck(&report).is_ok())
    })?;
    let blocked = support::blocked(&[])?;
    assert!(blocked.in_flight.iter().any(is_it));
    hung.undo()?;
    stat.wait()?;
    let report = recording.stop()?.report(&[])?;
    assert!(report.in_flight.is_empty(), "{:#?}", report.in_flight);
    Ok(())
}
