//! `report --format html`, as a browser shows it.

mod browser;
mod readers;
mod selection;

use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;

use self::browser::{Page, report};
use crate::{captures, gluster, in_workspace};

const NATIVE_CHARTS: [&str; 6] = [
    "Throughput",
    "Calls a second",
    "Share of latency",
    "Mean latency",
    "Minimum latency",
    "Maximum latency",
];

#[test]
fn charts_are_drawn_in_both_schemes_and_native_tables_mix_nothing() -> Result<()> {
    let steps = ["hover|#time .grid .area|0.5", "dark"];
    let [first, pointed, dark] = Page::of(&[&gluster()], &[])?.visit(&steps)?;
    let titles = [
        "Latency over time",
        "Calls a second",
        "Share of latency",
        "Latency of lookup",
    ];
    for title in titles.iter().chain(&NATIVE_CHARTS[3..]) {
        assert_ne!(first.chart(title).digest, dark.chart(title).digest);
    }
    assert_ne!(first.background, dark.background);
    assert!(pointed.tooltip().contains("read") && pointed.tooltip().contains("B/s"));
    assert!(first.places.len() == 4 && first.places[0].contains("(3 bricks)"));
    assert_eq!(
        first
            .chart("Mean latency of write on each server")
            .curves
            .len(),
        3
    );

    let times = first.table("gluster.profile: times");
    let sums = times.column("SUM").into_iter().map(amount);
    assert!(!times.rows.is_empty() && sums.rev().is_sorted());
    assert!(times.column("SUM").iter().all(|it| it.ends_with('s')));
    Ok(())
}

#[test]
fn only_real_errors_are_red() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let capture = dir.path().join("errors.json");
    captures::failing(&capture, &["ENOSYS", "EAGAIN", "EIO"])?;
    let [look] = Page::of(&[&capture], &[])?.visit(&[])?;
    for title in ["Jobs", "Processes", "Calls by"] {
        assert_eq!(look.table(title).rows.len(), 3);
        assert_eq!(look.table(title).alarms, ["1 EIO"]);
    }
    Ok(())
}

#[test]
fn table_json_csv_and_page_give_the_same_figures() -> Result<()> {
    let top = |format| report(&[&gluster()], &["--top", "12", "--format", format]);
    let json: Value = serde_json::from_str(&top("json")?)?;
    let (csv, table) = (top("csv")?, top("table")?);
    let [look] = Page::of(&[&gluster()], &["--top", "12"])?.visit(&[])?;
    let page = look.table("Calls by job and op");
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
            let shown = page.column(heading)[at];
            assert!(
                (amount(shown) - exact).abs() <= exact.max(1.0) * 0.0051,
                "{name}: {shown} for {exact}"
            );
        }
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
    let [first, narrowed] = Page::of(&[&capture], &[])?.visit(&["click|#jobs .pick"])?;
    let mut expected = [&names[..4], &[r"a\nb\x1b[2J\u{202e}"]].concat();
    expected.sort_unstable();
    for (title, heading) in [
        ("Jobs", "JOB"),
        ("Processes", "COMM"),
        ("Slow", "PATH"),
        ("Calls that were", "PATH"),
    ] {
        let mut shown = first.table(title).column(heading);
        shown.sort_unstable();
        shown.dedup();
        assert_eq!(shown, expected);
    }
    assert_eq!((first.foreign, narrowed.foreign), (0, 0));
    assert_eq!(
        narrowed.table("Jobs").column("JOB"),
        [&narrowed.address["job"]]
    );
    Ok(())
}

#[test]
fn an_empty_capture_tells_what_was_traced() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let capture = dir.path().join("empty.json");
    captures::empty(&capture)?;
    let [look] = Page::of(&[&capture], &[])?.visit(&[])?;
    for text in [look.text, report(&[&capture], &[])?] {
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
        let [look] = Page::of(&[&log], &["--gluster-version", "10", "--stats"])?.visit(&[])?;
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
    let page = Page::of(&[&query], &["--stats"])?;
    let [look] = page.visit(&[])?;
    assert_eq!(
        look.chart("gpfs_nsdds_bytes_read").curves,
        ["nsd2 disk2", "nsd1 disk1"]
    );
    let second = &page.data()?["native"][0]["charts"][0]["curves"][1][1];
    assert_eq!(*second, serde_json::json!([4000.0, null, 6000.0]));
    Ok(())
}

#[test]
fn a_day_makes_a_small_page_that_keeps_its_peak() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let capture = dir.path().join("day.json");
    captures::day(&capture)?;
    let page = Page::of(&[&capture], &[])?;
    let steps = [
        "choose|Job|job0",
        "drag|.heat .area|0.566|0.580",
        "hover|#time .grid > :nth-child(2) .area|0.5",
    ];
    let [first, job, zoomed, peak] = page.visit(&steps)?;
    let [opened, narrowed] = [&first, &job].map(|it| it.milliseconds);
    println!(
        "{} bytes, drawn in {opened:.0} ms, narrowed in {narrowed:.0} ms",
        page.html.len()
    );
    assert!(page.html.len() < 10_000_000);
    assert_eq!(first.table("Jobs").rows.len(), 10);
    assert_ne!(
        first.chart("Latency over time").digest,
        job.chart("Latency over time").digest
    );
    assert_eq!(zoomed.tiles["Slowest call"], "17.2 s");

    assert!(
        peak.tooltip().contains("read, peak 70,001"),
        "{}",
        peak.tooltip()
    );
    Ok(())
}

#[test]
fn cumulative_rows_stand_apart_and_an_idle_curve_has_no_legend() -> Result<()> {
    let log = in_workspace("fixtures/counters/gluster/gvp.log");
    let [look] = Page::of(&[&log], &["--gluster-version", "10", "--stats"])?.visit(&[])?;
    for window in ["cumulative", "interval"] {
        let windows = look
            .table(&format!("gluster.profile: times, {window}"))
            .column("WINDOW");
        assert!(
            !windows.is_empty() && windows.iter().all(|it| *it == window),
            "{windows:?}"
        );
    }

    let dir = tempfile::tempdir()?;
    let query = dir.path().join("query.txt");
    let text = "Legend:
 1: nsd1|GPFSNSDDisk|busy|gpfs_nsdds_bytes_read
 2: nsd1|GPFSNSDDisk|idle|gpfs_nsdds_bytes_read

Row           Timestamp gpfs_nsdds_bytes_read gpfs_nsdds_bytes_read
  1 2026-01-01-00:01:00                  1000                     0
  2 2026-01-01-00:02:00                  2000                     0
";
    fs::write(&query, text)?;
    let [look] = Page::of(&[&query], &["--stats"])?.visit(&[])?;
    let curves = &look.chart("gpfs_nsdds_bytes_read").curves;
    assert!(
        curves.len() == 1 && curves[0].contains("busy"),
        "{curves:?}"
    );
    Ok(())
}
