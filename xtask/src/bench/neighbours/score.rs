//! Asks fstrace who slowed the victim of each recorded run, and compares that with what happened.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use xshell::cmd;

use super::{Recordings, Run, Scene};
use crate::{
    bench::{Setting, figure::Figure},
    util::{Capture, shell},
};

/// A visitor is a culprit only if the victim's own clock says that it was slowed so much.
const TIMES_SLOWER: f64 = 2.0;
/// The other node's clock is off by these in turn.
const SKEWS_NS: [i64; 2] = [-3_000_000_000, 2_000_000_000];

#[derive(Deserialize)]
struct Report {
    findings: Vec<Finding>,
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Finding {
    job: Option<String>,
    culprit: Option<String>,
    confidence: Option<String>,
}

#[derive(Deserialize)]
struct Row {
    job: Option<String>,
}

/// Whom one rule named in one run.
#[derive(Clone, Copy)]
struct Verdict {
    is_right: bool,
    names_innocent: bool,
    is_sure_of_innocent: bool,
}

pub fn score(bench: &Setting) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for lab in ["gluster", "lustre", "ceph"] {
        let files = Recordings::of(lab);
        let Ok(runs) = fs::read(&files.runs) else {
            println!("  {lab}: skipped, as it has no recording");
            continue;
        };
        let runs: Vec<Run> = serde_json::from_slice(&runs)?;
        let captures = CaptureVariants::new(&files, bench.scratch.path())?;
        let mut verdicts = Vec::new();
        for run in &runs {
            let [own, by_calls] = judge(bench, run, captures.of(run))?;
            if own.names_innocent || has_culprit(run) && !own.is_right {
                let (scene, round, times) = (run.scene, run.round, run.times_slower);
                let fault = if own.names_innocent {
                    "an innocent job"
                } else {
                    "no job"
                };
                println!("  {lab}: {fault} is named in {scene:?} {round}, {times:.1} times slower");
            }
            verdicts.push([own, by_calls]);
        }
        let guilty = Vec::from_iter(runs.iter().zip(&verdicts).filter(|it| has_culprit(it.0)));
        let harmless = runs.iter().filter(|it| it.scene.has_culprit()).count() - guilty.len();
        println!(
            "  {lab}: {} runs, {} with a culprit; in {harmless} more the visitor did too little harm",
            runs.len(),
            guilty.len()
        );
        for (at, rule) in ["fstrace", "most calls"].into_iter().enumerate() {
            let percent = |what, count: usize, of: usize| {
                Figure::new(
                    format!("{lab}, {rule}: {what}"),
                    100.0 * count as f64 / of as f64,
                    "%",
                )
            };
            let count = |is: fn(Verdict) -> bool| verdicts.iter().filter(|it| is(it[at])).count();
            let right = guilty.iter().filter(|it| it.1[at].is_right).count();
            figures.push(percent("the culprit is named", right, guilty.len()));
            figures.push(percent(
                "an innocent job is named",
                count(|it| it.names_innocent),
                runs.len(),
            ));
            if at == 0 {
                figures.push(percent(
                    "with high confidence",
                    count(|it| it.is_sure_of_innocent),
                    runs.len(),
                ));
            }
        }
    }
    ensure!(!figures.is_empty(), "no lab has been recorded");
    Ok(figures)
}

fn has_culprit(run: &Run) -> bool {
    run.scene.has_culprit() && run.times_slower >= TIMES_SLOWER
}

/// fstrace's verdict, and that of blaming the job with the most calls besides the victim.
fn judge(bench: &Setting, run: &Run, captures: Vec<&PathBuf>) -> Result<[Verdict; 2]> {
    let (sh, fstrace) = (shell()?, &bench.fstrace);
    let date = |ns: u64| jiff::Timestamp::from_nanosecond(ns.into()).map(|it| it.to_string());
    let (from, to) = (date(run.from_ns)?, date(run.to_ns)?);
    let json = cmd!(sh, "{fstrace} report {captures...} --from {from} --to {to}")
        .args(["--format=json", "--by=job", "--sort=count"])
        .capture()?;
    let report: Report = serde_json::from_str(&json)?;
    let is_guilty = |job: &String| run.scene.has_culprit() && *job == run.visitor;
    // An accusation is wrong whoever its victim is.
    let wrong =
        (report.findings.iter()).filter(|it| it.culprit.as_ref().is_some_and(|it| !is_guilty(it)));
    let wrong = Vec::from_iter(wrong);
    let mut of_victim = report
        .findings
        .iter()
        .filter(|it| it.job.as_ref() == Some(&run.victim));
    let mut jobs = report.rows.iter().flat_map(|row| &row.job);
    let busiest = jobs
        .find(|job| **job != run.victim)
        .context("no other job was seen")?;
    Ok([
        Verdict {
            is_right: of_victim.any(|it| it.culprit.as_ref().is_some_and(is_guilty)),
            names_innocent: !wrong.is_empty(),
            is_sure_of_innocent: wrong
                .iter()
                .any(|it| it.confidence.as_deref() == Some("high")),
        },
        Verdict {
            is_right: is_guilty(busiest),
            names_innocent: !is_guilty(busiest),
            is_sure_of_innocent: false,
        },
    ])
}

/// A lab's recordings, as an administrator might have them.
struct CaptureVariants {
    whole: PathBuf,
    /// Without the servers' counters, as on a client.
    client: PathBuf,
    /// Under another name, with each of [`SKEWS_NS`].
    other_node: Vec<PathBuf>,
}

impl CaptureVariants {
    fn new(files: &Recordings, scratch: &Path) -> Result<Self> {
        let client = edited(&files.node, scratch.join("client.json"), |_, record| {
            record.as_object_mut().map(|fields| fields.remove("stats"));
        })?;
        let other_node = SKEWS_NS
            .iter()
            .filter(|_| files.other_node.exists())
            .map(|skew_ns| {
                edited(
                    &files.other_node,
                    scratch.join(format!("other{skew_ns}.json")),
                    |header, record| {
                        header["host"] = "other-node".into();
                        if let Some(start_ns) = record["start_ns"].as_i64() {
                            record["start_ns"] = (start_ns + skew_ns).into();
                        }
                    },
                )
            });
        Ok(Self {
            whole: files.node.clone(),
            client,
            other_node: other_node.collect::<Result<_>>()?,
        })
    }

    fn of(&self, run: &Run) -> Vec<&PathBuf> {
        match run.scene {
            Scene::FloodFromAnotherNode => {
                let other_node = self.other_node.get(run.round / 2 % 2);
                [&self.whole].into_iter().chain(other_node).collect()
            }
            _ if (run.round / 2).is_multiple_of(2) => vec![&self.client],
            _ => vec![&self.whole],
        }
    }
}

/// `edit` gets the header with each record.
fn edited(capture: &Path, copy: PathBuf, edit: impl Fn(&mut Value, &mut Value)) -> Result<PathBuf> {
    let mut capture: Value = serde_json::from_slice(&fs::read(capture)?)?;
    let (mut header, mut records) = (capture["header"].take(), capture["records"].take());
    (records.as_array_mut().into_iter().flatten()).for_each(|record| edit(&mut header, record));
    fs::write(
        &copy,
        format!(r#"{{"fstrace":1,"header":{header},"records":{records}}}"#),
    )?;
    Ok(copy)
}
