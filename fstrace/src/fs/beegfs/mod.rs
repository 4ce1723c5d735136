//! All that is known of BeeGFS: its type. Its entry points are discovered.

use super::Description;
use super::tracing::{Client, ProbeTable};
use crate::model::FileSystem;

const BEEGFS: FileSystem = FileSystem::new("beegfs").unwrap();
static CLIENT: Client = Client::new(BEEGFS, &["beegfs"], &ProbeTable::DISCOVERED);

pub static DESCRIPTION: Description = Description::discovered(&CLIENT);
