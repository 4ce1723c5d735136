//! Takes intervals, and writes each of their rows with its histogram as a row of a Parquet file.
//! `docs/export.md` gives the schema.

use std::io::{self, Write};

use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use super::IntervalWriter;
use crate::analysis::{Follower, Origin, Query};
use crate::model::{Interval, Outcome, Row, Unattributed};

/// The rows of one group are held in memory until they are written.
const MOST_ROWS: usize = 20_000;
const MOST_BUCKETS: usize = 400_000;

struct ExportedRow<'a> {
    interval: &'a Interval,
    origin: Origin<'a>,
    row: &'a Row,
}

type TextOf = for<'a> fn(&ExportedRow<'a>) -> Option<&'a str>;
type NumberOf = fn(&ExportedRow) -> Option<u64>;

/// The file has these columns in this order, and then `missing` and `buckets`.
const TEXTS: [(&str, TextOf); 11] = [
    ("host", |it| Some(it.origin.host)),
    ("job", |it| it.origin.owner.job.as_deref()),
    ("unattributed", |it| {
        it.origin.unattributed().map(Unattributed::name)
    }),
    ("comm", |it| it.origin.owner.comm.as_deref()),
    ("user", |it| it.origin.owner.user.as_deref()),
    ("fs", |it| Some(it.origin.mount?.fs.name())),
    ("mount", |it| it.origin.mount?.path.as_deref()),
    ("layer", |it| Some(it.row.layer.name())),
    ("op", |it| Some(it.row.op.as_str())),
    ("target", |it| it.row.target.as_deref()),
    ("errno", |it| match &it.row.outcome {
        Outcome::Error(errno) => Some(errno),
        _ => None,
    }),
];
const NUMBERS: [(&str, NumberOf); 9] = [
    // Spark reads no timestamps in nanoseconds.
    ("time (TIMESTAMP(MICROS,true))", |it| {
        Some(it.interval.start_ns / 1000)
    }),
    ("length_ns", |it| Some(it.interval.length_ns)),
    ("pid", |it| it.origin.owner.pid.map(u64::from)),
    ("uid", |it| it.origin.owner.uid.map(u64::from)),
    ("count", |it| Some(it.row.count)),
    ("bytes", |it| Some(it.row.bytes)),
    ("total_ns", |it| Some(it.row.total_ns)),
    ("min_ns", |it| Some(it.row.min_ns)),
    ("max_ns", |it| Some(it.row.max_ns)),
];
const LAST_COLUMNS: &str = "
    optional boolean missing;
    required group buckets (LIST) {
        repeated group list {
            required group element {
                required int64 low_ns;
                required int64 high_ns;
                required int64 count;
            }
        }
    }";

/// One column of a group of rows.
#[derive(Default)]
struct ParquetColumn<T> {
    values: Vec<T>,
    /// Parquet's definition levels: 0 stands for a null or an empty list, and 1 for a value.
    is_defined: Vec<i16>,
}

impl<T> ParquetColumn<T> {
    fn push(&mut self, value: Option<T>) {
        self.is_defined.push(value.is_some().into());
        self.values.extend(value);
    }

    fn write<D: DataType<T = T>>(
        &self,
        group: &mut SerializedRowGroupWriter<impl Write + Send>,
        continues_list: Option<&[i16]>,
    ) -> Result<(), ParquetError> {
        let missing = || ParquetError::General("the schema lacks a column".into());
        let mut column = group.next_column()?.ok_or_else(missing)?;
        column
            .typed::<D>()
            .write_batch(&self.values, Some(&self.is_defined), continues_list)?;
        column.close()
    }
}

#[derive(Default)]
struct RowGroup {
    texts: [ParquetColumn<ByteArray>; TEXTS.len()],
    numbers: [ParquetColumn<i64>; NUMBERS.len()],
    missing: ParquetColumn<bool>,
    buckets: [ParquetColumn<i64>; 3],
    /// Parquet's repetition levels: 0 for a row's first bucket, and 1 for the others.
    continues_list: Vec<i16>,
}

/// Not every reader has unsigned numbers.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl RowGroup {
    fn push(&mut self, it: &ExportedRow) {
        for (column, (_, text)) in self.texts.iter_mut().zip(TEXTS) {
            column.push(text(it).map(ByteArray::from));
        }
        for (column, (_, number)) in self.numbers.iter_mut().zip(NUMBERS) {
            column.push(number(it).map(signed));
        }
        self.missing.push(Some(it.row.outcome == Outcome::Missing));
        for at in 0..it.row.buckets.len().max(1) {
            let bucket = it
                .row
                .buckets
                .get(at)
                .map(|it| [it.low_ns, it.high_ns(), it.count]);
            for (field, column) in self.buckets.iter_mut().enumerate() {
                column.push(bucket.map(|it| signed(it[field])));
            }
            self.continues_list.push((at > 0).into());
        }
    }

    fn is_full(&self) -> bool {
        self.missing.values.len() >= MOST_ROWS || self.continues_list.len() >= MOST_BUCKETS
    }

    fn write(self, file: &mut SerializedFileWriter<impl Write + Send>) -> Result<(), ParquetError> {
        let mut group = file.next_row_group()?;
        (self.texts.iter()).try_for_each(|it| it.write::<ByteArrayType>(&mut group, None))?;
        (self.numbers.iter()).try_for_each(|it| it.write::<Int64Type>(&mut group, None))?;
        self.missing.write::<BoolType>(&mut group, None)?;
        for column in &self.buckets {
            column.write::<Int64Type>(&mut group, Some(&self.continues_list))?;
        }
        group.close().map(drop)
    }
}

pub struct ParquetWriter<W: Write> {
    file: SerializedFileWriter<W>,
    group: RowGroup,
}

impl<W: Write + Send> IntervalWriter<W> for ParquetWriter<W> {
    fn begin(out: W) -> io::Result<Self> {
        let texts = TEXTS
            .map(|(name, _)| format!("optional binary {name} (STRING);"))
            .concat();
        let numbers = NUMBERS
            .map(|(name, _)| format!("optional int64 {name};"))
            .concat();
        let schema = parse_message_type(&format!(
            "message fstrace {{ {texts} {numbers} {LAST_COLUMNS} }}"
        ))?;
        let settings = WriterProperties::builder().set_compression(Compression::SNAPPY);
        Ok(Self {
            file: SerializedFileWriter::new(out, schema.into(), settings.build().into())?,
            group: RowGroup::default(),
        })
    }

    fn add(&mut self, query: &Query, stream: &Follower, interval: &Interval) -> io::Result<()> {
        for (origin, row) in stream
            .catalog
            .rows(interval)
            .filter(|it| query.shows_row(it.0, it.1))
        {
            if self.group.is_full() {
                std::mem::take(&mut self.group).write(&mut self.file)?;
            }
            self.group.push(&ExportedRow {
                interval,
                origin,
                row,
            });
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<W> {
        if !self.group.missing.values.is_empty() {
            self.group.write(&mut self.file)?;
        }
        Ok(self.file.into_inner()?)
    }
}
