//! A kernel client's `metrics`: one file of tables, or a folder with a file for each.
//!
//! The counters get the names that `ceph fs perf stats` has for them.

use std::path::Path;

use super::hit_rate;
use crate::{
    model::Counter,
    stats::{
        Block,
        parse::{Context, Damage, LineParser, scan},
        source,
    },
};

const MICROSECOND_NS: u64 = 1_000;

#[derive(Clone, Copy)]
enum Table {
    Files,
    Latency,
    Size,
    Hits,
}

fn table_under(line: &[u8]) -> Option<Table> {
    let mut words = scan::words(line);
    if (words.next()?, words.next()?) != (b"item", b"total") {
        return None;
    }
    match words.next() {
        None => Some(Table::Files),
        Some(b"avg_lat(us)") => Some(Table::Latency),
        Some(b"avg_sz(bytes)") => Some(Table::Size),
        Some(b"miss") => Some(Table::Hits),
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

pub struct Parser {
    block: Block,
    client: Option<u64>,
    table: Option<Table>,
}

impl Parser {
    pub fn new(cx: &Context) -> Self {
        let mut block = Block::new(cx.subject(source::CEPH_DEBUGFS));
        let folder = client_of(&cx.origin.path);
        if let Some((fsid, _)) = folder {
            block.subject.labels.set("fsid", fsid);
        }
        Self {
            block,
            client: folder.map(|(_, id)| id),
            table: None,
        }
    }

    /// The `status` file.
    fn status(&mut self, name: &[u8], value: &[u8]) -> Option<()> {
        match name {
            b"instance" => {
                let mut words = scan::words(value);
                self.client = Some(scan::whole(words.next()?.strip_prefix(b"client.")?)?);
                let address = scan::text(words.next()?);
                let address = address.split(')').next_back()?.rsplit_once(':')?.0;
                self.block
                    .details
                    .set("address", address.trim_matches(['[', ']']));
            }
            b"blocklisted" | b"blacklisted" => {
                self.set(Counter::gauge(
                    "blocklisted",
                    None,
                    u64::from(value == b"true"),
                ));
            }
            _ => return None,
        }
        Some(())
    }

    fn row(&mut self, table: Table, line: &[u8]) -> Option<()> {
        let (name, figures) = line.split_at(line.iter().position(u8::is_ascii_digit)?);
        let figures = scan::words(figures).filter(|word| *word != b"/");
        let figures: Vec<_> = figures.map(scan::whole).collect::<Option<_>>()?;
        let name = name.split(|byte| *byte == b'/').next()?;
        let name = scan::words(name)
            .map(scan::text)
            .collect::<Vec<_>>()
            .join("_");
        if !scan::is_name(name.as_bytes()) {
            return None;
        }
        match (table, &figures[..]) {
            (Table::Files, &[number] | &[number, _]) => {
                self.set(Counter::gauge(
                    &name.replace("i_caps", "icaps"),
                    None,
                    number,
                ));
                if let Some(&total) = figures.get(1) {
                    self.set(Counter::gauge("total_inodes", None, total));
                }
            }
            // The kernel's deviation overflows after a stall of a few seconds, so it is not kept.
            (Table::Latency, &[count, mean, min, max, _]) => {
                let ns = |us: u64| us.checked_mul(MICROSECOND_NS).filter(|_| count > 0);
                let mut counter = Counter {
                    count: Some(count),
                    min: ns(min),
                    max: ns(max),
                    ..Counter::new(&format!("{name}_latency"), Some(Counter::NS))
                };
                counter.set_mean(mean as f64 * MICROSECOND_NS as f64, MICROSECOND_NS as f64);
                self.set(counter);
            }
            (Table::Size, &[count, _, min, max, sum]) => self.set(Counter {
                count: Some(count),
                min: (count > 0).then_some(min),
                max: (count > 0).then_some(max),
                sum: Some(sum),
                ..Counter::new(&format!("{name}_io_sizes"), Some(Counter::BYTES))
            }),
            (Table::Hits, &[total, misses, hits]) => {
                let (rate, held) = match name.as_str() {
                    "d_lease" => ("dentry_lease", "total_dentries"),
                    "caps" => ("cap_hit", "total_caps"),
                    _ => return None,
                };
                self.set(hit_rate(rate, hits, misses));
                self.set(Counter::gauge(held, None, total));
            }
            _ => return None,
        }
        Some(())
    }

    fn set(&mut self, counter: Counter) {
        self.block.counters.retain(|c| c.name != counter.name);
        self.block.counters.push(counter);
    }
}

impl LineParser for Parser {
    fn line(&mut self, line: &[u8], _: &mut Context) -> Result<(), Damage> {
        if let Some(table) = table_under(line) {
            self.table = Some(table);
            return Ok(());
        }
        if scan::is_rule(line) {
            return Ok(());
        }
        if scan::words(line).next() == Some(b"item") {
            self.table = None;
            return Err("the table's heading is not known");
        }
        let read = match scan::split_at(line, b':') {
            Some((name, value)) => self.status(name, value),
            None => self.table.and_then(|table| self.row(table, line)),
        };
        read.ok_or("expected a row of a Ceph client's metrics")
    }

    fn note_damage(&mut self) {
        self.block.partial = true;
    }

    fn finish(mut self: Box<Self>, cx: &mut Context) {
        let wanted = &cx.settings.ceph.clients;
        if !wanted.is_empty() && self.client.is_some_and(|id| !wanted.contains(&id)) {
            return cx.explain_emptiness("--client-id names another client");
        }
        self.block.subject.target = self.client.map(|id| format!("client.{id}").into());
        cx.out.add(self.block);
    }
}
