//! One folder for each file system, and the one list of them.
//!
//! Nothing outside this folder branches on which file system it has. The layers below are handed
//! a part of each [`Description`], and those above ask for one.

pub mod beegfs;
pub mod ceph;
pub mod counters;
pub mod diagnosis;
pub mod formats;
pub mod fuse;
pub mod gluster;
pub mod gpfs;
pub mod lustre;
pub mod nfs;
pub mod proof;
pub mod sources;
pub mod tracing;
pub mod wekafs;

use crate::model::FileSystem;

/// In the order in which help and `doctor` list them.
pub static ALL: &[&Description] = &[
    &lustre::DESCRIPTION,
    &ceph::DESCRIPTION,
    &gluster::DESCRIPTION,
    &nfs::DESCRIPTION,
    &gpfs::DESCRIPTION,
    &beegfs::DESCRIPTION,
    &wekafs::DESCRIPTION,
];

pub struct Description {
    /// Its name in `--fs` and in captures.
    pub id: FileSystem,
    /// Other names that `--fs` takes.
    pub aliases: &'static [&'static str],
    /// How to find and probe its client.
    pub client: &'static tracing::Client,
    /// How to read the text of its own counters.
    pub formats: &'static formats::Formats,
    /// Where a running node has that text.
    pub sources: &'static sources::Sources,
    /// How those counters behave.
    pub counters: &'static counters::CounterRules,
    /// What its servers' names and its requests mean.
    pub diagnosis: &'static diagnosis::DiagnosisRules,
    /// How to tell that its probes count.
    pub proof: &'static proof::ProofRules,
}

/// `None` for a file system that only a later release knows.
pub fn describe(fs: FileSystem) -> Option<&'static Description> {
    ALL.iter().copied().find(|known| known.id == fs)
}

/// The file system that `--fs` means by `name`: one that is described, under any of its names, or
/// else a type as mountinfo shows it.
pub fn named(name: &str) -> Option<FileSystem> {
    let is_it = |known: &&&Description| {
        let names = known.aliases.iter().copied().chain([known.id.name()]);
        names.into_iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    let described = ALL.iter().find(is_it).map(|known| known.id);
    described.or_else(|| FileSystem::new(name))
}

impl Description {
    /// The description of a file system that is traced by discovery, and of which nothing else is
    /// known.
    const fn discovered(client: &'static tracing::Client) -> Self {
        Self {
            id: client.fs,
            aliases: &[],
            client,
            formats: &formats::Formats::NONE,
            sources: &sources::Sources::NONE,
            counters: &counters::CounterRules::PLAIN,
            diagnosis: &diagnosis::DiagnosisRules::DEFAULT,
            proof: &proof::ProofRules::NONE,
        }
    }
}
