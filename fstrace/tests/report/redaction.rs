//! `--redact` in every format.

use super::*;

const CAPTURE: &str = include_str!("../../../fixtures/format-1/ceph.json");

/// The real capture, with `secret` in every name that a site chooses, in the name of the file too.
fn desk() -> Desk {
    let mut text = CAPTURE.to_owned();
    for (name, own) in [
        (r#""host":"client""#, r#""host":"secret-node""#),
        ("/mnt/ceph", "/secret/fs"),
        ("ckpt", "secret.ckpt"),
        (r#""job":"100"#, r#""job":"secret100"#),
        (r#""comm":"dd""#, r#""comm":"secret-app""#),
        ("mds.0", "mds.db01"),
    ] {
        assert!(text.contains(name), "{name}");
        text = text.replace(name, own);
    }
    let desk = Desk::new();
    fs::write(desk.path("secret.json"), &text).unwrap();
    let bad = text.replacen(r#""length_ns":"#, r#""length_ns":"secret","was":"#, 1);
    fs::write(desk.path("secret-damaged.json"), bad).unwrap();
    desk
}

#[test]
fn the_name_after_o_chooses_the_format_and_none_holds_a_name() {
    let desk = desk();
    for (output, start) in [
        ("vendor.html", "<!DOCTYPE html>"),
        ("vendor.HTM", "<!DOCTYPE html>"),
        ("vendor.csv", "layer,"),
        ("series.csv --series", "time,"),
        ("table.txt --format table", "host1: "),
        ("report.json --format json", "{\n  \"start_ns\""),
    ] {
        let inputs = "secret-damaged.json secret.json secret-missing.json";
        let flags = "--job secret1001 --job secret1002 --mount /secret/fs --host secret-node";
        let shape = "--by job,pid,mount,target,op --layer all";
        let (_, told) = desk.run(
            &format!("report {inputs} {flags} {shape} --redact -o {output}"),
            0,
        );
        let text = fs::read_to_string(desk.path(output.split(' ').next().unwrap())).unwrap();
        let text = page::unpacked(&text);
        assert!(text.starts_with(start), "{output}: {text:.40}");
        assert!(
            text.contains("job1") && text.contains("mds.target1"),
            "{output}"
        );
        assert!(
            !text.contains("secret") && !text.contains("db01"),
            "{output}: {text}"
        );
        assert!(told.contains("secret-missing.json") && told.contains("secret-damaged.json"));
    }
    for output in ["vendor.json", "vendor.txt", "vendor"] {
        desk.run(&format!("report secret.json --redact -o {output}"), 0);
        let text = fs::read_to_string(desk.path(output)).unwrap();
        assert!(text.starts_with(r#"{"fstrace":1,"#), "{output}");
        assert!(!text.contains("secret") && !text.contains("db01"), "{text}");
    }
}

#[test]
fn filters_go_by_the_real_names_and_give_the_same_figures() {
    let desk = desk();
    for flags in [
        "--job secret1001",
        "--user root --op write",
        "--pid 139 --from 1s --to 5s",
        "--target mds.db01",
        "--layer wait",
        "--mount /secret/fs --fs ceph",
    ] {
        let report = |more| desk.json(&format!("report secret.json --by op {flags}{more}"));
        let (plain, redacted) = (report(""), report(" --redact"));
        assert_ne!(plain["rows"], json!([]), "{flags}");
        for field in ["rows", "duration_ns", "lost", "slow_omitted"] {
            assert_eq!(redacted[field], plain[field], "{field} of {flags}");
        }
    }
    let (_, told) = desk.run("report secret.json --host other --redact -o vendor.html", 0);
    assert!(told.contains("--host"), "{told}");
}

#[test]
fn flags_that_contradict_each_other_leave_no_file() {
    let desk = desk();
    for (arguments, remedy) in [
        (
            "report secret.json --series --format html -o out.html",
            "--format csv",
        ),
        (
            "report secret.json --stats secret.json --redact -o out.html",
            "leave out --stats",
        ),
        (
            "report secret.json --client-ip 192.0.2.1 --redact -o out.html",
            "--client-id",
        ),
    ] {
        let (_, error) = desk.run(arguments, 2);
        assert!(
            error.contains(remedy) && !desk.path("out.html").exists(),
            "{error}"
        );
    }
}
