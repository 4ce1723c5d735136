//! The `rpc` layer of NFS, from Sun RPC's tracepoints, whose records need no module's types.
//!
//! A *task* is submitted by a thread, and makes one request, or more if the server asks for a
//! retry. Each request counts, as it does in the client's own statistics.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use fstrace_common::count::{Call, NO_TARGET};
use fstrace_common::identity::{mount, owner::UNKNOWN};
use fstrace_common::probe::{ENOENT, outcome};
use fstrace_common::request::{Request, RequestKey, TargetName};
use fstrace_common::sunrpc::{self, ClientMount, Name, Reply, Submission};

use crate::count::generation;
use crate::maps::{REQUESTS, RPC_CLIENTS, RPC_REPLIES, RPC_TASKS};
use crate::memory::{
    context_address, control, current_task, found, kernel, kernel_string, load, now_ns, zeroed,
};
use crate::{owner, request, thread};

/// A field of the tracepoint's record.
macro_rules! field {
    ($context:expr, $name:ident) => {
        kernel::<u32>(context_address($context) + u64::from(constant!(PROBE.event.$name)))
    };
}

/// Copies a text of the tracepoint's record.
macro_rules! text {
    ($context:expr, $name:ident, $into:expr) => {{
        let place = context_address($context) + u64::from(field!($context, $name) & 0xffff);
        kernel_string(bytemuck::bytes_of_mut($into), place);
    }};
}

/// On `rpc_task_begin`, in the thread that submits the task.
#[kprobe]
fn sunrpc_submit(context: ProbeContext) -> u32 {
    submit(&context);
    0
}

/// On `rpc_request`, the first to tell the program and the procedure.
#[kprobe]
fn sunrpc_request(context: ProbeContext) -> u32 {
    begin(&context);
    0
}

/// On `xprt_transmit`, which ties the task to a transaction id.
#[kprobe]
fn sunrpc_transmit(context: ProbeContext) -> u32 {
    if let Some(request) = found(REQUESTS.get_ptr_mut(key(&context))) {
        // Kept here until the bytes are known.
        request.bytes = field!(&context, xid).into();
    }
    0
}

/// On `xprt_lookup_rqst`, which ties a transaction id to the server that has answered.
#[kprobe]
fn sunrpc_reply(context: ProbeContext) -> u32 {
    reply(&context);
    0
}

/// On `rpc_task_end`.
#[kprobe]
fn sunrpc_end(context: ProbeContext) -> u32 {
    end(&context);
    0
}

#[inline(always)]
fn key(context: &ProbeContext) -> RequestKey {
    RequestKey {
        space: u64::from(constant!(PROBE.id)) << 32,
        id: u64::from(field!(context, client)) << 32 | u64::from(field!(context, task)),
    }
}

/// One client's tasks are numbered in order, so they take each other's places as late as can be.
#[inline(always)]
fn submission(id: u64) -> Option<&'static mut Submission> {
    let place = ((id >> 32) as u32)
        .wrapping_mul(0x9e37_79b9)
        .wrapping_add(id as u32);
    found(RPC_TASKS.get_ptr_mut(place % sunrpc::TASKS))
}

#[inline(always)]
fn submit(context: &ProbeContext) -> Option<()> {
    generation()?;
    let (id, task) = (key(context).id, current_task());
    let (client, epoch) = ((id >> 32) as u32, load(&control().epoch));
    let known = found(RPC_CLIENTS.get_ptr_mut(client % sunrpc::CLIENTS))?;
    if let Some(mount) = enclosing_mount(task) {
        *known = ClientMount {
            client,
            mount,
            epoch,
        };
    }
    let mount = match known.client == client && known.epoch == epoch && known.mount != 0 {
        true => known.mount,
        false => mount::unplaced(constant!(PROBE.mount_kind)),
    };
    let owner = owner::of_task(task);
    *submission(id)? = Submission {
        id,
        owner,
        start_ns: now_ns(),
        mount,
        tid: context.pid(),
    };
    Some(())
}

/// The NFS mount of the call or wait that the thread is in.
#[inline(always)]
fn enclosing_mount(task: u64) -> Option<u32> {
    let [call, wait] = &thread::find(task)?.frames;
    let frame = if wait.start_ns != 0 { wait } else { call };
    let is_nfs = mount::is_among(frame.mount, constant!(PROBE.mount_kinds));
    (frame.start_ns != 0 && is_nfs).then_some(frame.mount)
}

#[inline(always)]
fn begin(context: &ProbeContext) -> Option<()> {
    generation()?;
    let mut name: Name = zeroed();
    text!(context, program, &mut name);
    if load(&name[0]) != sunrpc::NFS_PROGRAM {
        return None;
    }
    name = zeroed();
    text!(context, procedure, &mut name);
    let key = key(context);
    let mut request = Request {
        call: Call {
            owner: UNKNOWN,
            mount: mount::unplaced(constant!(PROBE.mount_kind)),
            op: sunrpc::procedure_number(&name),
            layer: constant!(PROBE.layer) as u8,
            ..zeroed()
        },
        start_ns: now_ns(),
        probe: constant!(PROBE.id),
        ..zeroed()
    };
    if let Some(submitted) = submission(key.id).filter(|it| it.id == key.id && it.owner != 0) {
        request.call.owner = submitted.owner;
        request.call.mount = submitted.mount;
        request.tid = submitted.tid;
        if submitted.start_ns != 0 {
            request.start_ns = core::mem::take(&mut submitted.start_ns);
        }
    }
    request::begin_dated(&key, &request, request::Again::MissedEnd);
    Some(())
}

#[inline(always)]
fn reply(context: &ProbeContext) -> Option<()> {
    generation()?;
    let mut address: TargetName = zeroed();
    text!(context, address, &mut address);
    let (xid, target) = (field!(context, xid), request::named_target(&address));
    *found(RPC_REPLIES.get_ptr_mut(xid % sunrpc::REPLIES))? = Reply { xid, target };
    Some(())
}

#[inline(always)]
fn end(context: &ProbeContext) -> Option<()> {
    let generation = generation()?;
    let mut request = request::take(&key(context))?;
    let end_ns = now_ns();
    let xid = core::mem::take(&mut request.bytes) as u32;
    request.call.target = match found(RPC_REPLIES.get_ptr_mut(xid % sunrpc::REPLIES)) {
        Some(reply) if reply.xid == xid => reply.target,
        _ => NO_TARGET,
    };
    let status = field!(context, status) as i32;
    if status < 0 {
        // NFS 4 has errors of its own, from 10001 on.
        request.call.errno = outcome(status.wrapping_neg() as u16, 0, ENOENT);
    } else if sunrpc::moves_data(request.call.op) {
        request.bytes = status as u64;
    }
    request::finish(&mut request, generation, end_ns);
    Some(())
}
