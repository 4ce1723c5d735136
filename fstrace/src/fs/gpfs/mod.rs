//! All that is known of GPFS.

pub mod counters;
pub mod diagnosis;
pub mod formats;

pub mod sources;

use super::Description;
use crate::model::FileSystem;

pub const GPFS: FileSystem = FileSystem::new("gpfs").unwrap();

pub static DESCRIPTION: Description = Description {
    id: GPFS,
    title: "GPFS",
    aliases: &[],
    client: None,
    formats: &formats::FORMATS,
    sources: &sources::SOURCES,
    counters: &counters::COUNTERS,
    diagnosis: &diagnosis::DIAGNOSIS,
    proof: &super::proof::ProofRules::NONE,
};
