//! One folder for each file system, and the one list of them.
//!
//! Nothing outside this folder branches on which file system it has. The layers below are handed
//! a part of each [`Description`], and those above ask for one.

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

use crate::model::FileSystem;
use crate::units;

/// In the order in which help and `doctor` list them.
pub static ALL: &[&Description] = &[
    &lustre::DESCRIPTION,
    &ceph::DESCRIPTION,
    &gluster::DESCRIPTION,
    &nfs::DESCRIPTION,
    &gpfs::DESCRIPTION,
];

pub struct Description {
    /// Its name in `--fs` and in captures.
    pub id: FileSystem,
    /// Its name in a sentence.
    pub title: &'static str,
    /// Other names that `--fs` takes.
    pub aliases: &'static [&'static str],
    /// How to find and probe its client. `None` if it is not traced.
    pub client: Option<&'static tracing::Client>,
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

/// The file systems whose clients are traced.
pub fn traced() -> impl Iterator<Item = &'static Description> + Clone {
    ALL.iter().copied().filter(|known| known.client.is_some())
}

/// The traced file systems in a sentence, as `Lustre, CephFS or GlusterFS`.
pub fn traced_titles(conjunction: &str) -> String {
    let titles = Vec::from_iter(traced().map(|known| known.title));
    units::joined(&titles, conjunction)
}
