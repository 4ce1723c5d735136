//! What the service takes from a node on which no file is touched.

use std::{
    fs::{self, File},
    hint::black_box,
    io::{Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sched::{CpuSet, sched_setaffinity},
    unistd::Pid,
};
use xshell::cmd;

use super::{Setting, figure::Figure, tracer::Tracer};
use crate::util::{Capture, shell, wait_for};

/// The service stays awake for 12 s after it starts.
const SETTLING: Duration = Duration::from_secs(16);
/// Whole periods of the native counters and of the scrapes.
const SPAN: Duration = Duration::from_secs(60);
const SCRAPE_EVERY: Duration = Duration::from_secs(15);

/// systemd mounts fusectl wherever FUSE is used. Without it fstrace must read stacks to tell an idle
/// daemon from a hung one. The mount is private to the lab.
fn start(setting: &Setting, port: u16) -> Result<Tracer> {
    const FUSECTL: &str = "/sys/fs/fuse/connections";
    let sh = shell()?;
    if sh.read_dir(FUSECTL).is_ok_and(|it| it.is_empty()) {
        cmd!(sh, "mount -t fusectl fusectl {FUSECTL}").capture()?;
    }
    Tracer::service(setting, port, &[])
}

pub fn wake_ups(setting: &Setting) -> Result<Vec<Figure>> {
    let tracer = start(setting, 0)?;
    let (sh, pid) = (shell()?, tracer.pid().to_string());
    let [delay, limit] = [SETTLING, SPAN].map(|it| it.as_millis().to_string());
    // The start of perf wakes the service, so it counts only later. Unlike /proc, it also knows the
    // threads that have ended.
    let events = "context-switches,task-clock";
    let counts = cmd!(
        sh,
        "perf stat -x, -e {events} -p {pid} -D {delay} --timeout {limit}"
    );
    let counts = counts.quiet().read_stderr()?;
    let per_second = |event: &str| {
        let line = counts.lines().find(|line| line.contains(event));
        let count = line.and_then(|it| it.split(',').next()?.parse::<f64>().ok());
        let count = count.with_context(|| format!("perf counted no {event}:\n{counts}"))?;
        anyhow::Ok(count / SPAN.as_secs_f64())
    };
    let figures = vec![
        Figure::new("wake-ups", per_second("context-switches")?, "a second").at_most(1.0),
        Figure::new(
            "CPU time, of one core",
            per_second("task-clock")? / 10.0,
            "%",
        )
        .at_most(0.05),
    ];
    stop_after_a_call(setting, tracer)?;
    Ok(figures)
}

/// A service that sleeps through calls would be cheap for the wrong reason.
fn stop_after_a_call(setting: &Setting, tracer: Tracer) -> Result<()> {
    let path = setting.mount()?.join("woken");
    File::create(&path)?;
    fs::remove_file(path)?;
    tracer.stop("unlink", 1).map(drop)
}

pub fn noise(setting: &Setting) -> Result<Vec<Figure>> {
    let alone = stolen_per_second(None)?;

    let port = free_port()?;
    let tracer = start(setting, port)?;
    thread::sleep(SETTLING);
    let ours = stolen_per_second(Some(port))?;
    stop_after_a_call(setting, tracer)?;

    let port = free_port()?;
    let mut exporter = Command::new("prometheus-node-exporter")
        .arg(format!("--web.listen-address=127.0.0.1:{port}"))
        .stderr(Stdio::null())
        .spawn()?;
    let peers = wait_for("node_exporter", SETTLING, || Ok(scrape(port).is_ok()))
        .and_then(|()| stolen_per_second(Some(port)));
    exporter.kill()?;
    exporter.wait()?;
    let peers = peers?;

    let figure = |what, stolen| Figure::new(format!("time stolen {what}"), stolen, "µs a second");
    Ok(vec![
        figure("by the lab and the machine", alone),
        figure("with serve", ours),
        figure("with node_exporter", peers),
        Figure::ratio("serve / node_exporter, with the lab in both", ours, peers).at_most(1.0),
    ])
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port())
}

fn scrape(port: u16) -> Result<()> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n")?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    ensure!(answer.get(9..12) == Some(b"200"), "a scrape was refused");
    Ok(())
}

/// The microseconds for which loops on all cores were ready and had to wait, summed, while `port`
/// is scraped. That leaves out what a virtual machine's host takes.
fn stolen_per_second(port: Option<u16>) -> Result<f64> {
    let end = Instant::now() + SPAN;
    thread::scope(|scope| {
        let cpus = 0..thread::available_parallelism()?.get();
        let loops = Vec::from_iter(cpus.map(|cpu| scope.spawn(move || work_until(cpu, end))));
        while Instant::now() < end {
            port.map(scrape).transpose()?;
            thread::sleep(SCRAPE_EVERY);
        }
        let mut waited = Duration::ZERO;
        for work in loops {
            waited += work.join().ok().context("a loop panicked")??;
        }
        Ok(1e6 * waited.div_duration_f64(SPAN))
    })
}

/// Gives how long the thread waited for its CPU.
fn work_until(cpu: usize, end: Instant) -> Result<Duration> {
    let mut only = CpuSet::new();
    only.set(cpu)?;
    sched_setaffinity(Pid::from_raw(0), &only)?;
    let waited = || {
        let stats = fs::read_to_string("/proc/thread-self/schedstat")?;
        let waited_ns = stats.split(' ').nth(1).context("schedstat is too short")?;
        anyhow::Ok(Duration::from_nanos(waited_ns.parse()?))
    };
    let before = waited()?;
    while Instant::now() < end {
        black_box((0..100_000_u64).map(black_box).sum::<u64>());
    }
    Ok(waited()? - before)
}
