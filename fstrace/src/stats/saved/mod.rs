//! Reads counters that were saved: takes files, folders, archives and standard input, and gives
//! a snapshot.

mod silent_hosts;
mod unpack;

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use self::silent_hosts::SilentFiles;
use self::unpack::{UnpackedFile, unpack};
use super::ParseSettings;
use super::collection::Collection;
use super::memory::MemoryGuard;
use super::parse::{ParseOutcome, TextOrigin, parse};
use crate::counters::input::is_like_host;
use crate::counters::{Block, Skipped, Snapshot, series};
use crate::model::{Counter, CounterRow, Subject};

const UNKNOWN: &str = "its format is not known";
const NO_FILE: &str = "it is no regular file, and links to folders are not followed";
const EMPTY: &str = "it is empty";
/// An estimate of the memory that a bucket takes in a report: as a block, its copy, and its row.
const REPORT_BUCKET_BYTES: u64 =
    2 * (size_of::<Block>() + size_of::<Counter>() + size_of::<CounterRow>()) as u64;

/// Reads `paths`, of which `-` is standard input. It is an error if none can be read.
pub fn read(paths: &[PathBuf], settings: &ParseSettings) -> Result<Snapshot> {
    let mut snapshot = read_compact(paths, settings)?;
    let series = std::mem::take(&mut snapshot.series);
    let buckets: usize = series.iter().map(|it| it.buckets.len()).sum();
    if buckets > 0 {
        MemoryGuard::of_process().ensure_room(buckets as u64 * REPORT_BUCKET_BYTES)?;
    }
    series::expand(&series, &mut snapshot.blocks, settings.counter_rules);
    Ok(snapshot)
}

/// Like [`read`], but does not expand series into blocks, which saves most of the memory.
pub fn read_compact(paths: &[PathBuf], settings: &ParseSettings) -> Result<Snapshot> {
    let mut reader = SavedReader::new(settings);
    // Read a path only once: if a file names no target, its repeat would pass for other counters.
    let mut seen = HashSet::new();
    let is_first =
        |path: &&PathBuf| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.into()));
    for path in paths.iter().filter(is_first) {
        if let Err(error) = reader.named(path) {
            reader.collection.guard.check()?;
            reader
                .snapshot
                .failures
                .push(format!("{}: {error:#}", name_of(path)));
        }
    }
    let snapshot = reader.finish();
    if snapshot.blocks.is_empty() && snapshot.series.is_empty() && !snapshot.failures.is_empty() {
        bail!("{}", snapshot.failures.join("\n"));
    }
    Ok(snapshot)
}

/// Reads the bytes of a file that was named `name`.
#[cfg(any(test, feature = "fuzzing"))]
pub fn read_bytes(name: &str, mut bytes: &[u8], settings: &ParseSettings) -> Result<Snapshot> {
    let mut reader = SavedReader::new(settings);
    reader.stream(&mut bytes, Path::new(name), true)?;
    Ok(reader.finish())
}

fn name_of(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "standard input".into(),
        _ => path.display().to_string(),
    }
}

struct SavedReader<'a> {
    settings: &'a ParseSettings,
    collection: Collection,
    snapshot: Snapshot,
    silent: SilentFiles,
}

impl<'a> SavedReader<'a> {
    fn new(settings: &'a ParseSettings) -> Self {
        let mut collection = Collection::new(settings.counter_rules);
        collection.guard = MemoryGuard::of_process();
        Self {
            settings,
            collection,
            snapshot: Snapshot::default(),
            silent: SilentFiles::default(),
        }
    }

    fn finish(self) -> Snapshot {
        let (mut found, names) = self.collection.into_snapshot();
        let silent = self.silent.warnings(&names.hosts, &found.blocks);
        found
            .warnings
            .extend(silent.into_iter().chain(names.warnings));
        Snapshot {
            blocks: found.blocks,
            series: found.series,
            warnings: found.warnings,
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
        let is_foreign = |file: &Skipped| [UNKNOWN, NO_FILE].contains(&&*file.reason);
        if self.collection.added() == added && members.iter().all(is_foreign) {
            bail!(
                "nothing in it holds counters. fstrace reads:\n{}",
                self.settings.supported()
            );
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
                self.collection.guard.check()?;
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
        let origin = TextOrigin {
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
    fn member(&mut self, member: UnpackedFile, origin: &TextOrigin, is_named: bool) -> Result<()> {
        let outcome = match member {
            UnpackedFile::Text(text) => parse(text, origin, self.settings, &mut self.collection)?,
            UnpackedFile::Binary(reason) if is_named => {
                bail!("{reason}. fstrace reads:\n{}", self.settings.supported())
            }
            UnpackedFile::Binary(reason) => ParseOutcome::NoCounters(reason.into()),
        };
        let reason = match outcome {
            ParseOutcome::Counters => return Ok(()),
            ParseOutcome::Damaged(cause) if is_named => bail!("{cause}"),
            ParseOutcome::Damaged(cause) => {
                self.collection.warn(format!("{}: {cause}", origin.name));
                cause
            }
            ParseOutcome::Unknown if is_named => {
                bail!(
                    "its format is not known. These are supported:\n{}",
                    self.settings.supported()
                )
            }
            ParseOutcome::Unknown => UNKNOWN.into(),
            ParseOutcome::NoCounters(reason) | ParseOutcome::FilteredOut(reason) => reason,
            ParseOutcome::Empty => EMPTY.into(),
        };
        let rules = self.settings.counter_rules;
        let file_name = origin.path.file_name().and_then(|name| name.to_str());
        if !is_named
            && file_name.is_some_and(is_like_host)
            && !self.settings.is_kernel_file(&origin.path)
        {
            self.silent
                .add(origin.provenance(rules).input, &origin.name, &reason);
        }
        if is_named {
            self.collection.warn(format!("{}: {reason}", origin.name));
        }
        if is_named && reason == EMPTY {
            // A server without jobs gives an empty file, so all jobs in a later file are new.
            self.collection.set_provenance(&origin.provenance(rules));
            for table in rules.sources().filter(|it| it.jobs.is_some()) {
                self.collection.add(Block::new(Subject {
                    source: table.source.into(),
                    ..Subject::default()
                }));
            }
        }
        let file = origin.name.clone();
        self.snapshot.skipped.push(Skipped { file, reason });
        Ok(())
    }
}
