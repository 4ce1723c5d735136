//! Takes any result, and writes it as JSON for scripts, with one row to a line.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::escape::is_unsafe;

/// Writes `value` with a line for each field and each item of its lists.
pub fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    write_folded(out, value, 2)
}

/// Writes `value` on one line, as one of a stream.
pub fn write_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    write_folded(out, value, 0)
}

/// Breaks lines only in the outermost `levels` objects and lists.
fn write_folded(out: &mut dyn Write, value: &impl Serialize, levels: usize) -> io::Result<()> {
    let formatter = FoldedFormatter {
        levels,
        depth: 0,
        is_empty: true,
    };
    // JSON is written a few bytes at a time, and a call through `dyn` for each takes half the time.
    let mut buffered = BufWriter::with_capacity(1 << 16, out);
    value.serialize(&mut Serializer::with_formatter(&mut buffered, formatter))?;
    writeln!(buffered.into_inner()?)
}

struct FoldedFormatter {
    levels: usize,
    depth: usize,
    is_empty: bool,
}

impl FoldedFormatter {
    fn open<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &str) -> io::Result<()> {
        self.depth += 1;
        self.is_empty = true;
        out.write_all(bracket.as_bytes())
    }

    #[inline]
    fn item<W: Write + ?Sized>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
        self.is_empty = false;
        let comma = if is_first { "" } else { "," };
        match self.depth <= self.levels {
            true => out
                .write_all(comma.as_bytes())
                .and_then(|()| self.break_line(out)),
            false if is_first => Ok(()),
            false => out.write_all(b", "),
        }
    }

    fn break_line<W: Write + ?Sized>(&self, out: &mut W) -> io::Result<()> {
        out.write_all(b"\n")?;
        (0..self.depth).try_for_each(|_| out.write_all(b"  "))
    }

    fn close<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &str) -> io::Result<()> {
        self.depth -= 1;
        if !std::mem::take(&mut self.is_empty) && self.depth < self.levels {
            self.break_line(out)?;
        }
        out.write_all(bracket.as_bytes())
    }
}

impl Formatter for FoldedFormatter {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, "[")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.item(out, first)
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, "]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, "{")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.item(out, first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, "}")
    }

    /// Also escapes the control codes above ASCII, which JSON allows and a terminal obeys.
    #[inline]
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        // JSON itself has escaped the control codes below the space.
        match text.bytes().fold(0, u8::max) < 0x7f {
            true => out.write_all(text.as_bytes()),
            false => write_escaped(out, text),
        }
    }
}

#[cold]
fn write_escaped<W: Write + ?Sized>(out: &mut W, text: &str) -> io::Result<()> {
    text.chars()
        .try_for_each(|character| match is_unsafe(character) {
            true => (character.encode_utf16(&mut [0; 2]).iter())
                .try_for_each(|unit| write!(out, "\\u{unit:04x}")),
            false => write!(out, "{character}"),
        })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn each_item_has_a_line_and_control_codes_are_escaped() {
        let value = json!({"none": [], "rows": [{"a": {}, "b": [1, 2]}, "é\u{9b}\u{e0001}"]});
        let mut text = Vec::new();
        super::write(&mut text, &value).unwrap();
        let text = String::from_utf8(text).unwrap();
        let expected = r#"{
  "none": [],
  "rows": [
    {"a": {}, "b": [1, 2]},
    "é\u009b\udb40\udc01"
  ]
}
"#;
        assert_eq!(text, expected);
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), value);
    }
}
