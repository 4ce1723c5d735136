//! Takes the lines of mountstats, and gives the numbers under each NFS mount.

use std::collections::HashMap;

use memchr::memmem;

use crate::model::Text;
use crate::stats::parse::{LineError, scan};
use crate::trace::mounts::mountinfo;

/// NFS 4.2 has about 70. Each gives up to 7 counters, of which a subject may have 2,000.
const MOST_PROCEDURES: usize = 250;
/// `statvers=1.0` has these events, and 1.1 two more.
const LEAST_EVENTS: usize = 25;
const LEAST_BYTES: usize = 6;
/// Linux 5.3 added a ninth, the errors.
const LEAST_COLUMNS: usize = 8;

/// One place where NFS is mounted, with the statistics of its superblock.
#[derive(Default)]
pub struct MountEntry {
    pub line: u64,
    /// What was mounted, such as `nas:/home`.
    pub export: Text,
    pub path: Text,
    pub options: Option<Text>,
    pub age_seconds: Option<u64>,
    pub events: Vec<u64>,
    pub bytes: Vec<u64>,
    /// One for each connection.
    pub transports: Vec<TransportFigures>,
    pub procedures: Vec<ProcedureFigures>,
    /// A line of it could not be read.
    pub is_damaged: bool,
    /// Lines of it are missing.
    pub is_cut_short: bool,
}

pub struct ProcedureFigures {
    /// In lower case.
    pub name: Text,
    pub columns: Vec<u64>,
}

pub struct TransportFigures {
    /// The client's own port, or 0.
    pub port: u64,
    /// `None` for UDP.
    pub connects: Option<u64>,
    pub sends: u64,
    pub receives: u64,
    pub bad_xids: u64,
    /// The sum, over all sends, of the requests that were waiting for a slot.
    pub backlog: u64,
}

impl MountEntry {
    pub const CUT_SHORT: &str =
        "this mount's statistics are incomplete, as where a file is cut off";

    pub fn option(&self, name: &str) -> Option<&str> {
        let mut options = self.options.as_ref()?.split(',');
        options.find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
    }

    /// The server, as the mount named it, and the folder on it.
    pub fn server_and_folder(&self) -> (&str, &str) {
        let bracketed = (self.export.strip_prefix('[')).and_then(|it| it.split_once("]:"));
        (bracketed.or_else(|| self.export.split_once(':'))).unwrap_or((&self.export, ""))
    }

    fn major_version(&self) -> Option<char> {
        self.option("vers")?.chars().next()
    }

    fn add_heading(&mut self, name: &[u8], value: &[u8]) -> Option<()> {
        let set = |place: &mut Vec<u64>, least| {
            let figures = numbers(value).filter(|it| it.len() >= least && place.is_empty())?;
            *place = figures;
            Some(())
        };
        match name {
            b"opts" => self.options = Some(scan::text(value)),
            b"age" => self.age_seconds = Some(scan::whole(value)?),
            b"events" => set(&mut self.events, LEAST_EVENTS)?,
            b"bytes" => set(&mut self.bytes, LEAST_BYTES)?,
            b"xprt" => self.transports.push(TransportFigures::of(value)?),
            b"RPC iostats version" => {}
            // Such as `caps` and `impl_id`, which count nothing.
            _ if scan::is_name(name) && name.iter().all(|it| !it.is_ascii_uppercase()) => {}
            _ => return None,
        }
        Some(())
    }

    fn add_procedure(&mut self, name: &[u8], value: &[u8]) -> Option<()> {
        // A procedure that the kernel was built without has a number for a name.
        let is_named = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
        let columns = numbers(value).filter(|_| !name.is_empty() && name.iter().all(is_named))?;
        let name = scan::text(name).to_ascii_lowercase();
        let fits = match self.procedures.first() {
            Some(first) => columns.len() == first.columns.len(),
            None => columns.len() >= LEAST_COLUMNS,
        };
        let is_new = self.procedures.iter().all(|it| it.name != name);
        (fits && is_new && self.procedures.len() < MOST_PROCEDURES)
            .then(|| self.procedures.push(ProcedureFigures { name, columns }))
    }
}

