//! The parts of a report's text that come from the file systems' own counters.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::table::{self, Column, write_paragraph};
use super::{counters, label};
use crate::analysis::{
    Agreement, CephClient, Covers, CrossCheck, JobJoin, Native, Report, Seen, Side,
};
use crate::counters::{JOBS_LISTED, source};
use crate::escape::safe;
use crate::model::CounterRow;
use crate::units;

/// Shows at most `listed` jobs, and about as many counters of each source.
pub fn write(
    out: &mut dyn Write,
    report: &Report,
    listed: usize,
    zone: &TimeZone,
) -> io::Result<()> {
    let native = &report.native;
    write_join(out, report, listed, zone)?;
    write_cross_check(out, &native.cross_check)?;
    write_clients(out, &native.ceph_clients, listed)?;
    write_counters(out, native, listed, zone)
}

/// A job's totals, or one of its operations.
pub struct JoinLine<'a> {
    job: String,
    op: &'a str,
    client: Option<&'a Side>,
    servers: Option<&'a Side>,
    note: String,
}

fn write_join(
    out: &mut dyn Write,
    report: &Report,
    listed: usize,
    zone: &TimeZone,
) -> io::Result<()> {
    let join = &report.native.join;
    if join.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nJobs on the Lustre clients and on the servers")?;
    // Those seen on one side only must not all be crowded out.
    let shown = join
        .chunk_by(|a, b| a.seen == b.seen)
        .flat_map(|rows| rows.iter().take(listed));
    let lines: Vec<_> = shown.clone().flat_map(join_lines).collect();
    table::write(out, &join_columns(), &lines)?;
    let omitted = join.len() - shown.count();
    if omitted > 0 {
        writeln!(
            out,
            "and {} beyond --top",
            units::counted(omitted as u64, "more job")
        )?;
    }
    write_paragraph(
        out,
        "",
        "Calls and requests are different things: caches answer calls with no request, and one \
         call may make several. LATENCY is the mean as the caller saw it; SERVICE is the mean in \
         the server's handler, without the network and the queues. Servers count all of a job's nodes.",
    )?;
    let sides = join.iter().filter_map(|row| row.servers.as_ref());
    let windows: BTreeSet<_> = sides.clone().filter_map(|side| side.window).collect();
    let span = (sides.clone().filter_map(|side| side.start_ns).min())
        .zip(sides.filter_map(|side| side.end_ns).max());
    for window in windows {
        write_paragraph(out, "", &describe_window(window, span, report, zone))?;
    }
    Ok(())
}

pub fn join_columns<'a>() -> Vec<Column<'a, JoinLine<'a>>> {
    let client = |heading, cell: fn(&Side) -> Option<String>| {
        Column::right(heading, move |line: &JoinLine| {
            label::text(line.client.and_then(cell))
        })
    };
    let servers = |heading, cell: fn(&Side) -> Option<String>| {
        Column::right(heading, move |line: &JoinLine| {
            label::text(line.servers.and_then(cell))
        })
    };
    vec![
        Column::left("JOB", |line: &JoinLine| line.job.clone()),
        Column::left("OP", |line: &JoinLine| line.op.into()),
        client("CALLS", |side| side.calls.map(units::count)),
        client("READ", |side| moved(side.read_bytes)).optional(),
        client("WRITTEN", |side| moved(side.write_bytes)).optional(),
        client("LATENCY", |side| side.mean_ns.map(units::duration)),
        Column::left("|", |_| "|".into()),
        servers("REQUESTS", |side| side.requests.map(units::count)),
        servers("READ", |side| moved(side.read_bytes)).optional(),
        servers("WRITTEN", |side| moved(side.write_bytes)).optional(),
        servers("SERVICE", |side| side.mean_ns.map(units::duration)),
        Column::left("NOTE", |line: &JoinLine| line.note.clone()).optional(),
    ]
}

fn moved(bytes: Option<u64>) -> Option<String> {
    match bytes {
        Some(0) => None,
        Some(bytes) => Some(units::size(bytes)),
        None => Some("unknown".into()),
    }
}

fn describe_window(
    window: Covers,
    span: Option<(u64, u64)>,
    report: &Report,
    zone: &TimeZone,
) -> String {
    match (window, span) {
        (Covers::Capture, Some((start_ns, end_ns))) => format!(
            "The servers' figures cover {} from {}, between their first reading and their last.",
            units::duration(end_ns.saturating_sub(start_ns)),
            units::time(start_ns, zone, "%Y-%m-%d %H:%M:%S %Z")
        ),
        (Covers::Since, _) => {
            "The servers' figures cover the time between the files of --since and --stats.".into()
        }
        (Covers::WholeLife, _) if report.captures.is_empty() => {
            "The servers' figures cover each job's whole life.".into()
        }
        (Covers::WholeLife, _) => {
            "The servers' figures cover each job's whole life, not the capture's window; \
             for that, add --since with an earlier file, or a capture made on the server."
                .into()
        }
        (Covers::Mixed | Covers::Capture, _) => {
            "Some servers' figures come from captures and some from saved files, \
             so they cover different times."
                .into()
        }
    }
}

