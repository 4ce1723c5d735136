//! Takes a report, and writes it as one HTML page that needs no network. `fstrace/page/` holds the
//! script and style, and `data.d.ts` there describes the data that they get.

mod assets;
mod charts;
mod findings;
mod tables;
mod tags;
mod timeline;

use std::collections::BTreeSet;
use std::io::{self, Write};

use jiff::tz::TimeZone;
use serde::Serialize;

use self::findings::{PageAnswer, PageFinding};
use super::{facts, gaps, label};
use crate::analysis::{Overview, Query, Report};
use crate::escape::safe;
use crate::units;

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
    timeline: String,
    native: Vec<charts::ChartGroup>,
    tables: Vec<tables::PageTable>,
}

pub fn write(
    out: &mut dyn Write,
    report: &Report,
    mut overview: Overview,
    query: &Query,
    zone: &TimeZone,
) -> io::Result<()> {
    let mut caveats = caveats(report);
    let native = charts::native(std::mem::take(&mut overview.curves), &mut caveats);
    let first_reading = native.iter().filter_map(charts::ChartGroup::start_ns).min();
    let page = PageData {
        title: match report.captures.is_empty() {
            true => "The file systems' own counters".to_owned(),
            false => text(&units::listed(&report.hosts(), 3)),
        },
        facts: page_facts(report, query, zone),
        nothing: nothing(report, query),
        answers: report
            .explanations
            .iter()
            .take(MOST_ANSWERS)
            .map(PageAnswer::new)
            .collect(),
        findings: report.findings.iter().map(PageFinding::new).collect(),
        timeline: timeline::packed(&overview, report, &mut caveats)?,
        caveats,
        zone: charts::PageZone::new(zone, report.start_ns.or(first_reading).unwrap_or(0)),
        native,
        tables: tables::all(report, &overview, query, zone),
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
