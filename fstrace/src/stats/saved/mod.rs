//! Reads counters that were saved: files, folders, archives and standard input.

mod unpack;

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use self::unpack::{Member, unpack};
use super::ParseSettings;
use super::collection::Collection;
use super::memory::MemoryGuard;
use super::parse::{Origin, Outcome, SUPPORTED, is_kernel_file, parse};
use crate::counters::input::{Input, is_like_host};
use crate::counters::series::{self, Series};
use crate::counters::{Block, source};
use crate::model::{Counter, CounterRow, Subject, Text};

const UNKNOWN: &str = "its format is not known";
const NO_FILE: &str = "it is no regular file, and links to folders are not followed";
const EMPTY: &str = "it is empty";
/// Further hosts without counters are only counted.
const MOST_SILENT: usize = 100;
/// What a bucket takes as a block, and then as a report's copy of that and its row.
const REPORT_BUCKET_BYTES: u64 =
    2 * (size_of::<Block>() + size_of::<Counter>() + size_of::<CounterRow>()) as u64;

/// Counters as they stood at one time, or their change between two.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub blocks: Vec<Block>,
    /// mmperfmon's, where they were not made blocks.
    pub series: Vec<Series>,
    pub warnings: Vec<String>,
    /// Files that hold no counters.
    pub skipped: Vec<Skipped>,
    /// Why files that were named could not be read, though others were.
    pub failures: Vec<String>,
    /// When the newest of its files was written, for formats that tell no time.
    pub written: Option<SystemTime>,
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}

/// Reads `paths`, of which `-` is standard input. It is an error if none can be read.
pub fn read(paths: &[PathBuf], settings: &ParseSettings) -> Result<Snapshot> {
    let mut snapshot = read_compact(paths, settings)?;
    let series = std::mem::take(&mut snapshot.series);
    if let Some(mut guard) = MemoryGuard::of_process().filter(|_| !series.is_empty()) {
        let buckets: usize = series.iter().map(|it| it.buckets.len()).sum();
        guard.ensure_room(buckets as u64 * REPORT_BUCKET_BYTES)?;
    }
    series::expand(&series, &mut snapshot.blocks);
    Ok(snapshot)
}

/// The same, but leaves series as they are, in a small part of the memory.
pub fn read_compact(paths: &[PathBuf], settings: &ParseSettings) -> Result<Snapshot> {
    let mut loader = Loader::new(settings);
    // Files that name no target cannot be told from one another by what they hold.
    let mut seen = HashSet::new();
    let is_first =
        |path: &&PathBuf| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.into()));
    for path in paths.iter().filter(is_first) {
        if let Err(error) = loader.named(path) {
            loader.collection.check_room()?;
            loader
                .snapshot
                .failures
                .push(format!("{}: {error:#}", name_of(path)));
        }
    }
    let snapshot = loader.finish();
    if snapshot.blocks.is_empty() && snapshot.series.is_empty() && !snapshot.failures.is_empty() {
        bail!("{}", snapshot.failures.join("\n"));
    }
    Ok(snapshot)
}

/// Reads the bytes of a file that was named `name`.
#[cfg(any(test, feature = "fuzzing"))]
pub fn read_bytes(name: &str, mut bytes: &[u8], settings: &ParseSettings) -> Result<Snapshot> {
    let mut loader = Loader::new(settings);
    loader.stream(&mut bytes, Path::new(name), true)?;
    Ok(loader.finish())
}

fn name_of(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "standard input".into(),
        _ => path.display().to_string(),
    }
}

/// The warnings of those `silent` files that lie among hosts' files: ones that gave their rows a
/// host, or that differ from them only in a number, as where job_stats needs no host.
fn silent_hosts(
    silent: Vec<(Input, String)>,
    hosts: &BTreeSet<Input>,
    blocks: &[Block],
) -> Vec<String> {
    fn series(input: &Input) -> Option<(&[Text], String)> {
        let (folder, name) = input.folder_and_name()?;
        Some((folder, name.replace(|it: char| it.is_ascii_digit(), "")))
    }
    let folders: HashSet<_> = hosts.iter().filter_map(series).map(|it| it.0).collect();
    let givers = blocks.iter().filter_map(|block| block.input.as_ref());
    let numbered: HashSet<_> = givers
        .filter(|it| it.is_named_like_host())
        .filter_map(series)
        .collect();
    let is_host = |input: &Input| {
        series(input).is_some_and(|it| folders.contains(it.0) || numbered.contains(&it))
    };
    let silent = silent.into_iter().filter(|it| is_host(&it.0));
    let mut warnings = Vec::from_iter(silent.map(|it| it.1));
    if warnings.len() > MOST_SILENT {
        let more = warnings.drain(MOST_SILENT..).count();
        warnings.push(format!("and {more} more hosts gave no counters"));
    }
    warnings
}

