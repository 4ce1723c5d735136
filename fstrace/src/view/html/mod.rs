//! Takes a report, and writes it as one HTML page that needs no network. `fstrace/page/` holds the
//! script and style, and `data.d.ts` there describes the data that they get.

mod assets;
mod charts;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use jiff::tz::TimeZone;
use serde::Serialize;

use super::why::WordedAnswer;
use super::{facts, gaps, label};
use crate::analysis::{By, Explanation, Finding, Overview, Query, Report, TimelineJob};
use crate::escape::safe;
use crate::model::Unattributed;
use crate::units;

/// The most jobs that a page can be narrowed to. Those that waited longest are kept.
const MOST_JOBS: usize = 1000;
const MOST_ANSWERS: usize = 100;

#[derive(Serialize)]
struct PageData {
    title: String,
    facts: Vec<(&'static str, String)>,
    /// Why there are no calls.
    nothing: Option<String>,
    answers: Vec<PageAnswer>,
    findings: Vec<PageFinding>,
    /// What limits the figures.
    caveats: Vec<String>,
    zone: charts::PageZone,
    jobs: Vec<String>,
    timeline: charts::PageTimeline,
    native: Vec<charts::ChartGroup>,
    tables: Vec<tables::PageTable>,
}

#[derive(Serialize)]
struct PageAnswer {
    job: Option<usize>,
    #[serde(flatten)]
    answer: WordedAnswer,
}

impl PageAnswer {
    fn new(explanation: &Explanation, jobs: &JobNumbers) -> Self {
        let mut answer = WordedAnswer::new(explanation);
        let of_causes = (answer.causes.iter_mut()).flat_map(|it| [&mut it.text, &mut it.advice]);
        for sentence in of_causes
            .chain(&mut answer.notes)
            .chain([&mut answer.verdict])
        {
            *sentence = text(sentence);
        }
        let why_none = explanation.job.is_none().then_some(Unattributed::NoJob);
        let job = jobs.number(&(explanation.job.clone(), why_none));
        Self { job, answer }
    }
}

#[derive(Serialize)]
struct PageFinding {
    kind: String,
    text: String,
    jobs: Vec<usize>,
}

/// Numbers the jobs, so that the page need not compare users' text.
#[derive(Default)]
struct JobNumbers {
    numbers: BTreeMap<TimelineJob, usize>,
    names: Vec<String>,
}

impl JobNumbers {
    fn new(report: &Report, overview: &Overview) -> Self {
        let ended = overview.lines(&[By::Job], report).into_iter();
        let ended = ended.map(|line| (line.key.job.flatten(), line.key.unattributed));
        let callers = report.in_flight.iter().map(|it| &it.caller);
        let blocked = callers.map(|it| (it.job.clone(), it.unattributed));
        let mut jobs = Self::default();
        for key in ended.take(MOST_JOBS).chain(blocked.take(MOST_JOBS)) {
            jobs.numbers.entry(key).or_insert_with_key(|(job, why)| {
                jobs.names.push(text(&label::job(job.as_ref(), *why)));
                jobs.names.len() - 1
            });
        }
        jobs
    }

    fn number(&self, job: &TimelineJob) -> Option<usize> {
        self.numbers.get(job).copied()
    }
}

pub fn write(
    out: &mut dyn Write,
    report: &Report,
    mut overview: Overview,
    query: &Query,
    zone: &TimeZone,
) -> io::Result<()> {
    let jobs = JobNumbers::new(report, &overview);
    let mut caveats = caveats(report);
    let finding = |finding: &Finding| PageFinding {
        kind: finding.kind.name().replace('_', " "),
        text: text(&finding.text),
        jobs: (finding.jobs.iter().take(5))
            .filter_map(|job| jobs.number(&(Some(job.clone()), None)))
            .collect(),
    };
    let native = charts::native(std::mem::take(&mut overview.curves), &mut caveats);
    let first_reading = native.iter().filter_map(charts::ChartGroup::start_ns).min();
    let answered = report.explanations.iter().take(MOST_ANSWERS);
    let page = PageData {
        title: match report.captures.is_empty() {
            true => "The file systems' own counters".to_owned(),
            false => text(&units::listed(&report.hosts(), 3)),
        },
        facts: page_facts(report, query, zone),
        nothing: nothing(report, query),
        answers: Vec::from_iter(answered.map(|it| PageAnswer::new(it, &jobs))),
        findings: report.findings.iter().map(finding).collect(),
        caveats,
        zone: charts::PageZone::new(zone, report.start_ns.or(first_reading).unwrap_or(0)),
        timeline: charts::PageTimeline::new(&overview.timeline, &jobs),
        native,
        tables: tables::all(report, &overview, &jobs, query, zone),
        jobs: jobs.names,
    };
    assets::write_page(out, &serde_json::to_string(&page)?)
}

fn text(text: &str) -> String {
    safe(text).into_owned()
}

fn page_facts(report: &Report, query: &Query, zone: &TimeZone) -> Vec<(&'static str, String)> {
    let time = (report.start_ns).map(|start_ns| facts::period(start_ns, report.duration_ns, zone));
    let sources: BTreeSet<_> = report.native.stats.iter().map(|row| &row.source).collect();
    let kernels = report.captures.iter().map(|it| it.kernel.to_string());
    let facts = [
        ("Time", label::text(time)),
        ("Mounts", facts::mounts(report)),
        ("Traced", facts::distinct(facts::traced_layers(report), 8)),
        ("Counters", units::listed(&Vec::from_iter(sources), 8)),
        ("Kernel", facts::distinct(kernels, 8)),
        ("With the history", facts::history(report).to_owned()),
        ("Recorded only", facts::recorded_only(report)),
        ("Showing only", query.filter.flags().join(" ")),
        ("Lost", gaps::lost(report)),
        ("fstrace", env!("CARGO_PKG_VERSION").to_owned()),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    known.map(|(name, value)| (name, text(&value))).collect()
}

fn nothing(report: &Report, query: &Query) -> Option<String> {
    if report.captures.is_empty() {
        return (report.native.stats.is_empty()).then(|| "Nothing was counted.".to_owned());
    }
    report.rows.is_empty().then(|| match report.is_traced() {
        true => facts::nothing_seen(query),
        false => format!("{} {}", facts::nothing_seen(query), facts::NO_PROBE),
    })
}

fn caveats(report: &Report) -> Vec<String> {
    let mut caveats = gaps::with_reasons(report, "not traced because");
    let others = units::listed(&gaps::other_layer_names(report), 8);
    if !others.is_empty() {
        let advice = "`fstrace doctor` on the node tells why";
        caveats.push(format!("not traced in other layers: {others}; {advice}"));
    }
    let all = caveats.iter().chain(&report.warnings);
    all.map(|it| text(it)).collect()
}
