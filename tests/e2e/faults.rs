//! Things go wrong for fstrace itself, and it stays truthful.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use fstrace_tests::{
    Capture, Feature, Guard, Lab, Process, Recording, Test, Workload, fstrace, wait_until,
};
use nix::sys::signal::Signal;
use nix::sys::time::TimeSpec;
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::support::{CEPH, daemon_of, own_gluster, probe_groups, suspend};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("stopped_for_ten_seconds", stopped).on_newest_and_oldest(),
        Test::new("the_clock_steps", clock).on(CEPH),
        Test::new("the_disk_fills", disk_full).on_newest_and_oldest(),
        Test::new("the_output_hangs", hung_output).on_newest_and_oldest(),
        Test::new("sigkill_keeps_whole_intervals", killed).on_newest_and_oldest(),
        Test::new("sigkill_leaves_probes_to_the_next_run", leftovers).on(CEPH),
        Test::new("sigkill_at_any_moment", any_moment)
            .on(&[fstrace_tests::Fs::Gluster, fstrace_tests::Fs::Ceph]),
    ]
}

/// Makes calls before, during and after a disturbance. All are counted, at their true rate.
fn disturbed(
    lab: &Lab,
    name: &str,
    disturb: impl FnOnce(&Recording) -> Result<Guard>,
) -> Result<Capture> {
    let each = 37 * lab.scale;
    let calls = || Workload::statfs(&lab.mount, each).job("9401").run();
    let outer = Instant::now();
    let recording = Recording::start(lab, name, &["--op=statfs"])?;
    let inner = Instant::now();
    calls()?;
    let disturbance = disturb(&recording)?;
    calls()?;
    disturbance.undo()?;
    calls()?;
    recording.wait_for_intervals(1)?;
    let least = inner.elapsed().as_secs_f64();
    let capture = recording.stop()?;
    let most = outer.elapsed().as_secs_f64();
    let report = capture.report(&["--job=9401", "--op=statfs"])?;
    assert_eq!(report.rows.len(), 1);
    let row = &report.rows[0];
    assert_eq!(row.count, u64::from(3 * each));
    let seconds = row.count as f64 / row.per_second;
    assert!(
        (least * 0.99..=most * 1.01).contains(&seconds),
        "the rate is that of {seconds} s, not of {least} to {most}"
    );
    capture.document()?.totals.check_nothing_lost()?;
    Ok(capture)
}

fn stopped(lab: &Lab) -> Result<()> {
    let capture = disturbed(lab, "stopped", |recording| {
        let stopped = suspend(Pid::from_raw(recording.process.pid() as i32))?;
        thread::sleep(Duration::from_secs(10));
        Ok(stopped)
    })?;
    assert!(!capture.document()?.has_event("clock_stepped"));
    Ok(())
}

fn clock(lab: &Lab) -> Result<()> {
    assert!(lab.has(Feature::Guest), "the host's clock is not ours");
    let step = |seconds| {
        let clock = ClockId::CLOCK_REALTIME;
        Ok(clock.set_time(clock.now()? + TimeSpec::new(seconds, 0))?)
    };
    let capture = disturbed(lab, "clock", |recording| {
        step(-3600)?;
        let stepped = Guard::new(move || step(3600));
        recording.wait_for_intervals(2)?;
        Ok(stepped)
    })?;
    assert!(capture.document()?.has_event("clock_stepped"));
    Ok(())
}

fn assert_cut_short(capture: &Capture, pid: u32, count: u64) -> Result<()> {
    let report = capture.report(&["--by", "pid,op"])?;
    assert_eq!(report.of_pid(pid, "statfs").count, count);
    let told = report.warnings.iter().any(|w| w.contains("cut short"));
    assert!(told, "{:?}", report.warnings);
    Ok(())
}

fn disk_full(lab: &Lab) -> Result<()> {
    let dir = lab.local_dir("small")?;
    let _mounted = Lab::tmpfs(&dir, "size=4m")?;
    let path = dir.join("run.json");
    let recording = Recording::start_at(&path, &["-i", "100ms"])?;
    Recording::warm_up(&lab.mount)?;
    let pid = Workload::statfs(&lab.mount, 41).run()?.pid;
    recording.wait_for_intervals(2)?;
    assert!(fs::write(dir.join("filler"), vec![0; 4 << 20]).is_err());
    let said = recording.process.wait()?.exited_with(1)?.stderr;
    assert!(said.contains("No space left"), "{said}");
    assert_cut_short(&Capture::at(&path), pid, 41)
}

