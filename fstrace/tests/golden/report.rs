//! `report` and `diff` on the captures. `fixtures/golden/make.py` wrote the Lustre clients' ones.

use crate::transcript::Transcript;

const LUSTRE: &str = "golden/nodes/node1.json";
const NODES: &str = "golden/nodes";
const CEPH: &str = "format-1/ceph.json";
const GLUSTER: &str = "views/gluster.json.gz";
const SMALL: &str = "counters/lustre/capture.json";

fn every_format(name: &str, capture: &str) {
    let mut transcript = Transcript::default();
    for format in ["table", "json", "csv"] {
        let arguments = format!("report {capture} --layer all --format {format}");
        // Its counters alone make over a megabyte.
        if (capture, format) == (GLUSTER, "json") {
            transcript.run(&arguments);
        } else {
            transcript.run_whole(&arguments);
        }
    }
    for flags in [
        "",
        "--format html",
        "--format capture",
        "--format csv --series",
        "--histogram --top 2",
        "--by target,errno --layer all",
    ] {
        transcript.run(&format!("report {capture} {flags}"));
    }
    transcript.compare(name);
}

#[test]
fn lustre() {
    every_format("report_lustre", LUSTRE);
}

#[test]
fn ceph() {
    every_format("report_ceph", CEPH);
}

#[test]
fn gluster() {
    every_format("report_gluster", GLUSTER);
}

#[test]
fn small() {
    every_format("report_small", SMALL);
}

#[test]
fn groups_and_orders() {
    let mut transcript = Transcript::default();
    for by in "job pid comm user op errno mount fs target host".split(' ') {
        for format in ["table", "json", "csv"] {
            transcript.run(&format!(
                "report {NODES} {CEPH} --by {by} --top 4 --format {format}"
            ));
        }
    }
    for sort in "time count bytes errors missing mean p50 p90 p99 p999 max name".split(' ') {
        transcript.run(&format!(
            "report {LUSTRE} --sort {sort} --top 4 --format csv"
        ));
    }
    transcript.compare("report_groups");
}

#[test]
fn filters() {
    let mut transcript = Transcript::default();
    for filter in [
        "--pid 301,303",
        "--job 1004",
        "--job 1001 --job nobody",
        "--user ann",
        "--mount /users",
        "--fs cephfs",
        "--fs gluster",
        "--op fsync,mkdir",
        "--op raed",
        "--layer rpc",
        "--layer wait,aio",
        "--target OST0001",
        "--host node3",
    ] {
        transcript.run(&format!("report {NODES} {CEPH} {filter}"));
        transcript.run(&format!("report {LUSTRE} {filter} --format json"));
    }
    for window in [
        "--from 2s --to 4s",
        "--to 00:00:01",
        "--from 1h",
        "--job 1004 --from 5s",
    ] {
        for format in ["table", "capture"] {
            transcript.run(&format!("report {LUSTRE} {window} --format {format}"));
        }
    }
    transcript.compare("report_filters");
}

#[test]
fn several_inputs() {
    let mut transcript = Transcript::default();
    transcript.run_whole(&format!("report {NODES} --by host"));
    transcript.run_whole(&format!("report {SMALL} --format html"));
    for inputs in [
        NODES,
        &format!("{SMALL} {CEPH} {SMALL}"),
        &format!("{LUSTRE} --stats counters/lustre/after"),
        &format!("{SMALL} --stats counters/lustre/after --since counters/lustre/before"),
        "--stats counters/gluster/gvp.log",
        "--stats counters/gluster/gvp-client.log",
        "--stats counters/ceph/perf-stats-after.json --since counters/ceph/perf-stats-before.json",
        "--stats counters/gpfs/missing-samples.txt",
        "--stats counters/nfs/linux-6.1-after.txt --since counters/nfs/linux-6.1-before.txt",
    ] {
        for format in ["table", "json", "html"] {
            transcript.run(&format!("report {inputs} --format {format}"));
        }
    }
    for bad in [
        "golden/cut-short.json",
        "missing.json",
        "counters/ceph/perf-dump.json",
        "-",
    ] {
        transcript.run(&format!("report {bad}"));
    }
    transcript.compare("report_inputs");
}

#[test]
fn redaction() {
    let mut transcript = Transcript::default();
    for capture in [LUSTRE, CEPH, SMALL] {
        for format in ["capture", "table", "json", "html"] {
            transcript.run(&format!("report {capture} --redact --format {format}"));
        }
    }
    transcript.compare("report_redacted");
}

#[test]
fn diff() {
    let mut transcript = Transcript::default();
    for arguments in [
        format!("golden/nodes/node2.json {LUSTRE} --job 1001"),
        format!("{LUSTRE} {NODES} --by target,op --top 3"),
        format!("{SMALL} {CEPH} --by op"),
        "golden/nodes/node3.json golden/cut-short.json --by user".to_owned(),
        format!("{SMALL} missing.json"),
    ] {
        for format in ["table", "json"] {
            transcript.run(&format!("diff {arguments} --format {format}"));
        }
    }
    transcript.compare("diff");
}
