//! Times a kernel function: one entry body and one return body, loaded for each function with its
//! description patched in, as a kprobe pair or an fentry pair.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{kprobe, kretprobe};
use aya_ebpf::programs::{ProbeContext, RetProbeContext};
use fstrace_common::count::{Call, MISSING, NO_TARGET, SHARDS};
use fstrace_common::discovery::{file_type, reveals};
use fstrace_common::identity::mount::is_among;
use fstrace_common::mark::ACTIVITY;
use fstrace_common::probe::{
    EIOCBQUEUED, ending, errno, fault_errno, file_use, mount_by, outcome, variant, word,
};
use fstrace_common::thread::{Frame, Thread, Verdict};

use crate::count::{count, generation, tally};
use crate::maps::PROBE;
use crate::memory::{
    context_number, context_word, control, current_task, follow, kernel, load, locate, member,
    now_ns, number, store,
};
use crate::slow::{self, Finished};
use crate::{aio, call_file, discovery, mark, mount, owner, retry, thread};

#[kprobe]
fn call_enter(context: ProbeContext) -> u32 {
    enter(&context);
    0
}

#[kretprobe]
fn call_return(context: RetProbeContext) -> u32 {
    leave(&context);
    0
}

#[inline(always)]
fn enter(context: &ProbeContext) -> Option<()> {
    generation()?;
    let task = current_task();
    let mut known = thread::find(task);
    if let Some(thread) = &mut known
        && is_nested(context, thread)
    {
        return None;
    }
    let op = operation(context)?;
    let subject = subject(context, task);
    let object = subject.object;
    let (thread, mount) = if constant!(PROBE.mount) == mount_by::ENCLOSING {
        let thread = known.filter(|thread| thread.frames[0].start_ns != 0)?;
        let mount = thread.frames[0].mount;
        (thread, mount)
    } else {
        let thread = settle(context, known, task, superblock(context, object))?;
        let mount = thread.mount;
        (thread, mount)
    };
    if matches!(constant!(PROBE.mount), mount_by::KNOWN | mount_by::TYPE) {
        let is_held = constant!(PROBE.outermost) != 0 && thread.frames[0].start_ns != 0;
        if !is_among(mount, constant!(PROBE.mount_kinds)) || is_held {
            return None;
        }
    }

    thread.entered += 1;
    let frame = frame_of(thread);
    frame.mount = mount;
    frame.probe = constant!(PROBE.id);
    frame.op = op;
    frame.object = object;
    store(&mut frame.position, position(context));
    // Under fentry the context lies on the stack, and its first word stays the same until the call
    // has returned. So that word serves as the guard.
    let guard = if typed() {
        context_word::<{ word::STACK }>(context)
    } else {
        constant!(PROBE.guard)
    };
    store(&mut frame.guard, guard);
    save_arguments(context, thread, &subject);
    store(&mut frame_of(thread).start_ns, now_ns());
    Some(())
}

/// Whether the program runs as fentry or fexit, where the verifier knows the types of pointers.
#[inline(always)]
fn typed() -> bool {
    constant!(PROBE.trampoline) != 0
}

#[inline(always)]
fn frame_of(thread: &mut Thread) -> &mut Frame {
    // The verifier removes a branch on a constant, whereas an index would be computed at every
    // call.
    if constant!(PROBE.layer) == 0 {
        &mut thread.frames[0]
    } else {
        &mut thread.frames[1]
    }
}

#[inline(always)]
fn position(context: &impl EbpfContext) -> u64 {
    if typed() {
        context.as_ptr() as u64
    } else {
        context_word::<{ word::STACK }>(context)
    }
}

/// Whether the thread is within another call of this layer. If not, its frame is free afterwards.
#[inline(always)]
fn is_nested(context: &ProbeContext, thread: &mut Thread) -> bool {
    if frame_of(thread).start_ns == 0 {
        return false;
    }
    let position = number(position(context));
    let frame = frame_of(thread);
    let armed = || kernel::<u64>(frame.position) == frame.guard;
    if frame.on_entry(constant!(PROBE.id), position, armed) == Verdict::Nested {
        return true;
    }
    thread::write_off(frame);
    false
}

#[inline(always)]
fn operation(context: &ProbeContext) -> Option<u16> {
    let kind = constant!(PROBE.variant);
    let other = match kind {
        variant::NEVER => false,
        variant::IF_NULL => context_word::<{ word::FIRST }>(context) == 0,
        _ => {
            let mode = locate(context_word::<{ word::FIRST }>(context), &PROBE.mode);
            kernel::<u16>(mode) & file_type::MASK == file_type::DIRECTORY
        }
    };
    if other {
        Some(constant!(PROBE.other_op))
    } else {
        (kind != variant::ONLY_DIRECTORY).then(|| constant!(PROBE.op))
    }
}

struct Subject {
    object: u64,
    /// The function that is to complete an asynchronous read or write, or zero. Such a call may
    /// return before it is done, and then does not say how many bytes it moves.
    completer: u64,
    /// Where in its file a read or write begins.
    offset: u64,
}

