use super::*;

#[test]
fn one_unreadable_file_is_named_and_the_rest_are_reported() {
    let desk = Desk::new();
    desk.capture("a.json", "1001", 2, 1000);
    desk.capture("b.json", "1001", 2, 1000);
    fs::write(desk.path("c.json"), "oops").unwrap();
    let report = desk.json("report . a.json --by host");
    let rows = report["rows"].as_array().unwrap();
    assert_eq!(
        rows.iter().map(|row| &row["count"]).collect::<Vec<_>>(),
        [80, 80]
    );
    let warnings = report["warnings"].to_string();
    assert!(
        warnings.contains("c.json is not a capture") && warnings.contains("counts once"),
        "{warnings}"
    );
    fs::create_dir(desk.path("idle")).unwrap();
    let warnings = desk.json("report idle a.json")["warnings"].to_string();
    assert!(warnings.contains("idle holds no capture"), "{warnings}");
    assert_eq!(desk.json("report . --host b")["rows"][0]["count"], 80);
    assert!(
        desk.run("report c.json", 1)
            .1
            .contains("c.json is not a capture")
    );
}

#[test]
fn a_cut_capture_is_reported_and_its_repair_still_warns() {
    let desk = Desk::new();
    desk.capture("a", "1001", 3, 1000);
    let whole = fs::read(desk.path("a")).unwrap();
    fs::write(desk.path("cut"), &whole[..whole.len() - 50]).unwrap();
    assert!(desk.text("report cut").contains("as far as"));
    desk.run("report cut --format capture -o closed", 0);
    serde_json::from_slice::<Value>(&fs::read(desk.path("closed")).unwrap()).unwrap();
    for name in ["cut", "closed"] {
        let report = desk.json(&format!("report {name}"));
        assert_eq!(report["rows"][0]["count"], 80);
        assert!(
            report["warnings"][0]
                .as_str()
                .unwrap()
                .contains("cut short")
        );
    }
}

#[test]
fn output_replaces_a_report_but_not_a_capture() {
    let desk = Desk::new();
    desk.capture("a", "1001", 1, 1000);
    let capture = fs::read(desk.path("a")).unwrap();
    desk.run("report a -o out.json", 0);
    desk.run("report a -o out.json", 0);
    assert!(
        fs::read_to_string(desk.path("out.json"))
            .unwrap()
            .starts_with('{')
    );
    assert!(desk.run("report a -o a", 1).1.contains("is a capture"));
    assert!(
        desk.run("report a --format capture --force -o ./a", 1)
            .1
            .contains("being read")
    );
    assert_eq!(fs::read(desk.path("a")).unwrap(), capture);
}

#[test]
fn wrong_calls_exit_with_2_and_name_the_remedy() {
    let desk = Desk::new();
    desk.capture("a", "1001", 1, 1000);
    for (flags, remedy) in [
        ("--op raed", "did you mean 'read'"),
        ("--by jobs", "possible values"),
        ("--from noon", "such as 90s"),
        ("--from 5s --to 2s", "later than --from"),
        ("--series --format json", "--format csv"),
    ] {
        let (output, error) = desk.run(&format!("report a {flags}"), 2);
        assert!(output.is_empty() && error.contains(remedy), "{error}");
    }
}

#[test]
fn a_filter_that_matches_no_capture_says_so() {
    let desk = Desk::new();
    desk.capture("a", "1001", 1, 1000);
    assert!(desk.run("report a --host other", 0).1.contains("--host"));
    assert!(
        desk.run("report a --mount /mtn/dir", 0)
            .1
            .contains("--mount")
    );
    assert!(desk.run("report a --from 1h", 0).1.contains("--from"));
    let typos = "--job 1001,1010 --mount /mnt/dir --mount /mtn --user ann";
    for format in ["--format csv", "--series", "--format capture"] {
        let said = desk.run(&format!("report a {typos} {format}"), 0).1;
        let expected = "no call matches --job=1010, --user=ann and --mount=/mtn\n";
        assert!(said.contains(expected), "{format}: {said}");
    }
}

#[test]
fn what_a_capture_left_out_is_never_taken_for_none() {
    let desk = Desk::new();
    desk.capture("a", "1001", 1, 1000);
    desk.run("report a --op read --format capture -o reads", 0);
    assert!(
        desk.text("report reads")
            .contains("Recorded only: --op=read")
    );
    assert!(
        desk.run("report reads --op write", 0)
            .1
            .contains("cannot tell of --op=write")
    );
    assert_eq!(desk.json("report reads --op read")["warnings"], json!([]));
    for arguments in [
        "report reads --format csv",
        "report reads --series",
        "diff a reads",
    ] {
        assert!(
            desk.run(arguments, 0)
                .1
                .contains("recorded only: --op=read"),
            "{arguments}"
        );
    }
}
