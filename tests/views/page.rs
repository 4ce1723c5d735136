//! `report --format html`, as `fstrace/page/check/inspect.js` sees it in a browser.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use fstrace_tests::{Process, fstrace};
use serde::Deserialize;
use serde_json::Value;

use crate::{captures, gluster, in_workspace};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Visit {
    /// Messages on the console, exceptions, dialogs and requests.
    faults: Vec<String>,
    first: Look,
    dark: Look,
    tooltip: Option<String>,
    explored: Option<Explored>,
    /// After a click on the jobs' CALLS.
    sorted: Option<Look>,
    /// After a click on the first job then.
    narrowed: Option<Look>,
    open_ms: f64,
    narrow_ms: Option<f64>,
    #[serde(skip)]
    html: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Explored {
    /// Among the charts over time, with the pointer over one of them.
    cursors: usize,
    /// After a drag over the heat map.
    zoomed: Look,
    /// After a double click, and with the second chart's first curve turned off.
    without_curve: Look,
    /// With that curve turned on again.
    restored: Look,
}

#[derive(Deserialize)]
struct Look {
    text: String,
    charts: Vec<Chart>,
    tables: Vec<Table>,
    /// Elements that only users' text could have made.
    foreign: usize,
    places: Vec<String>,
    background: String,
}

#[derive(Deserialize)]
struct Chart {
    title: String,
    curves: Vec<String>,
    /// Pixels.
    coloured: usize,
    digest: i64,
}

#[derive(Deserialize)]
struct Table {
    section: String,
    headings: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Look {
    #[track_caller]
    fn chart(&self, title: &str) -> &Chart {
        let chart = self.charts.iter().find(|chart| chart.title == title);
        let chart = chart.unwrap_or_else(|| panic!("no chart {title} in:\n{}", self.text));
        assert!(chart.coloured > 20, "{title} is blank");
        chart
    }

    fn column(&self, section: &str, heading: &str) -> Vec<&str> {
        let tables = self.tables.iter().filter(|table| table.section == section);
        let cells = tables.flat_map(|table| {
            let at = table.headings.iter().position(|it| it == heading);
            table
                .rows
                .iter()
                .filter_map(move |row| Some(row[at?].as_str()))
        });
        cells.collect()
    }
}

impl Visit {
    fn data(&self) -> Result<Value> {
        let (_, rest) = self
            .html
            .split_once(r#"type="application/json">"#)
            .context("no data")?;
        Ok(serde_json::from_str(
            rest.split("</script>").next().context("no end")?,
        )?)
    }
}

fn report(input: &Path, args: &[&str]) -> Result<String> {
    let mut command = fstrace();
    command.env("TZ", "UTC").arg("report").args(args).arg(input);
    let ended = Process::spawn(&mut command)?.wait_within(Duration::from_secs(1800))?;
    Ok(ended.success()?.stdout)
}

fn visit(input: &Path, args: &[&str]) -> Result<Visit> {
    let dir = tempfile::tempdir()?;
    let page = dir.path().join("page.html");
    report(input, &[&["-o", &*page.to_string_lossy()], args].concat())?;
    let mut node = Command::new("node");
    node.arg(in_workspace("fstrace/page/check/inspect.js"))
        .arg(&page);
    let seen = Process::spawn(&mut node)?
        .wait_within(Duration::from_secs(600))?
        .success()?;
    let mut visit: Visit = serde_json::from_str(&seen.stdout)?;
    assert_eq!(visit.faults, [""; 0]);
    visit.html = fs::read_to_string(page)?;
    Ok(visit)
}

const NATIVE_CHARTS: [&str; 6] = [
    "Throughput",
    "Calls a second",
    "Share of latency",
    "Mean latency",
    "Minimum latency",
    "Maximum latency",
];

#[test]
fn charts_are_drawn_and_a_click_on_a_job_changes_them() -> Result<()> {
    let visit = visit(&gluster(), &[])?;
    let (sorted, narrowed) = visit
        .sorted
        .zip(visit.narrowed)
        .context("no job to click")?;
    for title in [
        "Latency over time",
        "Calls a second",
        "Share of latency",
        "Latency of lookup",
    ] {
        assert_eq!(visit.first.chart(title).digest, sorted.chart(title).digest);
        assert_ne!(
            visit.first.chart(title).digest,
            narrowed.chart(title).digest
        );
        visit.dark.chart(title);
    }
    assert_ne!(visit.first.background, visit.dark.background);
    assert!(
        visit
            .tooltip
            .is_some_and(|it| it.contains("read") && it.contains("B/s"))
    );

    let calls = sorted.column("jobs", "CALLS");
    assert!(
        calls
            .iter()
            .rev()
            .is_sorted_by_key(|it| it.replace(',', "").parse::<u64>().ok())
    );
    assert_ne!(calls, visit.first.column("jobs", "CALLS"));
    let (chosen, jobs) = (
        sorted.column("jobs", "JOB")[0],
        narrowed.column("processes", "JOB"),
    );
    assert!(!jobs.is_empty() && jobs.iter().all(|job| *job == chosen));

    assert_eq!(visit.first.column("servers", "TARGET").len(), 3);
    assert!(visit.first.places.len() == 4 && visit.first.places[0].contains("(3 bricks)"));
    NATIVE_CHARTS[3..]
        .iter()
        .for_each(|title| _ = visit.first.chart(title));
    Ok(())
}

#[test]
fn charts_share_cursor_and_zoom_and_a_legend_hides_its_curve() -> Result<()> {
    let visit = visit(&gluster(), &[])?;
    let explored = visit.explored.context("no heat map")?;
    let changed = |look: &Look| -> Vec<bool> {
        let pairs = look.charts.iter().zip(&visit.first.charts);
        pairs
            .map(|(now, first)| now.digest != first.digest)
            .collect()
    };
    assert_eq!(explored.cursors, 4);

    // The native counters have their own times, and so their own zoom.
    let charts = visit.first.charts.len();
    let of_calls = charts - NATIVE_CHARTS.len();
    let zoomed = Vec::from_iter((0..charts).map(|at| at < of_calls));
    assert_eq!(changed(&explored.zoomed), zoomed);
    explored.zoomed.chart("Latency over time");

    let second_only = Vec::from_iter((0..charts).map(|at| at == 1));
    assert_eq!(changed(&explored.without_curve), second_only);
    assert_eq!(changed(&explored.restored), vec![false; charts]);
    Ok(())
}

#[test]
fn table_json_csv_and_page_give_the_same_figures() -> Result<()> {
    let top = |format| report(&gluster(), &["--top", "12", "--format", format]);
    let json: Value = serde_json::from_str(&top("json")?)?;
    let (csv, table) = (top("csv")?, top("table")?);
    let visit = visit(&gluster(), &["--top", "12"])?;
    let page = visit
        .first
        .tables
        .iter()
        .find(|it| it.section == "rows")
        .context("no rows")?;
    let rows = json["rows"].as_array().context("no rows")?;
    assert_eq!(
        [rows.len(), page.rows.len(), csv.lines().count() - 1],
        [12; 3]
    );

    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines = table
        .lines()
        .skip_while(|line| !line.starts_with("JOB "))
        .skip(1);
    let names: Vec<_> = csv
        .lines()
        .next()
        .context("no heading")?
        .split(',')
        .collect();
    for (at, (line, record)) in lines.zip(csv.lines().skip(1)).enumerate() {
        assert_eq!(words(line), page.rows[at].join(" "));
        for (heading, name) in [
            ("CALLS", "count"),
            ("PER S", "per_second"),
            ("BYTES", "bytes"),
            ("TIME", "total_ns"),
            ("MEAN", "mean_ns"),
            ("P50", "p50_ns"),
            ("P99", "p99_ns"),
            ("MAX", "max_ns"),
        ] {
            let exact = rows[at][name].as_f64().context(name)?;
            let cell = names
                .iter()
                .zip(record.split(','))
                .find(|it| *it.0 == name)
                .context(name)?;
            assert!(
                (cell.1.parse::<f64>()? - exact).abs() <= exact * 1e-12,
                "{name} in {record}"
            );
            let shown = visit.first.column("rows", heading)[at];
            assert!(
                (amount(shown) - exact).abs() <= exact.max(1.0) * 0.0051,
                "{name}: {shown} for {exact}"
            );
        }
    }

    let whole: Value =
        serde_json::from_str(&report(&gluster(), &["--by", "fs", "--format", "json"])?)?;
    let all = &visit.data()?["timeline"]["lanes"][0]["points"];
    for (field, name) in [(1, "count"), (2, "bytes"), (3, "total_ns")] {
        let charted = all
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|point| point[field].as_u64());
        assert_eq!(charted.sum::<u64>(), whole["rows"][0][name]);
    }
    Ok(())
}

fn amount(shown: &str) -> f64 {
    let (number, unit) = shown.split_once(' ').unwrap_or((shown, ""));
    let units = [
        ("us", 1e3),
        ("ms", 1e6),
        ("s", 1e9),
        ("KiB", 1024.0),
        ("MiB", 1_048_576.0),
    ];
    let factor = units.iter().find(|it| it.0 == unit).map_or(1.0, |it| it.1);
    number.replace(',', "").parse().unwrap_or(0.0) * factor
}

#[test]
fn users_text_stays_text() -> Result<()> {
    let names = [
        "</script><script>alert(1)</script>",
        "<!--<script><img src=x onerror=alert(1)>",
        "=cmd(),\"a\",'b' &lt; {data}",
        "__proto__",
        "a\nb\x1b[2J\u{202e}",
    ];
    let dir = tempfile::tempdir()?;
    let capture = dir.path().join("names.json");
    captures::named(&capture, &names.map(str::to_owned))?;
    let visit = visit(&capture, &[])?;
    let mut expected = [&names[..4], &[r"a\nb\x1b[2J\u{202e}"]].concat();
    expected.sort_unstable();
    for (section, heading) in [("jobs", "JOB"), ("processes", "COMM"), ("calls", "PATH")] {
        let mut shown = visit.first.column(section, heading);
        shown.sort_unstable();
        shown.dedup();
        assert_eq!(shown, expected);
    }
    assert_eq!(
        (visit.first.foreign, visit.narrowed.map(|it| it.foreign)),
        (0, Some(0))
    );
    Ok(())
}

#[test]
fn an_empty_capture_tells_what_was_traced() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let capture = dir.path().join("empty.json");
    captures::empty(&capture)?;
    for text in [visit(&capture, &[])?.first.text, report(&capture, &[])?] {
        for words in ["Nothing was seen", "/mnt/data (ceph)", "ceph vfs"] {
            assert!(text.contains(words), "{text}");
        }
    }
    Ok(())
}

#[test]
fn logs_of_gvp_give_each_volume_and_brick() -> Result<()> {
    for (log, places) in [("gvp.log", 4), ("gvp-client.log", 1)] {
        let log = in_workspace("fixtures/counters/gluster").join(log);
        let look = visit(&log, &["--gluster-version", "10", "--stats"])?.first;
        assert_eq!(look.places.len(), places, "{:?}", look.places);
        assert!(
            look.chart("Throughput")
                .curves
                .contains(&"bytes_written".to_owned())
        );
        for title in &NATIVE_CHARTS[1..] {
            assert!(look.chart(title).curves.contains(&"WRITE".to_owned()));
        }
    }
    Ok(())
}

#[test]
fn mmperfmon_gives_each_counter_by_host_and_device() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let query = dir.path().join("query.txt");
    let text = "Legend:
 1: nsd1|GPFSNSDDisk|disk1|gpfs_nsdds_bytes_read
 2: nsd2|GPFSNSDDisk|disk2|gpfs_nsdds_bytes_read

Row           Timestamp gpfs_nsdds_bytes_read gpfs_nsdds_bytes_read
  1 2026-01-01-00:01:00                  1000                  4000
  2 2026-01-01-00:02:00                  2000                  null
  3 2026-01-01-00:03:00                  3000                  6000
";
    fs::write(&query, text)?;
    let visit = visit(&query, &["--stats"])?;
    assert_eq!(
        visit.first.chart("gpfs_nsdds_bytes_read").curves,
        ["nsd2 disk2", "nsd1 disk1"]
    );
    let second = &visit.data()?["native"][0]["charts"][0]["curves"][1][1];
    assert_eq!(*second, serde_json::json!([4000.0, null, 6000.0]));
    Ok(())
}

