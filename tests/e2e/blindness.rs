//! Probes that are attached but count nothing are noticed, and probes that work are never accused.

use std::fs;
use std::io::{IoSliceMut, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use aya::maps::{HashMap, Map, MapData, MapInfo};
use fstrace_tests::{
    Capture, Check, Feature, Fs, Guard, Lab, Process, Promise, Recording, Task, Terminal, Test,
    Workload, check, wait_until,
};

use crate::cluster::server::{Scrape, Server};
use crate::sessions::UPHEAVAL;
use crate::support::{
    CEPH, GLUSTER, IN_KERNEL, daemon_of, direct, local_gluster, own_gluster, suspend, text,
};

/// The hook that [`hide_daemon`] can mislead.
const HOOKED: &str = "--gluster-hook=tracepoint";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("disarmed_kprobes_are_noticed", disarmed).on(IN_KERNEL),
        Test::new("disarmed_kprobes_on_fuse_are_noticed", |lab| {
            disarmed_fuse(lab, HOOKED, "vfs", "fop")
        })
        .on(CEPH),
        Test::new("disarmed_kprobes_on_requests_are_noticed", |lab| {
            disarmed_fuse(lab, "--gluster-hook=auto", "fop", "vfs")
        })
        .on(CEPH),
        Test::new("record_notices_a_daemon_out_of_sight", in_record).on(GLUSTER),
        Test::new("serve_notices_a_daemon_out_of_sight", in_serve).on(GLUSTER),
        Test::new("top_notices_a_daemon_out_of_sight", in_top).on(GLUSTER),
        Test::new("skipped_runs_are_noticed", skipped)
            .on(GLUSTER)
            .needs(Feature::Skips)
            .proves(Promise::ExactCounts),
        Test::new("no_alarm_from_filters_or_caches", filtered),
        Test::new("no_alarm_from_calls_before_the_start", earlier_calls)
            .on(&[Fs::Gluster, Fs::Ceph]),
        Test::new("no_alarm_from_writes_before_the_start", earlier_writes).on(CEPH),
        Test::during(&UPHEAVAL, "no_alarm_as_mounts_come_and_go", upheaval),
    ]
}

/// Every kprobe of the guest stays attached, and none fires.
pub fn disarm_kprobes() -> Result<Guard> {
    const SWITCH: &str = "/sys/kernel/debug/kprobes/enabled";
    fs::write(SWITCH, "0")?;
    Ok(Guard::new(|| Ok(fs::write(SWITCH, "1")?)))
}

/// Tells the probes of the fstrace with this pid a wrong descriptor for the daemon of `mount`. They
/// then fire and recognise no request, as if they read the wrong arguments.
fn hide_daemon(fstrace: u32, mount: &Path) -> Result<()> {
    let map_id = |entry: fs::DirEntry| {
        let info = fs::read_to_string(entry.path()).ok()?;
        info.lines()
            .find_map(|line| line.strip_prefix("map_id:")?.trim().parse().ok())
    };
    let descriptors = fs::read_dir(format!("/proc/{fstrace}/fdinfo"))?.flatten();
    let is_table = |id: &u32| MapInfo::from_id(*id).is_ok_and(|it| it.name() == b"DAEMONS");
    let id = descriptors
        .filter_map(map_id)
        .find(is_table)
        .context("no table of daemons")?;
    let mut table: HashMap<_, i32, [u32; 8]> = Map::HashMap(MapData::from_id(id)?).try_into()?;
    let pid = daemon_of(mount)?.as_raw();
    let mut daemon = table.get(&pid, 0)?;
    // Its descriptor.
    daemon[0] += 1;
    Ok(table.insert(pid, daemon, 0)?)
}

/// Keeps `mount` busy until `said` has `words`.
fn work_until(mount: &Path, words: &str, said: impl Fn() -> Result<String>) -> Result<()> {
    let file = mount.join(format!("blind-{}", std::process::id()));
    wait_until(words, || {
        direct(&file, 15, 15).run()?;
        fs::remove_file(&file)?;
        Workload::statfs(mount, 30).run()?;
        Ok(said()?.contains(words))
    })
}

fn blind(layer: &str, fs: &str) -> String {
    format!("the {layer} layer of {fs} mount")
}

