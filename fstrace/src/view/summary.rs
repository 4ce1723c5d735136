//! A whole report as text: findings first, then the figures, then all that limits them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::table::{self, write_paragraph};
use super::{calls, gaps, label, rows};
use crate::analysis::{NotTraced, Query, Report, Span};
use crate::units;

/// Lines of each list below the rows, unless `--top` says otherwise.
const LISTED: usize = 10;

/// All but the warnings, which belong on standard error.
pub fn write(
    out: &mut dyn Write,
    report: &Report,
    query: &Query,
    zone: &TimeZone,
) -> io::Result<()> {
    let hosts: BTreeSet<_> = report
        .captures
        .iter()
        .map(|capture| capture.host.as_str())
        .collect();
    let summary = Summary {
        report,
        query,
        zone,
        hosts: hosts.into_iter().collect(),
        listed: query.top.unwrap_or(LISTED),
    };
    summary.write_heading(out)?;
    summary.write_findings(out)?;
    summary.write_rows(out)?;
    summary.write_waits(out)?;
    summary.write_in_flight(out)?;
    summary.write_slow(out)?;
    super::native::write(out, report, summary.listed, zone)?;
    summary.write_events(out)?;
    summary.write_gaps(out)
}

struct Summary<'a> {
    report: &'a Report,
    query: &'a Query,
    zone: &'a TimeZone,
    hosts: Vec<&'a str>,
    listed: usize,
}

