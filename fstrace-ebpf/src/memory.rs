//! Reading the kernel's, a process's and the maps' memory. Most `unsafe` of the probes is here.

use core::arch::asm;
use core::ffi::c_void;
use core::mem::MaybeUninit;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helper;
use bytemuck::Pod;
use fstrace_common::count::Control;
use fstrace_common::probe::{Route, word};

use crate::maps::CONTROL;

pub const fn zeroed<T: Pod>() -> T {
    // SAFETY: zero is a value of every `Pod`.
    unsafe { MaybeUninit::zeroed().assume_init() }
}

/// What the kernel holds at `address`, or zeros if that cannot be read.
#[inline(always)]
pub fn kernel<T: Pod>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper checks the address, and fills all of `value` even when it fails.
    unsafe {
        let size = size_of::<T>() as u32;
        helper::bpf_probe_read_kernel(value.as_mut_ptr().cast(), size, address as *const c_void);
        value.assume_init()
    }
}

/// What the current process holds at `address`, or zeros if that cannot be read.
#[inline(always)]
pub fn user<T: Pod>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: as in `kernel`.
    unsafe {
        let size = size_of::<T>() as u32;
        helper::bpf_probe_read_user(value.as_mut_ptr().cast(), size, address as *const c_void);
        value.assume_init()
    }
}

/// Copies a kernel string, cut to fit. Gives its length with the NUL, or a negative errno.
#[inline(always)]
pub fn kernel_string(into: &mut [u8], address: u64) -> i64 {
    let size = into.len() as u32;
    // SAFETY: the helper checks the address, and writes no more than `size` bytes.
    unsafe { helper::bpf_probe_read_kernel_str(into.as_mut_ptr().cast(), size, address as _) }
}

/// Like [`kernel_string`], but reads the current process's memory.
#[inline(always)]
pub fn user_string(into: &mut [u8], address: u64) -> i64 {
    let size = into.len() as u32;
    // SAFETY: as in `kernel_string`.
    unsafe { helper::bpf_probe_read_user_str(into.as_mut_ptr().cast(), size, address as _) }
}

/// Zeroes a value that is too large for the compiler to do so inline.
#[inline(always)]
pub fn clear<T: Pod>(value: &mut T) {
    let size = size_of::<T>() as u32;
    // SAFETY: reading from null always fails, and the helper then zeroes its destination.
    unsafe { helper::bpf_probe_read_kernel((&raw mut *value).cast(), size, core::ptr::null()) };
}

/// Copies a large value. An assignment would go through the stack, which is too small.
#[inline(always)]
pub fn copy<T: Pod>(into: &mut T, from: &T) {
    let (into, from) = ((&raw mut *into).cast(), (&raw const *from).cast());
    // SAFETY: both are valid for the size, and any bytes are a `T`.
    unsafe { helper::bpf_probe_read_kernel(into, size_of::<T>() as u32, from) };
}

/// The word at `offset` beyond `pointer`. `typed` says that the verifier knows what `pointer`
/// points to, and so makes a plain load safe.
#[inline(always)]
pub fn member(pointer: u64, offset: i64, typed: bool) -> u64 {
    if !typed {
        return kernel(pointer.wrapping_add_signed(offset));
    }
    let mut value = pointer;
    // SAFETY: the verifier accepts this load only from a typed pointer, and guards it.
    unsafe { asm!("{0} += {1}", "{0} = *(u64 *)({0} + 0)", inout(reg) value, in(reg) offset) };
    value
}

/// Where `route`, a read-only global, leads from `start`. It ignores the route's bias.
#[inline(always)]
pub fn follow(start: u64, route: &Route, typed: bool) -> u64 {
    let hops = load(&route.hops);
    let mut pointer = start;
    if hops > 0 {
        pointer = member(pointer, load(&route.offsets[0]), typed);
    }
    if hops > 1 {
        pointer = member(pointer, load(&route.offsets[1]), typed);
    }
    if hops > 2 {
        pointer = member(pointer, load(&route.offsets[2]), typed);
    }
    pointer
}