#[test]
fn a_day_makes_a_small_page_that_keeps_its_peak() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let capture = dir.path().join("day.json");
    captures::day(&capture)?;
    let visit = visit(&capture, &[])?;
    println!(
        "{} bytes, drawn in {:.0} ms, narrowed in {:.0?} ms",
        visit.html.len(),
        visit.open_ms,
        visit.narrow_ms
    );
    assert!(visit.html.len() < 10_000_000);
    let data = visit.data()?;
    let lanes = data["timeline"]["lanes"].as_array().context("no lanes")?;
    assert_eq!(lanes.len(), 11 * 6);
    let lane = lanes
        .iter()
        .find(|it| it["job"] == 0 && it["op"] == "read")
        .context("no lane")?;
    let points = lane["points"].as_array().context("no points")?;
    assert!(points.len() <= 600);
    let highest = |field: usize| {
        points
            .iter()
            .filter_map(|it| it[field].as_f64())
            .fold(0.0, f64::max)
    };
    let peaks = [
        captures::PEAK_NS,
        captures::PEAK_CALLS,
        captures::PEAK_CALLS << 16,
    ];
    assert_eq!([7, 8, 9].map(highest), peaks.map(|peak| peak as f64));
    let narrowed = visit.narrowed.context("no job to click")?;
    assert_ne!(
        visit.first.chart("Latency over time").digest,
        narrowed.chart("Latency over time").digest
    );
    Ok(())
}
