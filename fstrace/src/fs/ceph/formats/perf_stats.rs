//! Takes the JSON of `ceph fs perf stats`, and gives a block for each client. The metadata and the
//! metrics need not list the same clients.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{CephFilter, fields, hit_rate, items, latency};
use crate::counters::Block;
use crate::fs::ceph::counters::CEPH_PERF_STATS;
use crate::model::{Counter, Labels, Subject};
use crate::stats::parse::{ParseContext, scan};

/// `line` is the document's first.
pub fn parse(document: &Value, line: u64, cx: &mut ParseContext) {
    let version = document["version"].as_u64();
    if !matches!(version, Some(1 | 2)) {
        let version = &document["version"];
        cx.warn(format_args!(
            "perf stats of version {version} are read as version 2"
        ));
    }
    let listed = |part: &str| clients(&document[part], version == Some(1));
    let (metadata, metrics) = (listed("client_metadata"), listed("global_metrics"));
    for rank in items(&document["metrics"]["delayed_ranks"]) {
        cx.warn(format_args!(
            "MDS rank {rank} is delayed, so its clients' figures are stale"
        ));
    }
    let keys: BTreeSet<_> = metadata.keys().chain(metrics.keys()).collect();
    if keys.is_empty() {
        let reason =
            "no data yet: Ceph begins to gather when first asked, so ask again in 10 seconds";
        return cx.refuse(line, reason);
    }
    cx.explain_filter("no client passes the filters");
    let names = items(&document["global_counters"]);
    for key @ &(fs, name) in keys {
        let client = PerfStatsClient {
            metadata: metadata.get(key).copied().unwrap_or(&Value::Null),
            pairs: metrics.get(key).copied().unwrap_or(&Value::Null),
            names,
        };
        let block = client.block(fs, name, &ranks_of(name, &document["metrics"]));
        if CephFilter::of(cx.settings).surely_admits(Some(name), &block.details) {
            let is_pair = |pair: &Value| pair[0].is_u64() && pair[1].is_u64();
            if !items(client.pairs).iter().all(is_pair) {
                cx.warn(format_args!(
                    "some of {name}'s figures are not whole numbers, and are unknown"
                ));
            }
            cx.add(block);
        }
    }
}

/// Each client's entry, by file system and name. Version 1 has no level for the file system.
fn clients(part: &Value, is_flat: bool) -> BTreeMap<(Option<&str>, &str), &Value> {
    if is_flat {
        return fields(part)
            .map(|(name, value)| ((None, name), value))
            .collect();
    }
    let of_fs = |(fs, clients)| fields(clients).map(move |(name, v)| ((Some(fs), name), v));
    fields(part).flat_map(of_fs).collect()
}

/// The MDS ranks that list `client`, joined by commas.
fn ranks_of(client: &str, metrics: &Value) -> String {
    let ranks = fields(metrics).filter(|(_, clients)| clients.get(client).is_some());
    let ranks = ranks.filter_map(|(name, _)| name.strip_prefix("mds.")?.parse::<u32>().ok());
    Vec::from_iter(ranks.map(|rank| rank.to_string())).join(",")
}

struct PerfStatsClient<'a> {
    metadata: &'a Value,
    /// Two numbers for each counter, in the order of `names`.
    pairs: &'a Value,
    names: &'a [Value],
}

