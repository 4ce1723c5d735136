//! The log, which goes to standard error.

use std::io::Write;

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::escape::safe;

struct StandardError;

pub fn set(verbose: u8) {
    let levels = [LevelFilter::Warn, LevelFilter::Info];
    log::set_max_level(
        levels
            .get(usize::from(verbose))
            .copied()
            .unwrap_or(LevelFilter::Debug),
    );
    // This fails only if a logger is set already.
    let _ = log::set_logger(&StandardError);
}

impl Log for StandardError {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("fstrace")
    }

    fn log(&self, record: &Record) {
        let kind = if record.level() <= Level::Warn {
            "warning: "
        } else {
            ""
        };
        for line in record
            .args()
            .to_string()
            .lines()
            .filter(|_| self.enabled(record.metadata()))
        {
            // A terminal that has gone is no reason to lose a capture.
            let _ = super::progress::above(|| {
                writeln!(std::io::stderr(), "fstrace: {kind}{}", safe(line))
            });
        }
    }

    fn flush(&self) {}
}
