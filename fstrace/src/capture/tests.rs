use std::fs;
use std::io::Cursor;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use proptest::prelude::*;

use super::reader::Ending;
use super::*;
use crate::model::example::*;
use crate::model::{Record, Totals};

fn records() -> Vec<Record> {
    let mut records = vec![
        Record::Mount(mount(1, crate::fs::ceph::CEPH, "/mnt/é")),
        Record::Owner(process(7, "a\"]},\\\n{\"fstrace\":")),
    ];
    let rows = |second| vec![row(7, "read", &[100, 5_000 + second])];
    records.extend((0..3).map(|second| Record::Interval(interval(second, rows(second)))));
    records
}

fn totals() -> Totals {
    Totals {
        entered: 6,
        completed: 6,
        ..Totals::default()
    }
}

/// The file, and its length after each record.
fn written(name: &str) -> (Vec<u8>, Vec<usize>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let mut writer = Writer::create(&path, false, &header("node1")).unwrap();
    let mut lengths = Vec::new();
    for record in records() {
        writer.write(&record).unwrap();
        lengths.push(fs::read(&path).unwrap().len());
    }
    writer.finish(&totals()).unwrap();
    (fs::read(&path).unwrap(), lengths)
}

fn text() -> String {
    String::from_utf8(written("run.json").0).unwrap()
}

fn read(bytes: impl Into<Vec<u8>>) -> anyhow::Result<(Vec<Record>, Ending)> {
    let mut reader = Reader::new("run.json", Cursor::new(bytes.into()))?;
    Ok((reader.by_ref().collect(), reader.finish()))
}

#[track_caller]
fn assert_reads_whole(bytes: impl Into<Vec<u8>>) {
    let (read, ending) = read(bytes).unwrap();
    assert_eq!(ending.warnings, [""; 0]);
    assert_eq!(read, records());
    assert_eq!(ending.totals, Some(totals()));
}

fn refusal(path: &Path, force: bool) -> String {
    let writer = Writer::create(path, force, &header("node1"));
    writer.err().unwrap().to_string()
}

