//! Recognises GlusterFS's formats, and finds the release that wrote them: latencies became
//! nanoseconds in release 10, though most are still labelled `us`.

mod blocks;
mod json;
mod sample_log;
mod text;
mod xml;
mod xml_tree;

use crate::stats::parse::{Formats, LineFormat, NearMiss, NearMissEnd, ParseContext, scan};

pub static FORMATS: Formats = Formats {
    summary: "Gluster: `volume profile` and `volume top` as text or XML, io-stats dumps as text or \
              JSON, .meta profiles, and the logs of gvp.sh and gvp-client.sh",
    lines: &[
        LineFormat {
            begins: |line, _| xml::begins(line),
            parser: |_| Box::<xml::XmlParser>::default(),
        },
        LineFormat {
            begins: |line, _| text::begins(line),
            parser: |_| Box::<text::ProfileParser>::default(),
        },
    ],
    near_misses: &[NearMiss {
        begins: |line| line.starts_with(b"Status of volume: "),
        end: NearMissEnd::NextFormat,
        advice: "it is `gluster volume status`; save `gluster volume profile VOLUME info`",
    }],
    read_loose_json: json::read,
    release_in: version_in,
    is_date: sample_log::is_date,
    explain_titles,
    detail_labels: &["volume"],
    ..Formats::NONE
};

/// `--gluster-version`: the major release that wrote the counters. It overrules the text.
pub struct GlusterRelease(pub Option<u32>);

fn release_option(cx: &ParseContext) -> Option<u32> {
    cx.settings.option::<GlusterRelease>()?.0
}

fn release(cx: &ParseContext) -> Option<u32> {
    release_option(cx).or(cx.release)
}

fn explain_titles(titles: &[Vec<u8>], cx: &ParseContext) -> Option<&'static str> {
    if !titles.is_empty() && titles.iter().all(|title| sample_log::is_date(title)) {
        return Some(
            "it holds only dates, as gvp-client.sh leaves when it looks for the dump anywhere but \
             in /run/gluster",
        );
    }
    (cx.release.is_some() && release_option(cx).is_none())
        .then_some("it names a release of Gluster, and holds no counters")
}

/// Reads the answer of `gluster --version`, or a mount's `.meta/version`.
fn version_in(line: &[u8]) -> Option<u32> {
    let line = line.trim_ascii();
    let prefixes: [&[u8]; 2] = [b"glusterfs ", b"\"Package Version\": \""];
    let version = prefixes
        .iter()
        .find_map(|prefix| line.strip_prefix(*prefix))?;
    let major = version.split(|byte| !byte.is_ascii_digit()).next()?;
    scan::whole(major)?.try_into().ok()
}

/// How gluster's messages begin when another command holds the volume's lock.
const LOCKED: [&str; 2] = ["Another transaction is in progress", "Locking failed on "];

/// Refuses the output of a command that failed with `message`, at `line`.
fn explain_failure(message: &str, line: u64, cx: &mut ParseContext) {
    let volume = message.strip_prefix("Profile on Volume ");
    cx.refuse(line, &match volume.and_then(|rest| rest.strip_suffix(" is not started")) {
        Some(volume) => format!(
            "profiling is off on volume {volume}; start it with `gluster volume profile {volume} start`"
        ),
        None if LOCKED.iter().any(|start| message.starts_with(start)) => format!(
            "another gluster command held the volume's lock, so ask again or less often: {message}"
        ),
        None => format!("gluster failed: {message}"),
    });
}