/// The report warns of it, and lists the time as not traced.
fn assert_reported(capture: &Capture, layer: &str, fs: &str) -> Result<()> {
    let report = capture.report(&["--layer", layer])?;
    let words = blind(layer, fs);
    let warnings = report.warnings.iter().filter(|it| it.contains(&words));
    assert_eq!(warnings.count(), 1, "{:#?}", report.warnings);
    let mut reasons = report
        .not_traced
        .iter()
        .filter_map(|it| it["reason"].as_str());
    assert!(
        reasons.any(|it| it.contains(&words)),
        "{:#?}",
        report.not_traced
    );
    Ok(())
}

fn assert_no_alarm(recording: Recording) -> Result<()> {
    recording.wait_for_intervals(4)?;
    let text = fs::read_to_string(recording.stop()?.path)?;
    let alarms = Vec::from_iter(text.lines().filter(|it| it.contains("is blind")));
    assert_eq!(alarms, [""; 0]);
    Ok(())
}

fn disarmed(lab: &Lab) -> Result<()> {
    let recording = Recording::start(lab, "disarmed", &["--probes=kprobe"])?;
    // The layer whose counters are read in every interval. Ceph's `vfs` is given a minute, and an
    // emulated guest reads Lustre's per-target files only every few minutes.
    let layer = match lab.fs {
        Fs::Lustre => "vfs",
        _ => "rpc",
    };
    let disarmed = disarm_kprobes()?;
    let words = blind(layer, lab.fs.name());
    work_until(&lab.mount, &words, || Ok(recording.process.stderr()))?;
    disarmed.undo()?;
    work_until(&lab.mount, "the layer counts again", || recording.text())?;
    assert_reported(&recording.stop()?, layer, lab.fs.name())
}

/// With more threads than CPUs in `readv`, some are preempted within its probe.
fn skipped(lab: &Lab) -> Result<()> {
    const WORDS: &str = "the kernel skipped some runs";
    let recording = Recording::start(lab, "skipped", &[HOOKED])?;
    let zeros = fs::File::open("/dev/zero")?;
    let read_zeros = || {
        for _ in 0..20_000 {
            let read = (&zeros).read_vectored(&mut [IoSliceMut::new(&mut [1])]);
            assert_eq!(read.ok(), Some(1));
        }
    };
    wait_until(WORDS, || {
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(read_zeros))));
        Ok(recording.text()?.contains(WORDS))
    })?;
    let warnings = recording.stop()?.report(&[])?.warnings;
    let told = warnings.iter().filter(|it| it.contains(WORDS));
    assert_eq!(told.count(), 1, "{warnings:#?}");
    Ok(())
}

fn disarmed_fuse(lab: &Lab, hook: &str, accused: &str, spared: &str) -> Result<()> {
    let (mount, _mounted) = local_gluster(lab)?;
    let recording = Recording::start(
        lab,
        "disarmed-fuse",
        &["--probes=kprobe", "--fs=gluster", hook],
    )?;
    let _disarmed = disarm_kprobes()?;
    work_until(&mount, &blind(accused, "gluster"), || {
        Ok(recording.process.stderr())
    })?;
    assert!(
        !recording
            .process
            .stderr()
            .contains(&blind(spared, "gluster"))
    );
    assert_reported(&recording.stop()?, accused, "gluster")
}

fn in_record(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = own_gluster(lab)?;
    let recording = Recording::start(lab, "hidden-daemon", &[HOOKED, "--mount", text(&mount)])?;
    hide_daemon(recording.process.pid(), &mount)?;
    work_until(&mount, &blind("fop", "gluster"), || {
        Ok(recording.process.stderr())
    })?;
    assert!(
        recording
            .process
            .stderr()
            .contains(&format!("doctor --check {}", text(&mount)))
    );
    assert_reported(&recording.stop()?, "fop", "gluster")
}

fn in_serve(lab: &Lab) -> Result<()> {
    let labels = [("layer", "fop"), ("status", "unavailable")];
    let gaps = |scrape: &Scrape| scrape.sum("fstrace_probes", &labels);
    let (mount, _mounted) = own_gluster(lab)?;
    let server = Server::start(lab, &mount, &[HOOKED])?;
    server.scrape_when("nothing is missing", |it| gaps(it) == Some(0.0))?;
    hide_daemon(server.process.pid(), &mount)?;
    work_until(&mount, &blind("fop", "gluster"), || {
        Ok(server.process.stderr())
    })?;
    server.scrape_when("the metrics show it", |it| gaps(it) == Some(1.0))?;
    server.stop()
}