fn hung_output(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = own_gluster(lab)?;
    let path = mount.join(format!("hung-{}.json", std::process::id()));
    let mut recording = Recording::start_at(&path, &["-i", "200ms"])?;
    Recording::warm_up(&lab.mount)?;
    let hung = suspend(daemon_of(&mount)?)?;
    let pid = Workload::statfs(&lab.mount, 43).run()?.pid;
    thread::sleep(Duration::from_secs(2));
    recording.process.signal(Signal::SIGINT)?;
    wait_until("it says what it waits for", || {
        let said = recording.process.stderr();
        assert!(recording.process.is_running()?, "{said}");
        Ok(said.contains("waiting"))
    })?;
    hung.undo()?;
    let capture = recording.wait()?;
    let report = capture.report(&["--by", "pid,op"])?;
    assert_eq!(report.of_pid(pid, "statfs").count, 43);
    capture.document()?.totals.check_balance()
}

fn killed(lab: &Lab) -> Result<()> {
    let recording = Recording::start(lab, "killed", &["-i", "200ms"])?;
    let pid = Workload::statfs(&lab.mount, 47).run()?.pid;
    recording.wait_for_intervals(2)?;
    assert_cut_short(&recording.kill()?, pid, 47)
}

const KPROBES_FEW_OPS: [&str; 2] = ["--probes=kprobe", "--op=statfs,mkdir"];

/// The next run removes a dead run's probes, and spares those of a live one.
fn leftovers(lab: &Lab) -> Result<()> {
    let live = Recording::start(lab, "leftovers-live", &KPROBES_FEW_OPS)?;
    let of_live = probe_groups(lab)?;
    let doomed = Recording::start(lab, "leftovers-killed", &KPROBES_FEW_OPS)?;
    let pid = Workload::statfs(&lab.mount, 47).run()?.pid;
    doomed.wait_for_intervals(2)?;
    assert_cut_short(&doomed.kill()?, pid, 47)?;
    assert!(probe_groups(lab)?.len() > of_live.len());
    Recording::start(lab, "leftovers-next", &KPROBES_FEW_OPS)?.stop()?;
    assert_eq!(probe_groups(lab)?, of_live);
    let pid = Workload::statfs(&lab.mount, 53).run()?.pid;
    let report = live.stop()?.report(&["--by", "pid,op"])?;
    assert_eq!(report.of_pid(pid, "statfs").count, 53);
    assert!(probe_groups(lab)?.is_empty());
    Ok(())
}

fn any_moment(lab: &Lab) -> Result<()> {
    let (rounds, args) = match lab.has(Feature::Guest) {
        true => (5 * lab.scale, &KPROBES_FEW_OPS[..]),
        false => (25 * lab.scale, &[][..]),
    };
    let dir = lab.local_dir("any-moment")?;
    let start = |name: &str, duration| {
        let mut command = fstrace();
        command.args(["record", "-i", "100ms", "-d", duration, "-o"]);
        Process::spawn(command.arg(dir.join(name)).args(args))
    };
    let timer = Instant::now();
    start("whole.json", "500ms")?.wait()?.success()?;
    let life = timer.elapsed();
    let mut captures = 0;
    for round in 0..rounds {
        let name = format!("{round}.json{}", ["", ".gz"][round as usize % 2]);
        let process = start(&name, "500ms")?;
        thread::sleep(life * (round + 1) / (rounds + 1));
        if round + 1 == rounds {
            // The machine may have grown busier since the first run was timed.
            wait_until("it has made its file", || Ok(dir.join(&name).exists()))?;
        }
        process.signal(Signal::SIGKILL)?;
        process.wait()?;
        if dir.join(&name).exists() {
            Capture::at(&dir.join(name)).report(&[])?;
            captures += 1;
        }
    }
    assert!(captures > 0, "every run was killed before it made its file");
    start("last.json", "100ms")?.wait()?.success()?;
    assert_eq!(probe_groups(lab)?, [].into());
    Ok(())
}
