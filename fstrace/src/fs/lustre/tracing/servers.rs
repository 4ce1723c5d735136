//! Reads a Lustre client's `import` files, one for each connection to a server, and gives the
//! servers that have requests waiting. Also tells which kind of server a thread can wait for.

use std::path::{Path, PathBuf};

use super::device::LustreDevice;
use crate::fs::lustre::LUSTRE;
use crate::model::ServerQueue;
use crate::trace::blocked::servers::{
    ListedServer, ServerKind, ServerLists, ServerProgress, folders, read_file,
};
use crate::trace::blocked::silence::Awaits;
use crate::trace::stalled::stack::Stack;

/// A device's files may lie under either root.
const ROOTS: [&str; 2] = ["/proc/fs/lustre", "/sys/kernel/debug/lustre"];

pub const LISTS: ServerLists = ServerLists {
    // Lustre asks the data servers for a file's size.
    awaits_by_op: |_, op| matches!(op.as_str(), "getattr" | "statfs").then_some(Awaits::AnyServer),
    awaits_by_stack,
    source_has_server: Some(source_has_server),
    ..ServerLists::new(files, parse_file)
};

fn device_folders(kind: ServerKind) -> impl Iterator<Item = PathBuf> {
    let name = match kind {
        ServerKind::Metadata => "mdc",
        ServerKind::Data => "osc",
    };
    ROOTS
        .into_iter()
        .map(move |root| Path::new(root).join(name))
}

fn files(kind: ServerKind) -> Vec<PathBuf> {
    let devices = device_folders(kind).flat_map(|it| folders(&it));
    devices.map(|device| device.join("import")).collect()
}

fn parse_file(file: &Path, kind: ServerKind, text: &str) -> Option<Vec<ListedServer>> {
    let device = file.parent()?.file_name()?.to_str()?;
    let stats = || device_folders(kind).find_map(|it| read_file(&it.join(device).join("stats")));
    parse(device, kind, text, stats).map(|it| vec![it])
}

fn parse(
    device: &str,
    kind: ServerKind,
    text: &str,
    stats: impl FnOnce() -> Option<String>,
) -> Option<ListedServer> {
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
    let progress = if requests <= u64::from(state == "CONNECTING") {
        ServerProgress::Unknown
    } else if !is_connected {
        ServerProgress::Disconnected
    } else if let Some(stats) = stats() {
        ServerProgress::Replies(replies(&stats))
    } else {
        number("idle:").map_or(ServerProgress::Unknown, ServerProgress::IdleSeconds)
    };
    Some(ListedServer {
        queue: ServerQueue {
            fs: LUSTRE,
            instance: device.instance().into(),
            target: device.target.into(),
            requests,
            state: Some(state.into()),
        },
        kind,
        is_assigned: true,
        progress,
    })
}

/// Without those to pings, which a hung server may still give.
fn replies(stats: &str) -> u64 {
    let count = |name| -> Option<u64> {
        let rest = stats.lines().find_map(|it| it.strip_prefix(name))?;
        rest.split_whitespace().next()?.parse().ok()
    };
    let [all, pings] = ["req_waittime", "obd_ping"].map(|name| count(name).unwrap_or(0));
    all.saturating_sub(pings)
}

/// A wait for a page tells nothing, as a file's data may be on its metadata server.
fn awaits_by_stack(stack: &Stack) -> Option<Awaits> {
    if stack.has_part("_completion_ast") {
        // Another client holds a lock.
        return Some(Awaits::NoServer);
    }
    stack
        .has_module("mdc")
        .then_some(Awaits::Only(ServerKind::Metadata))
}

/// Whether a mount's source, such as `192.0.2.1@tcp:/scratch/folder`, and a target, such as
/// `scratch-OST0001`, name the same file system.
fn source_has_server(source: &str, target: &str) -> bool {
    let name = source
        .split_once(":/")
        .and_then(|(_, path)| path.split('/').next());
    name.is_some() && name == target.rsplit_once('-').map(|(name, _)| name)
}

#[cfg(test)]
pub mod example {
    use super::*;

    /// What a Lustre client's `import` file gives, beside a `stats` file with so many replies.
    pub fn import(target: &str, text: &str, replies: Option<u32>) -> Vec<ListedServer> {
        let stats = replies.map(|it| format!("snapshot_time 1\nreq_waittime {it} samples\n"));
        Vec::from_iter(parse(
            &format!("a-{target}-osc-ff00"),
            ServerKind::Data,
            text,
            || stats,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::example::*;
    use super::*;

    #[test]
    fn the_reply_to_a_ping_is_no_progress() {
        let stats = "req_waittime 9 samples\nmds_close 5 samples\nobd_ping 4 samples\n";
        assert_eq!(replies(stats), 5);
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
        assert_eq!(
            parse(
                "a-OST0001-osc-ff00",
                ServerKind::Data,
                &import("FULL"),
                || None
            ),
            None
        );
        assert_eq!(
            parse(
                "a-OST0001-osc-MDT0000",
                ServerKind::Data,
                &import("DISCONN"),
                || None
            ),
            None
        );
        assert_eq!(
            parse(
                "a-OST0001-osc-ff00",
                ServerKind::Data,
                &import("DISCONN"),
                || None
            )
            .unwrap()
            .queue
            .instance,
            "a-000000000000ff00"
        );
    }

    #[test]
    fn a_mount_has_only_its_own_file_systems_targets() {
        let source = "192.0.2.1@tcp:192.0.2.2@tcp:/scr/a-b";
        assert!(source_has_server(source, "scr-OST0001"));
        for other in ["home-OST0001", "scr-2-MDT0000", "scratch-MDT0000"] {
            assert!(!source_has_server(source, other), "{other}");
        }
    }
}
