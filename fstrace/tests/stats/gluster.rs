use super::*;

#[test]
fn every_form_and_release_gives_the_same_latency() {
    let files = [
        ("cli-v9.txt", 9),
        ("cli-v11.txt", 11),
        ("dump-v11.txt", 11),
        ("v11.json", 11),
        ("v5.json", 5),
        ("v11.xml", 11),
    ];
    for (file, version) in files {
        let told = stats(&format!(
            "gluster/lookup-{file} --gluster-version {version}"
        ));
        let figures = |stats: &Stats| stats.pick("LOOKUP", "count mean min max unit time_share");
        assert_eq!(
            figures(&told),
            json!([[40, 250_000.0, 125_000, 500_000, "ns", 1.0]]),
            "{file}"
        );
        let untold = stats(&format!("gluster/lookup-{file}"));
        if file.starts_with("cli") || version == 5 {
            assert_eq!(
                (figures(&untold), untold.warnings()),
                (figures(&told), String::new())
            );
        } else {
            assert_eq!(
                figures(&untold),
                json!([[40, null, null, null, null, 1.0]]),
                "{file}"
            );
            untold.warns("--gluster-version");
        }
    }
}

#[test]
fn a_release_that_the_file_names_is_used() {
    let desk = Desk::new();
    desk.write(
        "log",
        format!("glusterfs 9.6\n{}", fixture("gluster/lookup-dump-v11.txt")),
    );
    assert_eq!(
        desk.stats("log").pick("LOOKUP", "min"),
        json!([[125_000_000]])
    );
}

#[test]
fn profiling_off_names_the_command_that_starts_it() {
    for form in ["txt", "xml"] {
        stats(&format!("gluster/profile-not-started.{form}"))
            .warns("`gluster volume profile tv start`");
    }
}

#[test]
fn a_profile_gives_each_brick_and_their_volume() {
    let stats = stats("gluster/profile-1.txt");
    assert_eq!(
        stats.pick("CREATE", "host count per_second"),
        Value::from(vec![json!(["gl0", 20, 5.0]); 3])
    );
    assert_eq!(stats.pick("read_64kb", "count"), json!([[200]]));
    assert_eq!(stats.pick("RELEASE", "count mean")[0], json!([40, null]));
    let volume = stats.summaries();
    assert_eq!(volume.pick("CREATE", "count bricks"), json!([[60, "3"]]));
    assert_eq!(
        volume.pick("bytes_read", "sum bytes_per_second"),
        json!([[13_107_200, 3_276_800.0]])
    );
    let shares: f64 = volume
        .rows()
        .iter()
        .filter_map(|row| row["time_share"].as_f64())
        .sum();
    assert!((shares - 1.0).abs() < 1e-9);
}

#[test]
fn a_difference_has_the_mean_of_glusters_own_interval_but_no_extremes() {
    let change = stats("gluster/profile-2.xml --since gluster/profile-1.txt --gluster-version 10");
    assert_eq!(
        change.pick("CREATE", "count min max length_ns")[0],
        json!([20, null, null, 4 * SECOND])
    );
    let interval = stats("gluster/profile-2.xml --gluster-version 10").with("window", "interval");
    let mean = |stats: &Stats| stats.pick("CREATE", "mean")[0][0].as_f64().unwrap();
    assert!((mean(&change) - mean(&interval)).abs() < 1.0);
}

#[test]
fn dumps_and_meta_profiles_count_the_clients_calls() {
    let json = stats("gluster/dump.json --gluster-version 10");
    assert_eq!(
        json.pick("WRITE", "window count"),
        json!([["cumulative", 400], ["interval", 200]])
    );
    assert_eq!(json.pick("bytes_read", "sum")[1], json!([13_107_200]));
    let text = stats("gluster/dump-v9.txt --gluster-version 9").with("window", "interval");
    assert_eq!(text.pick("READ", "count"), json!([[200]]));
    let meta = stats("gluster/meta.profile");
    assert_eq!(
        meta.pick("MKDIR", "target count sum"),
        json!([["tv", 3, 7_639_008]])
    );
    assert_eq!(json.warnings() + &meta.warnings(), "");
}

#[test]
fn top_lists_files() {
    for (form, name) in [("txt", "calls"), ("xml", "write")] {
        assert_eq!(
            stats(&format!("gluster/top-write.{form}")).pick(name, "file count")[0],
            json!(["/w0/f4", 9])
        );
    }
}

