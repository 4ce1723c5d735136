//! mmpmon's `fs_io_s`. Its fixtures are made from the format that IBM documents, not by GPFS.

use super::*;

const BEFORE: &str = "gpfs/mmpmon-made-before.txt";
const AFTER: &str = "gpfs/mmpmon-made-after.txt";
const READABLE: &str = "gpfs/mmpmon-made-readable.txt";
const UNMOUNTED: &str = "gpfs/mmpmon-made-unmounted.txt";
const LIVE: &str = "--no-source all --source mmpmon";

#[test]
fn every_form_gives_the_same_rows() {
    let expected = stats(AFTER);
    assert_eq!(
        expected.pick("read_bytes", "host target cluster sum"),
        json!([
            ["node1", "scratch", "hpc.example.org", 17_825_792],
            ["node1", "home", "store.example.org", 0]
        ])
    );
    let (terse, readable) = (fixture(AFTER), fixture(READABLE));
    let heading = readable.lines().next().unwrap();
    for text in [
        readable.replace(&format!("\n{heading}\n"), "\n"),
        format!("mmpmon> fs_io_s\n{readable}mmpmon> \n"),
        format!("mmpmon> {terse}mmpmon> "),
        terse.replace(" _br_", "\n_br_"),
        terse.replace('\n', " _new_ 7\n"),
        terse.clone() + &fixture(UNMOUNTED),
        readable.lines().map(|it| format!("n1: {it}\n")).collect(),
        readable,
    ] {
        assert_eq!(stats_of(&text).0, expected.0, "{text}");
    }
}

#[test]
fn a_change_is_timed_by_the_answers_and_survives_another_monitors_reset() {
    let fields = "count per_second";
    let change = stats(&format!("{READABLE} --since {BEFORE}"));
    assert_eq!(change.pick("read", fields), json!([[1000, 100.0]]));
    let desk = Desk::new();
    desk.write(
        "reset",
        fixture(BEFORE).replace("_t_ 1750000000", "_t_ 1750000020"),
    );
    let change = desk.stats(&format!("reset --since {AFTER}"));
    assert_eq!(change.pick("read", fields), json!([[700, 70.0]]));
}

#[test]
fn failures_and_gaps_are_named() {
    let terse = fixture(AFTER);
    let failed = "mmpmon node 192.0.2.3 name node3 fs_io_s status 2\n";
    stats_of(terse.clone() + failed).warns("failed on node3");
    let unmounted = failed.replace("status 2", "status 1") + "no file systems mounted\n";
    stats_of(unmounted).warns("no GPFS file system is mounted");
    stats_of(fixture(READABLE).split_once("disks").unwrap().1).warns("top is cut off");
    stats_of(terse.replace(" _iu_ 44", "")).warns("lacks some of its counters");
    let desk = Desk::new();
    desk.write("damaged", fixture(BEFORE).replace("_rdc_ 700", "_rdc_ 7x0"));
    let change = desk.stats(&format!("{AFTER} --since damaged"));
    change.warns("damaged:1: expected mmpmon's answer");
    assert_eq!(change.total("read", "count"), 0);
}

#[test]
fn the_live_source_asks_only_for_fs_io_s() {
    let desk = Desk::new();
    let answer = format!("if [ -e asked ]; then cat {AFTER}; else touch asked; cat {BEFORE}; fi");
    desk.stand_in("mmpmon", &format!("cat >>requests; {answer}"));
    desk.run("stats --root lustre/root-2.12", 0);
    assert!(!desk.path("requests").exists());
    let mut command = desk.command(&format!("stats {LIVE} -i 200ms -c 600 --format json"));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut counts = intervals(&mut child).map(|stats| stats.total("read", "count"));
    assert_eq!(counts.find(|count| *count > 0), Some(1000));
    drop(counts);
    assert!(child.wait().unwrap().success());
    let read = |name| fs::read_to_string(desk.path(name)).unwrap();
    let requests = read("requests");
    assert!(requests.lines().count() >= 2);
    assert!(requests.lines().all(|it| it == "fs_io_s"), "{requests}");
    assert_eq!(read("mmpmon.arguments"), "-p\n-s\n");
}

#[test]
fn the_live_source_says_why_it_has_nothing() {
    for (body, reason) in [
        (
            &*format!("cat {UNMOUNTED}"),
            "no GPFS file system is mounted",
        ),
        ("echo 'not root' >&2; exit 1", "`mmpmon` failed: not root"),
    ] {
        let desk = Desk::new();
        desk.stand_in("mmpmon", body);
        let errors = desk.run(&format!("stats {LIVE}"), 1).1;
        assert!(errors.contains(reason), "{errors}");
    }
}
