//! Lustre's stats files. Releases keep them in `/proc`, `/sys` or debugfs, so all three are
//! searched; and afresh for each reading, as targets fail over and clients are mounted.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::{
    collector::{Failure, Found, Node},
    imports::Imports,
};
use crate::stats::{Block, collection::Collection, parse::lustre::Param};

const TREES: [&str; 3] = ["sys/kernel/debug/lustre", "proc/fs/lustre", "sys/fs/lustre"];
const LNET_STATS: [&str; 2] = ["sys/kernel/debug/lnet/stats", "proc/sys/lnet/stats"];
const NOT_LOADED: &str = "Lustre is not loaded";

/// The settings, LNet, and each client mount.
pub fn client(node: &Node) -> Result<Found, Failure> {
    let mut reading = Files::new(node)?;
    reading.devices("llite", "stats");
    if let Some(reason) = reading.shortfall().filter(|_| reading.read.is_empty()) {
        return Err(Failure::Unavailable(reason));
    }
    let settings = ["version", "jobid_var", "jobid_name"].map(|name| reading.find(Path::new(name)));
    let lnet = LNET_STATS.iter().map(|path| node.settings.root.join(path));
    let lnet = lnet.into_iter().find(|path| path.exists());
    for path in settings.into_iter().chain([lnet]).flatten() {
        reading.file(path);
    }
    reading.finish(NOT_LOADED)
}

pub fn targets(node: &Node) -> Result<Found, Failure> {
    let mut reading = Files::new(node)?;
    let files = [
        ("mdc", "stats"),
        ("osc", "stats"),
        ("mdt", "md_stats"),
        ("obdfilter", "stats"),
    ];
    for (module, file) in files {
        reading.devices(module, file);
    }
    reading.finish("no Lustre client or target is mounted")
}

pub fn jobs(node: &Node) -> Result<Found, Failure> {
    let mut reading = Files::new(node)?;
    reading.devices("mdt", "job_stats");
    reading.devices("obdfilter", "job_stats");
    reading.finish("no Lustre target is mounted, and only servers keep job_stats")
}

pub fn imports(node: &Node, imports: &mut Imports) -> Result<Found, Failure> {
    let mut reading = Files::new(node)?;
    for module in ["mdc", "osc", "mgc"] {
        reading.devices(module, "state");
    }
    let states = reading.read.iter().filter_map(|path| {
        let name = path.parent()?.file_name()?.to_string_lossy().into_owned();
        Some((name, fs::read_to_string(path).ok()?))
    });
    let events = imports.events(states);
    let found = reading.finish("no Lustre client or target is mounted")?;
    Ok(Found { events, ..found })
}

struct Files<'a> {
    node: &'a Node,
    trees: Vec<PathBuf>,
    out: Collection,
    read: Vec<PathBuf>,
    /// What should be there but cannot be read, and why.
    unread: Vec<(PathBuf, String)>,
}

impl<'a> Files<'a> {
    fn new(node: &'a Node) -> Result<Self, Failure> {
        let trees = TREES.iter().map(|tree| node.settings.root.join(tree));
        let trees: Vec<_> = trees.filter(|tree| tree.is_dir()).collect();
        if trees.is_empty() {
            return Err(Failure::Absent(NOT_LOADED.into()));
        }
        Ok(Self {
            node,
            trees,
            out: Collection::default(),
            read: Vec::new(),
            unread: Vec::new(),
        })
    }

    fn find(&self, path: &Path) -> Option<PathBuf> {
        self.trees
            .iter()
            .map(|tree| tree.join(path))
            .find(|path| path.exists())
    }

    /// Reads `file` of every device of `module`.
    fn devices(&mut self, module: &str, file: &str) {
        let folders = self
            .trees
            .iter()
            .flat_map(|tree| fs::read_dir(tree.join(module)));
        let devices = folders
            .flatten()
            .flatten()
            .filter(|entry| entry.path().is_dir());
        let devices: BTreeSet<_> = devices.map(|entry| entry.file_name()).collect();
        for device in devices {
            let path = Path::new(module).join(device).join(file);
            match self.find(&path) {
                Some(path) => self.file(path),
                // Only a client's stats are sure to be somewhere.
                None if module == "llite" || !self.trees[0].ends_with(TREES[0]) => {
                    self.miss(path, self.node.debugfs_remedy().into());
                }
                None => {}
            }
        }
    }

    fn file(&mut self, path: PathBuf) {
        match self.node.parse_file(&path, &mut self.out) {
            Ok(_) => self.read.push(path),
            // Its device went away just now.
            Err(_) if !path.exists() => {}
            Err(error) => self.miss(path, format!("{error:#}")),
        }
    }

    /// A file that can be read again later must not seem to have started from zero.
    fn miss(&mut self, path: PathBuf, reason: String) {
        let param = Param::at_path(&path);
        self.out.add(Block {
            partial: true,
            ..Block::new(param.subject(param.content(), self.node.host.clone()))
        });
        self.unread.push((path, reason));
    }

    fn shortfall(&self) -> Option<String> {
        let ((path, reason), others) = self.unread.split_first()?;
        let others = if others.is_empty() { "" } else { " and others" };
        Some(format!(
            "cannot read the counters in {}{others}: {reason}",
            path.display()
        ))
    }

    fn finish(self, when_absent: &str) -> Result<Found, Failure> {
        match (self.read.is_empty(), self.shortfall()) {
            (true, None) => Err(Failure::Absent(when_absent.into())),
            (true, Some(reason)) => Err(Failure::Unavailable(reason)),
            (false, shortfall) => Ok(Found {
                shortfall,
                ..self.out.into()
            }),
        }
    }
}
