//! Takes a workload's processes, and tells how much of its time went to the file system, and how
//! unevenly that fell.
//!
//! Processes that run side by side end when the last of them does, so the one that waited longest
//! stands for them. Those that run one after another add up.

use itertools::Itertools;
use serde::Serialize;

use super::Workload;
use super::processes::{Node, Process};
use crate::model::{Span, Text, share, sum};

#[derive(Clone, Debug, Default)]
pub struct WaitingTime {
    pub wall_ns: u64,
    /// The part of `wall_ns` for which the node that waited longest did so.
    pub share: f64,
    /// The time of all calls of all threads.
    pub calls_ns: u64,
    /// The most processes that ran at once, summed over the nodes.
    pub processes_at_once: u64,
    /// The time in calls of each rank, where there are several.
    pub ranks: Option<Spread>,
    /// The same for the calls that move data.
    pub data_of_ranks: Option<Spread>,
    pub nodes: Option<Spread>,
}

/// How a time is shared out.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub count: u64,
    pub total_ns: u64,
    pub least_ns: u64,
    pub median_ns: u64,
    pub most_ns: u64,
    /// `host` and `pid` are of the one that has the most.
    pub host: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
}

struct Portion<'a> {
    time_ns: u64,
    host: &'a Text,
    pid: Option<u32>,
}

impl Spread {
    fn of<'a>(portions: impl Iterator<Item = Portion<'a>>) -> Option<Self> {
        let portions = portions.sorted_by_key(|it| it.time_ns).collect_vec();
        let [least, .., most] = &portions[..] else {
            return None;
        };
        Some(Self {
            count: portions.len() as u64,
            total_ns: sum(portions.iter().map(|it| it.time_ns)),
            least_ns: least.time_ns,
            median_ns: portions[(portions.len() - 1) / 2].time_ns,
            most_ns: most.time_ns,
            host: most.host.clone(),
            pid: most.pid,
        })
    }
}

impl WaitingTime {
    /// `duration_ns` is the time that the captures cover.
    pub fn new(workload: &Workload, nodes: Vec<Node>, duration_ns: u64) -> Self {
        let wall_ns = wall_ns(workload, &nodes, duration_ns);
        let waited = nodes.iter().map(|node| Portion {
            time_ns: waited_ns(node).min(wall_ns),
            host: node.host,
            pid: None,
        });
        let waited = waited.collect_vec();
        let longest_ns = waited.iter().map(|it| it.time_ns).max().unwrap_or(0);
        let ranks = ranks(&nodes);
        let of_ranks = |time_ns: fn(&Process) -> u64| {
            Spread::of(ranks.iter().map(|(host, process)| Portion {
                time_ns: time_ns(process),
                host,
                pid: Some(process.pid),
            }))
        };
        Self {
            wall_ns,
            share: share(longest_ns, wall_ns),
            calls_ns: sum(nodes
                .iter()
                .map(|it| sum([named_ns(it), it.folded.calls_ns]))),
            processes_at_once: sum(nodes.iter().map(processes_at_once)),
            ranks: of_ranks(|process| process.waited_ns),
            data_of_ranks: of_ranks(|process| process.data_ns),
            nodes: Spread::of(waited.into_iter()),
        }
    }

    /// The part of the workload's wall time that calls of this total time took.
    pub fn part_of_wall(&self, time_ns: u64) -> f64 {
        share(time_ns, self.calls_ns).min(1.0) * self.share
    }
}

/// A job goes on between its processes. A program runs only while one of them does.
fn wall_ns(workload: &Workload, nodes: &[Node], duration_ns: u64) -> u64 {
    let spans = nodes.iter().flat_map(|it| &it.processes).map(|it| it.span);
    // Folded processes are dated only by their intervals, which in a job's capture are long.
    let folded = nodes.iter().filter(|it| it.processes.is_empty());
    let whole = spans.clone().chain(folded.flat_map(|it| it.folded.span));
    let whole_ns = whole.reduce(Span::joined).map_or(0, Span::length_ns);
    let folded_ns = nodes.iter().map(|it| it.folded.lived_ns).max();
    let running_ns = sum([Span::covered_ns(spans), folded_ns.unwrap_or(0)]);
    match workload {
        Workload::Program(_) => whole_ns.min(running_ns),
        _ => whole_ns.min(running_ns.max(duration_ns)),
    }
}

fn named_ns(node: &Node) -> u64 {
    sum(node.processes.iter().map(|it| it.calls_ns))
}

/// The most waiting of any processes that ran one after another.
fn waited_ns(node: &Node) -> u64 {
    let by_end = (node.processes.iter()).sorted_by_key(|it| it.span.end_ns);
    let by_end = by_end.collect_vec();
    // The best among the first none, one, two… of them.
    let mut best_ns = vec![0];
    for (index, process) in by_end.iter().enumerate() {
        let earlier = by_end[..index].partition_point(|it| it.span.end_ns <= process.span.start_ns);
        best_ns.push(best_ns[index].max(sum([best_ns[earlier], process.waited_ns])));
    }
    let named_waited_ns = best_ns[by_end.len()];
    // Folded processes are taken to overlap as much as the others do.
    let folded_ns = match named_ns(node) {
        0 => node.folded.calls_ns,
        named_ns => (node.folded.calls_ns as f64 * share(named_waited_ns, named_ns)) as u64,
    };
    sum([named_waited_ns, folded_ns])
}

fn processes_at_once(node: &Node) -> u64 {
    let spans = node.processes.iter().map(|it| it.span);
    let changes = spans.flat_map(|span| [(span.start_ns, 1), (span.end_ns, -1)]);
    let running = changes
        .sorted_unstable()
        .scan(0_i64, |running, (_, change)| {
            *running += change;
            Some(*running)
        });
    running.max().unwrap_or(0).max(1).unsigned_abs()
}

/// The process that waited longest, and those of its program that ran beside it for half its life.
fn ranks<'a>(nodes: &'a [Node]) -> Vec<(&'a Text, &'a Process<'a>)> {
    let all = (nodes.iter()).flat_map(|node| node.processes.iter().map(|it| (node.host, it)));
    let Some((its_host, slowest)) = all.clone().max_by_key(|(_, it)| it.waited_ns) else {
        return Vec::new();
    };
    let is_rank = |(host, process): &(&Text, &Process)| {
        process.comm == slowest.comm
            && process.span.within(slowest.span).length_ns() > slowest.span.length_ns() / 2
            && !(*host == its_host && slowest.ancestors.contains(&process.pid))
    };
    all.filter(is_rank).collect()
}
