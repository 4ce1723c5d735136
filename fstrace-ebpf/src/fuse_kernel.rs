//! The `fop` layer, timed in the kernel: from when a daemon takes a FUSE request until the request
//! ends. This is the same for every daemon, whether it reads, splices or uses io_uring.

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use fstrace_common::fuse::{self, ReplyHeader, RequestHeader, SUPERBLOCK_MAGIC};
use fstrace_common::identity::mount::is_among;
use fstrace_common::probe::word;
use fstrace_common::request::RequestKey;

use crate::count::{generation, tally};
use crate::fuse::Connection;
use crate::maps::{PROBE, REFUTED};
use crate::memory::{context_number, current_task, follow, kernel, now_ns};
use crate::{mount, request};

/// The offset of a member in the kernel's records of a request.
macro_rules! at {
    ($member:ident) => {
        u64::from(constant!(PROBE.fuse.$member))
    };
}

#[kprobe]
fn fuse_taken(context: ProbeContext) -> u32 {
    taken(&context);
    0
}

#[kprobe]
fn fuse_ended(context: ProbeContext) -> u32 {
    ended(&context);
    0
}

#[kprobe]
fn fuse_forgotten(_: ProbeContext) -> u32 {
    tally(|books| &mut books.forgets);
    0
}

/// Passes on whether a fact about the layout holds, and tells user space if it does not.
#[inline(always)]
fn check(holds: bool) -> Option<()> {
    if !holds {
        diagnose!("a FUSE request is not laid out as expected");
        let _ = REFUTED.insert(constant!(PROBE.id), 0, BPF_ANY.into());
    }
    holds.then_some(())
}

#[inline(always)]
fn taken(context: &ProbeContext) -> Option<()> {
    generation()?;
    let subject = context_number::<{ word::SUBJECT }>(context);
    let request = match at!(is_copying) {
        0 => subject,
        _ => kernel(subject + at!(request)),
    };
    let arguments: u64 = kernel(request + at!(arguments));
    if at!(is_copying) != 0 {
        // The same function copies a request out, and its reply in.
        let copied = context_number::<{ word::FIRST }>(context).wrapping_sub(arguments);
        if copied == at!(outputs) {
            return None;
        }
        check((at!(inputs)..at!(outputs)).contains(&copied))?;
    }
    let header: RequestHeader = kernel(request + at!(request_header));
    check(header.opcode == kernel::<u32>(arguments + at!(opcode)))?;
    let mut connection = connection_of(request, &header)?;
    let namespaces: u64 = kernel(current_task() + offset!(task_nsproxy));
    let namespace: u64 = kernel(namespaces + offset!(nsproxy_pid_namespace));
    connection.namespaced = kernel::<u32>(namespace + offset!(pid_namespace_level)) != 0;
    let body = || kernel(kernel(arguments + at!(first_input)));
    crate::fuse::begin(&key(request), &header, connection, body);
    Some(())
}

#[inline(always)]
fn key(request: u64) -> RequestKey {
    RequestKey {
        space: 0,
        id: request,
    }
}

/// The mount of a request, if the request is to be timed.
#[inline(always)]
fn connection_of(request: u64, header: &RequestHeader) -> Option<Connection> {
    if !fuse::is_timed(header.opcode) {
        return None;
    }
    let link: u64 = kernel(request + at!(link));
    let mut superblock = follow(link, &PROBE.superblock, false);
    // A character device that a daemon serves has no superblock.
    let fits = |at| at == 0 || kernel::<u64>(at + offset!(superblock_magic)) == SUPERBLOCK_MAGIC;
    if constant!(PROBE.calibrated) != 0 && !fits(superblock) {
        // Linux 5.10 has a count of references before it.
        superblock = follow(link + 8, &PROBE.superblock, false);
        check(fits(superblock))?;
    }
    let mount = mount::admit(superblock)?;
    is_among(mount, constant!(PROBE.mount_kinds)).then_some(Connection {
        mount,
        superblock,
        namespaced: false,
    })
}

#[inline(always)]
fn ended(context: &ProbeContext) -> Option<()> {
    let generation = generation()?;
    let end_ns = now_ns();
    let address = context_number::<{ word::SUBJECT }>(context);
    let header: RequestHeader = kernel(address + at!(request_header));
    let reply: ReplyHeader = kernel(address + at!(reply_header));
    let Some(mut request) = request::take(&key(address)) else {
        // A request that no daemon took has no reply.
        if reply.unique == header.unique && connection_of(address, &header).is_some() {
            tally(|books| &mut books.untimed);
        }
        return None;
    };
    if check(reply.unique == header.unique || reply.unique == 0).is_none() {
        tally(|books| &mut books.unreadable);
        return None;
    }
    let arguments = || kernel::<u64>(address + at!(arguments));
    let body = || kernel(kernel(arguments() + at!(first_output)));
    crate::fuse::finish(&mut request, &reply, body, generation, end_ns);
    Some(())
}
