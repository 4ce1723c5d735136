//! The outputs of many hosts, tasks or files, as tools label and join them.

use super::*;

const WAITS: &str = "req_waittime";

fn service(host: &str) -> String {
    fixture(&format!("lustre/outdir/{host}"))
}

fn prefixed(prefix: &str, text: &str) -> String {
    text.lines().map(|it| format!("{prefix}{it}\n")).collect()
}

fn interleaved(a: &str, b: &str) -> String {
    let pairs = a.lines().zip(b.lines());
    pairs.map(|(a, b)| format!("{a}\n{b}\n")).collect()
}

#[test]
fn each_way_to_name_a_host_gives_it_its_own_counters() {
    let ways: [fn(&str, &str) -> String; 13] = [
        |host, text| prefixed(&format!("{host}: "), text),
        |host, text| prefixed(&format!("    {host}: "), text),
        |host, text| prefixed(&format!("out/{host}:"), text),
        |host, text| prefixed(&format!("{host}:"), text),
        |host, text| prefixed(&format!("./{host}:12:"), text),
        |host, text| prefixed(&format!("[7,{}][{host}:42]<stdout>: ", &host[3..]), text),
        |host, text| format!("----------------\n{host}\n----------------\n{text}"),
        |host, text| {
            format!(
                "---------------\n{host}\n---------------\n{}",
                prefixed(" ", text)
            )
        },
        |host, text| format!("==> out/{host} <==\n{text}\n"),
        |host, text| format!("::::::::::::::\nout/{host}\n::::::::::::::\n{text}"),
        |host, text| format!("{host} | CHANGED | rc=0 >>\n{text}"),
        |host, text| {
            format!(
                "{host} | CHANGED | rc=0 | (stdout) {}\n",
                text.replace('\n', "\\n")
            )
        },
        |host, text| format!("[1] 10:15:00 [SUCCESS] {host}\n{text}"),
    ];
    let jobs = |host: &str| {
        let job = fixture("lustre/job-template.txt").replace("@N@", &host[3..]);
        format!(
            "obdfilter.fs-OST000{}.job_stats=\njob_stats:\n{job}",
            &host[3..]
        )
    };
    for way in ways {
        let all = ["oss1", "oss3"].map(|host| way(host, &(jobs(host) + &service(host))));
        let stats = stats_of(all.concat());
        assert_eq!(
            stats.pick(WAITS, "host target count"),
            json!([["oss1", "OSS.ost_io", 900], ["oss3", "OSS.ost_io", 5]]),
            "{}",
            all[0]
        );
        assert_eq!(
            stats.pick("write_bytes", "host target job"),
            json!([["oss1", "fs-OST0001", "1"], ["oss3", "fs-OST0003", "3"]])
        );
        let is_of_files = stats.pick(WAITS, "input")[0][0].is_string();
        let told = is_of_files.then(|| kept_apart("as the host (oss1 and oss3)"));
        assert_eq!(stats.warnings(), told.unwrap_or_default(), "{}", all[0]);
    }
}

#[test]
fn the_tasks_of_srun_and_mpirun_stay_apart() {
    for [first, second] in [
        [" 9: ", "10: "],
        ["[9] ", "[10] "],
        ["[1,9]<stdout>:", "[1,10]<stdout>:"],
        [
            "[prterun-n1-77@1,9]<stdout>: ",
            "[prterun-n1-77@1,10]<stdout>: ",
        ],
    ] {
        let [a, b] = [(first, "oss1"), (second, "oss3")].map(|it| prefixed(it.0, &service(it.1)));
        let stats = stats_of(interleaved(&a, &b));
        for (task, count) in [("task 9", 900), ("task 10", 5)] {
            let rows = stats.with("count", count);
            assert_eq!(rows.pick(WAITS, "host input"), json!([[null, task]]));
        }
        assert_eq!(stats.warnings(), "");
    }
}

#[test]
fn lines_that_clush_folded_go_to_each_of_their_hosts() {
    let stats = stats("lustre/clush-folded.txt");
    assert_eq!(
        stats.with("target", "OSS.ost_io").pick(WAITS, "host count"),
        json!([["oss1", 900], ["oss2", 900], ["oss3", 5]])
    );
    assert_eq!(stats.total("ost_write", "count"), 120);
    assert_eq!(stats.warnings(), "");
}

