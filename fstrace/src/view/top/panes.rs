//! What each pane holds.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::history::Entry;
use super::sheet::Sheet;
use super::{Pane, Top, ceph};
use crate::analysis::{
    Activity, By, Figures, JobLoad, Key, Query, Report, activity, alike, job_loads,
};
use crate::counters::{Block, source};
use crate::escape::safe;
use crate::model::{Choice, Layer};
use crate::view::grid::Grid;
use crate::view::table::{Column, grid};
use crate::view::{calls, counters, gaps, label, rows};
use crate::{stats, units};

/// The keys that Enter leads through. Below the last comes the histogram.
const JOB_LEVELS: [By; 3] = [By::Job, By::Pid, By::Op];
const SERVER_LEVELS: [By; 3] = [By::Target, By::Job, By::Op];
const SLOW_INTERVALS: usize = 60;
const SLOW_LISTED: usize = 500;
const BAR_WIDTH: u128 = 44;

pub fn sheet(top: &Top) -> Sheet {
    match (top.pane(), top.entry()) {
        (Pane::Findings, _) => findings(top),
        (_, None) if top.has_ended => Sheet {
            if_empty: "Nothing was seen: the capture holds no whole interval in this time.".into(),
            ..Sheet::default()
        },
        (_, None) => Sheet {
            if_empty: "Waiting for the first interval.".into(),
            ..Sheet::default()
        },
        (Pane::Jobs, Some(entry)) => drilled(
            top,
            "Jobs",
            &JOB_LEVELS,
            top.history.query.clone(),
            nothing_seen(entry),
        ),
        (Pane::Servers, Some(_)) => {
            let mut query = top.history.query.clone();
            query.filter.layers = Choice::Named(vec![Layer::Rpc]);
            let if_empty =
                "No request to a server was seen. Gluster's are traced only with --layer all.";
            drilled(top, "Servers", &SERVER_LEVELS, query, if_empty.into())
        }
        (Pane::Blocked, Some(entry)) => blocked(top, entry),
        (Pane::Slow, Some(_)) => slow(top),
        (Pane::JobStats, Some(entry)) => job_stats(top, entry),
        (Pane::Ceph, Some(entry)) => ceph::sheet(&entry.counters),
        (Pane::Counters, Some(entry)) => native(top, entry),
    }
}

fn nothing_seen(entry: &Entry) -> String {
    let traced = entry
        .moment
        .report
        .captures
        .iter()
        .flat_map(|it| &it.traced);
    let traced: Vec<_> = traced.map(|it| format!("{} {}", it.fs, it.layer)).collect();
    match traced.is_empty() {
        true => "No probe is attached; `fstrace doctor` on the node tells why.".into(),
        false => format!(
            "Nothing was seen in this time. Traced: {}.",
            units::listed(&traced, 8)
        ),
    }
}

fn drilled(top: &Top, name: &str, levels: &[By], query: Query, if_empty: String) -> Sheet {
    let entries = top.entries(top.span);
    let moments: Vec<_> = entries.iter().map(|entry| &entry.moment).collect();
    let depth = top.trail.len();
    let query = Query {
        by: levels[..levels.len().min(depth + 1)].to_vec(),
        histogram: depth == levels.len(),
        ..query
    };
    let within = top.trail.last().map(|(key, _)| key);
    let groups = activity(&moments, &query, |origin, row| {
        within.is_none_or(|key| Key::new(&levels[..depth], origin, row) == *key)
    });
    let mut title = name.to_owned();
    for by in label::shown(&levels[..depth], false) {
        let lead = if by == By::Comm { " " } else { " > " };
        title.extend([
            lead,
            &within.map(|key| label::part(key, by)).unwrap_or_default(),
        ]);
    }
    let (grid, links) = match levels.get(depth) {
        Some(by) => (
            grid(&columns(*by, &groups), &groups),
            groups.iter().map(|group| group.key.clone()).collect(),
        ),
        None => (histogram(groups.first(), &mut title), Vec::new()),
    };
    let if_empty = match depth {
        0 => if_empty,
        _ => "No such call ended in this time. `w` widens the time, and Esc goes back.".into(),
    };
    Sheet {
        title,
        grid,
        links,
        if_empty,
    }
}

