use std::path::PathBuf;

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::style::Color;

use super::*;
use crate::analysis::Query;
use crate::capture::Reader;
use crate::model::example::*;
use crate::model::{self, Basis, Interval, LossCause, Reading, Record, Sample};
use crate::stats::saved;

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../fixtures", name]
        .iter()
        .collect()
}

fn top(header: &model::Header, records: impl IntoIterator<Item = Record>) -> Top {
    let history = History::new(header, &Query::default()).unwrap();
    let mut top = Top::new(history, false, TimeZone::UTC, true);
    records
        .into_iter()
        .for_each(|record| top.history.push(record));
    top.end(&[]);
    top
}

/// Four jobs on a real GlusterFS, one of whose bricks is slowed.
fn gluster() -> Top {
    let reader = Reader::open(&fixture("views/gluster.json.gz")).unwrap();
    top(&reader.header().clone(), reader)
}

/// A node that has only native counters, read from two files ten seconds apart.
fn counters(before: &str, after: &str) -> Top {
    let reading = |name, second, basis| {
        let snapshot =
            saved::read(&[fixture(name)], &crate::fs::formats::parse_settings()).unwrap();
        let samples = snapshot.blocks.into_iter().map(|block| Sample {
            subject: block.subject,
            basis,
            details: block.details,
            counters: block.counters,
            ..Sample::default()
        });
        let reading = Reading {
            source: "source".into(),
            time_ns: START + second * SECOND,
            length_ns: second * SECOND,
            samples: samples.collect(),
            gone: Vec::new(),
        };
        Record::Interval(Interval {
            stats: vec![reading],
            ..interval(second, Vec::new())
        })
    };
    let records = [
        reading(before, 0, Basis::Baseline),
        reading(after, 10, Basis::Continued),
    ];
    let mut top = top(&header("server"), records);
    top.seek(1);
    top
}

fn buffer(top: &mut Top, width: u16, height: u16) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal
        .draw(|frame| top.draw(frame))
        .unwrap()
        .buffer
        .clone()
}

/// The screen of 80 by 24 after `keys`, among which `↓`, `⏎` and `⎋` stand for theirs.
fn screen(top: &mut Top, keys: &str) -> String {
    for key in keys.chars() {
        let code = match key {
            '↓' => KeyCode::Down,
            '→' => KeyCode::Right,
            '⏎' => KeyCode::Enter,
            '⎋' => KeyCode::Esc,
            other => KeyCode::Char(other),
        };
        assert!(top.press(code.into()));
    }
    let buffer = buffer(top, 80, 24);
    let line = |y| (0..80).map(|x| buffer[(x, y)].symbol()).collect::<String>();
    (0..24)
        .map(|y| line(y).trim_end().to_owned() + "\n")
        .collect()
}

#[test]
fn every_screen_of_a_capture() {
    let mut top = gluster();
    top.seek(30);
    for (name, keys) in [
        ("jobs", "w"),
        ("processes", "⏎"),
        ("operations", "⏎"),
        ("histogram", "⏎"),
        ("sorted_and_filtered", "⎋⎋⎋sss/4823⏎"),
        ("servers", "2"),
        ("blocked", "3"),
        ("slow", "4"),
        ("counters", "7"),
        ("findings", "8"),
        ("help", "?"),
    ] {
        insta::assert_snapshot!(name, screen(&mut top, keys));
    }
}

#[test]
fn the_layers_that_doctor_lists_as_not_traced_are_named() {
    let mut top = gluster();
    top.seek(30);
    let screen = screen(&mut top, "8");
    assert!(
        screen.contains("Not traced: gluster vfs and wait "),
        "{screen}"
    );
    assert!(screen.contains("not traced in gluster vfs: this kernel has no kprobes"));
}

#[test]
fn the_calls_of_a_jobs_earlier_files_are_lost_once() {
    let header = model::Header {
        part: Some(model::Part {
            number: 2,
            calls_before: 41,
            clock_step_ns: 0,
        }),
        ..header("node1")
    };
    let mut top = top(
        &header,
        [0, 1].map(|it| Record::Interval(interval(it, vec![]))),
    );
    assert!(screen(&mut top, "→").contains("Lost: 41 "));
}

#[test]
fn a_lustre_server_begins_with_job_stats() {
    let mut top = counters("counters/lustre/before", "counters/lustre/after");
    insta::assert_snapshot!("job_stats", screen(&mut top, ""));
    insta::assert_snapshot!("job_stats_by_target", screen(&mut top, "t"));
}

