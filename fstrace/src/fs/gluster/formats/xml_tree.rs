//! Turns the XML of a gluster command into a tree. Damage costs only the element that has it.

use quick_xml::{Reader, escape::resolve_predefined_entity, events::Event};

use crate::model::Text;
use crate::stats::parse::{DocumentText, ParseContext, scan};

const DEEPEST: usize = 32;

/// As many as a profile of 2,500 bricks has.
const MOST_ELEMENTS: usize = 1_000_000;

/// Above a brick stand the document, `cliOutput` and `volProfile`.
const BRICK_DEPTH: usize = 3;

#[derive(Default)]
pub struct XmlElement {
    pub name: Text,
    text: String,
    children: Vec<XmlElement>,
    /// The line on which its opening tag ends.
    pub line: u64,
}

impl XmlElement {
    pub fn all(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        Some(self.all(name).next()?.text.trim())
    }

    pub fn whole(&self, name: &str) -> Option<u64> {
        self.text(name)?.parse().ok()
    }

    pub fn real(&self, name: &str) -> Option<f64> {
        scan::real(self.text(name)?)
    }
}

/// An element whose closing tag is wrong or missing is left out, and the rest are kept.
pub fn tree(document: &DocumentText, cx: &mut ParseContext) -> XmlElement {
    let source = String::from_utf8_lossy(&document.text);
    let mut reader = Reader::from_str(&source);
    let config = reader.config_mut();
    (config.check_end_names, config.allow_unmatched_ends) = (false, true);
    config.allow_dangling_amp = true;
    let root = XmlElement {
        line: document.first_line,
        ..XmlElement::default()
    };
    let (mut open, mut elements) = (vec![root], 0);
    // How far the reader has come, in bytes and in lines.
    let (mut offset, mut index) = (0, 0);
    loop {
        let event = reader.read_event();
        let start = std::mem::replace(&mut offset, reader.buffer_position() as usize);
        let passed = source.as_bytes().get(start..offset).unwrap_or_default();
        index += newlines(passed);
        let line = document.line_number(index);
        let depth = open.len();
        let Some(inner) = open.last_mut() else { break };
        elements += usize::from(matches!(event, Ok(Event::Start(_))));
        match event {
            _ if elements > MOST_ELEMENTS => {
                cx.exceed("its XML has more elements than the limit of 1 million");
                return XmlElement::default();
            }
            Ok(Event::Start(tag)) if depth <= DEEPEST => open.push(XmlElement {
                name: tag.name().as_ref().into(),
                line,
                ..XmlElement::default()
            }),
            Ok(Event::Start(_)) => {
                let text = format_args!("the XML is nested past the limit of {DEEPEST}");
                cx.give_up(line, text);
                return XmlElement::default();
            }
            Ok(Event::End(tag)) => {
                let at = open.iter().rposition(|it| it.name == tag.name().as_ref());
                let at = at.filter(|at| *at > 0);
                if at != Some(depth - 1) {
                    let line = open[at.map_or(depth - 1, |at| at + 1)].line;
                    cx.warn_at(line, "a tag is damaged; its element is left out");
                }
                if let Some(at) = at {
                    close(&mut open, at);
                }
            }
            Ok(Event::Text(text)) => {
                // An element holds either a value or other elements.
                if !inner.children.is_empty() && !text.trim().is_empty() && depth > 1 {
                    let line = document
                        .line_number(index.saturating_sub(newlines(text.trim_start().as_bytes())));
                    cx.leave_out_line(line, "expected a tag");
                }
                inner.text.push_str(&text);
            }
            Ok(Event::GeneralRef(entity)) => match entity.resolve_char_ref() {
                Ok(Some(character)) => inner.text.push(character),
                _ => inner.text.extend(resolve_predefined_entity(&entity)),
            },
            Ok(Event::Eof) | Err(_) => {
                if depth > 1 {
                    let text = "the XML breaks off; only the bricks before this are read";
                    cx.warn_at(line, text);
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

/// Ends the element at depth `at`, and drops the elements still open inside it.
fn close(open: &mut Vec<XmlElement>, at: usize) {
    open.truncate(at + 1);
    if let (Some(element), Some(parent)) = (open.pop(), open.last_mut()) {
        parent.children.push(element);
    }
}

fn newlines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