fn columns(by: By, groups: &[Activity]) -> Vec<Column<'static, Activity>> {
    let key = |by| {
        Column::left(label::heading(by), move |it: &Activity| {
            label::part(&it.key, by)
        })
    };
    let figure = |heading, cell: fn(&Figures) -> Option<String>| {
        Column::right(heading, move |it: &Activity| {
            label::text(it.line.as_ref().and_then(|line| cell(&line.figures)))
        })
    };
    let several_layers = groups.iter().any(|it| it.key.layer != groups[0].key.layer);
    let layer = move |it: &Activity| label::text(several_layers.then_some(it.key.layer));
    let figures = [
        Column::left("LAYER", layer).optional(),
        figure("WAIT", |it| Some(units::duration(it.total_ns))),
        figure("OPS/S", |it| it.per_second.map(units::rate)),
        figure("BYTES/S", |it| it.bytes_per_second.and_then(throughput)),
        figure("P50", |it| Some(units::duration(it.p50_ns))),
        figure("P99", |it| Some(units::duration(it.p99_ns))),
        figure("MAX", |it| Some(units::duration(it.max_ns))),
        figure("ERR", |it| Some(units::count(it.errors))),
        Column::right("BLK", |it: &Activity| units::count(it.blocked)),
        figure("SHARE", |it| Some(units::percent(it.time_share))),
        figure("MEAN", |it| Some(units::duration(it.mean_ns))),
    ];
    label::shown(&[by], false)
        .into_iter()
        .map(key)
        .chain(figures)
        .collect()
}

fn throughput(bytes_per_second: f64) -> Option<String> {
    (bytes_per_second > 0.0).then(|| units::size(bytes_per_second.round() as u64))
}

fn histogram(group: Option<&Activity>, title: &mut String) -> Grid {
    let Some(line) = group.and_then(|group| group.line.as_ref()) else {
        return Grid::default();
    };
    let [p50, p99] = [line.figures.p50_ns, line.figures.p99_ns].map(units::duration);
    *title += &format!(
        ": {}, p50 {p50}, p99 {p99}",
        units::counted(line.figures.count, "call")
    );
    let bars = rows::doublings(line);
    let most = bars.iter().map(|bar| bar.count).max().unwrap_or(0).max(1);
    let columns = [
        Column::right("FROM", |bar: &rows::Doubling| units::duration(bar.from_ns)),
        Column::right("BELOW", |bar: &rows::Doubling| {
            units::duration(bar.below_ns)
        }),
        Column::right("CALLS", |bar: &rows::Doubling| units::count(bar.count)),
        Column::left("DISTRIBUTION", |bar: &rows::Doubling| {
            "█".repeat((u128::from(bar.count) * BAR_WIDTH).div_ceil(most.into()) as usize)
        }),
    ];
    grid(&columns, &bars)
}

fn blocked(top: &Top, entry: &Entry) -> Sheet {
    let calls = entry.moment.blocked();
    let threshold = units::duration(top.history.header.slow_ns);
    Sheet {
        title: format!("Calls that have been running for {threshold} or more"),
        grid: grid(&calls::in_flight_columns(false), &alike(&calls)),
        if_empty: "No traced call is blocked.".into(),
        ..Sheet::default()
    }
}

fn slow(top: &Top) -> Sheet {
    let entries = top.entries(SLOW_INTERVALS);
    let reports = || entries.iter().map(|entry| &entry.moment.report);
    let mut calls: Vec<_> = reports().flat_map(|report| &report.slow).collect();
    let all = |omitted: fn(&Report) -> u64| {
        reports()
            .map(omitted)
            .fold(calls.len() as u64, u64::saturating_add)
    };
    let all = match (
        all(|it| it.slow_omitted_at_least),
        all(|it| it.slow_omitted),
    ) {
        (least, most) if least == most => units::counted(most, "call"),
        (least, most) => format!("{} calls", units::count_between(least, most)),
    };
    calls.sort_by_key(|call| Reverse(call.duration_ns));
    let calls: Vec<_> = calls.into_iter().take(SLOW_LISTED).cloned().collect();
    let length_ns = reports().fold(0_u64, |sum, it| sum.saturating_add(it.duration_ns));
    let [threshold, length] = [top.history.header.slow_ns, length_ns].map(units::duration);
    Sheet {
        title: format!("{all} of {threshold} or more in the last {length}"),
        grid: grid(&calls::slow_columns(&calls, &top.zone, false), &calls),
        if_empty: "No slow call was listed.".into(),
        ..Sheet::default()
    }
}

