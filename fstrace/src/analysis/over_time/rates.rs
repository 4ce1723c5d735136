//! Takes one interval, and gives how busy each job was in it.

use std::collections::BTreeMap;

use crate::analysis::{Catalog, Origin, Query};
use crate::fs::diagnosis;
use crate::model::{Direction, Interval, share};

/// Of a job's calls into the file system, each second.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    pub calls: f64,
    pub bytes_read: f64,
    pub bytes_written: f64,
    pub threads_waiting: f64,
}

/// Each job comes as the origin of one of its rows.
pub fn job_rates<'a>(
    query: &Query,
    catalog: &'a Catalog,
    interval: &'a Interval,
) -> Vec<(Origin<'a>, Rates)> {
    let mut jobs = BTreeMap::new();
    let per_second = |amount: u64| share(amount, interval.length_ns) * 1e9;
    let rows = catalog.rows(interval);
    for (origin, row) in rows
        .filter(|(origin, row)| row.layer == origin.top_layer() && query.shows_row(*origin, row))
    {
        let key = (origin.host, &origin.owner.job, origin.unattributed());
        let (_, rates) = jobs.entry(key).or_insert((origin, Rates::default()));
        rates.calls += per_second(row.count);
        rates.threads_waiting += share(row.total_ns, interval.length_ns);
        match diagnosis::operation(row.op.as_str()).direction() {
            Some(Direction::Read) => rates.bytes_read += per_second(row.bytes),
            Some(Direction::Write) => rates.bytes_written += per_second(row.bytes),
            None => {}
        }
    }
    jobs.into_values().collect()
}
