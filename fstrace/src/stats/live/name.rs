//! Takes a value of `--source` or `--no-source`, and tells which sources it stands for.

use super::SourceKind;

/// A source or a family of them, as the command line names it.
#[derive(Clone, Debug)]
pub struct SourceName {
    /// The names of the kinds that it stands for.
    kinds: Vec<&'static str>,
    /// What followed the colon, or empty.
    pub(super) argument: String,
}

impl SourceName {
    /// Parses the name of sources to leave out.
    pub fn to_exclude(text: &str, known: &[&SourceKind]) -> Result<Self, String> {
        let (kinds, argument) = look_up(text, known)?;
        Ok(Self::new(&kinds, argument))
    }

    /// Parses the name of sources to read, which must have their argument.
    pub fn to_read(text: &str, known: &[&SourceKind]) -> Result<Self, String> {
        let (mut kinds, argument) = look_up(text, known)?;
        if kinds.len() > 1 {
            // A family stands only for its default sources: a tool runs only when named in full.
            if !kinds.iter().any(|kind| kind.is_default) {
                return Err(format!("name one of {}", usages(&kinds)));
            }
            kinds.retain(|kind| kind.is_default);
        }
        match kinds.iter().find(|kind| kind.argument.is_some()) {
            Some(kind) if argument.is_empty() => Err(format!("write {}", kind.usage())),
            _ => Ok(Self::new(&kinds, argument)),
        }
    }

    fn new(kinds: &[&SourceKind], argument: &str) -> Self {
        Self {
            kinds: kinds.iter().map(|kind| kind.name).collect(),
            argument: argument.into(),
        }
    }

    pub(super) fn covers(&self, kind: &SourceKind) -> bool {
        self.kinds.contains(&kind.name)
    }
}

/// The kinds that `text` names, and what follows its colon.
fn look_up<'a>(
    text: &'a str,
    known: &[&'a SourceKind],
) -> Result<(Vec<&'a SourceKind>, &'a str), String> {
    let (name, argument) = text.split_once(':').unwrap_or((text, ""));
    let in_family = |kind: &SourceKind| kind.name.split('-').next() == Some(name);
    let mut kinds = known.to_vec();
    kinds.retain(|kind| name == "all" || kind.name == name || in_family(kind));
    if kinds.is_empty() {
        return Err(format!("no such source; there are {}", usages(known)));
    }
    if !argument.is_empty() && (kinds.len() > 1 || kinds[0].argument.is_none()) {
        return Err(format!("{name} takes nothing after a colon"));
    }
    if argument.starts_with('-') {
        return Err("what follows the colon cannot begin with a dash".into());
    }
    Ok((kinds, argument))
}

fn usages(kinds: &[&SourceKind]) -> String {
    Vec::from_iter(kinds.iter().map(|kind| kind.usage())).join(", ")
}
