//! Takes some intervals, and gives each group's calls that ended beside those that are blocked.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::{GroupKey, Groups, IntervalReport, Origin, Query, ReportRow};
use crate::model::{InFlight, Place, Row, grow, sum};

/// A group's calls that ended, and those that are blocked. In a hang there are only the latter.
#[derive(Default)]
pub struct Activity {
    pub key: GroupKey,
    pub line: Option<ReportRow>,
    pub blocked: u64,
    /// How long the blocked calls waited within the reports.
    blocked_ns: u64,
}

/// Groups the calls as `query` says, and gives the groups whose keys pass `admits`. The one that
/// waited longest comes first.
pub fn activity(
    reports: &[&IntervalReport],
    query: &Query,
    admits: impl Fn(&GroupKey) -> bool,
) -> Vec<Activity> {
    let length_ns = sum(reports.iter().map(|report| report.interval.length_ns));
    // A job that waits outside its calls must not look idle.
    let counts = |origin: Origin, row: &Row| {
        query.shows_row(origin, row) || query.hides_wait(row, origin.top_layer())
    };
    let mut groups = Groups::default();
    let rows = reports.iter().flat_map(|it| it.catalog.rows(&it.interval));
    for (origin, row) in rows.filter(|(origin, row)| counts(*origin, row)) {
        groups.add_if(query, origin, row, &admits);
    }
    let idle = |key: &GroupKey| Activity {
        key: key.clone(),
        ..Activity::default()
    };
    // A user's name is no part of what tells groups apart.
    let nameless = |key: &GroupKey| GroupKey {
        user: key.user.as_ref().map(|_| None),
        ..key.clone()
    };
    let mut all = BTreeMap::new();
    for line in groups.lines(query, |_| length_ns) {
        let entry = all.entry(nameless(&line.key)).or_insert(idle(&line.key));
        entry.line = Some(line);
    }
    if let Some(last) = reports.last() {
        for call in &last.interval.in_flight {
            let (origin, row) = (last.catalog.origin(call.owner, call.mount), as_row(call));
            let place = call.path.as_ref().map(|path| Place::File(path.into()));
            let key = GroupKey::new(&query.by, origin, &row).at(query, origin, place.as_ref());
            if counts(origin, &row) && admits(&key) {
                let entry = all.entry(key).or_insert_with_key(idle);
                entry.blocked += 1;
                grow(&mut entry.blocked_ns, call.age_ns.min(length_ns));
            }
        }
    }
    let mut all: Vec<_> = all.into_values().collect();
    all.sort_by_key(|group| {
        let ended_ns = group.line.as_ref().map_or(0, |line| line.figures.total_ns);
        (group.key.layer, Reverse(sum([ended_ns, group.blocked_ns])))
    });
    all
}

/// A row of no calls, which has the keys of `call`.
fn as_row(call: &InFlight) -> Row {
    Row {
        owner: call.owner,
        mount: call.mount.unwrap_or_default(),
        layer: call.layer,
        op: call.op.clone(),
        target: call.target.clone(),
        ..Row::default()
    }
}
