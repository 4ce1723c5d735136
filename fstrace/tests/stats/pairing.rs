//! Inputs that only their files' names tell apart, and how `--since` pairs them.

use super::*;

const WAITS: &str = "req_waittime";
const IN_ORDER: &str = "paired in order";

fn service(second: u64, count: u64) -> String {
    format!(
        "ost.OSS.ost_io.stats=\nsnapshot_time {}.1 secs.nsecs\n{WAITS} {count} samples [reqs]\n",
        1_750_000_000 + second
    )
}

fn desk(files: &[(&str, String)]) -> Desk {
    let desk = Desk::new();
    files.iter().for_each(|(name, text)| desk.write(name, text));
    desk
}

#[test]
fn parts_are_paired_with_files_in_order() {
    let dump = |count: u64| {
        let latency = json!({"avgcount": count, "sum": count});
        format!("{}\n", json!({"mds": {"reply_latency": latency}}))
    };
    let desk = desk(&[
        ("old.json", dump(10) + &dump(200)),
        ("new/a.json", dump(11)),
        ("new/b.json", dump(220)),
        ("last.json", dump(14) + &dump(260)),
    ]);
    desk.run("stats old.json -o base.json", 0);
    for (arguments, counts) in [
        ("new --since old.json", [1, 20]),
        ("new --since base.json", [1, 20]),
        ("last.json --since new", [3, 40]),
    ] {
        let stats = desk.stats(arguments);
        assert_eq!(
            stats.pick("reply_latency", "count"),
            json!(counts.map(|it| [it]))
        );
        stats.warns(IN_ORDER);
    }
}

#[test]
fn the_only_host_that_answered_is_paired_with_itself() {
    let desk = desk(&[
        ("d/oss1", service(0, 5)),
        ("d/oss2", service(0, 70)),
        ("e/oss1", String::new()),
        ("e/oss2", service(10, 900)),
        ("f/oss1", service(20, 1000)),
        ("f/oss2", service(20, 904)),
        ("g/oss3", service(30, 2000)),
    ]);
    let fewer = desk.stats("e --since d");
    assert_eq!(fewer.pick(WAITS, "count per_second"), json!([[830, 83.0]]));
    fewer.warns("e/oss1 gave no counters");
    assert!(!fewer.warnings().contains(IN_ORDER));
    let more = desk.stats("f --since e");
    assert_eq!(more.pick(WAITS, "host count"), json!([["oss2", 4]]));
    more.warns("nothing to compare them with: lustre.ost oss1");

    assert!(desk.stats("g --since d").rows().is_empty());
    desk.stats("g --since e")
        .warns("such as g/oss3 with e/oss2");
    assert_eq!(desk.stats("f --since d").warnings().lines().count(), 1);
}

#[test]
fn a_node_is_paired_with_the_copy_of_its_tree() {
    let lnet = |sent: u64| format!("0 4 0 {sent} 388 0 0 1000 1000 0 0\n");
    let desk = desk(&[
        ("before/lctl/stats.txt", format!("stats={}", lnet(406))),
        ("before/sys/kernel/debug/lnet/stats", lnet(388)),
        ("after/sys/kernel/debug/lnet/stats", lnet(1616)),
        ("after/sys/fs/lustre/version", "2.15.5\n".into()),
    ]);
    assert_eq!(
        desk.stats("before").pick("send_count", "count"),
        json!([[406], [388]])
    );
    let stats = desk.stats("--root after --since before");
    assert_eq!(stats.pick("send_count", "count"), json!([[1228]]));
}

#[test]
fn names_of_files_that_keep_rows_apart_are_told_once() {
    let files = ["run1", "run2", "a.txt", "b.txt"];
    let desk = desk(&[0, 1, 2, 3].map(|at| (files[at], service(at as u64, 5 + at as u64))));
    for (files, how) in [
        ("run1 run2", "as the host (run1 and run2)"),
        ("a.txt b.txt", "as the label input (a.txt and b.txt)"),
    ] {
        let stats = desk.stats(files);
        assert_eq!(stats.warnings(), kept_apart(how));
    }
    assert_eq!(desk.stats("run2 --since run1").warnings(), "");
}

#[test]
fn a_stray_file_is_no_host_that_gave_nothing() {
    let desk = desk(&[
        ("out/stats.txt", service(0, 5)),
        ("out/README1", "Dear user,\n".into()),
    ]);
    assert_eq!(desk.stats("out").warnings(), "");
}