#[test]
fn a_file_that_grep_or_tail_names_tells_its_target_even_under_pdsh() {
    let tree = "/sys/kernel/debug/lustre/llite";
    let (text, other) = (fixture("lustre/llite-2.12.txt"), "max_cached_mb: 128\n");
    let text = text.split_once("=\n").map_or(&*text, |parts| parts.1);
    let files = [
        ("a-ff01/max_cached_mb", other),
        ("a-ff01/stats", text),
        ("b-ff02/stats", text),
    ];
    let grep = files.map(|(file, text)| prefixed(&format!("{tree}/{file}:"), text));
    let tail = files.map(|(file, text)| format!("==> {tree}/{file} <==\n{text}\n"));
    for text in [grep.concat(), tail.concat()] {
        let stats = stats_of(interleaved(
            &prefixed("c1: ", &text),
            &prefixed("c2: ", &text),
        ));
        let mut rows = stats.pick("open", "host target count");
        rows.as_array_mut().unwrap().sort_by_key(Value::to_string);
        assert_eq!(
            rows,
            json!([
                ["c1", "a-ff01", 6],
                ["c1", "b-ff02", 6],
                ["c2", "a-ff01", 6],
                ["c2", "b-ff02", 6]
            ])
        );
        assert_eq!(stats.warnings(), "");
    }
}

#[test]
fn hosts_that_gave_no_counters_are_named() {
    let stats = stats("lustre/pdsh-dead-hosts.txt");
    assert_eq!(stats.with("host", "oss1").total("read_bytes", "count"), 908);
    stats.warns("oss3 and oss4 gave no counters, so totals may be too small (oss3: error: ");

    let (good, error) = (service("oss1"), "cat: stats: No such file or directory");
    let rule = "-".repeat(15);
    for text in [
        format!("oss4: {error}\n{rule}\noss1\n{rule}\n{good}clush: oss4: exited with exit code 1"),
        format!("{rule}\noss4\n{rule}\n{error}\n{rule}\noss1\n{rule}\n{good}"),
        format!("oss1 | CHANGED | rc=0 >>\n{good}oss4 | FAILED | rc=1 >>\n{error}"),
        format!(
            "oss4 | UNREACHABLE! => {{\n  \"unreachable\": true\n}}\noss1 | SUCCESS | rc=0 >>\n{good}"
        ),
        format!(
            "{}srun: error: oss4: task 1: Exited with exit code 1",
            prefixed("0: ", &good)
        ),
        format!("==> oss1 <==\n{good}\n==> oss4 <==\n"),
    ] {
        let stats = stats_of(&text);
        assert_eq!(stats.pick(WAITS, "count"), json!([[900]]), "{text}");
        stats.warns("oss4 gave no counters");
    }
}

#[test]
fn a_failure_beside_counters_is_told() {
    let good = service("oss1");
    stats_of(prefixed("oss1: ", &good) + "pdsh@adm: oss1: command timeout")
        .warns("oss1 failed after giving counters");
    stats_of(format!("error: read_param: 'x': Invalid argument\n{good}"))
        .warns("text:1: counters may be missing after 1 error");
    stats_of(prefixed("oss1: ", &good) + "ost_read 4 samples")
        .warns("text:5: expected a host or file first");
}

#[test]
fn a_folder_with_a_file_or_a_tree_for_each_host_names_them() {
    let (desk, right) = (Desk::new(), json!([["oss1", 900], ["oss3", 5]]));
    let stats = desk.stats("lustre/outdir");
    assert_eq!(stats.pick(WAITS, "host count"), right);
    assert_eq!(stats.warnings(), kept_apart("as the host (oss1 and oss3)"));
    for (host, version) in [("oss1", "2.15.5"), ("oss3", "2.16.1")] {
        let bare = service(host).split_once('\n').unwrap().1.to_owned();
        desk.write(
            &format!("trees/{host}/sys/kernel/debug/lustre/ost/OSS/ost_io/stats"),
            bare,
        );
        desk.write(&format!("trees/{host}/sys/fs/lustre/version"), version);
        desk.write(&format!("trees/{host}/sys/fs/lustre/jobid_var"), host);
    }
    desk.write("trees/oss4", "");
    let trees = desk.stats("trees");
    assert_eq!(trees.pick(WAITS, "host count"), right);
    assert_eq!(
        trees.pick("version", "host value"),
        json!([["oss1", "2.15.5"], ["oss3", "2.16.1"]])
    );
    trees.warns("trees/oss4 gave no counters");
    assert_eq!(
        desk.stats("trees --host oss3").pick("jobid_var", "value"),
        json!([["oss3"]])
    );
}

#[test]
fn files_that_are_not_named_like_hosts_become_a_label() {
    let desk = Desk::new();
    for name in ["a.json", "b.json"] {
        desk.write(&format!("dumps/{name}"), fixture("ceph/perf-dump.json"));
    }
    assert_eq!(
        desk.stats("dumps")
            .pick("reply_latency", "host input count"),
        json!([[null, "a.json", 215], [null, "b.json", 215]])
    );
}

