use std::collections::HashMap;
use std::io::Read;
use std::process::Stdio;

use super::*;

fn sheet(text: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn table_json_and_csv_give_the_same_figures() {
    let desk = Desk::new();
    desk.capture("a", "1001", 3, 2_000_000);
    let table = desk.text("report a --histogram");
    assert_eq!(
        line(&table, "1001"),
        "1001 read 120 40.0 480 KiB 240 ms 100% 2.00 ms 2.00 ms 2.00 ms 2.00 ms 0"
    );
    assert_eq!(
        line(&table, "1.05 ms"),
        format!("1.05 ms 2.10 ms 120 |{}|", "*".repeat(40))
    );

    let report = desk.json("report a");
    let row = &report["rows"][0];
    assert_eq!(
        [&row["job"], &row["count"], &row["p99_ns"]],
        [&json!("1001"), &json!(120), &json!(2_000_000)]
    );
    assert_eq!(report["lost"], json!({"total": 3, "missed_return": 3}));

    let (text, warnings) = desk.run("report a --format csv", 0);
    let cells = sheet(&text).remove(0);
    for (field, value) in row
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, value)| value.is_number())
    {
        assert_eq!(cells[field], value.to_string(), "{field}");
    }
    assert!(warnings.contains("lost 3 calls"), "{warnings}");
}

#[test]
fn a_series_has_a_row_for_each_interval_with_the_time_first() {
    let desk = Desk::new();
    desk.capture("a", "1001", 3, 2_000_000);
    desk.capture("b", "1001", 2, 2_000_000);
    desk.run("report a b --series --from 1s -o out.csv", 0);
    let text = fs::read_to_string(desk.path("out.csv")).unwrap();
    assert!(text.starts_with("time,"));
    let rows: Vec<_> = sheet(&text)
        .iter()
        .map(|row| format!("{} {}", row["time"], row["per_second"]))
        .collect();
    assert_eq!(
        rows,
        [
            "2026-01-01T00:00:01.000Z 80.0",
            "2026-01-01T00:00:02.000Z 40.0"
        ]
    );
}

#[test]
fn users_text_stays_text_in_every_view() {
    let job = "=cmd(),\"<script>\"\n\x1b[2J\u{9b}\u{202e}";
    let desk = Desk::new();
    desk.capture("a", job, 2, 2_000_000);
    for arguments in [
        "report a --by job,pid --histogram",
        "report a --by job,pid --format json",
        "report a --by job,pid --format csv",
        "report a --series",
        "diff a a",
    ] {
        let text = desk.text(arguments);
        assert!(
            text.contains("=cmd()") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{text}"
        );
        assert!(!text.contains("\"\n\\"), "{text}");
    }
    assert_eq!(desk.json("report a")["rows"][0]["job"], job);
    let cell = &sheet(&desk.text("report a --format csv"))[0]["job"];
    assert_eq!(cell, r#"'=cmd(),"<script>"\n\x1b[2J\u{9b}\u{202e}"#);
}

#[test]
fn a_time_into_a_capture_is_not_moved_by_a_step_of_the_clock() {
    let desk = Desk::new();
    desk.capture("a", "1001", 30, 1000);
    let mut capture: Value = serde_json::from_slice(&fs::read(desk.path("a")).unwrap()).unwrap();
    for interval in &mut capture["records"].as_array_mut().unwrap()[2 + 13..] {
        interval["start_ns"] = json!(interval["start_ns"].as_u64().unwrap() - 3600 * SECOND);
    }
    fs::write(desk.path("a"), capture.to_string()).unwrap();
    for (flags, seconds) in [
        ("--from 10s --to 20s", 10),
        ("--from 20s", 10),
        ("--to 5s", 5),
        ("--from 23:00:20 --to 23:00:24", 4),
    ] {
        let report = desk.json(&format!("report a {flags}"));
        assert_eq!(report["duration_ns"], seconds * SECOND, "{flags}");
    }
}

#[test]
fn an_empty_report_says_so() {
    let desk = Desk::new();
    desk.capture("a", "1001", 0, 1);
    assert!(desk.text("report a").contains("Nothing was seen"));
    assert_eq!(desk.json("report a")["rows"], json!([]));
}

#[test]
fn diff_tells_the_change() {
    let desk = Desk::new();
    desk.capture("a", "1001", 3, 2_000_000);
    desk.capture("b", "1002", 1, 20_000_000);
    let expected =
        "read 40.0 -> 40.0 same 2.00 ms -> 20.0 ms x10.0 2.00 ms -> 20.0 ms x10.0 0 -> 0";
    assert_eq!(line(&desk.text("diff a b --by op"), "read"), expected);
    assert_eq!(desk.json("diff b a --by op")["rows"][0]["p50_ratio"], 0.1);
    assert!(desk.run("diff a b", 0).1.contains("compare --by op"));
}

#[test]
fn a_redacted_part_reports_the_same_figures() {
    let desk = Desk::new();
    desk.capture("secret1", "secret", 5, 2_000_000);
    desk.capture("secret2", "secret", 5, 3_000_000);
    fs::create_dir(desk.path("out")).unwrap();
    desk.run(
        "report secret1 secret2 --from 00:00:01 --to 3s --redact -o out",
        0,
    );
    let part = desk.json("report out");
    let mut expected = desk.json("report secret1 secret2 --from 1s --to 3s")["rows"].take();
    expected[0]["job"] = json!("job1");
    assert_eq!(expected[0]["count"], 160);
    assert_eq!(part["rows"], expected);
    assert!(!part["slow"].to_string().contains("secret"));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let desk = Desk::new();
    desk.capture("a", "1001", 2000, 2_000_000);
    for format in [
        "--format json",
        "--series",
        "--format capture",
        "--top 2000",
    ] {
        let mut command = desk.command(&format!("report a {format}"));
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &output.stderr[..]),
            (Some(0), &b""[..]),
            "{format}"
        );
    }
}

