//! `clush --outdir` leaves a file even for a host that it could not reach. This takes the files
//! without counters, and gives a warning for each that stands for a host.

use std::collections::{BTreeSet, HashSet};

use crate::counters::{Block, input::Input};
use crate::model::Text;

/// Further hosts without counters are only counted.
const MOST_SILENT: usize = 100;

/// Files without counters that are named like hosts, each with its warning.
#[derive(Default)]
pub struct SilentFiles(Vec<(Input, String)>);

impl SilentFiles {
    pub fn add(&mut self, input: Input, name: &str, reason: &str) {
        let warning = format!("{name} gave no counters, so totals may be too small: {reason}");
        self.0.push((input, warning));
    }

    /// The warnings of the files that stand for a host. Such a file either lies in a folder with
    /// one of `hosts`, the inputs whose names were taken as hosts, or differs only in its digits
    /// from a file that gave `blocks`.
    pub fn warnings(self, hosts: &BTreeSet<Input>, blocks: &[Block]) -> Vec<String> {
        let folders: HashSet<_> = hosts.iter().filter_map(unnumbered).map(|it| it.0).collect();
        let inputs = blocks.iter().filter_map(|block| block.input.as_ref());
        let inputs = inputs.filter(|it| it.is_named_like_host());
        let patterns: HashSet<_> = inputs.filter_map(unnumbered).collect();
        let is_host = |input: &Input| {
            unnumbered(input).is_some_and(|it| folders.contains(it.0) || patterns.contains(&it))
        };
        let silent = self.0.into_iter().filter(|it| is_host(&it.0));
        let mut warnings = Vec::from_iter(silent.map(|it| it.1));
        if warnings.len() > MOST_SILENT {
            let more = warnings.drain(MOST_SILENT..).count();
            warnings.push(format!("and {more} more hosts gave no counters"));
        }
        warnings
    }
}

/// The input's folder, and its name without digits.
fn unnumbered(input: &Input) -> Option<(&[Text], String)> {
    let (folder, name) = input.folder_and_name()?;
    Some((folder, name.replace(|it: char| it.is_ascii_digit(), "")))
}
