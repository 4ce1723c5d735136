//! Cuts a stream into lines without copying them.

use std::{io::BufRead, ops::ControlFlow};

use anyhow::{Result, ensure};
use bytes::BytesMut;

/// A cluster's `ceph fs perf stats` is a single line, of about 1 kB for each client.
pub const LONGEST_LINE: usize = 32 << 20;

/// Calls `each` with every line and its number, until that says to stop.
pub fn for_each_line(
    reader: &mut dyn BufRead,
    mut each: impl FnMut(&[u8], u64) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut unfinished = BytesMut::new();
    let mut number = 0;
    let head = reader.fill_buf()?;
    let only_returns = !head.contains(&b'\n') && head.trim_ascii_end().contains(&b'\r');
    let ending = if only_returns { b'\r' } else { b'\n' };
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            break;
        }
        let mut start = 0;
        for end in memchr::memchr_iter(ending, chunk) {
            number += 1;
            let mut line = &chunk[start..end];
            if !unfinished.is_empty() {
                unfinished.extend_from_slice(line);
                line = &unfinished;
            }
            if each(line, number)?.is_break() {
                return Ok(());
            }
            unfinished.clear();
            start = end + 1;
        }
        unfinished.extend_from_slice(&chunk[start..]);
        ensure!(
            unfinished.len() <= LONGEST_LINE,
            "line {} is longer than the limit of {} MiB",
            number + 1,
            LONGEST_LINE >> 20
        );
        let length = chunk.len();
        reader.consume(length);
    }
    if !unfinished.is_empty() {
        // There is no line after it to go on to.
        let _ = each(&unfinished, number + 1)?;
    }
    Ok(())
}
