//! Takes the paths that a command is given, and finds the captures and the nodes' histories in them.
//! It goes by names, and opens no file.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail};

use crate::capture::{HISTORY_FOLDER, HistoryName, JobFileName};
use crate::model::Span;

#[derive(Default)]
pub struct FoundFiles {
    /// The captures that were named, or lie in a folder without a history.
    pub captures: Vec<PathBuf>,
    /// The jobs' captures beside a history, which has their calls too.
    pub kept: Vec<KeptCapture>,
    pub runs: Vec<HistoryRun>,
    pub failures: Vec<anyhow::Error>,
}

pub struct KeptCapture {
    pub path: PathBuf,
    start_ns: u64,
    /// The runs of its node, among [`FoundFiles::runs`].
    runs: Vec<usize>,
}

/// The files of one run of a node's history.
pub struct HistoryRun {
    folder: PathBuf,
    pub name: HistoryName,
    /// When each file begins, in order.
    starts_ns: Vec<u64>,
}

impl HistoryRun {
    pub fn files(&self, window: Span) -> Vec<PathBuf> {
        let starts = self.starts_in(window).iter();
        Vec::from_iter(starts.map(|it| self.folder.join(self.name.at(*it).to_string())))
    }

    fn starts_in(&self, window: Span) -> &[u64] {
        let has_ended = |start_ns: &u64| start_ns + HistoryName::PERIOD_NS <= window.start_ns;
        let rest = &self.starts_ns[self.starts_ns.partition_point(has_ended)..];
        &rest[..rest.partition_point(|start_ns| *start_ns < window.end_ns)]
    }

    pub fn covers(&self, time_ns: u64) -> bool {
        !self.starts_in(Span::new(time_ns, 1)).is_empty()
    }

    pub fn span(&self) -> Span {
        let last = self.starts_ns.last().map(|it| self.name.at(*it).span());
        let first = self.starts_ns.first().map(|it| self.name.at(*it).span());
        (first.zip(last)).map_or(self.name.span(), |(first, last)| first.joined(last))
    }
}

impl KeptCapture {
    /// Whether its node's history has what it would tell of `window`.
    pub fn is_covered(&self, runs: &[HistoryRun], window: Span) -> bool {
        let first_ns = self.start_ns.max(window.start_ns);
        self.runs.iter().any(|run| runs[*run].covers(first_ns))
    }

    /// It was last written after its last interval. A copy is later still.
    pub fn may_reach_into(&self, window: Span) -> bool {
        let written_ns = || {
            let written = self.path.metadata().and_then(|it| it.modified()).ok()?;
            u64::try_from(written.duration_since(UNIX_EPOCH).ok()?.as_nanos()).ok()
        };
        let window = window.widened(HistoryName::PERIOD_NS);
        self.start_ns < window.end_ns && written_ns().is_none_or(|it| it >= window.start_ns)
    }
}

/// The runs of one folder, by the name of their first possible file.
type RunStarts = BTreeMap<HistoryName, Vec<u64>>;

impl FoundFiles {
    /// In a folder that has captures of `job`, or a history, other jobs' captures are left out: they
    /// are other users'.
    pub fn new(paths: &[PathBuf], job: Option<&str>) -> Self {
        let mut found = Self::default();
        let mut named = BTreeMap::<&Path, RunStarts>::new();
        for path in paths {
            let name = path.file_name().map(|name| name.to_string_lossy());
            if path.is_dir() {
                let failure = found.add_folder(path, job).err();
                found.failures.extend(failure);
            } else if let Some(name) = name.as_deref().and_then(HistoryName::parse) {
                add_file(
                    named.entry(path.parent().unwrap_or(path)).or_default(),
                    name,
                );
            } else {
                found.captures.push(path.clone());
            }
        }
        named
            .into_iter()
            .for_each(|(folder, runs)| found.add_runs(folder, runs));
        found
    }

    /// A folder may be the service's, a history, or hold either for each of many nodes.
    fn add_folder(&mut self, folder: &Path, job: Option<&str>) -> Result<()> {
        let before = (self.captures.len(), self.kept.len(), self.runs.len());
        for inner in self.add_node(folder, job)? {
            if is_history(&inner) || inner.join(HISTORY_FOLDER).is_dir() {
                let failure = self.add_node(&inner, job).err();
                self.failures.extend(failure);
            }
        }
        let history = folder.join(HISTORY_FOLDER);
        if before == (self.captures.len(), self.kept.len(), self.runs.len()) {
            if history.is_dir() {
                entries(&history).context("a node's history is root's; read it with sudo")?;
            }
            bail!(
                "{} holds no capture: no file in it ends in .json or .json.gz",
                folder.display()
            );
        }
        Ok(())
    }

    /// Gives the folders within it, but for its history.
    fn add_node(&mut self, folder: &Path, job: Option<&str>) -> Result<Vec<PathBuf>> {
        let first_run = self.runs.len();
        let (mut captures, mut folders) = self.list(folder)?;
        for history in folders.extract_if(.., |it| it.ends_with(HISTORY_FOLDER)) {
            // Only root can read it, and others do without.
            let _ = self.list(&history);
        }
        let is_wanted = |file: &PathBuf| job.is_none_or(|job| JobFileName::is_of_job(file, job));
        if first_run < self.runs.len() || captures.iter().any(is_wanted) {
            captures.retain(is_wanted);
        }
        for path in captures {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let kept = JobFileName::parse(&name).map(|name| {
                let runs = first_run..self.runs.len();
                let runs = runs.filter(|run| name.is_of_host(&self.runs[*run].name.host));
                (name.start_ns, Vec::from_iter(runs))
            });
            match kept.filter(|(_, runs)| !runs.is_empty()) {
                Some((start_ns, runs)) => self.kept.push(KeptCapture {
                    path,
                    start_ns,
                    runs,
                }),
                None => self.captures.push(path),
            }
        }
        Ok(folders)
    }

    /// Takes in the files of a history, and gives the captures and the folders.
    fn list(&mut self, folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let (mut runs, mut captures, mut folders) = (RunStarts::new(), Vec::new(), Vec::new());
        for entry in entries(folder)? {
            let name = entry.file_name().to_string_lossy().into_owned();
            let kind = entry.file_type()?;
            if let Some(name) = HistoryName::parse(&name) {
                add_file(&mut runs, name);
            } else if kind.is_dir() {
                folders.push(entry.path());
            } else if (name.ends_with(".json") || name.ends_with(".json.gz"))
                && (kind.is_file() || entry.path().is_file())
            {
                captures.push(entry.path());
            }
        }
        self.add_runs(folder, runs);
        captures.sort();
        folders.sort();
        Ok((captures, folders))
    }

    fn add_runs(&mut self, folder: &Path, runs: RunStarts) {
        for (name, mut starts_ns) in runs {
            starts_ns.sort_unstable();
            starts_ns.dedup();
            let folder = folder.to_owned();
            self.runs.push(HistoryRun {
                folder,
                name,
                starts_ns,
            });
        }
    }
}

fn add_file(runs: &mut RunStarts, name: HistoryName) {
    let start_ns = name.span().start_ns;
    runs.entry(name.at(0)).or_default().push(start_ns);
}

/// A copy may have the node's name added, as `clush --rcopy` does.
fn is_history(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').next() == Some(HISTORY_FOLDER)
}

fn entries(folder: &Path) -> Result<Vec<DirEntry>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect);
    entries.with_context(|| format!("cannot list {}", folder.display()))
}
