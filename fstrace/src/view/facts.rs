//! Takes a report, and gives the phrases on what it covers that the text, the page and `top` share.
//! A phrase is empty where there is nothing to tell. Phrases are not yet escaped.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;

use crate::analysis::{Query, Report};
use crate::units;

pub const NO_PROBE: &str = "No probe was attached; `fstrace doctor` on the node tells why.";

/// The `strftime` formats of a time of day, alone and with its date.
pub const TIME: &str = "%H:%M:%S";
pub const DATE_AND_TIME: &str = "%Y-%m-%d %H:%M:%S";

/// Lists the distinct items that are not empty, in order.
pub fn distinct(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let items: BTreeSet<_> = items.into_iter().filter(|item| !item.is_empty()).collect();
    units::listed(&Vec::from_iter(items), most)
}

pub fn period(start_ns: u64, length_ns: u64, zone: &TimeZone) -> String {
    let start = units::time(start_ns, zone, "%Y-%m-%d %H:%M:%S %Z");
    format!("{} from {start}", units::duration(length_ns))
}

pub fn mounts(report: &Report) -> String {
    let mounts = report.captures.iter().flat_map(|capture| &capture.mounts);
    let names = mounts.map(|mount| {
        let name = mount.path.as_deref().or(mount.source.as_deref());
        format!("{} ({})", name.unwrap_or("a hidden mount"), mount.fs)
    });
    distinct(names, 8)
}

/// Each traced file system and layer, such as `ceph vfs`.
pub fn traced_layers(report: &Report) -> Vec<String> {
    let traced = report.captures.iter().flat_map(|capture| &capture.traced);
    traced.map(|it| format!("{} {}", it.fs, it.layer)).collect()
}

/// The filters that the captures were recorded with.
pub fn recorded_only(report: &Report) -> String {
    let histories = report.captures.iter().filter(|it| it.history);
    let sessions: BTreeSet<_> = histories.map(|it| &it.session).collect();
    // A history has what the jobs' captures beside it leave out.
    let limiting =
        (report.captures.iter()).filter(|it| it.history || !sessions.contains(&it.session));
    distinct(limiting.map(|it| it.filters.join(" ")), 8)
}

/// What a node's history does not tell.
pub fn history(report: &Report) -> &'static str {
    match report.captures.iter().any(|it| it.history) {
        true => "its calls have no process or file, and quantiles that are within 13%",
        false => "",
    }
}

pub fn nothing_seen(query: &Query) -> String {
    let matching = match query.filter.flags().is_empty() {
        true => "",
        false => " that matches the filters",
    };
    format!("Nothing was seen: no traced call{matching} ended in this time.")
}