#[test]
fn a_change_is_taken_host_by_host() {
    let desk = Desk::new();
    for host in ["oss1", "oss3"] {
        let later = service(host).replace("1750000000", "1750000010");
        let later = later
            .replace("900 samples", "930 samples")
            .replace(" 5 samples", " 6 samples");
        desk.write(&format!("later/{host}"), &later);
        desk.write(&format!("{host}.txt"), later);
    }
    desk.write("later/oss2", service("oss1"));
    desk.run("stats lustre/outdir -o own.json", 0);
    for old in ["lustre/outdir", "own.json"] {
        let change = desk.stats(&format!("later --since {old}"));
        assert_eq!(
            change.pick(WAITS, "host count"),
            json!([["oss1", 30], ["oss3", 1]])
        );
        change.warns("nothing to compare them with: lustre.ost oss2");
    }
    let renamed = desk.stats("oss1.txt oss3.txt --since lustre/outdir");
    assert_eq!(
        renamed.pick(WAITS, "input count"),
        json!([["oss1.txt", 30], ["oss3.txt", 1]])
    );
    renamed.warns("paired in order, such as oss1.txt with oss1");
}

#[test]
fn hosts_joined_without_names_stay_apart_and_readings_of_one_do_not() {
    let hosts = stats_of(service("oss1") + &service("oss3"));
    assert_eq!(
        hosts.pick(WAITS, "count part"),
        json!([[900, null], [5, "2"]])
    );
    let later = service("oss1").replace("1750000000", "1750000010");
    let readings = stats_of(service("oss3") + &later);
    assert_eq!(readings.pick(WAITS, "count"), json!([[900]]));
    readings.warns("more than once, in text,");
}

#[test]
fn any_format_can_follow_any_other() {
    let files = [
        "lustre/rpc-stats.txt",
        "lustre/llite-2.15.txt",
        "lustre/ids-in-quotes.txt",
        "lustre/clush-folded.txt",
        "ceph/metrics-linux-5.10.txt",
        "ceph/perf-dump.json",
        "ceph/perf-stats-after.json",
        "gluster/dump-v9.txt",
        "gluster/lookup-v11.xml",
        "gluster/lookup-v11.json",
        "gpfs/missing-samples.txt",
    ];
    let counts = files.map(|file| stats(file).rows().len());
    for (first, first_count) in files.iter().zip(counts) {
        for (second, count) in files.iter().zip(counts).filter(|it| it.0 != first) {
            let both = stats_of(format!("{}\n{}", fixture(first), fixture(second)));
            assert_eq!(both.rows().len(), first_count + count, "{first} {second}");
        }
    }
}

#[test]
fn figures_whose_heading_was_cut_off_are_missed_aloud() {
    for (file, cut) in [
        ("lustre/after/mdt.job_stats.txt", 8),
        ("gluster/profile-1.txt", 12),
    ] {
        let text = fixture(file);
        let tail = Vec::from_iter(text.lines().skip(cut)).join("\n");
        stats_of(tail).warns("text:1: figures with no heading");
    }
}

#[test]
fn near_formats_are_refused_by_name_alone_or_among_counters() {
    let (net_show, good) = (fixture("lustre/lnetctl-net-show.txt"), service("oss1"));
    let from_nid = &net_show[net_show.find("        - nid").unwrap()..];
    let diff = format!(
        "--- oss1\n+++ oss3\n@@ -1,4 +1,4 @@\n{}",
        prefixed(" ", &good)
    );
    for (text, remedy) in [
        (&*net_show, "`lnetctl stats show`"),
        (from_nid, "`lnetctl stats show`"),
        (
            "obdfilter.a-OST0000.stats\nobdfilter.a-OST0000.uuid\n",
            "without -N",
        ),
        ("top_jobs:\n- dd.0: {ops: 3, wr: 3}\n", "lljobstat"),
        (&diff, "clush --diff"),
        (
            "mmpmon node 192.0.2.1 name n1 io_s OK\nreads: 4\n",
            "echo fs_io_s",
        ),
        (
            "nas:/home mounted on /home:\n\n ops/s rpc bklog\n 7.2 0.0\n",
            "/proc/self/mountstats",
        ),
        (
            r#"{"mds": {"reply_latency": {"description": "x"}}, "mds_server": {}}"#,
            "schema",
        ),
        (r#"{"stdout": "", "stdout_lines": []}"#, "jq -r .stdout"),
    ] {
        let alone = stats_of(text);
        assert!(alone.rows().is_empty(), "{text}");
        alone.warns(remedy);
        let among = stats_of(format!("{good}{text}"));
        assert_eq!(among.rows().len(), 2, "{text}");
        among.warns(remedy);
    }
    let both = stats_of(net_show + "statistics:\n    send_count: 9017\n");
    assert_eq!(both.pick("send_count", "count"), json!([[9017]]));
}
