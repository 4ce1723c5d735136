//! Tables of single calls: those in flight, and the slow ones.

use std::collections::BTreeSet;
use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::label::{self, text};
use super::table::{self, Column};
use crate::analysis::{Blocked, Caller, Slow, SlowPath, alike};
use crate::model::Outcome;
use crate::units;

/// Calls in flight, a line for each group of alike ones, the oldest first. Lists at most `most`.
pub fn write_in_flight(out: &mut dyn Write, calls: &[Blocked], most: usize) -> io::Result<()> {
    let several_hosts = calls
        .iter()
        .any(|call| call.caller.host != calls[0].caller.host);
    let columns = in_flight_columns(several_hosts);
    let groups = alike(calls);
    let (shown, rest) = groups.split_at(most.min(groups.len()));
    table::write(out, &columns, shown)?;
    if !rest.is_empty() {
        let calls = rest.iter().map(Vec::len).sum::<usize>() as u64;
        writeln!(
            out,
            "and {}; --format json lists all",
            units::counted(calls, "younger call")
        )?;
    }
    Ok(())
}

pub fn in_flight_columns<'a>(several_hosts: bool) -> Vec<Column<'a, Vec<&'a Blocked>>> {
    type Group<'a> = Vec<&'a Blocked>;
    let age = |group: &Group| time(group[0].age_ns, group[0].at_least);
    let hosts =
        move |group: &Group| first_of(group, |call| several_hosts.then_some(&call.caller.host));
    vec![
        Column::right("CALLS", |group: &Group| units::count(group.len() as u64)),
        Column::right("OLDEST", age),
        Column::left("LAYER", |group: &Group| group[0].layer.to_string()),
        Column::left("OP", |group: &Group| group[0].op.to_string()),
        Column::left("JOB", |group: &Group| job(&group[0].caller)),
        Column::left("HOST", hosts).optional(),
        Column::left("PID", |group: &Group| {
            first_of(group, |call| call.caller.pid)
        }),
        Column::left("COMM", |group: &Group| text(group[0].caller.comm.as_ref())),
        Column::left("TARGET", |group: &Group| text(group[0].target.as_ref())).optional(),
        Column::left("PATH", |group: &Group| {
            place(first_of(group, |call| call.path.as_ref()), &group[0].caller)
        }),
    ]
}

pub fn write_slow(
    out: &mut dyn Write,
    calls: &[Slow],
    zone: &TimeZone,
    several_hosts: bool,
) -> io::Result<()> {
    table::write(out, &slow_columns(calls, zone, several_hosts), calls)
}

pub fn slow_columns<'a>(
    calls: &[Slow],
    zone: &'a TimeZone,
    several_hosts: bool,
) -> Vec<Column<'a, Slow>> {
    let several_layers = calls.iter().any(|call| call.layer != calls[0].layer);
    let result = |call: &Slow| match &call.outcome {
        Outcome::Ok => String::new(),
        Outcome::Missing => "missing".to_owned(),
        Outcome::Error(errno) => errno.to_string(),
    };
    vec![
        Column::left("START", |call: &Slow| {
            units::time(call.start_ns, zone, "%H:%M:%S%.3f")
        }),
        Column::right("TOOK", |call: &Slow| time(call.duration_ns, call.at_least)),
        Column::left("LAYER", move |call: &Slow| {
            text(several_layers.then_some(call.layer))
        })
        .optional(),
        Column::left("OP", |call: &Slow| call.op.to_string()),
        Column::left("JOB", |call: &Slow| job(&call.caller)),
        Column::left("HOST", move |call: &Slow| {
            text(several_hosts.then_some(&call.caller.host))
        })
        .optional(),
        Column::left("PID", |call: &Slow| text(call.caller.pid)),
        Column::left("COMM", |call: &Slow| text(call.caller.comm.as_ref())),
        Column::right("BYTES", |call: &Slow| {
            text((call.bytes > 0).then(|| units::size(call.bytes)))
        })
        .optional(),
        Column::left("RESULT", result).optional(),
        Column::left("TARGET", |call: &Slow| text(call.target.as_ref())).optional(),
        Column::left("PATH", |call: &Slow| {
            place(text(call.path.as_ref()), &call.caller)
        }),
    ]
}

pub fn write_slow_paths(out: &mut dyn Write, heading: &str, paths: &[SlowPath]) -> io::Result<()> {
    let several_layers = paths.iter().any(|path| path.layer != paths[0].layer);
    let columns = [
        Column::right("CALLS", |path: &SlowPath| units::count(path.sum.count)),
        Column::right("TIME", |path: &SlowPath| units::duration(path.sum.total_ns)),
        Column::right("MAX", |path: &SlowPath| units::duration(path.sum.max_ns)),
        Column::left("LAYER", |path: &SlowPath| {
            text(several_layers.then_some(path.layer))
        })
        .optional(),
        Column::left(heading, |path: &SlowPath| path.path.clone()),
    ];
    table::write(out, &columns, paths)
}

fn time(time_ns: u64, at_least: bool) -> String {
    let sign = if at_least { ">=" } else { "" };
    format!("{sign}{}", units::duration(time_ns))
}

fn job(caller: &Caller) -> String {
    label::job(caller.job.as_ref(), caller.unattributed)
}

/// Without a path, the mount at least.
fn place(path: String, caller: &Caller) -> String {
    match &caller.mount {
        Some(mount) if path.is_empty() => format!("(on {mount})"),
        _ => path,
    }
}

/// The oldest call's value, and how many others there are.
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
