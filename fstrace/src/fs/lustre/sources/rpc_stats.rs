//! What a client's `rpc_stats` and `import` files tell of the requests that its `stats` count.
//! Up to Lustre 2.16 these two are in procfs, and so can be read where debugfs cannot.

use crate::model::Counter;

/// The numbers of reads and writes, as the sums of the histogram of their sizes.
pub fn counts(rpc_stats: &str) -> Vec<Counter> {
    let lines = rpc_stats.lines();
    let rows = lines.skip_while(|line| !line.starts_with("pages per rpc"));
    // `256:   13  76 100   |   13  68 100`
    let row = |line: &str| {
        let (reads, writes) = line.split_once(':')?.1.split_once('|')?;
        let first = |half: &str| half.split_whitespace().next()?.parse::<u64>().ok();
        Some([first(reads)?, first(writes)?])
    };
    let rows: Vec<_> = rows.skip(1).map_while(row).collect();
    let counter = |(column, name): (usize, &str)| {
        let count = (rows.iter().map(|row| row[column])).fold(0, u64::saturating_add);
        (count > 0).then(|| Counter {
            count: Some(count),
            ..Counter::new(name, Some("reqs"))
        })
    };
    let names = ["ost_read", "ost_write"].into_iter();
    names.enumerate().filter_map(counter).collect()
}

/// The mean waits and sizes in `import`, as gauges. They are rounded and span the counters' whole
/// life, so no change can be worked out from them.
pub fn means(import: &str) -> Vec<Counter> {
    let mut direction = "";
    let mean = |line| {
        let (key, value) = str::trim(line).split_once(':')?;
        if let Some(heading) = key.strip_suffix("_data_averages") {
            direction = heading;
        }
        let number: u64 = value.split_whitespace().next()?.parse().ok()?;
        let (name, unit, scale) = match key {
            "avg_waittime" => ("mean_req_waittime".to_owned(), Counter::NS, 1000),
            "usec_per_rpc" | "usecs_per_rpc" => {
                (format!("mean_ost_{direction}"), Counter::NS, 1000)
            }
            "bytes_per_rpc" => (format!("mean_{direction}_bytes"), Counter::BYTES, 1),
            _ => return None,
        };
        let value = number.checked_mul(scale).filter(|value| *value > 0)?;
        Some(Counter::gauge(&name, Some(unit), value))
    };
    import.lines().filter_map(mean).collect()
}
