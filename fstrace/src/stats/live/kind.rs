//! Describes a kind of source, such as `lustre-client`. Each file system lists its own kinds.

use std::time::Duration;

use super::{SourceReader, SourceResult};
use crate::model::FileSystem;

/// Reads one source on each call. The function may block, and may remember earlier readings.
pub type ReadSource = Box<dyn FnMut(&SourceReader) -> SourceResult + Send>;

pub struct SourceKind {
    pub fs: FileSystem,
    /// The name that `--source` takes. The part before the first dash is the family, such as
    /// `lustre`.
    pub name: &'static str,
    /// What must follow the colon, such as `VOLUME`.
    pub argument: Option<&'static str>,
    /// The source only reads the kernel's files, and so is read without being named.
    pub is_default: bool,
    /// Reading the source clears counters that other monitors may be reading.
    pub resets: bool,
    pub schedule: ReadSchedule,
    /// The file system's own tool, which [`SourceReader::run`] runs.
    pub program: Option<&'static str>,
    /// How long the source may go unasked before its server forgets the query.
    pub longest_silence: Option<Duration>,
    pub open: fn() -> ReadSource,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadSchedule {
    /// At every `--stats-interval`.
    Periodic,
    /// For cheap sources: periodic, and also whenever an interval of the session ends.
    EveryTick,
    /// Periodic, but less often if reading is slow. `files` names the slow files in the warning.
    BacksOff { files: &'static str },
}

impl SourceKind {
    /// A source in the kernel's files.
    pub const fn files(fs: FileSystem, name: &'static str, open: fn() -> ReadSource) -> Self {
        Self {
            fs,
            name,
            argument: None,
            is_default: true,
            resets: false,
            schedule: ReadSchedule::Periodic,
            program: None,
            longest_silence: None,
            open,
        }
    }

    /// A source that is read only when the user names it.
    pub const fn named(fs: FileSystem, name: &'static str, open: fn() -> ReadSource) -> Self {
        Self {
            is_default: false,
            ..Self::files(fs, name, open)
        }
    }

    /// Whether this kind belongs to one of `file_systems`. An empty list stands for all.
    pub(super) fn is_of(&self, file_systems: &[FileSystem]) -> bool {
        file_systems.is_empty() || file_systems.contains(&self.fs)
    }

    /// How to write this kind after `--source`, such as `gluster-profile:VOLUME`.
    pub(super) fn usage(&self) -> String {
        match self.argument {
            Some(argument) => format!("{}:{argument}", self.name),
            None => self.name.into(),
        }
    }
}
