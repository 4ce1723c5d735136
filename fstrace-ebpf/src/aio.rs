//! The `aio` layer: an asynchronous read or write is timed from the call that submits it to the
//! function that completes it, and is known by the address of its `kiocb`.

use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use fstrace_common::count::{Call, SHARDS, layer};
use fstrace_common::probe::{errno, word};
use fstrace_common::request::{Request, RequestKey};
use fstrace_common::thread::Thread;

use crate::count::{generation, tally, tally_many};
use crate::maps::PROBE;
use crate::memory::{
    context_number, context_word, control, follow, kernel, load, locate, now_ns, zeroed,
};
use crate::mount;
use crate::request::{self, Again, FileOfRequest};

/// In place of a `kiocb`: the call will be complete when it returns.
pub const SYNCHRONOUS: u64 = 0;
/// In place of a `kiocb`: if the call is queued, no probe will see it complete.
const UNWATCHED: u64 = 1;

/// Starts timing at the entry of the submitting call, as the I/O may complete before that call
/// returns. Gives the `kiocb`, or a stand-in, to pass to [`submitted`].
#[inline(always)]
pub fn submit(thread: &Thread, kiocb: u64, completer: u64) -> u64 {
    let frame = &thread.frames[0];
    let flags: u32 = kernel(load(&frame.object) + offset!(file_flags));
    // The traced file systems queue only direct I/O.
    if u64::from(flags) & constant!(SETTINGS.direct_flag) == 0 {
        return SYNCHRONOUS;
    }
    let probed = &control().completers;
    if completer != load(&probed[0]) && completer != load(&probed[1]) {
        return UNWATCHED;
    }
    let call = Call {
        owner: thread.owner,
        mount: frame.mount,
        op: frame.op,
        layer: layer::AIO,
        shard: (thread.tid % SHARDS) as u8,
        ..zeroed()
    };
    let mut request = Request {
        call,
        tid: thread.tid,
        probe: frame.probe,
        ..zeroed()
    };
    request::begin(&key(kiocb), &mut request, Again::MissedEnd);
    kiocb
}

/// Runs when the submitting call returns. I/O that was not queued counts only in the `vfs` layer,
/// so its request is dropped.
#[inline(always)]
pub fn submitted(kiocb: u64, is_queued: bool) {
    if is_queued {
        tally(|books| &mut books.queued);
        if kiocb == UNWATCHED {
            diagnose!("lost an asynchronous call: no probe watches its completion");
            tally(|books| &mut books.entered);
            tally(|books| &mut books.unwatched);
        }
    } else if request::take(&key(kiocb)).is_some() {
        tally_many(1_u64.wrapping_neg(), |books| &mut books.entered);
    }
}

#[kprobe]
fn aio_complete(context: ProbeContext) -> u32 {
    complete(&context);
    0
}

#[inline(always)]
fn complete(context: &ProbeContext) -> Option<()> {
    let generation = generation()?;
    let kiocb = context_number::<{ word::SUBJECT }>(context);
    let file = || follow(kiocb, &PROBE.object, false);
    let Some(mut request) = request::take(&key(kiocb)) else {
        if mount::known(follow(file(), &PROBE.superblock, false)).is_none() {
            tally(|books| &mut books.bystanders);
        }
        return None;
    };
    let end_ns = now_ns();
    let result = context_word::<{ word::FIRST }>(context);
    match errno(result, false) {
        0 => request.bytes = result,
        errno => request.call.errno = errno,
    }
    request::finish_on(&mut request, generation, end_ns, |_| {
        Some(FileOfRequest {
            dentry: locate(file(), &PROBE.dentry),
            moves_bytes: true,
        })
    });
    Some(())
}

#[inline(always)]
fn key(kiocb: u64) -> RequestKey {
    RequestKey {
        space: 0,
        id: kiocb,
    }
}
