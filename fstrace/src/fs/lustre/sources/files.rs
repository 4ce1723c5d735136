//! Finds Lustre's stats files, and gives their counters. Releases keep them in `/proc`, `/sys` or
//! debugfs, so all three are searched. That is done for each reading, as targets fail over and
//! clients are mounted.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::rpc_stats;
use crate::counters::Block;
use crate::fs::lustre::formats::{Content, Param};
use crate::stats::collection::Collection;
use crate::stats::live::{SourceData, SourceFailure, SourceReader, SourceResult, UnreadFile};

const TREES: [&str; 3] = ["sys/kernel/debug/lustre", "proc/fs/lustre", "sys/fs/lustre"];
pub const NOT_LOADED: &str = "Lustre is not loaded";

/// One reading of some of the files.
pub struct LustreFiles<'a> {
    reader: &'a SourceReader,
    pub trees: Vec<PathBuf>,
    pub out: Collection,
    pub read: Vec<PathBuf>,
    /// What should be there but cannot be read, and why.
    unread: Vec<(PathBuf, UnreadFile)>,
}

impl<'a> LustreFiles<'a> {
    pub fn new(reader: &'a SourceReader) -> Result<Self, SourceFailure> {
        let trees = TREES.iter().map(|tree| reader.settings.root.join(tree));
        let trees: Vec<_> = trees.filter(|tree| tree.is_dir()).collect();
        if trees.is_empty() {
            return Err(SourceFailure::Absent(NOT_LOADED.into()));
        }
        Ok(Self {
            reader,
            trees,
            out: reader.collection(),
            read: Vec::new(),
            unread: Vec::new(),
        })
    }

    fn in_each_tree(&self, path: &Path) -> Vec<PathBuf> {
        self.trees.iter().map(|tree| tree.join(path)).collect()
    }

    /// Where `path` may be in procfs and sysfs, which can be read when debugfs cannot.
    fn outside_debugfs(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let trees = self.trees.iter().filter(|tree| !tree.ends_with(TREES[0]));
        trees.map(move |tree| tree.join(path))
    }

    pub fn text(&self, path: &Path) -> Option<String> {
        (self.outside_debugfs(path)).find_map(|path| fs::read_to_string(path).ok())
    }

    pub fn settings(&mut self) {
        for name in ["version", "jobid_var", "jobid_name"] {
            self.first_of(self.in_each_tree(Path::new(name)));
        }
    }

    /// The devices of a kernel module, as paths such as `osc/fs-OST0000-osc-ffff8800`.
    pub fn devices_of(&self, module: &str) -> BTreeSet<PathBuf> {
        let folders = self.in_each_tree(Path::new(module));
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let devices = entries.filter(|entry| entry.path().is_dir());
        devices
            .map(|entry| Path::new(module).join(entry.file_name()))
            .collect()
    }

    /// Reads `file` of every device of `module`.
    pub fn devices(&mut self, module: &str, file: &str) {
        for device in self.devices_of(module) {
            self.device(&device, file);
        }
    }

    /// Reads `file` of one device. False if it should be there but cannot be read.
    pub fn device(&mut self, device: &Path, file: &str) -> bool {
        let (path, missed) = (device.join(file), self.unread.len());
        // llite's stats always exist. Another missing file is a fault only if debugfs is out of
        // reach, as the file may be there.
        let is_expected = device.starts_with("llite") || !self.trees[0].ends_with(TREES[0]);
        if !self.first_of(self.in_each_tree(&path)) && is_expected && self.has(device) {
            self.miss(path, UnreadFile::because(self.reader.debugfs_remedy()));
        }
        self.unread.len() == missed
    }

    fn has(&self, path: &Path) -> bool {
        self.in_each_tree(path).iter().any(|path| path.exists())
    }

    /// Parses one file from the first of `places` that can be read. False if it exists in none.
    pub fn first_of(&mut self, places: impl IntoIterator<Item = PathBuf>) -> bool {
        let mut failure = None;
        for path in places.into_iter().filter(|path| path.exists()) {
            match self.reader.parse_counters(&path, &mut self.out) {
                Ok(()) => {
                    self.read.push(path);
                    return true;
                }
                // The file's device has just gone away.
                Err(_) if !path.exists() => return true,
                Err(unread) => _ = failure.get_or_insert((path, unread)),
            }
        }
        failure.map(|(path, why)| self.miss(path, why)).is_some()
    }

    /// Request counts of a client's `device` from procfs, for when its `stats` cannot be read.
    pub fn substitutes_for(&mut self, device: &Path) -> Vec<Block> {
        let mut calls = self.reader.collection();
        let md_stats = device.join("md_stats");
        let md_stats = (self.outside_debugfs(&md_stats))
            .find(|path| self.reader.parse_counters(path, &mut calls).is_ok());
        self.read.extend(md_stats);
        let (mut blocks, warnings) = calls.finish();
        warnings.into_iter().for_each(|text| self.out.warn(text));

        let rpc_stats = device.join("rpc_stats");
        let texts = [&rpc_stats, &device.join("import")].map(|path| self.text(path));
        if texts.iter().any(Option::is_some) {
            let [histograms, import] = texts.map(Option::unwrap_or_default);
            let param = Param::at_path(&rpc_stats);
            blocks.push(Block {
                counters: [rpc_stats::counts(&histograms), rpc_stats::means(&import)].concat(),
                partial: histograms.is_empty(),
                ..Block::new(param.subject(Content::Stats, self.reader.host.clone()))
            });
            self.read.push(rpc_stats);
        }
        blocks
    }

    fn miss(&mut self, path: PathBuf, why: UnreadFile) {
        let param = Param::at_path(&path);
        let subject = param.subject(param.content(), self.reader.host.clone());
        self.out.add(unreadable(Block::new(subject)));
        self.unread.push((path, why));
    }

    pub fn shortfall(&self) -> Option<UnreadFile> {
        // Prefer any other cause to kernel lockdown, which is reported once for all sources.
        let (path, why) = self.unread.iter().min_by_key(|(_, why)| why.is_lockdown)?;
        let others = if self.unread.len() > 1 {
            " and others"
        } else {
            ""
        };
        let path = path.display();
        Some(UnreadFile {
            reason: format!("cannot read the counters in {path}{others}: {}", why.reason),
            ..*why
        })
    }

    pub fn finish(self, when_absent: &str) -> SourceResult {
        match (self.read.is_empty(), self.shortfall()) {
            (true, None) => Err(SourceFailure::Absent(when_absent.into())),
            (true, Some(unread)) => Err(unread.into_failure(SourceData::default())),
            (false, shortfall) => Ok(SourceData {
                shortfall,
                ..self.out.into()
            }),
        }
    }
}

/// An empty, partial block in place of `block`, so that its counters do not seem to have started
/// from zero when they can be read again.
pub fn unreadable(block: Block) -> Block {
    Block {
        partial: true,
        ..Block::new(block.subject)
    }
}
