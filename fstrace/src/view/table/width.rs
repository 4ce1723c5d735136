//! Fits tables and sentences into a terminal's width. Output to a pipe or a file has no width.

use std::sync::OnceLock;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Align;

/// Names are cut to make room for figures, but no further than this.
const NARROWEST: usize = 10;
/// The first column keeps more, as it tells the rows apart.
const NARROWEST_FIRST: usize = 16;

static TERMINAL_WIDTH: OnceLock<usize> = OnceLock::new();

/// Has all text from now on fit this many columns.
pub fn fit_to_terminal(width: usize) {
    let _ = TERMINAL_WIDTH.set(width);
}

pub fn terminal_width() -> Option<usize> {
    TERMINAL_WIDTH.get().copied()
}

pub struct FittedColumn {
    /// The column's index in the table.
    pub index: usize,
    pub width: usize,
    least_width: usize,
}

impl FittedColumn {
    pub fn new(index: usize, width: usize, align: Align) -> Self {
        let least_width = match align {
            Align::Left if index == 0 => width.min(NARROWEST_FIRST),
            Align::Left => width.min(NARROWEST),
            Align::Right => width,
        };
        Self {
            index,
            width,
            least_width,
        }
    }

    /// It is cut no further than `width`, unless it is narrower anyway.
    pub fn at_least(self, width: usize) -> Self {
        Self {
            least_width: self.least_width.max(self.width.min(width)),
            ..self
        }
    }
}

/// Narrows and drops columns until they fit, and gives the gap to leave between them. Of those whose
/// index has the greatest `dispensability`, the last goes first.
pub fn fit_columns(
    columns: &mut Vec<FittedColumn>,
    room: usize,
    dispensability: impl Fn(usize) -> u8,
) -> usize {
    let needed = |columns: &[FittedColumn], width: fn(&FittedColumn) -> usize, gap: usize| {
        columns.iter().map(width).sum::<usize>() + gap * columns.len().saturating_sub(1)
    };
    if needed(columns, |it| it.width, 2) <= room {
        return 2;
    }
    while columns.len() > 1 && needed(columns, |it| it.least_width, 1) > room {
        let least_needed = (1..columns.len()).max_by_key(|at| dispensability(columns[*at].index));
        columns.remove(least_needed.unwrap_or(0));
    }
    while needed(columns, |it| it.width, 1) > room {
        let names = columns.iter_mut().filter(|it| it.width > it.least_width);
        match names.max_by_key(|it| it.width) {
            Some(widest) => widest.width -= 1,
            None => break,
        }
    }
    1
}

/// Pads or shortens `text` to `width`.
pub fn fit(text: &str, width: usize, align: Align) -> String {
    let mut fitted = String::new();
    match width {
        _ if text.width() <= width => align.pad(&mut fitted, text, width),
        0 => {}
        _ => align.pad(&mut fitted, &shorten(text, width), width),
    }
    fitted
}

/// Cuts out the middle, as names and paths differ most at their ends.
fn shorten(text: &str, width: usize) -> String {
    // A list loses whole items, so that no figure stands beside another's name.
    let mut lists = (text.rmatch_indices(", ")).map(|(end, _)| format!("{}, …", &text[..end]));
    if let Some(list) = lists.find(|list| list.width() <= width) {
        return list;
    }
    // A histogram's bar only gets shorter.
    if text.starts_with('█') {
        return take(text.chars(), width);
    }
    let head = take(text.chars(), (width - 1) / 2);
    let tail = take(text.chars().rev(), width / 2);
    head.chars()
        .chain(['…'])
        .chain(tail.chars().rev())
        .collect()
}

fn take(characters: impl Iterator<Item = char>, room: usize) -> String {
    let mut used = 0;
    let fits = |it: &char| {
        used += it.width().unwrap_or(0);
        used <= room
    };
    characters.take_while(fits).collect()
}