#[test]
fn a_capture_is_one_json_document_with_a_record_a_line() {
    let text = text();
    let document: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!(document["records"].as_array().unwrap().len(), 5);
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.len(), 7);
    assert!(lines[0].starts_with(r#"{"fstrace":1,"header":{"#));
    assert!(lines[6].starts_with(r#"],"totals":{"#));
    assert_reads_whole(text);
    assert_reads_whole(written("run.json.gz").0);
}

#[test]
fn a_cut_at_any_byte_keeps_every_whole_interval() {
    for name in ["run.json", "run.json.gz"] {
        let (bytes, lengths) = written(name);
        for cut in 0..bytes.len() {
            let Ok((read, ending)) = read(&bytes[..cut]) else {
                assert!(cut < lengths[0], "{name} cut at {cut}");
                continue;
            };
            let intervals = lengths[2..].iter().filter(|&&end| end <= cut).count();
            assert!(
                intervals == 0 || read.len() >= 2 + intervals,
                "{name} cut at {cut}"
            );
            assert_eq!(read, records()[..read.len()]);
            if ending.totals.is_none() {
                assert_eq!(ending.warnings.len(), 1, "{name} cut at {cut}");
                assert!(
                    ending.warnings[0].contains("cut short"),
                    "{:?}",
                    ending.warnings
                );
            }
        }
    }
}

#[test]
fn other_tools_layouts_open() {
    let text = text();
    // This sorts the keys too, which puts each record's tag last.
    let document: serde_json::Value = serde_json::from_str(&text).unwrap();
    let pretty = serde_json::to_string_pretty(&document).unwrap();
    assert_reads_whole(document.to_string());
    assert_reads_whole(pretty.replace('\n', "\r\n"));
    assert_reads_whole(pretty.lines().map(str::trim).collect::<Vec<_>>().join("\n"));
    assert_reads_whole(pretty);
    assert_reads_whole(text.replace('\n', "\r\n"));
    assert_reads_whole(text.replace("\n,", ",\n"));
    assert_reads_whole(format!("\u{feff}{text}"));
    let utf16 = format!("\u{feff}{text}");
    assert_reads_whole(Vec::from_iter(
        utf16.encode_utf16().flat_map(u16::to_le_bytes),
    ));
    assert_reads_whole(text.replace(r#""length_ns":1000000000"#, r#""length_ns":1e+9"#));
}

#[test]
fn unknown_tags_and_fields_are_skipped() {
    let text = text()
        .replace(r#","records":["#, r#","later":[1,{}],"records":["#)
        .replace(r#""rows":"#, r#""later":{"a":[]},"rows":"#)
        .replace(
            "\n],",
            "\n,{\"type\":\"later\",\"id\":[]}\n],\"more\":true,",
        );
    assert_reads_whole(text);
}

#[test]
fn a_damaged_line_costs_only_its_record() {
    let (read, ending) = read(text().replacen(r#""rows":["#, "\"ro\0\0", 1)).unwrap();
    let mut expected = records();
    expected.remove(2);
    assert_eq!(read, expected);
    assert!(ending.warnings[0].contains("1 of its records"));
}

#[test]
fn a_bad_field_is_named_wherever_it_is() {
    for (good, bad, expected) in [
        (r#""fstrace":1"#, r#""fstrace":"1""#, "its `fstrace`"),
        (
            r#""cpus":4"#,
            r#""cpus":"4""#,
            "its `header` cannot be read: field `cpus`",
        ),
        (r#""host":"node1","#, "", "missing field `host`"),
        (
            r#""records":["#,
            r#""records":{"#,
            "`records` is not a list",
        ),
        (r#""id":7,"#, "", "record 2: missing field `id`"),
        (r#""pid":7"#, r#""pid":4294967296"#, "record 2: field `pid`"),
        (
            r#""count":2"#,
            r#""count":-2"#,
            "record 3: field `rows[0].count`",
        ),
        (
            r#""layer":"vfs","op""#,
            r#""layer":"VFS","op""#,
            "field `rows[0].layer`",
        ),
        (r#""entered":6"#, r#""entered":null"#, "field `entered`"),
    ] {
        let told = match read(text().replacen(good, bad, 1)) {
            Ok((_, ending)) => ending.warnings.concat(),
            Err(error) => error.to_string(),
        };
        assert!(told.contains(expected), "{bad}: {told}");
    }
}

#[test]
fn captures_joined_by_cat_are_not_mixed() {
    let (text, lengths) = (text(), written("run.json").1);
    for first in [&text[..], &text[..lengths[4]]] {
        let (read, ending) = read(format!("{first}{text}")).unwrap();
        assert_eq!(read, records());
        assert!(ending.warnings[0].contains("a file of its own"));
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    for (content, expected) in [
        (&b""[..], "is empty"),
        (b"job_stats:\n- job_id: 1\n", "is not a capture"),
        (br#"{"rows":[],"records":[]}"#, "is not a capture"),
        (
            br#"{"totals":null,"records":[],"fstrace":1}"#,
            "reordered its keys",
        ),
        (
            br#"{"fstrace":2,"header":7,"records":[]}"#,
            "format 2, which is newer",
        ),
        (br#"{"fstrace":1,"header":{"id"#, "before its first record"),
    ] {
        let error = read(content).err().unwrap().to_string();
        assert!(
            error.starts_with("run.json ") && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn a_capture_is_private_and_replaces_a_file_only_by_force() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("run.json"), folder.path().join("link"));
    fs::write(&path, "old").unwrap();
    fs::hard_link(&path, &link).unwrap();
    assert!(refusal(&path, false).contains("--force"));
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");

    Writer::create(&path, true, &header("node1")).unwrap();
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(fs::read_to_string(&link).unwrap(), "old");
}

#[test]
fn links_pipes_and_missing_folders_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    symlink(at("victim"), at("link")).unwrap();
    nix::unistd::mkfifo(&at("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for force in [false, true] {
        assert!(refusal(&at("link"), force).contains("symbolic link"));
        assert!(refusal(&at("pipe"), force).contains("-o -"));
        assert!(refusal(folder.path(), force).contains("is a folder"));
        assert!(refusal(&at("no/run.json"), force).contains("make its folder"));
    }
    assert!(!at("victim").exists());
    assert!(refusal(Path::new("/dev/full"), false).contains("make room"));
}

#[test]
fn damage_never_panics() {
    let pretty = serde_json::from_str::<serde_json::Value>(&text()).unwrap();
    let files = [
        written("run.json").0,
        written("run.json.gz").0,
        format!("{pretty:#}").into_bytes(),
    ];
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"{}[]\",:\\\n9e-"[..])];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), byte), 1..6);
    proptest!(|(file in 0..files.len(), edits in edits)| {
        let mut bytes = files[file].clone();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok((read, ending)) = read(bytes) {
            prop_assert!(read.len() <= records().len() && ending.warnings.len() <= 2);
        }
    });
}

#[test]
fn an_output_that_is_discarded_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["run.json", "run.json.gz"] {
        let output = Output::create(&folder.path().join(name), false).unwrap();
        output.discard().unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0, "{name}");
    }
}
