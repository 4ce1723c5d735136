//! Takes successive readings of the clients' servers. Gives the silent ones, which hold requests
//! and answer none, and the one that a blocked call waits for.
//!
//! A wrong name sends someone to restart a healthy server, so in any doubt no server is named.

use super::servers::{ListedServer, ServerKind};
use crate::model::{Layer, Op, OpClass, Operation, Text};
use crate::trace::client::Client;

/// Two readings that are closer than this show only a request on its way.
const CONFIRMED_NS: u64 = 400_000_000;

/// The servers as last read, each with how long it has been silent.
#[derive(Default)]
pub struct SilentServers {
    servers: Vec<ServerSilence>,
    /// When the metadata servers, and the data servers, were last read.
    read_ns: [u64; 2],
}

struct ServerSilence {
    server: ListedServer,
    /// The time of the reading before the first that showed the silence, which began no earlier.
    after_ns: u64,
    first_seen_ns: u64,
    last_seen_ns: u64,
}

/// A call that has been blocked from `start_ns` until the last reading.
pub struct BlockedSince {
    pub start_ns: u64,
    pub awaits: Awaits,
}

/// The server that a call waits for, and when it was last seen to be silent.
#[derive(Clone)]
pub struct AwaitedServer {
    pub target: Text,
    silent_ns: u64,
}

/// What can hold a call up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaits {
    Only(ServerKind),
    AnyServer,
    /// Another program or client, or a server whose requests are not listed.
    NoServer,
}

impl Awaits {
    /// What a call can be waiting for, as far as its operation tells.
    pub fn of(client: &Client, layer: Layer, op: &Op) -> Self {
        let operation = Operation::named(op.as_str());
        // A file lock is waited for as long as its holder likes.
        let Some(lists) = client
            .server_lists
            .filter(|_| !operation.is_some_and(Operation::may_block))
        else {
            return Self::NoServer;
        };
        (lists.awaits_by_op)(layer, op).unwrap_or(match op.as_str() {
            // Setting up a mapping moves no data.
            "mmap" => Self::Only(ServerKind::Metadata),
            // These may write a file's data back, or ask for its size.
            "close" | "setattr" | "ioctl" | "seek" => Self::AnyServer,
            _ if operation.is_some_and(|it| it.class == OpClass::Data) => Self::AnyServer,
            _ => Self::Only(ServerKind::Metadata),
        })
    }

    /// Prefers what the thread's stack shows, unless the operation waits for no server at all.
    pub fn narrowed(self, by_stack: Option<Self>) -> Self {
        match self {
            Self::NoServer => self,
            _ => by_stack.unwrap_or(self),
        }
    }

    fn admits(self, kind: ServerKind) -> bool {
        self == Self::AnyServer || self == Self::Only(kind)
    }
}

impl SilentServers {
    /// `reading` has the servers of `kinds`. Those of another kind are forgotten.
    pub fn observe(&mut self, kinds: &[ServerKind], reading: Vec<ListedServer>, now_ns: u64) {
        let before = std::mem::take(&mut self.servers);
        for server in reading {
            let same = before.iter().find(|it| server.is_as_silent_as(&it.server));
            self.servers.push(ServerSilence {
                after_ns: same.map_or(self.read_ns[server.kind as usize], |it| it.after_ns),
                first_seen_ns: same.map_or(now_ns, |it| it.first_seen_ns),
                last_seen_ns: now_ns,
                server,
            });
        }
        for kind in kinds {
            self.read_ns[*kind as usize] = now_ns;
        }
    }

    pub fn any(&self) -> bool {
        self.servers.iter().any(ServerSilence::is_confirmed)
    }

    /// The silent servers that a call can be waiting for.
    fn candidates(
        &self,
        wait: &BlockedSince,
        is_of_mount: impl Fn(&ListedServer) -> bool,
    ) -> impl Iterator<Item = &ServerSilence> {
        self.servers.iter().filter(move |it| {
            it.is_confirmed() && wait.awaits.admits(it.server.kind) && is_of_mount(&it.server)
        })
    }

    /// Keeps a call's server if it can still be the cause. A hung server may answer a ping now and
    /// then, but must have been silent at some time in the later half of the wait.
    pub fn renew(
        &self,
        mut awaited_server: AwaitedServer,
        wait: &BlockedSince,
        is_of_mount: impl Fn(&ListedServer) -> bool,
    ) -> Option<AwaitedServer> {
        let now_ns = self.read_ns.into_iter().max()?;
        let mut silent = self.candidates(wait, is_of_mount);
        if silent.any(|it| it.server.queue.target == awaited_server.target) {
            awaited_server.silent_ns = now_ns;
        }
        (awaited_server.silent_ns >= wait.start_ns.midpoint(now_ns)).then_some(awaited_server)
    }

    /// The server that the call waits for: the only silent one of its mount that it can be waiting
    /// for, provided that the silence covers at least half of the wait.
    pub fn awaited(
        &self,
        wait: &BlockedSince,
        is_of_mount: impl Fn(&ListedServer) -> bool,
    ) -> Option<AwaitedServer> {
        let mut silent = self.candidates(wait, is_of_mount);
        let first = silent.next()?;
        let halfway_ns = wait.start_ns.midpoint(first.last_seen_ns);
        let is_tied = first.after_ns <= halfway_ns
            && first.server.is_assigned
            && silent.all(|other| other.server.queue.target == first.server.queue.target);
        is_tied.then(|| AwaitedServer {
            target: first.server.queue.target.clone(),
            silent_ns: first.last_seen_ns,
        })
    }
}