pub fn join_lines(row: &JobJoin) -> impl Iterator<Item = JoinLine<'_>> {
    let sharers: Vec<_> = row
        .shared_by
        .iter()
        .map(|job| job.as_deref().unwrap_or("no job"))
        .collect();
    let job = match sharers.is_empty() {
        true => label::job(row.job.as_ref(), row.unattributed),
        false => "(shared)".into(),
    };
    let own_id = row.lustre_job.iter().all(|id| Some(id) == row.job.as_ref());
    let notes = [
        (row.seen == Seen::Client).then(|| "client only".into()),
        (row.seen == Seen::Servers).then(|| "servers only".into()),
        (!sharers.is_empty()).then(|| format!("of {}", units::listed(&sharers, 3))),
        (!own_id).then(|| format!("as {}", units::listed(&row.lustre_job, 3))),
    ];
    let total = JoinLine {
        job: job.clone(),
        op: "all",
        client: row.client.as_ref(),
        servers: row.servers.as_ref(),
        note: notes
            .into_iter()
            .flatten()
            .collect::<Vec<String>>()
            .join(", "),
    };
    let mut ops: Vec<_> = row
        .ops
        .iter()
        .filter(|op| op.client.is_some() && row.seen == Seen::Both)
        .collect();
    ops.sort_by_key(|op| Reverse(op.client.as_ref().map(|side| side.total_ns)));
    let ops = ops.into_iter().map(move |op| JoinLine {
        job: job.clone(),
        op: op.op,
        client: op.client.as_ref(),
        servers: op.servers.as_ref(),
        note: String::new(),
    });
    [total].into_iter().chain(ops)
}

fn write_cross_check(out: &mut dyn Write, checks: &[CrossCheck]) -> io::Result<()> {
    let verdicts = [
        (Agreement::Equal, "equal"),
        (Agreement::Explained, "with a known difference"),
        (
            Agreement::Unclear,
            "apart by no more than the capture's edges allow",
        ),
        (Agreement::Differs, "apart for no known reason"),
    ];
    let parts = verdicts.iter().filter_map(|(agreement, words)| {
        let count = checks
            .iter()
            .filter(|check| check.agreement == *agreement)
            .count();
        (count > 0).then(|| format!("{count} {words}"))
    });
    let parts: Vec<_> = parts.collect();
    if parts.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    write_paragraph(
        out,
        "",
        &format!(
            "The probes' counts against llite's own: {}.",
            units::listed(&parts, 4)
        ),
    )
}

fn write_clients(out: &mut dyn Write, clients: &[CephClient], listed: usize) -> io::Result<()> {
    if clients.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nCeph clients")?;
    let jobs = |client: &CephClient| {
        let all_ns: f64 = client.jobs.iter().map(|job| job.total_ns as f64).sum();
        let jobs = client.jobs.iter().map(|job| {
            let share = units::percent(job.total_ns as f64 / all_ns.max(1.0));
            format!("{} {share}", label::job(job.job.as_ref(), job.unattributed))
        });
        units::listed(&jobs.collect::<Vec<_>>(), 4)
    };
    let columns = [
        Column::left("CLIENT", |client: &CephClient| client.client.to_string()),
        Column::left("HOST", |client: &CephClient| client.host.to_string()),
        Column::left("MOUNT", |client: &CephClient| {
            label::text(client.mount.as_ref())
        }),
        Column::left("JOBS, BY TIME WAITED", jobs),
    ];
    table::write(out, &columns, &clients[..clients.len().min(listed)])?;
    match clients.len().saturating_sub(listed) {
        0 => Ok(()),
        more => writeln!(
            out,
            "and {} beyond --top",
            units::counted(more as u64, "more client")
        ),
    }
}

/// The busiest counters of each source, where the probes or the join have not said it all.
fn write_counters(
    out: &mut dyn Write,
    native: &Native,
    listed: usize,
    zone: &TimeZone,
) -> io::Result<()> {
    let told = |row: &CounterRow| match row.source.as_str() {
        source::JOB_STATS => !native.join.is_empty() || row.name == JOBS_LISTED,
        source::LLITE => !native.cross_check.is_empty(),
        _ => false,
    };
    let rows = native.stats.iter().chain(&native.stats_summaries);
    let rows = rows.filter(|row| row.time.is_none() && !told(row));
    let mut rows: Vec<_> = rows
        .filter(|row| row.count.or(row.sum).is_some() || row.mean.is_some())
        .collect();
    let time = |row: &CounterRow| row.sum.filter(|_| row.unit.as_deref() == Some("ns"));
    rows.sort_by_key(|row| (&row.source, Reverse((time(row), row.count))));
    for rows in rows.chunk_by(|a, b| a.source == b.source) {
        writeln!(out, "\nNative counters: {}", safe(&rows[0].source))?;
        let shown: Vec<_> = rows.iter().take(listed).map(|row| (*row).clone()).collect();
        counters::write_rows(out, &shown, zone)?;
        if rows.len() > listed {
            writeln!(
                out,
                "and {} beyond --top",
                units::counted((rows.len() - listed) as u64, "more row")
            )?;
        }
    }
    Ok(())
}
