//! Cuts a stream of JSON into lines or values, holding only one at a time.

use std::io::{self, BufRead, ErrorKind, Read};

/// A failure to read ends the stream, so that all that came before it still counts.
pub struct Scanner {
    input: Box<dyn BufRead + Send>,
    pub failure: Option<io::Error>,
}

impl Scanner {
    pub fn new(input: impl BufRead + Send + 'static) -> Self {
        Self {
            input: Box::new(input),
            failure: None,
        }
    }

    /// The next few bytes; none at the end.
    pub fn ahead(&mut self) -> &[u8] {
        while self.failure.is_none() {
            match self.input.fill_buf() {
                Ok([]) => break,
                Ok(_) => return self.input.fill_buf().unwrap_or_default(),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => self.failure = Some(error),
            }
        }
        &[]
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.ahead().first()?;
            if !byte.is_ascii_whitespace() {
                return Some(byte);
            }
            self.input.consume(1);
        }
    }

    /// Passes white space and `byte`, if that comes next.
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.input.consume(1);
        }
        found
    }

    /// Reads up to the end of the line, or `limit` bytes of it.
    pub fn line(&mut self, line: &mut Vec<u8>, limit: usize) {
        line.clear();
        if self.failure.is_none() {
            let mut input = self.input.by_ref().take(limit as u64);
            self.failure = input.read_until(b'\n', line).err();
        }
    }

    /// Reads one value without checking its grammar. False if it does not end within `limit`.
    pub fn value(&mut self, value: &mut Vec<u8>, limit: usize) -> bool {
        value.clear();
        self.peek();
        let mut nesting = Nesting::default();
        while value.len() < limit {
            let ahead = self.ahead();
            if ahead.is_empty() {
                break;
            }
            let end = nesting.find_end(ahead);
            let length = end.unwrap_or(ahead.len());
            value.extend(&ahead[..length]);
            self.input.consume(length);
            if end.is_some() {
                return !value.is_empty();
            }
        }
        false
    }
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// How many of `bytes` belong to the value, if it ends among them.
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' if self.in_string && self.depth == 0 => return Some(at + 1),
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' | b',' if self.depth == 0 => return Some(at),
                b'}' | b']' if self.depth == 1 => return Some(at + 1),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}
