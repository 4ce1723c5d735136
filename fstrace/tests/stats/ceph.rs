use super::*;

#[test]
fn metadata_and_metrics_may_list_different_clients() {
    let stats = stats("ceph/perf-stats-missing-keys.json");
    assert_eq!(
        stats.pick("cap_hit", "target host fs mean unconfirmed"),
        json!([
            ["client.501", null, "alpha", 0.9, "true"],
            ["client.502", null, "alpha", 0.9, "true"],
            ["client.503", "node03", "alpha", 0.75, null],
            ["client.601", "node02", "beta", null, null],
        ])
    );
    let is_known = |row: &&Value| ["count", "sum", "value"].iter().any(|f| !row[f].is_null());
    let known = |client| {
        stats
            .with("target", client)
            .rows()
            .iter()
            .filter(is_known)
            .count()
    };
    assert_eq!(
        ["client.501", "client.503", "client.601"].map(known),
        [15, 1, 0]
    );
    assert_eq!(
        stats
            .with("target", "client.501")
            .pick("stdev_read_latency", "value unit"),
        json!([[2_000_000, "ns"]])
    );
    stats.warns("rank 1 is delayed");
}

#[test]
fn the_empty_first_answer_is_no_data_yet() {
    let stats = stats("ceph/perf-stats-empty.json");
    assert!(stats.rows().is_empty());
    stats.warns("no data yet");
}

#[test]
fn version_1_has_no_file_systems_and_counters_are_found_by_name() {
    let desk = Desk::new();
    let document = json!({
        "version": 1, "global_counters": ["later_addition", "write_io_sizes", "cap_hit"],
        "client_metadata": {"client.7": {"IP": "192.0.2.7", "valid_metrics": ["cap_hit", "write_io_sizes"]}},
        "global_metrics": {"client.7": [[5, 5], [2, u64::MAX], [1, 3]]},
    });
    desk.write("v1", document.to_string());
    let stats = desk.stats("v1");
    assert_eq!(
        stats.pick("write_io_sizes", "target count sum"),
        json!([["client.7", 2, u64::MAX]])
    );
    assert_eq!(stats.pick("cap_hit", "mean"), json!([[0.25]]));
}

#[test]
fn filters_choose_clients_and_malformed_ones_are_wrong_calls() {
    let desk = Desk::new();
    let clients = |flag| {
        desk.stats(&format!("ceph/perf-stats-missing-keys.json {flag}"))
            .pick("cap_hit", "target")
    };
    assert_eq!(
        clients("--client-id 502,client.601"),
        json!([["client.502"], ["client.601"]])
    );
    assert_eq!(clients("--client-ip 192.0.2.11"), json!([["client.501"]]));
    assert!(
        !desk
            .stats("ceph/perf-stats-after.json --mds-rank 0")
            .rows()
            .is_empty()
    );
    assert!(
        desk.stats("ceph/perf-stats-after.json --mds-rank 1")
            .rows()
            .is_empty()
    );
    for flag in ["--client-id 5x", "--client-ip 192.0.2", "--mds-rank one"] {
        desk.run(&format!("stats ceph/perf-stats-after.json {flag}"), 2);
    }
}

#[test]
fn a_real_workload_shows_between_two_answers() {
    let stats = stats("ceph/perf-stats-after.json --since ceph/perf-stats-before.json");
    assert_eq!(stats.pick("metadata_latency", "count"), json!([[211]]));
    assert_eq!(
        stats.pick("write_io_sizes", "count sum host address root kernel"),
        json!([[30, 1_392_640, "guest", "10.77.0.2", "/", "6.1.0-59-amd64"]])
    );
}

#[test]
fn a_deviation_that_overflowed_is_unknown() {
    assert_eq!(
        stats("ceph/perf-stats-stalled.json").pick("metadata_latency", "stdev"),
        json!([[null]])
    );
}

#[test]
fn debugfs_is_read_in_both_layouts() {
    let old = stats("ceph/metrics-linux-5.10.txt");
    assert_eq!(
        old.pick("read_latency", "count mean max stdev"),
        json!([[14, 5_313_000.0, 10_652_000, null]])
    );
    assert_eq!(old.pick("cap_hit", "count sum"), json!([[2744, 2537]]));
    assert_eq!(old.pick("pinned_icaps", "value"), json!([[401]]));
    let new = stats("ceph/metrics-linux-6.1.txt");
    assert_eq!(
        new.pick("read_io_sizes", "count sum"),
        json!([[30, 1_966_080]])
    );
    assert_eq!(
        new.pick("copyfrom_latency", "count mean min"),
        json!([[0, null, null]])
    );
}

#[test]
fn a_rounded_mean_gives_no_mean_of_a_few_requests_among_many() {
    let desk = Desk::new();
    let heading = "item total avg_lat(us) min_lat(us) max_lat(us) stdev(us)";
    desk.write("old", format!("{heading}\nread 90000000 500 1 900 0"));
    desk.write("new", format!("{heading}\nread 90000010 501 1 900 0"));
    assert_eq!(
        desk.stats("new --since old")
            .pick("read_latency", "count mean"),
        json!([[10, null]])
    );
}

