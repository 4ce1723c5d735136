//! Takes a report, and writes it as text: findings first, then the figures, then their gaps.

use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::paragraph::{write_line, write_omitted, write_paragraph};
use super::{calls, facts, gaps, label, native, rows};
use crate::analysis::{By, CoverageGap, Query, Report};
use crate::units;

/// Lines of each list below the rows, unless `--top` says otherwise.
const LISTED: usize = 10;

/// Writes all of the report but its warnings, which belong on standard error.
pub fn write(
    out: &mut dyn Write,
    report: &Report,
    query: &Query,
    zone: &TimeZone,
) -> io::Result<()> {
    let summary = ReportText {
        report,
        query,
        zone,
        keys: label::shown(&query.by, report.has_several_hosts()),
        listed: query.top.unwrap_or(LISTED),
    };
    summary.write_heading(out)?;
    summary.write_findings(out)?;
    summary.write_rows(out)?;
    summary.write_waits(out)?;
    summary.write_in_flight(out)?;
    summary.write_slow(out)?;
    native::write(out, report, summary.listed, zone)?;
    summary.write_events(out)?;
    summary.write_gaps(out)
}

struct ReportText<'a> {
    report: &'a Report,
    query: &'a Query,
    zone: &'a TimeZone,
    keys: Vec<By>,
    listed: usize,
}

impl ReportText<'_> {
    fn write_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.report;
        if report.captures.is_empty() {
            return Ok(());
        }
        let time = match report.start_ns {
            Some(start_ns) => facts::period(start_ns, report.duration_ns, self.zone),
            None => "no whole interval".to_owned(),
        };
        let hosts = units::listed(&report.hosts(), 3);
        write_paragraph(out, "", &format!("{hosts}: {time}"))?;
        write_fact(out, "Mounts: ", &facts::mounts(report))?;
        write_fact(out, "With the history: ", facts::history(report))?;
        write_fact(out, "Recorded only: ", &facts::recorded_only(report))?;
        write_fact(out, "Showing only: ", &self.query.filter.flags().join(" "))
    }

    fn write_findings(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.report.findings.is_empty() {
            writeln!(out, "\nFindings")?;
        }
        (self.report.findings.iter())
            .try_for_each(|finding| write_paragraph(out, "* ", &label::finding(finding)))
    }

    fn write_rows(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.report;
        rows::write(out, report, &self.keys)?;
        let has_calls = !report.rows.is_empty() || !report.waits.is_empty();
        if has_calls || report.rows_omitted > 0 || report.captures.is_empty() {
            return write_omitted(out, report.rows_omitted, "row");
        }
        writeln!(out)?;
        write_line(out, &facts::nothing_seen(self.query))?;
        if !report.is_traced() {
            return writeln!(out, "{}", facts::NO_PROBE);
        }
        let traced = facts::distinct(facts::traced_layers(report), 8);
        write_paragraph(out, "Traced: ", &traced)
    }

    fn write_waits(&self, out: &mut dyn Write) -> io::Result<()> {
        let waits = self.first(&self.report.waits);
        if waits.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nWaits outside those calls (layer wait)")?;
        rows::columns(&self.keys).write(out, waits)?;
        if let more @ 1.. = self.report.waits.len() - waits.len() {
            let more = units::counted(more as u64, "more row");
            writeln!(out, "and {more}; --layer wait shows all")?;
        }
        let mut ops = waits.iter().filter_map(|line| line.key.op.as_ref());
        if ops.any(|op| op.stalled_in().is_some()) {
            let caveat = "Only stacks showed the stalled ones: they took at least this long.";
            writeln!(out, "{caveat}")?;
        }
        Ok(())
    }

    fn write_in_flight(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.report.in_flight.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nIn flight at the end")?;
        calls::write_in_flight(out, &self.report.in_flight, self.listed.max(2 * LISTED))
    }

    fn write_slow(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.report;
        let slowest = self.first(&report.slow);
        if slowest.is_empty() && report.slow_omitted == 0 {
            return Ok(());
        }
        let threshold = units::duration(report.slow_threshold_ns());
        let all = report.slow_count();
        let all = units::count_between(*all.start(), *all.end());
        let mut title = format!("Slow calls: {all} took {threshold} or more");
        let mut caveat = "";
        if report.slow_omitted > 0 {
            let listed = units::count(report.slow.len() as u64);
            title += &format!(", of which {listed} are listed");
            caveat = ", where the captures list them";
        }
        if report.slow.len() > slowest.len() {
            title += &format!("; the slowest {}", slowest.len());
        }
        writeln!(out)?;
        write_line(out, &title)?;
        if slowest.is_empty() {
            return Ok(());
        }
        calls::slow_columns(slowest, self.zone, report.has_several_hosts()).write(out, slowest)?;
        for (heading, paths) in [
            ("FILE", &report.slow_files),
            ("DIRECTORY", &report.slow_directories),
        ] {
            // Sums of one call each would only repeat the list above.
            if paths.iter().any(|path| path.sum.count > 1) {
                writeln!(out, "\nSlow calls by {}{caveat}", heading.to_lowercase())?;
                calls::write_slow_paths(out, heading, self.first(paths))?;
            }
        }
        Ok(())
    }

    fn write_events(&self, out: &mut dyn Write) -> io::Result<()> {
        let (events, most) = (&self.report.events, self.listed.max(2 * LISTED));
        match events.len() {
            0 => return Ok(()),
            all if all > most => writeln!(out, "\nEvents: the last {most} of {all}")?,
            _ => writeln!(out, "\nEvents")?,
        }
        let several_hosts = self.report.has_several_hosts();
        for event in &events[events.len().saturating_sub(most)..] {
            let lead = units::time(event.time_ns, self.zone, "%H:%M:%S  ");
            let host = label::text(several_hosts.then(|| format!("{}: ", event.host)));
            write_paragraph(out, &lead, &(host + &event.text))?;
        }
        Ok(())
    }

    fn write_gaps(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.report.not_traced.is_empty() {
            let title = "Not traced: some or all of these calls are in no row";
            writeln!(out, "\n{title}")?;
        }
        for gap in self.report.coverage_gaps() {
            write_paragraph(out, "* ", &self.describe_gap(&gap))?;
        }
        let others = units::listed(&gaps::other_layer_names(self.report), 8);
        let lost = gaps::lost(self.report);
        for (lead, text) in [("Not traced in other layers: ", others), ("Lost: ", lost)] {
            if !text.is_empty() {
                writeln!(out)?;
                write_paragraph(out, lead, &text)?;
            }
        }
        Ok(())
    }

    fn describe_gap(&self, gap: &CoverageGap) -> String {
        let mut text = format!("{} {}", gap.fs, gap.layer);
        text += &Vec::from_iter(gap.ops.iter().map(|op| format!(" {op}"))).join(",");
        if let Some(hosts) = &gap.only_on {
            text += &format!(" on {}", units::listed(hosts, 3));
        }
        if let Some(span) = gap.only_during {
            let time = |time_ns| units::time(time_ns, self.zone, facts::TIME);
            text += &format!(" from {} to {}", time(span.start_ns), time(span.end_ns));
        }
        format!("{text}: {}", gap.reason)
    }

    fn first<'a, T>(&self, items: &'a [T]) -> &'a [T] {
        &items[..items.len().min(self.listed)]
    }
}

fn write_fact(out: &mut dyn Write, lead: &str, text: &str) -> io::Result<()> {
    match text {
        "" => Ok(()),
        _ => write_paragraph(out, lead, text),
    }
}
