//! Files as people save, pack and damage them.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use super::*;

const FLAGS: &str = "--gluster-version 10";
const FILES: [&str; 14] = [
    "lustre/after/llite.stats.txt",
    "lustre/after/stats.txt",
    "lustre/llite-2.12.txt",
    "lustre/ids-in-quotes.txt",
    "ceph/metrics-linux-5.10.txt",
    "ceph/perf-stats-missing-keys.json",
    "ceph/perf-dump.json",
    "gluster/profile-1.txt",
    "gluster/profile-2.xml",
    "gluster/dump.json",
    "gluster/gvp-client.log",
    "gluster/meta.profile",
    "gluster/top-write.txt",
    "gpfs/missing-samples.txt",
];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tar(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    archive.append_data(&mut header, name, bytes).unwrap();
    archive.into_inner().unwrap()
}

#[test]
fn files_as_people_save_them_give_the_same_rows() {
    let desk = Desk::new();
    for file in FILES {
        let text = fixture(file);
        let marked = format!("\u{feff}{text}");
        let noise = "2025-06-01T10:00:00.1+0000 7f3a 0 client.4137 ms_handle_reset\n[WARN] {late}";
        let variants = [
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.replace('\n', " \n\n").into(),
            text.trim_end().into(),
            text.replace("  ", "\u{a0} ").into(),
            format!("\x1b[0m{}", text.replace('\n', "\n\x1b[1;34m")).into(),
            format!("[root@node12 ~]# cat stats\n{text}\n[root@node12 ~]# ").into(),
            format!("Note: before the upgrade\n=====\n\n{text}").into(),
            format!("{noise}\n{text}").into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.into(),
            gzip(text.as_bytes()),
            gzip(&tar("a/b.gz", &gzip(text.as_bytes()))),
        ];
        let expected = desk.stats(&format!("{file} {FLAGS}"));
        assert!(!expected.rows().is_empty());
        for (index, variant) in variants.iter().enumerate() {
            desk.write("variant", variant);
            let stats = desk.stats(&format!("variant {FLAGS}"));
            assert!(stats.rows() == expected.rows(), "variant {index} of {file}");
            assert_eq!(
                stats.warnings().is_empty(),
                expected.warnings().is_empty(),
                "{file}: {}",
                stats.warnings()
            );
        }
    }
}

#[test]
fn interleaved_prefixes_become_hosts_unless_the_text_names_its_own() {
    let desk = Desk::new();
    for file in FILES {
        let lines = fixture(file);
        desk.write(
            "pdsh",
            String::from_iter(
                lines
                    .lines()
                    .map(|l| format!("node12: {l}\nnode-3.a: {l}\n")),
            ),
        );
        let (plain, prefixed) = (
            desk.stats(&format!("{file} {FLAGS}")),
            desk.stats(&format!("pdsh {FLAGS}")),
        );
        for row in plain.rows() {
            for host in ["node12", "node-3.a"] {
                let mut row = row.clone();
                if row["host"].is_null() && row["source"] != "ceph.perf_stats" {
                    row["host"] = host.into();
                }
                assert!(prefixed.rows().contains(&row), "{file}: {row}");
            }
        }
    }
}

#[test]
fn its_own_json_is_read_back_from_standard_input() {
    let desk = Desk::new();
    for file in FILES {
        let first = desk.stats(&format!("{file} {FLAGS}"));
        desk.run(&format!("stats {file} {FLAGS} -o rows.json"), 0);
        let input = fs::File::open(desk.path("rows.json")).unwrap();
        let output = desk
            .command("stats - --format json")
            .stdin(input)
            .output()
            .unwrap();
        let again = Stats::parse(str::from_utf8(&output.stdout).unwrap());
        assert_eq!(again.rows().len(), first.rows().len(), "{file}");
        for (mut again, mut first) in again
            .rows()
            .iter()
            .cloned()
            .zip(first.rows().iter().cloned())
        {
            let [a, b] =
                [&mut again, &mut first].map(|row| row["stdev"].take().as_f64().unwrap_or(0.0));
            assert!((a - b).abs() <= b * 1e-6);
            assert_eq!(again, first);
        }
    }
    desk.run("stats lustre/restarted-jobs-before.txt -o old.json", 0);
    assert_eq!(
        desk.stats("lustre/restarted-jobs-after.txt --since old.json")
            .total("write_bytes", "count"),
        50
    );
}

