//! The NFS client's counters, from `/proc/self/mountstats`. The kernel writes that file from its
//! own memory, so reading it sends nothing and waits for no server.

mod comparison;

use std::collections::{HashMap, HashSet, VecDeque};
use std::{fs, io};

use super::formats::entry::{EntryReader, MountEntry, is_nfs};
use super::formats::superblocks::{self, NfsSuperblock, SuperblockName};
use super::{NFS, counters::MOUNTSTATS};
use crate::fs::sources::Sources;
use crate::model::{Subject, Text};
use crate::stats::live::{
    ReadSchedule, SourceData, SourceFailure, SourceKind, SourceReader, SourceResult,
};
use crate::stats::parse::scan;
use crate::trace::mounts::mountinfo::MountLine;

pub static SOURCES: Sources = Sources {
    kinds: &[CLIENT],
    comparison: comparison::COMPARISON,
};

pub const CLIENT: SourceKind = SourceKind {
    // An automounter may hold thousands of mounts, each with 80 lines.
    schedule: ReadSchedule::BacksOff {
        files: "the statistics of NFS mounts",
    },
    ..SourceKind::files(NFS, "nfs-client", || {
        let mut names = SuperblockNames::default();
        Box::new(move |reader| read(reader, &mut names))
    })
};

fn read(reader: &SourceReader, names: &mut SuperblockNames) -> SourceResult {
    let folder = reader.settings.root.join("proc/self");
    // A copied tree may lack mountinfo.
    let listed = fs::read(folder.join("mountinfo")).ok();
    let listed = listed.map(|text| nfs_mounts(&text));
    let path = folder.join("mountstats");
    let text = match &listed {
        Some(mounts) if mounts.is_empty() => Vec::new(),
        _ => match fs::read(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound && listed.is_none() => Vec::new(),
            Err(error) => {
                let reason = format!("cannot read {}: {error}", path.display());
                return Err(SourceFailure::Unavailable(reason));
            }
        },
    };
    let (entries, warning) = entries_of(&text);
    let found = match listed {
        Some(listed) => names.by_device(entries, listed),
        None => superblocks::by_likeness(entries),
    };
    if found.is_empty() {
        return Err(SourceFailure::Absent("no NFS is mounted".into()));
    }
    let origin = Subject {
        source: MOUNTSTATS.into(),
        host: reader.host.clone(),
        ..Subject::default()
    };
    Ok(SourceData {
        blocks: superblocks::blocks(found, &origin),
        warnings: Vec::from_iter(warning.map(|text| format!("{}:{text}", path.display()))),
        ..SourceData::default()
    })
}

/// Also gives the first fault, after its line's number.
fn entries_of(text: &[u8]) -> (Vec<MountEntry>, Option<String>) {
    let (mut reader, mut fault) = (EntryReader::default(), None);
    let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.is_empty()) {
        if let Err(cause) = reader.line(line, number) {
            reader.note_damage();
            fault.get_or_insert_with(|| format!("{number}: {cause}; the line is left out"));
        }
    }
    let entries = reader.finish();
    let cut = entries.iter().find(|it| it.is_cut_short);
    let cut = cut.map(|entry| format!("{}: {}", entry.line, MountEntry::CUT_SHORT));
    (entries, fault.or(cut))
}

/// What mountinfo tells of a mount, and mountstats does not.
struct ListedMount {
    device: Text,
    address: Option<Text>,
}

/// By source and path. Mounts that cover one another are in the order that mountstats has too.
type ListedMounts = HashMap<(Text, Text), VecDeque<ListedMount>>;

fn nfs_mounts(mountinfo: &[u8]) -> ListedMounts {
    let text = scan::text(mountinfo);
    let lines = text.lines().filter_map(MountLine::parse);
    let mut mounts = ListedMounts::new();
    for line in lines.filter(|it| is_nfs(it.kind.as_bytes())) {
        let place = (line.source().into(), line.path().into());
        mounts.entry(place).or_default().push_back(ListedMount {
            device: line.device.into(),
            address: super::tracing::option(line.options, "addr=").map(Text::from),
        });
    }
    mounts
}

/// The last reading's superblocks by device number, each with its age. One keeps its name when the
/// place that it was named after is unmounted, so that its counters run on.
#[derive(Default)]
struct SuperblockNames(HashMap<Text, (SuperblockName, Option<u64>)>);

impl SuperblockNames {
    fn by_device(
        &mut self,
        entries: Vec<MountEntry>,
        mut listed: ListedMounts,
    ) -> Vec<NfsSuperblock> {
        let mut devices = Vec::<(ListedMount, MountEntry, Vec<Text>)>::new();
        let mut index = HashMap::<Text, usize>::new();
        for entry in entries {
            // One that was mounted between the two files is left to the next reading.
            let place = (entry.export.clone(), entry.path.clone());
            let Some(mount) = listed.get_mut(&place).and_then(VecDeque::pop_front) else {
                continue;
            };
            let at = *index.entry(mount.device.clone()).or_insert(devices.len());
            match devices.get_mut(at) {
                Some((.., other_paths)) => other_paths.push(entry.path),
                None => devices.push((mount, entry, Vec::new())),
            }
        }
        let server = |mount: &ListedMount, entry: &MountEntry| {
            (mount.address.clone()).unwrap_or_else(|| entry.server_and_folder().0.into())
        };
        // A new superblock may have got the number of one that is gone, and is then younger.
        self.0.retain(|device, (name, age)| {
            let now = index.get(device).map(|at| &devices[*at]);
            now.is_some_and(|(mount, entry, _)| {
                entry.age_seconds >= *age && server(mount, entry) == name.server
            })
        });
        let mut taken = HashSet::from_iter(self.0.values().map(|(name, _)| name.clone()));
        let named = devices.into_iter().map(|(mount, entry, other_paths)| {
            let server = server(&mount, &entry);
            let (name, age) = (self.0.entry(mount.device)).or_insert_with(|| {
                (
                    SuperblockName::claim(&server, &entry.path, &mut taken),
                    None,
                )
            });
            *age = entry.age_seconds;
            NfsSuperblock {
                name: name.clone(),
                entry,
                other_paths,
            }
        });
        named.collect()
    }
}
