//! The sources that `--source` can name.

use std::{fmt, str::FromStr, time::Duration};

use crate::model::FileSystem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    LustreClient,
    LustreTargets,
    LustreImports,
    LustreJobs,
    CephClient,
    CephPerfStats,
    CephMds,
    GlusterProfile,
    GlusterInterval,
    GlusterTop,
    GlusterMeta,
    GlusterDump,
    Mmperfmon,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Self::LustreClient,
        Self::LustreTargets,
        Self::LustreImports,
        Self::LustreJobs,
        Self::CephClient,
        Self::CephPerfStats,
        Self::CephMds,
        Self::GlusterProfile,
        Self::GlusterInterval,
        Self::GlusterTop,
        Self::GlusterMeta,
        Self::GlusterDump,
        Self::Mmperfmon,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::LustreClient => "lustre-client",
            Self::LustreTargets => "lustre-targets",
            Self::LustreImports => "lustre-imports",
            Self::LustreJobs => "lustre-job-stats",
            Self::CephClient => "ceph-client",
            Self::CephPerfStats => "ceph-perf-stats",
            Self::CephMds => "ceph-mds",
            Self::GlusterProfile => "gluster-profile",
            Self::GlusterInterval => "gluster-interval",
            Self::GlusterTop => "gluster-top",
            Self::GlusterMeta => "gluster-meta",
            Self::GlusterDump => "gluster-dump",
            Self::Mmperfmon => "mmperfmon",
        }
    }

    /// Whether it counts for one of `file_systems`. None stands for all.
    pub fn is_of(self, file_systems: &[FileSystem]) -> bool {
        let is_its = |fs: &FileSystem| self.name().starts_with(fs.name());
        file_systems.is_empty() || file_systems.iter().any(is_its)
    }

    /// What must follow the colon.
    const fn argument(self) -> Option<&'static str> {
        match self {
            Self::CephMds => Some("MDS"),
            Self::GlusterProfile | Self::GlusterInterval | Self::GlusterTop => Some("VOLUME"),
            Self::GlusterMeta | Self::GlusterDump => Some("MOUNT"),
            Self::Mmperfmon => Some("METRICS"),
            _ => None,
        }
    }

    /// Whether it only reads the kernel's files, and so is read without being named.
    pub const fn is_default(self) -> bool {
        self.argument().is_none() && !matches!(self, Self::CephPerfStats)
    }

    /// Whether reading it clears counters that other monitors may be reading.
    pub const fn resets(self) -> bool {
        matches!(
            self,
            Self::GlusterInterval | Self::GlusterMeta | Self::GlusterDump
        )
    }

    /// How long it may go unasked. Ceph's manager drops a query after a minute, and the first
    /// answer to a new one is empty.
    pub const fn longest_silence(self) -> Option<Duration> {
        match self {
            Self::CephPerfStats => Some(Duration::from_secs(30)),
            _ => None,
        }
    }

    /// The program that it runs.
    pub const fn program(self) -> Option<&'static str> {
        match self {
            Self::CephPerfStats | Self::CephMds => Some("ceph"),
            Self::GlusterProfile | Self::GlusterInterval | Self::GlusterTop => Some("gluster"),
            Self::Mmperfmon => Some("mmperfmon"),
            _ => None,
        }
    }

    /// How it is named, such as `gluster-profile:VOLUME`.
    pub fn usage(self) -> String {
        match self.argument() {
            Some(argument) => format!("{}:{argument}", self.name()),
            None => self.name().into(),
        }
    }
}

/// One source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub kind: Kind,
    /// Empty where the kind takes none.
    pub argument: String,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.name())?;
        match self.argument.as_str() {
            "" => Ok(()),
            argument => write!(f, ":{argument}"),
        }
    }
}

/// A source or a family of them, as the command line names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceName {
    kinds: Vec<Kind>,
    argument: String,
}

impl SourceName {
    /// Parses a name that is to be read, and so needs its argument.
    pub fn to_read(text: &str) -> Result<Self, String> {
        let mut name: Self = text.parse()?;
        if name.kinds.len() > 1 {
            // A family stands for its files: commands run only when they are named themselves.
            let usages = name.kinds.iter().map(|kind| kind.usage());
            let usages = usages.collect::<Vec<_>>().join(", ");
            name.kinds.retain(|kind| kind.is_default());
            if name.kinds.is_empty() {
                return Err(format!("name one of {usages}"));
            }
        }
        match name.kinds.iter().find(|kind| kind.argument().is_some()) {
            Some(kind) if name.argument.is_empty() => Err(format!("write {}", kind.usage())),
            _ => Ok(name),
        }
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = Source> {
        self.kinds.iter().map(|&kind| Source {
            kind,
            argument: self.argument.clone(),
        })
    }

    pub(super) fn covers(&self, source: &Source) -> bool {
        self.kinds.contains(&source.kind)
            && (self.argument.is_empty() || self.argument == source.argument)
    }
}

impl FromStr for SourceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, argument) = text.split_once(':').unwrap_or((text, ""));
        let in_family = |kind: &Kind| kind.name().split('-').next() == Some(name);
        let kinds: Vec<_> = (Kind::ALL.into_iter())
            .filter(|kind| name == "all" || kind.name() == name || in_family(kind))
            .collect();
        if kinds.is_empty() {
            let usages = Kind::ALL.map(Kind::usage).join(", ");
            return Err(format!("no such source; there are {usages}"));
        }
        if !argument.is_empty() && (kinds.len() > 1 || kinds[0].argument().is_none()) {
            return Err(format!("{name} takes nothing after a colon"));
        }
        if argument.starts_with('-') {
            return Err("what follows the colon cannot begin with a dash".into());
        }
        Ok(Self {
            kinds,
            argument: argument.into(),
        })
    }
}
