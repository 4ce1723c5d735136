//! Takes the user's choice of sources, and gives the list of those to read.

use std::{collections::BTreeMap, ffi::OsString, path::Path, path::PathBuf, time::Duration};

use super::{SourceKind, SourceName};
use crate::model::Text;
use crate::stats::ParseSettings;

/// A tool may take as long as the time between readings, and at least this long.
const LEAST_READ_LIMIT: Duration = Duration::from_secs(20);

/// The sources of a live command.
#[derive(Clone)]
pub struct SourceSettings {
    /// Every kind of source that there is to choose from.
    pub kinds: Vec<&'static SourceKind>,
    /// The sources that `--source` names, which are read beside the default ones.
    pub named: Vec<SourceName>,
    pub excluded: Vec<SourceName>,
    /// The time between readings of the costly sources.
    pub interval: Duration,
    /// Where `proc` and `sys` are.
    pub root: PathBuf,
    /// By program, the arguments that go before a source's own.
    pub program_options: BTreeMap<&'static str, Vec<OsString>>,
    pub parse: ParseSettings,
}

#[derive(Clone)]
pub(super) struct SelectedSource {
    pub kind: &'static SourceKind,
    /// Empty where the kind takes none.
    pub argument: String,
    /// The user named this source with `--source`.
    pub is_named: bool,
}

impl SelectedSource {
    /// The name with its argument, as `--source` takes it.
    pub fn name(&self) -> Text {
        match self.argument.as_str() {
            "" => self.kind.name.into(),
            argument => format!("{}:{argument}", self.kind.name).into(),
        }
    }
}

impl SourceSettings {
    /// The default sources that are not left out, and then those that were named.
    pub(super) fn selected(&self) -> Vec<SelectedSource> {
        let source = |kind, argument: &str| SelectedSource {
            kind,
            argument: argument.into(),
            is_named: self.named.iter().any(|name| name.covers(kind)),
        };
        let defaults = (self.kinds.iter().filter(|kind| kind.is_default))
            .filter(|kind| !self.excluded.iter().any(|name| name.covers(kind)));
        let mut sources: Vec<_> = defaults.map(|kind| source(kind, "")).collect();
        for name in &self.named {
            for kind in self.kinds.iter().filter(|kind| name.covers(kind)) {
                let named = source(kind, &name.argument);
                if sources.iter().all(|known| known.name() != named.name()) {
                    sources.push(named);
                }
            }
        }
        sources
    }

    pub(super) fn read_limit(&self) -> Duration {
        self.interval.max(LEAST_READ_LIMIT)
    }

    /// Whether the files are this node's own, and not a copied tree.
    pub(super) fn is_this_node(&self) -> bool {
        self.root == Path::new("/")
    }
}
