//! What fstrace itself takes of the node.

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use xattr::FileExt as _;
use xshell::cmd;

use super::{Setting, figure::Figure, tracer::Tracer};
use crate::util::{Capture, shell};

const PROCESSES: u64 = 1000;
const JOBS: u64 = 100;
const TARGETS: u32 = 500;
const OSC_COUNTERS: [&str; 10] = [
    "req_waittime",
    "req_active",
    "ldlm_glimpse_enqueue",
    "ldlm_extent_enqueue",
    "ldlm_cancel",
    "ost_read",
    "ost_write",
    "ost_punch",
    "ost_statfs",
    "obd_ping",
];
/// One period of the native counters, so that reading them is included.
const SPAN: Duration = Duration::from_secs(30);
const MEGABYTE: f64 = 1e6;

pub fn native(setting: &Setting) -> Result<Vec<Figure>> {
    let sh = shell()?;
    let _readers = Readers::start(setting)?;
    cmd!(sh, "mount -t tmpfs targets /sys/kernel/debug").capture()?;
    lay_out_targets(1000)?;
    let tracer = Tracer::service(setting, 0, &[])?;
    let ((), share) = tracer.percent_of_a_core(|| thread::sleep(SPAN))?;

    // By id, as several descriptors may lead to one map.
    let mut objects = HashMap::new();
    for descriptor in fs::read_dir(format!("/proc/{}/fdinfo", tracer.pid()))? {
        let info = fs::read_to_string(descriptor?.path()).unwrap_or_default();
        if let Some(bytes) = field(&info, "memlock:") {
            let id = ["map_id:", "prog_id:"].map(|name| field(&info, name).map(f64::to_bits));
            objects.insert(id, bytes);
        }
    }
    let in_kernel = objects.values().sum();
    let mut figures = vec![Figure::new("CPU time, of one core", share, "%").at_most(2.0)];
    figures.extend(memory(&tracer, "maps and programs", in_kernel)?);
    // Only counters that have changed are kept.
    let last_target = lay_out_targets(2000)?;
    tracer.stop("getxattr", PROCESSES)?;
    let (fstrace, kept) = (&setting.fstrace, setting.kept());
    let report = cmd!(sh, "{fstrace} report {kept}/history --format json").capture()?;
    ensure!(report.contains(&last_target), "{last_target} was not read");
    Ok(figures)
}

/// No lab has so many OSTs, so their counters are plain files where Lustre's would be. The mount
/// is private to the lab. Gives the last one's name.
fn lay_out_targets(samples: u32) -> Result<String> {
    let sh = shell()?;
    let mut stats = "snapshot_time 1750000060.000000000 secs.nsecs\n".to_owned();
    for name in OSC_COUNTERS {
        stats += &format!("{name} {samples} samples [usecs] 20 9000 450000 900000000\n");
    }
    let name = |index| format!("scratch-OST{index:04x}");
    for target in (0..TARGETS).map(name) {
        let _within = sh.push_dir(format!(
            "/sys/kernel/debug/lustre/osc/{target}-osc-ffff8880"
        ));
        sh.write_file("stats", &stats)?;
        sh.write_file("state", "state_history:\n - [ 1750000000, FULL ]\n")?;
    }
    Ok(name(TARGETS - 1))
}

/// The kernel charges return probes' pools to no one, so this takes the growth of all its memory.
pub fn with_pools(setting: &Setting) -> Result<Vec<Figure>> {
    let _readers = Readers::start(setting)?;
    let before = kernel_memory()?;
    let tracer = Tracer::service(setting, 0, &["--probes", "kprobe"])?;
    thread::sleep(SPAN);
    let figures = memory(
        &tracer,
        "maps, programs and pools, with 16 CPUs",
        kernel_memory()? - before,
    )?;
    tracer.stop("read", PROCESSES)?;
    Ok(figures)
}

fn memory(tracer: &Tracer, kernel_part: &str, in_kernel: f64) -> Result<Vec<Figure>> {
    let peak = kibibytes(&format!("/proc/{}/status", tracer.pid()), &["VmHWM:"])?;
    Ok(vec![
        Figure::new("peak resident memory", peak / MEGABYTE, "MB"),
        Figure::new(kernel_part, in_kernel / MEGABYTE, "MB"),
        Figure::new("memory in all", (peak + in_kernel) / MEGABYTE, "MB").at_most(64.0),
    ])
}

fn kernel_memory() -> Result<f64> {
    kibibytes("/proc/meminfo", &["SUnreclaim:", "VmallocUsed:", "Percpu:"])
}

/// The sum, in bytes, of fields that `file` gives in KiB.
fn kibibytes(file: &str, names: &[&str]) -> Result<f64> {
    let text = fs::read_to_string(file)?;
    let bytes = |name: &&str| {
        Ok(1024.0 * field(&text, name).with_context(|| format!("{file} lacks {name}"))?)
    };
    names.iter().map(bytes).sum()
}

fn field(text: &str, name: &str) -> Option<f64> {
    text.lines()
        .find_map(|line| line.strip_prefix(name))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

struct Readers(Vec<Child>);

impl Readers {
    fn start(setting: &Setting) -> Result<Self> {
        let file = setting.mount()?.join("shared");
        fs::write(&file, [1; 4096])?;
        let mut readers = Self(Vec::new());
        for index in 0..PROCESSES {
            let mut reader = Command::new(env::current_exe()?)
                .args(["bench-stage", "reader"])
                .arg(&file)
                .env("SLURM_JOB_ID", (1000 + index % JOBS).to_string())
                .stdout(Stdio::piped())
                .spawn()?;
            let ready = reader.stdout.take();
            readers.0.push(reader);
            ready
                .context("a reader has no output")?
                .read_exact(&mut [0])?;
        }
        Ok(readers)
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        for reader in &mut self.0 {
            reader.kill().and_then(|()| reader.wait()).ok();
        }
    }
}

/// Makes calls in every one of fstrace's intervals.
pub fn keep_reading(path: &Path) -> Result<()> {
    let file = File::open(path)?;
    io::stdout().write_all(b"\n")?;
    loop {
        file.read_exact_at(&mut [0; 4096], 0)?;
        // Unlike the cached read, this always reaches a Gluster daemon.
        file.get_xattr("security.capability")?;
        thread::sleep(Duration::from_millis(900));
    }
}
