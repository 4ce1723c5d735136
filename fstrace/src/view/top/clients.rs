//! Takes the latest native counters, and gives the pane of Ceph's clients, with cephfs-top's
//! columns.

use super::sheet::Sheet;
use crate::analysis::{ClientCounters, LatestCounters};
use crate::model::Counter;
use crate::units;
use crate::view::table::CellValue::{Count, Duration, Share, Size};
use crate::view::table::Columns;

pub fn sheet(counters: &LatestCounters) -> Sheet {
    let clients = counters.clients();
    let count = units::counted(clients.len() as u64, "client");
    Sheet::new(
        format!("{count} of Ceph, since mounting; speeds are current"),
        columns().table(&clients),
        "No Ceph client was read. --source ceph-perf-stats lists those of the whole cluster.",
    )
}

fn columns<'a>() -> Columns<'a, ClientCounters<'a>> {
    let mut columns = Columns::<ClientCounters>::new()
        .left("CLIENT", |it| it.subject().target.clone())
        .right("CHIT", |it| it.counter("cap_hit")?.mean().map(Share))
        .right("DLEASE", |it| it.counter("dentry_lease")?.mean().map(Share))
        .right("OFILES", |it| it.gauge("opened_files").map(Count))
        .right("OICAPS", |it| it.gauge("pinned_icaps").map(Count))
        .right("OINODES", |it| it.gauge("opened_inodes").map(Count));
    for ([speed, total, mean], name) in [
        (["RSP/S", "RTIO", "RAIO"], "read_io_sizes"),
        (["WSP/S", "WTIO", "WAIO"], "write_io_sizes"),
    ] {
        columns = columns
            .right(speed, |it| it.growth(name).map(Size))
            .right(total, |it| it.counter(name)?.sum.map(Size))
            .right(mean, |it| {
                Some(Size(it.counter(name)?.mean()?.round() as u64))
            });
    }
    for ([mean, stdev], name) in [
        (["RLATAVG", "RLATSD"], "read_latency"),
        (["WLATAVG", "WLATSD"], "write_latency"),
        (["MLATAVG", "MLATSD"], "metadata_latency"),
    ] {
        columns = columns
            .right(mean, |it| {
                it.statistic("avg", name, Counter::mean).map(Duration)
            })
            .right(stdev, |it| {
                it.statistic("stdev", name, Counter::stdev).map(Duration)
            });
    }
    for (heading, name) in [("FS", "fs"), ("ROOT", "root"), ("MOUNT", "mount_point")] {
        columns = columns.left(heading, |it| it.detail(name)).optional();
    }
    columns
        .left("HOST", |it| it.subject().host.clone())
        .optional()
        .left("ADDRESS", |it| it.detail("address"))
        .optional()
}