#[test]
fn ceph_clients_have_every_column_of_cephfs_top() {
    let mut top = counters(
        "counters/ceph/perf-stats-before.json",
        "counters/ceph/perf-stats-after.json",
    );
    let screens = ["", ">>>>>>>>", ">>>>>>>"].map(|keys| screen(&mut top, keys));
    let tables = screens.map(|it| it.lines().take(7).collect::<Vec<_>>().join("\n"));
    insta::assert_snapshot!("ceph", tables.join("\n"));
}

#[test]
fn the_figures_are_those_of_the_report() {
    let reader = Reader::open(&fixture("views/gluster.json.gz")).unwrap();
    let query = Query {
        by: vec![crate::analysis::By::Job],
        ..Query::default()
    };
    let mut reporter = crate::analysis::Reporter::new(query);
    reporter.begin("", reader.header());
    reader.for_each(|record| reporter.push(record));
    let mut top = gluster();
    top.seek(isize::MAX);
    top.span = usize::MAX;
    let (sheet, report) = (top.sheet(), reporter.report());
    assert!(report.rows.len() >= 4);
    for line in report.rows {
        let mut rows = sheet.table.rows.iter();
        let row = rows.find(|row| sheet.links[row.item] == line.key).unwrap();
        let it = line.figures;
        let durations = [
            it.total_ns,
            it.p50_ns.unwrap(),
            it.p99_ns.unwrap(),
            it.max_ns,
        ]
        .map(units::duration);
        assert_eq!([1, 4, 5, 6].map(|at| row.cells[at].text()), durations);
        assert_eq!(row.cells[2].text(), units::rate(it.per_second.unwrap()));
    }
}

fn hang(job: &str) -> Top {
    let mut lost = model::Losses::default();
    lost.add(LossCause::MissedReturn, 3);
    let stuck = model::InFlight {
        path: Some(job.into()),
        ..in_flight(2, "mkdir", 9 * SECOND)
    };
    let first = Interval {
        in_flight: vec![stuck],
        slow: vec![slow_call(2, "read", job, SECOND)],
        lost,
        ..interval(0, vec![row(1, "read", &[MILLISECOND])])
    };
    let second = interval(1, vec![row(1, "read", &[SECOND]), row(2, "read", &[1000])]);
    let records = [
        Record::Mount(mount(1, crate::fs::ceph::CEPH, job)),
        Record::Owner(process(1, "busy")),
        Record::Owner(model::Owner {
            comm: Some(job.into()),
            ..process(2, job)
        }),
        Record::Interval(first),
        Record::Interval(second),
    ];
    top(&header("node"), records)
}

#[test]
fn a_job_that_only_hangs_comes_first_and_stays_chosen() {
    let mut top = hang("stuck");
    let first = screen(&mut top, "");
    let row: Vec<_> = first.lines().nth(4).unwrap().split_whitespace().collect();
    assert_eq!(row[..9], ["stuck", "-", "-", "-", "-", "-", "-", "-", "1"]);
    let later = screen(&mut top, "k→⏎");
    assert!(
        later.contains("Jobs > stuck") && later.contains("Lost: 3"),
        "{later}"
    );
}

#[test]
fn users_text_stays_text_on_every_screen() {
    let mut top = hang("\x1b[2J\n\u{202e}<");
    for keys in ["1", "⏎", "⏎", "⏎", "3", "4", "8"] {
        let text = screen(&mut top, keys).replace('\n', "");
        assert!(!text.contains(crate::escape::is_unsafe), "{text:?}");
        assert!(text.contains("\\x1b[2J\\n\\u{202e}<"), "{text}");
    }
}

#[test]
fn any_size_and_an_empty_capture_will_do() {
    let mut empty = top(&header("node"), []);
    assert!(screen(&mut empty, "").contains("Nothing was seen"));
    for mut top in [empty, hang("漢字漢字漢字漢字漢字漢字")] {
        for key in "1⏎⏎⏎⏎2345678s>↓][w?".chars() {
            screen(&mut top, &key.to_string());
            for (width, height) in [(0, 0), (1, 1), (12, 7), (300, 90)] {
                buffer(&mut top, width, height);
            }
        }
    }
}

#[test]
fn without_colour_no_cell_has_any() {
    let mut top = hang("stuck");
    let is_coloured = |top: &mut Top| {
        let buffer = buffer(top, 80, 24);
        buffer
            .content
            .iter()
            .any(|cell| (cell.fg, cell.bg) != (Color::Reset, Color::Reset))
    };
    assert!(is_coloured(&mut top));
    top.has_colour = false;
    assert!(!is_coloured(&mut top));
}