impl Summary<'_> {
    fn write_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.report;
        if report.captures.is_empty() {
            return Ok(());
        }
        let time = report.start_ns.map_or_else(
            || "no whole interval".to_owned(),
            |start_ns| {
                let start = units::time(start_ns, self.zone, "%Y-%m-%d %H:%M:%S %Z");
                format!("{} from {start}", units::duration(report.duration_ns))
            },
        );
        write_paragraph(
            out,
            "",
            &format!("{}: {time}", units::listed(&self.hosts, 3)),
        )?;
        let mounts = report.captures.iter().flat_map(|capture| &capture.mounts);
        let mounts = mounts.map(|mount| {
            let name = mount.path.as_ref().or(mount.source.as_ref());
            format!(
                "{} ({})",
                name.map_or("a hidden mount", |name| name),
                mount.fs
            )
        });
        write_list(out, "Mounts: ", mounts)?;
        let filters = report
            .captures
            .iter()
            .map(|capture| capture.filters.join(" "));
        write_list(out, "Recorded only: ", filters)?;
        write_list(out, "Showing only: ", [self.query.filter.flags().join(" ")])
    }

    fn write_findings(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.report.findings.is_empty() {
            writeln!(out, "\nFindings")?;
        }
        self.report.findings.iter().try_for_each(|finding| {
            write_paragraph(
                out,
                "* ",
                &format!("{}: {}", finding.kind.name(), finding.text),
            )
        })
    }

    fn write_rows(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.report;
        rows::write(
            out,
            &report.rows,
            &label::shown(&self.query.by, self.hosts.len() > 1),
        )?;
        if report.rows_omitted > 0 {
            let omitted = units::counted(report.rows_omitted as u64, "more row");
            writeln!(out, "and {omitted} beyond --top")?;
        } else if report.rows.is_empty() && report.waits.is_empty() && !report.captures.is_empty() {
            let is_filtered = !self.query.filter.flags().is_empty();
            let matching = if is_filtered {
                " that matches the filters"
            } else {
                ""
            };
            writeln!(
                out,
                "\nNothing was seen: no traced call{matching} ended in this time."
            )?;
            let traced = report.captures.iter().flat_map(|capture| &capture.traced);
            let traced: Vec<_> = traced
                .map(|traced| format!("{} {}", traced.fs, traced.layer))
                .collect();
            if traced.is_empty() {
                writeln!(
                    out,
                    "No probe was attached; `fstrace doctor` on the node tells why."
                )?;
            }
            write_list(out, "Traced: ", traced)?;
        }
        Ok(())
    }

    fn write_waits(&self, out: &mut dyn Write) -> io::Result<()> {
        let waits = self.first(&self.report.waits);
        if waits.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nWaits outside those calls (layer wait)")?;
        let keys = label::shown(&self.query.by, self.hosts.len() > 1);
        table::write(out, &rows::columns(&keys), waits)?;
        if let more @ 1.. = self.report.waits.len() - waits.len() {
            let more = units::counted(more as u64, "more row");
            writeln!(out, "and {more}; --layer wait shows all")?;
        }
        let mut ops = waits.iter().filter_map(|line| line.key.op.as_ref());
        if ops.any(|op| op.stalled_in().is_some()) {
            writeln!(
                out,
                "Only stacks showed the stalled ones: they took at least this long."
            )?;
        }
        Ok(())
    }

    fn write_in_flight(&self, out: &mut dyn Write) -> io::Result<()> {
        let in_flight = &self.report.in_flight;
        if in_flight.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nIn flight at the end")?;
        calls::write_in_flight(out, in_flight, self.listed.max(2 * LISTED))
    }

    fn write_slow(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.report;
        let slowest = self.first(&report.slow);
        if slowest.is_empty() && report.slow_omitted == 0 {
            return Ok(());
        }
        let threshold = report.captures.iter().map(|capture| capture.slow_ns).min();
        let threshold = units::duration(threshold.unwrap_or(0));
        let listed = units::count(report.slow.len() as u64);
        let all = |omitted: u64| omitted.saturating_add(report.slow.len() as u64);
        let all = units::count_between(all(report.slow_omitted_at_least), all(report.slow_omitted));
        write!(out, "\nSlow calls: {all} took {threshold} or more")?;
        if report.slow_omitted > 0 {
            write!(out, ", of which {listed} are listed")?;
        }
        if report.slow.len() > slowest.len() {
            write!(out, "; the slowest {}", slowest.len())?;
        }
        writeln!(out)?;
        if slowest.is_empty() {
            return Ok(());
        }
        calls::write_slow(out, slowest, self.zone, self.hosts.len() > 1)?;
        for (heading, paths) in [
            ("FILE", &report.slow_files),
            ("DIRECTORY", &report.slow_directories),
        ] {
            // Sums of one call each would only repeat the list above.
            if paths.iter().any(|path| path.sum.count > 1) {
                let which = if report.slow_omitted > 0 {
                    ", where the captures list them"
                } else {
                    ""
                };
                writeln!(out, "\nSlow calls by {}{which}", heading.to_lowercase())?;
                calls::write_slow_paths(out, heading, self.first(paths))?;
            }
        }
        Ok(())
    }

    fn write_events(&self, out: &mut dyn Write) -> io::Result<()> {
        let events = &self.report.events;
        let shown = &events[events.len().saturating_sub(self.listed.max(2 * LISTED))..];
        match shown.len() {
            0 => return Ok(()),
            some if some < events.len() => {
                writeln!(out, "\nEvents: the last {some} of {}", events.len())?
            }
            _ => writeln!(out, "\nEvents")?,
        }
        shown.iter().try_for_each(|event| {
            let lead = units::time(event.time_ns, self.zone, "%H:%M:%S  ");
            match self.hosts.len() {
                1 => write_paragraph(out, &lead, &event.text),
                _ => write_paragraph(out, &lead, &format!("{}: {}", event.host, event.text)),
            }
        })
    }

    fn write_gaps(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.report;
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for gap in &report.not_traced {
            alike
                .entry((gap.fs, gap.layer, &gap.reason))
                .or_default()
                .push(gap);
        }
        if !alike.is_empty() {
            writeln!(
                out,
                "\nNot traced: some or all of these calls are in no row"
            )?;
        }
        for ((fs, layer, reason), gaps) in alike {
            write_paragraph(
                out,
                "* ",
                &format!("{fs} {layer}{}: {reason}", self.extent(&gaps)),
            )?;
        }
        let others = gaps::other_layer_names(report);
        if !others.is_empty() {
            writeln!(out)?;
            write_paragraph(
                out,
                "Not traced in other layers: ",
                &units::listed(&others, 8),
            )?;
        }
        if report
            .captures
            .iter()
            .any(|capture| !capture.traced.is_empty())
            || report.lost.total() > 0
        {
            writeln!(out)?;
            write_paragraph(out, "Lost: ", &gaps::lost_line(report))?;
        }
        Ok(())
    }

    /// Which operations, and on which hosts and when unless on all and always.
    fn extent(&self, gaps: &[&NotTraced]) -> String {
        let ops: BTreeSet<_> = gaps.iter().filter_map(|gap| gap.op.as_ref()).collect();
        let ops: Vec<_> = ops.into_iter().map(|op| format!(" {op}")).collect();
        let mut extent = ops.join(",");
        let hosts: BTreeSet<_> = gaps.iter().map(|gap| &gap.host).collect();
        if hosts.len() < self.hosts.len() {
            extent += &format!(" on {}", units::listed(&Vec::from_iter(hosts), 3));
        }
        let spans = gaps.iter().map(|gap| Span {
            start_ns: gap.start_ns,
            end_ns: gap.end_ns,
        });
        if let Some(span) = spans.reduce(Span::joined)
            && span.length_ns() < self.report.duration_ns / 20 * 19
        {
            let time = |time_ns| units::time(time_ns, self.zone, "%H:%M:%S");
            extent += &format!(" from {} to {}", time(span.start_ns), time(span.end_ns));
        }
        extent
    }

    fn first<'a, T>(&self, items: &'a [T]) -> &'a [T] {
        &items[..items.len().min(self.listed)]
    }
}

/// The distinct items that are not empty, if there are any.
fn write_list(
    out: &mut dyn Write,
    lead: &str,
    items: impl IntoIterator<Item = String>,
) -> io::Result<()> {
    let items: BTreeSet<_> = items.into_iter().filter(|item| !item.is_empty()).collect();
    if items.is_empty() {
        return Ok(());
    }
    write_paragraph(out, lead, &units::listed(&Vec::from_iter(items), 8))
}
