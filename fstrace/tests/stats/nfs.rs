//! mountstats. The `linux-6.1` fixtures are a real client's, around 7 mkdir, 13 direct writes and
//! 11 direct reads on each mount. The `edited` ones are made from them.

use super::*;

const BEFORE: &str = "nfs/linux-6.1-before.txt";
const AFTER: &str = "nfs/linux-6.1-after.txt";
const SHARED: &str = "nfs/edited-shared.txt";
const MILLISECOND: u64 = 1_000_000;

/// The fixture's NFS 3 mount, with another source, path, age and number of reads.
fn mount(source: &str, path: &str, age: u64, reads: u64) -> String {
    let text = fixture(AFTER);
    let (_, rest) = text.split_once("/mnt/nfs3").unwrap();
    let rest = (rest.split_once("\n\n").unwrap().0)
        .replace("age:\t60", &format!("age:\t{age}"))
        .replace("READ: 11 11", &format!("READ: {reads} {reads}"));
    format!("device {source} mounted on {path}{rest}\n\n")
}

fn change(before: &str, after: &str) -> Stats {
    let desk = Desk::new();
    desk.write("before", before);
    desk.write("after", after);
    desk.stats("after --since before")
}

#[test]
fn a_change_has_the_calls_that_were_made() {
    let stats = stats(&format!("{AFTER} --since {BEFORE}"));
    assert_eq!(stats.warnings(), "");
    assert_eq!(
        stats.pick("write", "target mount version count sum"),
        json!([
            ["192.0.2.20", "/mnt/nfs3", "3", 13, 253 * MILLISECOND],
            ["192.0.2.20", "/mnt/nfs4", "4.2", 13, 294 * MILLISECOND]
        ])
    );
    assert_eq!(
        stats.pick("mkdir", "count length_ns"),
        json!([[7, 6 * SECOND]])
    );
    assert_eq!(stats.total("direct_read_bytes", "sum"), 2 * 11 * 4096);
    assert_eq!(stats.total("lookup_errors", "count"), 3);
    assert_eq!(
        stats.pick("xprt_sends", "count per_second")[0],
        json!([60, 10.0])
    );
}

#[test]
fn what_mounts_share_counts_once() {
    let stats = stats(SHARED);
    assert_eq!(stats.warnings(), "");
    assert_eq!(
        stats.pick("read", "target mount also_at count"),
        json!([
            ["2001:db8::20", "/home/ann", "/home/bob", 11],
            ["2001:db8::20", "/mnt/my data", null, 4]
        ])
    );
    assert_eq!(stats.pick("sequence", "mount count"), json!([[null, 9]]));
    assert_eq!(stats.pick("xprt_sends", "count"), json!([[180]]));
    assert_eq!(stats.pick("xprt_backlog", "mean"), json!([[0.2]]));
    let troubles = ["read_retransmissions", "read_timeouts", "read_errors"];
    assert_eq!(troubles.map(|name| stats.total(name, "count")), [3, 2, 1]);
}

#[test]
fn a_saved_file_shows_one_superblock_by_its_likeness() {
    for (source, path, age, reads, superblocks) in [
        ("nas:/a/sub", "/b", 60, 1050, 1),
        ("nas.example.org:/a", "/b", 61, 1000, 1),
        ("nas:/b", "/b", 60, 1050, 2),
        ("nas:/a", "/b", 60, 999, 2),
        ("nas:/a", "/b", 62, 1000, 2),
        ("nas:/b", "/a", 7, 3, 2),
    ] {
        let stats = stats_of(mount("nas:/a", "/a", 60, 1000) + &mount(source, path, age, reads));
        let rows = |name: &str| stats.with("name", name).rows().len();
        assert_eq!(
            (rows("read"), rows("null")),
            (superblocks, 1),
            "{source} {age} {reads}"
        );
        assert_eq!(stats.warnings(), "");
    }
}

#[test]
fn an_old_kernel_tells_no_errors() {
    let stats = stats("nfs/edited-statvers-1.0.txt");
    assert_eq!(stats.warnings(), "");
    assert_eq!(stats.pick("lookup", "target count"), json!([["nas", 7]]));
    assert_eq!(stats.pick("lookup_errors", "count"), json!([]));
    assert_eq!(stats.total("xprt_sends", "count"), 65);
}

#[test]
fn a_mount_made_between_two_files_counts_from_zero() {
    let mounts = |all: &[(&str, u64, u64)]| -> String {
        let entry =
            |&(path, age, reads): &(&str, _, _)| mount(&format!("nas:{path}"), path, age, reads);
        all.iter().map(entry).collect()
    };
    let stats = change(
        &mounts(&[("/kept", 100, 10), ("/again", 5, 20)]),
        &mounts(&[
            ("/kept", 200, 15),
            ("/again", 30, 27),
            ("/new", 9, 3),
            ("/old", 900, 50),
        ]),
    );
    assert_eq!(
        stats.pick("read", "mount count"),
        json!([["/kept", 5], ["/again", 27], ["/new", 3]])
    );
    stats.warns("nothing to compare them with");
}