impl ServerSilence {
    fn is_confirmed(&self) -> bool {
        self.last_seen_ns - self.first_seen_ns >= CONFIRMED_NS
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::ceph::{
        CEPH,
        tracing::servers::example::{ceph_mds, ceph_servers},
    };
    use crate::fs::lustre::{LUSTRE, tracing::servers::example::import};
    use crate::fs::tracing::client;
    use crate::model::FileSystem;

    const SECOND: u64 = 1_000_000_000;

    /// After a reading in each second from the first on.
    fn silences(readings: impl IntoIterator<Item = Vec<ListedServer>>) -> SilentServers {
        let mut silences = SilentServers::default();
        for (second, reading) in (1..).zip(readings) {
            silences.observe(&ServerKind::ALL, reading, second * SECOND);
        }
        silences
    }

    fn blamed(silences: &SilentServers, fs: FileSystem, op: &str) -> Option<Text> {
        let awaits = Awaits::of(&client(fs), Layer::Vfs, &Op::new(op));
        silences
            .awaited(
                &BlockedSince {
                    start_ns: 0,
                    awaits,
                },
                |_| true,
            )
            .map(|it| it.target)
    }

    #[test]
    fn a_server_is_blamed_only_when_no_other_can_be() {
        let blamed = |later, op| {
            let silences = silences([ceph_servers(4), ceph_servers(later)]);
            blamed(&silences, CEPH, op)
        };
        assert_eq!(blamed(4, "mkdir").unwrap(), "mds.1");
        assert_eq!(blamed(4, "write"), None);
        assert_eq!(blamed(5, "write").unwrap(), "mds.1");
        assert_eq!(blamed(4, "lock"), None);
        assert_eq!(blamed(5, "statfs"), None);
    }

    #[test]
    fn a_server_that_fell_silent_late_in_a_wait_is_not_its_cause() {
        let healthy = vec![Vec::new(); 20];
        let silences = silences([healthy, vec![ceph_servers(4); 3]].concat());
        let awaited = |start_ns| {
            let awaits = Awaits::Only(ServerKind::Metadata);
            silences
                .awaited(&BlockedSince { start_ns, awaits }, |_| true)
                .map(|it| it.target)
        };
        assert_eq!(awaited(0), None);
        assert_eq!(awaited(20 * SECOND).unwrap(), "mds.1");
    }

    #[test]
    fn a_ceph_server_that_holds_one_request_and_answers_others_is_not_silent() {
        let is_silent =
            |now| silences([ceph_mds("client.1", &[3, 8]), ceph_mds("client.1", now)]).any();
        assert!(is_silent(&[3, 8, 9]) && !is_silent(&[3, 9]));
    }

    #[test]
    fn a_name_outlasts_a_ping_but_not_the_servers_recovery() {
        let wait = BlockedSince {
            start_ns: 0,
            awaits: Awaits::AnyServer,
        };
        let is_named_in_the_end = |replies: fn(u32) -> u32| {
            let (mut silences, mut awaited_server) = (SilentServers::default(), None);
            for second in 1..100 {
                let reading = import("OST0001", "state: FULL\ninflight: 3", Some(replies(second)));
                silences.observe(&ServerKind::ALL, reading, u64::from(second) * SECOND);
                let renewed = awaited_server.and_then(|it| silences.renew(it, &wait, |_| true));
                awaited_server = renewed.or_else(|| silences.awaited(&wait, |_| true));
                assert!(second != 3 || awaited_server.is_some());
            }
            awaited_server.is_some()
        };
        assert!(is_named_in_the_end(|second| second / 25));
        assert!(!is_named_in_the_end(|second| second.saturating_sub(5)));
    }

    #[test]
    fn a_server_without_a_waiting_request_neither_is_blamed_nor_hides_another() {
        let hung = || import("OST0001", "state: FULL\ninflight: 3", Some(5));
        for other in [
            "state: NEW\nimport_flags: [ invalid, deactive ]\ninflight: 0",
            "state: DISCONN\ninflight: 0",
            "state: CONNECTING\ninflight: 1",
        ] {
            let other = || import("OST0002", other, Some(0));
            let both = silences(vec![[other(), hung()].concat(); 2]);
            let named = blamed(&both, LUSTRE, "read");
            assert_eq!(named.unwrap(), "a-OST0001");
            assert!(!silences([other(), other()]).any());
        }
        let down = [
            "state: CONNECTING\ninflight: 2",
            "state: DISCONN\ninflight: 1",
        ];
        assert!(silences(down.map(|it| import("OST0002", it, None))).any());
    }

    #[test]
    fn a_busy_lustre_server_that_answers_is_not_silent() {
        let server = |replies| import("OST0001", "state: FULL\ninflight: 3", replies);
        let is_silent = |before, now| silences([server(before), server(now)]).any();
        assert!(is_silent(Some(5), Some(5)));
        assert!(!is_silent(Some(5), Some(6)) && !is_silent(None, None));
    }

    #[test]
    fn without_its_stats_the_time_since_a_servers_last_reply_tells() {
        let server = |idle| {
            let text = format!("state: FULL\nidle: {idle} sec\ninflight: 3");
            import("OST0001", &text, None)
        };
        let is_silent = |before, now| silences([server(before), server(now)]).any();
        assert!(is_silent(2, 3) && is_silent(40, 41));
        assert!(!is_silent(0, 1) && !is_silent(40, 0) && !is_silent(40, 2));
    }
}
