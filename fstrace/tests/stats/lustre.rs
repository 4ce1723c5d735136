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

#[test]
fn a_name_on_every_line_is_one_parameter() {
    let counters = stats("lustre/header-stats.txt");
    assert_eq!(
        counters.pick("read_bytes", "target count"),
        json!([["demo-OST0000", 900], ["demo-OST0001", 3]])
    );
    assert_eq!(counters.pick("write_bytes", "count"), json!([[40], [2]]));
    let jobs = stats("lustre/header-job-stats.txt");
    assert_eq!(
        jobs.pick("read_bytes", "target job count"),
        json!([
            ["demo-OST0000", "1001", 900],
            ["demo-OST0000", "1002", 5],
            ["demo-OST0001", "1001", 3]
        ])
    );
    assert_eq!(jobs.pick("punch", "count"), json!([[2], [2], [2]]));
    assert_eq!(counters.warnings() + &jobs.warnings(), "");
}

/// Parameters as `lctl get_param` prints them, if `print` lays out each name and value.
fn parameters(print: impl Fn(&str, &str) -> String) -> String {
    let counters =
        |count| format!("snapshot_time 1750000000.1 secs.nsecs\npunch {count} samples [reqs]");
    let jobs = format!(
        "job_stats:\n{}",
        fixture("lustre/job-template.txt").trim_end()
    );
    [
        ("version", "2.17.0"),
        ("obdfilter.a-OST0000.stats", &counters(9)),
        ("at_max", "600"),
        ("obdfilter.a-OST0000.job_stats", &jobs.replace("@N@", "7")),
        (
            "obdfilter.a-OST0001.brw_stats",
            "snapshot_time: 1.0\n\n1:  5 50 50 | 5 50 50",
        ),
        ("obdfilter.a-OST0001.stats", &counters(4)),
        ("obdfilter.a-OST0001.job_stats", &jobs.replace("@N@", "8")),
    ]
    .map(|(name, value)| print(name, value) + "\n")
    .concat()
}

#[test]
fn the_options_of_get_param_change_no_row() {
    fn plain(name: &str, value: &str) -> String {
        format!(
            "{name}={}{value}",
            if value.contains('\n') { "\n" } else { "" }
        )
    }
    let expected = stats_of(parameters(plain));
    assert_eq!(
        expected.pick("punch", "target count"),
        json!([["a-OST0000", 9], ["a-OST0001", 4]])
    );
    assert_eq!(
        expected.pick("write_bytes", "target job"),
        json!([["a-OST0000", "7"], ["a-OST0001", "8"]])
    );
    let options: [fn(&str, &str) -> String; 5] = [
        |name, value| Vec::from_iter(value.lines().map(|it| format!("{name}={it}"))).join("\n"),
        |name, value| plain(&format!("{name}="), value),
        |name, value| plain(&format!("/sys/fs/lustre/{}", name.replace('.', "/")), value),
        |name, value| format!("{name}: {value}"),
        |name, value| format!("    {}", plain(name, value).replace('\n', "\n    ")),
    ];
    for option in options {
        let text = parameters(option);
        let stats = stats_of(&text);
        assert_eq!(stats.rows(), expected.rows(), "{text}");
        assert_eq!(stats.warnings(), "", "{text}");
    }
}

#[test]
fn targets_whose_names_an_option_hides_stay_apart() {
    let bare = stats_of(parameters(|name, value| match name.contains('.') {
        true => value.to_owned(),
        false => String::new(),
    }));
    assert_eq!(
        bare.pick("punch", "target count part"),
        json!([[null, 9, null], [null, 4, "2"]])
    );
    assert_eq!(
        bare.pick("write_bytes", "job part"),
        json!([["7", null], ["8", "2"]])
    );
    assert_eq!(bare.warnings(), "");

    let text = parameters(|name, value| format!("{name}=\n{value}"));
    let folded = stats_of(text.replace("OST0000", "OST*").replace("OST0001", "OST*"));
    assert_eq!(
        folded.pick("punch", "count part"),
        json!([[9, null], [4, "2"]])
    );
    folded.warns("without -b");
    stats_of(parameters(|name, _| format!("{name}="))).warns("without -N");
}

#[test]
fn the_counters_of_a_target_whose_name_is_lost_go_to_no_other() {
    let text = fixture("lustre/targets-without-jobs.txt");
    let lost = text.replace("MDT0000.job_stats=", "MDT0000.job_stats=job_stats:");
    let lost = stats_of(lost.replace("obdfilter.demo-OST0000.job_stats=\n", ""));
    assert_eq!(
        lost.pick("write_bytes", "target job"),
        json!([[null, "4106"]])
    );
    let grepped = stats_of("punch 9 samples [reqs]\npunch 4 samples [reqs]");
    assert_eq!(
        grepped.pick("punch", "count part"),
        json!([[9, null], [4, "2"]])
    );
}
