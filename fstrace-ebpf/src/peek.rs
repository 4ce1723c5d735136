//! Reads kernel memory for user space: the paths of blocked calls, the list of superblocks, and
//! what a tracepoint gives its programs.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use fstrace_common::count::{CONTEXT_WORDS, CONTEXTS, PEEK_BYTES};

use crate::maps::PEEK;
use crate::memory::{current_task, found, load, store};

/// Runs when any thread is renamed. The baseline cannot run a program on demand, so the thread
/// that asks sets its own name.
#[raw_tracepoint]
fn peek(context: RawTracePointContext) -> u32 {
    let Some(peek) = found(PEEK.get_ptr_mut(0)) else {
        return 0;
    };
    let length = load(&peek.length);
    if load(&peek.tid) != context.pid() || length > PEEK_BYTES as u64 {
        return 0;
    }
    let into = peek.data.as_mut_ptr().cast();
    // SAFETY: `length` fits `data`, and the helper checks the address.
    let status = unsafe { bpf_probe_read_kernel(into, length as u32, peek.address as _) };
    peek.failed = status as u32;
    peek.task = current_task();
    store(&mut peek.tid, 0);
    0
}

/// Copies the start of its context, if the thread that asks has made the system call.
#[raw_tracepoint]
fn peek_context(context: RawTracePointContext) -> u32 {
    const BYTES: usize = 8 * CONTEXT_WORDS;
    if let Some(peek) = found(PEEK.get_ptr_mut(0))
        && load(&peek.tid) == context.pid()
    {
        let into = &mut peek.data[usize::from(constant!(PROBE.id)) % CONTEXTS * BYTES..][..BYTES];
        // SAFETY: `into` has that size, and the helper checks the address.
        unsafe { bpf_probe_read_kernel(into.as_mut_ptr().cast(), BYTES as u32, context.as_ptr()) };
    }
    0
}
