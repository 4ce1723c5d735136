//! The labels that tools put above each host's or file's lines.
//!
//! ```text
//! ---------------      ::::::::::::::      ==> out/oss1 <==
//! oss[1-2] (2)         out/oss1            oss1 | CHANGED | rc=0 >>
//! ---------------      ::::::::::::::      [1] 10:15:00 [SUCCESS] oss1
//! ```
//!
//! Left: `clush -b` and dshbak. Middle: more. Right: head and tail, ansible, and pssh.

use super::label::LineLabel;
use crate::stats::parse::scan;

const ANSIBLE_STATES: [&str; 4] = ["CHANGED", "SUCCESS", "FAILED", "UNREACHABLE"];

/// Banners of one kind follow each other. One of the other kind is nested under the last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BannerKind {
    Host,
    File,
}

#[derive(Default)]
pub struct Banners {
    kind: Option<BannerKind>,
    /// The lines so far of what may be a banner, with their numbers.
    held: Vec<(u64, Vec<u8>)>,
}

pub enum BannerStep<'a> {
    /// The line is no part of a banner.
    Pass,
    /// These earlier lines were no banner after all, and the line must be offered again.
    Release(Vec<(u64, Vec<u8>)>),
    Held,
    /// A banner is complete. The bytes are output that `ansible -o` put on the banner's line.
    Begin(LineLabel, &'a [u8]),
}

impl Banners {
    pub fn is_idle(&self) -> bool {
        self.held.is_empty()
    }

    pub fn release(&mut self) -> Vec<(u64, Vec<u8>)> {
        std::mem::take(&mut self.held)
    }

    pub fn line<'a>(&mut self, whole: &'a [u8], number: u64) -> BannerStep<'a> {
        let line = whole.trim_ascii_start();
        let allows = |kind: &BannerKind| self.kind.is_none_or(|own| own == *kind);
        let held_rule = self
            .held
            .first()
            .and_then(|it| rule(it.1.trim_ascii_start()));
        let (kind, name, output) = match (&self.held[..], held_rule) {
            ([], _) => match one_line(line).filter(|banner| allows(&banner.0)) {
                Some(banner) => banner,
                None if rule(line).is_some_and(|kind| allows(&kind)) => {
                    return self.hold(whole, number);
                }
                None => return BannerStep::Pass,
            },
            ([_], Some(kind)) if title(kind, line).is_some() => return self.hold(whole, number),
            ([_, (_, middle)], Some(kind)) if rule(line) == Some(kind) => {
                let name = title(kind, middle.trim_ascii_start());
                (kind, name.unwrap_or_default(), &b""[..])
            }
            _ => return BannerStep::Release(self.release()),
        };
        let label = match kind {
            BannerKind::Host => LineLabel::Host(scan::text(name)),
            BannerKind::File => LineLabel::File(scan::text(name)),
        };
        self.kind = Some(kind);
        self.held.clear();
        BannerStep::Begin(label, output)
    }

    fn hold(&mut self, line: &[u8], number: u64) -> BannerStep<'static> {
        self.held.push((number, line.into()));
        BannerStep::Held
    }
}

/// The kind of banner that `line` is the border of. clush draws 15 dashes, and dshbak 16.
fn rule(line: &[u8]) -> Option<BannerKind> {
    match line {
        b"---------------" | b"----------------" => Some(BannerKind::Host),
        b"::::::::::::::" => Some(BannerKind::File),
        _ => None,
    }
}

/// The name between two rules.
fn title(kind: BannerKind, line: &[u8]) -> Option<&[u8]> {
    if kind == BannerKind::File {
        return (!line.is_empty() && rule(line).is_none()).then_some(line);
    }
    let mut words = scan::words(line);
    let (hosts, count) = (words.next()?, words.next());
    (is_hosts(hosts) && count.is_none_or(|it| it.starts_with(b"(")) && words.next().is_none())
        .then_some(hosts)
}

fn is_hosts(word: &[u8]) -> bool {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_[],/".contains(byte);
    word.first().is_some_and(u8::is_ascii_alphanumeric) && word.iter().all(in_name)
}

/// The kind and name of a one-line banner, and any output that follows on its line.
fn one_line(line: &[u8]) -> Option<(BannerKind, &[u8], &[u8])> {
    if let Some(path) = line.strip_prefix(b"==> ") {
        return Some((BannerKind::File, path.strip_suffix(b" <==")?, b""));
    }
    let mut words = scan::words(line);
    let (first, second, state) = (words.next()?, words.next()?, words.next()?);
    if first.starts_with(b"[") && matches!(state, b"[SUCCESS]" | b"[FAILURE]") {
        return Some((BannerKind::Host, words.next()?, b""));
    }
    let is_state = |known: &&str| state.starts_with(known.as_bytes());
    if second != b"|" || !is_hosts(first) || !ANSIBLE_STATES.iter().any(is_state) {
        return None;
    }
    let find = |text: &[u8], part: &str| memchr::memmem::find(text, part.as_bytes());
    let output = match (find(line, " => {"), find(line, "| (stdout) ")) {
        (Some(at), _) => &line[at + " => ".len()..],
        (_, Some(at)) => &line[at + "| (stdout) ".len()..],
        _ => b"",
    };
    let end = find(output, " (stderr) ").unwrap_or(output.len());
    Some((BannerKind::Host, first, &output[..end]))
}
