//! The requests that a CephFS client lists in debugfs, and which of them a thread can wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::fs::ceph::CEPH;
use crate::model::{Layer, Op, ServerQueue, Text};
use crate::trace::blocked::servers::{
    ListedServer, ServerKind, ServerLists, ServerProgress, folders,
};
use crate::trace::blocked::silence::Awaits;
use crate::trace::stalled::stack::Stack;

const ROOT: &str = "/sys/kernel/debug/ceph";
/// Shown as the server of a request for which Ceph has yet to choose one, by [`ServerKind`].
const UNASSIGNED: [&str; 2] = ["no mds", "no osd"];

pub const LISTS: ServerLists = ServerLists {
    awaits_by_op,
    awaits_by_stack,
    own_request,
    ..ServerLists::new(files, |file, kind, text| {
        Some(parse(&client_name(file.parent()?)?, kind, text))
    })
};

/// The name of a mount's client, such as `client.4137`, from debugfs. Asking the mount for its
/// `ceph.client_id` would hang whenever the MDS does.
pub fn instance(_superblock: u64, backing_device: Option<&str>) -> Option<Text> {
    let backing_device = backing_device?;
    let is_its = |client: &PathBuf| {
        client
            .join("bdi")
            .read_link()
            .is_ok_and(|link| link.ends_with(backing_device))
    };
    folders(Path::new(ROOT))
        .filter(is_its)
        .find_map(|client| client_name(&client))
}

/// `client.4137` for a debugfs folder named `FSID.client4137`.
fn client_name(folder: &Path) -> Option<Text> {
    let (_, number) = folder.file_name()?.to_str()?.rsplit_once(".client")?;
    Some(format!("client.{number}").into())
}

fn files(kind: ServerKind) -> Vec<PathBuf> {
    let name = match kind {
        ServerKind::Metadata => "mdsc",
        ServerKind::Data => "osdc",
    };
    // The folders of RBD's clients lie beside them, and have no metadata servers.
    let clients = folders(Path::new(ROOT)).filter(|it| it.join("mdsc").exists());
    clients.map(|client| client.join(name)).collect()
}

fn parse(instance: &str, kind: ServerKind, text: &str) -> Vec<ListedServer> {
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
    let outstanding = |(target, ids): (Text, Vec<Option<u64>>)| ListedServer {
        is_assigned: !UNASSIGNED.contains(&&*target),
        queue: ServerQueue {
            fs: CEPH,
            instance: instance.into(),
            target,
            requests: ids.len() as u64,
            state: None,
        },
        kind,
        progress: match BTreeSet::from_iter(ids.into_iter().flatten()) {
            ids if ids.is_empty() => ServerProgress::Unknown,
            ids => ServerProgress::Requests(ids),
        },
    };
    servers.into_iter().map(outstanding).collect()
}

fn awaits_by_op(layer: Layer, op: &Op) -> Option<Awaits> {
    match (layer, op.as_str()) {
        // Ceph asks its monitors for free space.
        (_, "statfs") => Some(Awaits::NoServer),
        (Layer::Aio, _) => Some(Awaits::Only(ServerKind::Data)),
        _ => None,
    }
}

fn own_request(stack: &Stack) -> Option<ServerKind> {
    if stack.has("ceph_mdsc_wait_request") || stack.has("ceph_mdsc_do_request") {
        return Some(ServerKind::Metadata);
    }
    (stack.has("ceph_osdc_wait_request") || stack.has("wait_request_timeout"))
        .then_some(ServerKind::Data)
}

fn awaits_by_stack(stack: &Stack) -> Option<Awaits> {
    const FOR_PAGE: [&str; 4] = [
        "folio_wait_",
        "wait_on_page_",
        "__lock_page",
        "__folio_lock",
    ];
    let waits_for_page = stack.has_module("ceph") && FOR_PAGE.iter().any(|it| stack.has_part(it));
    own_request(stack)
        .or(stack
            .has_part("ceph_get_caps")
            .then_some(ServerKind::Metadata))
        .or(waits_for_page.then_some(ServerKind::Data))
        .map(Awaits::Only)
}

#[cfg(test)]
pub mod example {
    use super::*;

    /// `mds.1` with two requests, and `osd.2` with one.
    pub fn ceph_servers(osd_request: u64) -> Vec<ListedServer> {
        let mdsc = "7\tmds0\tmkdir\t(unsafe) #1/a\n8\tmds1\tmkdir\t #1/b\n9\tmds1\tmkdir\t #1/c\n";
        let osdc = format!(
            "REQUESTS 1 homeless 0\n{osd_request}\tosd2\t3.1\nLINGER REQUESTS\n1\tosd5\t3.1\n"
        );
        [
            parse("client.41", ServerKind::Metadata, mdsc),
            parse("client.41", ServerKind::Data, &osdc),
        ]
        .concat()
    }

    pub fn ceph_mds(client: &str, requests: &[u64]) -> Vec<ListedServer> {
        let line = |id| format!("{id}\tmds0\tmkdir\t #1/a\n");
        let text: String = requests.iter().map(line).collect();
        parse(client, ServerKind::Metadata, &text)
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
            .map(|it| &it.queue)
            .map(|it| format!("{} {} {}", it.instance, it.target, it.requests))
            .collect();
        assert_eq!(summary, ["client.41 mds.1 2", "client.41 osd.2 1"]);
    }

    #[test]
    fn a_wait_for_a_file_lock_is_no_stuck_server() {
        let servers = parse(
            "client.41",
            ServerKind::Metadata,
            "8\tmds0\tsetfilelock\t #1\n",
        );
        assert_eq!(servers[0].queue.requests, 1);
        assert!(!servers[0].is_as_silent_as(&servers[0]));
    }
}
