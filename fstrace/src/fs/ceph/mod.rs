//! All that is known of CephFS.

pub mod counters;
pub mod diagnosis;
pub mod formats;
mod proof;
pub mod requests;
pub mod sources;
pub mod tracing;

use super::Description;
use crate::model::FileSystem;

pub const CEPH: FileSystem = FileSystem::new("ceph").unwrap();

pub static DESCRIPTION: Description = Description {
    id: CEPH,
    aliases: &["cephfs"],
    client: &tracing::CLIENT,
    formats: &formats::FORMATS,
    sources: &sources::SOURCES,
    counters: &counters::COUNTERS,
    diagnosis: &diagnosis::DIAGNOSIS,
    proof: &proof::PROOF,
};
