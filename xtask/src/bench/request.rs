//! What tracing adds to a request that the Gluster daemon answers by itself: the worst case.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{
    sched::{CpuSet, sched_getcpu, sched_setaffinity},
    unistd::Pid,
};
use xattr::FileExt;
use xshell::cmd;

use super::{
    Setting,
    figure::Figure,
    timing::{CALLS, per_call},
    tracer::Tracer,
};
use crate::util::{Capture, setting as variable, shell};

pub fn time(setting: &Setting) -> Result<Vec<Figure>> {
    mount_tracefs()?;
    compare(setting, &setting.mount()?, setting.rounds, "ns")
}

/// bpftrace's script for the requests of the daemon that serves `mount`.
pub fn by_tracepoints(mount: &Path) -> Result<String> {
    mount_tracefs()?;
    Ok(Hook::tracepoints().script(&Daemon::serving(mount)?))
}

/// bpftrace looks for tracepoints in one of these. The mounts are private to the lab.
fn mount_tracefs() -> Result<()> {
    let sh = shell()?;
    for (kind, dir) in [
        ("debugfs", "/sys/kernel/debug"),
        ("tracefs", "/sys/kernel/tracing"),
    ] {
        if sh.read_dir(dir)?.is_empty() {
            cmd!(sh, "mount -t {kind} {kind} {dir}").capture()?;
        }
    }
    Ok(())
}

pub fn instructions(setting: &Setting) -> Result<Vec<Figure>> {
    compare(setting, mount_in_guest()?, 1, "instructions")
}

pub fn mount_in_guest() -> Result<&'static Path> {
    const MOUNT: &str = "/mnt/gluster";
    control(&["mount-local-gluster", MOUNT])?;
    Ok(Path::new(MOUNT))
}

/// Changes the lab.
pub fn control(words: &[&str]) -> Result<()> {
    let program = variable("FSTRACE_LAB_CTL").context("this measurement needs a lab")?;
    let sh = shell()?;
    cmd!(sh, "{program} {words...}").capture().map(drop)
}

fn compare(
    setting: &Setting,
    mount: &Path,
    rounds: usize,
    unit: &'static str,
) -> Result<Vec<Figure>> {
    let daemon = Daemon::serving(mount)?;
    daemon.share_our_cpu()?;
    let file = File::create(mount.join("asked"))?;
    // The daemon denies that this exists, without asking a brick.
    let ask = || Ok(file.get_xattr("security.capability").map(drop)?);
    let under = |tracer: Tracer, must_count| {
        // The daemon is already waiting for the first request, so no tracer can time that one.
        ask()?;
        let cost = per_call(ask)?;
        tracer.stop("getxattr", must_count)?;
        anyhow::Ok(cost)
    };

    let mut figures = Vec::new();
    for (what, options) in [
        ("the fop layer", &["--layer", "fop"][..]),
        ("all default layers", &[]),
    ] {
        let added = |_| {
            let bare = per_call(ask)?;
            Ok(under(Tracer::fstrace(setting, options)?, CALLS)? - bare)
        };
        let added = (0..rounds).map(added).collect::<Result<Vec<_>>>()?;
        let figure = Figure::of_rounds(format!("all that tracing adds, {what}"), added, unit);
        figures.push(figure.at_most((unit == "instructions").then_some(2000.0)));
    }
    for hook in [Hook::tracepoints(), Hook::uprobes(&daemon)] {
        let name = hook.name;
        let [mut untraced, mut floor, mut peer, mut ours] = [const { Vec::new() }; 4];
        for _ in 0..rounds {
            let bare = per_call(ask)?;
            let empty = under(Tracer::bpftrace(&hook.empty_script())?, 0)?;
            let options = ["--layer", "fop", "--gluster-hook", name];
            ours.push(under(Tracer::fstrace(setting, &options)?, CALLS)? - empty);
            peer.push(under(Tracer::bpftrace(&hook.script(&daemon))?, CALLS)? - empty);
            floor.push(empty - bare);
            untraced.push(bare);
        }
        let figure = |what, values| Figure::of_rounds(format!("{name}: {what}"), values, unit);
        let (peer, ours) = (
            figure("bpftrace, above that", peer),
            figure("fstrace, above that", ours),
        );
        let floor = figure("added by empty programs", floor);
        // If even the floor came out negative, what stands on it is noise too.
        let above = if floor.value() > 0.0 {
            ours.value()
        } else {
            f64::NAN
        };
        let mut ratio = Figure::ratio(format!("{name}: fstrace / bpftrace"), above, peer.value());
        if name == "tracepoint" {
            ratio = ratio.at_most(0.8);
        }
        figures.extend([figure("untraced", untraced), floor, peer, ours, ratio]);
    }
    Ok(figures)
}

