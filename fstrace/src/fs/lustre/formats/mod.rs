//! Recognises Lustre's stats files, bare or as `lctl get_param` prints any number of them.

mod figures;
mod job_stats;
mod param;
mod parser;
mod values;

use std::path::Path;

use self::{parser::ParamParser, values::LNET_COUNTERS};
use crate::counters::Block;
use crate::stats::parse::{Formats, LineFormat, NearMiss, NearMissEnd, ParseContext, scan};

pub use param::{Content, Param};

pub static FORMATS: Formats = Formats {
    summary: "Lustre: stats, md_stats and job_stats files, LNet's stats, and `lctl get_param` output",
    lines: &[LineFormat {
        begins,
        parser: |cx| Box::new(ParamParser::new(cx)),
    }],
    near_misses: &NEAR_MISSES,
    counter_marks: &["{ samples:", " samples ["],
    is_kernel_file: |path| Param::at_path(path).is_lustres(),
    read_empty_file: add_empty_file,
    ..Formats::NONE
};

static NEAR_MISSES: [NearMiss; 3] = [
    NearMiss {
        begins: |line| {
            matches!(
                line,
                b"net:" | b"peer:" | b"route:" | b"routing:" | b"global:"
            ) || scan::starts_with_any(line, &["- net type:", "- nid:", "- primary nid:"])
        },
        end: NearMissEnd::Unindented,
        advice: "it is lnetctl's list of networks, peers or settings; save `lnetctl stats show`",
    },
    NearMiss {
        begins: |line| line == b"top_jobs:",
        end: NearMissEnd::NextFormat,
        advice: "it is lljobstat's summary; save `lctl get_param '*.*.job_stats'` instead",
    },
    NearMiss {
        begins: Param::is_bare_name_of_counters,
        end: NearMissEnd::NextFormat,
        advice: ONLY_NAMES,
    },
];

const ONLY_NAMES: &str =
    "it lists Lustre's parameters without their values; run `lctl get_param` without -N";

fn begins(line: &[u8], path: &Path) -> bool {
    match Param::in_line(line) {
        Some((param, value)) if param.file == "version" => is_version(value),
        Some((param, _)) => param.is_lustres(),
        None => {
            content_of(line).is_some()
                || yaml_param(line).is_some()
                || match Param::at_path(path) {
                    param if param.file == "version" => is_version(line),
                    param => !line.is_empty() && is_bare_value(param.content()),
                }
        }
    }
}

/// A line of `lctl get_param -y` that cannot be taken for a host's name and its text.
fn yaml_param(line: &[u8]) -> Option<(Param, &[u8])> {
    Param::in_yaml_line(line).filter(|(param, value)| match param.content() {
        _ if param.is_of_device() => true,
        Content::Setting => param.file != "version" || is_version(value),
        Content::Lnet => scan::wholes::<LNET_COUNTERS>(value).is_some(),
        _ => false,
    })
}

/// Whether such a file holds one value, and nothing that shows what the value is.
fn is_bare_value(content: Content) -> bool {
    matches!(content, Content::Setting | Content::CleanupInterval)
}

fn is_version(value: &[u8]) -> bool {
    value.starts_with(b"2.") || value.starts_with(b"lustre: ")
}

/// What a file holds, judging by a line at or near its top.
fn content_of(line: &[u8]) -> Option<Content> {
    let first = scan::words(line).next()?;
    if line == b"job_stats:" || line.starts_with(b"- job_id:") {
        Some(Content::JobStats)
    } else if first == b"snapshot_time:" {
        // Only the histograms, such as brw_stats, put a colon there.
        Some(Content::Other)
    } else if first == b"snapshot_time" || figures::stats_line(line).is_ok() {
        Some(Content::Stats)
    } else if first == b"current_state:" {
        Some(Content::ImportState)
    } else {
        (line == b"statistics:" || scan::wholes::<LNET_COUNTERS>(line).is_some())
            .then_some(Content::Lnet)
    }
}

/// A job_stats file without jobs may have no bytes at all, and is then known only by its path.
fn add_empty_file(cx: &mut ParseContext) {
    let param = Param::at_path(&cx.origin.path);
    if param.content() == Content::JobStats {
        cx.add(Block::new(param.subject(Content::JobStats, cx.host())));
    }
}