#[test]
fn a_name_that_promises_a_format_which_is_not_to_be_had_only_warns() {
    let desk = Desk::new();
    desk.capture("a", "1001", 3, 2_000_000);
    for (command, name) in [
        ("report a --series", "o.json"),
        ("report a --series", "o.html"),
        ("diff a a", "o.csv"),
        ("diff a a", "o.html"),
        ("report a", "o.xlsx"),
    ] {
        let said = desk.run(&format!("{command} -o {name}"), 0).1;
        assert!(said.contains(&format!("warning: {name} gets")), "{said}");
        assert_eq!(
            fs::read_to_string(desk.path(name)).unwrap(),
            desk.text(command)
        );
    }
    assert!(!desk.run("report a --series -o o.csv", 0).1.contains("gets"));
}

#[test]
fn a_diff_begins_with_all_calls_and_their_time() {
    let desk = Desk::new();
    desk.capture("a", "1001", 4, 2_000_000);
    desk.capture("b", "1001", 2, 1_000_000);
    let totals = line(&desk.text("diff a b"), "All of layer vfs");
    assert!(
        totals.contains("calls 160 -> 80 (") && totals.contains("time 320 ms -> 80.0 ms ("),
        "{totals}"
    );
    assert_eq!(
        desk.json("diff a b")["totals"][0]["total_ns"],
        json!([320_000_000, 80_000_000])
    );
}

#[test]
fn a_question_about_servers_names_the_flag_that_records_them() {
    let desk = Desk::new();
    desk.capture("a", "1001", 3, 2_000_000);
    for question in ["--by target", "--target osd.1", "--layer rpc"] {
        let (text, said) = desk.run(&format!("report a {question}"), 0);
        assert!(
            (text + &said).contains("add `--layer all`"),
            "{question}: {said}"
        );
    }
    let (text, said) = desk.run("report a", 0);
    assert!(!(text + &said).contains("--layer"));
}

#[test]
fn the_heading_of_fuse_requests_names_no_other_daemon() {
    let desk = Desk::new();
    let gluster = include_bytes!("../../../fixtures/views/gluster.json.gz");
    let text = std::io::read_to_string(flate2::read::MultiGzDecoder::new(&gluster[..])).unwrap();
    let sshfs = text.replace(r#""fs":"gluster""#, r#""fs":"fuse.sshfs""#);
    fs::write(desk.path("gluster"), &text).unwrap();
    fs::write(desk.path("sshfs"), sshfs).unwrap();

    for (arguments, daemon) in [
        ("report gluster", "the glusterfs"),
        ("report sshfs", "a FUSE"),
        ("report gluster --format html", "the glusterfs"),
        ("report sshfs --format html", "a FUSE"),
        ("diff gluster gluster", "the glusterfs"),
        ("diff gluster sshfs", "a FUSE"),
    ] {
        let heading = format!("Requests served by {daemon} daemon (layer fop)");
        assert!(desk.text(arguments).contains(&heading), "{arguments}");
    }
}
