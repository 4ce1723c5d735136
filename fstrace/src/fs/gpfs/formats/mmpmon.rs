//! Takes mmpmon's answers to `fs_io_s`, with or without `-p`, and gives a block for each file
//! system of each node.

use crate::counters::Block;
use crate::fs::gpfs::counters::MMPMON;
use crate::model::{Counter, Labels, Text};
use crate::stats::parse::{LineError, LineParser, ParseContext, scan};

pub const NOT_MOUNTED: &str = "no GPFS file system is mounted";

#[derive(Clone, Copy)]
enum AnswerField {
    Node,
    Status,
    Seconds,
    Microseconds,
    /// Both of the above, with a slash between them.
    Time,
    Cluster,
    FileSystem,
    Disks,
    Bytes(&'static str),
    Calls(&'static str),
}

/// Each field's keyword under `-p`, and its name without.
const FIELDS: [(&str, &str, AnswerField); 16] = [
    ("_nn_", "", AnswerField::Node),
    ("_rc_", "", AnswerField::Status),
    ("_t_", "", AnswerField::Seconds),
    ("_tu_", "", AnswerField::Microseconds),
    ("", "timestamp", AnswerField::Time),
    ("_cl_", "cluster", AnswerField::Cluster),
    ("_fs_", "filesystem", AnswerField::FileSystem),
    ("_d_", "disks", AnswerField::Disks),
    ("_br_", "bytes read", AnswerField::Bytes("read_bytes")),
    ("_bw_", "bytes written", AnswerField::Bytes("write_bytes")),
    ("_oc_", "opens", AnswerField::Calls("open")),
    ("_cc_", "closes", AnswerField::Calls("close")),
    ("_rdc_", "reads", AnswerField::Calls("read")),
    ("_wc_", "writes", AnswerField::Calls("write")),
    ("_dir_", "readdir", AnswerField::Calls("readdir")),
    ("_iu_", "inode updates", AnswerField::Calls("inode_updates")),
];

/// How many of [`FIELDS`] become counters.
const COUNTERS: usize = 9;

const PROMPT: &[u8] = b"mmpmon>";

/// With `2>&1`, mmpmon's prompt stands before the first line of an answer.
fn without_prompt(line: &[u8]) -> &[u8] {
    let line = line.trim_ascii_start();
    line.strip_prefix(PROMPT).unwrap_or(line).trim_ascii_start()
}

/// The node and the outcome, from `mmpmon node ADDRESS name NODE fs_io_s OUTCOME`.
fn heading(line: &[u8]) -> Option<(&[u8], &[u8])> {
    if !line.starts_with(b"mmpmon") {
        return None;
    }
    match Vec::from_iter(scan::words(line).take(9))[..] {
        [b"mmpmon", b"node", _, b"name", node, b"fs_io_s", b"OK"] => Some((node, b"0")),
        [
            b"mmpmon",
            b"node",
            _,
            b"name",
            node,
            b"fs_io_s",
            b"status",
            code,
        ] => Some((node, code)),
        _ => None,
    }
}

pub fn begins(line: &[u8]) -> bool {
    let line = without_prompt(line);
    scan::words(line).next() == Some(b"_fs_io_s_") || heading(line).is_some()
}

/// What mmpmon tells of one file system on one node.
#[derive(Default)]
struct FileSystemAnswer {
    line: u64,
    node: Option<Text>,
    status: u64,
    cluster: Option<Text>,
    block: Block,
}

impl FileSystemAnswer {
    fn set(&mut self, field: AnswerField, value: &[u8]) -> Option<()> {
        // A field that comes twice is of another answer, whose beginning was lost.
        let name = |place: &mut Option<Text>| {
            let is_new = place.is_none() && !value.is_empty();
            is_new.then(|| *place = Some(scan::text(value)))
        };
        let counter = match field {
            AnswerField::Node => return name(&mut self.node),
            AnswerField::Cluster => return name(&mut self.cluster),
            AnswerField::FileSystem => return name(&mut self.block.subject.target),
            AnswerField::Status => {
                self.status = scan::whole(value).unwrap_or(u64::MAX);
                return Some(());
            }
            AnswerField::Seconds if self.block.read_ns.is_some() => return None,
            AnswerField::Seconds => {
                self.block.read_ns = Some(scan::whole(value)?.checked_mul(scan::SECOND_NS)?);
                return Some(());
            }
            AnswerField::Microseconds => {
                let us = scan::whole(value).filter(|us| *us < 1_000_000)?;
                self.block.read_ns = Some(self.block.read_ns?.checked_add(us * 1000)?);
                return Some(());
            }
            AnswerField::Time => {
                let (seconds, us) = scan::split_at(value, b'/')?;
                self.set(AnswerField::Seconds, seconds)?;
                return self.set(AnswerField::Microseconds, us);
            }
            AnswerField::Disks => Counter::gauge("disks", None, scan::whole(value)?),
            AnswerField::Bytes(name) => {
                Counter::summed(name, Counter::BYTES, None, Some(scan::whole(value)?))
            }
            AnswerField::Calls(name) => Counter::counted(name, scan::whole(value)?),
        };
        self.block.push_new(counter).then_some(())
    }

    /// Takes pairs of keyword and value. Keywords that a later release adds are passed over.
    fn set_pairs<'a>(&mut self, mut words: impl Iterator<Item = &'a [u8]>) -> Option<()> {
        while let Some(keyword) = words.next() {
            let value = words.next().filter(|_| is_keyword(keyword))?;
            if let Some((.., field)) = FIELDS.iter().find(|it| it.0.as_bytes() == keyword) {
                self.set(*field, value)?;
            }
        }
        Some(())
    }

    fn hand_in(mut self, cx: &mut ParseContext) {
        let target = self.block.subject.target.take();
        let node = self.node.or_else(|| cx.host());
        match self.status {
            0 => {}
            1 if target.as_ref().is_none_or(|name| name == "-") => {
                // The node has answered, so no total is too small.
                cx.finds += 1;
                return cx.explain_emptiness(NOT_MOUNTED);
            }
            _ => {
                let node = node.as_deref().unwrap_or("a node");
                return cx.refuse(self.line, &format!("mmpmon's request failed on {node}"));
            }
        }
        if target.is_none() || self.block.counters.is_empty() {
            return cx.refuse(
                self.line,
                "mmpmon's answer lacks its file system or counters",
            );
        }
        if self.block.counters.len() < COUNTERS && !self.block.partial {
            self.block.partial = true;
            cx.warn_at(self.line, "mmpmon's answer lacks some of its counters");
        }
        self.block.subject = cx.subject(MMPMON);
        self.block.subject.host = node;
        self.block.subject.target = target;
        self.block.subject.labels = Labels::known([("cluster", self.cluster.as_deref())]);
        cx.add(self.block);
    }
}

fn is_keyword(word: &[u8]) -> bool {
    matches!(word, [b'_', _, .., b'_'])
}

#[derive(Default)]
pub struct MmpmonParser {
    answer: Option<FileSystemAnswer>,
}

impl MmpmonParser {
    fn end(&mut self, cx: &mut ParseContext) {
        if let Some(answer) = self.answer.take() {
            answer.hand_in(cx);
        }
    }