#[test]
fn a_damaged_line_costs_that_line_and_is_named() {
    let desk = Desk::new();
    let cases = [
        ("lustre/after/llite.stats.txt", "mkdir ", 1),
        ("lustre/after/mdt.job_stats.txt", "  open: ", 1),
        ("ceph/metrics-linux-5.10.txt", "write ", 1),
        ("ceph/perf-dump.json", "\"avgcount\": 215", 1),
        ("gluster/profile-1.txt", " LOOKUP", 1),
        ("gluster/profile-2.xml", "<hits>", 1),
        ("gluster/dump.json", "aggr.fop.lookup.count", 1),
        ("gluster/meta.profile", "MKDIR", 1),
        ("gpfs/missing-samples.txt", "10:02:00", 3),
    ];
    for (file, part, rows) in cases {
        let text = fixture(file);
        let mut lines: Vec<_> = text.lines().collect();
        let at = lines.iter().position(|line| line.contains(part)).unwrap();
        lines[at] = "~~ d\u{1}maged ~~";
        desk.write("damaged", lines.join("\n"));
        let (whole, damaged) = (
            desk.stats(&format!("{file} {FLAGS}")),
            desk.stats(&format!("damaged {FLAGS}")),
        );
        assert_eq!(damaged.rows().len(), whole.rows().len() - rows, "{file}");
        damaged.warns(&format!("damaged:{}:", at + 1));
    }
}

#[test]
fn an_unknown_file_is_told_what_is_supported() {
    let desk = Desk::new();
    for text in ["Dear user,\nx=1\n", "{\"a\": 1}", "\0\0\0\0"] {
        desk.write("unknown", text);
        let errors = desk.run("stats unknown", 1).1;
        assert!(
            [
                "unknown",
                "job_stats",
                "perf stats",
                "volume profile",
                "mmperfmon"
            ]
            .iter()
            .all(|s| errors.contains(s))
        );
    }
    assert!(
        desk.run("stats unknown lustre/llite-2.12.txt", 1)
            .0
            .contains("open")
    );
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let desk = Desk::new();
    let mut huge = tar::Header::new_gnu();
    huge.set_size(9 << 30);
    huge.set_cksum();
    let lines = gzip(format!("job_stats:{}\n", " ".repeat(1 << 20)).as_bytes());
    let inputs = [
        ("x".repeat(33 << 20).into_bytes(), "32 MiB"),
        ("[".repeat(100_000).into(), "limit of 128"),
        (
            format!("<cliOutput>{}", "<a>".repeat(100_000)).into(),
            "limit of 32",
        ),
        (
            (0..5).fold(b"job_stats:".to_vec(), |bytes, _| gzip(&bytes)),
            "limit of 4",
        ),
        (huge.as_bytes().to_vec(), "8 GiB"),
        (lines.repeat(100), "400 times"),
    ];
    for (bytes, limit) in inputs {
        desk.write("big", bytes);
        let errors = desk.run("stats big", 1).1;
        assert!(errors.contains(limit), "{limit}: {errors}");
    }
}

#[test]
fn users_text_stays_text() {
    let desk = Desk::new();
    desk.write(
        "jobs",
        "- job_id: \"=cmd()\\x1B[2J\\x0A\"\n  open: { samples: 1, unit: reqs }",
    );
    for format in ["table", "csv", "json"] {
        let out = desk.run(&format!("stats jobs --format {format}"), 0).0;
        assert!(out.contains("=cmd()") && !out.contains('\u{1b}') && !out.contains(",=cmd"));
    }
}

#[test]
fn swapped_readings_are_pointed_out() {
    for files in [
        "lustre/before/mdt.job_stats.txt --since lustre/after/mdt.job_stats.txt",
        "gluster/profile-1.txt --since gluster/profile-2.xml --gluster-version 11",
    ] {
        stats(files).warns("have gone back");
    }
}

#[test]
fn a_source_on_one_side_alone_changes_no_rate() {
    let rates = |more: &str| {
        let [after, before] =
            ["after", "before"].map(|it| format!("lustre/{it}/obdfilter.job_stats.txt"));
        stats(&format!("{after} --since {before}{more}")).pick("write_bytes", "per_second")
    };
    assert_eq!(rates(" --since lustre/before/stats.txt"), rates(""));
}

#[test]
fn the_banners_of_clush_and_dshbak_become_hosts() {
    let (desk, text) = (Desk::new(), fixture("lustre/llite-2.15.txt"));
    let block = |banner| format!("---------------\n{banner}\n---------------\n{text}");
    desk.write("all.txt", block("c1") + &block("c[2-3] (2)"));
    let (all, one) = (desk.stats("all.txt"), stats("lustre/llite-2.15.txt"));
    for host in ["c1", "c[2-3]"] {
        assert_eq!(all.with("host", host).rows().len(), one.rows().len());
    }
    assert_eq!(all.warnings(), one.warnings());
}

