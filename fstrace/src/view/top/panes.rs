//! Takes the state of `top`, and gives the sheet of the pane that is open.

use std::collections::BTreeSet;

use super::sheet::Sheet;
use super::{Pane, Top, clients};
use crate::analysis::{
    Activity, By, Figures, HistoryEntry, JobLoad, Query, RecentSlowCalls, Report, ReportRow,
    activity, alike, job_loads,
};
use crate::model::{Choice, Layer};
use crate::units;
use crate::view::table::CellValue::{self, Count, Duration, Rate, Share, Size};
use crate::view::table::{Accent, CellTable, Columns, TableRow, varies};
use crate::view::{calls, counters, facts, gaps, label, rows};

/// The keys that Enter leads through. Below the last comes the histogram, of which files have none.
const JOB_LEVELS: [By; 3] = [By::Job, By::Pid, By::Op];
const SERVER_LEVELS: [By; 3] = [By::Target, By::Job, By::Op];
const FILE_LEVELS: [By; 4] = [By::Dir, By::File, By::Job, By::Op];
const SLOW_INTERVALS: usize = 60;
/// The most slow calls, and the most events, that a pane lists.
const MOST_LISTED: usize = 500;
const BAR_WIDTH: usize = 44;

pub fn sheet(top: &Top) -> Sheet {
    let only_say = |text| Sheet::new("", CellTable::default(), text);
    let mut query = top.history.query.clone();
    match (top.pane(), top.entry()) {
        (Pane::Findings, _) => findings(top),
        (_, None) if top.has_ended => {
            only_say("Nothing was seen: the capture holds no whole interval in this time.")
        }
        (_, None) => only_say("Waiting for the first interval."),
        (Pane::Jobs, Some(entry)) => {
            let if_empty = nothing_seen(&entry.moment.report);
            drill_down(top, "Jobs", &JOB_LEVELS, query, &if_empty)
        }
        (Pane::Servers, Some(_)) => {
            query.filter.layers = Choice::Named(vec![Layer::Rpc]);
            let if_empty =
                "No request to a server was seen. Gluster's are traced only with --layer all.";
            drill_down(top, "Servers", &SERVER_LEVELS, query, if_empty)
        }
        (Pane::Files, Some(entry)) => {
            let skipped = usize::from(query.by.first() == Some(&By::File));
            let if_empty = nothing_seen(&entry.moment.report);
            drill_down(top, "Files", &FILE_LEVELS[skipped..], query, &if_empty)
        }
        (Pane::Blocked, Some(entry)) => blocked(top, entry),
        (Pane::Slow, Some(_)) => slow(top),
        (Pane::JobStats, Some(entry)) => job_stats(top, entry),
        (Pane::Clients, Some(entry)) => clients::sheet(&entry.counters),
        (Pane::Counters, Some(entry)) => Sheet::new(
            "Native counters: the change between the last two readings",
            counters::columns(&top.zone)
                .left("SOURCE", |row| row.source.clone())
                .table(&entry.counters.busiest_rows(&query.filter)),
            "Nothing was counted. `fstrace doctor` lists the sources, and --source adds one.",
        ),
    }
}

fn nothing_seen(report: &Report) -> String {
    let traced = units::listed(&facts::traced_layers(report), 8);
    match report.is_traced() {
        true => format!("Nothing was seen in this time. Traced: {traced}."),
        false => "No probe is attached; `fstrace doctor` on the node tells why.".into(),
    }
}

/// The sheet that groups calls by the next of `levels`, within the row that was entered last.
fn drill_down(top: &Top, name: &str, levels: &[By], mut query: Query, if_empty: &str) -> Sheet {
    let moments: Vec<_> = top.entries(top.span).map(|it| &it.moment).collect();
    let depth = top.entered.len();
    query.by = levels[..levels.len().min(depth + 1)].to_vec();
    query.histogram = depth == levels.len();
    let within = top.entered.last().map(|(key, _)| key);
    let groups = activity(&moments, &query, |key| {
        within.is_none_or(|outer| key.lies_within(outer))
    });
    let mut sheet = Sheet::new(name, CellTable::default(), if_empty);
    if let Some(key) = within {
        for by in label::shown(&levels[..depth], false) {
            sheet.title += if by == By::Comm { " " } else { " > " };
            sheet.title += &label::part(key, by);
        }
        sheet.if_empty =
            "No such call ended in this time. `w` widens the time, and Esc goes back.".into();
    }
    if let Some(by) = levels.get(depth) {
        sheet.table = activity_columns(*by, &groups).table(&groups);
        if depth + 1 < levels.len() || !query.is_by_place() {
            sheet.links = groups.into_iter().map(|group| group.key).collect();
        }
    } else if let Some(line) = groups.first().and_then(|group| group.line.as_ref()) {
        add_histogram(&mut sheet, line);
    }
    sheet
}

fn activity_columns(by: By, groups: &[Activity]) -> Columns<'static, Activity> {
    /// A group whose calls are all blocked has no figures.
    fn ended(group: &Activity) -> Option<&Figures> {
        group.line.as_ref().map(|line| &line.figures)
    }
    let has_quantiles = groups
        .iter()
        .all(|it| it.key.dir.is_none() && it.key.file.is_none());
    Columns::<Activity>::keyed(&label::shown(&[by], false), |it| &it.key)
        .left("LAYER", |it| it.key.layer.to_string())
        .only_if(varies(groups, |it| it.key.layer))
        .right("WAIT", |it| Some(Duration(ended(it)?.total_ns)))
        .right("OPS/S", |it| ended(it)?.per_second.map(Rate))
        .right("BYTES/S", |it| throughput(ended(it)?.bytes_per_second?))
        .right("P50", |it| ended(it)?.p50_ns.map(Duration))
        .only_if(has_quantiles)
        .right("P99", |it| ended(it)?.p99_ns.map(Duration))
        .only_if(has_quantiles)
        .right("MAX", |it| Some(Duration(ended(it)?.max_ns)))
        .right("ERR", |it| Some(Count(ended(it)?.errors)))
        .accent(Accent::Alarm)
        .right("BLK", |it| Count(it.blocked))
        .accent(Accent::Alarm)
        .right("SHARE", |it| Some(Share(ended(it)?.time_share)))
        .right("MEAN", |it| Some(Duration(ended(it)?.mean_ns)))
}

