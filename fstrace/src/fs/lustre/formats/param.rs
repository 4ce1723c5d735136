//! Takes the name of a Lustre parameter, dotted or as a path, and tells its content and subject.

use std::path::Path;

use crate::fs::lustre::counters::{JOB_STATS, LNET, SETTINGS};
use crate::model::{Labels, Subject, Text};
use crate::stats::parse::scan;

/// The folders at the top of Lustre's trees.
const MODULES: [&str; 21] = [
    "llite",
    "mdc",
    "osc",
    "mdt",
    "obdfilter",
    "osp",
    "lwp",
    "lmv",
    "lov",
    "lod",
    "mdd",
    "mds",
    "mgc",
    "mgs",
    "ost",
    "ldlm",
    "nodemap",
    "qmt",
    "osd-ldiskfs",
    "osd-zfs",
    "osd-wbcfs",
];
const NODE_WIDE: [&str; 6] = [
    "version",
    "jobid_var",
    "jobid_name",
    "stats",
    "health_check",
    "memused",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Stats,
    JobStats,
    Lnet,
    Setting,
    CleanupInterval,
    ImportState,
    Other,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Param {
    /// Empty if the parameter belongs to the whole node, or its module is not known.
    module: Text,
    /// The components between the module and the file, joined by dots.
    device: Text,
    pub file: Text,
}

impl Param {
    /// Splits `obdfilter.fs-OST0000.stats=rest`. With `-p` the name is a path, and with `-F` a
    /// mark of its type follows it.
    pub fn in_line(line: &[u8]) -> Option<(Self, &[u8])> {
        let end = line
            .iter()
            .position(|b| *b == b'=' || b.is_ascii_whitespace())?;
        let rest = line[end..].strip_prefix(b"=")?;
        let rest = match rest {
            [b'=', rest @ ..] | [b':', b' ', rest @ ..] => rest,
            rest => rest,
        };
        let name = str::from_utf8(&line[..end]).ok()?;
        let name = name.strip_suffix('@').unwrap_or(name);
        match name.as_bytes().first()? {
            // grep puts a path and a colon before the lines of a file.
            _ if name.contains(':') && !name.contains('@') => None,
            b'/' => Some((Self::at_path(name.as_ref()), rest)),
            b'a'..=b'z' if !name.contains('/') => Some((Self::named(name), rest)),
            _ => None,
        }
    }

    /// Splits `obdfilter.fs-OST0000.stats: rest`, as `-y` prints it.
    pub fn in_yaml_line(line: &[u8]) -> Option<(Self, &[u8])> {
        let key = scan::words(line).next()?;
        let name = str::from_utf8(key.strip_suffix(b":")?).ok()?;
        (name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.contains('/'))
            .then(|| (Self::named(name), line[key.len()..].trim_ascii_start()))
    }

    /// Whether `line` only names a file of counters, as `-N` prints it.
    pub fn is_bare_name_of_counters(line: &[u8]) -> bool {
        let is_alone = scan::words(line).nth(1).is_none() && !line.contains(&b'=');
        let param = is_alone.then(|| Self::named(&scan::text(line)));
        param.is_some_and(|it| it.is_of_device() && it.content() != Content::Other)
    }

    /// Whether the parameter belongs to a device, and is not just a dotted name such as mds.example.org.
    pub fn is_of_device(&self) -> bool {
        let is_device = self.device.contains(|c: char| c.is_ascii_uppercase())
            || self.device.contains("-ff")
            || self.content() != Content::Other;
        self.is_lustres() && !self.device.is_empty() && is_device
    }

    fn named(name: &str) -> Self {
        let (front, file) = name.rsplit_once('.').unwrap_or(("", name));
        let (module, device) = front.split_once('.').unwrap_or((front, ""));
        Self {
            module: module.into(),
            device: device.into(),
            file: file.into(),
        }
    }

    pub fn at_path(path: &Path) -> Self {
        let names = path.iter().map(|name| name.to_string_lossy());
        let names: Vec<_> = names.collect();
        let Some((file, folders)) = names.split_last() else {
            return Self::default();
        };
        let is_module = |at: &usize| MODULES.contains(&&*folders[*at]);
        let in_tree = (1..folders.len()).rfind(|at| is_module(at) && folders[at - 1] == "lustre");
        match in_tree.or(folders.len().checked_sub(2).filter(is_module)) {
            Some(at) => Self {
                module: folders[at].as_ref().into(),
                device: folders[at + 1..].join(".").into(),
                file: file.as_ref().into(),
            },
            None => Some(Self::named(file))
                .filter(|param| param.is_lustres() && param.content() != Content::Other)
                .unwrap_or_else(|| Self::named(if file == "job_stats" { file } else { "" })),
        }
    }

    /// Whether the name is one of Lustre's, and not just any assignment's.
    pub fn is_lustres(&self) -> bool {
        match self.module.as_str() {
            "" => NODE_WIDE.contains(&self.file.as_str()),
            module => MODULES.contains(&module),
        }
    }

    pub fn content(&self) -> Content {
        match (self.module.is_empty(), self.file.as_str()) {
            (_, "job_stats") => Content::JobStats,
            (true, "stats") => Content::Lnet,
            (true, "version" | "jobid_var" | "jobid_name") => Content::Setting,
            (false, "stats" | "md_stats" | "read_ahead_stats" | "ldlm_stats") => Content::Stats,
            (false, "job_cleanup_interval") => Content::CleanupInterval,
            (false, "state") if self.module != "ldlm" => Content::ImportState,
            _ => Content::Other,
        }
    }

    /// The subject of the parameter's counters, given what the parameter holds.
    pub fn subject(&self, content: Content, host: Option<Text>) -> Subject {
        let (device, export) = match self.device.split_once(".exports.") {
            Some((device, export)) => (device, Some(export)),
            None => (self.device.as_str(), None),
        };
        let source = match content {
            Content::JobStats => JOB_STATS.into(),
            Content::Lnet => LNET.into(),
            Content::Setting | Content::CleanupInterval => SETTINGS.into(),
            Content::ImportState => "lustre.import".into(),
            _ if self.module.is_empty() => "lustre.stats".into(),
            _ if export.is_some() => format!("lustre.export_{}", self.file).into(),
            _ if self.file == "stats" => format!("lustre.{}", self.module).into(),
            _ => format!("lustre.{}", self.file).into(),
        };

        Subject {
            source,
            host,
            target: (!device.is_empty()).then(|| device.into()),
            labels: Labels::known([("fs", self.file_system()), ("export", export)]),
            ..Subject::default()
        }
    }

    fn file_system(&self) -> Option<&str> {
        let device = self.device.as_str();
        let end = match self.module.as_str() {
            "llite" => device.rfind('-'),
            "ldlm" => None,
            _ => ["-MDT", "-OST", "-clilmv"]
                .iter()
                .filter_map(|kind| device.find(kind))
                .min(),
        };
        Some(&device[..end?]).filter(|name| scan::is_name(name))
    }
}
