//! A report as one page that needs no network. `fstrace/page/` holds its script and style, and
//! `data.d.ts` there describes what this module hands them.

mod assets;
mod charts;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use jiff::tz::TimeZone;
use serde::Serialize;

use super::{gaps, label};
use crate::analysis::{By, JobKey, Overview, Query, Report};
use crate::escape::safe;
use crate::units;

/// The jobs that a page can be narrowed to, the ones that waited longest.
const MOST_JOBS: usize = 1000;

#[derive(Serialize)]
struct Page {
    title: String,
    facts: Vec<[String; 2]>,
    /// Why there are no calls.
    nothing: Option<String>,
    findings: Vec<Finding>,
    /// What limits the figures.
    caveats: Vec<String>,
    zone: charts::Zone,
    jobs: Vec<String>,
    timeline: charts::Timeline,
    native: Vec<charts::Place>,
    tables: Vec<tables::Table>,
}

#[derive(Serialize)]
struct Finding {
    kind: String,
    text: String,
    jobs: Vec<usize>,
}

/// Numbers the jobs, so that the page need not compare users' text.
struct Jobs {
    numbers: BTreeMap<JobKey, usize>,
    names: Vec<String>,
}

impl Jobs {
    fn new(report: &Report, overview: &Overview) -> Self {
        let ended = overview.lines(&[By::Job], report).into_iter();
        let ended = ended.map(|line| (line.key.job.flatten(), line.key.unattributed));
        let blocked = report
            .in_flight
            .iter()
            .map(|it| (it.caller.job.clone(), it.caller.unattributed));
        let mut jobs = Self {
            numbers: BTreeMap::new(),
            names: Vec::new(),
        };
        for key in ended.take(MOST_JOBS).chain(blocked.take(MOST_JOBS)) {
            jobs.numbers.entry(key).or_insert_with_key(|(job, why)| {
                jobs.names.push(text(&label::job(job.as_ref(), *why)));
                jobs.names.len() - 1
            });
        }
        jobs
    }

    fn number(&self, job: &JobKey) -> Option<usize> {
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
    let jobs = Jobs::new(report, &overview);
    let mut caveats = caveats(report);
    let hosts: BTreeSet<_> = report.captures.iter().map(|it| it.host.as_str()).collect();
    let finding = |finding: &crate::analysis::Finding| Finding {
        kind: finding.kind.name().replace('_', " "),
        text: text(&finding.text),
        jobs: (finding.jobs.iter().take(5))
            .filter_map(|job| jobs.number(&(Some(job.clone()), None)))
            .collect(),
    };
    let native = charts::native(std::mem::take(&mut overview.curves), &mut caveats);
    let first_reading = native.iter().filter_map(charts::Place::start_ns).min();
    let page = Page {
        title: match hosts.is_empty() {
            true => "The file systems' own counters".to_owned(),
            false => text(&units::listed(&Vec::from_iter(hosts), 3)),
        },
        facts: facts(report, query, zone),
        nothing: nothing(report, query),
        findings: report.findings.iter().map(finding).collect(),
        caveats,
        zone: charts::Zone::new(zone, report.start_ns.or(first_reading).unwrap_or(0)),
        timeline: charts::Timeline::new(&overview.timeline, &jobs),
        native,
        tables: tables::all(report, &overview, &jobs, query, zone),
        jobs: jobs.names,
    };
    assets::write_page(out, &serde_json::to_string(&page)?)
}

fn text(text: &str) -> String {
    safe(text).into_owned()
}

fn distinct(items: impl IntoIterator<Item = String>) -> String {
    let items: BTreeSet<_> = items.into_iter().filter(|item| !item.is_empty()).collect();
    text(&units::listed(&Vec::from_iter(items), 8))
}

fn facts(report: &Report, query: &Query, zone: &TimeZone) -> Vec<[String; 2]> {
    let captures = || report.captures.iter();
    let time = report.start_ns.map(|start_ns| {
        let start = units::time(start_ns, zone, "%Y-%m-%d %H:%M:%S %Z");
        format!("{} from {start}", units::duration(report.duration_ns))
    });
    let mounts = captures().flat_map(|it| &it.mounts).map(|mount| {
        let name = mount.path.as_ref().or(mount.source.as_ref());
        format!(
            "{} ({})",
            name.map_or("a hidden mount", |name| name),
            mount.fs
        )
    });
    let traced = captures()
        .flat_map(|it| &it.traced)
        .map(|it| format!("{} {}", it.fs, it.layer));
    let traced = distinct(traced);
    let lost =
        (!traced.is_empty() || report.lost.total() > 0).then(|| text(&gaps::lost_line(report)));
    let sources = report
        .native
        .stats
        .iter()
        .map(|row| &row.source)
        .collect::<BTreeSet<_>>();
    let facts = [
        ("Time", label::text(time)),
        ("Mounts", distinct(mounts)),
        ("Traced", traced),
        (
            "Counters",
            distinct(sources.into_iter().map(ToString::to_string)),
        ),
        (
            "Kernel",
            distinct(captures().map(|it| it.kernel.to_string())),
        ),
        (
            "Recorded only",
            distinct(captures().map(|it| it.filters.join(" "))),
        ),
        ("Showing only", text(&query.filter.flags().join(" "))),
        ("Lost", label::text(lost)),
        ("fstrace", env!("CARGO_PKG_VERSION").to_owned()),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    known
        .map(|(name, value)| [name.to_owned(), value])
        .collect()
}

fn nothing(report: &Report, query: &Query) -> Option<String> {
    if report.captures.is_empty() {
        return report
            .native
            .stats
            .is_empty()
            .then(|| "Nothing was counted.".to_owned());
    }
    let matching = if query.filter.flags().is_empty() {
        ""
    } else {
        " that matches the filters"
    };
    let why = match report.captures.iter().all(|it| it.traced.is_empty()) {
        true => " No probe was attached; `fstrace doctor` on the node tells why.",
        false => "",
    };
    (report.rows.is_empty())
        .then(|| format!("Nothing was seen: no traced call{matching} ended in this time.{why}"))
}

fn caveats(report: &Report) -> Vec<String> {
    let reasons: BTreeSet<_> = report.not_traced.iter().map(|gap| &gap.reason).collect();
    let reasons = reasons
        .into_iter()
        .map(|reason| format!("not traced because: {reason}"));
    let all = gaps::warnings([], &report.lost, &report.not_traced)
        .into_iter()
        .chain(reasons)
        .chain(gaps::other_layers(report));
    all.chain(report.warnings.iter().cloned())
        .map(|it| text(&it))
        .collect()
}
