//! One reading of one source.

use std::{
    ffi::OsString,
    fs,
    io::{self, BufReader},
    path::Path,
    time::Duration,
};

use super::{
    ceph,
    command::{Output, Runner},
    gluster, gpfs,
    imports::Imports,
    lustre::{self, OpenDevices},
    name::{Kind, Source},
};
use crate::counters::Block;
use crate::kernel::lockdown;
use crate::model::{Event, Text};
use crate::stats::collection::Collection;
use crate::stats::parse::{Origin, Outcome, parse};
use crate::stats::{ParseSettings, Settings};

const BUFFER: usize = 128 << 10;

#[derive(Default)]
pub struct Found {
    pub blocks: Vec<Block>,
    pub events: Vec<Event>,
    pub warnings: Vec<String>,
    /// What could not be read, though the rest was.
    pub shortfall: Option<Unread>,
    /// How long the source keeps the counters of a subject that is idle, if not for good.
    pub retention: Option<Duration>,
}

/// Why counters that are there were not read.
pub struct Unread {
    pub reason: String,
    pub is_lockdown: bool,
}

impl Unread {
    pub fn because(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            is_lockdown: false,
        }
    }

    /// For a source that has nothing else, or only `rest`, to give.
    pub fn into_failure(self, rest: Found) -> Failure {
        match self.is_lockdown {
            true => Failure::LockedDown {
                reason: self.reason,
                rest: Box::new(rest),
            },
            false => Failure::Unavailable(self.reason),
        }
    }
}

impl From<Collection> for Found {
    fn from(collection: Collection) -> Self {
        let (blocks, warnings) = collection.finish();
        Self {
            blocks,
            warnings,
            ..Self::default()
        }
    }
}

/// Why a reading gave nothing, with the remedy.
pub enum Failure {
    /// There is nothing to count, so whatever appears later starts from zero.
    Absent(String),
    /// There may be counters, but they cannot be read.
    Unavailable(String),
    /// Kernel lockdown closes the counters. `rest` is what lies elsewhere, such as settings.
    LockedDown {
        reason: String,
        rest: Box<Found>,
    },
    NoData(String),
    TimedOut(String),
}

/// What every source is read with.
pub struct Node {
    pub settings: Settings,
    /// Unknown in a copied tree.
    pub host: Option<Text>,
    pub runner: Runner,
}

impl Node {
    pub fn parse_file(&self, path: &Path, out: &mut Collection) -> Result<Outcome, Unread> {
        let file = lockdown::open(path);
        let file = file.map_err(|error| Unread::because(error.to_string()))?;
        let file = file.ok_or_else(|| Unread {
            reason: lockdown::REFUSED.into(),
            is_lockdown: true,
        })?;
        let mut text = BufReader::with_capacity(BUFFER, file);
        let origin = Origin {
            name: path.display().to_string(),
            path: path.into(),
            host: self.host.clone(),
        };
        parse(&mut text, &origin, &self.settings.parse, out)
            .map_err(|error| Unread::because(format!("{error:#}")))
    }

    /// Likewise for a file that should hold counters, and warns if none can be made out.
    pub fn parse_counters(&self, path: &Path, out: &mut Collection) -> Result<(), Unread> {
        if !matches!(
            self.parse_file(path, out)?,
            Outcome::Counters | Outcome::Empty
        ) {
            let path = path.display();
            out.warn(format!(
                "{path} is in a format that is not known, and is left out"
            ));
        }
        Ok(())
    }

    pub fn run(
        &self,
        program: &str,
        arguments: &[impl Into<OsString> + Clone],
    ) -> Result<Found, Failure> {
        let arguments: Vec<OsString> = arguments.iter().cloned().map(Into::into).collect();
        let output = self.runner.run(program, &arguments)?;
        parse_output(program, &output, None, &self.settings.parse)
    }

    /// Why the files of debugfs cannot be read, and what to do.
    pub fn debugfs_remedy(&self) -> &'static str {
        match fs::read_dir(self.settings.root.join("sys/kernel/debug")) {
            _ if self.host.is_none() => "they are in debugfs, so copy sys/kernel/debug too",
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                "they are in debugfs, which only root can read"
            }
            _ => {
                "they are in debugfs; if it is not mounted, run `mount -t debugfs none /sys/kernel/debug`"
            }
        }
    }
}

pub fn parse_output(
    program: &str,
    output: &Output,
    host: Option<Text>,
    settings: &ParseSettings,
) -> Result<Found, Failure> {
    let succeeded = output.status.success();
    // Gluster says that profiling is off on either stream.
    let text =
        [&output.stdout, &output.stderr][usize::from(!succeeded && output.stdout.is_empty())];
    let origin = Origin {
        name: program.into(),
        host,
        ..Origin::default()
    };
    let mut out = Collection::default();
    let reason = match parse(&mut &text[..], &origin, settings, &mut out) {
        Ok(Outcome::Counters) if succeeded => return Ok(out.into()),
        Ok(Outcome::NoCounters(reason)) if succeeded => return Err(Failure::NoData(reason)),
        Ok(Outcome::NoCounters(reason)) => reason,
        _ if !succeeded => format!("`{program}` failed: {}", output.complaint()),
        Ok(Outcome::Damaged(cause)) => format!("the answer of `{program}` is damaged: {cause}"),
        Ok(_) => format!("`{program}` gave no counters: {}", output.complaint()),
        Err(error) => format!("the answer of `{program}` cannot be read: {error:#}"),
    };
    Err(Failure::Unavailable(reason))
}

pub struct Collector {
    source: Source,
    node: Node,
    imports: Imports,
    open_devices: OpenDevices,
}

impl Collector {
    pub fn new(source: Source, settings: Settings, runner: Runner) -> Self {
        let host = nix::unistd::gethostname()
            .ok()
            .filter(|_| settings.root == Path::new("/"));
        Self {
            source,
            node: Node {
                host: host.map(|name| name.to_string_lossy().into()),
                settings,
                runner,
            },
            imports: Imports::default(),
            open_devices: OpenDevices::default(),
        }
    }

    pub fn read(&mut self) -> Result<Found, Failure> {
        let (node, argument) = (&self.node, self.source.argument.as_str());
        match self.source.kind {
            Kind::LustreClient => lustre::client(node),
            Kind::LustreTargets => lustre::targets(node, &mut self.open_devices),
            Kind::LustreImports => lustre::imports(node, &mut self.imports),
            Kind::LustreJobs => lustre::jobs(node),
            Kind::CephClient => ceph::clients(node),
            Kind::CephPerfStats => ceph::perf_stats(node),
            Kind::CephMds => ceph::perf_dump(node, argument),
            Kind::GlusterProfile => gluster::profile(node, argument, "cumulative"),
            Kind::GlusterInterval => gluster::profile(node, argument, "incremental"),
            Kind::GlusterTop => gluster::top(node, argument),
            Kind::GlusterMeta => gluster::client(node, gluster::ClientFile::Meta, argument),
            Kind::GlusterDump => gluster::client(node, gluster::ClientFile::Dump, argument),
            Kind::Mmperfmon => gpfs::query(node, argument),
        }
    }
}
