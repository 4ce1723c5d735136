//! The banners that `clush -b` and `dshbak` put above each host's output:
//!
//! ```text
//! ---------------
//! oss[1-2] (2)
//! ---------------
//! ```

use super::scan;
use crate::model::Text;

#[derive(Default)]
pub struct Banners {
    /// The lines so far of what may be one.
    held: Vec<Vec<u8>>,
}

pub enum Step {
    /// The line is no part of a banner, and neither are these before it.
    Pass(Vec<Vec<u8>>),
    Held,
    Host(Text),
}

impl Banners {
    pub fn line(&mut self, line: &[u8]) -> Step {
        // clush draws 15 dashes, and dshbak 16.
        let is_rule = matches!(line.len(), 15 | 16) && line.iter().all(|byte| *byte == b'-');
        match &self.held[..] {
            [] if is_rule => {}
            [_] if hosts(line).is_some() => {}
            [_, middle] if is_rule => {
                let host = scan::text(hosts(middle).unwrap_or_default());
                self.held.clear();
                return Step::Host(host);
            }
            // Some formats end in a rule of their own.
            [_] if is_rule => return Step::Held,
            _ => return Step::Pass(std::mem::take(&mut self.held)),
        }
        self.held.push(line.into());
        Step::Held
    }
}

fn hosts(line: &[u8]) -> Option<&[u8]> {
    let mut words = scan::words(line);
    let (hosts, count) = (words.next()?, words.next());
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_[],".contains(byte);
    let is_name = hosts.first()?.is_ascii_alphanumeric() && hosts.iter().all(in_name);
    (is_name && count.is_none_or(|it| it.starts_with(b"(")) && words.next().is_none())
        .then_some(hosts)
}
