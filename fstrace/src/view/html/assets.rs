//! Takes a page's data as JSON, and writes it with the markup, style and scripts of `fstrace/page/`.

use std::io::{self, Write};

macro_rules! asset {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/page/", $name))
    };
}

pub fn write_page(out: &mut dyn Write, json: &str) -> io::Result<()> {
    write!(
        out,
        asset!("page.html"),
        licence = asset!("uplot/LICENSE"),
        style = [asset!("uplot/uPlot.min.css"), asset!("page.css")].concat(),
        // Without a `<`, nothing in the data can end its element.
        data = json.replace('<', "\\u003c"),
        library = asset!("uplot/uPlot.iife.min.js"),
        script = [
            asset!("format.js"),
            asset!("tables.js"),
            asset!("charts.js"),
            asset!("page.js")
        ]
        .concat(),
    )
}
