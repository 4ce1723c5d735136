//! How fast a busy server's job_stats is read, and in how much memory.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::Value;

use super::{
    Setting,
    figure::{Figure, median},
};
use crate::util::setting as variable;

/// Names a program that takes a file of job_stats, and prints its metrics.
const PEER_SETTING: &str = "FSTRACE_BENCH_EXPORTER";
const JOBS: u64 = 100_000;
/// An OST prints all of these for every job, whether or not it made such requests.
const IDLE: [&str; 11] = [
    "getattr", "setattr", "punch", "sync", "destroy", "create", "statfs", "get_info", "set_info",
    "quotactl", "prealloc",
];

pub fn measure(setting: &Setting) -> Result<Vec<Figure>> {
    let file = setting.scratch.path().join("job_stats");
    let rounds = |jobs: u64, idle: &[&str]| -> Result<(f64, Vec<f64>)> {
        write_jobs(&file, jobs, idle)?;
        let times = (0..setting.rounds).map(|_| time(setting, &file, jobs));
        Ok((
            fs::metadata(&file)?.len() as f64 / 1e6,
            times.collect::<Result<_>>()?,
        ))
    };
    let speed = |what: &str, (megabytes, times): &(f64, Vec<f64>)| {
        let what = format!("100,000 jobs {what} ({megabytes:.0} MB)");
        Figure::of_rounds(what, times.iter().map(|time| megabytes / time), "MB/s").at_least(300.0)
    };
    let full = rounds(JOBS, &IDLE)?;
    let (short, tenfold) = (rounds(JOBS, &[])?, rounds(10 * JOBS, &[])?);
    read(setting, &file, ["--job", "77"])?;
    let peak = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 * 1024.0 / 1e6;
    let mut figures = vec![
        speed("as an OST prints them", &full),
        speed("without the idle counters", &short),
        Figure::ratio(
            "time for ten times the jobs, over that",
            median(&tenfold.1),
            median(&short.1),
        )
        .at_most(12.0),
        Figure::new("peak resident memory, with --top or --job", peak, "MB").at_most(100.0),
    ];
    for (what, idle, least_ratio) in [
        ("with idle counters", &IDLE[..], 10.0),
        ("without", &[], 4.0),
    ] {
        write_jobs(&file, JOBS, idle)?;
        figures.extend(every_row(setting, &file, what, least_ratio)?);
    }
    Ok(figures)
}

fn every_row(setting: &Setting, file: &Path, what: &str, least_ratio: f64) -> Result<Vec<Figure>> {
    let stats = ["stats", "--format", "json"].map(OsStr::new);
    let stats = [
        &[setting.fstrace.as_os_str()][..],
        &stats,
        &[file.as_os_str()],
    ]
    .concat();
    let peer = variable(PEER_SETTING);
    let (mut ours, mut peers) = (Vec::new(), Vec::new());
    for _ in 0..setting.rounds {
        ours.push(Run::of(setting, &stats)?);
        if let Some(peer) = &peer {
            peers.push(Run::of(setting, &[peer.as_ref(), file.as_os_str()])?);
        }
    }
    let figures_of = |who: &str, runs: &[Run]| {
        let (times, peaks) = (
            runs.iter().map(|it| it.seconds),
            runs.iter().map(|it| it.megabytes),
        );
        [
            Figure::of_rounds(format!("every row, {what}: {who}"), times, "s"),
            Figure::of_rounds("  its peak resident memory", peaks, "MB"),
        ]
    };
    let [time, memory] = figures_of("fstrace", &ours);
    let our_seconds = time.value();
    let mut figures = vec![time, memory.at_most(40.0)];
    if peer.is_some() {
        let [time, memory] = figures_of("the peer", &peers);
        let ratio = Figure::ratio(
            "  fstrace's speed, over the peer's",
            time.value(),
            our_seconds,
        );
        figures.extend([time, memory, ratio.at_least(least_ratio)]);
    } else {
        println!("  the peer is skipped, as {PEER_SETTING} is not set");
    }
    Ok(figures)
}

/// A program that has written a line at least for each job.
struct Run {
    seconds: f64,
    megabytes: f64,
}

impl Run {
    fn of(setting: &Setting, words: &[&OsStr]) -> Result<Self> {
        let [peak, output] = ["peak", "output"].map(|it| setting.scratch.path().join(it));
        let mut command = Command::new("time");
        command
            .args(["--format=%M", "--output"])
            .arg(&peak)
            .args(words);
        command.stdout(File::create(&output)?);
        let start = Instant::now();
        ensure!(command.status()?.success(), "{words:?} failed");
        let seconds = start.elapsed().as_secs_f64();
        let lines = BufReader::new(File::open(output)?).lines().count();
        ensure!(lines as u64 >= JOBS, "{words:?} wrote only {lines} lines");
        let kibibytes: f64 = fs::read_to_string(peak)?.trim().parse()?;
        Ok(Self {
            seconds,
            megabytes: kibibytes * 1024.0 / 1e6,
        })
    }
}

fn writes_of(job: u64) -> u64 {
    1 + job * 7919 % 1000
}

fn write_jobs(path: &Path, jobs: u64, idle: &[&str]) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    writeln!(out, "obdfilter.scratch-OST0000.job_stats=\njob_stats:")?;
    for job in 0..jobs {
        writeln!(out, "- job_id:          {job}")?;
        writeln!(out, "  snapshot_time:   1750000060.000000000 secs.nsecs")?;
        writeln!(out, "  start_time:      1750000000.000000000 secs.nsecs")?;
        writeln!(out, "  elapsed_time:    60.000000000 secs.nsecs")?;
        let busy = [("write_bytes", "bytes", 4096), ("write", "usecs", 450)];
        let busy = busy.map(|(name, unit, each)| (name, unit, writes_of(job), each));
        for (name, unit, count, each) in busy
            .into_iter()
            .chain(idle.iter().map(|name| (*name, "usecs", 0, 0)))
        {
            let (name, sum) = (format!("{name}:"), count * each);
            writeln!(
                out,
                "  {name:16} {{ samples: {count:11}, unit: {unit}, min: {each:8}, max: {each:8}, \
                 sum: {sum:16}, sumsq: {:18} }}",
                sum * each
            )?;
        }
    }
    Ok(out.flush()?)
}

fn read(setting: &Setting, file: &Path, flag: [&str; 2]) -> Result<Value> {
    let mut command = Command::new(&setting.fstrace);
    command
        .args(["stats", "--format", "json"])
        .args(flag)
        .arg(file);
    Ok(serde_json::from_slice(
        &command.stderr(Stdio::inherit()).output()?.stdout,
    )?)
}

/// Of the whole command, which reads on one thread.
fn time(setting: &Setting, file: &Path, jobs: u64) -> Result<f64> {
    let start = Instant::now();
    let stats = read(setting, file, ["--top", "10"])?;
    let seconds = start.elapsed().as_secs_f64();
    let rows = stats["rows"].as_array().into_iter().flatten();
    let rows = rows.filter(|row| row["name"] == "write_bytes");
    let writes: u64 = rows.filter_map(|row| row["count"].as_u64()).sum();
    ensure!(
        writes == (0..jobs).map(writes_of).sum::<u64>(),
        "the rows count {writes} writes"
    );
    Ok(seconds)
}
