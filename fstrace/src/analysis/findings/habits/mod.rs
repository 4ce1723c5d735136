//! Takes what a workload did, and names the habits that take a large part of its time.

mod claims;
#[cfg(test)]
mod tests;

use std::iter::successors;

use itertools::Itertools;

use self::claims::{Claim, Habit};
use super::{Cost, Finding, FindingKind, names, ranked, ranked_sums};
use crate::analysis::usage::{Profile, Spent};
use crate::model::{Place, Text, parent, share, sum};
use crate::units;

/// A habit is named if it takes this part of its workload's wall time.
const COSTLY_PART: f64 = 0.1;

const LEAST_RANKS: u64 = 3;
const ONE_RANKS_PART: f64 = 0.8;

pub fn find(profile: &Profile) -> Vec<Finding> {
    let claims = claims::of(profile).into_iter();
    let costly = claims.filter(|(_, claim)| is_costly(profile, claim.time_ns));
    let findings = costly.map(|(habit, claim)| describe(habit, &claim, profile));
    findings.chain(one_rank(profile)).collect()
}

fn is_costly(profile: &Profile, time_ns: u64) -> bool {
    profile.waiting.part_of_wall(time_ns) >= COSTLY_PART
}

/// `what` is the subject of a sentence that goes on with "took".
fn finding(
    kind: FindingKind,
    what: &str,
    time_ns: u64,
    advice: &str,
    profile: &Profile,
) -> Finding {
    let text = format!(
        "{what} took {}, which is {} of the file system time of {}.",
        units::duration(time_ns),
        units::percent(share(time_ns, profile.waiting.calls_ns).min(1.0)),
        profile.workload,
    );
    Finding::new(
        kind,
        vec![Cost::new(profile.workload, time_ns)],
        text,
        advice,
    )
}

fn describe(habit: Habit, claim: &Claim, profile: &Profile) -> Finding {
    let (count, writers) = (units::count(claim.count), claim.writers);
    let each = units::size(claim.bytes / claim.count.max(1));
    // One slow answer must not put a directory before those that are searched again and again.
    let weight = |spent: &Spent| match habit {
        Habit::MissingNames => spent.count,
        _ => spent.time_ns,
    };
    let mut places = ranked((claim.by_place.iter()).map(|(place, it)| (*place, weight(it))));
    let common = common_directory(claim).map(|dir| Place::Dir(dir.into()));
    if habit == Habit::SmallFiles {
        places = Vec::from_iter(&common);
    }
    let at = |preposition: &str| match &places.iter().map(name).collect_vec()[..] {
        [] => String::new(),
        paths => format!(" {preposition} {}", names(paths)),
    };
    let (kind, what, advice) = match habit {
        Habit::SyncedWrites => (
            FindingKind::SyncedWrites,
            format!(
                "Writes{} with {count} syncs, one for every {each},",
                at("to")
            ),
            "Each sync waits for the servers' disks. Sync once, at the end or at a checkpoint, or \
             keep a log on a local disk.",
        ),
        Habit::SharedFile => (
            FindingKind::SharedFile,
            format!("{count} writes from {writers} nodes{}", at("to")),
            "Nodes that write one file take turns at its locks. Stripe it over more servers and \
             align the writes to the stripes, use collective I/O, or give each node its own file.",
        ),
        Habit::RandomReads => (
            FindingKind::RandomReads,
            format!("{count} reads of {each} at scattered offsets{}", at("in")),
            "Read-ahead cannot help them. Read in order, in pieces of 1 MiB or more, or copy the \
             data to a local disk first.",
        ),
        Habit::SmallReads => (
            FindingKind::SmallIo,
            format!("{count} reads of only {each} on average{}", at("from")),
            "Read into a larger buffer, 1 MiB or more.",
        ),
        Habit::SmallWrites => (
            FindingKind::SmallIo,
            format!("{count} writes of only {each} on average{}", at("to")),
            "Collect them in a larger buffer, 1 MiB or more, and do not open the file with O_SYNC \
             or O_DIRECT for them.",
        ),
        Habit::Reopening => (
            FindingKind::Reopening,
            format!("{count} opens{}, for {each} each,", at("of")),
            "Open the file once, and keep it open or keep what it holds.",
        ),
        Habit::StatPolling => (
            FindingKind::StatPolling,
            format!("{count} calls of stat{}", at("on")),
            "If a loop waits for a change, let it sleep a second or more between looks.",
        ),
        Habit::MissingNames => (
            FindingKind::LookupStorm,
            format!("{count} lookups of names that do not exist{}", at("in")),
            "Look for a long PATH, PYTHONPATH or LD_LIBRARY_PATH on this file system: shorten it, \
             or pack the environment into one image. If a loop waits for a file, let it sleep.",
        ),
        Habit::SmallFiles => (
            FindingKind::SmallFiles,
            format!(
                "Work on {count} files{}, with {each} of data each,",
                at("under")
            ),
            "Each file costs several requests, however small it is. Keep them in one archive or \
             image, or on a local disk.",
        ),
    };
    let (file, dir) = match places.first() {
        Some(Place::File(path)) => (Some(path.clone()), None),
        other => (None, other.map(|place| place.path().clone())),
    };
    Finding {
        file,
        dir,
        ..finding(kind, &what, claim.time_ns, advice, profile)
    }
}

fn name(place: &&Place) -> Text {
    match place {
        Place::OthersIn(directory) => format!("files in {directory}").into(),
        other => other.path().clone(),
    }
}

/// The deepest directory under which two thirds of a claim's time lie.
fn common_directory<'a>(claim: &Claim<'a>) -> Option<&'a str> {
    let all_ns = sum(claim.by_place.iter().map(|(_, spent)| spent.time_ns));
    let above = claim.by_place.iter().flat_map(|(place, spent)| {
        let higher = |path: &&'a str| Some(parent(path)).filter(|it| it != path);
        successors(Some(place.dir()), higher).map(move |directory| (directory, spent.time_ns))
    });
    let holding = ranked_sums(above).filter(|(_, time_ns)| *time_ns >= all_ns / 3 * 2);
    holding
        .map(|(directory, _)| directory)
        .max_by_key(|it| it.len())
}

/// Its cost is what even shares would save, and may be another habit's too.
fn one_rank(profile: &Profile) -> Option<Finding> {
    let data = profile.waiting.data_of_ranks.as_ref()?;
    let saved_ns = data.most_ns - data.total_ns / data.count;
    let is_alone =
        data.count >= LEAST_RANKS && share(data.most_ns, data.total_ns) >= ONE_RANKS_PART;
    (is_alone && is_costly(profile, saved_ns)).then(|| {
        let text = format!(
            "One of the {} ranks of {}, pid {} on {}, did {} of their reading and writing, for {}. \
             Even shares would save {}.",
            data.count,
            profile.workload,
            data.pid.unwrap_or(0),
            data.host,
            units::percent(share(data.most_ns, data.total_ns)),
            units::duration(data.most_ns),
            units::duration(saved_ns),
        );
        let advice = "The others may be waiting for it. Let each rank move its own part, as with \
                      MPI-IO or a file for each rank.";
        let costs = vec![Cost::new(profile.workload, saved_ns)];
        Finding {
            host: Some(data.host.clone()),
            ..Finding::new(FindingKind::OneRank, costs, text, advice)
        }
    })
}
