//! How much the service writes in a day, and how fast ten minutes are found in much history.
//!
//! A round is ten minutes. A day's size is what was written, and the rest of the day at the rate of
//! the run's second half. For the jobs' captures that is a bound, as their intervals may yet grow.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use jiff::{SignedDuration, civil::DateTime};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use xshell::cmd;

use super::{
    Setting,
    figure::Figure,
    merge::gzip,
    neighbours::load::{self, Call, Load},
};
use crate::util::{Capture, setting, shell};

const JOBS: usize = 8;
const NODES: u64 = 1000;
/// What one file of history holds.
const PERIOD: SignedDuration = SignedDuration::from_mins(10);
const FILES_IN_14_DAYS: i32 = 14 * 24 * 6;
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

pub fn measure(bench: &Setting) -> Result<Vec<Figure>> {
    ensure!(bench.rounds >= 2, "a whole file of history takes 2 rounds");
    let (sh, mount, scratch) = (shell()?, bench.mount()?, bench.scratch.path());
    let control = setting("FSTRACE_LAB_CTL").context("this is no lab")?;
    let [unused, busy, idle] = ["unused", "busy", "idle"].map(|it| scratch.join(it));
    cmd!(sh, "{control} volume other {unused}").capture()?;
    load::prepare(&mount)?;
    let services = [serve(bench, &mount, &busy)?, serve(bench, &unused, &idle)?];
    let mut loads = Vec::new();
    for job in 0..JOBS {
        let size = 4096 << (job % 6);
        for (call, pause) in [
            (Call::Read(size), 100),
            (Call::Write(size), 100),
            (Call::Metadata, 500),
        ] {
            let load = Load {
                dir: mount.clone(),
                files: job..job + 1,
                calls: [call; 2],
                pause: Duration::from_millis(pause),
            };
            loads.push(load.start(&(4100 + job).to_string())?);
        }
    }

    let half = PERIOD.unsigned_abs() * bench.rounds as u32 / 2;
    let folders = [busy.join("history"), idle.join("history"), busy];
    let sizes = || {
        sleep(half);
        folders.each_ref().map(|it| megabytes(it))
    };
    let (middle, end) = (sizes(), sizes());
    let halves_left = Duration::from_secs(86_400).div_duration_f64(half) - 2.0;
    let day =
        |what, at: usize| Figure::new(what, end[at] + (end[at] - middle[at]) * halves_left, "MB");
    let mut figures = vec![
        day("a day's history, with eight busy jobs", 0).at_most(30.0),
        day("a day's history, idle", 1).at_most(1.0),
        day("a day's captures of the eight jobs, at most", 2),
    ];
    for load in loads {
        load.stop()?;
    }
    for mut service in services {
        kill(Pid::from_raw(service.id().cast_signed()), Signal::SIGTERM)?;
        ensure!(service.wait()?.success(), "the service failed");
    }
    figures.extend(HistoryFile::largest_in(&folders[0])?.time_reports(bench)?);
    Ok(figures)
}

fn serve(bench: &Setting, mount: &Path, keep: &Path) -> Result<Child> {
    let mut command = Command::new(&bench.fstrace);
    command
        .args(["serve", "--listen=127.0.0.1:0", "--mount"])
        .arg(mount);
    Ok(command.arg("--keep").arg(keep).spawn()?)
}

fn files_by_size(folder: &Path) -> impl Iterator<Item = (u64, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|it| {
        Some((
            it.metadata().ok().filter(|it| it.is_file())?.len(),
            it.path(),
        ))
    })
}

fn megabytes(folder: &Path) -> f64 {
    files_by_size(folder)
        .map(|(size, _)| size as f64 / 1e6)
        .sum()
}

/// Its name is `HOST.TIME.RUN.history.gz`.
struct HistoryFile {
    path: PathBuf,
    start: DateTime,
    host: String,
    run: String,
}

impl HistoryFile {
    fn largest_in(folder: &Path) -> Result<Self> {
        let (_, path) = files_by_size(folder).max().context("no history")?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let parts = Vec::from_iter(name.rsplitn(5, '.'));
        let [_, _, run, time, host] = parts[..].try_into()?;
        Ok(Self {
            start: DateTime::strptime(TIME_FORMAT, time)?,
            host: host.to_owned(),
            run: run.to_owned(),
            path,
        })
    }

    fn place(&self, folder: &Path, host: &str, start: DateTime) -> Result<PathBuf> {
        let name = format!(
            "{host}.{}.{}.history.gz",
            start.strftime(TIME_FORMAT),
            self.run
        );
        Ok(shell()?.create_dir(folder.join("history"))?.join(name))
    }

    fn time_reports(&self, bench: &Setting) -> Result<[Figure; 2]> {
        let (calls, _) = self.report(bench, std::slice::from_ref(&self.path))?;

        // The other days' files are this one under other names. To open one would count it twice.
        let days = bench.scratch.path().join("days");
        for at in -FILES_IN_14_DAYS / 2..FILES_IN_14_DAYS / 2 {
            let place = self.place(&days, &self.host, self.start + PERIOD * at)?;
            fs::hard_link(&self.path, place)?;
        }
        let (counted, of_days) = self.report(bench, &[days])?;
        ensure!(
            calls > 0 && counted == calls,
            "{counted} calls, not {calls}"
        );

        let text = io::read_to_string(MultiGzDecoder::new(File::open(&self.path)?))?;
        let (first_line, records) = text.split_once('\n').context("no header")?;
        let (records, mut nodes) = (gzip(records)?, Vec::new());
        for node in 0..NODES {
            let host = format!("node{node}");
            let first_line = (first_line
                .replace(&format!("\"{}\"", self.host), &format!("\"{host}\"")))
            .replace(r#""id":""#, &format!(r#""id":"{node}-"#));
            let folder = bench.scratch.path().join(&host);
            let bytes = [&gzip(&(first_line + "\n"))?[..], &records].concat();
            fs::write(self.place(&folder, &host, self.start)?, bytes)?;
            nodes.push(folder);
        }
        let (counted, of_nodes) = self.report(bench, &nodes)?;
        ensure!(
            counted == NODES * calls,
            "{counted} calls, with {calls} on each node"
        );
        Ok([
            Figure::new("a report of ten minutes out of 14 days", of_days, "s").at_most(1.0),
            Figure::new("the same of 1,000 nodes' folders", of_nodes, "s").at_most(30.0),
        ])
    }

    /// The calls in this file's time, and the seconds that it took to tell.
    fn report(&self, bench: &Setting, inputs: &[PathBuf]) -> Result<(u64, f64)> {
        let (sh, fstrace) = (shell()?, &bench.fstrace);
        let [from, to] = [self.start, self.start + PERIOD].map(|it| format!("{it}Z"));
        let began = Instant::now();
        let json = cmd!(
            sh,
            "{fstrace} report {inputs...} --from {from} --to {to} --format=json"
        )
        .capture()?;
        let seconds = began.elapsed().as_secs_f64();
        let report: Value = serde_json::from_str(&json)?;
        let rows = report["rows"].as_array().into_iter().flatten();
        Ok((rows.filter_map(|row| row["count"].as_u64()).sum(), seconds))
    }
}
