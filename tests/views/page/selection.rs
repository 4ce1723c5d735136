//! One selection drives the whole page, and its figures are the report's.

use anyhow::Result;

use super::browser::{Look, Page, Table, report};
use crate::{gluster, hang, neighbours};

const DRAG: &str = "drag|.heat .area|0.2|0.6";

/// Checks the rows of `table` against those of the text report with `args`.
#[track_caller]
fn assert_as_reported(table: &Table, look: &Look, args: &[&str]) -> Result<()> {
    let text = report(&[&gluster()], &[&look.window(), args].concat())?;
    let cells = |line: &str| {
        Vec::from_iter(
            line.split("  ")
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty()),
        )
    };
    let mut lines = text
        .lines()
        .skip_while(|line| !line.contains("  CALLS  "))
        .map(cells);
    let headings = lines.next().unwrap_or_default();
    let rows = Vec::from_iter(lines.take_while(|row| !row.is_empty()));
    assert!(!rows.is_empty() && rows.len() >= table.rows.len(), "{text}");
    for row in &rows[..table.rows.len()] {
        let figures = headings.iter().zip(row).skip(1);
        for (heading, figure) in figures.filter(|(heading, _)| *heading != "ERRORS") {
            assert_eq!(
                table.cell(&row[0], heading),
                figure,
                "{heading} of {}",
                row[0]
            );
        }
    }
    Ok(())
}

