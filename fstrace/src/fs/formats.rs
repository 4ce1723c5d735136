//! Hands every file system's formats to the reader of texts.

pub use crate::stats::parse::Formats;
use crate::stats::parse::ParseSettings;

/// Settings that know all formats, and have no option set.
pub fn parse_settings() -> ParseSettings {
    ParseSettings {
        formats: super::ALL.iter().map(|fs| fs.formats).collect(),
        counter_rules: super::counters::rules(),
        ..ParseSettings::default()
    }
}
