//! `why`, and `report` by file, on a real capture of four jobs on Gluster: a synced log, Python's
//! start, random reads, and computing.

use crate::transcript::Transcript;

const HABITS: &str = "golden/habits.json.gz";

#[test]
fn why() {
    let mut transcript = Transcript::default();
    for job in ["1001", "1002", "1003", "1004", "nobody"] {
        for format in ["text", "json"] {
            transcript.run(&format!("why {job} {HABITS} --format {format}"));
        }
    }
    // These were recorded without files.
    for job in ["1001", "1004"] {
        transcript.run(&format!("why {job} golden/nodes"));
    }
    transcript.run("why 1001 missing.json");
    transcript.compare("why");
}

#[test]
fn places() {
    let mut transcript = Transcript::default();
    for flags in [
        "--by file",
        "--by dir",
        "--by dir --depth 2",
        "--by file,op --path /run/scratch/run.log",
        "--by job --path /run/scratch/env/mpi",
        "--by file --job 1003 --op read --sizes",
        "--by file --redact",
    ] {
        for format in ["table", "json", "csv"] {
            transcript.run(&format!(
                "report {HABITS} {flags} --top 4 --format {format}"
            ));
        }
    }
    transcript.run("report format-1/ceph.json --by file --format csv");
    transcript.run(&format!("report {HABITS} --format capture"));
    transcript.compare("report_places");
}
