//! All that is known of Lustre.

pub mod counters;
pub mod diagnosis;
pub mod formats;
mod proof;
pub mod requests;
pub mod sources;
pub mod tracing;

use super::Description;
use crate::model::FileSystem;

pub const LUSTRE: FileSystem = FileSystem::new("lustre").unwrap();

pub static DESCRIPTION: Description = Description {
    id: LUSTRE,
    aliases: &[],
    client: &tracing::CLIENT,
    formats: &formats::FORMATS,
    sources: &sources::SOURCES,
    counters: &counters::COUNTERS,
    diagnosis: &diagnosis::DIAGNOSIS,
    proof: &proof::PROOF,
};
