//! `volume profile` and `volume top` with `--xml`.

use quick_xml::{Reader, escape::resolve_predefined_entity, events::Event};

use super::{
    BYTES_READ, BYTES_WRITTEN, CallCount, Fop, TimeUnit, block_size, brick_subject, bytes, calls,
    explain_failure, throughput, top_file,
};
use crate::counters::{Block, source};
use crate::model::{Counter, Text, Window};
use crate::stats::parse::DocumentText;
use crate::stats::parse::{LineError, LineParser, ParseContext, scan};

const DEEPEST: usize = 32;
/// Those of 2,500 bricks.
const MOST_ELEMENTS: usize = 1_000_000;
/// Above a brick stand the document, `cliOutput` and `volProfile`.
const BRICK_DEPTH: usize = 3;
/// By `topOp`, from 1.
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

#[derive(Default)]
struct XmlElement {
    name: Text,
    text: String,
    children: Vec<XmlElement>,
    /// Where in the document its opening tag ends.
    offset: usize,
}

impl XmlElement {
    fn all(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    fn text(&self, name: &str) -> Option<&str> {
        Some(self.all(name).next()?.text.trim())
    }

    fn whole(&self, name: &str) -> Option<u64> {
        self.text(name)?.parse().ok()
    }

    fn real(&self, name: &str) -> Option<f64> {
        scan::real(self.text(name)?.as_bytes())
    }
}

/// Finds the line of an offset. Offsets come in rising order, mostly.
struct LineFinder<'a> {
    text: &'a [u8],
    document: &'a DocumentText,
    known: (usize, u64),
}

impl LineFinder<'_> {
    fn at(&mut self, offset: usize) -> u64 {
        let offset = offset.min(self.text.len());
        let (from, line) = Some(self.known).filter(|k| k.0 <= offset).unwrap_or((0, 0));
        let newlines = memchr::memchr_iter(b'\n', &self.text[from..offset]).count();
        self.known = (offset, line + newlines as u64);
        self.document.line_number(self.known.1)
    }
}

