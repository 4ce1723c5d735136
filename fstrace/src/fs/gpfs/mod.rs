//! All that is known of GPFS.

pub mod counters;
pub mod diagnosis;
pub mod formats;

pub mod sources;

use super::Description;
use super::tracing::{Client, ProbeTable};
use crate::model::FileSystem;

pub const GPFS: FileSystem = FileSystem::new("gpfs").unwrap();

/// Its module is closed, so its entry points are discovered.
static CLIENT: Client = Client::new(GPFS, &["gpfs"], &ProbeTable::DISCOVERED);

pub static DESCRIPTION: Description = Description {
    id: GPFS,
    aliases: &[],
    client: &CLIENT,
    formats: &formats::FORMATS,
    sources: &sources::SOURCES,
    counters: &counters::COUNTERS,
    diagnosis: &diagnosis::DIAGNOSIS,
    proof: &super::proof::ProofRules::NONE,
};