#[test]
fn an_mds_gives_its_request_latencies() {
    let stats = stats("ceph/perf-dump.json");
    assert_eq!(
        stats.pick("req_mkdir_latency", "count sum unit"),
        json!([[11, 30_302_020, "ns"]])
    );
    assert_eq!(stats.total("reply_latency", "count"), 215);
    stats_of(r#"{"mds": {"reply_latency": {"avgcount": 3, "sum": null}}}"#).warns("has no sum");
}

#[test]
fn a_debugfs_client_is_chosen_by_the_address_in_its_status() {
    let desk = Desk::new();
    desk.write(
        "f578.client41/metrics",
        fixture("ceph/metrics-linux-5.10.txt"),
    );
    desk.write(
        "f578.client41/status",
        "instance: client.41 (3)192.0.2.2:0/77\nblocklisted: false\n",
    );
    let rows = |address| {
        desk.stats(&format!("f578.client41 --client-ip {address}"))
            .rows()
            .len()
    };
    assert!(rows("192.0.2.2") > 0);
    assert_eq!(rows("192.0.2.9"), 0);
}

#[test]
fn the_metrics_of_two_mounts_stay_apart_however_they_are_joined() {
    let text = fixture("ceph/metrics-two-mounts.txt");
    let tables = Vec::from_iter(text.split("item ").skip(1).map(|it| format!("item {it}")));
    let by_table = [0, 4, 1, 5, 2, 6, 3, 7].map(|at| &*tables[at]).concat();
    for text in [&text, &by_table] {
        let stats = stats_of(text);
        for (name, counts) in [
            ("read", [900, 3]),
            ("write", [500, 2]),
            ("metadata", [70, 1]),
        ] {
            assert_eq!(
                stats.pick(&format!("{name}_latency"), "count part"),
                json!([[counts[0], null], [counts[1], "2"]])
            );
        }
        assert_eq!(stats.pick("read_io_sizes", "count"), json!([[900], [3]]));
        assert_eq!(stats.warnings(), "");
    }
    let status = |id| format!("instance: client.{id} (3)192.0.2.2:0/77\nblocklisted: false\n");
    assert_eq!(
        stats_of(format!("{text}{}{}", status(41), status(42)))
            .pick("read_latency", "target count"),
        json!([["client.41", 900], ["client.42", 3]])
    );
    stats_of(text + &status(42)).warns("may be mixed up");
}

#[test]
fn each_daemon_that_tell_asked_is_a_target() {
    let text = fixture("ceph/tell-wildcard.txt");
    let compact = text.replace("\n ", " ").replace("\n}", "}");
    let log = "2025-06-01T10:00:00.123+0000 7f3a  0 client.4137 ms_handle_reset on v2:192.0.2.1";
    for text in [
        text.clone(),
        compact,
        text.replace("mds.b", &format!("\n{log}\nmds.b")),
    ] {
        let stats = stats_of(text);
        assert_eq!(
            stats.pick("reply_latency", "host target count mean"),
            json!([
                [null, "mds.a", 5000, 500_000.0],
                [null, "mds.b", 20, 500_000.0]
            ])
        );
        assert_eq!(
            stats.pick("req_lookup_latency", "count mean"),
            json!([[5000, 400_000.0], [20, 400_000.0]])
        );
        assert_eq!(stats.warnings(), "");
    }
    stats_of(text + "Error ENXIO: problem getting command descriptions from mds.c")
        .warns("from mds.c");
    let lines = fixture("ceph/perf-dump.json");
    let pdsh = String::from_iter(lines.lines().map(|it| format!("mds.example.org: {it}\n")));
    assert_eq!(
        stats_of(pdsh).pick("reply_latency", "host target"),
        json!([["mds.example.org", null]])
    );
}

#[test]
fn a_counter_dump_gives_each_client_and_the_mds() {
    let stats = stats("ceph/counter-dump.json");
    let client = stats.with("target", "client.4152");
    for (name, figures) in [
        ("read_io_sizes", json!([[1000, 4_096_000]])),
        ("read_latency", json!([[1000, 2 * SECOND]])),
        ("write_io_sizes", json!([[500, 524_288_000]])),
        ("write_latency", json!([[500, 4 * SECOND]])),
        ("cap_hit", json!([[105, 100]])),
    ] {
        assert_eq!(client.pick(name, "count sum"), figures);
    }
    assert_eq!(
        client.pick("avg_metadata_latency", "value fs rank"),
        json!([[500_000, "a", "0"]])
    );
    assert_eq!(stats.total("reply_latency", "count"), 5000);
    for flag in ["--client-id 7", "--mds-rank 1"] {
        let others = Desk::new().stats(&format!("ceph/counter-dump.json {flag}"));
        assert_eq!(others.rows().len(), 1);
    }
}

#[test]
fn the_means_of_a_counter_dump_are_not_taken_for_nanoseconds_or_zero() {
    let text = fixture("ceph/counter-dump.json").replace("0.002", "100.000000250");
    let stats = stats_of(text.replace("0.008", "0.000000000"));
    assert_eq!(stats.pick("read_latency", "mean"), json!([[1.25e9]]));
    assert_eq!(
        stats.pick("write_latency", "count mean"),
        json!([[500, null]])
    );
}
