//! Takes the slowdowns of jobs, and words them as the findings `interference` and `slowdown`.

use jiff::tz::TimeZone;
use serde::{Serialize, Serializer};

use super::{Cost, Finding, FindingInputs, FindingKind};
use crate::analysis::contention::{Blame, Confidence, Course, Neighbour, Slowdown};
use crate::analysis::{Workload, contention::SharedServer};
use crate::fs::diagnosis::{self, Throttle};
use crate::model::Text;
use crate::units;

/// What these two findings have besides the fields of all.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SlowdownFacts {
    /// The victim. `None` for a program or a command.
    pub job: Option<Text>,
    /// A job's id, or the name of a program that is in no job.
    pub culprit: Option<Text>,
    pub confidence: Option<Confidence>,
    pub cause: SlowdownCause,
    #[serde(rename = "from", serialize_with = "as_date")]
    pub start_ns: u64,
    #[serde(rename = "to", serialize_with = "as_date")]
    pub end_ns: u64,
    pub lost_ns: u64,
    #[serde(skip)]
    pub course: Course,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SlowdownCause {
    Job,
    Program,
    OtherWork,
    Server,
    Unknown,
}

fn as_date<S: Serializer>(time_ns: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&units::timestamp(*time_ns))
}

pub fn find(inputs: &FindingInputs) -> Vec<Finding> {
    let finding = |slowdown| finding(slowdown, inputs.zone);
    inputs.slowdowns.iter().map(finding).collect()
}

fn finding(slowdown: &Slowdown, zone: &TimeZone) -> Finding {
    let Slowdown {
        victim,
        server,
        span,
        blame,
        ..
    } = slowdown;
    let name = server.target.as_ref().unwrap_or(&server.file_system);
    let slowed = format!(
        "For {} from {}, each {} of {victim} on {name} took {} in place of {}, which cost it {}.",
        units::duration(span.length_ns()),
        units::time(span.start_ns, zone, "%Y-%m-%d %H:%M:%S %Z"),
        slowdown.op,
        units::duration(slowdown.slow_ns),
        units::duration(slowdown.usual_ns),
        units::duration(slowdown.lost_ns),
    );
    let look_at_server = "Look at that server's disks, log and network for that time.";
    let ask_root = "Give root's history of the nodes, or of the servers, to learn whose it was.";
    let (cause, evidence, advice) = match blame {
        Blame::Job(neighbour, confidence) => (
            match neighbour.workload {
                Workload::Job(_) => SlowdownCause::Job,
                _ => SlowdownCause::Program,
            },
            accusation(neighbour, *confidence),
            remedy(server, neighbour),
        ),
        Blame::OtherWork(_) => (
            SlowdownCause::OtherWork,
            "The server was busy with other work just then.".to_owned(),
            ask_root.to_owned(),
        ),
        Blame::Server => (
            SlowdownCause::Server,
            "The server slowed by itself: by its own count, it did less for all jobs together."
                .to_owned(),
            look_at_server.to_owned(),
        ),
        Blame::Unknown { did_less } => (
            SlowdownCause::Unknown,
            format!(
                "The cause is not known: no job that was captured did much more there{}.",
                if *did_less { ", and together they got less done" } else { "" }
            ),
            "Add the other nodes' captures, or the servers'. If none is missing, the server or the \
             network slowed by itself."
                .to_owned(),
        ),
    };
    let (kind, culprit, confidence) = match blame {
        Blame::Job(it, confidence) => (FindingKind::Interference, Some(it), Some(*confidence)),
        _ => (FindingKind::Slowdown, None, None),
    };
    let costs = vec![Cost::new(victim, slowdown.lost_ns)];
    Finding {
        target: server.target.clone(),
        slowdown: Some(Box::new(SlowdownFacts {
            job: victim.job().cloned(),
            culprit: culprit.and_then(|it| it.workload.name()).cloned(),
            confidence,
            cause,
            start_ns: span.start_ns,
            end_ns: span.end_ns,
            lost_ns: slowdown.lost_ns,
            course: slowdown.course.clone(),
        })),
        ..Finding::new(kind, costs, format!("{slowed} {evidence}"), &advice)
    }
}

fn accusation(neighbour: &Neighbour, confidence: Confidence) -> String {
    let (during, usual) = (neighbour.during, neighbour.usual);
    let [from, to] = [usual, during].map(|rate| match during.is_mostly_data() {
        true => units::size(rate.bytes as u64),
        false => units::rate(rate.calls),
    });
    format!(
        "The cause is {}{}, with {} confidence: just then it went from {from} to {to}{} a second \
         there, which is {} of the work that {}.",
        neighbour.workload,
        (neighbour.host.as_ref()).map_or(String::new(), |host| format!(" on {host}")),
        match confidence {
            Confidence::High => "high",
            Confidence::Medium => "medium",
            Confidence::Low => "low",
        },
        if during.is_mostly_data() {
            ""
        } else {
            " calls"
        },
        units::percent(neighbour.share),
        if neighbour.host.is_some() {
            "was captured"
        } else {
            "the server counted"
        },
    )
}

fn remedy(server: &SharedServer, neighbour: &Neighbour) -> String {
    let id = neighbour
        .id_on_servers
        .as_ref()
        .or(neighbour.workload.job());
    let throttle = id.and_then(|id| {
        (diagnosis::rules(server.fs).throttle)(&Throttle {
            id,
            target: server.target.as_deref(),
            is_data: neighbour.during.is_mostly_data(),
            calls_per_second: neighbour.during.calls,
        })
    });
    throttle.unwrap_or_else(|| {
        "Ask its owner to spread that work out, or run the two jobs at different times.".to_owned()
    })
}
