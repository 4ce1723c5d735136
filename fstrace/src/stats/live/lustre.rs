//! Lustre's stats files. Releases keep them in `/proc`, `/sys` or debugfs, so all three are
//! searched; and afresh for each reading, as targets fail over and clients are mounted.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    collector::{Failure, Found, Node, Unread},
    imports::Imports,
    lustre_rpcs,
};
use crate::counters::Block;
use crate::stats::collection::Collection;
use crate::stats::parse::lustre::{Content, Param};

const TREES: [&str; 3] = ["sys/kernel/debug/lustre", "proc/fs/lustre", "sys/fs/lustre"];
const LNET_STATS: [&str; 2] = ["sys/kernel/debug/lnet/stats", "proc/sys/lnet/stats"];
const NOT_LOADED: &str = "Lustre is not loaded";

/// The settings, LNet, and each client mount.
pub fn client(node: &Node) -> Result<Found, Failure> {
    let mut reading = Files::new(node)?;
    reading.devices("llite", "stats");
    if let Some(unread) = reading.shortfall().filter(|_| reading.read.is_empty()) {
        let mut rest = Files::new(node)?;
        rest.settings();
        return Err(unread.into_failure(rest.out.into()));
    }
    reading.settings();
    reading.first_of(LNET_STATS.map(|path| node.settings.root.join(path)));
    reading.finish(NOT_LOADED)
}

/// The devices whose own `stats` were not missed at the last reading.
#[derive(Default)]
pub struct OpenDevices(BTreeSet<PathBuf>);

pub fn targets(node: &Node, open: &mut OpenDevices) -> Result<Found, Failure> {
    let mut reading = Files::new(node)?;
    let were_open = std::mem::take(&mut open.0);
    for module in ["mdc", "osc"] {
        for device in reading.devices_of(module) {
            if reading.device(&device, "stats") {
                open.0.insert(device);
                continue;
            }
            for block in reading.substitutes_for(&device) {
                // Counters that appear are taken to have just begun, unless they were unreadable.
                let is_sudden = were_open.contains(&device);
                (reading.out).add(if is_sudden { unreadable(block) } else { block });
            }
        }
    }
    reading.devices("mdt", "md_stats");
    reading.devices("obdfilter", "stats");
    reading.finish("no Lustre client or target is mounted")
}

