//! A real capture of format 1, and what was reported of it when that format was released.
//!
//! Two jobs wrote, read and made directories on CephFS, until the MDS was stopped under three
//! calls of mkdir. Never record it anew or change a value here: captures outlive releases.

use std::collections::BTreeSet;

use super::*;

const CAPTURE: &str = include_str!("../../../fixtures/format-1/ceph.json");
const FORMAT_PAGE: &str = include_str!("../../../docs/capture-format.md");

fn desk() -> Desk {
    let desk = Desk::new();
    fs::write(desk.path("run.json"), CAPTURE).unwrap();
    desk
}

/// Fields may have been added, and sentences for people reworded.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (field, then) in then {
                let place = format!("{place}.{field}");
                assert_keeps(
                    now.get(field).unwrap_or_else(|| panic!("{place} is gone")),
                    then,
                    &place,
                );
            }
        }
        (Value::Array(now), Value::Array(then)) => {
            assert_eq!(now.len(), then.len(), "the length of {place}");
            for (at, (now, then)) in now.iter().zip(then).enumerate() {
                assert_keeps(now, then, &format!("{place}[{at}]"));
            }
        }
        (Value::String(_), Value::String(_)) if place.ends_with(".text") => {}
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn every_reported_field_keeps_its_value() {
    let every_key = "--by job,pid,comm,user,op,errno,mount,fs,target,host --layer all --histogram";
    for (arguments, then) in [
        (
            "report run.json".to_owned(),
            include_str!("../../../fixtures/format-1/ceph.report.json"),
        ),
        (
            format!("report run.json {every_key}"),
            include_str!("../../../fixtures/format-1/ceph.report-all.json"),
        ),
    ] {
        assert_keeps(
            &desk().json(&arguments),
            &serde_json::from_str(then).unwrap(),
            "",
        );
    }
}

#[test]
fn the_table_tells_what_the_jobs_did_and_who_is_stuck() {
    let (table, warnings) = desk().run("report run.json", 0);
    assert!(line(&table, "1001      write").starts_with("1001 write 13 1.01 13.0 MiB"));
    assert!(line(&table, "1002      rmdir").ends_with("1 ENOTEMPTY"));
    assert!(line(&table, "* stuck").contains("3 calls (dir_lock and mkdir) of job 1002"));
    assert_eq!(
        line(&table, "2  5.14 s"),
        "2 5.14 s wait dir_lock 1002 148 (+1) mkdir - /mnt/ceph/run"
    );
    assert_eq!(warnings, "");
}

#[test]
fn a_user_is_found_by_a_name_that_was_looked_up_late() {
    let desk = desk();
    assert_eq!(
        desk.json("report run.json --user root")["rows"],
        desk.json("report run.json")["rows"]
    );
}

#[test]
fn the_documented_jq_example_agrees_with_the_report() {
    let example = FORMAT_PAGE
        .split("```sh\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let desk = desk();
    let output = Command::new("sh")
        .args(["-c", example])
        .current_dir(desk.path(""))
        .output()
        .unwrap();
    assert!(output.status.success(), "this test needs jq: {output:?}");
    let lines = String::from_utf8(output.stdout).unwrap();

    let report = desk.json("report run.json");
    let line = |row: &Value| {
        format!(
            "{} {} {} {}",
            row["job"], row["op"], row["count"], row["bytes"]
        )
        .replace('"', "")
    };
    let expected: BTreeSet<_> = report["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect();
    assert!(expected.contains("1001 write 13 13631488"));
    assert_eq!(
        lines.lines().map(str::to_owned).collect::<BTreeSet<_>>(),
        expected
    );
}

#[test]
fn every_field_of_the_capture_is_specified() {
    fn check(value: &Value) {
        value.as_array().into_iter().flatten().for_each(check);
        for (field, value) in value.as_object().into_iter().flatten() {
            assert!(FORMAT_PAGE.contains(&format!("`{field}`")), "{field}");
            if !["labels", "details"].contains(&field.as_str()) {
                check(value);
            }
        }
    }
    check(&serde_json::from_str(CAPTURE).unwrap());
}

#[test]
fn no_damaged_number_makes_any_view_panic() {
    fn spoil(value: &mut Value, field: &str, number: u64) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| spoil(item, field, number)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    match value {
                        Value::Number(_) if name.contains(field) => *value = number.into(),
                        _ => spoil(value, field, number),
                    }
                }
            }
            _ => {}
        }
    }
    let desk = desk();
    for field in [
        "_ns",
        "start_ns",
        "length_ns",
        "min_ns",
        "count",
        "bytes",
        "sum",
        "owner",
        "mount",
        "id",
        "interval_ns",
        "total_ns",
        "slow_ns",
        "time_ns",
    ] {
        for number in [0, u32::MAX.into(), u64::MAX - 1, u64::MAX] {
            let mut capture = serde_json::from_str(CAPTURE).unwrap();
            spoil(&mut capture, field, number);
            fs::write(desk.path("bad"), capture.to_string()).unwrap();
            for command in [
                "report bad run.json --layer all --histogram",
                "report bad --format json --from 0s",
                "report bad run.json --series",
                "report bad --redact --to 9s",
                "report bad run.json --layer all --job 1001 --format html",
                "report bad --format parquet",
                "report bad --format trace",
                "diff bad run.json",
            ] {
                let output = desk.command(command).output().unwrap();
                let error = String::from_utf8_lossy(&output.stderr);
                assert!(
                    matches!(output.status.code(), Some(0..=2)),
                    "{field} = {number}, {command}: {error}"
                );
            }
        }
    }
}
