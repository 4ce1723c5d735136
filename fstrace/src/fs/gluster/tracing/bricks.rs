//! A Gluster daemon's calls to its bricks: where to probe them, and which brick is behind each
//! client translator, such as `tv-client-2`.
//!
//! The mount's `.meta` knows the bricks, but asking it while the daemon hangs would leave a thread
//! that cannot be killed. So this reads the copy of the volume's graph that the daemon has logged.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::time::Duration;

use anyhow::Result;

use crate::bounded;
use crate::fs::fuse::tracing::hooks::uprobe;
use crate::fs::fuse::tracing::library::Library;
use crate::fs::gluster::requests;
use crate::kernel::{Link, ProbeLoader, ProgramName, Words, procfs};
use crate::model::Text;
use crate::trace::daemons::DaemonProtocol;

pub const PROTOCOL: DaemonProtocol = DaemonProtocol {
    request_name: requests::name,
    attach,
    server_names,
};

fn attach(loader: &ProbeLoader, pid: u32) -> Result<Vec<Link>> {
    /// Both functions take the transport first, and then the request, or an event and its data.
    const WORDS: Words = Words {
        subject: Some(0),
        anchor: None,
        first: Some(1),
        second: Some(2),
    };
    let notify = Library::of(pid, "/libgfrpc.so")?.function("rpc_transport_notify")?;
    let submit = Library::of(pid, "/rpc-transport/socket.so")?.first_of("tops")?;
    Ok(vec![
        uprobe(loader, ProgramName::BrickReply, &notify, WORDS)?,
        uprobe(loader, ProgramName::BrickRequest, &submit, WORDS)?,
    ])
}

/// Each client translator's brick, as the `gluster` command spells it: `host:/path`.
fn server_names(pid: u32) -> HashMap<Text, Text> {
    bounded::run(Duration::from_secs(2), move || from_log(pid))
        .flatten()
        .unwrap_or_default()
}

fn from_log(pid: u32) -> Option<HashMap<Text, Text>> {
    const MOST_BYTES: u64 = 16 << 20;
    let descriptors = procfs::numbers(procfs::of_process(pid, "fd"));
    let mut links = descriptors
        .into_iter()
        .map(|fd| procfs::of_process(pid, &format!("fd/{fd}")));
    let link = links.find(|link| {
        std::fs::read_link(link).is_ok_and(|it| it.extension().is_some_and(|it| it == "log"))
    })?;
    let mut log = std::fs::File::open(link).ok()?;
    let length = log.metadata().ok().filter(|it| it.is_file())?.len();
    log.seek(SeekFrom::Start(length.saturating_sub(MOST_BYTES)))
        .ok()?;
    Some(parse(BufReader::new(log)))
}

/// The last graph in the log wins. Only hosts and paths are kept, as a graph also holds a password.
fn parse(log: impl BufRead) -> HashMap<Text, Text> {
    let mut bricks = HashMap::new();
    let (mut translator, mut host) = (Text::default(), Text::default());
    for line in log.split(b'\n').map_while(Result::ok) {
        let line = procfs::text(&line);
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "volume", name] => (translator, host) = (name.into(), Text::default()),
            [_, "option", "remote-host", name] => host = name.into(),
            [_, "option", "remote-subvolume", path] if !host.is_empty() => {
                bricks.insert(translator.clone(), format!("{host}:{path}").into());
            }
            _ => {}
        }
    }
    bricks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_graph_names_the_bricks() {
        let graph = |host| {
            format!(
                "Final graph:\n  1: volume tv-client-2\n  2:     type protocol/client\n  \
                 3:     option remote-host {host}\n  4:     option remote-subvolume /b2\n  \
                 5:     option password secret\n  6: end-volume\n"
            )
        };
        let bricks = parse((graph("old") + &graph("gl0")).as_bytes());
        assert_eq!(
            bricks,
            HashMap::from([("tv-client-2".into(), "gl0:/b2".into())])
        );
    }
}
