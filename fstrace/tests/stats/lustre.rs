use super::*;

#[test]
fn a_count_is_a_count_whether_or_not_latencies_follow_it() {
    for (file, mean) in [("2.12", json!(null)), ("2.15", json!(50_000.0))] {
        let stats = stats(&format!("lustre/llite-{file}.txt"));
        assert_eq!(stats.pick("open", "count mean"), json!([[6, mean]]));
        assert_eq!(
            stats.pick("read_bytes", "sum unit"),
            json!([[1024, "bytes"]])
        );
    }
}

#[test]
fn jobs_that_expired_or_restarted_give_no_negative_or_inflated_change() {
    let stats = stats("lustre/restarted-jobs-after.txt --since lustre/restarted-jobs-before.txt");
    assert_eq!(
        stats.pick("write_bytes", "job count max"),
        json!([
            ["4107", 4, null],
            ["4108", 25, null],
            ["4109", 15, null],
            ["4111", 6, null]
        ])
    );
    let swapped = "stats lustre/restarted-jobs-before.txt --since lustre/restarted-jobs-after.txt";
    assert!(
        Desk::new()
            .run(swapped, 1)
            .1
            .contains("name the older with --since")
    );
}

#[test]
fn cleared_stats_count_from_zero_and_a_late_target_not_at_all() {
    let desk = Desk::new();
    let file =
        |target, time, lines| format!("obdfilter.{target}.stats=\nsnapshot_time {time}\n{lines}\n");
    desk.write(
        "old",
        file("a", 100, "punch 50 samples [reqs]\nsync 5 samples [reqs]"),
    );
    let late = file("b", 110, "punch 1000000 samples [reqs]");
    desk.write(
        "new",
        file("a", 110, "punch 20 samples [reqs]\nsync 30 samples [reqs]") + &late,
    );
    let stats = desk.stats("new --since old");
    assert_eq!(
        stats.pick("punch", "target count per_second"),
        json!([["a", 20, 2.0]])
    );
    assert_eq!(stats.pick("sync", "count"), json!([[30]]));
    stats.warns("nothing to compare them with: lustre.obdfilter b");
}

#[test]
fn a_damaged_line_in_either_file_inflates_no_change() {
    let desk = Desk::new();
    desk.write("old", "snapshot_time 100\nopen 9#0 samples [reqs]\nclose 900 samples [reqs]\nseek 7 samples [reqs]");
    desk.write("new", "snapshot_time 110\nopen 910 samples [reqs]\nclose 9#0 samples [reqs]\nseek 9 samples [reqs]");
    let stats = desk.stats("new --since old");
    assert_eq!(stats.rows().len(), 1);
    assert_eq!(stats.pick("seek", "count"), json!([[2]]));
}

#[test]
fn a_server_without_jobs_is_no_error_and_its_later_jobs_are_new() {
    let desk = Desk::new();
    desk.write(
        "job",
        format!("job_stats:\n{}", fixture("lustre/job-template.txt")),
    );
    for text in ["", "job_stats:\n"] {
        desk.write("none", text);
        assert!(desk.stats("none").rows().is_empty());
        assert_eq!(
            desk.stats("job --since none").total("write_bytes", "count"),
            3
        );
    }
    let stats = desk.stats("lustre/targets-without-jobs.txt");
    assert_eq!(
        stats.pick("write_bytes", "target job sum"),
        json!([["demo-OST0000", "4106", 4096]])
    );
    assert_eq!(
        stats.summaries().pick("jobs", "value"),
        json!([[0], [1], [0]])
    );
}

#[test]
fn the_remainder_keeps_the_total_of_100_000_jobs_exact() {
    let desk = Desk::new();
    let template = fixture("lustre/job-template.txt");
    let jobs = (1..=100_000).map(|job| template.replace("@N@", &job.to_string()));
    let busy = template.replace("@N@", "busy").replace("   3,", "   4,");
    desk.write(
        "jobs",
        format!("job_stats:\n{}{busy}", String::from_iter(jobs)),
    );
    assert_eq!(
        desk.stats("jobs --top 2")
            .pick("write_bytes", "job count sum remainder"),
        json!([
            ["busy", 4, 12_288, null],
            ["1", 3, 12_288, null],
            [null, 299_997, 1_228_787_712, "99999"]
        ])
    );
}

#[test]
fn empty_and_duplicate_ids_keep_their_bytes() {
    let stats = stats("lustre/ids-empty-and-duplicate.txt");
    assert_eq!(
        stats.pick("write_bytes", "job sum unattributed"),
        json!([
            [null, 8192, "no_job"],
            [".0", 4096, null],
            ["4103", 28_672, null],
            [":2001:node01", 24_576, "no_job"]
        ])
    );
    assert_eq!(stats.with("job", "4103").total("write_bytes", "count"), 7);
    stats.warns("job 4103 is a duplicate");
}

#[test]
fn bare_ids_stay_as_they_are() {
    assert_eq!(
        stats("lustre/ids-with-punctuation.txt").pick("write_bytes", "job sum"),
        json!([
            ["kworker/7:2.0", 4096],
            ["Solver Pool 3.2001", 8192],
            ["(sd-helper).0", 12_288],
            ["a: b #c.2001", 16_384],
            ["007", 20_480],
        ])
    );
}

