//! Takes a report, and writes the parts of its text that come from the file systems' own counters.

use std::collections::BTreeSet;
use std::io::{self, Write};

use itertools::Itertools;
use jiff::tz::TimeZone;

use super::paragraph::{write_omitted, write_paragraph};
use super::table::CellValue::{self, Count, Duration, Size};
use super::table::Columns;
use super::{counters, facts, label};
use crate::analysis::{
    Agreement, Covers, CrossCheck, JobJoin, JoinLine, ListedClient, Report, Seen,
};
use crate::escape::safe;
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
    for client in native
        .cross_check
        .iter()
        .map(|it| it.own.counted_by)
        .unique()
    {
        write_cross_check(out, client, &native.cross_check)?;
    }
    write_clients(out, &native.ceph_clients, listed)?;
    for (source, rows) in native.counters_not_shown_elsewhere() {
        writeln!(out, "\nNative counters: {}", safe(source))?;
        counters::write_rows(out, &rows[..rows.len().min(listed)], zone)?;
        write_omitted(out, rows.len().saturating_sub(listed), "row")?;
    }
    Ok(())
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
    // Jobs that were seen on one side only must not all be crowded out.
    let shown = join
        .chunk_by(|a, b| a.seen == b.seen)
        .flat_map(|rows| rows.iter().take(listed));
    let lines: Vec<_> = shown.clone().flat_map(JobJoin::lines).collect();
    join_columns().write(out, &lines)?;
    write_omitted(out, join.len() - shown.count(), "job")?;
    write_paragraph(
        out,
        "",
        "Calls and requests are different things: caches answer calls with no request, and one \
         call may make several. LATENCY is the mean as the caller saw it; SERVICE is the mean in \
         the server's handler, without the network and the queues. Servers count all of a job's nodes.",
    )?;
    let sides = join.iter().filter_map(|row| row.servers.as_ref());
    for window in BTreeSet::from_iter(sides.filter_map(|side| side.window)) {
        write_paragraph(out, "", &describe_window(window, report, zone))?;
    }
    Ok(())
}

pub fn join_columns<'a>() -> Columns<'a, JoinLine<'a>> {
    Columns::<JoinLine>::new()
        .left("JOB", |it| match it.job.shared_by.is_empty() {
            true => label::job(it.job.job.as_ref(), it.job.unattributed),
            false => "(shared)".to_owned(),
        })
        .left("OP", |it| it.op.unwrap_or("all").to_owned())
        .right("CALLS", |it| it.client?.calls.map(Count))
        .right("READ", |it| bytes_moved(it.client?.read_bytes))
        .optional()
        .right("WRITTEN", |it| bytes_moved(it.client?.write_bytes))
        .optional()
        .right("LATENCY", |it| it.client?.mean_ns.map(Duration))
        .left("|", |_| "|".to_owned())
        .right("REQUESTS", |it| it.servers?.requests.map(Count))
        .right("READ", |it| bytes_moved(it.servers?.read_bytes))
        .optional()
        .right("WRITTEN", |it| bytes_moved(it.servers?.write_bytes))
        .optional()
        .right("SERVICE", |it| it.servers?.mean_ns.map(Duration))
        .left("NOTE", |it| it.op.is_none().then(|| join_note(it.job)))
        .optional()
}

fn bytes_moved(bytes: Option<u64>) -> Option<CellValue> {
    match bytes {
        Some(0) => None,
        Some(bytes) => Some(Size(bytes)),
        None => Some("unknown".to_owned().into()),
    }
}

fn join_note(row: &JobJoin) -> String {
    let sharers: Vec<_> = (row.shared_by.iter())
        .map(|job| job.as_deref().unwrap_or("no job"))
        .collect();
    let own_id = row.lustre_job.iter().all(|id| Some(id) == row.job.as_ref());
    label::notes(&[
        (row.seen == Seen::Client, "client only"),
        (row.seen == Seen::Servers, "servers only"),
        (
            !sharers.is_empty(),
            &format!("of {}", units::listed(&sharers, 3)),
        ),
        (
            !own_id,
            &format!("as {}", units::listed(&row.lustre_job, 3)),
        ),
    ])
}

fn describe_window(window: Covers, report: &Report, zone: &TimeZone) -> String {
    match (window, report.native.servers_span()) {
        (Covers::Capture, Some(span)) => format!(
            "The servers' figures cover {}, between their first reading and their last.",
            facts::period(span.start_ns, span.length_ns(), zone)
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

fn write_cross_check(out: &mut dyn Write, client: &str, checks: &[CrossCheck]) -> io::Result<()> {
    let checks = checks.iter().filter(|it| it.own.counted_by == client);
    let verdicts = [
        (Agreement::Equal, "equal"),
        (Agreement::Explained, "with a known difference"),
        (
            Agreement::Unclear,
            "apart by no more than the capture's edges allow",
        ),
        (Agreement::Differs, "apart for no known reason"),
    ];
    let parts = verdicts.into_iter().filter_map(|(verdict, words)| {
        let count = checks.clone().filter(|it| it.agreement == verdict).count();
        (count > 0).then(|| format!("{count} {words}"))
    });
    let parts = units::listed(&Vec::from_iter(parts), 4);
    writeln!(out)?;
    let text = format!(
        "The probes' counts against {} own: {parts}.",
        units::possessive(client)
    );
    write_paragraph(out, "", &text)
}

fn write_clients(out: &mut dyn Write, clients: &[ListedClient], listed: usize) -> io::Result<()> {
    if clients.is_empty() {
        return Ok(());
    }
    writeln!(out, "\nCeph clients")?;
    let jobs = |client: &ListedClient| {
        let all_ns: f64 = client.jobs.iter().map(|job| job.total_ns as f64).sum();
        let jobs = client.jobs.iter().map(|job| {
            let share = units::percent(job.total_ns as f64 / all_ns.max(1.0));
            format!("{} {share}", label::job(job.job.as_ref(), job.unattributed))
        });
        units::listed(&jobs.collect::<Vec<_>>(), 4)
    };
    Columns::<ListedClient>::new()
        .left("CLIENT", |it| it.client.clone())
        .left("HOST", |it| it.host.clone())
        .left("MOUNT", |it| it.mount.clone())
        .left("JOBS, BY TIME WAITED", jobs)
        .write(out, &clients[..clients.len().min(listed)])?;
    write_omitted(out, clients.len().saturating_sub(listed), "client")
}