    fn begin(&mut self, node: Option<Text>, cx: &mut ParseContext) -> &mut FileSystemAnswer {
        self.end(cx);
        self.answer.insert(FileSystemAnswer {
            line: cx.line,
            node,
            ..FileSystemAnswer::default()
        })
    }

    fn read(&mut self, line: &[u8], cx: &mut ParseContext) -> Option<()> {
        let mut words = scan::words(line).peekable();
        if words.next_if(|word| *word == b"_fs_io_s_").is_some() {
            return self.begin(None, cx).set_pairs(words);
        }
        if let Some((node, status)) = heading(line) {
            let answer = self.begin(Some(scan::text(node)), cx);
            return answer.set(AnswerField::Status, status);
        }
        if line.starts_with(b"mmpmon") {
            // The lines below are not of the last node.
            self.end(cx);
        }
        let answer = self.answer.as_mut()?;
        // Mail and manuals wrap the long lines of `-p`.
        if (words.peek()).is_some_and(|word| FIELDS.iter().any(|it| it.0.as_bytes() == *word)) {
            return answer.set_pairs(words);
        }
        if answer.status != 0 && line == b"no file systems mounted" {
            return Some(());
        }
        let (name, value) = scan::split_at(line, b':')?;
        let is_named =
            |known: &str| !name.is_empty() && scan::words(name).eq(scan::words(known.as_bytes()));
        let (.., field) = FIELDS.iter().find(|it| is_named(it.1))?;
        // One heading may stand above all of a node's file systems.
        if matches!(field, AnswerField::Cluster) && answer.cluster.is_some() {
            let node = answer.node.clone();
            return self.begin(node, cx).set(*field, value);
        }
        answer.set(*field, value)
    }
}

impl LineParser for MmpmonParser {
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        let is_typed = line.trim_ascii_start().starts_with(PROMPT) && !begins(line);
        if is_typed {
            return Ok(());
        }
        (self.read(without_prompt(line), cx)).ok_or("expected mmpmon's answer to fs_io_s")
    }

    fn note_damage(&mut self) {
        if let Some(answer) = &mut self.answer {
            answer.block.partial = true;
        }
    }

    fn finish(mut self: Box<Self>, cx: &mut ParseContext) {
        self.end(cx);
    }
}
