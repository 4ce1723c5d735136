//! Recognises GPFS's formats.

mod mmperfmon;
mod mmpmon;

pub use self::mmpmon::NOT_MOUNTED;
use crate::stats::parse::{Formats, LineFormat, NearMiss, NearMissEnd, scan};

pub static FORMATS: Formats = Formats {
    summary: "GPFS: `mmperfmon query` output, and mmpmon's answers to `fs_io_s`",
    lines: &[
        LineFormat {
            begins: |line, _| line == b"Legend:",
            parser: |_| Box::<mmperfmon::MmperfmonParser>::default(),
        },
        LineFormat {
            begins: |line, _| mmpmon::begins(line),
            parser: |_| Box::<mmpmon::MmpmonParser>::default(),
        },
    ],
    near_misses: &[
        NearMiss {
            begins: |line| {
                scan::starts_with_any(
                    line,
                    &[
                        "mmpmon node ",
                        "_io_s_ ",
                        "_nlist_ ",
                        "_rhist_ ",
                        "_reset_ ",
                        "_ver_ ",
                    ],
                )
            },
            end: NearMissEnd::NextFormat,
            advice: "it is mmpmon's answer to another request; save that of `echo fs_io_s | mmpmon -p`",
        },
        NearMiss {
            begins: |line| line.starts_with(b"Row,Timestamp"),
            end: NearMissEnd::NextFormat,
            advice: "it is mmperfmon's CSV; repeat the query without --csv",
        },
    ],
    counter_marks: &["inode updates:", "_iu_ "],
    ..Formats::NONE
};
