//! The pane of Ceph's clients, with the columns of cephfs-top.

use std::collections::HashMap;

use super::sheet::Sheet;
use crate::analysis::LatestCounters;
use crate::counters::{Block, source};
use crate::model::{Counter, Value};
use crate::units;
use crate::view::label;
use crate::view::table::{Column, grid};

struct Client<'a> {
    total: &'a Block,
    /// Between the last two readings. An idle client has none.
    change: Option<&'a Block>,
}

impl Client<'_> {
    fn gauge(&self, name: &str) -> Option<u64> {
        match self.total.counter(name)?.value {
            Some(Value::Number(number)) => Some(number.as_f64() as u64),
            _ => None,
        }
    }

    fn detail(&self, name: &str) -> Option<&str> {
        self.total
            .details
            .get(name)
            .or(self.total.subject.labels.get(name))
    }

    fn speed(&self, name: &str) -> Option<String> {
        self.total.counter(name)?.sum?;
        let change = self.change?;
        let bytes = change
            .counter(name)
            .map_or(Some(0), |counter| counter.sum)?;
        let length_ns = change.length_ns.filter(|ns| *ns > 0)?;
        Some(units::size(
            (bytes as f64 * 1e9 / length_ns as f64).round() as u64
        ))
    }

    /// The client's own figure, or else what follows from its sums.
    fn latency(
        &self,
        figure: &str,
        kind: &str,
        own: fn(&Counter) -> Option<f64>,
    ) -> Option<String> {
        let derived = || Some(own(self.total.counter(&format!("{kind}_latency"))?)?.round() as u64);
        let ns = self
            .gauge(&format!("{figure}_{kind}_latency"))
            .or_else(derived);
        ns.map(units::duration)
    }
}

pub fn sheet(counters: &LatestCounters) -> Sheet {
    let changes: HashMap<_, _> = counters
        .blocks()
        .map(|block| (&block.subject, block))
        .collect();
    // The manager knows this node's clients too.
    let is_known = |block: &Block| {
        let mut all = counters.ceph.keys();
        all.any(|it| it.source == source::CEPH_PERF_STATS && it.target == block.subject.target)
    };
    let totals = counters.ceph.values();
    let totals = totals.filter(|it| it.subject.source == source::CEPH_PERF_STATS || !is_known(it));
    let clients = totals.map(|total| Client {
        total,
        change: changes.get(&total.subject).copied(),
    });
    let clients: Vec<_> = clients.collect();
    Sheet {
        title: format!(
            "{} of Ceph, since mounting; speeds are current",
            units::counted(clients.len() as u64, "client")
        ),
        grid: grid(&columns(), &clients),
        if_empty:
            "No Ceph client was read. --source ceph-perf-stats lists those of the whole cluster."
                .into(),
        ..Sheet::default()
    }
}

fn columns<'a>() -> Vec<Column<'a, Client<'a>>> {
    fn right<'a>(
        heading: &'a str,
        cell: impl Fn(&Client) -> Option<String> + 'a,
    ) -> Column<'a, Client<'a>> {
        Column::right(heading, move |client| label::text(cell(client)))
    }
    let detail = |heading, name| {
        Column::left(heading, move |it: &Client| label::text(it.detail(name))).optional()
    };
    let hits = |heading, name| {
        right(heading, move |it| {
            it.total.counter(name)?.mean().map(units::percent)
        })
    };
    let gauge = |heading, name| right(heading, move |it| it.gauge(name).map(units::count));
    let traffic = |[speed, total, mean]: [&'a str; 3], name| {
        [
            right(speed, move |it| it.speed(name)),
            right(total, move |it| {
                it.total.counter(name)?.sum.map(units::size)
            }),
            right(mean, move |it| {
                Some(units::size(it.total.counter(name)?.mean()?.round() as u64))
            }),
        ]
    };
    let latency = |[mean, stdev]: [&'a str; 2], kind| {
        [
            right(mean, move |it| it.latency("avg", kind, Counter::mean)),
            right(stdev, move |it| it.latency("stdev", kind, Counter::stdev)),
        ]
    };
    let mut columns = vec![
        Column::left("CLIENT", |it: &Client| {
            label::text(it.total.subject.target.as_ref())
        }),
        hits("CHIT", "cap_hit"),
        hits("DLEASE", "dentry_lease"),
        gauge("OFILES", "opened_files"),
        gauge("OICAPS", "pinned_icaps"),
        gauge("OINODES", "opened_inodes"),
    ];
    columns.extend(traffic(["RSP/S", "RTIO", "RAIO"], "read_io_sizes"));
    columns.extend(traffic(["WSP/S", "WTIO", "WAIO"], "write_io_sizes"));
    columns.extend(latency(["RLATAVG", "RLATSD"], "read"));
    columns.extend(latency(["WLATAVG", "WLATSD"], "write"));
    columns.extend(latency(["MLATAVG", "MLATSD"], "metadata"));
    columns.extend([
        detail("FS", "fs"),
        detail("ROOT", "root"),
        detail("MOUNT", "mount_point"),
        Column::left("HOST", |it: &Client| {
            label::text(it.total.subject.host.as_ref())
        })
        .optional(),
        detail("ADDRESS", "address"),
    ]);
    columns
}
