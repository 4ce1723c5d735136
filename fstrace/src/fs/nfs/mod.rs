//! All that is known of NFS.

mod diagnosis;
mod proof;
mod requests;
mod tracing;

use super::Description;
use crate::model::FileSystem;

pub const NFS: FileSystem = FileSystem::new("nfs").unwrap();

pub static DESCRIPTION: Description = Description {
    id: NFS,
    aliases: &["nfs4"],
    client: &tracing::CLIENT,
    formats: &super::formats::Formats::NONE,
    sources: &super::sources::Sources::NONE,
    counters: &super::counters::CounterRules::PLAIN,
    diagnosis: &diagnosis::DIAGNOSIS,
    proof: &proof::PROOF,
};
