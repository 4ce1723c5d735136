//! All that is known of GlusterFS.

pub mod counters;
pub mod diagnosis;
pub mod formats;
mod proof;
pub mod requests;
pub mod sources;
pub mod tracing;

use super::Description;
use crate::model::FileSystem;

pub const GLUSTER: FileSystem = FileSystem::new("gluster").unwrap();

pub static DESCRIPTION: Description = Description {
    id: GLUSTER,
    aliases: &["glusterfs", "fuse.glusterfs"],
    client: &tracing::CLIENT,
    formats: &formats::FORMATS,
    sources: &sources::SOURCES,
    counters: &counters::COUNTERS,
    diagnosis: &diagnosis::DIAGNOSIS,
    proof: &proof::PROOF,
};