#[test]
fn hosts_and_repeated_readings_are_told_apart() {
    let of = |host: &str, name| -> String {
        fixture(name)
            .lines()
            .map(|it| format!("{host}: {it}\n"))
            .collect()
    };
    let stats = stats_of(of("n1", AFTER) + &of("n2", "nfs/no-mounts.txt") + &of("n3", AFTER));
    assert_eq!(
        stats.pick("mkdir", "host count"),
        json!([["n1", 7], ["n3", 7]])
    );
    assert_eq!(stats.warnings(), "");
    let stats = stats_of(fixture(BEFORE) + &fixture(AFTER));
    assert_eq!(stats.pick("fsinfo", "count"), json!([[2], [1]]));
    assert_eq!(stats.total("mkdir", "count"), 7);
    stats.warns("name the older with --since");
}

#[test]
fn a_cut_or_damaged_file_inflates_no_change() {
    let (before, after) = (
        mount("nas:/a", "/a", 60, 1000),
        mount("nas:/a", "/a", 70, 1005),
    );
    let cut = |text: &str| text.split_once("WRITE:").unwrap().0.to_owned();
    for (before, after, warning) in [
        (cut(&before), after.clone(), "incomplete"),
        (before.clone(), cut(&after), "incomplete"),
        (
            before.replace("WRITE: 13", "WRITE: x"),
            after,
            "before:18: ",
        ),
    ] {
        let stats = change(&before, &after);
        assert_eq!(stats.total("read", "count"), 5);
        assert_eq!(stats.total("write", "count"), 0);
        stats.warns(warning);
    }
}

#[test]
fn a_file_without_its_top_gives_one_warning() {
    let stats = stats_of(fixture(AFTER).split_once("/mnt/nfs3").unwrap().1);
    assert_eq!(stats.pick("read", "mount"), json!([["/mnt/nfs4"]]));
    assert_eq!(stats.warnings().matches("top is cut off").count(), 1);
}

#[test]
fn nothing_is_said_of_a_node_without_nfs() {
    let desk = Desk::new();
    desk.write(
        "root/proc/self/mountinfo",
        "1 0 8:1 / / rw - xfs /dev/sda1 rw\n",
    );
    desk.write("root/proc/self/mountstats", fixture("nfs/no-mounts.txt"));
    desk.write(
        "root/proc/fs/lustre/llite/fs-a/stats",
        fixture("lustre/llite-2.12.txt"),
    );
    assert!(!desk.stats("--root root").warnings().contains("nfs"));
    desk.stats("--root root --source nfs")
        .warns("no NFS is mounted");
}

#[test]
fn live_counters_run_on_when_a_superblocks_first_place_is_unmounted() {
    let desk = Desk::new();
    // Each is a device's minor number, a path, an age and a count of reads.
    let publish = |folder: &str, mounts: &[(u32, &str, u64, u64)]| {
        let (mut info, mut stats) = (String::new(), String::new());
        for &(minor, path, age, reads) in mounts {
            info += &format!("9 1 0:{minor} / {path} rw shared:1 - nfs nas:{path} ");
            info += "rw,mountaddr=192.0.2.9,addr=192.0.2.20\n";
            stats += &mount(&format!("nas:{path}"), path, age, reads);
        }
        desk.write(&format!("root/proc/{folder}/mountinfo"), info);
        desk.write(&format!("root/proc/{folder}/mountstats"), stats);
        symlink(folder, desk.path("root/proc/next")).unwrap();
        fs::rename(desk.path("root/proc/next"), desk.path("root/proc/self")).unwrap();
    };
    publish("1", &[(50, "/ann", 60, 1000), (50, "/b\\040b", 60, 2000)]);
    assert_eq!(
        desk.stats("--root root")
            .pick("read", "target mount also_at"),
        json!([["192.0.2.20", "/ann", "/b b"]])
    );
    let mut command = desk.command("stats --root root -i 100ms -c 900 --format json");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = intervals(&mut child);
    lines.next().unwrap();
    // The last is a superblock that was only in another namespace until now.
    publish(
        "2",
        &[
            (50, "/b\\040b", 61, 1007),
            (51, "/new", 0, 3),
            (52, "/old", 9000, 500),
        ],
    );
    let stats = lines.find(|it| it.total("read", "count") > 0).unwrap();
    assert_eq!(
        stats.pick("read", "mount count"),
        json!([["/ann", 7], ["/new", 3]])
    );
    drop(lines);
    assert!(child.wait().unwrap().success());
}