impl PerfStatsClient<'_> {
    fn text(&self, key: &str) -> Option<&str> {
        self.metadata[key].as_str().filter(|text| *text != "N/A")
    }

    fn address(&self) -> Option<&str> {
        let address = self.text("IP")?;
        let mut bare = ["v1:", "v2:", "any:"]
            .iter()
            .filter_map(|p| address.strip_prefix(p));
        Some(bare.next().unwrap_or(address).trim_matches(['[', ']']))
    }

    fn block(&self, fs: Option<&str>, name: &str, ranks: &str) -> Block {
        let mut block = Block::new(Subject {
            source: CEPH_PERF_STATS.into(),
            host: self.text("hostname").map(Into::into),
            target: Some(name.into()),
            labels: Labels::known([("fs", fs)]),
            ..Subject::default()
        });

        let unconfirmed = self.pairs.is_array() && !self.metadata["valid_metrics"].is_array();
        block.details = Labels::known([
            ("address", self.address()),
            ("root", self.text("root")),
            ("mount_point", self.text("mount_point")),
            ("kernel", self.text("kernel_version")),
            ("ranks", Some(ranks).filter(|it| !it.is_empty())),
            ("unconfirmed", unconfirmed.then_some("true")),
        ]);
        let names = self.names.iter().filter_map(Value::as_str);
        for counter in names.filter_map(|name| self.counter(name)) {
            block.push_new(counter);
        }
        if let Some([_, total]) = self.pair("opened_inodes") {
            let total = Counter::gauge("total_inodes", None, total);
            block.counters.push(total);
        }
        block
    }

    /// The two numbers of a counter, unless the client's `valid_metrics` leaves the counter out.
    fn pair(&self, name: &str) -> Option<[u64; 2]> {
        let valid = self.metadata["valid_metrics"].as_array();
        if valid.is_some_and(|valid| !valid.iter().any(|listed| listed == name)) {
            return None;
        }
        let pair = &self.pairs[self.names.iter().position(|it| it == name)?];
        Some([pair[0].as_u64()?, pair[1].as_u64()?])
    }

    fn duration(&self, name: &str) -> Option<u64> {
        let [seconds, ns] = self.pair(name)?;
        seconds.checked_mul(scan::SECOND_NS)?.checked_add(ns)
    }

    /// Only the deviation's pair tells how many metadata requests there were.
    fn requests(&self, kind: &str) -> Option<u64> {
        let in_deviation = self
            .pair(&format!("stdev_{kind}_latency"))
            .map(|pair| pair[1]);
        in_deviation.or_else(|| Some(self.pair(&format!("{kind}_io_sizes"))?[0]))
    }

    /// `None` if the 64-bit sum of squares must have overflowed, as the mean alone would fill it.
    fn stdev(&self, kind: &str) -> Option<f64> {
        let [squares, count] = self.pair(&format!("stdev_{kind}_latency"))?;
        let sum = self.duration(&format!("{kind}_latency")).unwrap_or(0) as f64;
        (count > 1 && sum * sum / (count as f64) < u64::MAX as f64)
            .then(|| (squares as f64 / (count - 1) as f64).sqrt())
    }

    /// `None` for a name that a later release added. A counter that the client lacks has no figures.
    fn counter(&self, name: &str) -> Option<Counter> {
        let gauge = |unit, value: Option<u64>| Counter {
            value: value.map(Into::into),
            ..Counter::new(name, unit)
        };
        let pair = self.pair(name);
        let Some(kind) = name.strip_suffix("_latency") else {
            return match name {
                "cap_hit" | "dentry_lease" => Some(match pair {
                    Some([hits, misses]) => hit_rate(name, hits, misses),
                    None => Counter::new(name, Some(Counter::RATIO)),
                }),
                "opened_files" | "pinned_icaps" | "opened_inodes" => {
                    Some(gauge(None, pair.map(|pair| pair[0])))
                }
                "read_io_sizes" | "write_io_sizes" => {
                    let (count, sum) = pair.map(|[count, sum]| (count, sum)).unzip();
                    Some(Counter::summed(name, Counter::BYTES, count, sum))
                }
                _ => None,
            };
        };
        let ns = Some(Counter::NS);
        Some(if let Some(kind) = kind.strip_prefix("avg_") {
            let has_requests = self.requests(kind) != Some(0);
            gauge(ns, self.duration(name).filter(|_| has_requests))
        } else if let Some(kind) = kind.strip_prefix("stdev_") {
            gauge(ns, self.stdev(kind).map(|stdev| stdev.round() as u64))
        } else {
            let mut counter = latency(kind, pair.and(self.requests(kind)), self.duration(name));
            if let Some(stdev) = self.stdev(kind) {
                counter.set_stdev(stdev);
            }
            counter
        })
    }
}
