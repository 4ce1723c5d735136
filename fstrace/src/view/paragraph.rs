//! Writes sentences for a terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::table::terminal_width;
use crate::escape::safe;
use crate::units;

/// Writes `lead`, then `text` wrapped at 100 columns, or at a narrower terminal's. Later lines are
/// indented by the width of `lead`.
pub fn write_paragraph(out: &mut dyn Write, lead: &str, text: &str) -> io::Result<()> {
    let indent = lead.width();
    let room = terminal_width().map_or(100, |width| width.min(100));
    let mut column = indent;
    write!(out, "{lead}")?;
    for (index, word) in safe(text).split(' ').enumerate() {
        if index > 0 && column + 1 + word.width() > room {
            write!(out, "\n{:indent$}", "")?;
            column = indent;
        } else if index > 0 {
            write!(out, " ")?;
            column += 1;
        }
        write!(out, "{word}")?;
        column += word.width();
    }
    writeln!(out)
}

/// Wraps `text` only for a terminal, as scripts may look for it in one line.
pub fn write_line(out: &mut dyn Write, text: &str) -> io::Result<()> {
    match terminal_width() {
        Some(_) => write_paragraph(out, "", text),
        None => writeln!(out, "{text}"),
    }
}

/// Says how many of `thing` were left out by `--top`, if any were.
pub fn write_omitted(out: &mut dyn Write, omitted: usize, thing: &str) -> io::Result<()> {
    if omitted == 0 {
        return Ok(());
    }
    let more = units::counted(omitted as u64, &format!("more {thing}"));
    writeln!(out, "and {more} beyond --top")
}
