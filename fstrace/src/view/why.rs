//! Takes a job's explanation, and gives the answer in words, for a terminal and for the page.

use std::io::{self, Write};

use serde::Serialize;

use super::paragraph::write_paragraph;
use super::table::CellValue::{Count, Duration, Share, Size};
use super::table::Columns;
use crate::analysis::{Cause, CostlyFile, Explanation, IoVerdict, Spread};
use crate::units;

/// So many fit one screen.
const CAUSES_SHOWN: usize = 3;
const FILES_SHOWN: usize = 3;
/// Among many small files, none is worth naming.
const LEAST_FILE_SHARE: f64 = 0.02;

/// The answer's sentences, which are not yet escaped.
#[derive(Serialize)]
pub struct WordedAnswer {
    pub verdict: String,
    pub causes: Vec<WordedCause>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct WordedCause {
    pub kind: &'static str,
    pub text: String,
    pub advice: String,
}

impl WordedAnswer {
    pub fn new(explanation: &Explanation) -> Self {
        let worded = |cause: &Cause| WordedCause {
            kind: cause.kind.name(),
            text: cause.text.clone(),
            advice: cause.advice.clone(),
        };
        let (shown, rest) = explanation
            .causes
            .split_at(CAUSES_SHOWN.min(explanation.causes.len()));
        let notes = [
            (!rest.is_empty()).then(|| lesser(rest)),
            (shown.is_empty() && explanation.verdict == IoVerdict::IoBound).then(|| {
                "No habit stands out, nor any server: the time goes to the work itself.".to_owned()
            }),
            explanation.ranks.as_ref().map(|it| spread(it, "rank")),
            explanation.nodes.as_ref().map(|it| spread(it, "node")),
            shared(&explanation.shared_files),
        ];
        Self {
            verdict: verdict(explanation),
            causes: shown.iter().map(worded).collect(),
            notes: notes.into_iter().flatten().collect(),
        }
    }
}

fn verdict(explanation: &Explanation) -> String {
    let workload = &explanation.workload;
    let waited = format!(
        "{} of its {}",
        units::percent(explanation.waiting_share),
        units::duration(explanation.wall_ns)
    );
    match explanation.verdict {
        IoVerdict::IoBound => {
            format!("The file system holds up {workload}: it waited for {waited}.")
        }
        IoVerdict::NotIoBound => {
            format!("The file system is not what holds up {workload}: it waited for only {waited}.")
        }
        IoVerdict::Unknown => format!(
            "Whether the file system holds up {workload} is not known: it was seen to wait for \
             {waited}, but not all of its calls were traced."
        ),
    }
}

fn lesser(causes: &[Cause]) -> String {
    let named = |it: &Cause| format!("{} ({})", it.kind.name(), units::duration(it.time_ns));
    let causes = Vec::from_iter(causes.iter().map(named));
    format!("Lesser causes: {}.", units::listed(&causes, 6))
}

fn spread(spread: &Spread, each: &str) -> String {
    let [least, median, most] =
        [spread.least_ns, spread.median_ns, spread.most_ns].map(units::duration);
    let pid = spread.pid.map(|pid| format!("pid {pid} on "));
    format!(
        "Its {} waited from {least} to {most} ({}{}), with a median of {median}.",
        units::counted(spread.count, each),
        pid.unwrap_or_default(),
        spread.host,
    )
}

fn shared(files: &[CostlyFile]) -> Option<String> {
    let named =
        |it: &CostlyFile| format!("{} ({} nodes, {} writing)", it.file, it.nodes, it.writers);
    let files = Vec::from_iter(files.iter().take(FILES_SHOWN).map(named));
    (!files.is_empty()).then(|| format!("Its nodes share {}.", units::listed(&files, FILES_SHOWN)))
}

/// Writes all but the warnings, which belong on standard error.
pub fn write(out: &mut dyn Write, explanation: &Explanation) -> io::Result<()> {
    let answer = WordedAnswer::new(explanation);
    write_paragraph(out, "", &answer.verdict)?;
    for (number, cause) in (1..).zip(&answer.causes) {
        writeln!(out)?;
        let text = format!("{}: {}", cause.kind, cause.text);
        write_paragraph(out, &format!("{number}. "), &text)?;
        write_paragraph(out, "   ", &cause.advice)?;
    }
    if !answer.notes.is_empty() {
        writeln!(out)?;
    }
    for note in &answer.notes {
        write_paragraph(out, "", note)?;
    }
    let costly = (explanation.files).partition_point(|it| it.share >= LEAST_FILE_SHARE);
    let files = &explanation.files[..costly.min(FILES_SHOWN)];
    if explanation.verdict == IoVerdict::NotIoBound || files.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    Columns::<CostlyFile>::new()
        .right("TIME", |it| Duration(it.time_ns))
        .right("SHARE", |it| Share(it.share))
        .right("BYTES", |it| Size(it.bytes))
        .right("NODES", |it| Count(it.nodes))
        .only_if(explanation.nodes.is_some())
        .left("COSTLIEST FILES", |it| it.file.clone())
        .write(out, files)
}
