//! A running `fstrace serve`, and its metrics as a scraper reads them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use fstrace_tests::{Fs, Lab, PATIENCE, Process, Recording, fstrace, wait_until};
use nix::sys::signal::Signal;
use serde_json::Value;

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
}

impl Server {
    /// Traces only `mount`, as other labs may share the kernel.
    pub fn start(lab: &Lab, mount: &Path, args: &[&str]) -> Result<Self> {
        Self::start_as(&mut fstrace(), lab, mount, args)
    }

    /// `command` is fstrace, without arguments.
    pub fn start_as(command: &mut Command, lab: &Lab, mount: &Path, args: &[&str]) -> Result<Self> {
        command.args(["serve", "--listen", "0", "--mount"]);
        let server = Self::spawn(command.arg(mount).args(args))?;
        if lab.fs == Fs::Gluster {
            Recording::warm_up(mount)?;
        }
        Ok(server)
    }

    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command)?;
        process.wait_for_line("tracing")?;
        let said = process.stderr();
        let address = |line: &str| {
            let (_, rest) = line.strip_prefix("serving http")?.split_once("://")?;
            rest.strip_suffix("/metrics")?.parse().ok()
        };
        let address = said.lines().find_map(address);
        Ok(Self {
            address: address.with_context(|| format!("it names no address: {said}"))?,
            process,
        })
    }

    pub fn scrape(&self) -> Result<Scrape> {
        Scrape::parse(get(self.address, "/metrics")?)
    }

    /// The first scrape of which `condition` holds.
    pub fn scrape_when(&self, what: &str, condition: impl Fn(&Scrape) -> bool) -> Result<Scrape> {
        let mut scrape = self.scrape()?;
        let waited = wait_until(what, || {
            scrape = self.scrape()?;
            Ok(condition(&scrape))
        });
        waited.with_context(|| format!("{}{}", scrape.text, self.process.stderr()))?;
        Ok(scrape)
    }

    /// What each of its descriptors leads to.
    pub fn descriptors(&self) -> Result<Vec<PathBuf>> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.process.pid()))?.flatten();
        Ok(entries.flat_map(|it| fs::read_link(it.path())).collect())
    }

    pub fn stop(self) -> Result<()> {
        self.process.signal(Signal::SIGTERM)?;
        self.process.wait()?.success().map(drop)
    }
}

/// The body of a successful answer.
pub fn get(address: SocketAddr, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").context("no answer")?;
    ensure!(head.split(' ').nth(1) == Some("200"), "{path}: {answer}");
    Ok(body.to_owned())
}

pub struct Scrape {
    pub text: String,
    /// By name and labels, as they are written.
    pub series: BTreeMap<String, f64>,
}

impl Scrape {
    pub fn parse(text: String) -> Result<Self> {
        let mut series = BTreeMap::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (name, value) = line.rsplit_once(' ').context("a line has no value")?;
            let earlier = series.insert(name.to_owned(), value.parse()?);
            ensure!(earlier.is_none(), "{name} comes twice");
        }
        Ok(Self { text, series })
    }

    /// The sum of a metric's series that have all these labels; none if there is no such series.
    pub fn sum(&self, metric: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let has = |name: &str, (label, value)| name.contains(&format!("{label}=\"{value}\""));
        let matching = self.series.iter().filter(|(name, _)| {
            name.split('{').next() == Some(metric) && labels.iter().all(|it| has(name, *it))
        });
        matching.map(|(_, value)| *value).reduce(|a, b| a + b)
    }

    pub fn calls(&self, layer: &str, op: &str) -> u64 {
        let labels = [("layer", layer), ("operation", op)];
        self.sum("fstrace_operations_total", &labels).unwrap_or(0.0) as u64
    }

    pub fn check_nothing_fell_since(&self, earlier: &Self) -> Result<()> {
        for (name, before) in &earlier.series {
            let metric = name.split('{').next().unwrap_or(name);
            let counts = ["_total", "_bucket", "_sum", "_count"].map(|it| metric.ends_with(it));
            let fell = self.series.get(name).is_some_and(|now| now < before);
            ensure!(!(counts.contains(&true) && fell), "{name} went backwards");
        }
        Ok(())
    }
}

/// The captures in a folder whose names begin with `start`.
pub fn captures(folder: &Path, start: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(start) && name.ends_with(".json.gz") {
            found.push(entry.path());
        }
    }
    found.sort();
    Ok(found)
}

pub fn only_capture(folder: &Path, start: &str) -> Result<PathBuf> {
    let mut found = captures(folder, start)?;
    ensure!(
        found.len() == 1,
        "expected one capture {start}*, not {found:?}"
    );
    Ok(found.remove(0))
}

/// Whether it is a whole JSON document by now.
pub fn is_closed(capture: &Path) -> bool {
    let parse = |file| serde_json::from_reader::<_, Value>(MultiGzDecoder::new(file)).is_ok();
    fs::File::open(capture).is_ok_and(parse)
}

pub fn readable_by(file: &Path, uid: u32) -> Result<bool> {
    let mut cat = Command::new("cat");
    let ended = Process::run(cat.arg(file).uid(uid).gid(uid))?;
    Ok(ended.status.success())
}
