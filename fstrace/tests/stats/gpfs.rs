use super::*;

const FILE: &str = "gpfs/missing-samples.txt";
/// 2025-06-01T10:01:00Z.
const FIRST: u64 = 1_748_772_060 * SECOND;

#[test]
fn null_is_missing_and_wide_numbers_are_exact() {
    let stats = stats(FILE);
    let bytes =
        |stats: &Stats, fs, fields| stats.with("target", fs).pick("gpfs_fs_bytes_read", fields);
    assert_eq!(
        bytes(&stats, "alpha", "value"),
        json!([[6000], [0], [null]])
    );
    assert_eq!(
        bytes(&stats, "beta", "value"),
        json!([[null], [123_456_789_012_345_678_u64], [null]])
    );
    assert_eq!(
        bytes(&stats.summaries(), "alpha", "bytes_per_second"),
        json!([[50.0]])
    );
    assert_eq!(
        stats.pick("mem_free", "value unit host subsystem time")[0],
        json!([
            2_147_483_648_u64,
            "bytes",
            "node01.example.org",
            "Memory",
            FIRST
        ])
    );
}

#[test]
fn times_are_in_the_named_zone() {
    for zone in ["Etc/GMT+2", "-02:00"] {
        let times = stats(&format!("{FILE} --tz {zone}")).pick("mem_free", "time");
        assert_eq!(times[0][0], FIRST + 7200 * SECOND);
    }
    Desk::new().run(&format!("stats {FILE} --tz Mars"), 2);
}

#[test]
fn the_hour_that_comes_twice_stays_in_order() {
    let desk = Desk::new();
    let rows = " 1 2025-10-26-02:30:00 1\n 2 2025-10-26-02:00:00 2\n 3 2025-10-26-02:30:00 3";
    desk.write(
        "fall",
        format!("Legend:\n 1: a|CPU|cpu_user\nRow Timestamp cpu_user\n{rows}"),
    );
    assert_eq!(
        desk.stats("fall --tz Europe/Paris")
            .pick("cpu_user", "value"),
        json!([[1], [2], [3]])
    );
}

#[test]
fn wrapped_tables_keep_their_columns_even_without_a_heading() {
    let desk = Desk::new();
    let legend = "Legend:\n 1:\ta|GPFSNSDDisk|d1|gpfs_nsdds_bytes_read\n 2:\ta|GPFSNSDDisk|d2|gpfs_nsdds_bytes_read";
    let heading = "Row Timestamp gpfs_nsdds_bytes_read";
    for second in [heading, "R?w"] {
        desk.write("nsd", format!("{legend}\n{heading}\n 1 2025-06-01-10:01:00 5\n{second}\n 1 2025-06-01-10:01:00 1.5 kB"));
        assert_eq!(
            desk.stats("nsd")
                .pick("gpfs_nsdds_bytes_read", "target value"),
            json!([["d1", 5], ["d2", 1536]])
        );
    }
}

#[test]
fn overlapping_files_merge_into_one_series() {
    let desk = Desk::new();
    let later = fixture(FILE)
        .replace("10:03", "10:05")
        .replace("10:02", "10:04")
        .replace("10:01", "10:03");
    desk.write("all/a", later);
    desk.write("all/b", fixture(FILE));
    desk.write("all/notes.txt", "Taken during the outage.");
    let stats = desk.stats(&format!("all {FILE}"));
    assert_eq!(
        stats
            .with("target", "alpha")
            .pick("gpfs_fs_bytes_read", "value"),
        json!([[6000], [0], [6000], [0], [null]])
    );
    assert_eq!(stats.0["skipped"][0]["file"], "all/notes.txt");
}

#[test]
fn csv_has_totals_or_a_row_for_each_bucket() {
    let desk = Desk::new();
    let totals = desk.run(&format!("stats {FILE} --format csv"), 0).0;
    assert!(totals.starts_with("source,host,"));
    assert_eq!(totals.lines().count(), 1 + 3);
    let series = desk
        .run(&format!("stats {FILE} --format csv --series"), 0)
        .0;
    assert!(
        series
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("2025-06-01T10:01:00.000Z,gpfs.mmperfmon,")
    );
    assert_eq!(series.lines().count(), 1 + 9);
}

