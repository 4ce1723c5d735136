//! Writes items as CSV, with figures in full and without units.

use std::borrow::Borrow;
use std::io::{self, Write};

use super::{CellValue, Columns};
use crate::escape::safe;

impl<T> Columns<'_, T> {
    pub fn write_csv_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let names = self.0.iter().map(|column| column.heading.name.as_str());
        writeln!(out, "{}", Vec::from_iter(names).join(","))
    }

    /// Writes the rows alone, so that more can follow. Optional columns are written too.
    pub fn write_csv(
        &self,
        out: &mut dyn Write,
        items: impl IntoIterator<Item: Borrow<T>>,
    ) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        for item in items {
            let cells = self.0.iter().map(|it| exact((it.cell)(item.borrow())));
            writer.write_record(cells).map_err(to_io)?;
        }
        writer.flush()
    }
}

fn exact(value: CellValue) -> String {
    match value {
        CellValue::Empty => String::new(),
        CellValue::Text(text) | CellValue::Worded(_, text) => text_cell(&text),
        CellValue::Count(whole) | CellValue::Size(whole) | CellValue::Duration(whole) => {
            whole.to_string()
        }
        CellValue::Rate(real) | CellValue::Share(real) => real.to_string(),
    }
}

/// Escapes users' text so that a spreadsheet does not run it as a formula.
fn text_cell(text: &str) -> String {
    let text = safe(text);
    let is_formula = text
        .trim_start()
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    // Where `;` separates cells, a formula can begin after one.
    let text = ['=', '+', '-', '@']
        .iter()
        .fold(text.into_owned(), |text, sign| {
            text.replace(&format!(";{sign}"), &format!(";'{sign}"))
        });
    if is_formula { format!("'{text}") } else { text }
}

/// The `csv` crate's own conversion would hide that a pipe was closed.
fn to_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::text_cell;

    #[test]
    fn formulas_become_text() {
        assert_eq!(text_cell("1001.a-b"), "1001.a-b");
        assert_eq!(text_cell("=cmd()"), "'=cmd()");
        assert_eq!(text_cell(" @x;=y"), "' @x;'=y");
        assert_eq!(text_cell("\t=1\n"), r"\t=1\n");
    }
}
