//! The `rpc` layer of a kernel client: a request is timed from the function that submits it to the
//! one that handles its reply, and is keyed by its address.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use fstrace_common::calibration::Doubt;
use fstrace_common::count::{Call, NO_TARGET};
use fstrace_common::identity;
use fstrace_common::probe::{ENOENT, errno, outcome, word};
use fstrace_common::ptlrpc::{BODY_OPCODE, BODY_STATUS};
use fstrace_common::request::{Request, RequestKey, RequestLayout, TargetName, numbered_target};

use crate::calibration::{self, Stage};
use crate::count::{generation, tally};
use crate::memory::{
    context_number, current_task, follow, kernel, kernel_string, load, locate, now_ns, zeroed,
};
use crate::request::Again;
use crate::{mount, owner, ptlrpc, request, thread};

#[kprobe]
fn rpc_begin(context: ProbeContext) -> u32 {
    begin(&context);
    0
}

#[kprobe]
fn rpc_end(context: ProbeContext) -> u32 {
    end(&context, Stage::End);
    0
}

/// A request that is freed while still in flight was given up, and gets no reply.
#[kprobe]
fn rpc_free(context: ProbeContext) -> u32 {
    end(&context, Stage::Free);
    0
}

#[inline(always)]
fn begin(context: &ProbeContext) -> Option<()> {
    generation()?;
    let key = RequestKey {
        space: 0,
        id: context_number::<{ word::SUBJECT }>(context),
    };
    let layout = match calibration::layout(key.id, Stage::Begin)? {
        (layout, Ok(())) => layout,
        (_, Err(Doubt::NoEvidence)) => return None,
        (_, Err(Doubt::Failed)) => {
            tally(|books| &mut books.entered);
            return unreadable();
        }
    };
    let task = current_task();
    let enclosing = thread::find(task).filter(|thread| thread.frames[0].start_ns != 0);
    let kind = constant!(PROBE.mount_kind);
    let Server { target, mount } = match constant!(PROBE.request.named) {
        // A numbered server is not yet chosen, and its route may not be known.
        0 => Server {
            target: NO_TARGET,
            mount: 0,
        },
        _ => server(key.id, layout),
    };
    let mount = match enclosing {
        _ if constant!(PROBE.request.named) != 0 => mount,
        Some(thread) if identity::mount::kind(thread.frames[0].mount) == kind => {
            thread.frames[0].mount
        }
        _ => mount::known(follow(key.id, &layout.superblock, false))?,
    };
    let op = kernel(ptlrpc::field(locate(key.id, &layout.op), BODY_OPCODE)?);
    let layer = constant!(PROBE.layer) as u8;
    let call = Call {
        owner: ptlrpc::bulk_owner(key.id, layout, op).unwrap_or_else(|| owner::of_task(task)),
        mount,
        op,
        layer,
        target,
        ..zeroed()
    };
    let probe = constant!(PROBE.id);
    // A PtlRPC request passes several of the probes that begin one.
    let again = if ptlrpc::is_used() {
        Again::SameRequest
    } else {
        Again::MissedEnd
    };
    request::begin(
        &key,
        &mut Request {
            call,
            tid: context.pid(),
            probe,
            ..zeroed()
        },
        again,
    );
    Some(())
}

#[inline(always)]
fn unreadable() -> Option<()> {
    diagnose!("lost a request: its members are not where they should be");
    tally(|books| &mut books.unreadable);
    None
}

#[inline(always)]
fn end(context: &ProbeContext, stage: Stage) -> Option<()> {
    const ECANCELED: u16 = 125;
    let generation = generation()?;
    let subject = context_number::<{ word::SUBJECT }>(context);
    let (layout, fit) = calibration::layout(subject, stage)?;
    let key = RequestKey {
        space: 0,
        id: match stage {
            Stage::Free => subject.wrapping_sub(load(&layout.reference_count)),
            _ => subject,
        },
    };
    let mut request = request::take(&key)?;
    let end_ns = now_ns();
    if fit == Err(Doubt::Failed) {
        return unreadable();
    }
    if stage == Stage::Free || fit.is_err() {
        request.call.errno = ECANCELED;
    } else {
        if constant!(PROBE.request.named) == 0 {
            // The server is chosen, and may change, after the request begins.
            request.call.target = server(key.id, layout).target;
        }
        let status = ptlrpc::field(locate(key.id, &layout.result), BODY_STATUS);
        let result: i32 = kernel(status.unwrap_or(0));
        request.call.errno = outcome(errno(result as u64, true), 0, ENOENT);
        if let Ok(result) = u32::try_from(result) {
            request.bytes = bytes(key.id, layout, request.call.op, result).into();
        }
    }
    request::finish(&mut request, generation, end_ns);
    Some(())
}

/// The bytes that a successful request moved.
#[inline(always)]
fn bytes(request: u64, layout: &RequestLayout, op: u16, result: u32) -> u32 {
    if ptlrpc::is_read(op) || result > 0 && constant!(PROBE.request.result_is_bytes) != 0 {
        return result;
    }
    let place = match load(&layout.has_bytes) {
        0 => 0,
        _ => locate(request, &layout.bytes),
    };
    match place {
        0 if ptlrpc::is_write(op) => ptlrpc::short_io_bytes(request, layout),
        0 => 0,
        place => kernel(place),
    }
}

struct Server {
    target: u32,
    /// The mount that the server's name points to, or zero for a numbered server. User space cannot
    /// derive it from the target, which overflow cells drop.
    mount: u32,
}

#[inline(always)]
fn server(request: u64, layout: &RequestLayout) -> Server {
    /// Sixteen digits and a NUL.
    const SUFFIX_BYTES: i64 = 17;
    let place = locate(request, &layout.target);
    if constant!(PROBE.request.named) == 0 {
        let number = if place == 0 { -1 } else { kernel(place) };
        return Server {
            target: numbered_target(number),
            mount: 0,
        };
    }
    let mut name: TargetName = zeroed();
    let length = kernel_string(bytemuck::bytes_of_mut(&mut name), place);
    let digits = kernel(place.wrapping_add_signed(length - SUFFIX_BYTES));
    Server {
        target: request::named_target(&name),
        mount: identity::mount::of_address_digits(digits, constant!(PROBE.mount_kind)),
    }
}