fn in_top(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = own_gluster(lab)?;
    let pid_file = lab.local_dir("top")?.join("pid");
    let terminal = Terminal::open()?;
    let (pid_path, mount_path) = (text(&pid_file), text(&mount));
    terminal.run(&format!(
        "sh -c 'echo $$ >{pid_path}; exec $FSTRACE top {HOOKED} --mount {mount_path}'"
    ))?;
    terminal.wait_for("Not traced:")?;
    hide_daemon(fs::read_to_string(&pid_file)?.trim().parse()?, &mount)?;
    work_until(&mount, "Not traced: gluster fop", || terminal.screen())?;
    terminal.press("8")?;
    terminal.wait_for(&blind("fop", "gluster"))?;
    terminal.press("q")?;
    terminal.wait_until_restored().map(drop)
}

/// The filters leave no row, and then the calls reach no server.
fn filtered(lab: &Lab) -> Result<()> {
    let file = lab.path("cached");
    let args = ["--job=absent", "--op=link", "--interval=300ms"];
    let recording = Recording::start(lab, "filtered", &args)?;
    for _ in 0..4 {
        direct(&lab.path("filtered"), 30, 30).run()?;
        recording.wait_for_intervals(1)?;
    }
    fs::write(&file, [1; 4096])?;
    let cached = fs::File::open(&file)?;
    for _ in 0..8 {
        for _ in 0..200 {
            cached.read_exact_at(&mut [0; 512], 0)?;
        }
        recording.wait_for_intervals(1)?;
    }
    assert_no_alarm(recording)
}

fn earlier_calls(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = own_gluster(lab)?;
    let task = Task::Statfs {
        dir: mount.clone(),
        threads: 60,
        each: 1,
    };
    let mut workload = Workload::new(task).prepare()?;
    let stopped = suspend(daemon_of(&mount)?)?;
    workload.go()?;
    workload.wait_until_blocked(libc::SYS_statfs, 60)?;
    let recording = Recording::start(lab, "earlier-calls", &["--fs=gluster"])?;
    recording.wait_for_intervals(2)?;
    stopped.undo()?;
    workload.finish()?;
    assert_no_alarm(recording)
}

/// No thread waits for these requests, so only their latency tells how old they are.
fn earlier_writes(lab: &Lab) -> Result<()> {
    let dir = lab.dir("backlog")?;
    let files = (0..60).map(|number| {
        let file = fs::File::create(dir.join(number.to_string()))?;
        // So that a later write needs nothing of the MDS, which stalls with the OSDs.
        file.write_all_at(&[1; 4096], 0)?;
        file.sync_data()?;
        Ok(file)
    });
    let files = files.collect::<Result<Vec<_>>>()?;
    // What earlier tests left dirty would be written meanwhile, and wait too.
    nix::unistd::syncfs(&files[0])?;
    let stalled = [lab.stall("osd0")?, lab.stall("osd1")?];
    for file in &files {
        file.write_all_at(&[2; 4096], 0)?;
        let advice = nix::fcntl::PosixFadviseAdvice::POSIX_FADV_DONTNEED;
        // This starts the writing, and does not wait for it.
        nix::fcntl::posix_fadvise(file, 0, 0, advice)?;
    }
    let recording = Recording::start(lab, "earlier-writes", &[])?;
    recording.wait_for_intervals(3)?;
    let waiting = || {
        let lists = "cat /sys/kernel/debug/ceph/*/osdc";
        let lists = Process::output(Command::new("sh").args(["-c", lists]))?;
        anyhow::Ok(lists.lines().filter(|it| it.contains("write")).count())
    };
    assert_eq!(waiting()?, 60);
    stalled.into_iter().try_for_each(Guard::undo)?;
    wait_until("they are written", || Ok(waiting()? == 0))?;
    assert_no_alarm(recording)
}

fn upheaval(_: &Lab, _: &Recording) -> Result<Check> {
    check(|seen| {
        let mut events = seen
            .document
            .all("event")
            .filter_map(|it| it["text"].as_str());
        assert_eq!(events.find(|it| it.contains("is blind")), None);
        Ok(())
    })
}
