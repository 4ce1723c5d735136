//! How soon a tracer is ready, and how soon it is gone.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{Setting, figure::Figure, request, tracer::Tracer};

#[derive(Clone, Copy)]
struct Times {
    ready: Duration,
    gone: Duration,
}

/// One tracer's times in every round.
struct Runner {
    name: &'static str,
    rounds: Vec<Times>,
}

pub fn on_gluster(setting: &Setting) -> Result<Vec<Figure>> {
    let mount = setting.mount()?;
    let script = request::by_tracepoints(&mount)?;
    let [mut ours, mut peer] = ["fstrace", "bpftrace"].map(Runner::new);
    for _ in 0..=setting.rounds {
        ours.time(Tracer::fstrace(setting, &[])?, &mount)?;
        peer.time(Tracer::bpftrace(&script)?, &mount)?;
    }
    Ok(figures(&[&ours, &peer], &[&ours], &[&peer]))
}

pub fn on_ceph(setting: &Setting) -> Result<Vec<Figure>> {
    let mount = setting.mount()?;
    let [mut default, mut ours, mut each, mut shared, mut floor] = [
        "fstrace with fentry",
        "fstrace with kprobes",
        "bpftrace, a program each",
        "bpftrace, one pair for all",
        "the kprobes alone",
    ]
    .map(Runner::new);
    for _ in 0..=setting.rounds {
        default.time(Tracer::fstrace(setting, &[])?, &mount)?;
        let tracer = Tracer::fstrace(setting, &["--probes", "kprobe"])?;
        let functions = present_return_probes()?;
        ours.time(tracer, &mount)?;
        each.time(Tracer::bpftrace(&script(&functions, "probe"))?, &mount)?;
        shared.time(Tracer::bpftrace(&script(&functions, "0"))?, &mount)?;
        floor.rounds.push(kprobes_alone(&functions)?);
    }
    let all = [&default, &ours, &each, &shared, &floor];
    Ok(figures(&all, &[&default, &ours], &[&each, &shared]))
}

impl Runner {
    fn new(name: &'static str) -> Self {
        let rounds = Vec::new();
        Self { name, rounds }
    }

    fn time(&mut self, tracer: Tracer, mount: &Path) -> Result<()> {
        // A Gluster daemon is already waiting for its first requests.
        for _ in 0..8 {
            tempfile::tempdir_in(mount)?;
        }
        self.rounds.push(Times {
            ready: tracer.time_to_start,
            gone: tracer.stop("mkdir", 1)?,
        });
        Ok(())
    }

    /// The first round brings the programs into the cache, and is left out.
    fn figure(&self, moment: &str, pick: fn(&Times) -> Duration) -> Figure {
        let seconds = self.rounds[1..].iter().map(|it| pick(it).as_secs_f64());
        Figure::of_rounds(format!("{moment}: {}", self.name), seconds, "s")
    }
}

fn figures(all: &[&Runner], own: &[&Runner], peers: &[&Runner]) -> Vec<Figure> {
    let mut figures = Vec::new();
    let mut add = |moment, pick: fn(&Times) -> Duration, target: Option<f64>| {
        figures.extend(all.iter().map(|runner| runner.figure(moment, pick)));
        for (ours, peer) in own
            .iter()
            .flat_map(|ours| peers.iter().map(move |peer| (ours, peer)))
        {
            let [one, other] = [ours, peer].map(|it| it.figure(moment, pick).value());
            let ratio = Figure::ratio(
                format!("{moment}: {} / {}", ours.name, peer.name),
                one,
                other,
            );
            figures.push(ratio.at_most(target));
        }
    };
    add("ready", |times| times.ready, Some(0.1));
    add("gone", |times| times.gone, None);
    figures
}

fn present_return_probes() -> Result<BTreeSet<String>> {
    let list = fs::read_to_string("/sys/kernel/debug/kprobes/list")?;
    let functions: BTreeSet<String> = list
        .lines()
        .filter_map(|line| line.split_once("  r  ")?.1.split_once("+0x0"))
        .map(|(function, _)| function.to_owned())
        .collect();
    ensure!(
        !functions.is_empty(),
        "fstrace has no return probes in:\n{list}"
    );
    Ok(functions)
}

/// A histogram, time and bytes by process and `key`. With `probe` as the key, which tells the
/// operations apart, bpftrace compiles a return program for each function.
fn script(functions: &BTreeSet<String>, key: &str) -> String {
    let probes = |kind| {
        let probes: Vec<_> = functions.iter().map(|it| format!("{kind}:{it}")).collect();
        probes.join(",")
    };
    include_str!("read.bt")
        .replace("ENTRY", &probes("kprobe"))
        .replace("EXIT", &probes("kretprobe"))
        .replace("[pid]", &format!("[pid, {key}]"))
}

/// What any tracer waits for: the kernel making and arming the probes, with no programs at all.
fn kprobes_alone(functions: &BTreeSet<String>) -> Result<Times> {
    let tracing = Path::new("/sys/kernel/debug/tracing");
    let enable = tracing.join("events/floor/enable");
    let mut events = File::options()
        .append(true)
        .open(tracing.join("kprobe_events"))?;
    let mut for_each_probe = |line: fn(char, &str) -> String| {
        let both = functions
            .iter()
            .flat_map(|it| [line('p', it), line('r', it)]);
        both.into_iter()
            .try_for_each(|line| events.write_all(line.as_bytes()))
    };
    let start = Instant::now();
    for_each_probe(|kind, name| format!("{kind}:floor/{kind}_{name} {name}\n"))?;
    fs::write(&enable, "1")?;
    let ready = start.elapsed();
    fs::write(&enable, "0")?;
    for_each_probe(|kind, name| format!("-:floor/{kind}_{name}\n"))?;
    let gone = start.elapsed() - ready;
    Ok(Times { ready, gone })
}
