// SHIM: the whole file.

pub use super::{ParseOutcome as Outcome, TextOrigin as Origin};
#[allow(unused_imports)]
pub use crate::fs::lustre::formats as lustre;

/// Now `ParseSettings::supported`.
#[allow(clippy::upper_case_acronyms)]
pub struct SUPPORTED;

impl std::fmt::Display for SUPPORTED {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&crate::fs::formats::parse_settings().supported())
    }
}

/// Now `ParseSettings::is_kernel_file`.
pub fn is_kernel_file(path: &std::path::Path) -> bool {
    crate::fs::formats::parse_settings().is_kernel_file(path)
}

impl Origin {
    /// Now `provenance(settings.counter_rules)`.
    pub fn giver(&self) -> crate::stats::collection::Provenance {
        self.provenance(crate::fs::counters::rules())
    }
}
