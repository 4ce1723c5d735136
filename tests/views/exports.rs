//! What fstrace gives to other tools, as those tools read it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use fstrace_tests::{Process, fstrace};
use serde_json::Value;

use crate::{captures, gluster, hang, in_workspace, neighbours};

fn python_tool(name: &str) -> Result<Command> {
    let folder =
        env::var_os("FSTRACE_PYTHON_TOOLS").context("run `cargo xtask test --only views`")?;
    Ok(Command::new(PathBuf::from(folder).join(name)))
}

fn report(inputs: &[PathBuf], args: &[&str]) -> Result<Value> {
    let json = Process::output(fstrace().arg("report").args(inputs).args(args))?;
    Ok(serde_json::from_str(&json)?)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn read_parquet(dir: &Path, args: &[&str]) -> Result<Value> {
    let mut python = python_tool("python")?;
    python
        .arg(in_workspace("tests/tools/read_parquet.py"))
        .args(args);
    Ok(serde_json::from_str(&Process::output(
        python.current_dir(dir),
    )?)?)
}

#[test]
fn duckdb_and_pyarrow_get_the_reports_sums_and_quantiles() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (lake, empty) = (dir.path().join("lake"), dir.path().join("empty.json"));
    fs::create_dir(&lake)?;
    captures::empty(&empty)?;
    let inputs = [gluster(), hang(), neighbours(), empty];
    for (at, input) in inputs.iter().enumerate() {
        let output = lake.join(format!("{at}.parquet"));
        Process::output(
            fstrace()
                .args(["report", "--layer=all", "-o"])
                .arg(output)
                .arg(input),
        )?;
    }
    let figures = |rows: &Value| {
        let fields = |row: &Value, names: &str| {
            Vec::from_iter(names.split(' ').map(|it| row[it].to_string()))
        };
        let rows = list(rows).iter().filter(|row| !row["job"].is_null());
        BTreeMap::from_iter(rows.map(|row| {
            (
                fields(row, "layer job op"),
                fields(row, "count bytes total_ns p50_ns p99_ns"),
            )
        }))
    };
    let reported = figures(&report(&inputs, &["--layer=all", "--format=json"])?["rows"]);
    assert!(reported.len() > 50);
    assert_eq!(figures(&read_parquet(dir.path(), &["pyarrow"])?), reported);

    let manual = fs::read_to_string(in_workspace("docs/export.md"))?;
    let queries = manual
        .split("```sql\n-- DuckDB")
        .skip(1)
        .flat_map(|it| it.split("```").next());
    let answers = queries.map(|sql| read_parquet(dir.path(), &["duckdb", &format!("--{sql}")]));
    let [busiest, quantiles] = &answers.collect::<Result<Vec<_>>>()?[..] else {
        panic!("the manual has two queries for DuckDB");
    };
    assert_eq!(
        (&busiest[0]["job"], &busiest[0]["day"]),
        (&"1102".into(), &"2026-12-31".into())
    );
    assert_eq!(figures(quantiles), reported);
    Ok(())
}

#[test]
fn a_timeline_has_each_slow_and_blocked_call_and_the_rates_add_up() -> Result<()> {
    let inputs = [gluster(), hang()];
    let (reported, trace) = (
        report(&inputs, &["--format=json"])?,
        report(&inputs, &["--format=trace"])?,
    );
    let events = list(&trace["traceEvents"]);
    let of_phase = |phase: &'static str| events.iter().filter(move |it| it["ph"] == phase);
    let time = |event: &Value| event["ts"].as_u64().unwrap_or(0);
    let names = BTreeMap::from_iter(
        of_phase("M").map(|it| (it["pid"].as_u64(), it["args"]["name"].to_string())),
    );
    assert_eq!(names.len(), of_phase("M").count());

    let (mut slow, mut blocked) = (Vec::new(), Vec::new());
    for (begin, end) in of_phase("b").zip(of_phase("e")) {
        assert!(
            ["id2", "cat", "name", "pid"]
                .iter()
                .all(|it| begin[it] == end[it])
        );
        let (name, micros) = (&names[&begin["pid"].as_u64()], time(end) - time(begin));
        match begin["name"].as_str() {
            Some("vfs write (blocked)") => {
                blocked.push(name.contains("of job 503 on ceph-node") && micros > 9_000_000)
            }
            Some(name) if name.ends_with("(blocked)") => {}
            _ => slow.push(micros),
        }
    }
    assert_eq!(blocked, [true; 5]);
    assert_eq!(slow.len(), list(&reported["slow"]).len());
    let longest_ns = reported["slow"][0]["duration_ns"]
        .as_u64()
        .context("no slow call")?;
    assert!(
        slow.iter()
            .max()
            .is_some_and(|it| it.abs_diff(longest_ns / 1000) <= 1)
    );

    let (mut calls, mut last) = (0.0, BTreeMap::new());
    for event in of_phase("C").filter(|it| it["name"] == "calls") {
        let rate = event["args"]["a second"].as_f64().context("no rate")?;
        if let Some((since, rate)) = last.insert(event["pid"].as_u64(), (time(event), rate)) {
            calls += rate * (time(event) - since) as f64 / 1e6;
        }
    }
    let counted: f64 = list(&reported["rows"])
        .iter()
        .flat_map(|it| it["count"].as_f64())
        .sum();
    assert!(
        last.values().all(|it| it.1 == 0.0) && (calls / counted - 1.0).abs() < 1e-3,
        "{calls} of {counted}"
    );
    Ok(())
}

#[test]
fn the_daemonset_fits_kubernetes_schema_and_fstrace_takes_its_flags() -> Result<()> {
    let (file, dir) = (
        in_workspace("packaging/kubernetes/daemonset.yaml"),
        tempfile::tempdir()?,
    );
    let (text, misspelt) = (fs::read_to_string(&file)?, dir.path().join("misspelt.yaml"));
    fs::write(&misspelt, text.replace("hostPID", "hostPid"))?;
    let validate = |file| {
        Process::run(
            python_tool("kubernetes-validate")?
                .arg("--strict")
                .arg(file),
        )
    };
    validate(&file)?.success()?;
    assert!(!validate(&misspelt)?.status.success());

    let args = text
        .split_once("args: [")
        .and_then(|it| it.1.split_once("]\n"));
    let args = args
        .context("no args")?
        .0
        .replace("$(NODE_IP)", "127.0.0.1")
        .replace('"', "");
    Process::output(fstrace().args(args.split(", ")).arg("--help")).map(drop)
}
