//! Takes the summaries of captures, and warns where they fit each other or the query badly.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain, iproduct};

use crate::analysis::{CaptureSummary, Period, Query};
use crate::model::{Choice, FileSystem, Layer, Span};

/// Captures of one node that follow each other may overlap by this much without a warning.
const SLACK_NS: u64 = 100_000_000;

pub fn warnings(captures: &[CaptureSummary]) -> Vec<String> {
    let captures = captures.iter().filter(|it| it.intervals > 0).collect_vec();
    let mounted = captures.iter().flat_map(|it| &it.mounts).map(|it| it.fs);
    let traced = (mounted.unique()).sorted_by_key(|fs| crate::fs::diagnosis::listing_order(*fs));
    let unlike = traced.filter_map(|fs| unlike_probes(&captures, fs));
    chain!(apart_in_time(&captures), same_calls(&captures), unlike).collect()
}

fn span(capture: &CaptureSummary) -> Span {
    Span::new(capture.start_ns, capture.duration_ns)
}

fn apart_in_time(captures: &[&CaptureSummary]) -> Option<String> {
    let first = captures.iter().min_by_key(|capture| span(capture).end_ns)?;
    let last = captures.iter().max_by_key(|capture| capture.start_ns)?;
    let has_history = captures.iter().any(|it| it.history);
    (!has_history && first.id != last.id && span(first).end_ns <= last.start_ns).then(|| {
        format!(
            "the captures do not all overlap in time: {} ends before {} begins; \
             rates are over the time that any of them covers",
            first.file, last.file
        )
    })
}

/// Two sessions at once on one node see the same calls, unless their filters keep them apart.
fn same_calls(captures: &[&CaptureSummary]) -> Option<String> {
    let mut by_host = BTreeMap::<_, Vec<&CaptureSummary>>::new();
    for capture in captures {
        let earlier = by_host.entry(&capture.host).or_default();
        let twin = earlier.iter().find(|other| {
            let is_copy = other.id == capture.id && other.filters == capture.filters;
            let are_of_one_service = other.session.is_some()
                && other.session == capture.session
                && other.id != capture.id;
            !is_copy
                && !are_of_one_service
                && span(other).within(span(capture)).length_ns() > SLACK_NS
                && !are_kept_apart(&other.filters, &capture.filters)
                && iproduct!(&other.mounts, &capture.mounts).any(|(a, b)| a.path == b.path)
        });
        if let Some(twin) = twin {
            return Some(format!(
                "{} and {} were recorded on {} at the same time, so the calls that both saw \
                 count twice; give only one of them",
                twin.file, capture.file, capture.host
            ));
        }
        earlier.push(capture);
    }
    None
}

/// Whether both lists of filters have the same flag, with no value in common.
fn are_kept_apart(one: &[String], other: &[String]) -> bool {
    let name = |flag: &String| flag.split('=').next().map(str::to_owned);
    one.iter().any(|limit| {
        let mut theirs = other.iter().filter(|it| name(it) == name(limit)).peekable();
        theirs.peek().is_some() && theirs.all(|flag| !one.contains(flag))
    })
}

fn unlike_probes(captures: &[&CaptureSummary], fs: FileSystem) -> Option<String> {
    let probes = |capture: &CaptureSummary| -> BTreeSet<String> {
        let layers = capture.traced.iter().filter(|traced| traced.fs == fs);
        layers
            .flat_map(|traced| {
                let ops = traced.ops.iter().map(|op| format!("{} {op}", traced.layer));
                ops.chain([traced.layer.to_string()])
            })
            .collect()
    };
    let has_fs = |capture: &&&CaptureSummary| capture.mounts.iter().any(|it| it.fs == fs);
    let mut users = captures.iter().filter(has_fs);
    let first = users.next()?;
    let expected = probes(first);
    users.find_map(|other| {
        let found = probes(other);
        let difference = expected.symmetric_difference(&found).next()?;
        let (with, without) = match found.contains(difference) {
            true => (other, first),
            false => (first, other),
        };
        Some(format!(
            "the captures have unlike probes: {} traced {fs} {difference} and {} did not, \
             so some rows cover only some nodes",
            with.file, without.file
        ))
    })
}

/// A filter that leaves nothing to look at is more likely a mistake than an answer.
pub fn unmatched(query: &Query, captures: &[CaptureSummary]) -> Option<&'static str> {
    let filter = &query.filter;
    if !filter.hosts.is_empty() && captures.is_empty() {
        Some("no capture is of a node that --host names")
    } else if captures.is_empty() {
        None
    } else if filter.selects_mounts() && captures.iter().all(|capture| capture.mounts.is_empty()) {
        Some("no traced mount matches --mount and --fs; a report without them lists the mounts")
    } else if query.window != Period::ALWAYS
        && captures.iter().all(|capture| capture.intervals == 0)
    {
        Some("no interval lies between --from and --to")
    } else {
        None
    }
}

/// A layer that `query` asks about and that no capture has, with the flag that records it.
pub fn untraced_layer(query: &Query, captures: &[CaptureSummary]) -> Option<String> {
    let mounts = || captures.iter().flat_map(|it| &it.mounts);
    let is_asked = |layer: &Layer| {
        query.filter.layers != Choice::All
            && mounts().any(|it| *layer != it.top_layer && query.shows(*layer, None, it.top_layer))
    };
    let is_traced = |layer: &Layer| {
        captures
            .iter()
            .flat_map(|it| &it.traced)
            .any(|it| it.layer == *layer)
    };
    let layer = [Layer::Fop, Layer::Rpc, Layer::Wait]
        .into_iter()
        .filter(is_asked)
        .find(|it| !is_traced(it))?;
    Some(format!(
        "this needs the layer {layer}, which was not recorded; add `--layer all` to `record` or \
         `serve`, and `fstrace doctor --layer all` tells whether that node can trace it"
    ))
}

/// The first thing that `query` asks for and a capture's own filters kept out.
pub fn never_recorded(query: &Query, captures: &[CaptureSummary]) -> Option<String> {
    let asked = query.filter.flags();
    captures.iter().find_map(|capture| {
        // The values of the other flags have several spellings.
        let kept_out = asked.iter().find(|flag| {
            let mut names = ["--op=", "--layer=", "--fs="].into_iter();
            let is_limited = |name| capture.filters.iter().any(|own| own.starts_with(name));
            names.any(|name| flag.starts_with(name) && is_limited(name))
                && !capture.filters.contains(flag)
        })?;
        Some(format!(
            "{} was recorded with {}, so it cannot tell of {kept_out}",
            capture.file,
            capture.filters.join(" ")
        ))
    })
}
