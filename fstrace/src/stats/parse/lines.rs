//! Cuts a stream into lines without copying them, and strips what terminals add to a line.

use std::io::BufRead;

use anyhow::{Result, ensure};
use bytes::BytesMut;

/// A cluster's JSON may be a single line, of about 1 kB for each client.
pub const LONGEST_LINE: usize = 32 << 20;

/// Calls `each` with every line and its number, until `each` gives false.
pub fn for_each_line(
    reader: &mut dyn BufRead,
    mut each: impl FnMut(&[u8], u64) -> Result<bool>,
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
            if !each(line, number)? {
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
        each(&unfinished, number + 1)?;
    }
    Ok(())
}

/// `line` without what terminals, mail and web pages add: colour codes, no-break spaces, a
/// byte-order mark (which joined files have in their middle too), and white space at its end.
pub fn clean<'a>(line: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    let mut rest = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    if memchr::memchr2(0x1b, 0xc2, rest).is_none() {
        return rest.trim_ascii_end();
    }
    scratch.clear();
    loop {
        rest = match rest {
            [] => return scratch.trim_ascii_end(),
            [0x1b, b'[', code @ ..] => {
                let end = code.iter().position(u8::is_ascii_alphabetic);
                end.map_or(b"", |end| &code[end + 1..])
            }
            [0xc2, 0xa0, tail @ ..] => {
                scratch.push(b' ');
                tail
            }
            [byte, tail @ ..] => {
                scratch.push(*byte);
                tail
            }
        };
    }
}