struct Loader<'a> {
    settings: &'a ParseSettings,
    collection: Collection,
    snapshot: Snapshot,
    /// Files without counters that are named like hosts, each with its warning.
    silent: Vec<(Input, String)>,
}

impl<'a> Loader<'a> {
    fn new(settings: &'a ParseSettings) -> Self {
        Self {
            settings,
            collection: Collection::guarded(),
            snapshot: Snapshot::default(),
            silent: Vec::new(),
        }
    }

    fn finish(self) -> Snapshot {
        let mut contents = self.collection.into_contents();
        let hosts = &contents.naming.hosts;
        contents
            .warnings
            .extend(silent_hosts(self.silent, hosts, &contents.blocks));
        contents.warnings.append(&mut contents.naming.warnings);
        Snapshot {
            blocks: contents.blocks,
            series: contents.series,
            warnings: contents.warnings,
            ..self.snapshot
        }
    }

    fn named(&mut self, path: &Path) -> Result<()> {
        let (added, skipped) = (self.collection.added(), self.snapshot.skipped.len());
        if path == Path::new("-") {
            self.stream(&mut io::stdin().lock(), path, true)?;
        } else if fs::metadata(path)?.is_dir() {
            self.folder(path)?;
        } else {
            self.file(path, true)?;
        }
        let members = &self.snapshot.skipped[skipped..];
        if self.collection.added() == added
            && members
                .iter()
                .all(|m| [UNKNOWN, NO_FILE].contains(&&*m.reason))
        {
            bail!("nothing in it holds counters. fstrace reads:\n{SUPPORTED}");
        }
        Ok(())
    }

    /// Links to folders are not followed: Lustre's trees have some that lead in a circle.
    fn folder(&mut self, path: &Path) -> Result<()> {
        let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let result = match entry.file_type()?.is_dir() {
                true => self.folder(&path),
                false if path.is_file() => self.file(&path, false),
                false => {
                    let (file, reason) = (path.display().to_string(), NO_FILE.into());
                    self.snapshot.skipped.push(Skipped { file, reason });
                    Ok(())
                }
            };
            if let Err(error) = result {
                self.collection.check_room()?;
                self.collection
                    .warn(format!("{}: {error:#}", path.display()));
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, is_named: bool) -> Result<()> {
        let mut file = File::open(path)?;
        let added = self.collection.added();
        self.stream(&mut file, path, is_named)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && self.collection.added() > added {
            self.snapshot.written = self.snapshot.written.max(metadata.modified().ok());
        }
        Ok(())
    }

    fn stream(&mut self, source: &mut dyn Read, path: &Path, is_named: bool) -> Result<()> {
        let origin = Origin {
            name: name_of(path),
            path: std::path::absolute(path).unwrap_or_else(|_| path.into()),
            host: None,
        };
        unpack(source, &origin, &mut |member, origin, in_archive| {
            let result = self.member(member, origin, is_named && !in_archive);
            match in_archive {
                true => result.with_context(|| origin.path.display().to_string()),
                false => result,
            }
        })
    }

    /// A file that the user named must be understood; one that was only found may be anything.
    fn member(&mut self, member: Member, origin: &Origin, is_named: bool) -> Result<()> {
        let outcome = match member {
            Member::Text(text) => parse(text, origin, self.settings, &mut self.collection)?,
            Member::Binary(reason) if is_named => bail!("{reason}. fstrace reads:\n{SUPPORTED}"),
            Member::Binary(reason) => Outcome::NoCounters(reason.into()),
        };
        let reason = match outcome {
            Outcome::Counters => return Ok(()),
            Outcome::Damaged(cause) if is_named => bail!("{cause}"),
            Outcome::Damaged(cause) => {
                self.collection.warn(format!("{}: {cause}", origin.name));
                cause
            }
            Outcome::Unknown if is_named => {
                bail!("its format is not known. These are supported:\n{SUPPORTED}")
            }
            Outcome::Unknown => UNKNOWN.into(),
            Outcome::NoCounters(reason) => reason,
            Outcome::Empty => EMPTY.into(),
        };
        let file_name = origin.path.file_name().and_then(|name| name.to_str());
        if !is_named && file_name.is_some_and(is_like_host) && !is_kernel_file(&origin.path) {
            // `clush --outdir` leaves a file even for a host that it could not reach.
            let text = format!(
                "{} gave no counters, so totals may be too small: {reason}",
                origin.name
            );
            self.silent.push((origin.giver().input, text));
        }
        if is_named {
            self.collection.warn(format!("{}: {reason}", origin.name));
            if reason == EMPTY {
                // It is what a server without jobs gives, so the jobs of a later file are new.
                let source = source::JOB_STATS.into();
                self.collection.hear(&origin.giver());
                self.collection.add(Block::new(Subject {
                    source,
                    ..Subject::default()
                }));
            }
        }
        let file = origin.name.clone();
        self.snapshot.skipped.push(Skipped { file, reason });
        Ok(())
    }
}
