//! Takes a mount's numbers, and gives its counters. Those at zero are left out.

use super::entry::{MountEntry, ProcedureFigures, TransportFigures};
use crate::model::{Counter, sum};

const MILLISECOND_NS: u64 = 1_000_000;

/// The procedures that the kernel sends for all mounts of a server at once, and adds to the
/// statistics of each.
const SHARED_PROCEDURES: [&str; 12] = [
    "null",
    "renew",
    "setclientid",
    "setclientid_confirm",
    "exchange_id",
    "create_session",
    "destroy_session",
    "sequence",
    "get_lease_time",
    "reclaim_complete",
    "bind_conn_to_session",
    "destroy_clientid",
];

/// The `bytes:` line, up to its counts of pages.
const BYTES: [&str; 6] = [
    "normal_read_bytes",
    "normal_write_bytes",
    "direct_read_bytes",
    "direct_write_bytes",
    "server_read_bytes",
    "server_write_bytes",
];

/// Places in the `events:` line. The others count calls on pages, which differ between kernels.
const EVENTS: [(usize, &str); 20] = [
    (0, "inode_revalidate"),
    (1, "dentry_revalidate"),
    (2, "data_invalidate"),
    (3, "attr_invalidate"),
    (4, "vfs_open"),
    (5, "vfs_lookup"),
    (6, "vfs_access"),
    (12, "vfs_readdir"),
    (13, "vfs_setattr"),
    (14, "vfs_flush"),
    (15, "vfs_fsync"),
    (16, "vfs_lock"),
    (17, "vfs_release"),
    (18, "congestion_wait"),
    (21, "silly_rename"),
    (22, "short_read"),
    (23, "short_write"),
    (24, "server_delay"),
    (25, "pnfs_read"),
    (26, "pnfs_write"),
];

impl ProcedureFigures {
    pub fn is_shared(&self) -> bool {
        SHARED_PROCEDURES.contains(&self.name.as_str())
    }

    fn counters(&self) -> Vec<Counter> {
        let [
            count @ 1..=u64::MAX,
            sends,
            timeouts,
            sent,
            received,
            queue,
            rtt,
            execute,
            ref more @ ..,
        ] = self.columns[..]
        else {
            return Vec::new();
        };
        let name = |ending: &str| format!("{}{ending}", self.name);
        let timed = |ending, ms: u64| Counter {
            // The kernel sums nanoseconds, and prints whole milliseconds.
            sum_error: MILLISECOND_NS,
            ..Counter::summed(
                &name(ending),
                Counter::NS,
                Some(count),
                ms.checked_mul(MILLISECOND_NS),
            )
        };
        let bytes = sent.checked_add(received);
        vec![
            timed("", execute),
            timed("_rtt", rtt),
            timed("_queue", queue),
            Counter::summed(&name("_bytes"), Counter::BYTES, Some(count), bytes),
            Counter::counted(&name("_errors"), more.first().copied().unwrap_or(0)),
            Counter::counted(&name("_retransmissions"), sends.saturating_sub(count)),
            Counter::counted(&name("_timeouts"), timeouts),
        ]
    }
}

impl MountEntry {
    /// What was counted for this mount's superblock alone.
    pub fn own_counters(&self) -> Vec<Counter> {
        let procedures = self.procedures.iter().filter(|it| !it.is_shared());
        let bytes = (BYTES.iter().zip(&self.bytes))
            .map(|(name, bytes)| Counter::summed(name, Counter::BYTES, None, Some(*bytes)));
        let events = (EVENTS.iter())
            .filter_map(|(at, name)| Some(Counter::counted(name, *self.events.get(*at)?)));
        let all = procedures.flat_map(ProcedureFigures::counters);
        without_idle(all.chain(bytes).chain(events))
    }

    /// What was counted for all mounts that use this one's connections.
    pub fn shared_counters(&self) -> Vec<Counter> {
        let procedures = self.procedures.iter().filter(|it| it.is_shared());
        let all = procedures.flat_map(ProcedureFigures::counters);
        without_idle(all.chain(transport_counters(&self.transports)))
    }
}

fn transport_counters(all: &[TransportFigures]) -> Vec<Counter> {
    if all.is_empty() {
        return Vec::new();
    }
    let total = |figure: fn(&TransportFigures) -> u64| sum(all.iter().map(figure));
    let sends = total(|it| it.sends);
    vec![
        Counter::gauge("xprt_connections", None, all.len() as u64),
        Counter::counted("xprt_connects", total(|it| it.connects.unwrap_or(0))),
        Counter::counted("xprt_sends", sends),
        Counter::counted("xprt_receives", total(|it| it.receives)),
        Counter::counted("xprt_bad_xids", total(|it| it.bad_xids)),
        Counter::summed(
            "xprt_backlog",
            "reqs",
            Some(sends),
            Some(total(|it| it.backlog)),
        ),
    ]
}

fn without_idle(counters: impl Iterator<Item = Counter>) -> Vec<Counter> {
    counters.filter(|it| !it.is_idle()).collect()
}