pub fn jobs(node: &Node) -> Result<Found, Failure> {
    let mut reading = Files::new(node)?;
    reading.devices("mdt", "job_stats");
    reading.devices("obdfilter", "job_stats");
    let retention_of = |job_stats: &PathBuf| {
        let device = (reading.trees.iter()).find_map(|tree| job_stats.strip_prefix(tree).ok())?;
        let text = reading.text(&device.with_file_name("job_cleanup_interval"))?;
        // Zero keeps them for good.
        let seconds = text.trim().parse().ok().filter(|seconds| *seconds > 0)?;
        Some(Duration::from_secs(seconds))
    };
    let retention = reading.read.iter().filter_map(retention_of).min();
    let found = reading.finish("no Lustre target is mounted, and only servers keep job_stats")?;
    Ok(Found { retention, ..found })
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
    unread: Vec<(PathBuf, Unread)>,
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

    fn in_each_tree(&self, path: &Path) -> Vec<PathBuf> {
        self.trees.iter().map(|tree| tree.join(path)).collect()
    }

    /// Those in debugfs are left out, for a file that is to stand in for one there.
    fn outside_debugfs(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let trees = self.trees.iter().filter(|tree| !tree.ends_with(TREES[0]));
        trees.map(move |tree| tree.join(path))
    }

    fn text(&self, path: &Path) -> Option<String> {
        (self.outside_debugfs(path)).find_map(|path| fs::read_to_string(path).ok())
    }

    fn settings(&mut self) {
        for name in ["version", "jobid_var", "jobid_name"] {
            self.first_of(self.in_each_tree(Path::new(name)));
        }
    }

    /// Such as `osc/fs-OST0000-osc-ffff8800`.
    fn devices_of(&self, module: &str) -> BTreeSet<PathBuf> {
        let folders = self.in_each_tree(Path::new(module));
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let devices = entries.filter(|entry| entry.path().is_dir());
        devices
            .map(|entry| Path::new(module).join(entry.file_name()))
            .collect()
    }

    /// Reads `file` of every device of `module`.
    fn devices(&mut self, module: &str, file: &str) {
        for device in self.devices_of(module) {
            self.device(&device, file);
        }
    }

    /// Reads `file` of one device. False if it should be there but cannot be read.
    fn device(&mut self, device: &Path, file: &str) -> bool {
        let (path, missed) = (device.join(file), self.unread.len());
        // Only a client's stats are sure to be somewhere.
        let is_expected = device.starts_with("llite") || !self.trees[0].ends_with(TREES[0]);
        if !self.first_of(self.in_each_tree(&path)) && is_expected && self.has(device) {
            self.miss(path, Unread::because(self.node.debugfs_remedy()));
        }
        self.unread.len() == missed
    }

    fn has(&self, path: &Path) -> bool {
        self.in_each_tree(path).iter().any(|path| path.exists())
    }

    /// Reads the first of these places of one file that can be read. False if it is in none.
    fn first_of(&mut self, places: impl IntoIterator<Item = PathBuf>) -> bool {
        let mut failure = None;
        for path in places.into_iter().filter(|path| path.exists()) {
            match self.node.parse_counters(&path, &mut self.out) {
                Ok(()) => {
                    self.read.push(path);
                    return true;
                }
                // Its device went away just now.
                Err(_) if !path.exists() => return true,
                Err(unread) => _ = failure.get_or_insert((path, unread)),
            }
        }
        failure.map(|(path, why)| self.miss(path, why)).is_some()
    }

    /// What procfs has of the requests of a client's `device`, whose `stats` cannot be read.
    fn substitutes_for(&mut self, device: &Path) -> Vec<Block> {
        let mut calls = Collection::default();
        let md_stats = device.join("md_stats");
        let md_stats = (self.outside_debugfs(&md_stats))
            .find(|path| self.node.parse_counters(path, &mut calls).is_ok());
        self.read.extend(md_stats);
        let (mut blocks, warnings) = calls.finish();
        warnings.into_iter().for_each(|text| self.out.warn(text));

        let rpc_stats = device.join("rpc_stats");
        let texts = [&rpc_stats, &device.join("import")].map(|path| self.text(path));
        if texts.iter().any(Option::is_some) {
            let [histograms, import] = texts.map(Option::unwrap_or_default);
            let param = Param::at_path(&rpc_stats);
            blocks.push(Block {
                counters: [
                    lustre_rpcs::counts(&histograms),
                    lustre_rpcs::means(&import),
                ]
                .concat(),
                partial: histograms.is_empty(),
                ..Block::new(param.subject(Content::Stats, self.node.host.clone()))
            });
            self.read.push(rpc_stats);
        }
        blocks
    }

    fn miss(&mut self, path: PathBuf, why: Unread) {
        let param = Param::at_path(&path);
        let subject = param.subject(param.content(), self.node.host.clone());
        self.out.add(unreadable(Block::new(subject)));
        self.unread.push((path, why));
    }

    fn shortfall(&self) -> Option<Unread> {
        // Lockdown is told of once for all sources, and must not hide another cause.
        let (path, why) = self.unread.iter().min_by_key(|(_, why)| why.is_lockdown)?;
        let others = if self.unread.len() > 1 {
            " and others"
        } else {
            ""
        };
        let path = path.display();
        Some(Unread {
            reason: format!("cannot read the counters in {path}{others}: {}", why.reason),
            ..*why
        })
    }

    fn finish(self, when_absent: &str) -> Result<Found, Failure> {
        match (self.read.is_empty(), self.shortfall()) {
            (true, None) => Err(Failure::Absent(when_absent.into())),
            (true, Some(unread)) => Err(unread.into_failure(Found::default())),
            (false, shortfall) => Ok(Found {
                shortfall,
                ..self.out.into()
            }),
        }
    }
}

/// A file that can be read again later must not seem to have started from zero.
fn unreadable(block: Block) -> Block {
    Block {
        partial: true,
        ..Block::new(block.subject)
    }
}