#[test]
fn the_logs_of_the_profiling_scripts_are_series() {
    const MINUTE: u64 = 1_798_178_040 * SECOND;
    let server = stats("gluster/gvp.log").with("window", "interval");
    let brick = server.with("target", "gl0:/srv/lab/gluster/state/b0/brick");
    assert_eq!(
        brick.pick("bytes_written", "time sum"),
        json!([
            [MINUTE + 13 * SECOND, 13_107_200],
            [MINUTE + 26 * SECOND, 0],
            [MINUTE + 39 * SECOND, 0]
        ])
    );
    let client = stats("gluster/gvp-client.log --gluster-version 10 --tz Asia/Tokyo");
    assert_eq!(client.warnings(), "");
    let times = client.with("window", "interval").pick("bytes_read", "time");
    assert_eq!(
        times,
        json!([
            [MINUTE + 70 * SECOND],
            [MINUTE + 82 * SECOND],
            [MINUTE + 94 * SECOND]
        ])
    );
}

#[test]
fn each_volume_is_summed_apart() {
    let sums = |stats: Stats| stats.summaries().pick("WRITE", "target count bricks");
    assert_eq!(
        sums(stats("gluster/volume-a.txt gluster/volume-b.txt")),
        json!([["volume-a.txt", 1800, "2"], ["volume-b.txt", 3, "1"]])
    );
    let text = |name| fixture(&format!("gluster/volume-{name}.txt"));
    let asked = |name| {
        format!(
            "[root@s1 ~]# gluster volume profile {name} info\n{}",
            text(name)
        )
    };
    let headed = |name| format!("==> {name} <==\n{}", text(name));
    for joined in [asked("a") + &asked("b"), headed("a") + &headed("b")] {
        assert_eq!(
            sums(stats_of(joined)),
            json!([["a", 1800, "2"], ["b", 3, "1"]])
        );
    }
}

#[test]
fn a_volume_that_failed_among_others_is_named() {
    for (good, form) in [("volume-a.txt", "txt"), ("lookup-v11.xml", "xml")] {
        let failed = fixture(&format!("gluster/profile-not-started.{form}"));
        let stats = stats_of(fixture(&format!("gluster/{good}")) + &failed);
        assert!(!stats.rows().is_empty());
        stats.warns("profiling is off on volume tv");
    }
    stats_of("Another transaction is in progress for tv. Please try again after some time.")
        .warns("held the volume's lock");
}

#[test]
fn the_logs_of_two_clients_stay_apart() {
    let desk = Desk::new();
    for host in ["c1", "c2"] {
        desk.write(&format!("logs/{host}"), fixture("gluster/gvp-client.log"));
    }
    let (both, one) = (desk.stats("logs"), stats("gluster/gvp-client.log"));
    assert_eq!(both.with("host", "c2").rows().len(), one.rows().len());
    assert_eq!(both.rows().len(), 2 * one.rows().len());
}

#[test]
fn a_rare_slow_fop_keeps_its_latencies() {
    let (desk, arguments) = (
        Desk::new(),
        "gluster/dump-rare-fop.json --gluster-version 9",
    );
    desk.run(&format!("stats {arguments} -o own.json"), 0);
    for stats in [desk.stats(arguments), desk.stats("own.json")] {
        assert_eq!(
            stats.pick("FSYNC", "count count_error sum mean min max"),
            json!([[null, 2, null, 9e9, 8 * SECOND, 10 * SECOND]])
        );
        assert_eq!(
            stats.pick("WRITE", "count count_error time_share"),
            json!([[7404, 3, null]])
        );
    }
    let (table, warnings) = desk.run(&format!("stats {arguments}"), 0);
    assert!(table.contains("<=2") && table.contains("~7,404"), "{table}");
    assert!(warnings.contains("FSYNC was called too rarely"));
}

#[test]
fn a_rate_that_is_no_number_is_told() {
    stats_of(fixture("gluster/dump-rare-fop.json").replace("12.34", "nan"))
        .warns("text:2: expected a name and a number");
}

#[test]
fn an_intervals_own_count_comes_before_its_rate() {
    let count = "{\n\"gluster.gv0.inter.fop.write.count\": 7402,";
    let stats = stats_of(fixture("gluster/dump-rare-fop.json").replace('{', count));
    assert_eq!(
        stats.pick("WRITE", "count count_error"),
        json!([[7402, null]])
    );
}