#[inline(always)]
fn subject(context: &ProbeContext, task: u64) -> Subject {
    let argument = context_word::<{ word::SUBJECT }>(context);
    let typed = typed();
    if !typed && constant!(PROBE.usual_kiocb) != 0 {
        // Reading all three at once spares a synchronous call two helper calls.
        let [object, offset, completer]: [u64; 3] = kernel(argument);
        return Subject {
            object,
            completer,
            offset,
        };
    }
    let of_task = !typed && constant!(PROBE.of_task) != 0;
    let subject = if of_task { task } else { argument };
    let of_kiocb = |member_offset: u64| match constant!(PROBE.ending) {
        ending::ITER_BYTES => member(subject, member_offset as i64, typed),
        _ => 0,
    };
    Subject {
        object: follow(subject, &PROBE.object, typed),
        completer: of_kiocb(offset!(kiocb_complete)),
        offset: of_kiocb(offset!(kiocb_offset)),
    }
}

#[inline(always)]
fn superblock(context: &ProbeContext, object: u64) -> u64 {
    if constant!(PROBE.anchored) == 0 {
        return follow(object, &PROBE.superblock, typed());
    }
    // The anchor may point into the middle of an inode, as to its semaphore. The verifier's types
    // do not lead out from there, so the helper must read it.
    let within = constant!(PROBE.variant) == variant::ONLY_DIRECTORY;
    follow(
        context_word::<{ word::ANCHOR }>(context),
        &PROBE.superblock,
        typed() && !within,
    )
}

/// The thread's slot with its owner and mount up to date, if `superblock` is traced.
#[inline(always)]
fn settle(
    context: &ProbeContext,
    known: Option<&'static mut Thread>,
    task: u64,
    superblock: u64,
) -> Option<&'static mut Thread> {
    let epoch = load(&control().epoch);
    if known
        .as_ref()
        .is_some_and(|it| it.superblock == superblock && it.epoch == epoch)
    {
        return known;
    }
    let mount = mount::admit(superblock)?;
    mark::set(ACTIVITY);
    // The slot is looked up again rather than taken from `known`, so that the verifier checks the
    // rest once, and not for each kind of slot.
    let (owner, is_told) = owner::of_task_if_told(task);
    let Some(thread) = thread::find(task).or_else(|| thread::claim(task)) else {
        diagnose!("lost a call: no room for thread {}", context.pid());
        tally(|books| &mut books.entered);
        tally(|books| &mut books.no_room);
        return None;
    };
    thread.epoch = epoch;
    thread.superblock = superblock;
    thread.mount = mount;
    thread.tid = context.pid();
    thread.owner = owner;
    if !is_told {
        // The queue of announcements or the table of processes was full, so the thread's next call
        // tries again.
        thread::invalidate(thread);
    }
    Some(thread)
}

#[inline(always)]
fn save_arguments(context: &ProbeContext, thread: &mut Thread, found: &Subject) {
    let subject = || context_word::<{ word::SUBJECT }>(context);
    let completer = found.completer;
    if constant!(PROBE.ending) == ending::ITER_BYTES {
        thread.offset = found.offset;
    }
    let frame = frame_of(thread);
    match constant!(PROBE.ending) {
        ending::ITER_BYTES if completer == 0 => {
            if constant!(PROBE.file_use) == file_use::WRITE {
                store(&mut frame.saved[0], subject());
            }
            frame.saved[1] = aio::SYNCHRONOUS;
        }
        ending::ITER_BYTES => {
            let iter = context_word::<{ word::FIRST }>(context);
            frame.saved[0] = member(iter, offset!(iter_count) as i64, typed());
            let kiocb = number(subject());
            thread.frames[0].saved[1] = aio::submit(thread, kiocb, completer);
        }
        ending::FAULT => {
            let index = member(subject(), offset!(fault_page) as i64, typed());
            retry::begin_attempt(thread, index);
        }
        ending::ATOMIC_OPEN => {
            frame.saved[0] = context_word::<{ word::FIRST }>(context);
            frame.saved[1] = context_word::<{ word::SECOND }>(context);
        }
        _ if constant!(PROBE.reveals) == reveals::MAPPING => {
            frame.saved[0] = context_word::<{ word::FIRST }>(context);
        }
        _ => {}
    }
}