/// How bpftrace spells one of fstrace's hooks.
struct Hook {
    name: &'static str,
    probes: [String; 3],
    descriptor: &'static str,
    vectors: &'static str,
    result: &'static str,
}

impl Hook {
    fn tracepoints() -> Self {
        let events = ["enter_readv", "exit_readv", "enter_writev"];
        Self {
            name: "tracepoint",
            probes: events.map(|event| format!("tracepoint:syscalls:sys_{event}")),
            descriptor: "args->fd",
            vectors: "args->vec",
            result: "args->ret",
        }
    }

    fn uprobes(daemon: &Daemon) -> Self {
        let places = [
            ("uprobe", "sys_readv"),
            ("uretprobe", "sys_readv"),
            ("uprobe", "sys_writev"),
        ];
        Self {
            name: "uprobe",
            probes: places.map(|(kind, function)| format!("{kind}:{}:{function}", daemon.library)),
            descriptor: "(int32)arg0",
            vectors: "arg1",
            result: "retval",
        }
    }

    fn empty_script(&self) -> String {
        self.probes
            .iter()
            .map(|probe| format!("{probe} {{}}\n"))
            .collect()
    }

    fn script(&self, daemon: &Daemon) -> String {
        include_str!("request.bt")
            .replace("FD", self.descriptor)
            .replace("VECTORS", self.vectors)
            .replace("RESULT", self.result)
            .replace("DAEMON", &daemon.pid)
            .replace("DESCRIPTOR", &daemon.descriptor)
            .replace("READ_ENTER", &self.probes[0])
            .replace("READ_EXIT", &self.probes[1])
            .replace("WRITE_ENTER", &self.probes[2])
    }
}

struct Daemon {
    pid: String,
    descriptor: String,
    library: String,
}

impl Daemon {
    fn serving(mount: &Path) -> Result<Self> {
        let fuse = fs::metadata("/dev/fuse")?.rdev();
        let last_argument = format!("\0{}\0", mount.display());
        let examine = |process: PathBuf| {
            let arguments = fs::read_to_string(process.join("cmdline")).ok()?;
            arguments.ends_with(&last_argument).then_some(())?;
            let mut descriptors = fs::read_dir(process.join("fd")).ok()?.flatten();
            let descriptor = descriptors
                .find(|fd| fs::metadata(fd.path()).is_ok_and(|file| file.rdev() == fuse))?;
            let maps = fs::read_to_string(process.join("maps")).ok()?;
            Some(Self {
                pid: process.file_name()?.to_str()?.to_owned(),
                descriptor: descriptor.file_name().into_string().ok()?,
                library: maps
                    .split_whitespace()
                    .find(|word| word.contains("/libglusterfs.so"))?
                    .to_owned(),
            })
        };
        let found = fs::read_dir("/proc")?
            .flatten()
            .find_map(|entry| examine(entry.path()));
        found.with_context(|| format!("no daemon serves {}", mount.display()))
    }

    /// Waking another CPU takes longer, and varies more, than all that is measured here.
    fn share_our_cpu(&self) -> Result<()> {
        let mut cpu = CpuSet::new();
        cpu.set(sched_getcpu()?)?;
        for thread in fs::read_dir(format!("/proc/{}/task", self.pid))? {
            let tid = thread?.file_name().to_string_lossy().parse()?;
            // A thread may have ended since.
            sched_setaffinity(Pid::from_raw(tid), &cpu).ok();
        }
        Ok(sched_setaffinity(Pid::this(), &cpu)?)
    }
}
