//! Takes kernel clients' `metrics` (one file of tables, or a file for each), and gives a block each.
//!
//! `cat` joins the files of several clients, table by table or client by client. Either way, the
//! second table of a kind is the second client's.
//!
//! The counters get the names that `ceph fs perf stats` has for them.

use std::path::Path;

use super::{CephFilter, hit_rate, io_sizes, latency};
use crate::counters::Block;
use crate::fs::ceph::counters::CEPH_DEBUGFS;
use crate::model::{Counter, Labels};
use crate::stats::parse::{LineError, LineParser, ParseContext, scan};

const MICROSECOND_NS: u64 = 1_000;

#[derive(Clone, Copy)]
enum MetricsTable {
    Files,
    Latency,
    Size,
    Hits,
    /// The lines of the `status` file.
    Status,
}

const TABLES: usize = MetricsTable::Status as usize + 1;

fn table_under(line: &[u8]) -> Option<MetricsTable> {
    let mut words = scan::words(line);
    if (words.next()?, words.next()?) != (b"item", b"total") {
        return None;
    }
    match words.next() {
        None => Some(MetricsTable::Files),
        Some(b"avg_lat(us)") => Some(MetricsTable::Latency),
        Some(b"avg_sz(bytes)") => Some(MetricsTable::Size),
        Some(b"miss") => Some(MetricsTable::Hits),
        Some(_) => None,
    }
}

pub fn begins(line: &[u8]) -> bool {
    table_under(line).is_some() || line.starts_with(b"instance: client.")
}

/// The cluster and the client, from a folder named `FSID.clientN`.
pub fn client_of(path: &Path) -> Option<(&str, u64)> {
    path.iter().rev().find_map(|name| {
        let (fsid, id) = name.to_str()?.split_once(".client")?;
        Some((fsid, id.parse::<u64>().ok()?))
    })
}

#[derive(Default)]
pub struct DebugfsParser {
    clients: Vec<Block>,
    /// How many tables of each kind there were.
    counts: [usize; TABLES],
    /// The current table, and the index of its client.
    table: Option<(MetricsTable, usize)>,
}

impl DebugfsParser {
    fn open(&mut self, table: MetricsTable) {
        let client = self.counts[table as usize];
        self.counts[table as usize] += 1;
        if client == self.clients.len() {
            self.clients.push(Block::default());
        }
        self.table = Some((table, client));
    }
}

/// Reads a line of the `status` file.
fn add_status(block: &mut Block, name: &[u8], value: &[u8]) -> Option<()> {
    match name {
        b"instance" => {
            let mut words = scan::words(value);
            let id = scan::whole(words.next()?.strip_prefix(b"client.")?)?;
            block.subject.target = Some(format!("client.{id}").into());
            let address = scan::text(words.next()?);
            let address = address.split(')').next_back()?.rsplit_once(':')?.0;
            block
                .details
                .set("address", address.trim_matches(['[', ']']));
            Some(())
        }
        b"blocklisted" | b"blacklisted" => {
            put(block, gauge("blocklisted", u64::from(value == b"true")))
        }
        _ => None,
    }
}

fn add_row(block: &mut Block, table: MetricsTable, line: &[u8]) -> Option<()> {
    let (name, figures) = line.split_at(line.iter().position(u8::is_ascii_digit)?);
    let figures = scan::words(figures).filter(|word| *word != b"/");
    let figures: Vec<_> = figures.map(scan::whole).collect::<Option<_>>()?;
    let name = name.split(|byte| *byte == b'/').next()?;
    let name = Vec::from_iter(scan::words(name).map(scan::text)).join("_");
    if !scan::is_name(&name) {
        return None;
    }
    match (table, &figures[..]) {
        (MetricsTable::Files, &[number] | &[number, _]) => {
            put(block, gauge(&name.replace("i_caps", "icaps"), number))?;
            // Every row repeats the total of inodes.
            let Some(&total) = figures.get(1) else {
                return Some(());
            };
            block.counters.retain(|it| it.name != "total_inodes");
            put(block, gauge("total_inodes", total))
        }
        // The kernel's deviation overflows after a stall of a few seconds, so it is not kept.
        (MetricsTable::Latency, &[count, mean, min, max, _]) => {
            let ns = |us: u64| us.checked_mul(MICROSECOND_NS).filter(|_| count > 0);
            let mut counter = latency(&name, Some(count), None);
            (counter.min, counter.max) = (ns(min), ns(max));
            counter.set_mean(mean as f64 * MICROSECOND_NS as f64, MICROSECOND_NS as f64);
            put(block, counter)
        }
        (MetricsTable::Size, &[count, _, min, max, sum]) => {
            let mut counter = io_sizes(&name, Some(count), Some(sum));
            (counter.min, counter.max) = (count > 0).then_some((min, max)).unzip();
            put(block, counter)
        }
        (MetricsTable::Hits, &[total, misses, hits]) => {
            let (rate, held) = match name.as_str() {
                "d_lease" => ("dentry_lease", "total_dentries"),
                "caps" => ("cap_hit", "total_caps"),
                _ => return None,
            };
            put(block, hit_rate(rate, hits, misses))?;
            put(block, gauge(held, total))
        }
        _ => None,
    }
}

fn gauge(name: &str, value: u64) -> Counter {
    Counter::gauge(name, None, value)
}

/// Refuses a repeated counter, which belongs to another client whose heading was lost.
fn put(block: &mut Block, counter: Counter) -> Option<()> {
    block.push_new(counter).then_some(())
}

impl LineParser for DebugfsParser {
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        if let Some(table) = table_under(line) {
            self.open(table);
            return Ok(());
        }
        if scan::is_rule(line) {
            return Ok(());
        }
        if scan::words(line).next() == Some(b"item") {
            self.table = None;
            return Err("the table's heading is not known");
        }
        if let Some((_, client)) = self.table {
            cx.check_size(&self.clients[client]);
        }
        let field = scan::split_at(line, b':');
        if field.is_some_and(|(name, _)| name == b"instance") {
            self.open(MetricsTable::Status);
        }
        let read = self.table.and_then(|(table, client)| match field {
            Some((name, value)) => add_status(&mut self.clients[client], name, value),
            None => add_row(&mut self.clients[client], table, line),
        });
        read.ok_or("expected a row of a Ceph client's metrics")
    }

    fn note_damage(&mut self) {
        let current = self.table.map(|(_, client)| client);
        if let Some(client) = current.or(self.clients.len().checked_sub(1)) {
            self.clients[client].partial = true;
        }
    }

    fn finish(self: Box<Self>, cx: &mut ParseContext) {
        let none_or_all = [0, self.clients.len()];
        if !self.counts.iter().all(|count| none_or_all.contains(count)) {
            cx.warn(
                "some of its Ceph clients lack a table, so those of the others may be mixed up; \
                 save each client's with `grep -H ''`, which names the files",
            );
        }
        let origin = cx.origin.clone();
        let folder = client_of(&origin.path);
        let in_folder = folder.map(|(_, id)| format!("client.{id}").into());
        for mut block in self.clients {
            let target = block.subject.target.take().or_else(|| in_folder.clone());
            if CephFilter::of(cx.settings).admits(target.as_deref(), &Labels::default()) {
                block.subject = cx.subject(CEPH_DEBUGFS);
                block.subject.target = target;
                block.subject.labels = Labels::known([("fsid", folder.map(|(fsid, _)| fsid))]);
                cx.add(block);
            } else {
                cx.explain_filter("--client-id names another client");
            }
        }
    }
}
