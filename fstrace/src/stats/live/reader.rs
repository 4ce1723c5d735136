//! The helpers that a source's own code reads with: they take files and tools' output, and give
//! parsed counters.

use std::{
    ffi::OsStr,
    fs,
    io::{self, BufReader},
    path::Path,
    process::Output,
    time::Duration,
};

use super::{
    SourceKind, SourceSettings,
    settings::SelectedSource,
    tool::{ToolRunner, complaint, locate},
};
use crate::counters::Block;
use crate::kernel::lockdown;
use crate::model::{Event, Text};
use crate::stats::collection::Collection;
use crate::stats::parse::{ParseOutcome, TextOrigin, parse};

const BUFFER: usize = 128 << 10;

pub type SourceResult = Result<SourceData, SourceFailure>;

/// What one reading gave.
#[derive(Default)]
pub struct SourceData {
    pub blocks: Vec<Block>,
    pub events: Vec<Event>,
    pub warnings: Vec<String>,
    /// What could not be read, though the rest was.
    pub shortfall: Option<UnreadFile>,
    /// `None` if the source keeps its counters for good.
    pub retention: Option<Retention>,
}

/// How long a source keeps the counters of a subject that is idle.
pub struct Retention {
    pub time: Duration,
    /// The end of a warning that begins "SOURCE is read less often than".
    pub warning: String,
}

/// Why counters that are there were not read.
pub struct UnreadFile {
    pub reason: String,
    pub is_lockdown: bool,
}

impl UnreadFile {
    pub fn because(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            is_lockdown: false,
        }
    }

    /// The failure of a source that could read nothing else, or only `rest`.
    pub fn into_failure(self, rest: SourceData) -> SourceFailure {
        match self.is_lockdown {
            true => SourceFailure::LockedDown {
                reason: self.reason,
                rest: Box::new(rest),
            },
            false => SourceFailure::Unavailable(self.reason),
        }
    }
}

impl From<Collection> for SourceData {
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
pub enum SourceFailure {
    /// There is nothing to count, so whatever appears later starts from zero.
    Absent(String),
    /// There may be counters, but they cannot be read.
    Unavailable(String),
    /// Kernel lockdown hides the counters. `rest` is what could still be read, such as settings.
    LockedDown {
        reason: String,
        rest: Box<SourceData>,
    },
    NoData(String),
    TimedOut(String),
}

pub struct SourceReader {
    kind: &'static SourceKind,
    /// What followed the colon in the source's name.
    pub argument: String,
    pub settings: SourceSettings,
    /// This node's name. `None` when reading a copied tree, as with `--root`.
    pub host: Option<Text>,
    pub(super) tools: ToolRunner,
}

impl SourceReader {
    pub(super) fn new(source: &SelectedSource, settings: &SourceSettings) -> Self {
        let host = nix::unistd::gethostname().ok();
        Self {
            kind: source.kind,
            argument: source.argument.clone(),
            settings: settings.clone(),
            host: (host.filter(|_| settings.is_this_node())).map(|it| it.to_string_lossy().into()),
            tools: ToolRunner::new(settings.read_limit()),
        }
    }

    /// An empty collection, for the counters of one reading.
    pub fn collection(&self) -> Collection {
        Collection::new(self.settings.parse.counter_rules)
    }

    pub fn parse_file(
        &self,
        path: &Path,
        out: &mut Collection,
    ) -> Result<ParseOutcome, UnreadFile> {
        let file = lockdown::open(path);
        let file = file.map_err(|error| UnreadFile::because(error.to_string()))?;
        let file = file.ok_or_else(|| UnreadFile {
            reason: lockdown::REFUSED.into(),
            is_lockdown: true,
        })?;
        let mut text = BufReader::with_capacity(BUFFER, file);
        let origin = TextOrigin {
            name: path.display().to_string(),
            path: path.into(),
            host: self.host.clone(),
        };
        parse(&mut text, &origin, &self.settings.parse, out)
            .map_err(|error| UnreadFile::because(format!("{error:#}")))
    }

    /// Parses a file that should hold counters, and warns if its format is not recognised.
    pub fn parse_counters(&self, path: &Path, out: &mut Collection) -> Result<(), UnreadFile> {
        if !matches!(
            self.parse_file(path, out)?,
            ParseOutcome::Counters | ParseOutcome::FilteredOut(_) | ParseOutcome::Empty
        ) {
            let path = path.display();
            out.warn(format!(
                "{path} is in a format that is not known, and is left out"
            ));
        }
        Ok(())
    }

    /// Runs the source's program, and parses its answer.
    pub fn run(&self, arguments: &[&str]) -> SourceResult {
        self.run_with_input(arguments, "")
    }

    /// Like [`Self::run`], for a program that reads a short request from its standard input.
    pub fn run_with_input(&self, arguments: &[&str], input: &str) -> SourceResult {
        let program = self.kind.program.unwrap_or(self.kind.name);
        let path = locate(program).ok_or_else(|| {
            SourceFailure::Unavailable(format!("`{program}` is not installed, or not in PATH"))
        })?;
        let options = self.settings.program_options.get(program);
        let options = options.into_iter().flatten().map(|it| it.as_os_str());
        let arguments = options.chain(arguments.iter().map(OsStr::new));
        let output = self.tools.run(&path, program, arguments, input)?;
        self.parse_output(program, &output, None)
    }

    /// Runs fstrace itself, for reading that must not be done in this process, and parses its
    /// answer. Messages call it `program`.
    pub fn run_self(&self, program: &str, arguments: &[&str]) -> SourceResult {
        let output = (self.tools).run(Path::new("/proc/self/exe"), program, arguments, "")?;
        self.parse_output(program, &output, self.host.clone())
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

    fn parse_output(&self, program: &str, output: &Output, host: Option<Text>) -> SourceResult {
        let succeeded = output.status.success();
        // A tool may say on either stream that it has no counters.
        let text =
            [&output.stdout, &output.stderr][usize::from(!succeeded && output.stdout.is_empty())];
        let origin = TextOrigin {
            name: program.into(),
            host,
            ..TextOrigin::default()
        };
        let mut out = self.collection();
        let reason = match parse(&mut &text[..], &origin, &self.settings.parse, &mut out) {
            Ok(ParseOutcome::Counters) if succeeded => return Ok(out.into()),
            Ok(ParseOutcome::NoCounters(reason) | ParseOutcome::FilteredOut(reason))
                if succeeded =>
            {
                return Err(SourceFailure::NoData(reason));
            }
            Ok(ParseOutcome::NoCounters(reason)) => reason,
            _ if !succeeded => format!("`{program}` failed: {}", complaint(output)),
            Ok(ParseOutcome::Damaged(cause)) => {
                format!("the answer of `{program}` is damaged: {cause}")
            }
            Ok(_) => format!("`{program}` gave no counters: {}", complaint(output)),
            Err(error) => format!("the answer of `{program}` cannot be read: {error:#}"),
        };
        Err(SourceFailure::Unavailable(reason))
    }
}
