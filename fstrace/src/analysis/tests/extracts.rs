//! Parts of a capture, and their redaction.

use super::*;

fn counted(second: u64, basis: Basis, count: u64) -> Record {
    let sample = |job: &str| Sample {
        subject: Subject {
            source: "lustre.job_stats".into(),
            host: Some("secret-oss".into()),
            target: Some("secret-OST0001".into()),
            job: Some(job.into()),
            window: None,
            labels: [("fs", "secret")].into_iter().collect(),
        },
        basis,
        details: [("hostname", "secret")].into_iter().collect(),
        counters: vec![
            Counter {
                count: Some(count),
                ..Counter::new("write", None)
            },
            Counter::gauge(
                "jobid_name",
                None,
                crate::model::Value::Text("secret".into()),
            ),
        ],
        ..Sample::default()
    };
    let samples = vec![sample("a.dd"), sample("ab"), sample("b")];
    let reading = Reading {
        source: "lustre:/secret".into(),
        time_ns: START + second * SECOND,
        length_ns: SECOND,
        samples,
        gone: vec![],
    };
    let rows = vec![row(1, "read", &[5]), row(3, "read", &[7])];
    Record::Interval(Interval {
        stats: vec![reading],
        ..interval(second, rows)
    })
}

#[test]
fn an_extract_holds_one_jobs_calls_and_counters_of_its_window() {
    let filter = Filter {
        jobs: vec!["a".into()],
        ..Filter::default()
    };
    let window = Span::new(START + 2 * SECOND, SECOND);
    let mut extract = Extract::new(&header("n1"), &filter, window.into());
    let whole = capture([
        counted(0, Basis::Baseline, 100),
        counted(1, Basis::Continued, 110),
        counted(2, Basis::Continued, 117),
        counted(3, Basis::Continued, 200),
    ]);
    let part: Vec<_> = whole
        .into_iter()
        .flat_map(|record| extract.apply(record))
        .collect();
    let [
        Record::Mount(_),
        Record::Owner(owner),
        Record::Interval(interval),
    ] = &part[..]
    else {
        panic!("{part:#?}")
    };
    assert_eq!((owner.pid, interval.rows.len()), (Some(1), 1));
    assert_eq!(extract.header().filters, ["--job=a"]);

    let mut accumulator = crate::counters::Accumulator::default();
    interval
        .stats
        .iter()
        .for_each(|reading| accumulator.add(reading));
    let blocks = accumulator.changes().remove(0).blocks;
    let writes = |block: &Block| {
        (
            block.subject.job.clone(),
            block.counter("write").unwrap().count,
        )
    };
    assert_eq!(
        blocks.iter().map(writes).collect::<Vec<_>>(),
        [(Some("a.dd".into()), Some(7))]
    );
}

#[test]
fn redaction_leaves_no_name_and_changes_no_figure() {
    let secret = || Some(Text::from("secret"));
    let request = |target: &str| Row {
        layer: Layer::Rpc,
        target: Some(target.into()),
        ..row(4, "write", &[9])
    };
    let records = capture([
        Record::Mount(Mount {
            source: secret(),
            instance: secret(),
            aliases: vec!["/secret".into()],
            ..mount(1, crate::fs::lustre::LUSTRE, "/secret")
        }),
        Record::Owner(Owner {
            comm: secret(),
            user: secret(),
            sluid: secret(),
            lustre_job: secret(),
            scheduler: secret(),
            step: secret(),
            ..process(4, "secret")
        }),
        Record::Event(Event {
            time_ns: START,
            kind: EventKind::Warning,
            mount: None,
            text: "secret".into(),
        }),
        Record::Source(SourceState {
            time_ns: START,
            source: "gluster:secret".into(),
            status: SourceStatus::Unavailable,
            reason: Some("secret".into()),
        }),
        counted(0, Basis::Baseline, 5),
        Record::Interval(Interval {
            slow: vec![slow_call(4, "fsync", "/secret/…/secret.txt", 9)],
            in_flight: vec![InFlight {
                path: Some("/secret".into()),
                target: secret(),
                ..in_flight(4, "read", 9)
            }],
            ..interval(
                1,
                ["osd.1", "secret-OST000a", "secret:/brick"]
                    .map(request)
                    .into(),
            )
        }),
    ]);
    let plain = Header {
        id: "1".into(),
        filters: vec!["--user=secret".into()],
        ..header("secret")
    };
    let mut redactor = Redactor::default();
    let redacted: (_, Vec<_>) = (
        redactor.header(plain.clone()),
        records
            .iter()
            .map(|record| redactor.apply(record.clone()))
            .collect(),
    );
    let text = json!(redacted).to_string();
    assert!(
        !text.contains("secret") && !text.contains(r#""uid":1000"#),
        "{text}"
    );
    for kept in ["osd.1", "fs1-OST000a", "/name2/…/name3"] {
        assert!(text.contains(kept), "{kept} in {text}");
    }
    let query = Query {
        by: vec![By::Job, By::Target],
        ..layers(Choice::All)
    };
    let figures = |capture| {
        merge(&query, [capture])
            .rows
            .into_iter()
            .map(|line| line.figures)
            .collect::<Vec<_>>()
    };
    assert_eq!(figures(redacted), figures((plain, records)));
}

#[test]
fn only_a_servers_number_outlives_redaction() {
    for (target, expected) in [
        ("mds.0", "mds.0"),
        ("osd.1024", "osd.1024"),
        ("client.123456789012", "client.123456789012"),
        ("mds.db01", "mds.target1"),
        ("mds.a", "mds.target1"),
        ("mds.007", "mds.target1"),
        ("client.cafe", "client.target1"),
        ("osd.face", "osd.target1"),
        ("lab-OST00a1", "fs1-OST00a1"),
        ("lab-MDT0000-mdc-ffff8800", "fs1-MDT0000-mdc-1"),
        ("OST0001", "OST0001"),
        ("lab-OSTdb01cafe", "target1"),
        ("lab-MDTACE", "target1"),
        ("MDTdb01-client-0", "target1"),
        ("lab-OSTface-b:/brick", "target1"),
    ] {
        let request = |target: &str| {
            let target = Some(target.into());
            Record::Interval(interval(
                0,
                vec![Row {
                    target,
                    ..row(1, "read", &[5])
                }],
            ))
        };
        assert_eq!(
            Redactor::default().apply(request(target)),
            request(expected)
        );
    }
}
