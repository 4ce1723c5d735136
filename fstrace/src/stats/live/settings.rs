//! Which sources to read.

use std::{path::PathBuf, time::Duration};

use super::SourceName;
use crate::stats::ParseSettings;

/// The sources of a live command.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Those that were named, which are read beside the default ones.
    pub named: Vec<SourceName>,
    pub excluded: Vec<SourceName>,
    /// The time between readings of the costly sources.
    pub interval: Duration,
    /// Where `proc` and `sys` are.
    pub root: PathBuf,
    pub ceph: CephAccess,
    pub parse: ParseSettings,
}

/// Who the `ceph` command acts as, and on which cluster.
#[derive(Clone, Debug, Default)]
pub struct CephAccess {
    pub id: Option<String>,
    pub cluster: Option<String>,
    pub conf: Option<PathBuf>,
    pub keyring: Option<PathBuf>,
}
