//! Takes a page's data as JSON, and writes it with the markup, style and scripts of `page/`.

use std::io::{self, Write};

macro_rules! asset {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/page/", $name))
    };
}

/// The scripts are joined into one, with one scope. `page.js` starts the page, so it comes last.
const SCRIPTS: &[&str] = &[
    asset!("format.js"),
    asset!("colours.js"),
    asset!("selection.js"),
    asset!("calls.js"),
    asset!("tables.js"),
    asset!("plot/scales.js"),
    asset!("plot/time-axis.js"),
    asset!("plot/marks.js"),
    asset!("plot/tooltip.js"),
    asset!("plot/gestures.js"),
    asset!("plot/plot.js"),
    asset!("charts.js"),
    asset!("sections/bar.js"),
    asset!("sections/findings.js"),
    asset!("sections/sums.js"),
    asset!("sections/over-time.js"),
    asset!("page.js"),
];

pub fn write_page(out: &mut dyn Write, json: &str) -> io::Result<()> {
    write!(
        out,
        asset!("page.html"),
        style = asset!("page.css"),
        // Without a `<`, nothing in the data can end its element.
        data = json.replace('<', "\\u003c"),
        script = SCRIPTS.concat(),
    )
}
