//! All that is known of WekaFS: its type. Its entry points are discovered.

use super::Description;
use super::tracing::{Client, ProbeTable};
use crate::model::FileSystem;

const WEKAFS: FileSystem = FileSystem::new("wekafs").unwrap();
static CLIENT: Client = Client::new(WEKAFS, &["wekafs"], &ProbeTable::DISCOVERED);

pub static DESCRIPTION: Description = Description::discovered(&CLIENT);