#[test]
fn a_title_between_other_rules_is_no_host() {
    let (desk, text) = (Desk::new(), fixture("lustre/llite-2.15.txt"));
    let rule = "-".repeat(40);
    desk.write("titled.txt", format!("{rule}\nbefore\n{rule}\n{text}"));
    let titled = desk.stats("titled.txt");
    assert!(!titled.rows().is_empty() && titled.with("host", "before").rows().is_empty());
}

#[test]
fn the_output_does_not_replace_an_input() {
    let (desk, text) = (Desk::new(), fixture("lustre/llite-2.15.txt"));
    desk.write("a.txt", &text);
    for command in ["stats a.txt", "report --stats a.txt", "stats ."] {
        let (_, said) = desk.run(&format!("{command} -o ./a.txt"), 1);
        assert!(said.contains("--force"), "{said}");
    }
    assert_eq!(fs::read_to_string(desk.path("a.txt")).unwrap(), text);
}

#[test]
fn shares_of_an_unknown_gluster_release_are_read_back() {
    let (desk, file) = (Desk::new(), "gluster/profile-2.xml");
    desk.write(
        "own.json",
        desk.run(&format!("stats {file} --format json"), 0).0,
    );
    let shares = |file| desk.stats(file).pick("WRITE", "time_share");
    assert!(shares(file)[0][0].is_f64());
    assert_eq!(shares("own.json"), shares(file));
}

#[test]
fn a_bad_field_of_its_own_json_is_named_and_costs_that_row() {
    let desk = Desk::new();
    let own = desk.run("stats lustre/llite-2.15.txt --format json", 0).0;
    let rows = Stats::parse(&own).rows().len();
    let pretty = serde_json::to_string_pretty(&Stats::parse(&own).0).unwrap();
    for text in [own, pretty] {
        let bad = text.replacen("\"count\": 6", "\"count\": \"six\"", 1);
        let line = bad.lines().position(|it| it.contains("six")).unwrap() + 1;
        let stats = stats_of(&bad);
        assert_eq!(stats.rows().len(), rows - 1);
        stats.warns(&format!("text:{line}: rows["));
        stats.warns("].count: invalid type: string \"six\", expected u64");
        stats_of(text.replacen("\"name\"", "\"nome\"", 1)).warns("rows[0]: missing field `name`");
        stats_of(&text[..text.find("\"summaries").unwrap() - 20]).warns("breaks off");
    }
    desk.write(
        "one",
        r#"{"rows": [{"source": "lustre.llite", "name": "open", "min": []}]}"#,
    );
    assert!(
        desk.run("stats one", 1)
            .1
            .contains("rows[0].min: expected a number")
    );
}

#[test]
fn utf16_without_its_mark_is_told_how_to_convert_it() {
    let (desk, text) = (Desk::new(), fixture("lustre/llite-2.15.txt"));
    desk.write(
        "wide",
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    assert!(desk.run("stats wide", 1).1.contains("iconv"));
}

#[test]
fn a_name_that_promises_html_gets_the_table_and_a_warning() {
    let (desk, command) = (Desk::new(), "stats lustre/llite-2.15.txt");
    let said = desk.run(&format!("{command} -o o.html"), 0).1;
    assert!(said.contains("o.html gets the format table"), "{said}");
    assert_eq!(
        fs::read_to_string(desk.path("o.html")).unwrap(),
        desk.run(command, 0).0
    );
}

#[test]
fn each_value_of_a_filter_that_matches_nothing_is_named() {
    let file = "lustre/pdsh-dead-hosts.txt";
    stats(&format!(
        "{file} --host oss1,nope --target nope --op read,nope --job nope"
    ))
    .warns("--job=nope");
    stats(&format!(
        "{file} --host oss1,nope --target nope --op read,nope"
    ))
    .warns("no counter matches --op=nope, --target=nope and --host=nope");
    let idle = stats(&format!("{file} --since {file} --host oss1 --op read"));
    assert!(!idle.warnings().contains("no counter matches"));
}

#[test]
fn bricks_that_began_at_different_times_may_be_of_two_volumes() {
    let text = fixture("gluster/profile-1.txt");
    let other = text
        .replace("/state/", "/other/")
        .replace(": 4 seconds", ": 900 seconds");
    assert_eq!(stats_of(&text).warnings(), "");
    stats_of(text + &other).warns("summed as one volume, but have counted for 4 to 900 s");
}
