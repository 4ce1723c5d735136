//! All that is known of NFS.

pub mod counters;
mod diagnosis;
pub mod formats;
mod proof;
mod requests;
pub mod sources;
mod tracing;

use super::Description;
use crate::model::FileSystem;

pub const NFS: FileSystem = FileSystem::new("nfs").unwrap();

pub static DESCRIPTION: Description = Description {
    id: NFS,
    aliases: &["nfs4"],
    client: &tracing::CLIENT,
    formats: &formats::FORMATS,
    sources: &sources::SOURCES,
    counters: &counters::COUNTERS,
    diagnosis: &diagnosis::DIAGNOSIS,
    proof: &proof::PROOF,
};
