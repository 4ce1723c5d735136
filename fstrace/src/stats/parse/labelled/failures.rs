//! Takes the error messages in a text, and warns of hosts and commands that gave no counters.

use std::collections::{BTreeMap, HashSet};

use crate::{
    model::Text,
    stats::parse::{ParseContext, scan},
    units,
};

const MOST_LISTED: usize = 10;
const LONGEST_QUOTE: usize = 160;
const PROGRAMS: [&str; 10] = [
    "cat", "grep", "head", "tail", "more", "ssh", "bash", "-bash", "sh", "sudo",
];
/// A host may be named like a program, so its line must also end as an error does.
const ERRORS: [&str; 9] = [
    "No such file or directory",
    "No such device",
    "Permission denied",
    "Operation not permitted",
    "Is a directory",
    "not found",
    "No route to host",
    "Connection refused",
    "timed out",
];

/// The part of a line that a warning repeats.
pub fn quote(line: &[u8]) -> Text {
    scan::text(line[..line.len().min(LONGEST_QUOTE)].trim_ascii())
}

#[derive(Default)]
pub struct HostFailures {
    /// The hosts and files that gave no counters, with the first thing that each said.
    silent: BTreeMap<Text, Option<Text>>,
    /// Why each host failed, according to pdsh, clush or srun.
    pub reported: BTreeMap<Text, Text>,
    /// The hosts that gave counters.
    pub answered: HashSet<Text>,
    /// The first error of a command, with its line.
    first_error: Option<(u64, Text)>,
    errors: u64,
}

impl HostFailures {
    /// Takes `line` if pdsh, clush or srun reports a failed host in it.
    pub fn take_report(&mut self, line: &[u8]) -> bool {
        let rest = match line.starts_with(b"pdsh@") {
            true => scan::split_at(line, b':').map(|(_, rest)| rest),
            false => (line.strip_prefix(b"clush: ")).or(line.strip_prefix(b"srun: error: ")),
        };
        let report = rest.and_then(|rest| scan::split_at(rest, b':'));
        let Some((host, cause)) = report.filter(|(host, _)| !host.is_empty()) else {
            return false;
        };
        let host = scan::text(scan::words(host).next().unwrap_or(host));
        self.reported.entry(host).or_insert_with(|| quote(cause));
        true
    }

    /// Takes `line` if it is a command's error, as `2>&1` puts among the counters.
    pub fn take_error(&mut self, line: &[u8], number: u64) -> bool {
        let is_of = |program: &&str| {
            let rest = line.strip_prefix(program.as_bytes());
            rest.is_some_and(|rest| rest.starts_with(b": "))
        };
        let is_error = scan::starts_with_any(line, &["error: ", "Error E"])
            || (PROGRAMS.iter().any(is_of)
                && ERRORS.iter().any(|it| line.ends_with(it.as_bytes())));
        if is_error {
            self.errors += 1;
            (self.first_error).get_or_insert_with(|| (number, quote(line)));
        }
        is_error
    }

    pub fn note_silence(&mut self, name: Text, said: Option<Text>) {
        let known = self.silent.entry(name).or_default();
        *known = known.take().or(said);
    }

    /// Warns that the failures leave the text's counters incomplete.
    pub fn warn(mut self, cx: &mut ParseContext) {
        let mut cut_short = BTreeMap::new();
        for (host, cause) in std::mem::take(&mut self.reported) {
            match self.answered.contains(&host) {
                true => _ = cut_short.insert(host, Some(cause)),
                false => self.note_silence(host, Some(cause)),
            }
        }
        warn_of(&self.silent, "gave no counters", cx);
        warn_of(&cut_short, "failed after giving counters", cx);
        if let Some((line, error)) = self.first_error {
            let commands = units::counted(self.errors, "error");
            let text = format_args!("counters may be missing after {commands}, such as: {error}");
            cx.warn_at(line, text);
        }
    }
}

fn warn_of(all: &BTreeMap<Text, Option<Text>>, what: &str, cx: &mut ParseContext) {
    if all.is_empty() {
        return;
    }
    let names = units::listed(&Vec::from_iter(all.keys()), MOST_LISTED);
    let example =
        (all.iter()).find_map(|(name, said)| Some(format!(" ({name}: {})", said.as_ref()?)));
    let example = example.unwrap_or_default();
    cx.warn(format_args!(
        "{names} {what}, so totals may be too small{example}"
    ));
}
