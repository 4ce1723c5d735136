//! Reads UTF-16, which PowerShell writes, as UTF-8.

use std::io::{self, BufRead, Read};

#[derive(Clone, Copy)]
pub enum ByteOrder {
    Little,
    Big,
}

/// Tells UTF-16 by its byte-order mark, or by the zeros in every other byte of plain text.
pub fn utf16_order(head: &[u8]) -> Option<ByteOrder> {
    match head {
        [0xff, 0xfe, ..] | [1..0x80, 0, 1..0x80, 0, ..] => Some(ByteOrder::Little),
        [0xfe, 0xff, ..] | [0, 1..0x80, 0, 1..0x80, ..] => Some(ByteOrder::Big),
        _ => None,
    }
}

pub struct Utf16<R> {
    source: R,
    order: ByteOrder,
    /// Bytes that are not a whole character yet.
    unfinished: Vec<u8>,
    decoded: io::Cursor<String>,
}

impl<R: BufRead> Utf16<R> {
    pub fn new(source: R, order: ByteOrder) -> Self {
        Self {
            source,
            order,
            unfinished: Vec::new(),
            decoded: io::Cursor::default(),
        }
    }

    /// Tells whether there was more to decode.
    fn decode_more(&mut self) -> io::Result<bool> {
        let chunk = self.source.fill_buf()?;
        let length = chunk.len();
        self.unfinished.extend_from_slice(chunk);
        self.source.consume(length);
        let unit = |pair: &[u8; 2]| match self.order {
            ByteOrder::Little => u16::from_le_bytes(*pair),
            ByteOrder::Big => u16::from_be_bytes(*pair),
        };
        let mut units: Vec<_> = self.unfinished.as_chunks().0.iter().map(unit).collect();
        units.pop_if(|last| (0xd800..0xdc00).contains(last));
        self.unfinished.drain(..units.len() * 2);
        self.decoded = io::Cursor::new(String::from_utf16_lossy(&units));
        Ok(length > 0)
    }
}

impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() && self.decode_more()? {}
        self.decoded.read(buffer)
    }
}