fn parse(document: &DocumentText, cx: &mut ParseContext) {
    if cx.excess.is_some() {
        return;
    }
    let text = String::from_utf8_lossy(&document.text);
    let mut lines = LineFinder {
        text: text.as_bytes(),
        document,
        known: (0, 0),
    };
    for output in tree(&text, &mut lines, cx).all("cliOutput") {
        let (line, finds) = (lines.at(output.offset), cx.finds);
        // The command exits with 0 even when it fails.
        if output.text("opRet").is_some_and(|status| status != "0") {
            explain_failure(output.text("opErrstr").unwrap_or_default(), line, cx);
            continue;
        }
        for profile in output.all("volProfile") {
            profile
                .all("brick")
                .for_each(|b| brick(b, profile.text("volname"), &mut lines, cx));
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

/// An element whose closing tag is wrong or missing is left out, and the rest are kept.
fn tree(text: &str, lines: &mut LineFinder, cx: &mut ParseContext) -> XmlElement {
    let mut reader = Reader::from_str(text);
    let config = reader.config_mut();
    (config.check_end_names, config.allow_unmatched_ends) = (false, true);
    config.allow_dangling_amp = true;
    let (mut open, mut elements) = (vec![XmlElement::default()], 0);
    loop {
        let event = reader.read_event();
        let offset = reader.buffer_position() as usize;
        let depth = open.len();
        let Some(inner) = open.last_mut() else { break };
        elements += usize::from(matches!(event, Ok(Event::Start(_))));
        match event {
            _ if elements > MOST_ELEMENTS => {
                cx.exceed("its XML has more elements than the limit of 1 million");
                return XmlElement::default();
            }
            Ok(Event::Start(tag)) if depth <= DEEPEST => open.push(XmlElement {
                name: scan::text(tag.name().as_ref().as_ref()),
                offset,
                ..XmlElement::default()
            }),
            Ok(Event::Start(_)) => {
                let text = format_args!("the XML is nested past the limit of {DEEPEST}");
                cx.give_up(lines.at(offset), text);
                return XmlElement::default();
            }
            Ok(Event::End(tag)) => {
                let name = scan::text(tag.name().as_ref().as_ref());
                let at = open
                    .iter()
                    .rposition(|e| e.name == name)
                    .filter(|at| *at > 0);
                if at != Some(depth - 1) {
                    let offset = open[at.map_or(depth - 1, |at| at + 1)].offset;
                    cx.warn_of_line(
                        lines.at(offset),
                        "a tag is damaged; its element is left out",
                    );
                }
                if let Some(at) = at {
                    close(&mut open, at);
                }
            }
            Ok(Event::Text(text)) => {
                let text = scan::text(text.as_ref().as_ref());
                // An element holds either a value or other elements.
                if !inner.children.is_empty() && !text.trim().is_empty() && depth > 1 {
                    let line = lines.at(offset.saturating_sub(text.trim_start().len()));
                    cx.warn_of_line(line, "expected a tag; the line is left out");
                }
                inner.text.push_str(&text);
            }
            Ok(Event::GeneralRef(entity)) => match entity.resolve_char_ref() {
                Ok(Some(character)) => inner.text.push(character),
                _ => inner.text.extend(resolve_predefined_entity(&scan::text(
                    entity.as_ref().as_ref(),
                ))),
            },
            Ok(Event::Eof) | Err(_) => {
                if depth > 1 {
                    let text = "the XML breaks off; only the bricks before this are read";
                    cx.warn_of_line(lines.at(offset.saturating_sub(1)), text);
                }
                break;
            }
            Ok(_) => {}
        }
    }
    for at in (1..open.len().min(BRICK_DEPTH)).rev() {
        close(&mut open, at);
    }
    open.pop().unwrap_or_default()
}

/// Ends the element at depth `at`, without those that are still open inside it.
fn close(open: &mut Vec<XmlElement>, at: usize) {
    open.truncate(at + 1);
    if let (Some(element), Some(parent)) = (open.pop(), open.last_mut()) {
        parent.children.push(element);
    }
}

fn brick(brick: &XmlElement, volume: Option<&str>, lines: &mut LineFinder, cx: &mut ParseContext) {
    let Some(name) = brick.text("brickName") else {
        return cx.warn_of_line(
            lines.at(brick.offset),
            "a brick has no name, and is left out",
        );
    };
    let windows = [
        ("cumulativeStats", Window::Cumulative),
        ("intervalStats", Window::Interval),
    ];
    for (tag, window) in windows {
        for stats in brick.all(tag) {
            let mut block = Block::new(brick_subject(source::GLUSTER_PROFILE, name, Some(window)));
            if let Some(volume) = volume {
                block.details.set("volume", volume);
            }
            block.length_ns = stats
                .whole("duration")
                .and_then(|s| s.checked_mul(1_000_000_000));
            let sizes = stats.all("blockStats").flat_map(|sizes| sizes.all("block"));
            for element in sizes.chain(stats.all("fopStats").flat_map(|fops| fops.all("fop"))) {
                cx.check_size(&block);
                if cx.excess.is_some() {
                    return;
                }
                if add_element(element, &mut block, cx).is_none() {
                    block.partial = true;
                    let text = format_args!("a {} lacks a figure, and is left out", element.name);
                    cx.warn_of_line(lines.at(element.offset), text);
                }
            }
            for (tag, name) in [("totalRead", BYTES_READ), ("totalWrite", BYTES_WRITTEN)] {
                match stats.whole(tag) {
                    Some(sum) => block.add(&bytes(name, sum)),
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
        let reads = block_size("read", size, element.whole("reads")?);
        let writes = block_size("write", size, element.whole("writes")?);
        reads
            .iter()
            .chain(&writes)
            .for_each(|counter| block.add(counter));
        return Some(());
    }
    let fop = Fop {
        name: element.text("name")?,
        count: CallCount::Exact(element.whole("hits")?),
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
            let gauge = |name, value: u64| Counter::gauge(name, None, value);
            cx.add(Block {
                counters: vec![gauge("open_fds", now), gauge("max_open_fds", most)],
                ..Block::new(brick_subject(source::GLUSTER_TOP, name, None))
            });
        }
        for file in brick.all("file") {
            let counter = match op {
                Some(op) => file.whole("count").map(|count| calls(op, count)),
                None => file.real("count").and_then(throughput),
            };
            match file.text("filename").zip(counter) {
                Some((path, counter)) => cx.add(top_file(name, path, counter)),
                None => cx.warn("a listed file lacks its name or count, and is left out"),
            }
        }
    }
}
