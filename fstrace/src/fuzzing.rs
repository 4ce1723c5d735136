//! The readers of files that users bring, as the fuzz targets and property tests drive them.
//!
//! Each function goes on to what is done with the result, and must not panic on any input.

use std::{io, sync::Arc};

use jiff::tz::TimeZone;

use crate::analysis::{By, CounterListing, Query, Reporter};
use crate::capture::Reader;
use crate::counters::job_table::keep_busiest;
use crate::fs::{self, gluster::formats::GlusterRelease};
use crate::model::Filter;
use crate::stats::{ParseSettings, saved};
use crate::view;

pub fn lustre(bytes: &[u8]) {
    saved(&[b"version=2.15.0\n", bytes].concat());
}

/// Ceph and Gluster have texts and documents, which the first line tells apart.
pub fn ceph(bytes: &[u8]) {
    saved(&[lead(bytes, b"item total\n"), bytes].concat());
}

pub fn gluster(bytes: &[u8]) {
    saved(&[lead(bytes, b"Brick: node:/brick\n"), bytes].concat());
}

pub fn gpfs(bytes: &[u8]) {
    saved(&[b"Legend:\n", bytes].concat());
}

pub fn mmpmon(bytes: &[u8]) {
    saved(&[b"mmpmon node 192.0.2.1 name node1 fs_io_s OK\n", bytes].concat());
}

pub fn nfs(bytes: &[u8]) {
    saved(
        &[
            b"device nas:/ mounted on /mnt with fstype nfs4 statvers=1.1\n",
            bytes,
        ]
        .concat(),
    );
}

/// A first line that holds a text to one parser, unless it is a document.
fn lead(bytes: &[u8], line: &'static [u8]) -> &'static [u8] {
    match bytes.first() {
        Some(b'{' | b'<') => b"",
        _ => line,
    }
}

/// Reads saved counters of any format, takes their change since their own first half, and shows
/// that in every way. Their length chooses the flags.
pub fn saved(bytes: &[u8]) {
    let release = GlusterRelease([None, Some(9), Some(11)][bytes.len() % 3]);
    let settings = ParseSettings {
        options: vec![Arc::new(release)],
        time_zone: Some(TimeZone::UTC),
        top: bytes.len().is_multiple_of(5).then_some(1),
        ..fs::formats::parse_settings()
    };
    let rules = settings.counter_rules;
    let Ok(mut snapshot) = saved::read_bytes("input", bytes, &settings) else {
        return;
    };
    if bytes.len().is_multiple_of(2)
        && let Ok(old) = saved::read_bytes("input", &bytes[..bytes.len() / 2], &settings)
        && snapshot.keep_change_since(old, rules).is_ok()
    {
        snapshot.blocks = keep_busiest(snapshot.blocks, 2, rules);
    }
    let (filter, out) = (Filter::default(), &mut io::sink());
    let counters = CounterListing::of(&snapshot, &filter, None);
    let shown = match bytes.len() % 7 {
        0 => view::json::write(out, &counters),
        1 => counters.write_csv(out, true),
        _ => counters.write_table(out, false, &TimeZone::UTC),
    };
    shown.expect("what was read can be shown");
}

/// Reads a capture and reports on it.
pub fn capture(bytes: &[u8]) {
    let Ok(mut reader) = Reader::new("input", io::Cursor::new(bytes.to_vec())) else {
        return;
    };
    let query = Query {
        // The input chooses, as rows by place are summed in another way.
        by: vec![[By::Job, By::File, By::Dir][bytes.len() % 3], By::Op],
        histogram: true,
        sizes: true,
        depth: Some(1),
        explains: true,
        ..Query::default()
    };
    let mut reporter = Reporter::new(query.clone());
    reporter.begin("input", reader.header());
    reader.by_ref().for_each(|record| reporter.push(record));
    reporter.end(reader.finish().totals);
    let (report, out) = (reporter.report(), &mut io::sink());
    view::summary::write(out, &report, &query, &TimeZone::UTC)
        .and_then(|()| view::json::write(out, &report))
        .and_then(|()| (report.explanations.iter()).try_for_each(|it| view::why::write(out, it)))
        .expect("what was read can be shown");
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use proptest::prelude::*;
    use proptest::sample::Index;

    use crate::model::example::repeatable_cases;

    /// A real capture with files, without the hundreds that Python read.
    fn capture() -> String {
        let packed: &[u8] = include_bytes!("../../fixtures/golden/habits.json.gz");
        let mut text = String::new();
        flate2::read::GzDecoder::new(packed)
            .read_to_string(&mut text)
            .unwrap();
        let lines = text.split_inclusive('\n');
        lines
            .filter(|line| !line.contains("site-packages"))
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..repeatable_cases() })]

        #[test]
        fn no_figure_in_a_capture_causes_a_panic(
            edits in prop::collection::vec((any::<Index>(), any::<bool>()), 1..200),
        ) {
            let text = capture();
            let mut parts = Vec::from_iter(text.split_inclusive([':', ',', '[']));
            for (at, is_huge) in edits {
                let part = at.get_mut(&mut parts);
                if part.trim_end_matches(',').parse::<u64>().is_ok() {
                    *part = if is_huge { "18446744073709551615," } else { "0," };
                }
            }
            super::capture(parts.concat().as_bytes());
        }
    }
}