#[inline(always)]
fn leave(context: &RetProbeContext) -> Option<()> {
    let generation = generation()?;
    let open = thread::find(current_task())
        .and_then(|thread| (frame_of(thread).start_ns != 0).then_some(thread));
    let Some(thread) = open else {
        // Only here is every call traced. Other probes also see returns that never had a frame.
        if constant!(PROBE.mount) == mount_by::SUPERBLOCK {
            tally(|books| &mut books.untimed);
        }
        return None;
    };
    let position = number(position(context));
    match frame_of(thread).on_return(constant!(PROBE.id), position) {
        Verdict::Completes => {}
        Verdict::Nested => return None,
        Verdict::Lost => {
            thread::write_off(frame_of(thread));
            return None;
        }
    }
    let end_ns = now_ns();
    let value = context_number::<{ word::RETURN }>(context);
    if constant!(PROBE.ending) == ending::FAULT {
        store(&mut thread.fault_result, value);
    }
    let frame = frame_of(thread);
    let start_ns = frame.start_ns;
    store(&mut frame.start_ns, 0);
    discovery::note_tables(frame);
    let mut ended = Ended {
        op: frame.op,
        errno: 0,
    };
    let bytes = interpret(value, frame, &mut ended);
    correct_offset(thread, bytes);
    let frame = frame_of(thread);
    // Stored and read back, so that the verifier follows one path from here, not one per outcome.
    store(&mut frame.op, ended.op);
    store(&mut frame.saved[0], bytes);
    store(&mut frame.saved[1], ended.errno.into());
    let (op, object, mount) = (load(&frame.op), load(&frame.object), load(&frame.mount));
    let (bytes, errno) = (load(&frame.saved[0]), load(&frame.saved[1]) as u16);
    let tid = load(&thread.tid);
    let mut call = Call {
        owner: load(&thread.owner),
        mount,
        target: NO_TARGET,
        op,
        errno,
        layer: constant!(PROBE.layer) as u8,
        doubling: 0,
        shard: (tid % SHARDS) as u8,
        generation,
    };
    let duration_ns = end_ns.wrapping_sub(start_ns);
    if constant!(PROBE.ending) == ending::FAULT {
        let cell = call_file::cell_of_fault(&call, object, duration_ns);
        retry::end_attempt(thread, &mut call, cell, duration_ns, end_ns);
    } else {
        count(&mut call, duration_ns, bytes);
        if call_file::is_wanted() {
            call_file::count(&call, object, load(&thread.offset), duration_ns, bytes);
        }
    }
    slow::note(
        Finished {
            call: &call,
            tid,
            start_ns,
            duration_ns,
            bytes,
        },
        || (constant!(PROBE.has_path) != 0).then(|| locate(object, &PROBE.dentry)),
    );
    Some(())
}

/// A write that appends tells where it began only once it has ended.
#[inline(always)]
fn correct_offset(thread: &mut Thread, bytes: u64) {
    let is_write = constant!(PROBE.file_use) == file_use::WRITE;
    // A write with a completer has saved a count of bytes instead, as its `kiocb` may be gone.
    let kiocb = thread.frames[0].saved[0];
    if is_write && constant!(PROBE.ending) == ending::ITER_BYTES && kiocb.cast_signed() < 0 {
        thread.offset = kernel::<u64>(kiocb + offset!(kiocb_offset)).wrapping_sub(bytes);
    }
}

/// What a call turned out to be.
struct Ended {
    op: u16,
    errno: u16,
}

/// Puts what the return value means into `call`, and gives the bytes moved.
#[inline(always)]
fn interpret(value: u64, frame: &Frame, call: &mut Ended) -> u64 {
    let kind = constant!(PROBE.ending);
    match kind {
        ending::NOTHING => return 0,
        ending::FAULT => {
            call.errno = fault_errno(value);
            return 0;
        }
        _ => {}
    }
    let errno = errno(value, constant!(PROBE.narrow) != 0);
    if kind == ending::ITER_BYTES && frame.saved[1] != aio::SYNCHRONOUS {
        aio::submitted(frame.saved[1], errno == EIOCBQUEUED);
    }
    if errno != 0 {
        if kind == ending::ITER_BYTES && errno == EIOCBQUEUED {
            return frame.saved[0];
        }
        call.errno = outcome(
            errno,
            constant!(PROBE.retry_errno),
            constant!(PROBE.missing_errno),
        );
        return 0;
    }
    match kind {
        ending::BYTES | ending::ITER_BYTES => return value,
        ending::LOOKUP if is_negative(value, frame) => call.errno = MISSING,
        ending::ATOMIC_OPEN => interpret_atomic_open(frame, call),
        _ => {}
    }
    0
}

#[inline(always)]
fn interpret_atomic_open(frame: &Frame, call: &mut Ended) {
    let [file, flags] = frame.saved;
    let flags: u32 = kernel(flags + u64::from(constant!(PROBE.flags_offset)));
    if flags & constant!(PROBE.created_flag) != 0 {
        call.op = constant!(PROBE.other_op);
    } else if flags & constant!(PROBE.opened_flag) != 0 {
        // The file was opened, so the operation stays an open.
    } else if is_negative(kernel(file + offset!(file_dentry)), frame) {
        call.errno = MISSING;
    } else {
        // The kernel goes on to call the file system's open, which must not count twice.
        call.op = constant!(PROBE.lookup_op);
    }
}

/// Whether a lookup found nothing. `answer` is the dentry that it returned, or null if it filled in
/// the dentry that it was given.
#[inline(always)]
fn is_negative(answer: u64, frame: &Frame) -> bool {
    let dentry = if answer == 0 { frame.object } else { answer };
    kernel::<u64>(dentry + offset!(dentry_inode)) == 0
}