fn throughput(bytes_per_second: f64) -> Option<CellValue> {
    (bytes_per_second > 0.0).then(|| Size(bytes_per_second.round() as u64))
}

fn add_histogram(sheet: &mut Sheet, line: &ReportRow) {
    let calls = units::counted(line.figures.count, "call");
    sheet.title += &format!(": {calls}");
    if let (Some(p50_ns), Some(p99_ns)) = (line.figures.p50_ns, line.figures.p99_ns) {
        let [p50, p99] = [p50_ns, p99_ns].map(units::duration);
        sheet.title += &format!(", p50 {p50}, p99 {p99}");
    }
    let columns = rows::histogram_columns(Duration, |it| "█".repeat(it.bar_length(BAR_WIDTH)));
    sheet.table = columns.table(&line.doublings());
}

fn blocked(top: &Top, entry: &HistoryEntry) -> Sheet {
    let calls = entry.moment.blocked();
    let threshold = units::duration(top.history.header.slow_ns);
    Sheet::new(
        format!("Calls that have been running for {threshold} or more"),
        calls::in_flight_columns(false).table(&alike(&calls)),
        "No traced call is blocked.",
    )
}

fn slow(top: &Top) -> Sheet {
    let slow = RecentSlowCalls::new(top.entries(SLOW_INTERVALS), MOST_LISTED);
    let all = match slow.at_least == slow.at_most {
        true => units::counted(slow.at_most, "call"),
        false => units::count_between(slow.at_least, slow.at_most) + " calls",
    };
    let [threshold, length] = [top.history.header.slow_ns, slow.length_ns].map(units::duration);
    Sheet::new(
        format!("{all} of {threshold} or more in the last {length}"),
        calls::slow_columns(&slow.slowest, &top.zone, false).table(&slow.slowest),
        "No slow call was listed.",
    )
}

fn job_stats(top: &Top, entry: &HistoryEntry) -> Sheet {
    let busiest = |load: &JobLoad| {
        let mut rates: Vec<_> = load.rates.iter().collect();
        rates.sort_by(|a, b| b.1.total_cmp(a.1));
        let rates =
            (rates.iter().take(4)).map(|(op, rate)| format!("{op} {}", units::rate(**rate)));
        rates.collect::<Vec<_>>().join(", ")
    };
    let table = Columns::<JobLoad>::new()
        .left("JOB", |it| {
            it.job.clone().unwrap_or("(unattributed)".into())
        })
        .left("TARGET", |it| it.target.clone())
        .optional()
        .right("REQS/S", |it| Rate(it.requests_per_second))
        .right("READ/S", |it| throughput(it.read_per_second))
        .right("WRITE/S", |it| throughput(it.written_per_second))
        .right("SERVICE", |it| it.mean_service_ns().map(Duration))
        .left("BUSIEST OPS/S", busiest)
        .table(&job_loads(entry.counters.blocks(), top.per_target));
    let mut title = "Jobs in job_stats".to_owned();
    let if_empty = match entry.counters.job_change().map(|change| change.span) {
        None => "No job_stats were read: they are on Lustre's servers.",
        Some(span) if span.length_ns() == 0 => "Rates come with the second reading.",
        Some(span) => {
            let (length, end) = (units::duration(span.length_ns()), top.time(span.end_ns));
            let other = if top.per_target {
                "all targets"
            } else {
                "per target"
            };
            title += &format!(" over {length} until {end} (t: {other})");
            "No job made a request."
        }
    };
    Sheet::new(title, table, if_empty)
}

fn findings(top: &Top) -> Sheet {
    let recent = top.history.recent_report();
    let mut lines: Vec<_> = recent.findings.iter().map(label::finding).collect();
    if lines.is_empty() {
        lines.push("Nothing stands out.".into());
    }
    if let Some(entry) = top.entry() {
        lines.extend(gaps::with_reasons(&entry.moment.report, "not traced"));
        let others = entry.moment.report.not_traced_other_layers.iter();
        let others: BTreeSet<_> = others.map(|it| (it.fs, it.layer, &it.reason)).collect();
        for (fs, layer, reason) in others {
            lines.push(format!("not traced in {fs} {layer}: {reason}"));
        }
    }
    let warnings = top.history.warnings.iter();
    lines.extend(warnings.map(|text| format!("warning: {text}")));
    let events = (top.entries(usize::MAX)).flat_map(|entry| &entry.moment.report.events);
    let events = events.rev().take(MOST_LISTED);
    lines.extend(events.map(|it| format!("{} {}", top.time(it.time_ns), it.text)));
    let mut sheet = Sheet::new("Findings", CellTable::default(), "");
    if let Some(start_ns) = recent.start_ns {
        let length = units::duration(recent.duration_ns);
        sheet.title += &format!(" in {length} from {}", top.time(start_ns));
    }
    for (item, line) in lines.into_iter().enumerate() {
        let cells = vec![line.into()];
        sheet.table.rows.push(TableRow { item, cells });
    }
    sheet
}
