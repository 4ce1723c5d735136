//! Splits a line into the label that a tool put before it, and the rest.

use super::label::LineLabel;
use crate::stats::parse::{ParseSettings, scan};

const LONGEST_NAME: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PrefixStyle {
    /// `oss1: text` from pdsh and clush, or `daemon: {` from a tool that asks many daemons.
    Host,
    /// `oss[1-3]: text` from `clush -bL`.
    Hosts,
    /// `path:text` from grep.
    File,
    /// `3: text` from srun, `[3] text` from MPICH, or `[1,3]<stdout>:text` from Open MPI.
    Task,
}

pub struct LinePrefix<'a> {
    pub style: PrefixStyle,
    pub name: &'a str,
    /// What follows the colon, including the space that most tools add.
    pub rest: &'a [u8],
}

impl<'a> LinePrefix<'a> {
    pub fn of(line: &'a [u8]) -> Option<Self> {
        let line = line.trim_ascii_start();
        if line.starts_with(b"[") {
            return Self::of_mpi(line);
        }
        let is_end =
            |byte: &u8| *byte == b':' || byte.is_ascii_whitespace() || b"=\"<{".contains(byte);
        let (name, rest) = line.split_at(line.iter().take(LONGEST_NAME).position(is_end)?);
        let (name, rest) = (str::from_utf8(name).ok()?, rest.strip_prefix(b":")?);
        let is_spaced = matches!(rest, [] | [b' ', ..]);
        let is_of = |more: &[u8]| {
            (name.bytes()).all(|byte| byte.is_ascii_alphanumeric() || more.contains(&byte))
        };
        let first = name.chars().next()?;
        let style = if name.bytes().all(|byte| byte.is_ascii_digit()) {
            is_spaced.then_some(PrefixStyle::Task)?
        } else if is_spaced && first.is_ascii_alphanumeric() && is_of(b".-_") {
            PrefixStyle::Host
        } else if is_spaced && name.contains(['[', ',']) && is_of(b".-_[],/") {
            PrefixStyle::Hosts
        } else if name.contains('/') || (first.is_ascii_alphabetic() && is_of(b".-_")) {
            PrefixStyle::File
        } else {
            return None;
        };
        Some(Self { style, name, rest })
    }

    fn of_mpi(line: &'a [u8]) -> Option<Self> {
        let tag = scan::words(line).next()?;
        let (name, rest) = match memchr::memmem::find(tag, b"]<std") {
            Some(end) => (
                &line[1..end],
                line[end..].get("]<stdout>".len()..)?.strip_prefix(b":")?,
            ),
            None => {
                let rank = tag.get(1..)?.strip_suffix(b"]")?;
                scan::whole(rank)?;
                (rank, &line[tag.len()..])
            }
        };
        Some(Self {
            style: PrefixStyle::Task,
            name: str::from_utf8(name).ok()?,
            rest,
        })
    }

    /// The line as it was before the tool marked it.
    pub fn text(&self) -> &'a [u8] {
        self.rest.strip_prefix(b" ").unwrap_or(self.rest)
    }

    pub fn label(&self, settings: &ParseSettings) -> LineLabel {
        let is_daemon = settings
            .all(|fs| fs.daemon_prefixes)
            .any(|kind| self.name.starts_with(kind));
        match self.style {
            PrefixStyle::File => LineLabel::File(self.name.into()),
            PrefixStyle::Host if is_daemon && matches!(self.text(), [b'{' | b'[', ..]) => {
                LineLabel::Daemon(self.name.into())
            }
            PrefixStyle::Host | PrefixStyle::Hosts => LineLabel::Host(self.name.into()),
            // Open MPI's detailed form is `[job,rank][host:pid]`.
            PrefixStyle::Task => {
                let (task, process) = self.name.split_once("][").unwrap_or((self.name, ""));
                LineLabel::Task {
                    rank: task.rsplit(',').next().unwrap_or(task).into(),
                    host: process.rsplit_once(':').map(|(host, _)| host.into()),
                }
            }
        }
    }
}

/// `text` without the `12:` that `grep -n` puts before it.
pub fn without_line_number(text: &[u8]) -> Option<&[u8]> {
    let colon = text.iter().position(|byte| !byte.is_ascii_digit())?;
    text[colon..].strip_prefix(b":").filter(|_| colon > 0)
}