#[test]
fn a_zoom_outlasts_each_menu_and_gives_the_reports_figures() -> Result<()> {
    let page = Page::of(&[&gluster()], &[])?;
    let steps = [
        DRAG,
        "click|[data-key='Operations/CALLS']",
        "click|[data-key='Jobs/job/48211']",
        "choose|Operation|write",
        "choose|Server|gl0:/bricks/scratch/b1",
        "reload",
        "back",
        "click|button[data-key=Time]",
    ];
    for [
        first,
        zoomed,
        sorted,
        job,
        op,
        server,
        reloaded,
        back,
        whole,
    ] in page.visits(&steps)?
    {
        for (before, after) in first.charts.iter().zip(&zoomed.charts) {
            assert_ne!(before.digest, after.digest, "{}", before.title);
        }
        assert_as_reported(zoomed.table("Jobs"), &zoomed, &["--by=job"])?;
        assert_as_reported(zoomed.table("Operations"), &zoomed, &["--by=op"])?;
        assert_as_reported(
            zoomed.table("Requests to servers"),
            &zoomed,
            &["--by=target"],
        )?;
        assert!(
            zoomed
                .table("Processes")
                .notes
                .contains("Not narrowed to the selected time")
        );
        assert!(!first.text.contains("Not narrowed"));

        assert_eq!(job.table("Jobs").column("JOB"), ["48211"]);
        assert!(
            job.table("Processes")
                .column("JOB")
                .iter()
                .all(|it| *it == "48211")
        );
        assert_as_reported(
            job.table("Operations"),
            &job,
            &["--by=op", "--job=48211", "--sort=count"],
        )?;
        for look in [&sorted, &job] {
            let calls = look.table("Operations").column("CALLS").into_iter().rev();
            assert!(calls.is_sorted_by_key(|it| it.replace(',', "").parse::<u64>().ok()));
        }
        assert_eq!(job.focus.key.as_deref(), Some("Jobs/job/48211"));
        assert!(
            (0.0..1000.0).contains(&job.focus.r#box.top),
            "the reader's place is lost"
        );

        let narrowed = ["--by=job", "--job=48211", "--op=write"];
        assert_as_reported(op.table("Jobs"), &op, &narrowed)?;
        assert_as_reported(
            server.table("Jobs"),
            &op,
            &[&narrowed[..], &["--target=gl0:/bricks/scratch/b1"]].concat(),
        )?;
        assert_eq!(server.table("Requests to servers").rows.len(), 3);
        for look in [&sorted, &job, &op, &server, &reloaded, &back] {
            assert_eq!(look.window(), zoomed.window());
        }
        assert_eq!(
            (&reloaded.address, &reloaded.tiles),
            (&server.address, &server.tiles)
        );
        assert_eq!((&back.address, &back.tiles), (&op.address, &op.tiles));
        assert!(!whole.address.contains_key("from") && whole.address["op"] == "write");
    }
    Ok(())
}

#[test]
fn a_slow_servers_finding_leads_to_its_figures_beside_its_peers() -> Result<()> {
    let page = Page::of(&[&gluster()], &[])?;
    let finding = page.data()?["findings"][0]["text"].to_string();
    for [_, evidence] in page.visits(&["click|.evidence"])? {
        let (server, op) = (&evidence.address["server"], &evidence.address["op"]);
        let table = evidence.table("Requests to servers");
        let (calls, median) = (table.cell(server, "CALLS"), table.cell(server, "P50"));
        assert!(
            finding.contains(&format!("its {calls} {op} requests took {median},")),
            "{finding}"
        );
        evidence.chart(&format!("Mean latency of {op} on each server"));
        let top = evidence.sections["servers"].top;
        assert!((evidence.menu.bottom..200.0).contains(&top), "{top}");
    }
    Ok(())
}

#[test]
fn victim_and_culprit_are_drawn_on_one_axis() -> Result<()> {
    let steps = ["hover|.course .area|0.5", "click|.evidence"];
    let [first, pointed, evidence] = Page::of(&[&neighbours()], &[])?.visit(&steps)?;
    let [victim, culprit, ..] = &first.charts[..] else {
        panic!("no charts");
    };
    assert!(victim.title.contains("times slower") && victim.coloured > 20);
    assert!(culprit.title.starts_with("Throughput of ") && culprit.coloured > 20);
    assert!(pointed.tooltip().contains('×'));
    let busiest = evidence.table("Jobs").column("JOB")[0];
    assert!(culprit.title.contains(busiest) && evidence.address.contains_key("from"));
    Ok(())
}

#[test]
fn unlike_nodes_are_both_shown_with_a_gap_between() -> Result<()> {
    let page = Page::of(&[&gluster(), &hang()], &[])?;
    let steps = [
        "hover|.heat .area|0.5",
        "hover|#time .grid .area|0.5",
        "choose|Node|ceph-node",
    ];
    for [first, on_heat, on_rates, ceph] in page.visits(&steps)? {
        let jobs = first.table("Jobs");
        assert_eq!(
            [jobs.cell("501", "NODES"), jobs.cell("501", "MOUNTS")],
            ["ceph-node", "/mnt/ceph (ceph)"]
        );
        assert!(jobs.cell("48211", "MOUNTS").ends_with("(gluster)"));
        assert_eq!(
            [
                first.table("Nodes").rows.len(),
                first.table("Mounts").rows.len()
            ],
            [2, 2]
        );
        assert!(on_heat.tooltip().contains("not traced"));
        assert!(
            on_rates.tooltip().ends_with(" UTC"),
            "{}",
            on_rates.tooltip()
        );
        assert!(!ceph.table("Jobs").column("JOB").contains(&"48211"));
    }
    Ok(())
}

#[test]
fn a_hang_is_in_the_tiles_the_tables_and_the_heat_map() -> Result<()> {
    let steps = ["drag|.heat .area|0.02|0.3", "click|.evidence"];
    for [first, earlier, evidence] in Page::of(&[&hang()], &[])?.visits(&steps)? {
        assert_eq!(
            [
                &first.tiles["Slowest call"],
                &first.tiles["Blocked at the end"]
            ],
            ["≥ 9.28 s", "5"]
        );
        assert_eq!(first.table("Jobs").rows[0][..3], ["503", "5", "≥ 9.28 s"]);
        let servers = first.table("Requests to servers");
        assert_eq!(
            [servers.column("SERVER"), servers.column("BLOCKED")],
            [["osd.1", "osd.0", "mds.0"], ["3", "2", "-"]]
        );
        assert!(first.chart("Latency over time").red > 100);
        let mut paths = evidence.table("Calls that were blocked").column("PATH");
        paths.sort_unstable();
        assert_eq!(
            paths,
            [1, 2, 3, 4, 5].map(|it| format!("/mnt/ceph/run/out{it}"))
        );
        assert_eq!(earlier.tiles["Blocked at the end"], "0");
        assert_eq!(earlier.chart("Latency over time").red, 0);
    }
    Ok(())
}

#[test]
fn a_zoomed_axis_reads_as_the_time_of_day() -> Result<()> {
    for [_, zoomed] in Page::of(&[&gluster()], &[])?.visits(&["drag|.heat .area|0.4|0.5"])? {
        let labels = &zoomed.chart("Latency over time").labels;
        assert!(
            labels.iter().any(|it| it.starts_with("09:17:56")),
            "{labels:?}"
        );
        let mut times = labels.iter().filter(|it| it.contains(':'));
        assert!(times.all(|it| it.starts_with("09:1")), "{labels:?}");
    }
    Ok(())
}
