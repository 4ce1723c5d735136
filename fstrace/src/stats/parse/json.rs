//! Finds the JSON documents in a text, and tells whose they are.

use memchr::memmem;
use serde_json::{Deserializer, Value, error::Category};

use super::{Context, ceph, gluster, own, scan};

/// So many damaged lines are left out before the document is given up.
const MOST_REPAIRS: usize = 8;

/// Where a document begins in `line`. A prompt or a log line may begin with a bracket too.
pub fn start_in(line: &[u8]) -> Option<usize> {
    let begins = match line.trim_ascii_start() {
        [b'{', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'"' | b'}', ..]),
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'{' | b'[' | b']', ..]),
        _ => false,
    };
    (begins.then_some(0)).or_else(|| memmem::find(line, b"{\"version\""))
}

pub fn parse(text: &mut [u8], first_line: u64, cx: &mut Context) {
    if gluster::json::is(text) {
        return gluster::json::parse(text, first_line, cx);
    }
    let (mut start, mut line, mut repairs) = (0, first_line, 0);
    let mut first_fault = None;
    while let Some(skipped) = next_start(&text[start..]) {
        line += newlines(&text[start..start + skipped]);
        start += skipped;
        match document(&text[start..], cx) {
            Ok(length) => {
                first_fault = None;
                line += newlines(&text[start..start + length]);
                start += length;
            }
            Err(error) => {
                let at = line + (error.line() as u64).saturating_sub(1);
                let cause = error.to_string();
                let cause = cause.split(" at line ").next().unwrap_or_default();
                let is_deep = cause.starts_with("recursion");
                // Later faults may be only the result of leaving a line out.
                let first = first_fault.get_or_insert_with(|| (at, cause.to_owned()));
                let is_one_line =
                    error.line() == 1 && next_start(after_line(&text[start..])).is_none();
                if error.classify() != Category::Syntax
                    || is_deep
                    || is_one_line
                    || repairs == MOST_REPAIRS
                {
                    let (at, cause) = if is_deep {
                        (at, "nested past the limit of 128")
                    } else {
                        (first.0, first.1.as_str())
                    };
                    return cx.give_up(at, format_args!("the JSON cannot be read: {cause}"));
                }
                cx.warn_of_line(at, format_args!("{cause}; the line is left out"));
                repairs += 1;
                let mut lines = text[start..].split_mut(|byte| *byte == b'\n');
                if let Some(damaged) = lines.nth(error.line().saturating_sub(1)) {
                    damaged.fill(b' ');
                }
            }
        }
    }
}

fn after_line(text: &[u8]) -> &[u8] {
    memchr::memchr(b'\n', text).map_or(b"", |end| &text[end + 1..])
}

fn newlines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

fn next_start(text: &[u8]) -> Option<usize> {
    let mut offset = 0;
    text.split_inclusive(|byte| *byte == b'\n')
        .find_map(|line| {
            let start = start_in(line).map(|start| offset + start);
            offset += line.len();
            start
        })
}

/// Reads the document at the start of `text`, and gives its length.
fn document(text: &[u8], cx: &mut Context) -> serde_json::Result<usize> {
    let head = &text[..text.len().min(32)];
    if scan::contains(head, "\"rows\"") {
        // These can be large, so they are read without a tree of values if they can be.
        let mut documents = Deserializer::from_slice(text).into_iter();
        if let Some(Ok(rows)) = documents.next() {
            own::parse(rows, cx);
            return Ok(documents.byte_offset());
        }
    }
    let mut documents = Deserializer::from_slice(text).into_iter::<Value>();
    let document = documents.next().transpose()?.unwrap_or_default();
    if ceph::perf_stats::is(&document) {
        ceph::perf_stats::parse(&document, cx);
    } else if ceph::perf_dump::is(&document) {
        ceph::perf_dump::parse(&document, cx);
    } else if let Some(reason) = why_no_counters(&document) {
        cx.explain_emptiness(reason);
    } else if let Ok(rows) = serde_json::from_value(document) {
        own::parse(rows, cx);
    }
    Ok(documents.byte_offset().max(1))
}

fn why_no_counters(document: &Value) -> Option<&'static str> {
    if document[0]["entity"].is_object() {
        Some("an MDS's list of sessions holds no latencies; save `ceph fs perf stats`")
    } else if document["ops"].is_array() {
        Some("an MDS's list of operations holds no counters; save its `perf dump`")
    } else if document["header"].is_object() || document["records"].is_array() {
        Some("it is a capture, which `fstrace report` reads")
    } else {
        None
    }
}