/// A table for each of `disks`, whose buckets are `minutes` long and hold that many times `each`.
fn query(disks: &[u64], minutes: u64, buckets: u64) -> String {
    let mut text = "Legend:\n".to_owned();
    for (number, disk) in (1..).zip(disks.iter().flat_map(|disk| [disk; 2])) {
        text += &format!("{number}: n|GPFSNSDDisk|d{disk}-{number}|gpfs_nsdds_bytes_read\n");
    }
    for disk in disks {
        text += "Row Timestamp gpfs_nsdds_bytes_read gpfs_nsdds_bytes_read\n";
        for row in 1..=buckets {
            let (minute, bytes) = (row * minutes, disk * minutes);
            text += &format!("{row} 2025-06-01-10:{minute:02}:00 {bytes} {bytes}\n");
        }
    }
    text
}

#[test]
fn a_damaged_heading_moves_no_figure() {
    let (desk, whole) = (Desk::new(), query(&[5, 7], 1, 3));
    desk.write("whole.txt", &whole);
    desk.write(
        "cut.txt",
        whole.replacen("read gpfs_nsdds_bytes_read", "read", 1),
    );
    let cut = desk.stats("cut.txt");
    assert_eq!(cut.rows(), desk.stats("whole.txt").rows());
    cut.warns("cut.txt:6: the heading");
}

#[test]
fn buckets_of_different_lengths_count_once() {
    let desk = Desk::new();
    desk.write("fine.txt", query(&[60], 1, 20));
    desk.write("coarse.txt", query(&[60], 10, 3));
    for files in ["fine.txt coarse.txt", "coarse.txt fine.txt"] {
        let stats = desk.stats(files);
        let totals = stats
            .summaries()
            .pick("gpfs_nsdds_bytes_read", "sum bytes_per_second");
        assert_eq!(totals[0], json!([1800, 1.0]));
        stats.warns("different lengths");
    }
}

#[test]
fn short_buckets_that_tell_of_less_time_give_way() {
    let desk = Desk::new();
    desk.write("fine.txt", query(&[60], 1, 2));
    desk.write("coarse.txt", query(&[60], 10, 3));
    let total = |files| {
        desk.stats(files)
            .summaries()
            .pick("gpfs_nsdds_bytes_read", "sum")
    };
    assert_eq!(total("fine.txt coarse.txt"), total("coarse.txt"));
}

#[test]
fn a_report_takes_the_window_and_counters_of_a_series() {
    let desk = Desk::new();
    desk.write("q.txt", query(&[60], 1, 20));
    let flags = "--from 5m --to 12m --op gpfs_nsdds_bytes_read --format json";
    let (report, _) = desk.run(&format!("report --stats q.txt {flags}"), 0);
    let report: Value = serde_json::from_str(&report).unwrap();
    let stats = Stats(json!({"rows": report["stats"]})).with("target", "d60-1");
    assert_eq!(stats.total("gpfs_nsdds_bytes_read", "sum"), 7 * 60);
    assert_eq!(
        desk.stats("q.txt lustre/llite-2.15.txt --fs gpfs")
            .rows()
            .len(),
        40
    );
}

#[test]
fn one_metric_of_two_subsystems_stays_apart() {
    let legend = "Legend:\n1: a|GPFSFilesystem|c|fs|bytes\n2: a|GPFSFilesystemAPI|c|fs|bytes";
    let stats = stats_of(format!(
        "{legend}\nRow Timestamp bytes bytes\n1 2025-06-01-10:01:00 5 7"
    ));
    assert_eq!(
        stats.summaries().pick("bytes", "subsystem sum"),
        json!([["GPFSFilesystem", 5], ["GPFSFilesystemAPI", 7]])
    );
}

#[test]
fn figures_that_are_replaced_or_have_no_legend_are_told() {
    let text = query(&[5, 7], 1, 3);
    let again = stats_of(format!("{text}{}", text.replace(" 5 5", " 6 5")));
    assert_eq!(
        again
            .with("target", "d5-1")
            .total("gpfs_nsdds_bytes_read", "sum"),
        18
    );
    again.warns("with different figures");
    assert_eq!(stats_of(text.repeat(2)).warnings(), "");
    stats_of(text.replace("4: n|GPFSNSDDisk|d7-4|gpfs_nsdds_bytes_read\n", ""))
        .warns("the legend does not list");
    stats_of(&text[..text.rfind("Row").unwrap()]).warns("no table holds");
}

#[test]
fn only_later_buckets_are_a_change() {
    let desk = Desk::new();
    desk.write("old", query(&[5], 1, 3));
    desk.write("new", query(&[5], 1, 5));
    let change = desk.stats("new --since old --target d5-1");
    assert_eq!(change.total("gpfs_nsdds_bytes_read", "sum"), 10);
}
