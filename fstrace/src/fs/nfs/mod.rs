//! All that is known of NFS.

pub mod counters;
pub mod formats;
pub mod sources;

use super::Description;
use crate::model::FileSystem;

pub const NFS: FileSystem = FileSystem::new("nfs").unwrap();

pub static DESCRIPTION: Description = Description {
    id: NFS,
    title: "NFS",
    aliases: &["nfs4"],
    client: None,
    formats: &formats::FORMATS,
    sources: &sources::SOURCES,
    counters: &counters::COUNTERS,
    diagnosis: &super::diagnosis::DiagnosisRules::DEFAULT,
    proof: &super::proof::ProofRules::NONE,
};
