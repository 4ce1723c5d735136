//! Takes intervals one at a time, and writes them for other tools.

mod parquet;
mod trace;

use std::io;

pub use self::parquet::ParquetWriter;
pub use self::trace::TraceWriter;
use crate::analysis::{Follower, Query};
use crate::model::Interval;

pub trait IntervalWriter<W>: Sized {
    fn begin(out: W) -> io::Result<Self>;
    /// The intervals of one capture come in order, and before those of the next.
    fn add(&mut self, query: &Query, stream: &Follower, interval: &Interval) -> io::Result<()>;
    fn finish(self) -> io::Result<W>;
}
