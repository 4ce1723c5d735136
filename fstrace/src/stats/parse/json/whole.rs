//! Parses a whole JSON document, leaving out damaged lines, and offers it to each file system.

use serde_json::{Value, error::Category};

use crate::stats::parse::{DocumentText, ParseContext};

/// This many damaged lines are left out before the document is given up.
const MOST_REPAIRS: usize = 8;
const CAPTURE: &str = "it is a capture, which `fstrace report` reads";

/// The reason to refuse a document by its first words, as a capture may be too large to keep.
pub fn refusal_by_head(text: &[u8]) -> Option<&'static str> {
    let mut strings = text[..text.len().min(32)].split(|byte| *byte == b'"');
    (strings.nth(1) == Some(b"fstrace") && text.ends_with(b"{")).then_some(CAPTURE)
}

pub fn parse(mut document: DocumentText, cx: &mut ParseContext) {
    let formats = &cx.settings.formats;
    if formats.iter().any(|fs| (fs.read_loose_json)(&document, cx)) {
        return;
    }
    let Some(tree) = tree(&mut document, cx) else {
        return;
    };
    let line = document.first_line;
    drop(document);
    if let Some(reason) = why_no_counters(&tree) {
        cx.refuse(line, reason);
    } else if !formats.iter().any(|fs| (fs.read_json)(&tree, line, cx)) {
        cx.remark(line, "left out: the format of this JSON is not known");
    }
}

/// Parses `document`, blanking each line that has a syntax error and trying again.
fn tree(document: &mut DocumentText, cx: &mut ParseContext) -> Option<Value> {
    let mut first_fault = None;
    for repairs in 0.. {
        let error = match serde_json::from_slice(&document.text) {
            Ok(tree) => return Some(tree),
            Err(error) => error,
        };
        let index = error.line().saturating_sub(1);
        let line = document.line_number(index as u64);
        let cause = super::without_position(&error);
        // Later faults may be only the result of leaving a line out.
        let (first_line, first_cause) = first_fault.get_or_insert_with(|| (line, cause.clone()));
        if error.classify() != Category::Syntax || index == 0 || repairs == MOST_REPAIRS {
            cx.give_up(
                *first_line,
                format_args!("the JSON cannot be read: {first_cause}"),
            );
            break;
        }
        cx.leave_out_line(line, cause);
        if let Some(damaged) = document.text.split_mut(|byte| *byte == b'\n').nth(index) {
            damaged.fill(b' ');
        }
    }
    None
}

fn why_no_counters(tree: &Value) -> Option<&'static str> {
    Some(if tree["stdout_lines"].is_array() {
        "it is a result of ansible; take the output from it with `jq -r .stdout`"
    } else if tree["header"].is_object() || tree["records"].is_array() {
        CAPTURE
    } else {
        return None;
    })
}
