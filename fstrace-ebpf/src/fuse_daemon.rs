//! The `fop` layer, timed in a daemon that reads each FUSE request with `readv` and answers with
//! `writev`.
//!
//! The same programs serve as uprobes and as syscall tracepoints. In both, `word::SUBJECT` is the
//! descriptor and `word::FIRST` is the `iovec` array.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use fstrace_common::fuse::{self, Daemon, ReplyHeader, RequestHeader};
use fstrace_common::probe::word;
use fstrace_common::request::RequestKey;

use crate::count::{generation, tally};
use crate::fuse::Connection;
use crate::maps::{DAEMONS, PROBE, READERS};
use crate::memory::{atomic_add_u32, context_word, found, load, member, now_ns, user};
use crate::request;

#[kprobe]
fn fuse_read_enter(context: ProbeContext) -> u32 {
    read_enter(&context);
    0
}

#[kprobe]
fn fuse_read_return(context: ProbeContext) -> u32 {
    read_return(&context);
    0
}

#[kprobe]
fn fuse_write_enter(context: ProbeContext) -> u32 {
    write_enter(&context);
    0
}

#[inline(always)]
pub fn current_daemon() -> Option<&'static mut Daemon> {
    found(DAEMONS.get_ptr_mut((bpf_get_current_pid_tgid() >> 32) as u32))
}

/// The `iovec` array, if the call is on the daemon's FUSE descriptor.
#[inline(always)]
fn vectors(context: &ProbeContext, daemon: &Daemon) -> Option<u64> {
    let fd = context_word::<{ word::SUBJECT }>(context) as u32;
    (fd == daemon.fd).then(|| context_word::<{ word::FIRST }>(context))
}

/// What `readv` returned. A tracepoint's is copied from where `PROBE.object` leads: the kernel lets
/// a program load no further than the `format` file says, and on RHEL 9.3 the result lies beyond.
#[inline(always)]
fn result(context: &ProbeContext) -> u64 {
    match constant!(PROBE.object.hops) {
        0 => context_word::<{ word::RETURN }>(context),
        _ => member(
            context.as_ptr() as u64,
            load(&PROBE.object.offsets[0]),
            false,
        ),
    }
}

#[inline(always)]
fn read_enter(context: &ProbeContext) -> Option<()> {
    let vectors = vectors(context, current_daemon()?)?;
    let tid = context.pid();
    match found(READERS.get_ptr_mut(tid)) {
        Some(reading) => *reading = vectors,
        None => READERS.insert(tid, vectors, BPF_ANY.into()).ok()?,
    }
    Some(())
}

#[inline(always)]
fn read_return(context: &ProbeContext) -> Option<()> {
    let reading = found(READERS.get_ptr_mut(context.pid()))?;
    let vectors = core::mem::take(reading);
    if vectors == 0 {
        return None;
    }
    let length = result(context);
    if (length as i64) < size_of::<RequestHeader>() as i64 {
        return None;
    }
    generation()?;
    let daemon = current_daemon()?;
    let header: RequestHeader = user(user(vectors));
    if u64::from(header.length) != length {
        diagnose!("a FUSE request is not timed: its header is unreadable, or is none");
        return None;
    }
    if !fuse::is_timed(header.opcode) {
        atomic_add_u32(&mut daemon.passed_over, 1);
        return None;
    }
    let key = RequestKey {
        space: daemon.mount.into(),
        id: header.unique,
    };
    let connection = Connection {
        mount: daemon.mount,
        superblock: daemon.superblock,
        namespaced: daemon.namespaced != 0,
    };
    let body = || user(user::<u64>(vectors) + size_of::<RequestHeader>() as u64);
    crate::fuse::begin(&key, &header, connection, body);
    Some(())
}

#[inline(always)]
fn write_enter(context: &ProbeContext) -> Option<()> {
    let daemon = current_daemon()?;
    let vectors = vectors(context, daemon)?;
    let generation = generation()?;
    let end_ns = now_ns();
    let header: ReplyHeader = user(user(vectors));
    if header.unique == 0 {
        return None;
    }
    let key = RequestKey {
        space: daemon.mount.into(),
        id: header.unique,
    };
    let Some(mut request) = request::take(&key) else {
        tally(|books| &mut books.untimed);
        return None;
    };
    const IOVEC_BYTES: u64 = 16;
    let body = || user(user(vectors + IOVEC_BYTES));
    crate::fuse::finish(&mut request, &header, body, generation, end_ns);
    Some(())
}
