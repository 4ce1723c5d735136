//! How much longer real work takes while it is traced.
//!
//! A machine's speed wanders by more than the cost that is sought. So the work is short, and is
//! done very often: traced and untraced in pairs, close together.

use std::{
    fs::{self, File},
    path::Path,
    time::Instant,
};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::{Setting, figure::Figure, request, tracer::Tracer};
use crate::util::{Capture, shell};

const STORM_FILES: u64 = 100;

#[derive(Clone, Copy)]
enum Work {
    Write,
    Read,
    Storm,
}

const WORKS: [Work; 3] = [Work::Write, Work::Read, Work::Storm];
/// In the order of [`WORKS`].
type Seconds = [f64; WORKS.len()];

struct Trial<'a> {
    dir: &'a Path,
    mebibytes: u32,
    pairs: usize,
    clock: Clock,
}

#[derive(Clone, Copy, PartialEq)]
enum Clock {
    Wall,
    /// The time in which any thread ran, with the interrupts that fell into it.
    Busy,
}

fn busy_seconds() -> Result<f64> {
    let stats = fs::read_to_string("/proc/schedstat")?;
    let mut cpus = stats.lines().filter(|line| line.starts_with("cpu"));
    let ran_ns = cpus.next().and_then(|line| line.split(' ').nth(7));
    Ok(ran_ns
        .context("schedstat tells of no CPU")?
        .parse::<f64>()?
        / 1e9)
}

pub fn on_gluster(setting: &Setting) -> Result<Vec<Figure>> {
    let trial = Trial {
        dir: &setting.mount()?,
        mebibytes: 64,
        pairs: 30 * setting.rounds,
        clock: Clock::Wall,
    };
    trial.compare(setting)
}

/// Fewer and longer pairs, as a tracer takes seconds to come and go in an emulated guest.
pub fn on_ceph(setting: &Setting) -> Result<Vec<Figure>> {
    let trial = Trial {
        dir: &setting.mount()?,
        mebibytes: 128,
        pairs: 12 * setting.rounds,
        clock: Clock::Wall,
    };
    trial.compare(setting)
}

/// Client and brick share one CPU whose clock counts instructions, so the host adds no noise.
pub fn in_instructions(setting: &Setting) -> Result<Vec<Figure>> {
    let trial = Trial {
        dir: request::mount_in_guest()?,
        mebibytes: 256,
        pairs: setting.rounds.min(3),
        clock: Clock::Wall,
    };
    trial.compare(setting)
}

/// CephFS's servers run outside the guest, and a wait for them is no instruction of the client's. So
/// this takes the time in which the guest's one CPU was busy.
pub fn in_instructions_on_ceph(setting: &Setting) -> Result<Vec<Figure>> {
    let trial = Trial {
        dir: &setting.mount()?,
        mebibytes: 256,
        pairs: setting.rounds.min(3),
        clock: Clock::Busy,
    };
    trial.compare(setting)
}

impl Trial<'_> {
    fn compare(&self, setting: &Setting) -> Result<Vec<Figure>> {
        // Lays the file out.
        self.run_all(0)?;
        let (mut untraced, mut traced, mut own) = (Vec::new(), Vec::new(), Vec::new());
        for pair in 0..self.pairs {
            // Taking turns to go first cancels any drift.
            for is_traced in [pair % 2 == 1, pair % 2 == 0] {
                if is_traced {
                    let tracer = Tracer::fstrace(setting, &[])?;
                    let (seconds, percent) = tracer.percent_of_a_core(|| self.run_all(pair))?;
                    traced.push(seconds?);
                    own.push(percent);
                    tracer.stop("unlink", STORM_FILES)?;
                } else {
                    untraced.push(self.run_all(pair)?);
                }
            }
        }

        let mut figures = Vec::new();
        for (index, work) in WORKS.into_iter().enumerate() {
            let (name, target) = match work {
                Work::Write => ("fio, 1 MiB direct writes", 1.01),
                Work::Read => ("fio, 1 MiB direct reads", 1.01),
                Work::Storm => ("create, stat and unlink", 1.04),
            };
            let plain = untraced.iter().map(|seconds| seconds[index]);
            let pairs = traced.iter().zip(plain.clone());
            let ratios = pairs.map(|(with, without)| with[index] / without);
            figures.push(Figure::of_rounds(format!("{name}: untraced"), plain, "s"));
            figures.push(
                Figure::of_pairs(format!("{name}: traced / untraced"), ratios).at_most(target),
            );
        }
        figures.push(Figure::of_rounds(
            "fstrace's own threads, of one core",
            own,
            "%",
        ));
        Ok(figures)
    }

    /// The order changes from pair to pair, so that the tracer's periodic work falls on each.
    fn run_all(&self, pair: usize) -> Result<Seconds> {
        let mut seconds = Seconds::default();
        for index in (0..WORKS.len()).map(|step| (pair + step) % WORKS.len()) {
            let is_busy_time = self.clock == Clock::Busy;
            let busy_before = is_busy_time.then(busy_seconds).transpose()?;
            seconds[index] = match WORKS[index] {
                Work::Write => self.fio("write")?,
                Work::Read => self.fio("read")?,
                Work::Storm => self.storm()?,
            };
            if let Some(before) = busy_before {
                seconds[index] = busy_seconds()? - before;
            }
        }
        Ok(seconds)
    }

    fn fio(&self, direction: &str) -> Result<f64> {
        let (sh, dir, size) = (shell()?, self.dir, self.mebibytes.to_string());
        let output = cmd!(
            sh,
            "fio --name=large --directory={dir} --rw={direction} --bs=1M --size={size}M"
        )
        .args([
            "--direct=1",
            "--fallocate=none",
            "--end_fsync=1",
            "--output-format=json",
        ])
        .capture()?;
        let report: Value = serde_json::from_str(output.trim_start_matches(|c| c != '{'))?;
        let ms = report["jobs"][0][direction]["runtime"]
            .as_f64()
            .context("fio reports no time")?;
        Ok(ms / 1000.0)
    }

    fn storm(&self) -> Result<f64> {
        let paths: Vec<_> = (0..STORM_FILES)
            .map(|index| self.dir.join(format!("small.{index}")))
            .collect();
        let start = Instant::now();
        paths
            .iter()
            .try_for_each(|path| File::create(path).map(drop))?;
        paths
            .iter()
            .try_for_each(|path| fs::metadata(path).map(drop))?;
        paths.iter().try_for_each(fs::remove_file)?;
        Ok(start.elapsed().as_secs_f64())
    }
}
