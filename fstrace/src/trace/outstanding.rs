//! The servers that have requests outstanding, as the clients' own files tell.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::lustre_device::LustreDevice;
use super::procfs;
use crate::bounded;
use crate::kernel::lockdown;
use crate::model::{FileSystem, Text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outstanding {
    pub fs: FileSystem,
    /// As in [`crate::model::Mount::instance`].
    pub instance: Text,
    pub target: Text,
    pub requests: u64,
    /// That of a Lustre import, such as `FULL` or `CONNECTING`.
    pub state: Option<Text>,
    #[serde(skip)]
    pub kind: ServerKind,
    #[serde(skip)]
    headway: Headway,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKind {
    Metadata,
    Data,
}

impl ServerKind {
    pub const ALL: [Self; 2] = [Self::Metadata, Self::Data];

    fn ceph_file(self) -> &'static str {
        match self {
            Self::Metadata => "mdsc",
            Self::Data => "osdc",
        }
    }

    fn lustre_folder(self) -> &'static str {
        match self {
            Self::Metadata => "mdc",
            Self::Data => "osc",
        }
    }
}

/// What changes when the server answers.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Headway {
    /// Nothing waits for it, or nothing tells.
    Unknown,
    /// The ids of Ceph's requests.
    Requests(BTreeSet<u64>),
    /// Lustre's count of replies.
    Replies(u64),
    /// The time since Lustre's last reply, where that count cannot be read.
    IdleSeconds(u64),
    /// Requests wait for Lustre to connect again.
    Disconnected,
}

/// In place of the name of a server that Ceph has yet to choose.
const UNASSIGNED: [&str; 2] = ["no mds", "no osd"];

impl Outstanding {
    pub fn into_queue(self) -> crate::model::ServerQueue {
        crate::model::ServerQueue {
            fs: self.fs,
            instance: self.instance,
            target: self.target,
            requests: self.requests,
            state: self.state,
        }
    }

    /// Whether it is the server of an `earlier` reading, and has answered nothing since.
    pub fn is_as_silent_as(&self, earlier: &Self) -> bool {
        /// The time is in whole seconds, so a busy server may show one.
        const LEAST_IDLE_SECONDS: u64 = 2;
        self.is_same(earlier)
            && match (&earlier.headway, &self.headway) {
                (Headway::Unknown, _) => false,
                (Headway::Requests(then), Headway::Requests(now)) => then.is_subset(now),
                (Headway::IdleSeconds(then), Headway::IdleSeconds(now)) => {
                    (LEAST_IDLE_SECONDS..=*now).contains(then)
                }
                (then, now) => then == now,
            }
    }

    /// Whether Ceph's client still waits for a request that an `earlier` reading had.
    pub fn holds_request_of(&self, earlier: &Self) -> bool {
        let (Headway::Requests(then), Headway::Requests(now)) = (&earlier.headway, &self.headway)
        else {
            return false;
        };
        // A request may have moved to another server.
        (&self.instance, self.kind) == (&earlier.instance, earlier.kind) && !then.is_disjoint(now)
    }

    pub fn is_assigned(&self) -> bool {
        !UNASSIGNED.contains(&&*self.target)
    }

    fn is_same(&self, other: &Self) -> bool {
        (&self.instance, &self.target) == (&other.instance, &other.target)
    }
}

const CEPH_ROOT: &str = "/sys/kernel/debug/ceph";
const LUSTRE_ROOTS: [&str; 2] = ["/proc/fs/lustre", "/sys/kernel/debug/lustre"];

