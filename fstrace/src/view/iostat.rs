//! Takes one interval of `iostat`, and writes a block for each mount, in plain numbers for `awk`.

use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::table::{CellValue, Columns};
use super::{facts, label};
use crate::analysis::{By, Iostat, IostatRow};
use crate::escape::safe;
use crate::units;

pub struct IostatLayout {
    pub megabytes: bool,
    /// If given, the time in this zone is written above each interval.
    pub zone: Option<TimeZone>,
    /// The keys that rows have beside their mount.
    pub by: Vec<By>,
}

pub fn write(out: &mut dyn Write, iostat: &Iostat, layout: &IostatLayout) -> io::Result<()> {
    if let Some(zone) = &layout.zone {
        let end_ns = iostat.start_ns.saturating_add(iostat.length_ns);
        writeln!(out, "{}", units::time(end_ns, zone, facts::DATE_AND_TIME))?;
    }
    let same = |a: &IostatRow, b: &IostatRow| {
        (&a.key.mount, a.key.fs, a.key.layer) == (&b.key.mount, b.key.fs, b.key.layer)
    };
    for rows in iostat.rows.chunk_by(same) {
        let key = &rows[0].key;
        let mount = key.mount.as_ref().and_then(Option::as_deref);
        let mount = safe(mount.unwrap_or("(unknown mount)"));
        let fs = key
            .fs
            .as_ref()
            .and_then(Option::as_ref)
            .map_or("unknown", |fs| fs.name());
        writeln!(out, "{mount} ({fs}, layer {}):", key.layer)?;
        // Without `--by`, a mount always has the same lines. With it, idle rows would be too many.
        let is_shown = |row: &&IostatRow| layout.by.is_empty() || row.count > 0 || row.blocked > 0;
        let rows: Vec<_> = rows.iter().filter(is_shown).collect();
        columns(layout).write(out, &rows)?;
        writeln!(out)?;
    }
    if iostat.rows.is_empty() {
        writeln!(out, "No traced call ended or is blocked.\n")?;
    }
    Ok(())
}

fn columns<'a>(layout: &IostatLayout) -> Columns<'a, &'a IostatRow> {
    // The padding keeps the columns in place from one interval to the next.
    let (rate, size, unit) = match layout.megabytes {
        true => ("       MB/s", "   MB/op", 1024.0 * 1024.0),
        false => ("       kB/s", "   kB/op", 1024.0),
    };
    let fixed = |decimals: usize, it: f64| CellValue::Worded(it, format!("{it:.decimals$}"));
    let ms = move |ns: u64| fixed(3, ns as f64 / 1e6);
    Columns::<&IostatRow>::keyed(&label::shown(&layout.by, false), |it| &it.key)
        .left("CLASS", |it| it.class.to_owned())
        .right("    ops/s", move |it| Some(fixed(1, it.per_second?)))
        .right(rate, move |it| Some(fixed(2, it.bytes_per_second? / unit)))
        .right(size, move |it| {
            (it.count > 0).then(|| fixed(2, it.bytes as f64 / it.count as f64 / unit))
        })
        .right("mean(ms)", move |it| it.mean_ns.map(ms))
        .right(" p99(ms)", move |it| it.p99_ns.map(ms))
        .right("errors", move |it| fixed(0, it.errors as f64))
        .right("blocked", move |it| fixed(0, it.blocked as f64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{IntervalReporter, Query};
    use crate::model::example::*;
    use crate::model::*;

    const HOSTILE: &str = "a\n\x1b[2J";

    fn text(by: &[By], megabytes: bool) -> String {
        let moving = |op, bytes| Row {
            bytes,
            ..row(1, op, &[MILLISECOND; 4])
        };
        let denied = Row {
            outcome: Outcome::Error("EACCES".into()),
            ..row(1, "mkdir", &[2 * MILLISECOND])
        };
        let rows = vec![
            moving("write", 8 << 20),
            moving("writeback", 8 << 20),
            denied,
        ];
        let records = [
            Record::Mount(mount(1, crate::fs::ceph::CEPH, "/busy")),
            Record::Mount(mount(2, crate::fs::ceph::CEPH, "/idle")),
            Record::Mount(mount(3, crate::fs::lustre::LUSTRE, "/untraced")),
            Record::Probe(ProbeState {
                time_ns: START,
                fs: crate::fs::ceph::CEPH,
                layer: Layer::Vfs,
                function: "ceph_write_iter".into(),
                ops: vec![Op::new("write")],
                status: ProbeStatus::Attached,
                mechanism: None,
                reason: None,
            }),
            Record::Owner(process(1, "1001")),
            Record::Owner(process(2, HOSTILE)),
            Record::Interval(Interval {
                length_ns: 2 * SECOND,
                in_flight: vec![in_flight(2, "read", 9 * SECOND), in_flight(1, "read", 10)],
                ..interval(0, rows)
            }),
        ];
        let query = Query {
            by: by.into(),
            ..Query::default()
        };
        let mut moments = IntervalReporter::new(&header("node"), &query).unwrap();
        let moment = records.into_iter().find_map(|it| moments.push(it)).unwrap();
        let layout = IostatLayout {
            megabytes,
            zone: Some(TimeZone::UTC),
            by: by.into(),
        };
        let mut out = Vec::new();
        write(&mut out, &Iostat::new(moment, &query), &layout).unwrap();
        let text = String::from_utf8(out).unwrap();
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        text.lines()
            .filter(|line| !line.is_empty())
            .map(words)
            .collect()
    }

    #[test]
    fn a_traced_mount_has_every_class_and_bytes_count_once() {
        let expected = "\
2026-01-01 00:00:02
/busy (ceph, layer vfs):
CLASS ops/s kB/s kB/op mean(ms) p99(ms) errors blocked
read 0.0 0.00 - - - 0 1
write 2.0 4096.00 2048.00 1.000 1.000 0 0
metadata 0.5 0.00 0.00 2.000 2.000 1 0
other 2.0 0.00 0.00 1.000 1.000 0 0
total 4.5 4096.00 910.22 1.111 1.999 1 1
/idle (ceph, layer vfs):
";
        let text = text(&[], false);
        assert!(text.starts_with(expected), "{text}");
        assert!(text.ends_with("total 0.0 0.00 - - - 0 0\n") && !text.contains("/untraced"));
    }

    #[test]
    fn a_job_that_only_hangs_is_listed_and_its_id_stays_text() {
        let text = text(&[By::Job], true);
        assert!(text.contains("\n1001 write 2.0 4.00 2.00 "), "{text}");
        assert!(
            text.contains("\na\\n\\x1b[2J read 0.0 0.00 - - - 0 1\n"),
            "{text}"
        );
    }
}