fn job_stats(top: &Top, entry: &Entry) -> Sheet {
    let busiest = |load: &JobLoad| {
        let mut rates: Vec<_> = load.rates.iter().collect();
        rates.sort_by(|a, b| b.1.total_cmp(a.1));
        let rates = rates
            .iter()
            .take(4)
            .map(|(op, rate)| format!("{op} {}", units::rate(**rate)));
        rates.collect::<Vec<_>>().join(", ")
    };
    let columns = [
        Column::left("JOB", |it: &JobLoad| {
            it.job.as_deref().unwrap_or("(unattributed)").into()
        }),
        Column::left("TARGET", |it: &JobLoad| label::text(it.target.as_ref())).optional(),
        Column::right("REQS/S", |it: &JobLoad| units::rate(it.requests_per_second)),
        Column::right("READ/S", |it: &JobLoad| {
            label::text(throughput(it.read_per_second))
        }),
        Column::right("WRITE/S", |it: &JobLoad| {
            label::text(throughput(it.written_per_second))
        }),
        Column::right("SERVICE", |it: &JobLoad| {
            label::text(it.mean_service_ns().map(units::duration))
        }),
        Column::left("BUSIEST OPS/S", busiest),
    ];
    let is_job_stats = |block: &Block| block.subject.source == source::JOB_STATS;
    let change = entry
        .counters
        .changes
        .values()
        .find(|it| it.blocks.iter().any(is_job_stats));
    let length_ns = change.map(|it| it.span.end_ns.saturating_sub(it.span.start_ns));
    let (title, if_empty) = match change.zip(length_ns) {
        None => (
            String::new(),
            "No job_stats were read: they are on Lustre's servers.",
        ),
        Some((_, 0)) => (String::new(), "Rates come with the second reading."),
        Some((change, length_ns)) => (
            format!(
                " over {} until {} (t: {})",
                units::duration(length_ns),
                units::time(change.span.end_ns, &top.zone, "%H:%M:%S"),
                if top.per_target {
                    "all targets"
                } else {
                    "per target"
                }
            ),
            "No job made a request.",
        ),
    };
    Sheet {
        title: format!("Jobs in job_stats{title}"),
        grid: grid(
            &columns,
            &job_loads(entry.counters.blocks(), top.per_target),
        ),
        if_empty: if_empty.into(),
        ..Sheet::default()
    }
}

fn native(top: &Top, entry: &Entry) -> Sheet {
    let blocks = entry
        .counters
        .blocks()
        .filter(|it| it.subject.source != source::JOB_STATS);
    let blocks: Vec<_> = blocks.cloned().collect();
    let volumes = crate::counters::volume_totals(&blocks);
    let rows = volumes.iter().chain(&blocks).flat_map(Block::rows);
    let mut rows: Vec<_> = rows
        .filter(|row| top.history.query.filter.admits_counter(&row.name))
        .collect();
    rows.sort_by_key(|row| {
        let time = row.sum.filter(|_| row.unit.as_deref() == Some("ns"));
        Reverse((time, row.count))
    });
    let mut columns = counters::columns(&top.zone);
    columns.push(Column::left("SOURCE", |row: &crate::model::CounterRow| {
        row.source.to_string()
    }));
    Sheet {
        title: "Native counters: the change between the last two readings".into(),
        grid: grid(&columns, &rows),
        if_empty: "Nothing was counted. `fstrace doctor` lists the sources, and --source adds one."
            .into(),
        ..Sheet::default()
    }
}

fn findings(top: &Top) -> Sheet {
    let (findings, start_ns, length_ns) = top.history.findings();
    let mut lines: Vec<_> = findings
        .iter()
        .map(|it| format!("{}: {}", it.kind.name(), it.text))
        .collect();
    if lines.is_empty() {
        lines.push("Nothing stands out.".into());
    }
    if let Some(entry) = top.entry() {
        let report = &entry.moment.report;
        lines.extend(gaps::warnings([], &report.lost, &report.not_traced));
        let reasons: BTreeSet<_> = report.not_traced.iter().map(|it| &it.reason).collect();
        lines.extend(reasons.iter().map(|reason| format!("not traced: {reason}")));
        let others = report.not_traced_other_layers.iter();
        let others: BTreeSet<_> = others.map(|it| (it.fs, it.layer, &it.reason)).collect();
        for (fs, layer, reason) in others {
            lines.push(format!("not traced in {fs} {layer}: {reason}"));
        }
    }
    lines.extend(
        top.history
            .warnings
            .iter()
            .map(|text| format!("warning: {text}")),
    );
    let entries = top.entries(usize::MAX);
    let events = entries.iter().flat_map(|entry| &entry.moment.report.events);
    lines.extend(events.rev().take(SLOW_LISTED).map(|event| {
        format!(
            "{} {}",
            units::time(event.time_ns, &top.zone, "%H:%M:%S"),
            event.text
        )
    }));
    let since = start_ns.map(|start_ns| {
        let start = units::time(start_ns, &top.zone, "%H:%M:%S");
        format!(" in {} from {start}", units::duration(length_ns))
    });
    Sheet {
        title: format!("Findings{}", since.unwrap_or_default()),
        grid: Grid {
            headings: Vec::new(),
            rows: lines
                .iter()
                .map(|line| vec![safe(line).into_owned()])
                .collect(),
        },
        ..Sheet::default()
    }
}
