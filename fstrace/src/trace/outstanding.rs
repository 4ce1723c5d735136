//! The servers that have requests outstanding, as the clients' own files tell.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::lustre_device::LustreDevice;
use super::{bounded, procfs};
use crate::model::{FileSystem, Op, Text};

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
    holds_data: bool,
    /// What changes when the server answers: Ceph's oldest request, or Lustre's count of replies.
    #[serde(skip)]
    headway: Option<u64>,
}

const LUSTRE_ROOTS: [&str; 2] = ["/proc/fs/lustre", "/sys/kernel/debug/lustre"];

pub fn read() -> Vec<Outstanding> {
    read_kinds(&["mdsc", "osdc"], &["mdc", "osc"])
}

/// A node has few of these, and may have hundreds of the others.
pub fn read_metadata() -> Vec<Outstanding> {
    read_kinds(&["mdsc"], &["mdc"])
}

fn read_kinds(of_ceph: &[&str], of_lustre: &[&str]) -> Vec<Outstanding> {
    let folders = |root: &Path| {
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect::<Vec<_>>()
    };
    let mut files: Vec<PathBuf> = Vec::new();
    for client in folders(Path::new("/sys/kernel/debug/ceph")) {
        files.extend(of_ceph.iter().map(|name| client.join(name)));
    }
    for root in LUSTRE_ROOTS.map(Path::new) {
        let devices = of_lustre.iter().flat_map(|kind| folders(&root.join(kind)));
        files.extend(devices.map(|device| device.join("import")));
    }
    let parse = |file: PathBuf| parse(&file, &procfs::read(&file)?);
    let mut all: Vec<_> = bounded::map(files, Duration::from_millis(300), parse)
        .into_iter()
        .flatten()
        .collect();
    all.sort_by(|a, b| (&a.instance, &a.target).cmp(&(&b.instance, &b.target)));
    all
}

/// Those of `now` that have made no headway since `before`.
pub fn stuck<'a>(before: &[Outstanding], now: &'a [Outstanding]) -> Vec<&'a Outstanding> {
    let is_same = |a: &Outstanding, b: &Outstanding| {
        (&a.instance, &a.target, a.headway) == (&b.instance, &b.target, b.headway)
    };
    let can_tell = |it: &&Outstanding| {
        it.headway.is_some() || it.state.as_deref().is_some_and(|it| it != "FULL")
    };
    now.iter()
        .filter(can_tell)
        .filter(|server| before.iter().any(|it| is_same(it, server)))
        .collect()
}

/// The server that a blocked call waits for, if only one of the `stuck` ones can be it.
pub fn culprit(
    stuck: &[&Outstanding],
    fs: FileSystem,
    instance: Option<&str>,
    op: &Op,
) -> Option<Text> {
    // These may wait for either kind of server. The others never wait for one that holds data.
    const EITHER: [&str; 11] = [
        "read",
        "write",
        "fsync",
        "fault",
        "mkwrite",
        "writeback",
        "fallocate",
        "copy_range",
        "close",
        "setattr",
        "getattr",
    ];
    let may_be_data = EITHER.contains(&op.as_str());
    let mut candidates = stuck.iter().filter(|server| {
        server.fs == fs
            && instance.is_none_or(|it| it == server.instance)
            && (may_be_data || !server.holds_data)
    });
    let first = candidates.next()?;
    candidates
        .all(|other| other.target == first.target)
        .then(|| first.target.clone())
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
                    .find_map(|it| procfs::read(stats(it)))
            };
            lustre(folder, text, stats).map(|it| vec![it])
        }
        name => Some(ceph(
            &format!("client.{}", folder.rsplit_once(".client")?.1),
            name == "osdc",
            text,
        )),
    }
}

fn ceph(instance: &str, holds_data: bool, text: &str) -> Vec<Outstanding> {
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
        let unassigned = if holds_data { "no osd" } else { "no mds" };
        let target = numbered.map_or(unassigned.into(), |(kind, number)| {
            format!("{kind}.{number}").into()
        });
        // A lock is waited for as long as its holder likes, which tells nothing of the server.
        let id = Some(id).filter(|_| fields.next() != Some("setfilelock"));
        servers.entry(target).or_default().push(id);
    }
    let outstanding = |(target, ids): (Text, Vec<Option<u64>>)| Outstanding {
        fs: FileSystem::Ceph,
        instance: instance.into(),
        target,
        requests: ids.len() as u64,
        state: None,
        holds_data,
        headway: ids.into_iter().flatten().min(),
    };
    servers.into_iter().map(outstanding).collect()
}

fn lustre(device: &str, text: &str, stats: impl FnOnce() -> Option<String>) -> Option<Outstanding> {
    let device = LustreDevice::parse(device)?;
    let value = |name: &str| {
        text.lines()
            .find_map(|line| Some(line.trim().strip_prefix(name)?.trim()))
    };
    let (state, requests) = (
        value("state:")?,
        value("inflight:")
            .and_then(|it| it.parse().ok())
            .unwrap_or(0),
    );
    (requests > 0 || !["FULL", "IDLE"].contains(&state)).then(|| Outstanding {
        fs: FileSystem::Lustre,
        instance: device.instance().into(),
        target: device.target.into(),
        requests,
        state: Some(state.into()),
        holds_data: device.holds_data,
        headway: stats().map(|stats| replies(&stats)),
    })
}

fn replies(stats: &str) -> u64 {
    let line = stats.lines().find_map(|it| it.strip_prefix("req_waittime"));
    let count = line.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    count.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn servers(osd_request: u64) -> Vec<Outstanding> {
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

    #[test]
    fn answered_and_lingering_requests_are_not_outstanding() {
        let summary: Vec<_> = servers(4)
            .iter()
            .map(|it| format!("{} {} {}", it.instance, it.target, it.requests))
            .collect();
        assert_eq!(summary, ["client.41 mds.1 2", "client.41 osd.2 1"]);
    }

    #[test]
    fn a_server_is_blamed_only_when_no_other_can_be() {
        let blamed = |later, op| {
            culprit(
                &stuck(&servers(4), &servers(later)),
                FileSystem::Ceph,
                None,
                &Op::new(op),
            )
        };
        assert_eq!(blamed(4, "mkdir").unwrap(), "mds.1");
        assert_eq!(blamed(4, "write"), None);
        assert_eq!(blamed(5, "write").unwrap(), "mds.1");
    }

    #[test]
    fn a_wait_for_a_file_lock_is_no_stuck_server() {
        let servers = ceph("client.41", false, "8\tmds0\tsetfilelock\t #1\n");
        assert_eq!(servers[0].requests, 1);
        assert!(stuck(&servers, &servers).is_empty());
    }

    #[test]
    fn a_busy_lustre_server_that_answers_is_not_stuck() {
        let server = |replies: Option<u32>| {
            let stats = replies.map(|it| format!("snapshot_time 1\nreq_waittime {it} samples\n"));
            let import = "state: FULL\ninflight: 3\nlast_checked: 7\n";
            [lustre("a-OST0001-osc-ff00", import, || stats).unwrap()]
        };
        let is_stuck = |before, now| !stuck(&server(before), &server(now)).is_empty();
        assert!(is_stuck(Some(5), Some(5)));
        assert!(!is_stuck(Some(5), Some(6)) && !is_stuck(None, None));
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