/// The address that `route` leads to, with its bias, or zero if it meets a null pointer.
#[inline(always)]
pub fn locate(start: u64, route: &Route) -> u64 {
    match follow(start, route, false) {
        0 => 0,
        end => end.wrapping_add_signed(load(&route.bias)),
    }
}

/// Reads one [`word`] of the context, at an offset that the loader fills in.
#[inline(always)]
pub fn context_word<const WORD: usize>(context: &impl EbpfContext) -> u64 {
    let value;
    // SAFETY: the loader rewrites the offset, and the verifier then checks it.
    unsafe {
        asm!(
            "{0} = *(u64 *)({1} + {2})",
            lateout(reg) value,
            in(reg) context.as_ptr(),
            const word::marker(WORD),
        );
    }
    value
}

/// Makes a plain number of what the verifier may know as a pointer, and so allows no arithmetic on.
#[inline(always)]
pub fn number(mut value: u64) -> u64 {
    // SAFETY: on a little-endian processor this changes no bit. The verifier forgets the type.
    unsafe { asm!("{0} = le64 {0}", inout(reg) value, options(pure, nomem, nostack)) };
    value
}

/// A [`context_word`] as a [`number`].
#[inline(always)]
pub fn context_number<const WORD: usize>(context: &impl EbpfContext) -> u64 {
    number(context_word::<WORD>(context))
}

/// The address of the context, as a [`number`].
#[inline(always)]
pub fn context_address(context: &impl EbpfContext) -> u64 {
    number(context.as_ptr() as u64)
}

/// The value that the loader puts in place of `OPERAND`. `_member` gives its type.
#[inline(always)]
pub fn patched<T: Pod, const OPERAND: u64>(_member: &T) -> T {
    let value: u64;
    // SAFETY: the assembly only sets a register. The loader gives it a `T`'s bytes and zeros above
    // them, and any bytes are a `T`.
    unsafe {
        asm!("{0} = {1} ll", out(reg) value, const OPERAND, options(pure, nomem, nostack));
        core::hint::assert_unchecked(value <= u64::MAX >> (64 - 8 * size_of::<T>()));
        core::mem::transmute_copy(&value)
    }
}

/// Reads a place that the loader, user space or another CPU writes.
#[inline(always)]
pub fn load<T: Copy>(place: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { (&raw const *place).read_volatile() }
}

/// Writes a place that user space or another CPU reads, in program order.
#[inline(always)]
pub fn store<T: Copy>(place: &mut T, value: T) {
    // SAFETY: a mutable reference is valid to write.
    unsafe { (&raw mut *place).write_volatile(value) }
}

/// Hides what the compiler knows of `value`, so that it keeps a check that the verifier needs.
#[inline(always)]
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: the assembly is empty.
    unsafe { asm!("/* {0} */", inout(reg) value) };
    value
}

#[inline(always)]
pub fn atomic_add(place: &mut u64, amount: u64) {
    // SAFETY: the place is valid and aligned.
    unsafe { asm!("lock *(u64 *)({0} + 0) += {1}", in(reg) &raw mut *place, in(reg) amount) };
}

#[inline(always)]
pub fn atomic_add_u32(place: &mut u32, amount: i64) {
    // SAFETY: the place is valid and aligned.
    unsafe { asm!("lock *(u32 *)({0} + 0) += {1}", in(reg) &raw mut *place, in(reg) amount) };
}

/// The value that a map lookup found.
#[inline(always)]
pub fn found<T>(value: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: a map's value outlives the program's run. Where CPUs share one, they touch it
    // only through `load`, `store` and the atomic adds.
    value.map(|value| unsafe { &mut *value })
}

#[inline(always)]
pub fn control() -> &'static mut Control {
    let control = &raw mut CONTROL;
    // SAFETY: as in `found`.
    unsafe { &mut *control }
}

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { helper::bpf_ktime_get_ns() }
}

/// The address of the current `task_struct`.
#[inline(always)]
pub fn current_task() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { helper::bpf_get_current_task() }
}

#[inline(always)]
pub fn hash<const WORDS: usize>(words: &[u64; WORDS]) -> u64 {
    words.iter().fold(0, |hash, word| {
        let mixed = (hash ^ load(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 29
    })
}
