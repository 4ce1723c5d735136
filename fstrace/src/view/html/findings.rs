//! Takes a report's findings and explanations, and gives them for the page, each finding with the
//! selection that shows its figures.

use serde::Serialize;

use super::charts::ChartGroup;
use super::tags::{Tags, named};
use super::text;
use crate::analysis::{Explanation, Finding, FindingKind};
use crate::model::{Layer, Span, Unattributed};
use crate::view::label;
use crate::view::why::WordedAnswer;

#[derive(Serialize)]
pub struct PageAnswer {
    job: String,
    #[serde(flatten)]
    answer: WordedAnswer,
}

impl PageAnswer {
    pub fn new(explanation: &Explanation) -> Self {
        let mut answer = WordedAnswer::new(explanation);
        let of_causes = (answer.causes.iter_mut()).flat_map(|it| [&mut it.text, &mut it.advice]);
        for sentence in of_causes
            .chain(&mut answer.notes)
            .chain([&mut answer.verdict])
        {
            *sentence = text(sentence);
        }
        let job = text(&label::job(
            explanation.job.as_ref(),
            Some(Unattributed::NoJob),
        ));
        Self { job, answer }
    }
}

#[derive(Serialize)]
pub struct PageFinding {
    kind: String,
    text: String,
    jobs: Vec<String>,
    evidence: Tags,
    section: &'static str,
    course: Option<ChartGroup>,
}

impl PageFinding {
    pub fn new(finding: &Finding) -> Self {
        let (section, evidence) = evidence(finding);
        let slowdown = finding.slowdown.as_deref();
        let culprit = slowdown.and_then(|it| it.culprit.as_ref());
        Self {
            kind: finding.kind.name().replace('_', " "),
            text: text(&finding.text),
            jobs: finding
                .jobs
                .iter()
                .chain(culprit)
                .map(|job| text(job))
                .collect(),
            evidence,
            section,
            course: slowdown.map(|it| ChartGroup::of_slowdown(it, &finding.costs[0].workload)),
        }
    }
}

/// The section that has a finding's figures, and the selection under which it has them.
fn evidence(finding: &Finding) -> (&'static str, Tags) {
    use FindingKind as Kind;
    let op = finding.op.as_ref().map(|op| text(op.as_str()));
    let only_job = finding.jobs.first().filter(|_| finding.jobs.len() == 1);
    let of_job = Tags {
        job: named(only_job),
        ..Tags::default()
    };
    let of_server = Tags {
        server: named(finding.target.as_ref()),
        ..Tags::default()
    };
    if let Some(slowdown) = &finding.slowdown {
        let span = Span {
            start_ns: slowdown.start_ns,
            end_ns: slowdown.end_ns,
        };
        return ("jobs", of_server.during(span));
    }
    match finding.kind {
        Kind::Stuck => ("calls", Tags::default()),
        // Only the native counters have it, if no request was traced.
        Kind::SlowTarget | Kind::NoisyJob if op.is_none() && finding.target.is_some() => {
            ("native", Tags::default())
        }
        Kind::SlowTarget => ("servers", Tags { op, ..of_server }),
        Kind::SlowHost => ("nodes", Tags { op, ..of_job }),
        Kind::ClientSide => ("native", of_job),
        Kind::LockContention => (
            "operations",
            Tags {
                layer: Some(Layer::Wait),
                ..of_job
            },
        ),
        Kind::OneRank => ("processes", of_job),
        _ if finding.file.is_some() || finding.dir.is_some() => ("files", of_job),
        _ => ("operations", of_job),
    }
}
