//! The sources that run a command, with stand-ins that print saved output.

use std::time::{Duration, Instant};

use super::*;

/// Leaves out this machine's own Lustre and Ceph.
const ONLY: &str = "--no-source all --source";

fn arguments(desk: &Desk, program: &str) -> String {
    fs::read_to_string(desk.path(&format!("{program}.arguments")))
        .unwrap()
        .replace('\n', " ")
}

#[test]
fn commands_run_only_when_named_and_without_a_shell() {
    let desk = Desk::new();
    for program in ["mmperfmon", "gluster", "ceph"] {
        desk.stand_in(program, "cat gpfs/missing-samples.txt");
    }
    desk.run("stats --root lustre/root-2.12", 0);
    let files = fs::read_dir(desk.path("")).unwrap();
    assert!(
        !files
            .flatten()
            .any(|file| file.path().extension().is_some())
    );
    let stats = desk.stats(&format!("{ONLY} mmperfmon:mem_free;$(id)"));
    assert_eq!(stats.pick("mem_free", "value")[0][0], 2_147_483_648_u64);
    assert!(arguments(&desk, "mmperfmon").starts_with("query mem_free;$(id) "));
}

#[test]
fn ceph_is_told_its_identity_cluster_and_ranks() {
    let desk = Desk::new();
    desk.stand_in("ceph", "echo noise >&2; cat ceph/perf-stats-after.json");
    let stats = desk.stats(&format!(
        "{ONLY} ceph-perf-stats --ceph-id top --ceph-cluster b --mds-rank 0,1"
    ));
    assert_eq!(stats.total("read_io_sizes", "count"), 30);
    assert_eq!(
        arguments(&desk, "ceph"),
        "--id top --cluster b fs perf stats --mds_rank=0,1 "
    );
}

#[test]
fn each_daemon_of_a_wildcard_keeps_its_name() {
    let desk = Desk::new();
    desk.stand_in("ceph", "cat ceph/tell-wildcard.txt");
    let stats = desk.stats(&format!("{ONLY} ceph-mds:*"));
    let rows = stats.pick("req_lookup_latency", "target count");
    assert_eq!(rows, json!([["mds.a", 5000], ["mds.b", 20]]));
}

#[test]
fn profiling_off_is_an_error_with_its_remedy() {
    let desk = Desk::new();
    desk.stand_in("gluster", "cat gluster/profile-not-started.txt >&2; exit 1");
    let errors = desk.run(&format!("stats {ONLY} gluster-profile:tv"), 1).1;
    assert!(errors.contains("`gluster volume profile tv start`"));
    assert!(arguments(&desk, "gluster").ends_with("profile tv info cumulative "));
}

#[test]
fn a_malformed_source_is_a_wrong_call() {
    for source in [
        "afs",
        "gluster",
        "gluster-profile",
        "gluster-top:--help",
        "lustre-client:x",
    ] {
        Desk::new().run(&format!("stats --source {source}"), 2);
    }
}

