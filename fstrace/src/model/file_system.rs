//! A kind of file system, identified by its name. All else about it is in the module `fs`.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Text;

const NAME_BYTES: usize = 24;

/// A file system's name. A capture may name one that this release cannot trace. A name has only
/// letters, digits and `._-`, and so is safe to show anywhere.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileSystem([u8; NAME_BYTES]);

impl FileSystem {
    pub const fn new(name: &str) -> Option<Self> {
        let name = name.as_bytes();
        if name.is_empty() || name.len() > NAME_BYTES {
            return None;
        }
        let (mut padded, mut at) = ([0; NAME_BYTES], 0);
        while at < name.len() {
            if !name[at].is_ascii_alphanumeric() && !matches!(name[at], b'.' | b'_' | b'-') {
                return None;
            }
            padded[at] = name[at];
            at += 1;
        }
        Some(Self(padded))
    }

    pub fn name(&self) -> &str {
        str::from_utf8(&self.0).map_or("", |padded| padded.trim_end_matches('\0'))
    }
}

impl fmt::Display for FileSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for FileSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for FileSystem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for FileSystem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Text::deserialize(deserializer)?;
        let unexpected = de::Unexpected::Str(&name);
        Self::new(&name)
            .ok_or_else(|| de::Error::invalid_value(unexpected, &"a file system's name"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_plain_name_is_read_and_written_back() {
        let fs: FileSystem = serde_json::from_str(r#""fuse.sshfs""#).unwrap();
        assert_eq!(serde_json::to_string(&fs).unwrap(), r#""fuse.sshfs""#);
        for name in ["", "a b", "\x1b[2J", "=1+1", &"x".repeat(NAME_BYTES + 1)] {
            assert_eq!(FileSystem::new(name), None, "{name:?}");
        }
    }
}