fn folders(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// The folders of CephFS's clients. Those of RBD lie beside them, and have no metadata servers.
pub fn ceph_clients() -> Vec<PathBuf> {
    let all = folders(Path::new(CEPH_ROOT));
    all.filter(|it| it.join(ServerKind::Metadata.ceph_file()).exists())
        .collect()
}

fn ceph_files(kinds: &[ServerKind]) -> Vec<PathBuf> {
    let of_client = |client: PathBuf| kinds.iter().map(move |it| client.join(it.ceph_file()));
    ceph_clients().into_iter().flat_map(of_client).collect()
}

fn lustre_files(kinds: &[ServerKind]) -> Vec<PathBuf> {
    let devices = |root| {
        let of_kind = move |kind: &ServerKind| folders(&Path::new(root).join(kind.lustre_folder()));
        kinds.iter().flat_map(of_kind)
    };
    let devices = LUSTRE_ROOTS.into_iter().flat_map(devices);
    devices.map(|device| device.join("import")).collect()
}

fn read_file(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    lockdown::open(path).ok()??.read_to_end(&mut bytes).ok()?;
    Some(procfs::text(&bytes))
}

/// Why no server of a file system that is mounted can be read, with the remedy.
pub fn obstacle(fs: FileSystem) -> Option<String> {
    let files = match fs {
        crate::fs::ceph::CEPH => ceph_files(&[ServerKind::Metadata]),
        crate::fs::lustre::LUSTRE => lustre_files(&[ServerKind::Metadata]),
        _ => return None,
    };
    if files
        .iter()
        .any(|it| matches!(lockdown::open(it), Ok(Some(_))))
    {
        return None;
    }
    let cause = match lockdown::was_met() {
        true => "kernel lockdown closes the client's files in debugfs",
        false => "the client's files are in debugfs; run `mount -t debugfs none /sys/kernel/debug`",
    };
    Some(format!("no {fs} server can be listed or named: {cause}"))
}

pub fn read(kinds: &[ServerKind]) -> Vec<Outstanding> {
    if kinds.is_empty() {
        return Vec::new();
    }
    let files = [ceph_files(kinds), lustre_files(kinds)].concat();
    let parse = |file: PathBuf| parse(&file, &read_file(&file)?);
    let mut all: Vec<_> = bounded::map(files, Duration::from_millis(300), parse)
        .into_iter()
        .flatten()
        .collect();
    all.sort_by(|a, b| (&a.instance, &a.target).cmp(&(&b.instance, &b.target)));
    all
}

fn parse(file: &Path, text: &str) -> Option<Vec<Outstanding>> {
    let folder = file.parent()?.file_name()?.to_str()?;
    match file.file_name()?.to_str()? {
        "import" => {
            // A device's files may lie under different roots.
            let kind = file.parent()?.parent()?.file_name()?;
            let stats = |root| Path::new(root).join(kind).join(folder).join("stats");
            let stats = || {
                LUSTRE_ROOTS
                    .into_iter()
                    .find_map(|it| read_file(&stats(it)))
            };
            lustre(folder, text, stats).map(|it| vec![it])
        }
        name => Some(ceph(
            &format!("client.{}", folder.rsplit_once(".client")?.1),
            ServerKind::ALL
                .into_iter()
                .find(|it| it.ceph_file() == name)?,
            text,
        )),
    }
}

fn ceph(instance: &str, kind: ServerKind, text: &str) -> Vec<Outstanding> {
    let mut servers = BTreeMap::<Text, Vec<Option<u64>>>::new();
    // An unsafe request has been answered, and waits only to be committed.
    let requests = text
        .lines()
        .take_while(|line| !line.starts_with("LINGER"))
        .filter(|it| !it.contains("\t(unsafe)"));
    for line in requests {
        let mut fields = line.split('\t');
        let (Some(Ok(id)), Some(server)) = (fields.next().map(str::parse), fields.next()) else {
            continue;
        };
        let numbered = server
            .split_at_checked(3)
            .filter(|(_, number)| number.parse::<u32>().is_ok());
        let target = numbered.map_or(UNASSIGNED[kind as usize].into(), |(word, number)| {
            format!("{word}.{number}").into()
        });
        // A lock is waited for as long as its holder likes, which tells nothing of the server.
        let id = Some(id).filter(|_| fields.next() != Some("setfilelock"));
        servers.entry(target).or_default().push(id);
    }
    let outstanding = |(target, ids): (Text, Vec<Option<u64>>)| Outstanding {
        fs: crate::fs::ceph::CEPH,
        instance: instance.into(),
        target,
        requests: ids.len() as u64,
        state: None,
        kind,
        headway: match BTreeSet::from_iter(ids.into_iter().flatten()) {
            ids if ids.is_empty() => Headway::Unknown,
            ids => Headway::Requests(ids),
        },
    };
    servers.into_iter().map(outstanding).collect()
}

fn lustre(device: &str, text: &str, stats: impl FnOnce() -> Option<String>) -> Option<Outstanding> {
    let device = LustreDevice::parse(device)?;
    let value = |name: &str| {
        text.lines()
            .find_map(|line| Some(line.trim().strip_prefix(name)?.trim()))
    };
    let number = |name| value(name)?.split(' ').next()?.parse::<u64>().ok();
    let (state, requests) = (value("state:")?, number("inflight:").unwrap_or(0));
    // Calls on a deactivated target fail at once.
    let is_deactivated = value("import_flags:").is_some_and(|it| {
        // Later releases write `IMPF_DEACTIVE`.
        it.to_lowercase().contains("deactive")
    });
    let is_connected = ["FULL", "IDLE"].contains(&state);
    if requests == 0 && (is_connected || is_deactivated) {
        return None;
    }
    // The attempt to connect is a request too.
    let headway = if requests <= u64::from(state == "CONNECTING") {
        Headway::Unknown
    } else if !is_connected {
        Headway::Disconnected
    } else if let Some(stats) = stats() {
        Headway::Replies(replies(&stats))
    } else {
        number("idle:").map_or(Headway::Unknown, Headway::IdleSeconds)
    };
    Some(Outstanding {
        fs: crate::fs::lustre::LUSTRE,
        instance: device.instance().into(),
        target: device.target.into(),
        requests,
        state: Some(state.into()),
        kind: ServerKind::ALL[usize::from(device.holds_data)],
        headway,
    })
}

fn replies(stats: &str) -> u64 {
    let line = stats.lines().find_map(|it| it.strip_prefix("req_waittime"));
    let count = line.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    count.unwrap_or(0)
}

#[cfg(test)]
pub mod example {
    use super::*;

    /// `mds.1` with two requests, and `osd.2` with one.
    pub fn ceph_servers(osd_request: u64) -> Vec<Outstanding> {
        let mdsc = "7\tmds0\tmkdir\t(unsafe) #1/a\n8\tmds1\tmkdir\t #1/b\n9\tmds1\tmkdir\t #1/c\n";
        let osdc = format!(
            "REQUESTS 1 homeless 0\n{osd_request}\tosd2\t3.1\nLINGER REQUESTS\n1\tosd5\t3.1\n"
        );
        let file = |name| Path::new("f578.client41").join(name);
        [
            parse(&file("mdsc"), mdsc).unwrap(),
            parse(&file("osdc"), &osdc).unwrap(),
        ]
        .concat()
    }

    pub fn ceph_mds(client: &str, requests: &[u64]) -> Vec<Outstanding> {
        let line = |id| format!("{id}\tmds0\tmkdir\t #1/a\n");
        let text: String = requests.iter().map(line).collect();
        ceph(client, ServerKind::Metadata, &text)
    }

    /// What a Lustre client's `import` file gives, beside a `stats` file with so many replies.
    pub fn import(target: &str, text: &str, replies: Option<u32>) -> Vec<Outstanding> {
        let stats = replies.map(|it| format!("snapshot_time 1\nreq_waittime {it} samples\n"));
        Vec::from_iter(lustre(&format!("a-{target}-osc-ff00"), text, || stats))
    }
}

#[cfg(test)]
mod tests {
    use super::example::*;
    use super::*;

    #[test]
    fn answered_and_lingering_requests_are_not_outstanding() {
        let summary: Vec<_> = ceph_servers(4)
            .iter()
            .map(|it| format!("{} {} {}", it.instance, it.target, it.requests))
            .collect();
        assert_eq!(summary, ["client.41 mds.1 2", "client.41 osd.2 1"]);
    }

    #[test]
    fn a_wait_for_a_file_lock_is_no_stuck_server() {
        let servers = ceph(
            "client.41",
            ServerKind::Metadata,
            "8\tmds0\tsetfilelock\t #1\n",
        );
        assert_eq!(servers[0].requests, 1);
        assert!(!servers[0].is_as_silent_as(&servers[0]));
    }

    #[test]
    fn a_deactivated_target_is_not_listed() {
        for flags in ["invalid, deactive", "IMPF_INVALID, IMPF_DEACTIVE"] {
            let text = format!("state: NEW\nimport_flags: [ {flags} ]\ninflight: 0\n");
            assert_eq!(import("OST0001", &text, Some(0)), []);
        }
    }

    #[test]
    fn a_healthy_idle_import_is_not_listed() {
        let import =
            |state| format!("import:\n    state: {state}\n    rpcs:\n       inflight: 0\n");
        assert_eq!(lustre("a-OST0001-osc-ff00", &import("FULL"), || None), None);
        assert_eq!(
            lustre("a-OST0001-osc-MDT0000", &import("DISCONN"), || None),
            None
        );
        assert_eq!(
            lustre("a-OST0001-osc-ff00", &import("DISCONN"), || None)
                .unwrap()
                .instance,
            "a-000000000000ff00"
        );
    }
}