#[test]
fn a_command_that_hangs_delays_no_other_and_does_not_outlive_us() {
    let desk = Desk::new();
    desk.stand_in("ceph", "echo $$ >pid; exec sleep 600");
    desk.stand_in("mmperfmon", "cat gpfs/missing-samples.txt");
    let sources = "ceph-perf-stats --source mmperfmon:mem_free";
    let out = desk
        .run(
            &format!("stats {ONLY} {sources} -i 500ms -c 3 --format json"),
            0,
        )
        .0;
    let intervals: Vec<_> = out.lines().map(Stats::parse).collect();
    assert_eq!(intervals.len(), 3);
    // Every query gave the same buckets, and they count once.
    let buckets = intervals
        .iter()
        .map(|stats| stats.with("name", "mem_free").rows().len());
    assert_eq!(buckets.sum::<usize>(), 1);
    let status = format!(
        "/proc/{}/status",
        fs::read_to_string(desk.path("pid")).unwrap().trim()
    );
    let began = Instant::now();
    while fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie")) {
        assert!(
            began.elapsed() < Duration::from_secs(30),
            "the command still runs"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn running_rates_count_a_mount_that_appears_from_zero() {
    let desk = Desk::new();
    let mount = |name: &str, opens: u64| {
        desk.write(
            "next",
            format!("snapshot_time 1.0 secs.usecs\nopen {opens} samples [regs]\n"),
        );
        let folder = desk.path(&format!("root/proc/fs/lustre/llite/{name}"));
        let staged = desk.path("staged");
        if folder.exists() {
            return fs::rename(desk.path("next"), folder.join("stats")).unwrap();
        }
        fs::create_dir_all(folder.parent().unwrap()).unwrap();
        fs::create_dir(&staged).unwrap();
        fs::rename(desk.path("next"), staged.join("stats")).unwrap();
        fs::rename(staged, folder).unwrap();
    };
    mount("fs-a", 1000);
    let mut command = desk.command("stats --root root -i 100ms -c 600 --format json");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next = || Stats::parse(&lines.next().unwrap().unwrap());
    assert_eq!(next().total("open", "count"), 0);
    let mut next_opens = || {
        let stats = std::iter::repeat_with(&mut next).find(|s| s.total("open", "count") > 0);
        stats.unwrap().pick("open", "target count")
    };
    mount("fs-a", 1007);
    assert_eq!(next_opens(), json!([["fs-a", 7]]));
    mount("fs-b", 11);
    assert_eq!(next_opens(), json!([["fs-b", 11]]));
    drop(lines);
    assert!(child.wait().unwrap().success());
}

/// A client of Lustre 2.15 whose debugfs cannot be read.
fn client_without_debugfs(desk: &Desk) {
    let (mdc, osc) = ("mdc/fs-MDT0000-mdc-ff01", "osc/fs-OST0001-osc-ff01");
    let md_stats = "snapshot_time 1.0 secs.nsecs\ncreate 25 samples [reqs]\n";
    let rpc_stats = "snapshot_time: 1.0 secs.nsecs\nread RPCs in flight:  0\n\n\
                     \t\t\tread\t\t\twrite\n\
                     pages per rpc         rpcs   % cum % |       rpcs   % cum %\n\
                     1:\t\t         4  23  23   |          0   0   0\n\
                     2:\t\t        13  76 100   |         19 100 100\n\n\
                     \t\t\tread\t\t\twrite\n\
                     rpcs in flight        rpcs   % cum % |       rpcs   % cum %\n\
                     1:\t\t        17 100 100   |         19 100 100\n";
    let import = "import:\n    state: FULL\n    rpcs:\n       inflight: 0\n       \
                  avg_waittime: 1127 usec\n    read_data_averages:\n       \
                  bytes_per_rpc: 7228\n       usec_per_rpc: 951\n    write_data_averages:\n       \
                  bytes_per_rpc: 8192\n       usec_per_rpc: 1915\n       MB_per_sec: 4.27\n";
    for (device, file, text) in [
        (mdc, "md_stats", md_stats),
        (osc, "rpc_stats", rpc_stats),
        (osc, "import", import),
    ] {
        desk.write(&format!("root/proc/fs/lustre/{device}/{file}"), text);
    }
}

#[test]
fn procfs_stands_in_for_a_clients_stats_and_the_gap_is_told() {
    let desk = Desk::new();
    client_without_debugfs(&desk);
    let stats = desk.stats(&format!("--root root {ONLY} lustre-targets"));
    stats.warns("lustre-targets is incomplete: cannot read the counters in mdc/");
    assert_eq!(
        stats.pick("create", "source target count"),
        json!([["lustre.md_stats", "fs-MDT0000-mdc-ff01", 25]])
    );
    assert_eq!(
        stats.pick("ost_read", "source target count"),
        json!([["lustre.rpc_stats", "fs-OST0001-osc-ff01", 17]])
    );
    assert_eq!(stats.total("ost_write", "count"), 19);
    let means = ["req_waittime", "ost_read", "ost_write", "write_bytes"];
    assert_eq!(
        means.map(|name| stats.total(&format!("mean_{name}"), "value")),
        [1_127_000, 951_000, 1_915_000, 8192]
    );
}

#[test]
fn counters_that_stand_in_from_the_middle_of_a_run_do_not_count_their_past() {
    let desk = Desk::new();
    client_without_debugfs(&desk);
    for device in ["mdc/fs-MDT0000-mdc-ff01", "osc/fs-OST0001-osc-ff01"] {
        let stats = "snapshot_time 1.0 secs.nsecs\nreq_active 3 samples [reqs]\n";
        desk.write(
            &format!("root/sys/kernel/debug/lustre/{device}/stats"),
            stats,
        );
    }
    let arguments = format!("stats --root root {ONLY} lustre-targets -i 100ms -c 600");
    let mut command = desk.command(&format!("{arguments} --format json"));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut intervals = lines.map(|line| Stats::parse(&line.unwrap()));
    intervals.next().unwrap();
    fs::rename(desk.path("root/sys"), desk.path("closed")).unwrap();
    let has_means = |stats: &Stats| stats.total("mean_ost_read", "value") > 0;
    let first = intervals.find(has_means).unwrap();
    assert_eq!(first.total("ost_read", "count"), 0);
    assert_eq!(first.total("create", "count"), 0);
    drop(intervals);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_live_file_of_an_unknown_format_is_not_dropped_in_silence() {
    let desk = Desk::new();
    let folder = "root/sys/kernel/debug/lustre/llite";
    desk.write(
        &format!("{folder}/fs-a/stats"),
        fixture("lustre/llite-2.12.txt"),
    );
    desk.write(&format!("{folder}/fs-b/stats"), "open -> 7\n");
    desk.stats("--root root")
        .warns("fs-b/stats is in a format that is not known");
}
