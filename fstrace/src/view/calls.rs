//! Takes single calls, in flight or slow, and gives their tables.

use std::collections::BTreeSet;
use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::label::{self, text};
use super::table::CellValue::{self, Count, Duration, Size, Worded};
use super::table::{Accent, Columns, varies};
use crate::analysis::{Blocked, Caller, Slow, SlowPath, alike};
use crate::model::Outcome;
use crate::units;

/// Writes a line for each group of alike calls, the oldest first, and at most `most` lines.
pub fn write_in_flight(out: &mut dyn Write, calls: &[Blocked], most: usize) -> io::Result<()> {
    let groups = alike(calls);
    let (shown, rest) = groups.split_at(most.min(groups.len()));
    in_flight_columns(varies(calls, |call| call.caller.host.clone())).write(out, shown)?;
    if !rest.is_empty() {
        let calls = units::counted(rest.concat().len() as u64, "younger call");
        writeln!(out, "and {calls}; --format json lists all")?;
    }
    Ok(())
}

/// The columns for groups of calls from [`alike`]. A row shows its group's oldest call.
pub fn in_flight_columns<'a>(several_hosts: bool) -> Columns<'a, Vec<&'a Blocked>> {
    Columns::<Vec<&Blocked>>::new()
        .right("CALLS", |group| Count(group.len() as u64))
        .right("OLDEST", |group| time(group[0].age_ns, group[0].at_least))
        .left("LAYER", |group| group[0].layer.to_string())
        .dispensable(2)
        .left("OP", |group| group[0].op.to_string())
        .left("JOB", |group| job(&group[0].caller))
        .left("HOST", |group| first_of(group, |it| Some(&it.caller.host)))
        .only_if(several_hosts)
        .left("PID", |group| first_of(group, |it| it.caller.pid))
        .left("COMM", |group| group[0].caller.comm.clone())
        .dispensable(1)
        .left("TARGET", |group| group[0].target.clone())
        .optional()
        .left("PATH", |group| {
            path_or_mount(first_of(group, |it| it.path.as_ref()), &group[0].caller)
        })
}

pub fn slow_columns<'a>(
    calls: &[Slow],
    zone: &'a TimeZone,
    several_hosts: bool,
) -> Columns<'a, Slow> {
    Columns::<Slow>::new()
        .left("START", |it| units::time(it.start_ns, zone, "%H:%M:%S%.3f"))
        .right("TOOK", |it| time(it.duration_ns, it.at_least))
        .left("LAYER", |it| it.layer.to_string())
        .only_if(varies(calls, |it| it.layer))
        .left("OP", |it| it.op.to_string())
        .left("JOB", |it| job(&it.caller))
        .left("HOST", |it| it.caller.host.clone())
        .only_if(several_hosts)
        .left("PID", |it| text(it.caller.pid))
        .dispensable(1)
        .left("COMM", |it| it.caller.comm.clone())
        .dispensable(2)
        .right("BYTES", |it| (it.bytes > 0).then_some(Size(it.bytes)))
        .dispensable(3)
        .optional()
        .left("RESULT", |it| match &it.outcome {
            Outcome::Ok => None,
            Outcome::Missing => Some("missing".into()),
            Outcome::Error(errno) => Some(errno.clone()),
        })
        .optional()
        .accent(Accent::Alarm)
        .left("TARGET", |it| it.target.clone())
        .optional()
        .left("PATH", |it| {
            path_or_mount(text(it.path.as_ref()), &it.caller)
        })
}

pub fn write_slow_paths(out: &mut dyn Write, heading: &str, paths: &[SlowPath]) -> io::Result<()> {
    Columns::<SlowPath>::new()
        .right("CALLS", |it| Count(it.sum.count))
        .right("TIME", |it| Duration(it.sum.total_ns))
        .right("MAX", |it| Duration(it.sum.max_ns))
        .left("LAYER", |it| it.layer.to_string())
        .only_if(varies(paths, |it| it.layer))
        .left(heading, |it| it.path.clone())
        .write(out, paths)
}

fn time(ns: u64, at_least: bool) -> CellValue {
    match at_least {
        true => Worded(ns as f64, format!(">={}", units::duration(ns))),
        false => Duration(ns),
    }
}

fn job(caller: &Caller) -> String {
    label::job(caller.job.as_ref(), caller.unattributed)
}

fn path_or_mount(path: String, caller: &Caller) -> String {
    match &caller.mount {
        Some(mount) if path.is_empty() => format!("(on {mount})"),
        _ => path,
    }
}

/// The oldest call's value, and how many other distinct values the group has.
fn first_of<'a, T: Ord + ToString>(
    group: &[&'a Blocked],
    value: impl Fn(&'a Blocked) -> Option<T>,
) -> String {
    let values = || group.iter().filter_map(|call| value(call));
    let first = text(values().next());
    match values().collect::<BTreeSet<_>>().len() {
        0 | 1 => first,
        distinct => format!("{first} (+{})", distinct - 1),
    }
}
