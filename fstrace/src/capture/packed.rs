//! The short form that a node's history gives its intervals: each row is a list without names, and
//! its histogram has a quarter of the buckets.

use fstrace_common::bucket;
use serde::{Deserialize, Serialize};

use crate::model::{
    Bucket, Interval, Layer, MountId, Op, Outcome, OwnerId, Row, Span, Text, grow, sum,
};

/// So many of the probes' buckets make one band.
const BUCKETS_PER_BAND: u32 = 4;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "packed_interval")]
pub struct PackedInterval {
    /// Without its rows.
    #[serde(flatten)]
    interval: Interval,
    packed: Vec<PackedRow>,
}

/// The key; the bytes; the total, least and greatest time; the first band, and each band's count.
#[derive(Serialize, Deserialize)]
#[rustfmt::skip]
struct PackedRow(OwnerId, MountId, Layer, Op, Option<Text>, Outcome, u64, u64, u64, u64, u32, Vec<u64>);

impl From<Interval> for PackedInterval {
    fn from(mut interval: Interval) -> Self {
        let rows = std::mem::take(&mut interval.rows).into_iter();
        let packed = rows.map(PackedRow::from).collect();
        Self { interval, packed }
    }
}

impl From<PackedInterval> for Interval {
    fn from(PackedInterval { interval, packed }: PackedInterval) -> Self {
        let rows = packed.into_iter().map(Row::from).collect();
        Self { rows, ..interval }
    }
}

impl From<Row> for PackedRow {
    fn from(row: Row) -> Self {
        let band = |it: &Bucket| it.index() / BUCKETS_PER_BAND;
        let first = row.buckets.iter().map(band).min().unwrap_or(0);
        let mut counts = Vec::new();
        for bucket in &row.buckets {
            let at = (band(bucket) - first) as usize;
            counts.resize(counts.len().max(at + 1), 0);
            grow(&mut counts[at], bucket.count);
        }
        let Row {
            owner,
            mount,
            layer,
            op,
            target,
            outcome,
            ..
        } = row;
        let (bytes, total, min, max) = (row.bytes, row.total_ns, row.min_ns, row.max_ns);
        Self(
            owner, mount, layer, op, target, outcome, bytes, total, min, max, first, counts,
        )
    }
}

impl From<PackedRow> for Row {
    fn from(row: PackedRow) -> Self {
        let PackedRow(
            owner,
            mount,
            layer,
            op,
            target,
            outcome,
            bytes,
            total_ns,
            min_ns,
            max_ns,
            first,
            counts,
        ) = row;
        let bands = first..bucket::COUNT / BUCKETS_PER_BAND;
        // A band's second bucket is the nearest to all of its values.
        let buckets = bands.zip(&counts).map(|(band, count)| Bucket {
            low_ns: bucket::low(band * BUCKETS_PER_BAND + 1),
            count: *count,
        });
        Self {
            owner,
            mount,
            layer,
            op,
            target,
            outcome,
            count: sum(counts.iter().copied()),
            bytes,
            total_ns,
            min_ns,
            max_ns,
            buckets: buckets.filter(|it| it.count > 0).collect(),
            files: Vec::new(),
        }
    }
}

/// The time of the packed interval in `json`, read without the rest.
pub fn time_of(json: &[u8]) -> Option<Span> {
    let rest = json.strip_prefix(br#"{"type":"packed_interval","start_ns":"#)?;
    let rest = str::from_utf8(rest.get(..54)?).ok()?;
    let (start, rest) = rest.split_once(r#","length_ns":"#)?;
    Some(Span::new(
        start.parse().ok()?,
        rest.split_once(',')?.0.parse().ok()?,
    ))
}
