//! Files and directories in a real capture, whose four jobs ran under `/run/scratch`.

use super::*;

const CAPTURE: &[u8] = include_bytes!("../../../fixtures/golden/habits.json.gz");

fn desk() -> Desk {
    let desk = Desk::new();
    fs::write(desk.path("run.json.gz"), CAPTURE).unwrap();
    desk
}

fn sums(report: &Value) -> [u64; 3] {
    let rows = report["rows"].as_array().unwrap();
    ["count", "bytes", "total_ns"]
        .map(|field| rows.iter().filter_map(|it| it[field].as_u64()).sum())
}

#[test]
fn rows_add_up_under_every_key_and_in_a_rewritten_capture() {
    let desk = desk();
    desk.run("report run.json.gz --format capture -o copy.json", 0);
    let whole = sums(&desk.json("report run.json.gz --by op"));
    assert!(whole.iter().all(|sum| *sum > 0));
    for keys in ["file", "dir", "dir --depth 0", "dir,job --depth 2"] {
        let report = desk.json(&format!("report run.json.gz --by {keys}"));
        assert_eq!(sums(&report), whole, "{keys}");
        let copy = desk.json(&format!("report copy.json --by {keys}"));
        assert_eq!(copy["rows"], report["rows"], "{keys}");
    }
}

#[test]
fn a_path_matches_whole_names() {
    let desk = desk();
    let bytes = |path| sums(&desk.json(&format!("report run.json.gz --op write --path {path}")))[1];
    assert_eq!(bytes("/run/scratch/run.log"), 300 * 80);
    assert_eq!(bytes("/run/scratch/"), 300 * 80 + (16 << 20) + 5);
    assert_eq!(bytes("/run/scratch/run"), 0);
}

#[test]
fn long_paths_keep_the_columns_aligned() {
    let table = desk().text("report run.json.gz --job 1002 --by dir --top 9");
    let rows = table.lines().skip_while(|line| !line.starts_with("DIR"));
    let errors_at = Vec::from_iter(rows.take(10).map(|row| row.rfind("  ")));
    assert_eq!(errors_at, [errors_at[0]; 10], "{table}");
}

#[test]
fn redaction_leaves_no_name_of_a_file() {
    let desk = desk();
    for format in ["capture", "table", "json", "csv", "html"] {
        let keys = if format == "capture" {
            ""
        } else {
            " --by file"
        };
        let text = desk.text(&format!(
            "report run.json.gz --redact --format {format}{keys}"
        ));
        for name in ["scratch", "run.log", "samples", "site-packages", "fftw"] {
            assert!(!text.contains(name), "{name} in {format}");
        }
    }
}
