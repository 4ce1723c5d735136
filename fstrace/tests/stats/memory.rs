//! Large inputs, and those past a limit, in a capped address space.

use std::fmt::Write;

use super::*;

impl Desk {
    /// Standard output and standard error of `stats`, with so many MiB of address space.
    #[track_caller]
    fn capped(&self, mebibytes: u64, arguments: &str, status: i32) -> (String, String) {
        let script = format!(
            "ulimit -v {}; exec \"$0\" stats {arguments}",
            mebibytes << 10
        );
        let output = Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_fstrace")])
            .current_dir(self.path(""))
            .output()
            .unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(status), "{arguments}: {errors}");
        (out, errors)
    }
}

fn jobs(count: u64) -> String {
    let template = fixture("lustre/job-template.txt");
    let jobs = (0..count).map(|job| template.replace("@N@", &job.to_string()));
    format!("job_stats:\n{}", String::from_iter(jobs))
}

#[test]
fn a_day_of_minutes_for_1920_disks_takes_little_memory() {
    let (desk, mut text) = (Desk::new(), "Legend:\n".to_owned());
    for disk in 0..1920 {
        let (number, host, disk) = (disk + 1, disk / 120, disk % 120);
        writeln!(
            text,
            "{number}: n{host}|GPFSNSDDisk|d{disk}|gpfs_nsdds_bytes_read"
        )
        .unwrap();
    }
    writeln!(
        text,
        "Row Timestamp{}",
        " gpfs_nsdds_bytes_read".repeat(1920)
    )
    .unwrap();
    for minute in 0..1440 {
        let time = format!("2025-01-01-{:02}:{:02}:00", minute / 60, minute % 60);
        writeln!(text, "{} {time}{}", minute + 1, " 12345".repeat(1920)).unwrap();
    }
    desk.write("day", text);
    let csv = desk.capped(300, "day --tz UTC --format csv", 0).0;
    let sums = csv
        .lines()
        .skip(1)
        .map(|row| row.split(',').nth(9).unwrap());
    assert_eq!(Vec::from_iter(sums), ["17776800"; 1920]);
}

#[test]
fn a_table_of_250_000_jobs_is_not_held_as_text() {
    let desk = Desk::new();
    desk.write("jobs", jobs(250_000));
    let table = desk.capped(400, "jobs", 0).0;
    assert_eq!(table.matches(" write_bytes ").count(), 250_000);
}

#[test]
fn more_counters_than_fit_are_refused_with_the_way_out() {
    let desk = Desk::new();
    desk.write("jobs", jobs(120_000));
    let (out, errors) = desk.capped(110, "jobs", 1);
    assert!(out.is_empty() && errors.contains("with --top or --job"));
    assert!(
        desk.capped(110, "jobs --top 1", 0)
            .0
            .contains("(119999 others)")
    );
}

#[test]
fn its_own_json_has_no_limit_of_size() {
    let desk = Desk::new();
    let row = |job| {
        let note = "x".repeat(1 << 20);
        json!({"source": "lustre.job_stats", "job": format!("{job}"), "name": "open", "count": 2, "note": note})
    };
    let rows = Vec::from_iter((0..70).map(|job| row(job).to_string())).join(",\n");
    desk.write("own", format!("{{\"rows\": [\n{rows}\n]}}"));
    let stats = Stats::parse(&desk.capped(150, "own --format json", 0).0);
    assert_eq!(stats.total("open", "count"), 140);
}

#[test]
fn what_is_past_a_limit_is_refused_within_a_gibibyte() {
    let desk = Desk::new();
    let long_string = format!("\"{}\",\n", "x".repeat(1 << 20));
    for (text, limit) in [
        (format!("[\n{}0]", "0,\n".repeat(5_000_000)), "4 million"),
        (
            format!("{{\"a\": [{}0]}}", "{\"b\":0},".repeat(1_000_000)),
            "4 million",
        ),
        (format!("[\n{}0]", long_string.repeat(65)), "64 MiB"),
        (
            format!("<cliOutput>{}", "<a></a>".repeat(1_000_001)),
            "1 million",
        ),
        (
            String::from_iter((0..3000).map(|it| format!("c{it} 1 samples [reqs]\n"))),
            "limit of 2000",
        ),
        ("n[1-70000]: job_stats:".to_owned(), "limit of 65536"),
    ] {
        desk.write("big", text);
        let errors = desk.capped(1024, "big", 1).1;
        assert!(errors.contains(limit), "{limit}: {errors}");
    }
}
