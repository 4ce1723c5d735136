//! Recognises the NFS client's format, `/proc/self/mountstats`.
//!
//! `entry` reads the statistics under each mount, `figures` makes counters of their numbers, and
//! `superblocks` counts once what several mounts repeat.

pub(super) mod entry;
mod figures;
pub(super) mod superblocks;

use self::entry::{EntryReader, MountEntry};
use super::counters::MOUNTSTATS;
use crate::stats::parse::{
    Formats, LineError, LineFormat, LineParser, NearMiss, NearMissEnd, ParseContext, scan,
};

pub static FORMATS: Formats = Formats {
    summary: "NFS: a client's /proc/self/mountstats",
    lines: &[LineFormat {
        begins: |line, _| entry::is_device_line(line),
        parser: |_| Box::<MountstatsParser>::default(),
    }],
    near_misses: &[NearMiss {
        begins: is_digest,
        end: NearMissEnd::NextFormat,
        advice: "it is the output of nfsstat, nfsiostat or mountstats; save /proc/self/mountstats",
    }],
    detail_labels: &[superblocks::EXPORT, superblocks::ALSO_AT],
    ..Formats::NONE
};

fn is_digest(line: &[u8]) -> bool {
    scan::starts_with_any(line, &["Client rpc stats:", "Server rpc stats:"])
        || (line.ends_with(b":") && scan::contains(line, " mounted on /"))
}

#[derive(Default)]
struct MountstatsParser {
    entries: EntryReader,
    /// Where this line comes again, the next reading of the file begins.
    first_line: Vec<u8>,
}

impl MountstatsParser {
    fn end_reading(&mut self, cx: &mut ParseContext) {
        let entries = std::mem::take(&mut self.entries).finish();
        if entries.is_empty() {
            // A node without NFS has answered in full.
            cx.finds += 1;
            return cx.explain_emptiness("it lists no NFS mount");
        }
        for entry in entries.iter().filter(|it| it.is_cut_short) {
            cx.warn_at(entry.line, MountEntry::CUT_SHORT);
        }
        let found = superblocks::by_likeness(entries);
        for block in superblocks::blocks(found, &cx.subject(MOUNTSTATS)) {
            cx.add(block);
        }
    }
}

impl LineParser for MountstatsParser {
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        let line = line.trim_ascii_start();
        if self.first_line.is_empty() {
            self.first_line = line.into();
        } else if self.first_line == line {
            self.end_reading(cx);
        }
        self.entries.line(line, cx.line)
    }

    fn note_damage(&mut self) {
        self.entries.note_damage();
    }

    fn finish(mut self: Box<Self>, cx: &mut ParseContext) {
        self.end_reading(cx);
    }
}
