//! The servers that have requests outstanding, as the clients' own files tell.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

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
    /// The id of the oldest request, where the client tells.
    #[serde(skip)]
    oldest: Option<u64>,
}

pub fn read() -> Vec<Outstanding> {
    let folders = |root: &str| {
        fs::read_dir(root)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let mut files: Vec<PathBuf> = folders("/sys/kernel/debug/ceph")
        .flat_map(|it| [it.join("mdsc"), it.join("osdc")])
        .collect();
    for root in ["/proc/fs/lustre", "/sys/kernel/debug/lustre"] {
        let devices = folders(&format!("{root}/mdc")).chain(folders(&format!("{root}/osc")));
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
        (&a.instance, &a.target, a.oldest) == (&b.instance, &b.target, b.oldest)
    };
    now.iter()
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
        "import" => lustre(folder, text).map(|it| vec![it]),
        name => Some(ceph(
            &format!("client.{}", folder.rsplit_once(".client")?.1),
            name == "osdc",
            text,
        )),
    }
}

fn ceph(instance: &str, holds_data: bool, text: &str) -> Vec<Outstanding> {
    let mut servers = BTreeMap::<Text, Vec<u64>>::new();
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
        servers.entry(target).or_default().push(id);
    }
    let outstanding = |(target, ids): (Text, Vec<u64>)| Outstanding {
        fs: FileSystem::Ceph,
        instance: instance.into(),
        target,
        requests: ids.len() as u64,
        state: None,
        holds_data,
        oldest: ids.into_iter().min(),
    };
    servers.into_iter().map(outstanding).collect()
}

fn lustre(device: &str, text: &str) -> Option<Outstanding> {
    let (target, superblock) = device
        .rsplit_once("-osc-")
        .or_else(|| device.rsplit_once("-mdc-"))?;
    u64::from_str_radix(superblock, 16).ok()?;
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
        instance: format!(
            "{}-{superblock}",
            target.rsplit_once('-').map_or(target, |(name, _)| name)
        )
        .into(),
        target: target.into(),
        requests,
        state: Some(state.into()),
        holds_data: device.contains("-osc-"),
        // It moves on with every reply that changes anything.
        oldest: value("last_checked:").and_then(|it| it.parse().ok()),
    })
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
    fn a_healthy_idle_import_is_not_listed() {
        let import =
            |state| format!("import:\n    state: {state}\n    rpcs:\n       inflight: 0\n");
        assert_eq!(lustre("a-OST0001-osc-ff00", &import("FULL")), None);
        assert_eq!(lustre("a-OST0001-osc-MDT0000", &import("DISCONN")), None);
        assert_eq!(
            lustre("a-OST0001-osc-ff00", &import("DISCONN"))
                .unwrap()
                .instance,
            "a-ff00"
        );
    }
}
