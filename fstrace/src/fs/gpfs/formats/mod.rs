//! Recognises GPFS's formats.

mod mmperfmon;

use crate::stats::parse::{Formats, LineFormat, NearMiss, NearMissEnd, scan};

pub static FORMATS: Formats = Formats {
    summary: "GPFS: `mmperfmon query` output",
    lines: &[LineFormat {
        begins: |line, _| line == b"Legend:",
        parser: |_| Box::<mmperfmon::MmperfmonParser>::default(),
    }],
    near_misses: &[
        NearMiss {
            begins: |line| scan::starts_with_any(line, &["mmpmon node ", "_fs_io_s_ ", "_io_s_ "]),
            end: NearMissEnd::NextFormat,
            advice: "it is mmpmon's output; save that of `mmperfmon query`",
        },
        NearMiss {
            begins: |line| line.starts_with(b"Row,Timestamp"),
            end: NearMissEnd::NextFormat,
            advice: "it is mmperfmon's CSV; repeat the query without --csv",
        },
    ],
    ..Formats::NONE
};
