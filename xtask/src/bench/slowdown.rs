//! How much longer real work takes while it is traced.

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

const STORM_FILES: u64 = 500;
const WORKS: [(&str, Option<f64>); 3] = [
    ("fio, 1 MiB direct writes", Some(1.03)),
    ("fio, 1 MiB direct reads", Some(1.03)),
    ("create, stat and unlink", None),
];

pub fn measure(setting: &Setting) -> Result<Vec<Figure>> {
    compare(setting, &setting.mount()?, setting.rounds)
}

/// Client and brick share one CPU whose clock counts instructions, so the host adds no noise.
pub fn in_instructions(setting: &Setting) -> Result<Vec<Figure>> {
    compare(setting, request::mount_in_guest()?, setting.rounds.min(3))
}

fn compare(setting: &Setting, dir: &Path, count: usize) -> Result<Vec<Figure>> {
    let untraced = || anyhow::Ok([fio(dir, "write")?, fio(dir, "read")?, storm(dir)?]);
    let traced = || {
        let tracer = Tracer::fstrace(setting, &[])?;
        let times = untraced()?;
        tracer.stop("unlink", STORM_FILES)?;
        anyhow::Ok(times)
    };
    // Lays the file out.
    untraced()?;
    let mut rounds = Vec::new();
    for round in 0..count {
        // Taking turns to go first cancels any drift.
        rounds.push(if round % 2 == 0 {
            (untraced()?, traced()?)
        } else {
            let with = traced()?;
            (untraced()?, with)
        });
    }

    let mut figures = Vec::new();
    for (index, (work, target)) in WORKS.into_iter().enumerate() {
        let plain = rounds.iter().map(|(without, _)| without[index]);
        let ratios = rounds
            .iter()
            .map(|(without, with)| with[index] / without[index]);
        let ratio = Figure::of_rounds(format!("{work}: traced / untraced"), ratios, "x");
        figures.push(Figure::of_rounds(format!("{work}: untraced"), plain, "s"));
        figures.push(ratio.at_most(target));
    }
    Ok(figures)
}

/// Seconds to read or write 256 MiB.
fn fio(dir: &Path, direction: &str) -> Result<f64> {
    let sh = shell()?;
    let output = cmd!(
        sh,
        "fio --name=large --directory={dir} --rw={direction} --bs=1M --size=256M"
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

fn storm(dir: &Path) -> Result<f64> {
    let paths: Vec<_> = (0..STORM_FILES)
        .map(|index| dir.join(format!("small.{index}")))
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