impl TransportFigures {
    fn of(line: &[u8]) -> Option<Self> {
        let kind = scan::words(line).next()?;
        let figures = numbers(&line[kind.len()..])?;
        let (port, connects, rest) = match (kind, &figures[..]) {
            (b"udp", [port, _, rest @ ..]) => (*port, None, rest),
            (b"local", [_, connects, _, _, rest @ ..]) => (0, Some(*connects), rest),
            // TCP, and RDMA, which has more figures at the end.
            (_, [port, _, connects, _, _, rest @ ..]) => (*port, Some(*connects), rest),
            _ => return None,
        };
        let &[sends, receives, bad_xids, _, backlog] = rest.first_chunk()?;
        Some(Self {
            port,
            connects,
            sends,
            receives,
            bad_xids,
            backlog,
        })
    }
}

fn numbers(text: &[u8]) -> Option<Vec<u64>> {
    scan::words(text).map(scan::whole).collect()
}

/// Undoes the `\040` that the kernel writes for a space in a mount's source or path, and its like.
fn unescape(field: &[u8]) -> Text {
    mountinfo::unescape(&scan::text(field)).into()
}

/// The three parts of `device SOURCE mounted on PATH with fstype REST`.
fn split_device_line(line: &[u8]) -> Option<[&[u8]; 3]> {
    fn split<'a>(text: &'a [u8], words: &str) -> Option<(&'a [u8], &'a [u8])> {
        let at = memmem::find(text, words.as_bytes())?;
        Some((&text[..at], &text[at + words.len()..]))
    }
    let rest = line.strip_prefix(b"no ").unwrap_or(line);
    let (source, rest) = split(rest.strip_prefix(b"device")?, " mounted on ")?;
    let (path, rest) = split(rest, " with fstype ")?;
    Some([source.strip_prefix(b" ").unwrap_or(source), path, rest])
}

pub fn is_device_line(line: &[u8]) -> bool {
    split_device_line(line).is_some()
}

pub fn is_nfs(mount_type: &[u8]) -> bool {
    matches!(mount_type, b"nfs" | b"nfs4")
}

#[derive(Default)]
pub struct EntryReader {
    entries: Vec<MountEntry>,
    section: EntrySection,
}

/// Which part of the last entry the lines belong to.
#[derive(Clone, Copy, Default, PartialEq)]
enum EntrySection {
    #[default]
    Outside,
    Headings,
    Procedures,
}

impl EntryReader {
    /// `line` has no white space around it, and is not empty.
    pub fn line(&mut self, line: &[u8], number: u64) -> Result<(), LineError> {
        if let Some([source, path, rest]) = split_device_line(line) {
            self.section = EntrySection::Outside;
            if scan::words(rest).next().is_some_and(is_nfs) {
                self.section = EntrySection::Headings;
                self.entries.push(MountEntry {
                    line: number,
                    export: unescape(source),
                    path: unescape(path),
                    ..MountEntry::default()
                });
            }
            return Ok(());
        }
        let field = scan::split_at(line, b':');
        if field.is_some_and(|(name, _)| name == b"opts")
            && self.current().is_none_or(|it| it.options.is_some())
        {
            self.section = EntrySection::Outside;
            return Err("expected the `device` line that these statistics belong to");
        }
        let section = self.section;
        let read = match (self.current(), field) {
            (Some(_), None) if scan::words(line).eq([&b"per-op"[..], b"statistics"]) => {
                self.section = EntrySection::Procedures;
                Some(())
            }
            (Some(entry), Some((name, value))) => match section {
                EntrySection::Headings => entry.add_heading(name, value),
                _ => entry.add_procedure(name, value),
            },
            _ => None,
        };
        read.ok_or("expected a line of mountstats")
    }

    fn current(&mut self) -> Option<&mut MountEntry> {
        let is_open = self.section != EntrySection::Outside;
        self.entries.last_mut().filter(|_| is_open)
    }

    pub fn note_damage(&mut self) {
        if let Some(entry) = self.current() {
            entry.is_damaged = true;
        }
    }

    pub fn finish(mut self) -> Vec<MountEntry> {
        // The kernel lists every procedure of a version, used or not. Version 4 has gained some.
        let mut whole = HashMap::from([(Some('2'), 18), (Some('3'), 22), (Some('4'), 35)]);
        for entry in &self.entries {
            let most = whole.entry(entry.major_version()).or_insert(1);
            *most = entry.procedures.len().max(*most);
        }
        for entry in self.entries.iter_mut().filter(|it| !it.is_damaged) {
            entry.is_cut_short = entry.procedures.len() < whole[&entry.major_version()]
                || entry.events.is_empty()
                || entry.bytes.is_empty()
                || entry.age_seconds.is_none();
        }
        self.entries
    }
}