#[test]
fn quoted_ids_are_the_same_however_they_are_escaped() {
    let stats = stats("lustre/ids-in-quotes.txt");
    let bytes = |job: &str| stats.with("job", job).total("write_bytes", "sum");
    assert_eq!(
        ["4102:2001:node01", "my tool.2001", "café.2001", "@node01"].map(bytes),
        [20_480, 8192, 12_288, 20_480]
    );
    let desk = Desk::new();
    desk.write(
        "half",
        b"- job_id: \"\xc3\\xA9\"\n  open: { samples: 1, unit: reqs }",
    );
    assert_eq!(
        desk.stats("half --job é").pick("open", "job"),
        json!([["é"]])
    );
}

#[test]
fn the_counters_of_a_job_whose_id_is_lost_go_to_no_other() {
    let desk = Desk::new();
    let text = fixture("lustre/ids-with-punctuation.txt");
    desk.write("jobs", text.replace("- job_id:          007", "###"));
    let stats = desk.stats("jobs");
    assert_eq!(
        stats
            .with("job", "a: b #c.2001")
            .total("write_bytes", "sum"),
        16_384
    );
    assert_eq!(
        stats
            .with("job", Value::Null)
            .pick("write_bytes", "sum unattributed"),
        json!([[20_480, "unknown"]])
    );
}

#[test]
fn figures_that_fill_their_column_or_wrap_onto_the_next_line_are_read() {
    let desk = Desk::new();
    let line =
        "  write_bytes: { samples:2, unit: bytes, min:16777216, max:16777216, sum:\n33554432 }";
    desk.write(
        "jobs",
        format!("job_stats:\n- job_id: 1\n  open: {{ samples: 3\n{line}\n"),
    );
    let stats = desk.stats("jobs");
    assert_eq!(
        stats.pick("write_bytes", "count sum"),
        json!([[2, 33_554_432]])
    );
    assert_eq!(
        stats.warnings(),
        "jobs:3: the counter is cut short; the line is left out"
    );
}

#[test]
fn a_sum_that_overflowed_is_unknown() {
    let stats = stats("lustre/negative-sum.txt");
    assert_eq!(
        stats.pick("read", "count sum mean stdev"),
        json!([[5000, null, null, null]])
    );
    assert_eq!(stats.pick("write", "count mean"), json!([[4, 100_000.0]]));
    stats.warns("negative-sum.txt:3: the sum of read");
}

#[test]
fn header_fields_are_no_counters() {
    let new = stats("lustre/job-header-2.16.txt");
    assert_eq!(new.pick("write", "count mean"), json!([[2, 450_000.0]]));
    assert_eq!(
        new.pick("write_bytes", "histogram"),
        json!([[[[1_048_576, 2]]]])
    );
    for stats in [new, stats("lustre/job-header-2.15.0.txt")] {
        assert_eq!(
            stats.pick("write_bytes", "job count sum length_ns time"),
            json!([["4105", 2, 2_097_152, 60 * SECOND, null]])
        );
        assert_eq!(stats.warnings(), "");
    }
}

#[test]
fn a_real_workload_shows_between_two_dumps() {
    let stats = stats("lustre/after --since lustre/before");
    let job = stats.with("job", "1001");
    assert_eq!(job.total("write_bytes", "sum"), 13_107_200);
    assert_eq!(
        job.pick("mkdir", "target count fs"),
        json!([["lustre-MDT0000", 1, "lustre"]])
    );
    let llite = stats.with("source", "lustre.llite");
    assert_eq!(
        llite.pick("write_bytes", "count sum"),
        json!([[65, 17_039_360]])
    );
    assert!(stats.total("send_length", "sum") > 17_039_360);
}

#[test]
fn histograms_are_skipped_not_misread() {
    let stats = stats("lustre/rpc-stats.txt");
    assert!(stats.rows().is_empty());
    stats.warns("not counters");
}

#[test]
fn stats_are_found_in_debugfs_and_missed_aloud_without_it() {
    let desk = Desk::new();
    let stats = desk.stats("--root lustre/root-2.12");
    assert_eq!(
        stats.pick("open", "count fs host"),
        json!([[7, "demo", null], [2, "demo", null]])
    );
    desk.write("root/sys/fs/lustre/version", "2.12.9\n");
    desk.write(
        "root/proc/fs/lustre/llite/demo-ffff000000001000/max_cached_mb",
        "1\n",
    );
    let (out, errors) = desk.run("stats --root root", 1);
    assert!(out.is_empty() && errors.contains("unavailable") && errors.contains("debugfs"));
    desk.write(
        "root/proc/fs/lustre/llite/demo-ffff000000001000/stats",
        fixture("lustre/llite-2.12.txt"),
    );
    assert_eq!(desk.stats("--root root").total("open", "count"), 6);
}

#[test]
fn a_report_joins_a_capture_with_saved_job_stats_and_says_what_they_cover() {
    let desk = Desk::new();
    let report = "report lustre/capture.json --stats lustre/after";
    let text = desk.run(report, 0).0;
    let mkdir = text
        .lines()
        .find(|line| line.contains("mkdir") && line.contains('|'));
    let cells: Vec<_> = mkdir.unwrap().split_whitespace().collect();
    assert_eq!(cells.join(" "), "1001 mkdir 1 - 537 ms | 1 - - 20.0 ms -");
    assert!(
        ["different things", "whole life", "servers only"]
            .iter()
            .all(|s| text.contains(s))
    );
    let since = Stats::parse(
        &desk
            .run(&format!("{report} --since lustre/before --format json"), 0)
            .0,
    );
    assert_eq!(since.0["join"][0]["servers"]["window"], "since");
    assert_eq!(since.0["join"][0]["servers"]["write_bytes"], 13_107_200);
    assert!(
        desk.run("report --stats gluster/profile-1.txt", 0)
            .0
            .contains("WRITE")
    );
    desk.stats("lustre/capture.json").warns("`fstrace report`");
}
