//! The `rpc` layer of a Gluster daemon: each call to a brick, paired with its reply by its xid.
//!
//! The offsets of the call's header and of the reply's differ between Gluster releases. Both known
//! values of each are tried, and a header is accepted only if its contents fit. The offset of a
//! transport's name differs between architectures too, and is found from a live transport.

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use bytemuck::{Pod, Zeroable};
use fstrace_common::count::{Call, layer};
use fstrace_common::fuse::Daemon;
use fstrace_common::identity::owner::BACKGROUND;
use fstrace_common::probe::{ENODATA, ENOENT, outcome, word};
use fstrace_common::request::{Request, RequestKey, TargetName};

use crate::count::generation;
use crate::fuse_daemon::current_daemon;
use crate::maps::DISCONNECTS;
use crate::memory::{context_word, load, now_ns, store, user, user_string, zeroed};
use crate::{owner, request};

const FOP_PROGRAM: u32 = 1_298_437;

/// The start of a call's RPC header. It is in network byte order, as is [`ReplyHeader`].
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct CallHeader {
    xid: u32,
    kind_and_version: [u32; 2],
    program: u32,
    program_version: u32,
    procedure: u32,
    credentials: [u32; 2],
    tid: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ReplyHeader {
    xid: u32,
    kind: u32,
    acceptance: [u32; 4],
    result: u32,
    errno: u32,
}

/// On the transport's `submit_request(transport, request)`.
#[kprobe]
fn brick_request(context: ProbeContext) -> u32 {
    begin(&context);
    0
}

/// On `rpc_transport_notify(transport, event, data)`.
#[kprobe]
fn brick_reply(context: ProbeContext) -> u32 {
    end(&context);
    0
}

/// The `RequestKey::space` of a connection. A transport's address is unique only within its daemon,
/// so the mount is mixed in.
#[inline(always)]
fn space(context: &ProbeContext, mount: u32) -> u64 {
    context_word::<{ word::SUBJECT }>(context) ^ u64::from(mount) << 32
}

/// Notes which member of `transport` points to a client translator's name, such as `tv-client-2`.
/// Until one has, requests have no server.
#[inline(always)]
fn find_name(transport: u64, daemon: &mut Daemon, scratch: &mut TargetName) {
    const MARK: u64 = u64::from_ne_bytes(*b"-client-");
    const MOST_DIGITS: u64 = 4;
    const MEMBERS: u64 = 32;
    for member in 1..MEMBERS {
        let text: u64 = user(transport + 8 * member);
        let length = user_string(bytemuck::bytes_of_mut(scratch), text);
        if length <= 0 {
            continue;
        }
        let end = text + length as u64 - 1;
        if (1..=MOST_DIGITS).any(|digits| user::<u64>(end - digits - 8) == MARK) {
            return store(&mut daemon.name_offset, 8 * member as u32);
        }
    }
}

#[inline(always)]
fn begin(context: &ProbeContext) -> Option<()> {
    generation()?;
    let daemon = current_daemon()?;
    let message = context_word::<{ word::FIRST }>(context);
    let mut header: CallHeader = user(user(user(message + 8)));
    if header.program != FOP_PROGRAM.to_be() {
        header = user(user(user(message)));
    }
    if header.program != FOP_PROGRAM.to_be() {
        return None;
    }
    let namespaced = daemon.namespaced != 0;
    // Gluster gives its own background work thread ids of zero and below.
    let tid = (u32::from_be(header.tid) as i32).max(0) as u32;
    let owner = if tid == 0 {
        BACKGROUND
    } else {
        owner::of_tid(tid, namespaced)
    };
    let mut name: TargetName = zeroed();
    let transport = context_word::<{ word::SUBJECT }>(context);
    if load(&daemon.name_offset) == 0 {
        find_name(transport, daemon, &mut name);
    }
    name = zeroed();
    let offset = u64::from(load(&daemon.name_offset));
    if offset != 0 {
        user_string(bytemuck::bytes_of_mut(&mut name), user(transport + offset));
    }
    let call = Call {
        owner,
        mount: daemon.mount,
        target: request::named_target(&name),
        op: u32::from_be(header.procedure) as u16,
        layer: layer::DAEMON_RPC,
        ..zeroed()
    };
    let key = RequestKey {
        space: space(context, daemon.mount),
        id: header.xid.into(),
    };
    request::begin(
        &key,
        &mut Request {
            call,
            tid: if namespaced { 0 } else { tid },
            ..zeroed()
        },
        request::Again::MissedEnd,
    );
    Some(())
}

#[inline(always)]
fn end(context: &ProbeContext) -> Option<()> {
    const DISCONNECT: u32 = 1;
    const RECEIVED: u32 = 4;
    const REPLY: u32 = 1;
    const READ: u16 = 12;
    const WRITE: u16 = 13;
    let event = context_word::<{ word::FIRST }>(context) as u32;
    if event != RECEIVED && event != DISCONNECT {
        return None;
    }
    let generation = generation()?;
    let space = space(context, current_daemon()?.mount);
    let end_ns = now_ns();
    if event == DISCONNECT {
        return DISCONNECTS.insert(space, end_ns, BPF_ANY.into()).ok();
    }
    let message = context_word::<{ word::SECOND }>(context);
    let mut header: ReplyHeader = user(user(message + 24));
    if header.kind != REPLY.to_be() {
        header = user(user(message + 32));
    }
    if header.kind != REPLY.to_be() {
        return None;
    }
    let mut request = request::take(&RequestKey {
        space,
        id: header.xid.into(),
    })?;
    let result = u32::from_be(header.result) as i32;
    if result < 0 {
        let errno = u32::from_be(header.errno) as u16;
        request.call.errno = outcome(if errno == ENODATA { ENOENT } else { errno }, 0, ENOENT);
    } else if matches!(request.call.op, READ | WRITE) {
        request.bytes = result as u64;
    }
    request::finish(&mut request, generation, end_ns);
    Some(())
}
