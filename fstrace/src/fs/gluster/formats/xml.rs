//! Takes `volume profile` and `volume top` with `--xml`, and gives each brick's or file's blocks.

use super::blocks::{self, BYTES_READ, BYTES_WRITTEN, Fop, TimeUnit};
use super::explain_failure;
use super::xml_tree::{XmlElement, tree};
use crate::counters::Block;
use crate::model::{Counter, Window};
use crate::stats::parse::{DocumentText, LineError, LineParser, ParseContext, scan};

/// What `volume top` lists, by its `topOp`, from 1.
const TOP_NAMES: [&str; 5] = ["open", "read", "write", "opendir", "readdir"];

pub fn begins(line: &[u8]) -> bool {
    line.starts_with(b"<?xml") || line.starts_with(b"<cliOutput")
}

/// Gathers each document's lines.
#[derive(Default)]
pub struct XmlParser(DocumentText);

impl LineParser for XmlParser {
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        let line = line.trim_ascii_start();
        if line.starts_with(b"<?xml") {
            parse(&self.0.take(cx), cx);
        } else if self.0.is_empty() && !begins(line) {
            return Err("expected XML");
        }
        self.0.push(line, cx);
        if line.ends_with(b"</cliOutput>") {
            parse(&self.0.take(cx), cx);
        }
        Ok(())
    }

    fn is_in_document(&self) -> bool {
        !self.0.is_empty()
    }

    fn finish(mut self: Box<Self>, cx: &mut ParseContext) {
        parse(&self.0.take(cx), cx);
    }
}

fn parse(document: &DocumentText, cx: &mut ParseContext) {
    if cx.excess.is_some() {
        return;
    }

    for output in tree(document, cx).all("cliOutput") {
        let (line, finds) = (output.line, cx.finds);
        // The command exits with 0 even when it fails.
        if output.text("opRet").is_some_and(|status| status != "0") {
            explain_failure(output.text("opErrstr").unwrap_or_default(), line, cx);
            continue;
        }
        for profile in output.all("volProfile") {
            for element in profile.all("brick") {
                brick(element, profile.text("volname"), cx);
            }
        }
        output.all("volTop").for_each(|list| top(list, cx));
        if cx.finds == finds {
            cx.refuse(
                line,
                "it is the XML of a gluster command that gives no counters",
            );
        }
    }
}

fn brick(brick: &XmlElement, volume: Option<&str>, cx: &mut ParseContext) {
    let Some(name) = brick.text("brickName") else {
        return cx.warn_at(brick.line, "a brick has no name, and is left out");
    };
    let windows = [
        ("cumulativeStats", Window::Cumulative),
        ("intervalStats", Window::Interval),
    ];
    for (tag, window) in windows {
        for stats in brick.all(tag) {
            let mut block = blocks::profile(Some(name), volume, window, cx);
            let seconds = stats.whole("duration");
            block.length_ns = seconds.and_then(|it| it.checked_mul(scan::SECOND_NS));
            let sizes = stats.all("blockStats").flat_map(|sizes| sizes.all("block"));
            for element in sizes.chain(stats.all("fopStats").flat_map(|fops| fops.all("fop"))) {
                cx.check_size(&block);
                if cx.excess.is_some() {
                    return;
                }
                if add_element(element, &mut block, cx).is_none() {
                    block.partial = true;
                    let text = format_args!("a {} lacks a figure, and is left out", element.name);
                    cx.warn_at(element.line, text);
                }
            }
            for (tag, name) in [("totalRead", BYTES_READ), ("totalWrite", BYTES_WRITTEN)] {
                match stats.whole(tag) {
                    Some(sum) => block.add(&blocks::bytes(name, sum)),
                    None => block.partial = true,
                }
            }
            cx.add(block);
        }
    }
}

fn add_element(element: &XmlElement, block: &mut Block, cx: &mut ParseContext) -> Option<()> {
    if element.name == "block" {
        let size = element.whole("size")?;
        let counts = [
            ("read", element.whole("reads")?),
            ("write", element.whole("writes")?),
        ];
        for (direction, count) in counts {
            blocks::block_size(direction, size, count).inspect(|counter| block.add(counter));
        }
        return Some(());
    }
    let fop = Fop {
        calls: Counter::counted(element.text("name")?, element.whole("hits")?),
        mean: element.real("avgLatency")?,
        min: element.real("minLatency"),
        max: element.real("maxLatency"),
        unit: TimeUnit::OfRelease,
    };
    block.add(&fop.counter(cx));
    Some(())
}

fn top(list: &XmlElement, cx: &mut ParseContext) {
    let op = list
        .whole("topOp")
        .and_then(|op| TOP_NAMES.get(op.checked_sub(1)? as usize));
    for brick in list.all("brick") {
        let Some(name) = brick.text("name") else {
            cx.warn("a brick has no name, and is left out");
            continue;
        };
        if let Some((now, most)) = brick.whole("currentOpen").zip(brick.whole("maxOpen")) {
            cx.add(blocks::top_brick(name, now, most));
        }
        for file in brick.all("file") {
            let counter = match op {
                Some(op) => file.whole("count").map(|count| Counter::counted(op, count)),
                None => file.real("count").and_then(blocks::throughput),
            };
            match file.text("filename").zip(counter) {
                Some((path, counter)) => cx.add(blocks::top_file(name, path, counter)),
                None => cx.warn("a listed file lacks its name or count, and is left out"),
            }
        }
    }
}
