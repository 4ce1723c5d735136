//! `fstrace iostat` as text: a block for each mount, with plain numbers that `awk` can read.

use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::label;
use super::table::{self, Column};
use crate::analysis::{By, Iostat, IostatRow};
use crate::escape::safe;
use crate::units;

pub struct Layout {
    pub megabytes: bool,
    /// Puts the time above each interval.
    pub zone: Option<TimeZone>,
    /// Beside the mount.
    pub by: Vec<By>,
}

pub fn write(out: &mut dyn Write, iostat: &Iostat, layout: &Layout) -> io::Result<()> {
    if let Some(zone) = &layout.zone {
        let end_ns = iostat.start_ns.saturating_add(iostat.length_ns);
        writeln!(out, "{}", units::time(end_ns, zone, "%Y-%m-%d %H:%M:%S"))?;
    }
    let same = |a: &IostatRow, b: &IostatRow| {
        (&a.key.mount, a.key.fs, a.key.layer) == (&b.key.mount, b.key.fs, b.key.layer)
    };
    for rows in iostat.rows.chunk_by(same) {
        let key = &rows[0].key;
        let mount = key
            .mount
            .clone()
            .flatten()
            .unwrap_or("(unknown mount)".into());
        let fs = key
            .fs
            .as_ref()
            .and_then(Option::as_ref)
            .map_or("unknown", |fs| fs.name());
        writeln!(out, "{} ({fs}, layer {}):", safe(&mount), key.layer)?;
        // A mount always has the same lines; among jobs, empty ones would drown the rest.
        let is_shown = |row: &&IostatRow| layout.by.is_empty() || row.count > 0 || row.blocked > 0;
        let rows: Vec<_> = rows.iter().filter(is_shown).collect();
        table::write(out, &columns(layout), &rows)?;
        writeln!(out)?;
    }
    if iostat.rows.is_empty() {
        writeln!(out, "No traced call ended or is blocked.\n")?;
    }
    Ok(())
}

fn columns<'a>(layout: &Layout) -> Vec<Column<'a, &'a IostatRow>> {
    // The padding keeps the columns in place from one interval to the next.
    let (rate, size, unit) = match layout.megabytes {
        true => ("       MB/s", "   MB/op", 1024.0 * 1024.0),
        false => ("       kB/s", "   kB/op", 1024.0),
    };
    type Figure = Box<dyn Fn(&IostatRow) -> Option<f64>>;
    let figure = |heading, decimals: usize, value: Figure| {
        Column::right(heading, move |row: &&IostatRow| {
            label::text(value(row).map(|value| format!("{value:.decimals$}")))
        })
    };
    let ms = |ns: Option<u64>| Some(ns? as f64 / 1e6);
    let each =
        move |row: &IostatRow| (row.count > 0).then(|| row.bytes as f64 / row.count as f64 / unit);
    let key = |by: By| {
        Column::left(label::heading(by), move |row: &&IostatRow| {
            label::part(&row.key, by)
        })
    };
    let figures = [
        Column::left("CLASS", |row: &&IostatRow| row.class.to_owned()),
        figure("    ops/s", 1, Box::new(|row| row.per_second)),
        figure(
            rate,
            2,
            Box::new(move |row| Some(row.bytes_per_second? / unit)),
        ),
        figure(size, 2, Box::new(each)),
        figure("mean(ms)", 3, Box::new(move |row| ms(row.mean_ns))),
        figure(" p99(ms)", 3, Box::new(move |row| ms(row.p99_ns))),
        Column::right("errors", |row: &&IostatRow| row.errors.to_string()),
        Column::right("blocked", |row: &&IostatRow| row.blocked.to_string()),
    ];
    let keys = label::shown(&layout.by, false).into_iter().map(key);
    keys.chain(figures).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{Moments, Query};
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
        let mut moments = Moments::new(&header("node"), &query).unwrap();
        let moment = records.into_iter().find_map(|it| moments.push(it)).unwrap();
        let layout = Layout {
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
